"""Any framework's arrays as NumPy's."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# From points, their condition and whether a gradient is wanted, to the log-densities and any gradient.
Solve = Callable[[NDArray[Any], Any, bool], tuple[Floats, ...]]


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance`, for a class of a library that need not be installed."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def to_numpy(values: Any) -> NDArray[Any]:
    """An array, a tensor on any device, or a list of either. Types that NumPy lacks, such as bfloat16, become f32."""
    if is_instance(values, "torch", "Tensor"):
        values = values.detach().cpu()
        return np.asarray((values.float() if values.is_floating_point() and values.itemsize < 4 else values).numpy())
    if isinstance(values, list | tuple) and values and is_instance(values[0], "torch", "Tensor"):
        values = [to_numpy(value) for value in values]
    if np.ma.is_masked(values):
        values = values.astype(np.float64).filled(np.nan)
    array = np.asarray(values)
    return array.astype(np.float32) if "float" in array.dtype.name and array.itemsize < 4 else array
