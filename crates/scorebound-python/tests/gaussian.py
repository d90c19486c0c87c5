"""One Gaussian, written as each kind of model. Nothing here comes from the package but its processes' constructors."""

import numpy as np
import torch

import scorebound as sb

MEAN, VARIANCE = np.array([0.5, -0.3, 0.0]), np.array([0.2, 1.5, 0.6])
ENDS = {"lambda_min": -9.0, "lambda_max": 9.0}
BETAS = np.linspace(1e-4, 0.02, 1000)
SIGNAL = np.cumprod(1 - BETAS)


def vp(xp, t):
    log_signal = -0.1 * t - 9.95 * t**2
    return xp.exp(log_signal / 2), xp.sqrt(-xp.expm1(log_signal))


def discrete(xp, t):
    table = np.log(SIGNAL / (1 - SIGNAL))
    if xp is torch:
        log_snr = t.new_tensor(np.interp(t, np.arange(1000), table))
    else:
        log_snr = xp.interp(t, xp.arange(1000.0), table)
    return (1 + xp.exp(-log_snr)) ** -0.5, (1 + xp.exp(log_snr)) ** -0.5


# Each process, with its α and σ at its own time.
PROCESSES = {
    "vp": (sb.VP(0.1, 20, **ENDS), vp),
    "discrete": (sb.Discrete(BETAS, **ENDS), discrete),
    "edm": (sb.EDM(0.002, 100, **ENDS), lambda xp, t: (xp.ones_like(t), t)),
    "flow-from-0": (sb.Flow(data_at=0, **ENDS), lambda xp, t: (1 - t, t)),
    "flow-from-1": (sb.Flow(data_at=1, **ENDS), lambda xp, t: (t, 1 - t)),
}
KINDS = [(process, prediction) for process in PROCESSES for prediction in ("epsilon", "v", "sample", "score")]
KINDS += [("flow-from-0", "flow"), ("flow-from-1", "flow")]


def function(process="vp", prediction="epsilon", xp=torch, score_scale=1.0):
    """A condition is added to the mean."""

    def predict(x, t, shift=0.0):
        # JAX remembers the type that it gave an array, even once x64 is switched on. So it gets copies.
        mean, variance = (x.new_tensor(it) if xp is torch else it.copy() for it in (MEAN, VARIANCE))
        alpha, sigma = (it[:, None] for it in PROCESSES[process][1](xp, t))
        noise = score_scale * sigma * (x - alpha * (mean + shift)) / (alpha**2 * variance + sigma**2)
        clean = (x - sigma * noise) / alpha
        velocity = clean - noise if process == "flow-from-1" else noise - clean
        outputs = {"epsilon": noise, "v": alpha * noise - sigma * clean, "sample": clean, "score": -noise / sigma}
        return outputs.get(prediction, velocity)

    return predict


def model(net=None, **settings):
    return sb.from_torch(net or function(), shape=(3,), prediction="epsilon", process=sb.VP(), **settings)


def endless(net=None, **settings):
    """A model whose range of λ has no ends, so that its density is the Gaussian's to any accuracy."""
    return sb.from_torch(net or function("edm"), shape=(3,), prediction="epsilon", process=sb.EDM(), **settings)


def draw(count, seed=0):
    return MEAN + np.sqrt(VARIANCE) * np.random.default_rng(seed).standard_normal((count, 3))


def log_density(x, mean=MEAN, variance=VARIANCE):
    return -0.5 * ((x - mean) ** 2 / variance + np.log(2 * np.pi * variance)).sum(-1)
