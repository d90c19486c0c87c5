"""Finding from data that a function was given the wrong `process` or `prediction`.

The right convention has the lowest denoising loss on the model's own kind of data. Other data may suit a wrong one by
chance, so a model is refused only if it also denoises its own samples badly under the declared one.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import get_args

import numpy as np

from ._adapter import Adapter, Prediction
from ._arrays import Floats
from ._errors import InputError
from ._processes import EDM, VP, Cosine, Discrete, Flow, Interpolant, Process, SubVP

# The loss is summed over these λ, which every usual process has.
STEP = 1.5
GRID = np.arange(-3.0, 6.1, STEP)
# It is taken on at least this many values, and needs this many different ones.
VALUES, FEWEST = 512, 16
# In nats for each value: a gain from rescaling ε̂ that noise does not explain, and a loss that is far lower.
MISCALED, FAR_LOWER = 0.04, 0.1
# The steps of the model's own rough samples.
SAMPLER_STEPS = 32


def wanted_points(dim: int) -> int:
    return min(max(4096 // dim, 2), 64)


def usual_processes() -> Iterator[tuple[str, Process]]:
    signal = Cosine(0.008)._signal(np.arange(1001) / 1000) ** 2
    yield from [("VP()", VP()), ("Cosine()", Cosine()), ("SubVP()", SubVP()), ("EDM()", EDM())]
    yield from [("Flow(data_at=0)", Flow(0)), ("Flow(data_at=1)", Flow(1))]
    yield "Discrete(betas) with DDPM's 1,000 linear betas", Discrete(np.linspace(1e-4, 0.02, 1000))
    yield "Discrete(betas) with 1,000 cosine betas", Discrete(np.minimum(1 - signal[1:] / signal[:-1], 0.999))
    yield "Flow(data_at=0), of a function that multiplies t by 1,000", Thousandfold(0)


class Thousandfold(Flow):
    def at(self, log_snr: Floats) -> tuple[Floats, Floats]:
        alpha, time = super().at(log_snr)
        return alpha, 1000 * time


class Denoising:
    """Some points with noise at each λ of the grid. Arrays are `[λ, row, value]`."""

    def __init__(self, points: Floats) -> None:
        self.rows = np.arange(max(len(points), -(-VALUES // points.shape[1]))) % len(points)
        self.noise = np.random.default_rng(0).standard_normal((len(GRID), len(self.rows), points.shape[1]))
        self.sigma = np.exp(-0.5 * GRID)[:, None, None]
        self.noisy = points[self.rows] + self.sigma * self.noise

    def predicted(self, adapter: Adapter, predictions: list[Prediction]) -> list[Floats]:
        """ε̂ under each of these predictions, from one call at each λ."""
        found = []
        for log_snr, noisy in zip(np.outer(GRID, np.ones(len(self.rows))), self.noisy, strict=True):
            call = adapter.call(noisy, log_snr, list(self.rows))
            output = adapter.guided(adapter.network.evaluate, call)[0]
            found.append([replace(adapter, prediction=it).noise(call, log_snr, output) for it in predictions])
        return list(np.swapaxes(found, 0, 1))

    def losses(self, predicted: Floats) -> Floats:
        """Each row's, in nats for each value."""
        return np.nan_to_num(0.5 * STEP * ((predicted - self.noise) ** 2).mean(2).sum(0), nan=np.inf, posinf=np.inf)

    def is_miscaled(self, predicted: Floats) -> bool:
        """Whether a multiple of ε̂ would do much better. No multiple of a conditional mean can."""
        energy, overlap = ((predicted * it).mean((1, 2)) for it in (predicted, self.noise))
        return not 0.5 * STEP * ((overlap - energy) ** 2 / np.maximum(energy, 1e-12)).sum() <= MISCALED


def own_samples(adapter: Adapter, count: int, dim: int) -> Floats:
    """Rough samples by DDIM's steps."""
    grid = np.linspace(max(adapter.process.lambda_min, -12), min(adapter.process.lambda_max, 10), SAMPLER_STEPS)
    sigmas = np.exp(-0.5 * grid)
    u = sigmas[0] * np.random.default_rng(1).standard_normal((count, dim))
    for log_snr, step in zip(np.outer(grid, np.ones(count)), np.diff(sigmas, append=0), strict=True):
        call = adapter.call(u, log_snr, list(range(count)))
        u = u + step * adapter.noise(call, log_snr, adapter.guided(adapter.network.evaluate, call)[0])
    return u


@np.errstate(all="ignore")
def check_convention(adapter: Adapter, points: Floats) -> None:
    """Refuses the model if these points, which take its conditions in turn, show its convention to be wrong."""
    if points.size < FEWEST or adapter.process.lambda_min > GRID[0] or adapter.process.lambda_max < GRID[-1]:
        return
    data = Denoising(points)
    (declared,) = data.predicted(adapter, [adapter.prediction])
    if not data.is_miscaled(declared):
        return
    losses: dict[tuple[str, str], Floats] = {}
    for name, process in [("the same process", adapter.process), *usual_processes()]:
        predictions = [it for it in get_args(Prediction) if it != "flow" or isinstance(process, Flow | Interpolant)]
        # A function may refuse a time that is not of its own kind.
        with suppress(Exception):
            found = data.predicted(replace(adapter, process=process), predictions)
            losses |= {(name, kind): data.losses(it) for kind, it in zip(predictions, found, strict=True)}
    # Where two conventions are the same, the declared prediction is the likelier.
    (process_name, prediction), best = min(
        losses.items(), key=lambda it: it[1].mean() - 1e-6 * (it[0][1] == adapter.prediction)
    )

    # The right convention is about as good as the data's own Gaussian, or better.
    axis = 0 if len(points) >= FEWEST else None
    gaussian = data.sigma * (data.noisy - points.mean(axis)) / (points.var(axis) + data.sigma**2)
    gain = data.losses(declared) - best
    if best.mean() > data.losses(gaussian).mean() + FAR_LOWER or gain.mean() < max(
        FAR_LOWER, 4 * gain.std() / len(gain) ** 0.5
    ):
        return
    own = Denoising(own_samples(adapter, len(data.rows), points.shape[1]))
    if own.is_miscaled(own.predicted(adapter, [adapter.prediction])[0]):
        raise InputError(
            f'the `process` or `prediction` seems wrong. As "{prediction}" under {process_name}, the model denoises '
            f'this data better by {gain.mean() * points.shape[1]:.3g} nats an item than as "{adapter.prediction}" '
            f"under {adapter.process}. If those are right, make the model with `check_convention=False`"
        )
