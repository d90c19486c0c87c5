"""A few small calls that find, before a long run, what would make its numbers wrong."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ._adapter import Adapter
from ._arrays import Floats
from ._errors import InputError
from ._network import Call

# A relative difference between two calls of one size that rounding does not explain.
NOT_THE_SAME = 1e-4
# Errors of ε̂'s Jacobian, in units of that of pure noise, that are warned of and refused.
DOUBTFUL_SLOPE, NOT_THE_SLOPE = 0.02, 0.1
# The lowest λ that a job goes on to.
NOISIEST = -36.0
# The range of λ is covered in this many calls, or for samples of up to this many values in one.
SWEEPS, SMALL = 3, 1024
# The most conditions with NaN that are tried.
MOST_PADDED = 4


@contextmanager
def random_state_kept() -> Iterator[None]:
    states = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def difference(values: Floats, reference: Floats) -> float:
    return float(np.linalg.norm(values - reference) / max(float(np.linalg.norm(reference)), 1e-30))


class Checks:
    def __init__(self, adapter: Adapter) -> None:
        self._adapter, self._noise = adapter, np.random.default_rng(0)
        # With as many rows as an axis has entries, a t that is broadcast along that axis would go unnoticed.
        self._count = next(count for count in range(3, 20) if count not in adapter.shape)
        self._grid = np.linspace(adapter.process.lambda_min, adapter.process.lambda_max, self._count)
        self.first = self._draw(self._grid)
        inner = np.linspace(self._grid[0], self._grid[-1], SWEEPS * self._count + 2)[1:-1].reshape(SWEEPS, -1)
        inner = inner.reshape(1, -1) if np.prod(adapter.shape) <= SMALL else inner
        self._sweeps = [(log_snr, self._draw(log_snr)) for log_snr in inner]
        self.doubts: list[str] = []
        self.gradient_fault: str | None = None
        """Why its gradient cannot be used, if so. Only the work that needs a gradient is then refused."""

    def varied_calls(self) -> list[Call]:
        """Calls that should reach every part of the model."""
        calls = [self.first, *(call for _, call in self._sweeps)]
        is_guided = self._adapter.guidance != 1
        return calls + [call._replace(conditions=self._adapter.unconditional) for call in calls if is_guided]

    def _draw(self, log_snr: Floats, first_row: int = 0) -> Call:
        noise = self._noise.standard_normal((len(log_snr), int(np.prod(self._adapter.shape))))
        rows = [first_row + row % self._count for row in range(len(log_snr))]
        return self._adapter.call(noise * np.sqrt(0.25 + np.exp(-log_snr))[:, None], log_snr, rows)

    def _output(self, call: Call) -> Floats:
        return self._adapter.guided(self._adapter.network.evaluate, call)[0]

    def _outputs(self, call: Call, points: list[Floats]) -> list[Floats]:
        """The call at each of several x. Small samples share one."""
        if call.x[0].size > SMALL:
            return [self._output(call._replace(x=x)) for x in points]
        time, rows = np.tile(call.time, len(points)), np.tile(call.rows, len(points))
        return np.split(self._output(call._replace(x=np.concatenate(points), time=time, rows=rows)), len(points))

    def run(self) -> Floats:
        """Refuses a model that fails. Returns the size of its ε̂ at fixed points."""
        self.nan_is_padding()
        output = self._output(self.first)
        if fault := self._not_finite(output, "output"):
            raise InputError(f"the model's {fault}")
        if max(map(difference, self._output(self.first), output)) > NOT_THE_SAME:
            raise InputError(
                "the model gave two answers for the same input, so it has no density. Switch off its dropout and any "
                "other randomness, as with `eval()` or `train=False`"
            )
        self._rows_are_independent(output)
        self._output(self._draw(self._grid[1:2]))
        self.gradient_fault = self._first_gradient(self._noise.standard_normal(output.shape))
        sizes = []
        for log_snr, call in self._sweeps:
            _, a, b = self._adapter.factors(log_snr)
            output = self._output(call) if self.gradient_fault else self._gradient_is_the_slope(log_snr, call)
            sizes.append(np.linalg.norm(a * call.x.reshape(output.shape) + b * output + 1, axis=1))
        return np.concatenate(sizes)

    def nan_is_padding(self) -> None:
        """Refuses a condition whose NaN reaches the output."""
        rows = self._adapter.conditions.rows_with_nan()[:MOST_PADDED] if self._adapter.conditions else []
        for row in rows:
            if np.isnan(self._output(self._draw(self._grid[1:2], row))).any():
                raise InputError(f"condition {row} holds NaN")

    def _with_gradient(self, call: Call, direction: Floats) -> list[Floats]:
        shaped = direction.reshape(call.x.shape)
        return self._adapter.guided(lambda call: self._adapter.network.with_gradient(call, shaped), call)

    def _first_gradient(self, direction: Floats) -> str | None:
        try:
            return self._not_finite(self._with_gradient(self.first, direction)[1], "gradient")
        except (RuntimeError, ValueError, TypeError) as error:
            return f"gradient in x cannot be taken ({type(error).__name__}: {str(error).strip()})"

    def _not_finite(self, values: Floats, what: str) -> str | None:
        for row in np.flatnonzero(~np.isfinite(values).all(1)):
            advice = {0: "; raise `lambda_min`", self._count - 1: "; lower `lambda_max`"}.get(int(row), "")
            return (
                f"{what} is NaN or infinite at λ = {self._grid[row]:.2f}, where its time is "
                f"{self.first.time[row]:.6g}{advice if np.isfinite(values[1]).all() else ''}"
            )
        return None

    def _rows_are_independent(self, output: Floats) -> None:
        others = self._draw(np.roll(self._grid, 1), self._count)
        others.x[1], others.time[1], others.rows[1] = self.first.x[1], self.first.time[1], self.first.rows[1]
        if not difference(self._output(others)[1], output[1]) <= NOT_THE_SAME:
            raise InputError(
                "a row's output depends on the other rows of its batch, so it has no density. Look for batch "
                "normalisation without running statistics, attention over the batch, or one row's t used for all"
            )

    def _gradient_is_the_slope(self, log_snr: Floats, call: Call) -> Floats:
        """Returns the call's output."""
        alpha, _, b = self._adapter.factors(log_snr)
        unit = np.abs(alpha * b).ravel() * np.exp(-0.5 * log_snr)
        scale = alpha * np.sqrt(0.25 + np.exp(-log_snr))[:, None]
        direction = self._noise.standard_normal((len(log_snr), call.x[0].size))
        errors, slack = np.full(len(log_snr), np.inf), 4 if self._adapter.network.is_half else 1
        # No one step suits both a coarse type and a sharp function.
        for step in (1e-2, 1e-3, 1e-4, 1e-1, 1e-5):
            shift = (step * scale * direction).reshape(call.x.shape)
            after, before = self._outputs(call, [call.x + shift, call.x - shift])
            slope = (after - before) / (2 * step * scale)
            length, reach = np.linalg.norm(slope, axis=1), np.linalg.norm(direction, axis=1)
            # An output that rounding kept from moving is taken along the direction itself.
            along = np.where(length[:, None] > 0, slope, direction)
            along = along / np.linalg.norm(along, axis=1, keepdims=True)
            output, gradient = self._with_gradient(call, along)
            found = (gradient * direction).sum(1)
            is_telling = (length > 0) | (step == 1e-2)
            errors = np.fmin(
                errors, np.where(is_telling, abs(found - length) / np.maximum(reach / unit, length), np.inf)
            )
            if errors.max() <= DOUBTFUL_SLOPE * slack:
                return output
        fault = (
            f"gradient in x is not the slope of its output at λ = {log_snr[errors.argmax()]:.1f}, so its likelihood "
            "{} be wrong. Look for rounding, `no_grad`, `detach`, `stop_gradient` or a detour through NumPy inside it"
        )
        if errors.max() > NOT_THE_SLOPE * slack:
            self.gradient_fault, self.doubts = fault.format("would"), []
        else:
            self.doubts = [f"The model's {fault.format('may')}."]
        return output

    def doubts_of_prediction(self) -> list[str]:
        """Where there is only noise, any trained model's ε̂ is x/σ. That fixes how its output follows x."""
        doubts = self._doubts_at(self._grid[0])
        # A job goes on to more noise if the data is wide.
        return [] if doubts and self._adapter.process._open_ends[0] and not self._doubts_at(NOISIEST) else doubts

    def _doubts_at(self, noisiest: float) -> list[str]:
        adapter, log_snr = self._adapter, np.full(self._count, noisiest)
        call, (alpha, a, b) = self._draw(log_snr), adapter.factors(log_snr)
        sigma = float(alpha[0, 0] * np.exp(-0.5 * log_snr[0]))
        change = np.subtract(*self._outputs(call, [call.x, -call.x]))
        found, wanted = np.vdot(change, call.x) / (2 * np.vdot(call.x, call.x)), (1 / sigma - a[0, 0]) / b[0, 0]
        size = {"score": 1 / sigma, "v": np.hypot(alpha[0, 0], sigma)}.get(adapter.prediction, 1)
        if abs(found - wanted) * sigma < 0.5 * size:
            return []
        return [
            f"At λ = {log_snr[0]:.1f} the model's output follows x with a slope of {found:.3g}, where a trained "
            f'"{adapter.prediction}" prediction has {wanted:.3g}. It is untrained, its data is large beside the '
            "noise there, or `prediction` or `process` is not the model's."
        ]
