"""What every model has, and those that run on scorebound's own kernels."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any, Unpack

import numpy as np

from . import _native
from ._arrays import is_instance, to_numpy
from ._errors import InputError
from ._frames import frame
from ._keywords import LoadSettings
from ._settings import LogProbSettings, Path


class Model:
    """A diffusion or flow model that any job takes. `load`, `train` and the `from_` functions make one."""

    name: str
    shape: tuple[int, ...]
    """The shape of one sample."""
    lambda_min: float
    lambda_max: float
    levels: int | None
    """The number of levels of its data, or None if that is continuous."""
    columns: list[str]
    """The names of its table's columns."""
    schema: list[list[str]] | None = None
    """For the model of a table, each column's name, kind, share of gaps and values."""
    classes: Sequence[str] = ()
    """For a model from `load` or `train`, the names of its classes."""
    given: Sequence[str] = ()
    """For such a model, the columns on which it is conditional."""
    training: dict[str, Any] | None = None
    """For a model from `train`, the keys that `scorebound train --json` prints."""

    def _opened(self, condition: Any, guidance: Any, classes: Any) -> Any:
        """A context that gives the extension's model for one job. `classes` are a function's conditions as classes."""
        raise NotImplementedError

    def _opened_again(self, condition: Any, guidance: Any) -> Any:
        """`_opened` for calls that come again and again, of which only the first checks the model."""
        return self._opened(condition, guidance, None)

    def _check_convention(self, native: Any, data: _native.Source) -> None:
        """Refuses a model that fits this data far better under another process or prediction."""

    def _as_data(self, data: Any, resize: bool) -> Any:
        """Data as the model takes it. Only a latent model changes any."""
        return data

    def log_prob(self, x: Any, condition: Any = None, **settings: Unpack[LogProbSettings]) -> Any:
        """The ODE's log-density at each point of x, in nats: an array of the same kind as x, on the same device.

        x is one point or has any leading axes, and `condition` is one for all points or one for each. A tensor of
        PyTorch or JAX can be differentiated once in x. There is no gradient in the condition or the model's weights.
        """
        from ._inference import log_prob

        return log_prob(self, x, condition, settings)

    def encode(self, pictures: Any, *, resize: bool = False) -> Any:
        """For a diffusers pipeline with an autoencoder, the latents of some PIL images, a uint8 array or a folder."""
        raise InputError(f"{self.name} has no autoencoder")

    def decode(self, latents: Any) -> list[Any]:
        """For such a pipeline, the PIL images of some latents or of a result's samples."""
        raise InputError(f"{self.name} has no autoencoder")

    def __repr__(self) -> str:
        return f"<scorebound.Model {self.name}, shape {self.shape}, λ from {self.lambda_min:g} to {self.lambda_max:g}>"


class NativeModel(Model):
    def __init__(self, native: _native.Model) -> None:
        self._native = native
        vars(self).update(json.loads(native.describe()))
        self.shape = tuple(self.shape)
        self._names = [name for name, *_ in self.schema or []]

    @contextmanager
    def _opened(self, condition: Any, guidance: Any, classes: Any) -> Iterator[_native.Model]:
        if classes is not None:
            raise InputError(
                "`classes` lists the conditions of a function; a model from `load` or `train` knows its own"
            )
        if not isinstance(guidance, Real):
            raise InputError(f"`guidance` must be a number, not {guidance!r}")
        if (
            self.schema
            and is_instance(condition, "pandas", "Series")
            and set(map(str, condition.index)) & set(self._names)
        ):
            condition = condition.to_frame().T.infer_objects()
        if (
            self.schema
            and is_instance(condition, "pandas", "DataFrame")
            and set(map(str, condition)) & set(self._names)
        ):
            yield self._native.given(None, frame(condition), float(guidance))
            return
        if not (self.classes or self.given) and (condition is not None or guidance != 1):
            raise InputError(f"{self.name} takes no `condition`, and so no `guidance`")
        names = class_names(condition) if condition is not None and self.classes else None
        rows = self._given_rows(condition) if condition is not None and not self.classes else None
        yield self._native.given(names, rows, float(guidance))

    def _given_rows(self, condition: Any) -> _native.Source:
        if is_instance(condition, "pandas", "DataFrame") and set(self.given) <= set(condition.columns):
            condition = condition[list(self.given)]
        elif is_instance(condition, "pandas", "Series") and set(self.given) <= set(condition.index):
            condition = condition[list(self.given)].astype(float)
        elif is_instance(condition, "pandas", "DataFrame") and not all(name.isdigit() for name in self.given):
            raise InputError(f"the `condition` lacks some of the model's given columns, {list(self.given)}")
        rows, width = np.atleast_1d(to_numpy(condition)), len(self.given)
        if rows.dtype.kind not in "biuf" or not (rows.shape[-1] == width or (width, rows.ndim) == (1, 1)):
            raise InputError(f"a `condition` is {width} numbers, or rows of such; this has shape {rows.shape}")
        return _native.Source.array(rows.astype(np.float64).tobytes(), False, [width])


def class_names(labels: Any) -> list[str]:
    """One label or several as text. A whole number is the same in any type, and a missing label is empty."""
    array = np.atleast_1d(to_numpy(labels))
    if array.size != len(array) or array.size == 0:
        raise InputError(f"labels are one name or number for each item; these have shape {array.shape}")
    cells = array.ravel().tolist()
    return ["" if it is None else str(int(it) if isinstance(it, float) and it.is_integer() else it) for it in cells]


def stored_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The estimators know vectors, and images with their channels first. Anything else is a vector to them."""
    is_image = len(shape) == 3 and not (shape[2] in (1, 3) and shape[0] not in (1, 3))
    return shape if is_image else (math.prod(shape),)


def load(model: Path, **settings: Unpack[LoadSettings]) -> Model:
    """Opens a run folder, a diffusers folder, "hf:OWNER/NAME" or a mixture file, to run on scorebound's own kernels."""
    return NativeModel(_native.Model.load(model, dict(settings)))


def as_model(model: Model | Path) -> Model:
    if callable(model):
        raise TypeError("a network needs `from_torch`, `from_jax`, `from_diffusers` or `from_sbi` to become a model")
    return model if isinstance(model, Model) else load(model)


def devices() -> dict[str, Any]:
    """The devices on which scorebound's own networks can run, as `scorebound devices --json` lists them."""
    return dict(json.loads(_native.devices()))
