"""The jobs that train."""

from typing import Any, Unpack

from . import _native
from ._data import attach
from ._display import Display
from ._errors import warn
from ._models import Model, NativeModel
from ._results import Bounds, decoded, wrap
from ._settings import DemoSettings, Path, TrainSettings, check_keywords


def train(data: Any = None, **settings: Unpack[TrainSettings]) -> Model:
    """Trains a U-Net on images or an MLP on rows, and returns the model. Its `training` says how that went.

    `data` is an array or tensor, a data frame, or a path. Images of whole numbers up to 255 are 256 levels. One item
    in ten is held out, unless `split` is "all". With `labels` or `given`, which are columns' names or the values
    themselves, the model is conditional. With `out`, the run is saved for `load`, and `resume` continues it.
    """
    check_keywords(settings, TrainSettings)
    given = {name: value for name, value in {**settings, "data": data}.items() if value is not None}
    attach(given, None)
    display = Display(given.pop("progress", None))
    native, summary = _native.train(given, display)
    model = NativeModel(native)
    model.training = decoded(summary)
    for warning in model.training["warnings"]:
        if warning not in display.warned:
            warn(warning)
    return model


def demo(out: Path = "checkpoints/demo", **settings: Unpack[DemoSettings]) -> dict[str, Bounds]:
    """Trains two small models on the built-in digits, writes `report.html` in `out`, and returns their bounds."""
    check_keywords(settings, DemoSettings)
    given: dict[str, Any] = {**settings, "out": out}
    display = Display(given.pop("progress", None))
    return {weighting: wrap(result, None) for weighting, result in _native.demo(given, display).items()}
