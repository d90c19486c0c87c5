"""A model's own forward process, `x = α(t)·x₀ + σ(t)·ε`, as a function of `λ = log(α²/σ²)`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from ._arrays import Floats, to_numpy
from ._errors import InputError

USUAL_LAMBDA_MAX = 10.0
# An end that is this near the process's own, as one copied from printed output may be, is that end.
SLACK = 1e-3
LARGEST = 40.0
# An end past this λ stands for an infinite one.
ENDLESS = 30.0


class Process(ABC):
    """How a model's data is noised, and the range of λ over which it is evaluated."""

    lambda_min: float
    lambda_max: float
    _open_ends = (False, False)
    """Whether a job goes on past the noisy and the clean end, for as long as the density moves."""

    _scaling = "variance-preserving"
    """Densities are of x at `lambda_max` under this scaling."""
    _has_velocity = False
    _source_mean: Floats | None = None

    @abstractmethod
    def at(self, log_snr: Floats) -> tuple[Floats, Floats]:
        """α, and the time that the model is given, at each λ."""

    def _of_velocity(self, log_snr: Floats) -> tuple[Floats, Floats]:
        """If it has a velocity, the a and b of `ε = a·x + b·dx/dt`."""
        raise NotImplementedError

    def _output_shift(self, prediction: str) -> float:
        """How much of the source's mean is added to a prediction, for that of the centred path."""
        return 0.0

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


def checked_betas(beta_min: float, beta_max: float) -> tuple[float, float]:
    if not (0 <= beta_min <= beta_max < math.inf and beta_max > 0):
        raise InputError("this process needs 0 ≤ `beta_min` ≤ `beta_max`, and a positive `beta_max`")
    return float(beta_min), float(beta_max)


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
        self.beta_min, self.beta_max = checked_betas(beta_min, beta_max)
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
        self._follow(log_signal - np.log(-np.expm1(log_signal)), lambda_min, lambda_max)

    @classmethod
    def _of_table(cls, table: Floats, lambda_min: float | None, lambda_max: float | None) -> "Discrete":
        """The chain whose timesteps have these λ."""
        process = cls.__new__(cls)
        process._follow(table, lambda_min, lambda_max)
        return process

    def _follow(self, table: Floats, lambda_min: float | None, lambda_max: float | None) -> None:
        self._table, self.timesteps = table, table.size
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
    """The straight path between the data, at t = `data_at`, and Gaussian noise at the other end of [0, 1].

    A "flow" prediction is dx/dt: `ε − x₀` with the data at 0, and `x₀ − ε` with the data at 1. The ends are at
    λ = ±∞, so by default λ runs from −16 to 10, or as far past those as the density still moves.

    The noise is `N(source_mean, source_std²)`. With a `noise_floor` its weight falls from 1 only to that floor, as in
    Lipman et al. (2023), and densities are then of the path's end. An "epsilon" prediction is of standard noise.
    """

    _has_velocity = True

    def __init__(
        self,
        data_at: Literal[0, 1],
        *,
        noise_floor: float = 0.0,
        source_mean: Any = 0.0,
        source_std: float = 1.0,
        lambda_min: float | None = None,
        lambda_max: float | None = None,
    ) -> None:
        if data_at not in (0, 1):
            raise InputError("`data_at` is the time of the data: 0 or 1")
        mean = to_numpy(source_mean).astype(np.float64)
        if not (
            np.ndim(source_std) == 0 and 0 < source_std < math.inf and 0 <= noise_floor < 1 and np.isfinite(mean).all()
        ):
            raise InputError(
                "a Flow needs 0 ≤ `noise_floor` < 1, a finite `source_mean`, and one positive `source_std`"
            )
        self.data_at, self._floor, self._std = data_at, float(noise_floor), float(source_std)
        self._source_mean = mean if mean.any() else None
        cleanest = -2 * math.log(self._floor * self._std) if self._floor else math.inf
        has_end = cleanest <= LARGEST
        self._span(lambda_min, lambda_max, (-16.0, cleanest if has_end else USUAL_LAMBDA_MAX))
        self._confine(-math.inf, cleanest)
        self._open_ends = (lambda_min is None, lambda_max is None and not has_end)
        self._scaling = "variance-exploding" if has_end else "variance-preserving"
        vars(self).update(
            {
                name: it
                for name, it, usual in [("noise_floor", self._floor, 0), ("source_std", self._std, 1)]
                if it != usual
            }
        )

    def at(self, log_snr: Floats) -> tuple[Floats, Floats]:
        odds = np.maximum(np.exp(-0.5 * log_snr) / self._std - self._floor, 0)
        return 1 / (1 + odds), (1 if self.data_at else odds) / (1 + odds)

    def _of_velocity(self, log_snr: Floats) -> tuple[Floats, Floats]:
        alpha = self.at(log_snr)[0]
        return np.full_like(alpha, 1 / self._std), (-alpha if self.data_at else alpha) / self._std

    def _output_shift(self, prediction: str) -> float:
        return {"flow": 1.0 if self.data_at else -1.0, "sample": self._floor}.get(prediction, 0.0)


class Interpolant(Process):
    """Any process `x = alpha(t)·x₀ + sigma(t)·ε`. Both are functions of a NumPy array of times.

    `times` are the two ends of the model's t, in either order. alpha/sigma must rise or fall steadily between them. A
    "flow" prediction is dx/dt. By default λ runs over the whole process. An end at λ = ±∞ is treated as a `Flow`'s is.
    """

    _has_velocity = True

    def __init__(
        self,
        alpha: Callable[[Floats], Any],
        sigma: Callable[[Floats], Any],
        times: tuple[float, float] = (0.0, 1.0),
        *,
        lambda_min: float | None = None,
        lambda_max: float | None = None,
    ) -> None:
        self._alpha, self._sigma, self._ends = alpha, sigma, sorted(map(float, times))
        # The times crowd toward both ends, so that λ is nearly linear between them.
        logits = np.linspace(-40, 40, 1 << 15)
        with np.errstate(all="ignore"):
            table = 2 * np.log(np.divide(*self._scales(self._time(logits))))
        middle = np.diff(table[abs(logits) < 8])
        if not (self._ends[0] < self._ends[1] and ((middle > 0).all() or (middle < 0).all())):
            raise InputError(
                "`alpha` and `sigma` must be positive between the `times`, and their ratio must only rise or fall"
            )
        order = slice(None, None, 1 if middle[0] > 0 else -1)
        logits, table = logits[order][np.isfinite(table[order])], table[order][np.isfinite(table[order])]
        self._logits, self._table = logits, np.maximum.accumulate(table)
        lowest, highest = self._table[0], self._table[-1]
        is_endless = lowest < -ENDLESS, highest > ENDLESS
        self._span(
            lambda_min, lambda_max, (-16.0 if is_endless[0] else lowest, USUAL_LAMBDA_MAX if is_endless[1] else highest)
        )
        self._confine(lowest, highest)
        self._open_ends = (is_endless[0] and lambda_min is None, is_endless[1] and lambda_max is None)
        if not is_endless[1] and abs(self.at(self._table[-1:])[0][0] - 1) < 1e-9:
            self._scaling = "variance-exploding"

    def _time(self, logits: Floats) -> Floats:
        return self._ends[0] + (self._ends[1] - self._ends[0]) / (1 + np.exp(-logits))

    def _scales(self, time: Floats) -> tuple[Floats, Floats]:
        alpha, sigma = (np.broadcast_to(to_numpy(it(time)), time.shape) for it in (self._alpha, self._sigma))
        return alpha.astype(np.float64), sigma.astype(np.float64)

    def at(self, log_snr: Floats) -> tuple[Floats, Floats]:
        time = self._time(np.interp(log_snr, self._table, self._logits))
        return self._scales(time)[0], time

    def _of_velocity(self, log_snr: Floats) -> tuple[Floats, Floats]:
        (low, high), time = self._ends, self.at(log_snr)[1]
        step = np.maximum(1e-4 * np.minimum(time - low, high - time), 1e-9 * (high - low))
        before, after = np.maximum(time - step, low), np.minimum(time + step, high)
        alpha, sigma = self._scales(time)
        alpha_slope, sigma_slope = np.subtract(self._scales(after), self._scales(before)) / (after - before)
        divisor = alpha * sigma_slope - alpha_slope * sigma
        return -alpha_slope / divisor, alpha / divisor


class SubVP(Interpolant):
    """The sub-VP SDE of Song et al. (2021): α is `VP`'s and `σ = 1 − α²`, with t in [0, 1]."""

    def __init__(
        self,
        beta_min: float = 0.1,
        beta_max: float = 20.0,
        *,
        lambda_min: float | None = None,
        lambda_max: float | None = None,
    ) -> None:
        self.beta_min, self.beta_max = checked_betas(beta_min, beta_max)
        super().__init__(self._signal, self._noise, lambda_min=lambda_min, lambda_max=lambda_max)

    def _integral(self, time: Floats) -> Floats:
        return time * (self.beta_min + 0.5 * time * (self.beta_max - self.beta_min))

    def _signal(self, time: Floats) -> Floats:
        return np.exp(-0.5 * self._integral(time))

    def _noise(self, time: Floats) -> Floats:
        return -np.expm1(-self._integral(time))


class Cosine(Interpolant):
    """The variance-preserving process with `α = cos(πt/2)` and t in [0, 1]. Nichol and Dhariwal (2021) have an `offset`
    of 0.008. For a model of their whole timesteps, give its betas to `Discrete`."""

    def __init__(
        self, offset: float = 0.0, *, lambda_min: float | None = None, lambda_max: float | None = None
    ) -> None:
        if not 0 <= offset < 1:
            raise InputError("Cosine needs 0 ≤ `offset` < 1")
        self.offset, self._start = float(offset), math.pi / 2 * offset / (1 + offset)
        super().__init__(self._signal, self._noise, lambda_min=lambda_min, lambda_max=lambda_max)

    def _signal(self, time: Floats) -> Floats:
        return np.cos(self._start + (math.pi / 2 - self._start) * time) / math.cos(self._start)

    def _noise(self, time: Floats) -> Floats:
        turned = (math.pi / 2 - self._start) * time
        return np.sqrt(np.sin(turned) * np.sin(turned + 2 * self._start)) / math.cos(self._start)
