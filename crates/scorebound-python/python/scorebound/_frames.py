"""Data frames, and arrays with gaps, as tables."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native


def frame(data: Any) -> _native.Source:
    columns = [(str(name), cells(column)) for name, column in data.items()]
    return _native.Source.frame([str(label) for label in data.index], columns)


def unnamed(rows: NDArray[Any]) -> _native.Source:
    """A table whose columns go by their places."""
    columns = [("", column.astype(np.float64).tobytes()) for column in rows.T]
    return _native.Source.frame([str(row) for row in range(len(rows))], columns)


def cells(column: Any) -> list[int] | list[str] | bytes:
    """Whole numbers stay whole, because an ID may have more digits than a float. Durations are seconds."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind == "i" and not column.hasnans:
        return [int(cell) for cell in column]
    if column.dtype.kind in "iuf":
        return bytes(column.to_numpy(np.float64, na_value=np.nan).tobytes())
    return ["" if is_gap else str(cell) for cell, is_gap in zip(column, column.isna(), strict=True)]
