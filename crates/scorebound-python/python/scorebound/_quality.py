"""How near samples are to reference data."""

import os
import tempfile
from typing import Any, Unpack

from . import _native
from ._data import attach, source
from ._display import Display
from ._errors import InputError, warn
from ._jobs import run
from ._models import Model
from ._results import Quality, Samples, wrap
from ._settings import CommonSettings, QualitySettings, SamplerSettings, check_keywords

FOR_MODELS = SamplerSettings.__annotations__.keys() - CommonSettings.__annotations__.keys() - {"out", "overwrite"}


def quality(model: Any, data: Any, samples: int | None = None, **settings: Unpack[QualitySettings]) -> Quality:
    """Compares 512 `samples` of a model with the reference `data`, by kernel distance, precision and recall.

    In the model's place may stand what `sample` returned, or any data. An array of pictures holds levels from 0 to 255.
    """
    check_keywords(settings, QualitySettings)
    if isinstance(model, Model) or isinstance(model, str | os.PathLike) and _native.is_model(model):
        result: Quality = run("quality", model, settings, data=data, samples=samples)
        return result
    given: dict[str, Any] = {
        name: value for name, value in {**settings, "data": data, "samples": samples}.items() if value is not None
    }
    for name in sorted(given.keys() & FOR_MODELS):
        raise InputError(f"`{name}` goes with a model to draw from")
    for name in ("seed", "batch_size"):
        given.pop(name, None)
    attach(given, None)
    display, out = Display(given.pop("progress", None)), given.get("out")
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(model, Samples):
            model.save(folder)
            model = folder
        result = wrap(_native.quality(source(model, None), given, display), out)
    for warning in result.warnings:
        warn(warning)
    return result
