"""Calling and differentiating a JAX function."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ._arrays import Floats
from ._network import Call, check_output


class JaxNetwork:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.notes: list[str] = []
        self.is_half, self.is_double = False, True

        def checked(x: Any, rest: Any) -> Any:
            output = function(x, *rest)
            check_output(output, jax.Array, x)
            self.is_half |= output.dtype.itemsize < 4
            self.is_double &= min(output.dtype.itemsize, x.dtype.itemsize) == 8
            return output.astype(x.dtype)

        def with_gradient(x: Any, rest: Any, direction: Any) -> Any:
            output, pull_back = jax.vjp(lambda x: checked(x, rest), x)
            return output, pull_back(direction)[0]

        def with_divergence(x: Any, rest: Any) -> Any:
            output, pull_back = jax.vjp(lambda x: checked(x, rest), x)
            dim = x.size // len(x)

            def entry(axis: Any) -> Any:
                direction = jax.nn.one_hot(axis, dim, dtype=x.dtype).reshape(x.shape[1:])
                return pull_back(jnp.broadcast_to(direction, x.shape))[0].reshape(len(x), dim)[:, axis]

            return output, jax.lax.map(entry, jnp.arange(dim)).sum(0)

        self._checked = checked
        self._evaluate = jax.jit(lambda x, rest: (checked(x, rest),))
        self._with_gradient, self._with_divergence = jax.jit(with_gradient), jax.jit(with_divergence)

    @contextmanager
    def borrowed(self, first: list[Call]) -> Iterator[None]:
        self._first = first[0]
        # GPUs and TPUs would round the operands of each product.
        with jax.default_matmul_precision("highest"):
            yield

    def digest(self, update: Callable[[bytes], None]) -> None:
        for constant in jax.make_jaxpr(self._checked)(self._first.x, self._first.rest(np.asarray)).consts:
            if not jax.dtypes.issubdtype(constant.dtype, jax.dtypes.prng_key):
                update(np.asarray(constant).tobytes())

    def evaluate(self, call: Call) -> tuple[Floats]:
        return (padded(self._evaluate, call)[0],)

    def with_gradient(self, call: Call, direction: Floats) -> tuple[Floats, Floats]:
        output, gradient = padded(self._with_gradient, call, direction)
        return output, gradient

    def with_divergence(self, call: Call) -> tuple[Floats, Floats]:
        output, trace = padded(self._with_divergence, call)
        return output, trace


def padded(compiled: Callable[..., Any], call: Call, *more: Floats) -> list[Floats]:
    """JAX compiles for each batch size, and an adaptive solver has many. So a size keeps three leading bits."""
    count = len(call.x)
    step = 1 << max(count.bit_length() - 3, 0)
    rows = np.arange(-(-count // step) * step) % count
    call = Call(call.x[rows], call.time[rows], call.conditions, call.rows[rows])
    answers = compiled(call.x, call.rest(np.asarray), *(values[rows] for values in more))
    return [np.asarray(answer, np.float64)[:count] for answer in answers]
