"""Every way to write a Gaussian gives that Gaussian's answers."""

import gaussian
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

import scorebound as sb

BUDGET = {"samples": 256, "steps": 128}
FRAMEWORKS = {"torch": (sb.from_torch, torch), "jax": (sb.from_jax, jnp)}


@pytest.fixture(scope="module")
def mixture(tmp_path_factory):
    """The same Gaussian with a score that is a tenth too small, for which the library has closed forms."""
    path = tmp_path_factory.mktemp("mixture") / "shrunk.toml"
    path.write_text(
        "kind = 'gaussian-mixture'\nlambda_min = -9.0\nlambda_max = 9.0\nscore_scale = 0.9\n"
        f"[[components]]\nmean = {gaussian.MEAN.tolist()}\nvariance = {gaussian.VARIANCE.tolist()}"
    )
    return sb.bounds(path, **BUDGET), sb.likelihood(path, gaussian.draw(8), steps=128)


# A shrunk score is no trained model's, which shows where the output is ε̂ divided by α.
@pytest.mark.filterwarnings("ignore:At λ")
@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize(("process", "prediction"), gaussian.KINDS)
def test_each_parameterisation_and_process_gives_the_same_answers(mixture, framework, process, prediction):
    wrap, xp = FRAMEWORKS[framework]
    function = gaussian.function(process, prediction, xp, score_scale=0.9)
    model = wrap(function, shape=(3,), prediction=prediction, process=gaussian.PROCESSES[process][0])
    bounds, scores = sb.bounds(model, **BUDGET), sb.likelihood(model, gaussian.draw(8), steps=128)
    for key in ("r0", "elbo", "log_p_ode", "bias_bound", "kl_lower", "kl_upper"):
        estimate = getattr(bounds, key)
        assert abs(estimate.mean - mixture[0].exact[key]) < 3.5 * estimate.stderr, key
    assert_allclose(bounds.per_sample["r0"], mixture[0].per_sample["r0"], atol=5e-3)
    for key in ("elbo", "log_p_ode"):
        assert_allclose(scores.per_sample[key], mixture[1].per_sample[key], atol=5e-3)


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("solver", [{}, {"probes": 1}, {"tolerance": 1e-6}])
def test_a_flow_at_its_defaults_gives_the_true_density(framework, solver):
    wrap, xp = FRAMEWORKS[framework]
    function = gaussian.function("flow-from-1", "flow", xp)
    model, x = wrap(function, shape=(3,), prediction="flow", process=sb.Flow(data_at=1)), gaussian.draw(11)
    # One probe is exact for a diagonal Jacobian.
    scores = sb.likelihood(model, x, **solver).per_sample
    assert_allclose(scores["log_p_ode"], gaussian.log_density(x), atol=0.01)
    assert_allclose(scores["elbo"].mean(), gaussian.log_density(x).mean(), atol=0.1)


@pytest.mark.parametrize("settings", [{"batch_size": 3, "repeats": 2}, {"tolerance": 1e-6}])
def test_each_item_keeps_its_own_condition(settings):
    shifts = np.random.default_rng(1).normal(size=(10, 3)) / 2
    x = gaussian.draw(10) + shifts
    scores = sb.likelihood(gaussian.model(), x, condition=shifts, **settings)
    assert_allclose(scores.per_sample["log_p_ode"], gaussian.log_density(x - shifts), atol=0.05)


def test_a_condition_may_be_a_tree_with_text_and_shared_parts():
    def net(x, t, given):
        signs = x.new_tensor([{"up": 1, "down": -1}[word] for word in given["words"]])
        return gaussian.function()(x, t, signs[:, None] * given["size"][0][:, None])

    drawn = sb.sample(gaussian.model(net), 400, condition={"words": ["up", "down"], "size": (2.0,)}, steps=64)
    assert_allclose([drawn.x[0::2].mean(0), drawn.x[1::2].mean(0)], gaussian.MEAN + [[2], [-2]], atol=0.3)


@pytest.mark.parametrize(("unconditional", "shift"), [(None, 0.9), ([[0.2] * 3], 0.5)])
def test_guidance_between_two_gaussians_is_a_third(unconditional, shift):
    model, x = gaussian.model(unconditional=unconditional), gaussian.draw(6) + shift
    scores = sb.likelihood(model, x, condition=[[0.3] * 3], guidance=3)
    assert_allclose(scores.per_sample["log_p_ode"], gaussian.log_density(x - shift), atol=0.05)
    assert "guidance is 3" in str(scores)


def test_a_standardised_model_answers_in_the_datas_units():
    mean, std = np.array([100.0, 0.0, -5.0]), np.array([10.0, 0.01, 1.0])
    model, x = gaussian.model(mean=mean, std=std), gaussian.draw(6)
    expected = gaussian.log_density(x) - np.log(std).sum()
    assert_allclose(sb.likelihood(model, mean + std * x).per_sample["log_p_ode"], expected, atol=0.02)
    frame = pd.DataFrame(mean + std * x, columns=list("abc"))
    named = gaussian.model(mean=pd.Series(mean, list("abc")), std=pd.Series(std, list("abc"))[::-1])
    assert_allclose(sb.likelihood(named, frame[list("cab")]).per_sample["log_p_ode"], expected, atol=0.02)
    drawn = sb.sample(model, 6, sampler="ode")
    expected = gaussian.log_density((drawn.x - mean) / std) - np.log(std).sum()
    assert_allclose(drawn.per_sample["log_density"], expected, atol=0.02)


@pytest.mark.parametrize("shape", [(2, 4), (3, 2, 4), (2, 4, 3), (1, 2, 2, 2)])
def test_any_shape_keeps_its_layout(shape):
    variance = np.random.default_rng(0).uniform(0.2, 1, shape)

    def denoise(x, sigma):
        return x * x.new_tensor(variance) / (x.new_tensor(variance) + sigma.view(-1, *[1] * len(shape)) ** 2)

    model = sb.from_torch(denoise, shape=shape, prediction="sample", process=sb.EDM())
    x = sb.sample(model, 5).x
    expected = gaussian.log_density(x.reshape(5, -1), 0, variance.ravel())
    assert x.shape == (5, *shape)
    assert_allclose(sb.likelihood(model, torch.tensor(x)).per_sample["log_p_ode"], expected, atol=0.05)


def test_paths_close_the_bounds_of_a_conditional_flow(mixture):
    function = gaussian.function("flow-from-0", "flow", score_scale=0.9)
    process = gaussian.PROCESSES["flow-from-0"][0]
    model = sb.from_torch(function, shape=(3,), prediction="flow", process=process, dtype=torch.float64)
    with pytest.warns(sb.ScoreboundWarning, match="slope"):
        bounds = sb.bounds(model, paths=16, condition=[[0.0] * 3, [0.1] * 3], **BUDGET)
        scores = sb.likelihood(model, gaussian.draw(8), paths=16, steps=128)
    lower, upper, exact = bounds.kl_lower_tight, bounds.kl_upper_tight, mixture[0].exact
    assert lower.mean - 3 * lower.stderr < exact["kl"] < upper.mean + 3 * upper.stderr
    assert upper.mean - lower.mean < exact["bias_bound"] / 2
    native = sb.likelihood(mixture[0].model["name"], gaussian.draw(8), paths=16, steps=128)
    assert_allclose(scores.per_sample["log_p_sde"], native.per_sample["log_p_sde"], atol=5e-3)


def test_jax_with_x64_takes_weights_in_f32():
    def noise(x, t):
        return gaussian.function("edm", xp=jnp)(
            jax.lax.conv(x[:, None], np.ones((1, 1, 1), np.float32), (1,), "SAME")[:, 0], t
        )

    with jax.enable_x64():
        found = sb.from_jax(noise, shape=(3,), prediction="epsilon", process=sb.EDM()).log_prob(gaussian.draw(4))
    assert_allclose(found, gaussian.log_density(gaussian.draw(4)), atol=2e-3)
