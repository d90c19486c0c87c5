"""Densities and weights for inference, in the caller's own kind of array."""

import math
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import Floats, is_instance, to_numpy
from ._data import in_shape, is_frame, source
from ._display import Display
from ._errors import InputError, warn
from ._models import Model, as_model
from ._results import Reweighted, wrap
from ._run import choose_seed, thread_count
from ._settings import LogProbSettings, Path, ReweightSettings, check_keywords


def log_prob(model: Model, x: Any, condition: Any, settings: Mapping[str, Any]) -> Any:
    check_keywords(settings, LogProbSettings.__annotations__)
    x = model._as_data(x, False)
    if is_frame(x):
        values = densities(model, source(x, model), condition, False, settings)[0]
        return sys.modules["pandas"].Series(values, x.index, name="log_prob")
    if is_instance(x, "pandas", "Series") and model.columns and model.shape != (1,):
        return densities(model, source(x, model), condition, False, settings)[0][0]
    solve = partial(of_array, model, settings)
    if is_instance(x, "torch", "Tensor"):
        from . import _torch

        return _torch.log_prob(solve, x, condition)
    if is_instance(x, "jax", "Array"):
        from . import _jax

        return _jax.log_prob(solve, x, condition, x.ndim - len(leading_axes(x.shape, model.shape)))
    return solve(to_numpy(x), condition, False)[0][()]


def leading_axes(given: tuple[int, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
    """The axes that count points. A point may lack its only channel, or have its channels last."""
    forms = [shape, *[shape[1:]] * (shape[0] == 1), *[(*shape[1:], shape[0])] * (len(shape) == 3)]
    for form in forms:
        if len(given) >= len(form) and tuple(given[len(given) - len(form) :]) == form:
            return tuple(given[: len(given) - len(form)])
    raise InputError(f"x has shape {tuple(given)}, and its last axes must be the model's shape, {shape}")


def of_array(
    model: Model, settings: Mapping[str, Any], x: NDArray[Any], condition: Any, has_gradient: bool
) -> tuple[Floats, ...]:
    leading = leading_axes(x.shape, model.shape)
    if x.dtype.kind not in "iuf":
        raise InputError(f"x must be numbers, and has type {x.dtype}; give a table with words as a data frame")
    values, gradient = np.zeros(math.prod(leading)), np.zeros(x.size)
    if x.size:
        places = in_shape(np.arange(x.size).reshape(len(values), *x.shape[len(leading) :]), model.shape)
        points = x.ravel()[places]
        # A sampler's path may diverge. In a table, NaN is a gap.
        is_unknown, is_far = np.isnan(points) & (not model.schema), np.isinf(points)
        points = np.where(is_unknown | is_far, 0, points).astype(points.dtype)
        values, slopes = densities(model, source(points, model), condition, has_gradient, settings)
        gradient[places.ravel()] = slopes if has_gradient else 0
        for is_lost, value in [(is_far, -np.inf), (is_unknown, np.nan)]:
            rows = is_lost.reshape(len(values), -1).any(1)
            values[rows], gradient[places[rows]] = value, np.nan
    return (values.reshape(leading), gradient.reshape(x.shape))[: 1 + has_gradient]


def densities(
    model: Model, points: _native.Source, condition: Any, has_gradient: bool, settings: Mapping[str, Any]
) -> list[Floats]:
    keywords = {name: value for name, value in settings.items() if value is not None} | {"gradient": has_gradient}
    display, threads = Display(keywords.pop("progress", False)), thread_count(keywords.pop("threads", None))
    with model._opened_again(condition, keywords.pop("guidance", 1)) as opened:
        answers, warnings = _native.log_prob(opened, points, keywords, threads, display)
    for warning in warnings:
        warn(warning)
    return [np.frombuffer(answer) for answer in answers]


class Target:
    """A user's log-target as the extension calls it."""

    def __init__(
        self, function: Callable[[Any], Any], shape: tuple[int, ...], convert: Callable[[Floats], Any]
    ) -> None:
        self._function, self._shape, self._convert = function, shape, convert

    def values(self, points: bytes) -> list[bytes]:
        x = np.frombuffer(points).reshape(-1, *self._shape)
        values = to_numpy(self._function(self._convert(x)))
        if values.shape not in [(len(x),), (len(x), 1)] or values.dtype.kind not in "iuf":
            raise InputError(
                f"`log_target` takes a batch of samples and must give one number for each; for shape {x.shape} it gave "
                f"shape {values.shape} and type {values.dtype}"
            )
        return [values.astype(np.float64).tobytes()]


def reweight(
    model: Model | Path,
    log_target: Callable[[Any], Any],
    samples: int | None = None,
    *,
    condition: Any = None,
    **settings: Unpack[ReweightSettings],
) -> Reweighted:
    """Weight a model's samples toward an unnormalised target. That corrects the model, and gives the target's integral.

    `log_target`: Takes a batch of samples, and gives a log-density for each, such as the log-prior plus the
    log-likelihood. It may give −∞. The batch is of PyTorch or JAX if the model is, and otherwise of NumPy.
    `samples`: How many are drawn. The default is 2,048.
    `condition`: The one condition that the target belongs to, such as the observation.
    """
    check_keywords(settings, ReweightSettings.__annotations__)
    if not callable(log_target):
        raise TypeError(f"`log_target` is a function of a batch of samples, not a {type(log_target).__name__}")
    keywords: dict[str, Any] = {name: it for name, it in {**settings, "samples": samples}.items() if it is not None}
    choose_seed(keywords)
    model = as_model(model)
    display, threads = Display(keywords.pop("progress", None)), thread_count(keywords.pop("threads", None))
    with model._opened(condition, keywords.pop("guidance", 1), None) as opened:
        convert = opened.adapter.network.array if isinstance(opened, _native.Function) else np.array
        native = _native.reweight(opened, Target(log_target, model.shape, convert), keywords, threads, display)
    result: Reweighted = wrap(native, keywords.get("out"))
    result.x, result.draws = (it.reshape(-1, *model.shape) for it in (result.x, result.draws))
    for warning in result.warnings:
        warn(warning)
    return result
