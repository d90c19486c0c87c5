"""A model's own forward process, `x = α(t)·x₀ + σ(t)·ε`, as a function of `λ = log(α²/σ²)`."""

import math
from abc import ABC, abstractmethod
from typing import Any, Literal

import numpy as np

from ._arrays import Floats, to_numpy
from ._errors import InputError

USUAL_LAMBDA_MAX = 10.0
# An end that is this near the process's own, as one copied from printed output may be, is that end.
SLACK = 1e-3
LARGEST = 40.0


class Process(ABC):
    """How a model's data is noised, and the range of λ over which it is evaluated."""

    lambda_min: float
    lambda_max: float
    _open_ends = (False, False)
    """Whether a job goes on past the noisy and the clean end, for as long as the density moves."""

    @abstractmethod
    def at(self, log_snr: Floats) -> tuple[Floats, Floats]:
        """α, and the time that the model is given, at each λ."""

    def _span(self, lambda_min: float | None, lambda_max: float | None, usual: tuple[float, float]) -> None:
        self.lambda_min = float(usual[0] if lambda_min is None else lambda_min)
        self.lambda_max = float(usual[1] if lambda_max is None else lambda_max)
        if not -LARGEST <= self.lambda_min < self.lambda_max <= LARGEST:
            raise InputError(
                f"λ from {self.lambda_min} to {self.lambda_max} is no range: "
                f"`lambda_min` must be below `lambda_max`, and both within ±{LARGEST:g}"
            )

    def _confine(self, lowest: float, highest: float) -> None:
        if self.lambda_min < lowest - SLACK or self.lambda_max > highest + SLACK:
            raise InputError(
                f"λ from {self.lambda_min:g} to {self.lambda_max:g} reaches outside this process, "
                f"which spans {lowest:.3f} to {highest:.3f}"
            )
        self._span(max(self.lambda_min, lowest), min(self.lambda_max, highest), (lowest, highest))

    def __repr__(self) -> str:
        shown = (f"{name}={value:g}" for name, value in vars(self).items() if not name.startswith("_"))
        return f"{type(self).__name__}({', '.join(shown)})"


def preserving_alpha(log_snr: Floats) -> Floats:
    return np.exp(-0.5 * np.logaddexp(0, -log_snr))


class VP(Process):
    """The variance-preserving SDE of Song et al. (2021), with β linear in t, and t in [0, 1].

    By default λ runs from its value at t = 1, to 10 or as far past that as the density still moves.
    """

    def __init__(
        self,
        beta_min: float = 0.1,
        beta_max: float = 20.0,
        *,
        lambda_min: float | None = None,
        lambda_max: float | None = None,
    ) -> None:
        if not (0 <= beta_min <= beta_max < math.inf and beta_max > 0):
            raise InputError("VP needs 0 ≤ `beta_min` ≤ `beta_max`, and a positive `beta_max`")
        self.beta_min, self.beta_max = float(beta_min), float(beta_max)
        whole = (self.beta_min + self.beta_max) / 2
        noisiest = -whole - math.log(-math.expm1(-whole))
        self._span(lambda_min, lambda_max, (max(noisiest, -LARGEST), USUAL_LAMBDA_MAX))
        self._confine(noisiest, math.inf)
        self._open_ends = (False, lambda_max is None)

    def at(self, log_snr: Floats) -> tuple[Floats, Floats]:
        # ∫β dt = −log α², which is quadratic in t.
        integral = np.logaddexp(0, -log_snr)
        root = np.sqrt(self.beta_min**2 + 2 * (self.beta_max - self.beta_min) * integral)
        return preserving_alpha(log_snr), 2 * integral / (self.beta_min + root)


class Discrete(Process):
    """DDPM's chain with these betas. The model is given fractional timesteps from 0, linear in λ between whole ones.

    A last timestep with no signal is left out.
    """

    def __init__(self, betas: Any, *, lambda_min: float | None = None, lambda_max: float | None = None) -> None:
        betas = to_numpy(betas).astype(np.float64)
        if betas.ndim == 1 and betas.size and betas[-1] == 1:
            betas = betas[:-1]
        if betas.ndim != 1 or betas.size < 2 or not ((betas > 0) & (betas < 1)).all():
            raise InputError("`betas` must be a list of at least two numbers between 0 and 1")
        log_signal = np.cumsum(np.log1p(-betas))
        self._table = log_signal - np.log(-np.expm1(log_signal))
        self.timesteps = betas.size
        self._span(lambda_min, lambda_max, (max(self._table[-1], -LARGEST), self._table[0]))
        self._confine(self._table[-1], self._table[0])

    def at(self, log_snr: Floats) -> tuple[Floats, Floats]:
        return preserving_alpha(log_snr), np.interp(-log_snr, -self._table, np.arange(self.timesteps))


class EDM(Process):
    """`x = x₀ + σ·ε`, as in Karras et al. (2022) and any variance-exploding model. The model's time is σ.

    By default σ runs from 0.002 to 80, or as far past those as the density still moves.
    """

    def __init__(
        self,
        sigma_min: float | None = None,
        sigma_max: float | None = None,
        *,
        lambda_min: float | None = None,
        lambda_max: float | None = None,
    ) -> None:
        is_free = sigma_max is None, sigma_min is None
        self._open_ends = (is_free[0] and lambda_min is None, is_free[1] and lambda_max is None)
        sigma_min, sigma_max = 0.002 if sigma_min is None else sigma_min, 80.0 if sigma_max is None else sigma_max
        if not 0 < sigma_min < sigma_max < math.inf:
            raise InputError("EDM needs 0 < `sigma_min` < `sigma_max`")
        self.sigma_min, self.sigma_max = float(sigma_min), float(sigma_max)
        ends = -2 * math.log(sigma_max), -2 * math.log(sigma_min)
        self._span(lambda_min, lambda_max, ends)
        self._confine(-math.inf if is_free[0] else ends[0], math.inf if is_free[1] else ends[1])

    def at(self, log_snr: Floats) -> tuple[Floats, Floats]:
        return np.ones_like(log_snr), np.exp(-0.5 * log_snr)


class Flow(Process):
    """The straight path between the data, at t = `data_at`, and standard noise at the other end of [0, 1].

    A "flow" prediction is dx/dt: `ε − x₀` with the data at 0, and `x₀ − ε` with the data at 1. The ends are at
    λ = ±∞, so by default λ runs from −16 to 10, or as far past those as the density still moves.
    """

    def __init__(
        self, data_at: Literal[0, 1], *, lambda_min: float | None = None, lambda_max: float | None = None
    ) -> None:
        if data_at not in (0, 1):
            raise InputError("`data_at` is the time of the data: 0 or 1")
        self.data_at = data_at
        self._span(lambda_min, lambda_max, (-16.0, USUAL_LAMBDA_MAX))
        self._open_ends = (lambda_min is None, lambda_max is None)

    def at(self, log_snr: Floats) -> tuple[Floats, Floats]:
        alpha, sigma = 1 / (1 + np.exp(-0.5 * log_snr)), 1 / (1 + np.exp(0.5 * log_snr))
        return alpha, alpha if self.data_at else sigma
