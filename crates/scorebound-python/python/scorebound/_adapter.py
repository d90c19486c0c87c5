"""A function in its own x and time as the estimators see it: ε̂ at `u = x/α` and λ."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ._arrays import Floats, to_numpy
from ._conditions import Conditions
from ._network import Call, Network
from ._processes import Process

Prediction = Literal["epsilon", "v", "sample", "score", "flow"]

# ε̂ = a·x + b·output. These give a and b from α and σ. Those of a flow are its process's.
CONVERSIONS: dict[str, Callable[[Floats, Floats], tuple[Floats, Floats]]] = {
    "epsilon": lambda alpha, sigma: (np.zeros_like(sigma), np.ones_like(sigma)),
    "v": lambda alpha, sigma: (sigma / (alpha**2 + sigma**2), alpha / (alpha**2 + sigma**2)),
    "sample": lambda alpha, sigma: (1 / sigma, -alpha / sigma),
    "score": lambda alpha, sigma: (np.zeros_like(sigma), -sigma),
}


@dataclass
class Adapter:
    """The extension calls the public methods, with rows of f64 as bytes."""

    network: Network
    shape: tuple[int, ...]
    prediction: Prediction
    process: Process
    conditions: Conditions | None
    unconditional: Conditions | None
    guidance: float
    support: Callable[[Any], Any] | None = None
    """Says of each point, in the data's units, whether the model's density is above 0 there."""

    def call(self, u: Floats, log_snr: Floats, rows: list[int]) -> Call:
        """`rows` are the places of the rows' conditions."""
        alpha, time = self.process.at(log_snr)
        x = alpha[:, None] * u.reshape(len(log_snr), -1) + self._shift(alpha[:, None])
        return Call(x.reshape(-1, *self.shape), time, self.conditions, np.array(rows, np.intp))

    def _source_mean(self) -> Floats | float:
        mean = self.process._source_mean
        return 0.0 if mean is None else np.broadcast_to(mean, self.shape).ravel()

    def _shift(self, alpha: Floats) -> Floats | float:
        """What a flow's source, if that is not centred, adds to x."""
        return (1 - alpha) * self._source_mean()

    def noise(self, call: Call, log_snr: Floats, output: Floats) -> Floats:
        """ε̂, from the rows of the call's output."""
        return self._noise(call, output, *self.factors(log_snr))

    def _noise(self, call: Call, output: Floats, alpha: Floats, a: Floats, b: Floats) -> Floats:
        centred = output + self.process._output_shift(self.prediction) * self._source_mean()
        # The estimators name the samples that are not finite.
        with np.errstate(all="ignore"):
            return a * (call.x.reshape(output.shape) - self._shift(alpha)) + b * centred

    def factors(self, log_snr: Floats) -> tuple[Floats, Floats, Floats]:
        """α, a and b, as columns."""
        alpha = self.process.at(log_snr)[0][:, None]
        if self.prediction == "flow":
            return alpha, *self.process._of_velocity(log_snr[:, None])
        return alpha, *CONVERSIONS[self.prediction](alpha, alpha * np.exp(-0.5 * log_snr[:, None]))

    def guided(self, method: Callable[[Call], tuple[Floats, ...]], call: Call) -> list[Floats]:
        """Each answer as rows. Guidance is linear, so it applies to an output and its derivatives alike."""
        answers = list(method(call))
        if self.guidance != 1:
            plain = method(call._replace(conditions=self.unconditional))
            answers = [base + self.guidance * (given - base) for base, given in zip(plain, answers, strict=True)]
        return [answer.reshape(len(call.x), -1) for answer in answers]

    def contains(self, points: bytes) -> list[bytes]:
        assert self.support is not None
        inside = self.support(self.network.array(np.frombuffer(points).reshape(-1, *self.shape)))
        return [to_numpy(inside).astype(np.float64).tobytes()]

    def predict(self, u: bytes, log_snr: bytes, rows: list[int]) -> list[bytes]:
        return self._answer(self.network.evaluate, u, log_snr, rows, 0.0)

    def with_gradient(self, u: bytes, log_snr: bytes, rows: list[int], direction: bytes) -> list[bytes]:
        flat = np.frombuffer(direction).reshape(len(rows), -1)
        shaped = flat.reshape(-1, *self.shape)
        return self._answer(lambda call: self.network.with_gradient(call, shaped), u, log_snr, rows, flat)

    def with_divergence(self, u: bytes, log_snr: bytes, rows: list[int]) -> list[bytes]:
        return self._answer(self.network.with_divergence, u, log_snr, rows, float(np.prod(self.shape)))

    def _answer(
        self,
        method: Callable[[Call], tuple[Floats, ...]],
        u: bytes,
        log_snr: bytes,
        rows: list[int],
        of_x: Floats | float,
    ) -> list[bytes]:
        """ε̂, and the derivative in u that `method` gives in x. `of_x` is the same derivative of x itself."""
        call = self.call(np.frombuffer(u), np.frombuffer(log_snr), rows)
        alpha, a, b = self.factors(np.frombuffer(log_snr))
        output, *derivatives = self.guided(method, call)
        noise = self._noise(call, output, alpha, a, b)
        with np.errstate(all="ignore"):
            return [noise.tobytes(), *((alpha * (a * of_x + b * it)).tobytes() for it in derivatives)]
