"""What the adapter needs of a framework."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ._arrays import Floats
from ._conditions import Conditions
from ._errors import InputError


class Call(NamedTuple):
    """The arguments of one call, in the model's own x and time."""

    x: Floats
    time: Floats
    conditions: Conditions | None
    rows: NDArray[np.intp]

    def rest(self, convert: Callable[[NDArray[Any]], Any]) -> tuple[Any, ...]:
        """The arguments after x."""
        condition = () if self.conditions is None else (self.conditions.select(self.rows, convert),)
        return convert(self.time), *condition

    def one_by_one(self) -> list["Call"]:
        """A call for each row."""
        parts = (slice(row, row + 1) for row in range(len(self.x)))
        return [Call(self.x[part], self.time[part], self.conditions, self.rows[part]) for part in parts]


class Network(Protocol):
    """A user's function for the length of one job."""

    notes: list[str]
    is_half: bool
    is_double: bool

    def borrowed(self, first: list[Call]) -> AbstractContextManager[None]:
        """Makes the function ready for calls such as these, and afterwards leaves it as it was."""

    def again(self) -> "Network":
        """The network for another job, which keeps what this one has found or compiled."""

    def array(self, values: NDArray[Any]) -> Any:
        """The values as the function takes them."""

    def evaluate_afresh(self, call: Call) -> Floats:
        """The output, by nothing that was compiled before."""

    def digest(self, update: Callable[[bytes], None]) -> None:
        """Passes on the weights, where they can be found."""

    def evaluate(self, call: Call) -> tuple[Floats]:
        """The output."""

    def with_gradient(self, call: Call, direction: Floats) -> tuple[Floats, Floats]:
        """The output, and the gradient in x of its inner product with `direction`."""

    def with_divergence(self, call: Call) -> tuple[Floats, Floats]:
        """The output, and the trace of each row's Jacobian."""


def check_output(output: Any, kind: Any, x: Any) -> None:
    """Either framework would broadcast some wrong shapes into plausible numbers."""
    if not isinstance(output, kind):
        raise InputError(
            f"the model returned a {type(output).__name__} and not an array; wrap it in a function that picks the "
            "prediction, such as `lambda x, t: net(x, t).sample`"
        )
    if output.shape != x.shape:
        raise InputError(
            f"the model returned shape {tuple(output.shape)} for x of shape {tuple(x.shape)}; they must be the same. "
            "t has one value for each row, and no further axes"
        )
