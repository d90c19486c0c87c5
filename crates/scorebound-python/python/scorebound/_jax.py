"""Calling and differentiating a JAX function."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from ._arrays import Floats, Solve, to_numpy
from ._errors import InputError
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
        self._dtype: np.dtype[Any] = np.dtype(np.float64)
        self._evaluate = jax.jit(lambda x, rest: (checked(x, rest),))
        self._with_gradient, self._with_divergence = jax.jit(with_gradient), jax.jit(with_divergence)

    @contextmanager
    def borrowed(self, first: list[Call]) -> Iterator[None]:
        self._first = first[0]
        if jax.config.read("jax_enable_x64") and self._dtype == np.float64:
            try:
                jax.eval_shape(self._checked, self._convert(first[0].x), first[0].rest(self._convert))
            except TypeError:
                # A convolution or a loop with f32 weights does not take f64.
                self._dtype = np.dtype(np.float32)
        # GPUs and TPUs would round the operands of each product.
        with jax.default_matmul_precision("highest"):
            yield

    def again(self) -> "JaxNetwork":
        return self

    def array(self, values: NDArray[Any]) -> Any:
        return jnp.asarray(self._convert(values))

    def _convert(self, values: NDArray[Any]) -> NDArray[Any]:
        return values.astype(self._dtype, copy=False) if values.dtype.kind == "f" else values

    def evaluate_afresh(self, call: Call) -> Floats:
        # A compiled function keeps the weights that it was traced with.
        return np.asarray(self._checked(self.array(call.x), call.rest(self.array)), np.float64)

    def digest(self, update: Callable[[bytes], None]) -> None:
        for constant in jax.make_jaxpr(self._checked)(
            self._convert(self._first.x), self._first.rest(self._convert)
        ).consts:
            if not jax.dtypes.issubdtype(constant.dtype, jax.dtypes.prng_key):
                update(np.asarray(constant).tobytes())

    def evaluate(self, call: Call) -> tuple[Floats]:
        return (self._padded(self._evaluate, call)[0],)

    def with_gradient(self, call: Call, direction: Floats) -> tuple[Floats, Floats]:
        output, gradient = self._padded(self._with_gradient, call, direction)
        return output, gradient

    def with_divergence(self, call: Call) -> tuple[Floats, Floats]:
        output, trace = self._padded(self._with_divergence, call)
        return output, trace

    def _padded(self, compiled: Callable[..., Any], call: Call, *more: Floats) -> list[Floats]:
        """JAX compiles for each batch size, and an adaptive solver has many. So a size keeps three leading bits."""
        count = len(call.x)
        step = 1 << max(count.bit_length() - 3, 0)
        rows = np.arange(-(-count // step) * step) % count
        call = Call(call.x[rows], call.time[rows], call.conditions, call.rows[rows])
        answers = compiled(self._convert(call.x), call.rest(self._convert), *(self._convert(it[rows]) for it in more))
        return [np.asarray(answer, np.float64)[:count] for answer in answers]


def log_prob(solve: Solve, x: Any, condition: Any, item_axes: int) -> Any:
    """`solve` as a function that `jax.grad`, `jax.jit` and `jax.vmap` take. The last `item_axes` of x are one point."""
    leaves, tree = jax.tree.flatten(condition)
    places = [at for at, leaf in enumerate(leaves) if isinstance(leaf, jax.core.Tracer)]
    dtype = x.dtype if jnp.issubdtype(x.dtype, jnp.floating) else jnp.result_type(float)

    def on_host(has_gradient: bool, x: Any, *traced: Any) -> tuple[Any, ...]:
        known = dict(zip(places, traced, strict=True))
        given = tree.unflatten([known.get(at, leaf) for at, leaf in enumerate(leaves)])
        return tuple(it.astype(dtype) for it in solve(to_numpy(x), given, has_gradient))

    def call(has_gradient: bool, x: Any, *traced: Any) -> Any:
        if not traced and not isinstance(x, jax.core.Tracer):
            return jax.device_put(on_host(has_gradient, x), next(iter(x.devices())))
        shapes = [x.shape[: x.ndim - item_axes], x.shape][: 1 + has_gradient]
        # Only points that share their condition can be solved together.
        method = (
            "sequential" if traced or any(np.ndim(leaf) > 1 and len(leaf) > 1 for leaf in leaves) else "expand_dims"
        )
        results = tuple(jax.ShapeDtypeStruct(shape, dtype) for shape in shapes)
        return jax.pure_callback(partial(on_host, has_gradient), results, x, *traced, vmap_method=method)

    @jax.custom_jvp
    def function(x: Any, *traced: Any) -> Any:
        return call(False, x, *traced)[0]

    def slope(primals: Any, tangents: Any) -> Any:
        if not all(isinstance(it, jax.custom_derivatives.SymbolicZero) for it in tangents[1:]):
            raise InputError("`log_prob` has no gradient in its `condition`; pass it through `jax.lax.stop_gradient`")
        values, gradient = call(True, *primals)
        return values, (gradient * tangents[0]).sum(tuple(range(-item_axes, 0)))

    function.defjvp(slope, symbolic_zeros=True)
    return function(x, *(leaves[at] for at in places))
