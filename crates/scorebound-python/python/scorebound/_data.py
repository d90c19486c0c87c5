"""Arrays, tensors, data frames and paths as a job's data."""

import math
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import is_instance, to_numpy
from ._errors import InputError
from ._frames import frame, unnamed
from ._models import Model, NativeModel, class_names, stored_shape


def is_frame(data: Any) -> bool:
    return is_instance(data, "pandas", "DataFrame")


def source(data: Any, model: Model | None, as_table: bool = False) -> _native.Source:
    """`model` is None for training. Rows of numbers become a table `as_table`, or if they have gaps."""
    if isinstance(data, str | os.PathLike):
        return _native.Source.path(data)
    if is_instance(data, "pandas", "Series") and model and model.columns and model.shape != (1,):
        data = data.to_frame().T.infer_objects()
    if is_frame(data):
        return frame(data)
    array = to_numpy(data)
    if array.dtype.kind not in "iuf" or array.ndim == 0 or array.size == 0:
        raise InputError(
            f"data is a path, a data frame, or an array of numbers; this {type(data).__name__} has shape "
            f"{array.shape} and type {array.dtype}"
        )
    array = as_items(array) if model is None else in_shape(array, model.shape)
    if array.ndim == 2 and (model is None or model.schema) and (as_table or np.isnan(array).any()):
        return unnamed(array)
    if model is None:
        are_levels = array.ndim == 4 and array.dtype.kind in "iu" and 0 <= array.min() and array.max() <= 255
    else:
        is_table = isinstance(model, NativeModel) and len(model.shape) == 1 and model.levels is None
        are_levels = array.dtype == np.uint8 and not is_table
        if are_levels and model.levels is None:
            raise InputError(
                "the data is uint8 and the model's is continuous. Give floats in the model's units; or, for a "
                "function of 8-bit pixels, make the model with `levels=256`"
            )
    shape = stored_shape(model.shape) if model else array.shape[1:]
    return _native.Source.array(array.astype(np.uint8 if are_levels else np.float64).tobytes(), are_levels, shape)


def attach(settings: dict[str, Any], sources: list[str], model: Model | None) -> None:
    """Makes a source of each of these settings. Labels and given columns that are values become part of `data`."""
    if "valid_labels" in settings and "valid_data" not in settings:
        raise InputError("`valid_labels` need `valid_data`")
    if not isinstance(given_data := settings.get("given_data", ""), str | os.PathLike) and not is_frame(given_data):
        raise InputError("`given_data` is a path or a data frame; give an array as the `condition`")
    if is_frame(settings.get("data")):
        name_columns(settings, settings["data"])
    as_table = any(name in settings for name in ("categorical", "numeric", "missing"))
    for name in filter(settings.__contains__, sources):
        labels = {"data": "labels", "valid_data": "valid_labels"}.get(name, "")
        data, values = settings[name], settings.get(labels)
        has_values = values is not None and not isinstance(values, str | os.PathLike)
        if labels == "valid_labels" and values is not None and not (has_values and not is_frame(data)):
            raise InputError(
                "`valid_labels` are values for an array; other `valid_data` has its labels where `data` does"
            )
        if has_values and is_frame(data):
            names = class_names(values)
            if len(names) != len(data):
                raise InputError(f"there are {len(names)} labels for {len(data)} rows")
            data, settings[labels], has_values = data.assign(_label=names), "_label", False
        settings[name] = source(data, model, as_table)
        if has_values:
            settings[name] = settings[name].with_labels(class_names(settings.pop(labels)))
    given = settings.get("given")
    if given is not None and "data" in settings and to_numpy(given).dtype.kind in "iuf" and not is_names(given):
        settings["data"] = settings["data"].with_given(to_numpy(settings.pop("given")).astype(np.float64).tobytes())


def name_columns(settings: dict[str, Any], data: Any) -> None:
    """A frame's columns may have numbers as their names, which `labels` and `given` would take for values."""
    for name in settings.keys() & {"labels", "given"}:
        if isinstance(settings[name], int | np.integer):
            settings[name] = str(settings[name])
    given = settings.get("given")
    is_short = isinstance(given, np.ndarray | range) and np.ndim(given) == 1 and len(given) != len(data)
    if is_instance(given, "pandas", "Index") or is_short:
        settings["given"] = [str(name) for name in settings["given"]]


def is_names(columns: Any) -> bool:
    """Whether numbers are those of columns, and not their values."""
    return isinstance(columns, int) or isinstance(columns, list | tuple) and all(type(it) is int for it in columns)


def as_items(array: NDArray[Any]) -> NDArray[Any]:
    """Rows as `[N, D]`, and images as `[N, C, H, W]`."""
    if array.ndim > 4:
        raise InputError(f"an array of shape {array.shape} holds neither rows nor images")
    if array.ndim == 4 and len(stored_shape(array.shape[1:])) == 1:
        return np.moveaxis(array, 3, 1)
    return array[:, None] if array.ndim in (1, 3) else array


def in_shape(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Items of a model's shape, from a batch or from one item, with their channels first or last."""
    for items in (array, array[None]):
        if items.shape[1:] == shape or (shape[0] == 1 and items.shape[1:] == shape[1:]):
            return items.reshape(-1, *shape)
        if len(shape) == 3 and items.shape[1:] == (*shape[1:], shape[0]):
            return np.moveaxis(items, 3, 1)
    hint = "; reshape it" if array.size % math.prod(shape) == 0 else ""
    raise InputError(f"the data has shape {array.shape}, and the model takes items of shape {shape}{hint}")
