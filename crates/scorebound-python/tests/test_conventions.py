"""Each way of stating a process and units, and what happens when one is stated wrongly."""

import gaussian
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import scorebound as sb

pytestmark = pytest.mark.filterwarnings("error::scorebound.ScoreboundWarning")
MEAN, VARIANCE = 0.7, 0.0625


def points(count=32, seed=0, mean=MEAN, variance=VARIANCE):
    return np.random.default_rng(seed).normal(mean, variance**0.5, (count, 4))


def sub_vp(t):
    integral = 0.1 * t + 9.95 * t**2
    return (-integral / 2).exp(), -(-integral).expm1()


def cosine(t, offset=0.0):
    alpha = ((t.double() + offset) / (1 + offset) * np.pi / 2).cos() / np.cos(offset / (1 + offset) * np.pi / 2)
    return alpha, (1 - alpha**2).sqrt()


def exact(path, prediction, source=(0.0, 1.0)):
    """The model of N(MEAN, VARIANCE) along `path`, whose noise has the `source`'s mean and standard deviation."""

    def predict(x, t):
        (alpha, sigma), slopes = torch.autograd.functional.jvp(path, t[:, None], torch.ones_like(t[:, None]))
        residual = (x - alpha * MEAN - sigma * source[0]) / (alpha**2 * VARIANCE + (sigma * source[1]) ** 2)
        clean, noise = MEAN + alpha * VARIANCE * residual, sigma * source[1] * residual
        velocity = slopes[0] * clean + slopes[1] * (source[0] + source[1] * noise)
        return {"epsilon": noise, "sample": clean, "score": -residual, "flow": velocity}[prediction]

    return predict


def model(path, prediction, process, source=(0.0, 1.0), **settings):
    return sb.from_torch(
        exact(path, prediction, source), shape=(4,), prediction=prediction, process=process, **settings
    )


@pytest.mark.parametrize(
    ("path", "prediction", "process"),
    [
        (sub_vp, "score", sb.SubVP(0.1, 20)),
        (cosine, "epsilon", sb.Cosine()),
        (lambda t: cosine(t, 0.008), "sample", sb.Cosine(0.008)),
        (lambda t: (t.cos(), t.sin()), "flow", sb.Interpolant(np.cos, np.sin, (0, np.pi / 2))),
        (lambda t: (t**2, 1 - t), "flow", sb.Interpolant(lambda t: t**2, lambda t: 1 - t)),
        (lambda t: (1 + 0 * t, 0.001 * 1e6**t), "score", sb.Interpolant(lambda t: 1, lambda t: 0.001 * 1e6**t)),
    ],
)
def test_a_process_gives_the_closed_form(path, prediction, process):
    result = sb.likelihood(model(path, prediction, process), points())
    for key in ("log_p_ode", "elbo"):
        assert abs((result.per_sample[key] - gaussian.log_density(points(), MEAN, VARIANCE)).mean()) < 0.02, key


@pytest.mark.parametrize("prediction", ["flow", "sample", "epsilon"])
@pytest.mark.parametrize(("data_at", "floor", "source"), [(1, 0.1, (0, 1)), (1, 0, (3, 1)), (0, 0.05, (-2, 3))])
def test_a_flow_with_a_floor_or_another_source_gives_the_end_of_its_path(prediction, data_at, floor, source):
    def path(t):
        weight = t if data_at else 1 - t
        return weight, 1 - (1 - floor) * weight

    process = sb.Flow(data_at, noise_floor=floor, source_mean=source[0], source_std=source[1])
    end = {"mean": MEAN + floor * source[0], "variance": VARIANCE + (floor * source[1]) ** 2}
    result = sb.likelihood(model(path, prediction, process, source), points(**end))
    for key in ("log_p_ode", "elbo"):
        assert abs((result.per_sample[key] - gaussian.log_density(points(**end), **end)).mean()) < 0.02, key


def test_a_process_that_cannot_be_is_refused():
    for make in (
        lambda: sb.Interpolant(np.cos, np.sin, (0, 3)),
        lambda: sb.Interpolant(np.exp, np.exp),
        lambda: sb.Flow(0, noise_floor=1),
        lambda: sb.Flow(0, noise_floor=0.1, lambda_max=9),
        lambda: model(cosine, "flow", sb.Flow(0, source_mean=[1, 2, 3])),
    ):
        with pytest.raises(sb.InputError):
            make()


WRONG = [
    (lambda t: gaussian.vp(torch, t), "epsilon", sb.Discrete(gaussian.BETAS), r"VP\(\)"),
    (cosine, "epsilon", sb.VP(), r"Cosine\(\)"),
    (lambda t: (1 - t, t), "flow", sb.Flow(data_at=1), r"Flow\(data_at=0\)"),
    (sub_vp, "score", sb.VP(), r"SubVP\(\)"),
]


@pytest.mark.parametrize(("path", "prediction", "process", "cause"), WRONG)
def test_data_shows_a_wrong_process(path, prediction, process, cause):
    with pytest.raises(sb.InputError, match=f'"{prediction}" under {cause}, the model denoises'):
        sb.likelihood(model(path, prediction, process), points(16))
    assert sb.likelihood(model(path, prediction, process, check_convention=False), points(4), only="elbo").samples == 4


@pytest.mark.parametrize(("process", "prediction"), gaussian.KINDS)
def test_other_data_does_not_make_a_right_process_seem_wrong(process, prediction):
    function, own = gaussian.function(process, prediction), gaussian.PROCESSES[process][0]
    right = sb.from_torch(function, shape=(3,), prediction=prediction, process=own)
    for mean, scale in [(0, 0.1), (0, 0.5), (0, 2), (0, 4), (-1, 1), (3, 0.3)]:
        assert sb.likelihood(right, mean + scale * gaussian.draw(32), only="elbo", elbo_draws=2).samples == 32


def test_pixels_that_are_normalised_by_channel():
    def denoise(x, sigma):
        return x / (1 + sigma.view(-1, 1, 1, 1) ** 2)

    mean, std = np.array([0.485, 0.456, 0.406]), np.array([0.1, 0.224, 0.5])
    settings = {
        "shape": (3, 2, 2),
        "prediction": "sample",
        "process": sb.EDM(),
        "levels": 256,
        "mean": mean,
        "std": std,
    }
    normalised = sb.from_torch(denoise, level_range=(0, 1), **settings)
    pixels = np.random.default_rng(0).integers(60, 180, (16, 2, 2, 3), np.uint8)
    bits = (0.5 * ((pixels / 255 - mean) / std) ** 2 + np.log(255 * std * np.sqrt(2 * np.pi))).mean() / np.log(2)
    result = sb.likelihood(normalised, pixels)
    assert_allclose([result.bits_per_dim_ode.mean, result.bits_per_dim_elbo.mean], bits, atol=0.01)
    drawn = sb.sample(normalised, 4, sampler="ode", seed=0, out="drawn")
    assert_allclose(normalised.log_prob(drawn.x), drawn.per_sample["log_density"], atol=0.02)
    with pytest.raises(sb.InputError, match="`level_range`"):
        sb.from_torch(denoise, **settings)
