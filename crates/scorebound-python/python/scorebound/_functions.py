"""A function of PyTorch or JAX as a model."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, Unpack, get_args

import numpy as np

from . import _native
from ._adapter import Adapter, Prediction
from ._arrays import Floats, is_instance, to_numpy
from ._checks import Checks, random_state_kept
from ._conditions import Conditions
from ._conventions import check_convention, wanted_points
from ._errors import Error, InputError, warn
from ._models import Model, class_names, stored_shape
from ._network import Call, Network
from ._processes import Process
from ._settings import FunctionSettings, check_keywords


class Checked(NamedTuple):
    """What `log_prob` keeps of a model that has passed its checks."""

    usage: Any
    """The guidance, and the form of the conditions."""
    network: Network
    call: Call
    output: Floats
    """The output of that call, by which a change of the model shows."""
    description: dict[str, Any]
    memory: _native.Memory
    conditions: str
    """The hash of the last conditions."""


@dataclass(repr=False, eq=False)
class FunctionModel(Model):
    name: str
    shape: tuple[int, ...]
    prediction: Prediction
    process: Process
    _network: Callable[[], Network]
    _settings: FunctionSettings
    _as_rows: Callable[[Any], Any] = lambda condition: condition
    """Gives a lone condition its first axis, and refuses one that the model cannot take."""
    _is_convention_known: bool = False
    _notes: Sequence[str] = ()
    _scaling: str | None = None
    _support: Callable[[Any], Any] | None = None
    _checked: Checked | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if self.prediction not in get_args(Prediction):
            raise InputError(f"`prediction` is one of {', '.join(get_args(Prediction))}, not {self.prediction!r}")
        if not isinstance(self.process, Process):
            raise TypeError(f"`process` is a VP(), Discrete(), EDM(), Flow() or another Process, not {self.process!r}")
        if self.prediction == "flow" and not self.process._has_velocity:
            raise InputError(
                'a "flow" prediction needs the process Flow(data_at=0) or Flow(data_at=1), or an Interpolant'
            )
        self.shape = tuple(map(int, np.atleast_1d(self.shape)))
        if not self.shape or min(self.shape) < 1:
            raise InputError(f"`shape` is that of one sample, without the batch; {self.shape} has no values")
        if (mean := self.process._source_mean) is not None:
            if (
                self.prediction == "v"
                or mean.ndim > len(self.shape)
                or any(a not in (1, b) for a, b in zip(mean.shape[::-1], self.shape[::-1], strict=False))
            ):
                raise InputError(f'a `source_mean` must broadcast to {self.shape}, and has no "v" prediction')
        self.name, self.levels, self.columns = self._settings.get("name", self.name), self._settings.get("levels"), []
        self.lambda_min, self.lambda_max = self.process.lambda_min, self.process.lambda_max
        self._transform = transform(self._settings, self.shape)
        self.columns = self._transform.get("columns", [])

    def _empty(self, is_guided: bool) -> Any:
        """The empty condition, if there is one."""
        return self._settings.get("unconditional")

    def _adapter(self, condition: Any, guidance: float, network: Network) -> tuple[Adapter, Conditions | None]:
        if not (isinstance(guidance, Real) and math.isfinite(guidance)) or (guidance != 1 and condition is None):
            raise InputError("`guidance` is a finite number, and only goes with a `condition`")
        condition, unconditional = self._as_rows(condition), self._empty(guidance != 1)
        if guidance != 1 and unconditional is None and self._is_convention_known:
            raise InputError("`guidance` needs the model's empty condition: make the model with `unconditional`")
        given, empty = (None if it is None else Conditions(it) for it in (condition, unconditional))
        if empty and empty.count > 1:
            raise InputError(f"`unconditional` is one row, and this has {empty.count}; give it a first axis of one")
        parts = self.shape, self.prediction, self.process, given or empty, empty, float(guidance), self._support
        return Adapter(network, *parts), given

    @contextmanager
    def _adapted(self, condition: Any, guidance: float) -> Iterator[tuple[Adapter, Checks, Conditions | None]]:
        adapter, given = self._adapter(condition, guidance, self._network())
        checks = Checks(adapter)
        with random_state_kept(), adapter.network.borrowed(checks.varied_calls()):
            yield adapter, checks, given

    @contextmanager
    def _opened(self, condition: Any, guidance: Any, classes: Any) -> Iterator[_native.Function]:
        if classes is not None:
            condition = list(classes.values()) if isinstance(classes, Mapping) else classes
            classes = class_names(list(classes))
            if len(set(classes)) != len(classes):
                raise InputError("`classes` has a class twice")
        with self._adapted(condition, guidance) as (adapter, checks, given):
            yield _native.Function(adapter, json.dumps(self._check(adapter, checks, given, classes)), _native.Memory())

    @contextmanager
    def _opened_again(self, condition: Any, guidance: Any) -> Iterator[_native.Function]:
        if checked := self._checked:
            adapter, given = self._adapter(condition, guidance, checked.network.again())
            with random_state_kept(), adapter.network.borrowed([checked.call]):
                is_same = np.array_equal(adapter.network.evaluate_afresh(checked.call), checked.output)
                if is_same and checked.usage == (guidance, given and given.form()):
                    if (conditions := hash_of(given)) != checked.conditions:
                        Checks(adapter).nan_is_padding()
                        checked = checked._replace(
                            conditions=conditions, memory=checked.memory.under_other_conditions()
                        )
                    self._checked, description = checked, checked.description | {"conditions": given and given.count}
                    yield _native.Function(adapter, json.dumps(description), checked.memory)
                    return
        with self._adapted(condition, guidance) as (adapter, checks, given):
            usage, network, memory = (guidance, given and given.form()), adapter.network, _native.Memory()
            description, output = self._check(adapter, checks, given, None), network.evaluate_afresh(checks.first)
            self._checked = Checked(usage, network, checks.first, output, description, memory, hash_of(given))
            yield _native.Function(adapter, json.dumps(description), memory)

    def _check(self, adapter: Adapter, checks: Checks, given: Conditions | None, classes: Any) -> dict[str, Any]:
        """Runs the checks, and describes the model for the extension."""
        sizes = checks.run()
        doubts = checks.doubts + ([HALF] if adapter.network.is_half else [])
        doubts += [] if self._is_convention_known else checks.doubts_of_prediction()
        for doubt in doubts:
            warn(doubt)
        return {
            "name": self.name,
            "identity": identity(adapter, sizes),
            "shape": stored_shape(self.shape),
            "scaling": self._scaling or self.process._scaling,
            "lambda_min": self.lambda_min,
            "lambda_max": self.lambda_max,
            "open_ends": [bool(is_open) for is_open in self.process._open_ends],
            "is_double": adapter.network.is_double,
            "gradient_fault": checks.gradient_fault,
            "transform": self._transform,
            "is_latent": self._settings.get("latent", False),
            "has_support": self._support is not None,
            "classes": classes,
            "conditions": given.count if given and not classes else None,
            "notes": [
                *self._notes,
                *([] if classes else condition_notes(adapter, given)),
                *adapter.network.notes,
                *doubts,
            ],
        }

    def _check_convention(self, native: Any, data: _native.Source) -> None:
        if self._is_convention_known or not self._settings.get("check_convention", True):
            return
        adapter, count, points = native.adapter, 0, bytearray()
        # The job itself says what is wrong with data that cannot be read, or with the number of conditions.
        with suppress(Error):
            count, points = _native.first_points(native, data, wanted_points(math.prod(self.shape)))
        if count and (adapter.conditions.count if adapter.conditions else 1) in (1, count):
            check_convention(adapter, np.frombuffer(points).reshape(-1, math.prod(self.shape)))


def hash_of(conditions: Conditions | None) -> str:
    digest = hashlib.sha256()
    if conditions:
        conditions.digest(digest.update)
    return digest.hexdigest()


HALF = "The model computes in half precision, which shifts the values. Their standard errors do not cover that."


def transform(settings: FunctionSettings, shape: tuple[int, ...]) -> dict[str, Any]:
    """The map from the data's units to x."""
    is_standardised, levels = "mean" in settings or "std" in settings, settings.get("levels")
    span = tuple(settings.get("level_range", (-1, 1)))
    if levels is not None:
        if span not in [(-1, 1), (0, 1)] or settings.get("latent"):
            raise InputError("`levels` span a `level_range` of (-1, 1) or (0, 1), and do not go with `latent`")
        if not is_standardised:
            return {"kind": "levels" if span[0] else "unit-levels", "levels": int(levels)}
        if "level_range" not in settings:
            raise InputError(
                "`levels` with a `mean` and `std` need the `level_range` that those apply to; torchvision's is (0, 1)"
            )
    elif "level_range" in settings:
        raise InputError("`level_range` only goes with `levels`")
    if not is_standardised:
        return {"kind": "identity"}
    blocks = {}
    given: dict[str, Any] = {"mean": settings.get("mean", 0.0), "std": settings.get("std", 1.0)}
    labels = next((it.index for it in given.values() if is_instance(it, "pandas", "Series")), None)
    for name, values in given.items():
        values = values.reindex(labels) if is_instance(values, "pandas", "Series") else values
        block_shape = shape[:1] if len(stored_shape(shape)) == 3 else shape
        values = to_numpy(values).astype(np.float64)
        try:
            blocks[name] = np.broadcast_to(values.squeeze() if len(block_shape) == 1 else values, block_shape).ravel()
        except ValueError:
            raise InputError(f"`{name}` has shape {values.shape}, and must be one number or {block_shape}") from None
    if not (np.isfinite([*blocks.values()]).all() and (blocks["std"] > 0).all()):
        raise InputError("`mean` must be finite, and `std` positive")
    lists = {name: values.tolist() for name, values in blocks.items()}
    if levels is not None:
        return {"kind": "normalized-levels", "levels": int(levels), "lowest": span[0], **lists}
    return {"kind": "standardize", "columns": [] if labels is None else [str(label) for label in labels], **lists}


def identity(adapter: Adapter, sizes: Any) -> str:
    """A hash that keeps shards and resumed runs of different functions apart. The sizes enter it in three digits,
    on which different processors nearly always agree."""
    digest = hashlib.sha256(f"{adapter.prediction} {adapter.process} {adapter.shape} {adapter.guidance}".encode())
    digest.update(" ".join(f"{size:.2e}" for size in sizes).encode())
    for part in (adapter.network, adapter.conditions, adapter.unconditional):
        if part is not None:
            part.digest(digest.update)
    return digest.hexdigest()[:16]


def condition_notes(adapter: Adapter, given: Conditions | None) -> Iterator[str]:
    if given is None and adapter.conditions is not None:
        yield "No condition was given, so the model had its empty one."
    if given and given.count > 1:
        yield f"The rows have {given.count} conditions between them, so each mean is over those conditions too."
    if adapter.guidance != 1:
        yield (
            f"The guidance is {adapter.guidance:g}, so each network call is two. The values are of the guided SDE and "
            "ODE. A density that is tracked by any other sampler does not hold under guidance."
        )


def name_of(function: Any) -> str:
    if not callable(function):
        raise TypeError(f"a model is a function of x and t, and a {type(function).__name__} cannot be called")
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def from_torch(
    net: Callable[..., Any],
    *,
    shape: Sequence[int],
    prediction: Prediction,
    process: Process,
    device: Any = None,
    dtype: Any = None,
    **settings: Unpack[FunctionSettings],
) -> Model:
    """A PyTorch module or function, called as `net(x, t)` or `net(x, t, condition)`.

    x is `[rows, *shape]` and t is `[rows]`, both in the model's own `process`. `prediction` says what it returns:
    "epsilon", "v", "sample" (clean data, or EDM's denoiser), "score", or "flow" (a flow's velocity).

    It runs on the `device` and in the `dtype` of its weights, unless those are given. For the length of a job its
    modules are in evaluation mode, and half-precision weights are in f32 unless `dtype` says otherwise.
    """
    from ._torch import TorchNetwork

    check_keywords(settings, FunctionSettings.__annotations__)
    network = partial(TorchNetwork, net, net, device, dtype)
    return FunctionModel(name_of(net), tuple(np.atleast_1d(shape)), prediction, process, network, settings)


def from_jax(
    function: Callable[..., Any],
    *,
    shape: Sequence[int],
    prediction: Prediction,
    process: Process,
    **settings: Unpack[FunctionSettings],
) -> Model:
    """A JAX function of a batch, which `jax.jit` can trace. The arguments are those of `from_torch`."""
    from ._jax import JaxNetwork

    check_keywords(settings, FunctionSettings.__annotations__)
    network = partial(JaxNetwork, function)
    return FunctionModel(name_of(function), tuple(np.atleast_1d(shape)), prediction, process, network, settings)
