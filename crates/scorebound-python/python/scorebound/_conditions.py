"""A job's conditions, from which each call of the model takes those of its rows."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import to_numpy
from ._errors import InputError


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, Mapping):
        return {key: map_leaves(function, value) for key, value in tree.items()}
    if isinstance(tree, tuple):
        return getattr(tree, "_make", tuple)(map_leaves(function, value) for value in tree)
    return None if tree is None else function(tree)


class Conditions:
    """An array whose first axis counts the conditions, or a dict or tuple of such. An axis of one is shared by all."""

    def __init__(self, tree: Any) -> None:
        self._tree = map_leaves(lambda leaf: np.atleast_1d(to_numpy(leaf)).copy(), tree)
        self._leaves: list[NDArray[Any]] = []
        map_leaves(self._leaves.append, self._tree)
        counts = {len(leaf) for leaf in self._leaves}
        if not counts or 0 in counts or len(counts - {1}) > 1:
            raise InputError(
                f"the parts of a condition must have one row, or equally many; these have {sorted(counts)}"
            )
        self.count = max(counts)

    def rows_with_nan(self) -> list[int]:
        """A model may take NaN for padding, as sbi's embeddings of trials do."""
        places = (np.argwhere(np.isnan(leaf))[:, 0] for leaf in self._leaves if leaf.dtype.kind == "f")
        return sorted({int(row) for rows in places for row in rows})

    def form(self) -> Any:
        """The type and shape of one condition."""
        return map_leaves(lambda leaf: (leaf.dtype.kind, leaf.shape[1:]), self._tree)

    def select(self, rows: NDArray[np.intp], convert: Callable[[NDArray[Any]], Any]) -> Any:
        """These rows, with numbers passed through `convert`, and anything else, such as prompts, as a list."""

        def of_leaf(leaf: NDArray[Any]) -> Any:
            chosen = leaf[rows % len(leaf)]
            return convert(chosen) if leaf.dtype.kind in "biufc" else chosen.tolist()

        return map_leaves(of_leaf, self._tree)

    def digest(self, update: Callable[[bytes], None]) -> None:
        for leaf in self._leaves:
            update(repr(leaf.shape).encode())
            update(repr(leaf.tolist()).encode() if leaf.dtype.kind == "O" else leaf.tobytes())
