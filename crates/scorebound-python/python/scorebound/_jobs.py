"""The jobs that evaluate a model."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack

import numpy as np

from . import _native
from ._arrays import to_numpy
from ._data import attach, is_frame
from ._display import Display
from ._errors import InputError, warn
from ._models import Model, as_model
from ._results import Bounds, Likelihood, Result, Samples, wrap
from ._settings import (
    EstimatorSettings,
    LandscapeSettings,
    LikelihoodSettings,
    ModelSettings,
    Path,
    SampleSettings,
    ScheduleSettings,
    check_keywords,
)


def run(job: str, model: Model | Path, given: Mapping[str, Any], **more: Any) -> Any:
    """A keyword that is None has its default."""
    model = as_model(model)
    settings = {name: value for name, value in {**given, **more}.items() if value is not None}
    attach(settings, model)
    if "class_" in settings and "condition" in settings:
        raise InputError("give either `class_` or `condition`")
    condition, classes = settings.pop("condition", settings.pop("class_", None)), settings.pop("classes", None)
    display, out = Display(settings.pop("progress", None)), settings.get("out")
    with model._opened(condition, settings.pop("guidance", 1), classes) as (native, conditions):
        settings |= conditions
        if job == "range":
            return _native.range(native, settings, display)
        if job == "sample":
            found, values = _native.sample(native, settings, display)
            result = wrap(found, out)
            result.x = (np.frombuffer(values) if out is None else result.x).reshape(-1, *model.shape)
        elif job == "quality":
            result = wrap(_native.quality(native, settings, display), out)
        else:
            result = wrap(_native.evaluate(job, native, settings, display), out)  # type: ignore[arg-type]
    if job in ("likelihood", "classify", "outliers") and is_frame(more["data"]) and result.data["split"] == "all":
        result._index = more["data"].index
    for warning in result.warnings:
        warn(warning)
    return result


def likelihood(model: Model | Path, data: Any, **settings: Unpack[LikelihoodSettings]) -> Likelihood:
    """Scores data by the ELBO and by the ODE's log-likelihood, as `scorebound eval --data` does.

    `data` is an array or tensor of items, a data frame, or a path. It is in the units of the model's training data,
    and images may have their channels first or last. With `out`, a run that was stopped goes on where it was.
    """
    check_keywords(settings, LikelihoodSettings)
    result: Likelihood = run("likelihood", model, settings, data=data)
    return result


def bounds(model: Model | Path, samples: int | None = None, **settings: Unpack[EstimatorSettings]) -> Bounds:
    """Bounds KL(SDE ‖ ODE) from the model's own samples, as `scorebound eval --bounds` does.

    The default is 1,024, 256, 64 or 32 `samples`, by dimension. With `out`, a stopped run goes on where it was.
    """
    check_keywords(settings, EstimatorSettings)
    result: Bounds = run("bounds", model, settings, samples=samples)
    return result


def eval(model: Model | Path, *, bounds: bool = False, data: Any = None, **settings: Any) -> Result:
    """`bounds` or `likelihood`, under the command line's name."""
    if bounds == (data is not None):
        raise InputError("give either `bounds=True` or `data`")
    result: Result = run("bounds", model, settings) if bounds else likelihood(model, data, **settings)
    return result


def sample(model: Model | Path, samples: int | None = None, **settings: Unpack[SampleSettings]) -> Samples:
    """Draws samples, 16 by default, each with its log-density."""
    check_keywords(settings, SampleSettings)
    result: Samples = run("sample", model, settings, samples=samples)
    return result


def modes(model: Model | Path, from_: Sequence[float], lambda_: float, **settings: Unpack[ModelSettings]) -> Result:
    """Follows the mode of the denoising density from the noisy point `from_`, whose λ is `lambda_`."""
    check_keywords(settings, ModelSettings)
    result: Result = run("modes", model, settings, point=to_numpy(from_).ravel().tolist(), lambda_=lambda_)
    return result


def landscape(model: Model | Path, data: Any = None, **settings: Unpack[LandscapeSettings]) -> Result:
    """Runs the experiments of Karczewski et al. on where the density is high."""
    check_keywords(settings, LandscapeSettings)
    result: Result = run("landscape", model, settings, data=data)
    return result


def schedule(
    action: Literal["bound", "tune"], model: Model | Path, data: Any = None, **settings: Unpack[ScheduleSettings]
) -> Result:
    """Bounds a sampler's error under a noise schedule, or searches for a better schedule."""
    if action not in ("bound", "tune"):
        raise InputError(f'`action` is "bound" or "tune", not {action!r}')
    check_keywords(settings, ScheduleSettings)
    result: Result = run(action, model, settings, data=data)
    return result
