"""From a simulator to a calibrated, reweighted posterior. The simulator is the two moons of Greenberg et al. (2019)."""

import numpy as np
from numpy.typing import NDArray

import scorebound as sb

Floats = NDArray[np.float64]
random = np.random.default_rng(0)


def centre(theta: Floats) -> Floats:
    first, second = theta.T
    return np.stack([0.25 - abs(first + second) / np.sqrt(2), (second - first) / np.sqrt(2)], 1)


def simulate(count: int) -> tuple[Floats, Floats]:
    """θ from the prior, which is uniform on [−1, 1]², and an x on a thin half circle around its centre."""
    theta = random.uniform(-1, 1, (count, 2))
    angle, radius = random.uniform(-np.pi / 2, np.pi / 2, count), random.normal(0.1, 0.01, count)
    return theta, centre(theta) + radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], 1)


def log_joint(theta: Floats) -> Floats:
    """The log-prior plus the log-likelihood of the observation."""
    offset = observed - centre(theta)
    radius = np.linalg.norm(offset, axis=1)
    log_likelihood = -0.5 * ((radius - 0.1) / 0.01) ** 2 - np.log(0.01 * np.sqrt(2 * np.pi) * np.pi * radius)
    return np.where((abs(theta) <= 1).all(1) & (offset[:, 0] > 0), np.log(1 / 4) + log_likelihood, -np.inf)


# Learn the posterior from simulations.
theta, x = simulate(50_000)
model = sb.train(theta, given=x)

# Check it on new ones. A network tends to blur sharp edges, which makes it a little too wide. That is the safe side.
theta, x = simulate(300)
calibration = sb.calibrate(model, theta, condition=x)
print(calibration)

# Where the likelihood is known, weights correct what the model has missed, and give the evidence: log ½ = −0.693 here.
observed = np.zeros(2)
posterior = sb.reweight(model, log_joint, condition=observed, seed=0)
print(posterior)
print("The first of", len(posterior.draws), "draws from the posterior:", posterior.draws[0])
