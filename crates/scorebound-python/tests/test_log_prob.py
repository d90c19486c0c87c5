"""`log_prob` and its gradient, in each kind of array."""

import pathlib

import gaussian
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

import scorebound as sb

pytestmark = pytest.mark.filterwarnings("error::scorebound.ScoreboundWarning")
PEAKS = (
    "kind = 'gaussian-mixture'\ncomponents = [{ mean = [-1, 0], variance = 0.04 }, { mean = [1, 0], variance = 0.04 }]"
)


def score(x):
    return (gaussian.MEAN - np.asarray(x)) / gaussian.VARIANCE


def jax_model():
    return sb.from_jax(gaussian.function("edm", xp=jnp), shape=(3,), prediction="epsilon", process=sb.EDM())


def test_each_kind_and_shape_of_array_comes_back():
    model, x = gaussian.endless(), gaussian.draw(6)
    for points in (x, x[0], x.reshape(2, 3, 3), x[:0]):
        for given in (points, torch.tensor(points), torch.tensor(points).float(), jnp.asarray(points)):
            found = model.log_prob(given)
            assert found.shape == points.shape[:-1] and found.dtype == given.dtype
            assert isinstance(found, type(given) if found.ndim or given is not points else float)
            assert_allclose(found, gaussian.log_density(points), atol=2e-3)
    frame = pd.DataFrame(x, index=list("abcdef"))
    assert model.log_prob(frame).index.equals(frame.index)
    found = model.log_prob([[0, 0, np.nan], [np.inf, 0, 0], [0, 0, 0]])
    assert np.isnan(found[0]) and found[1] == -np.inf and np.isfinite(found[2])
    with pytest.raises(sb.InputError, match="last axes"):
        model.log_prob(x.T)
    with pytest.raises(sb.InputError, match="2 conditions for 6"):
        model.log_prob(x, condition=x[:2])


@pytest.mark.parametrize(("process", "prediction"), [("edm", "epsilon"), ("edm", "sample"), ("flow-from-1", "flow")])
def test_the_gradient_is_the_closed_forms(process, prediction):
    own = {"edm": sb.EDM(), "flow-from-1": sb.Flow(1)}[process]
    model = sb.from_torch(gaussian.function(process, prediction), shape=(3,), prediction=prediction, process=own)
    x, shifts = torch.tensor(2 * gaussian.draw(8), requires_grad=True), gaussian.draw(8, 1)
    weights = torch.arange(1.0, 9.0)
    (weights * model.log_prob(x, condition=shifts)).sum().backward()
    assert_allclose(x.grad / weights[:, None], score(x.detach().numpy() - shifts), atol=0.01, rtol=2e-3)


def test_the_gradient_between_two_modes_and_in_the_datas_units():
    pathlib.Path("peaks.toml").write_text(PEAKS)
    x = torch.tensor(
        [[0.01, 0.1], [-0.1, 0.0], [0.5, -0.3], [1.0, 0.0], [3.0, 1.0]], dtype=torch.float64, requires_grad=True
    )
    truth = torch.stack([-((x - torch.tensor([side, 0])) ** 2).sum(1) / 0.08 for side in (-1, 1)]).logsumexp(0)
    found, expected = (torch.autograd.grad(it.sum(), x)[0] for it in (sb.load("peaks.toml").log_prob(x), truth))
    assert_allclose(found, expected, atol=0.03, rtol=3e-3)

    std, x = np.array([1e-3, 1.0, 1e3]), gaussian.draw(4)
    points = torch.tensor(5 + std * x, requires_grad=True)
    gaussian.endless(mean=5, std=std).log_prob(points).sum().backward()
    assert_allclose(points.grad * torch.tensor(std), score(x), atol=0.01)


def test_torch_transforms_and_what_has_no_gradient():
    model, x = gaussian.endless(), torch.tensor(gaussian.draw(4))
    assert_allclose(torch.func.vmap(torch.func.grad(model.log_prob))(x), score(x), atol=0.01)
    with pytest.raises(sb.InputError, match="only once"):
        torch.autograd.functional.hessian(lambda x: model.log_prob(x) + (x**2).sum(), x[0])
    with pytest.raises(sb.InputError, match="no gradient in its `condition`"):
        model.log_prob(x, condition=x.clone().requires_grad_())
    mode = x[0].clone().requires_grad_()
    optimizer = torch.optim.LBFGS([mode], max_iter=12)
    optimizer.step(lambda: (optimizer.zero_grad(), (loss := -model.log_prob(mode)).backward(), loss)[2])
    assert_allclose(mode.detach(), gaussian.MEAN, atol=0.01)


@pytest.mark.parametrize("make", [jax_model, gaussian.endless])
def test_jax_differentiates_compiles_and_maps_it(make):
    model, x = make(), jnp.asarray(gaussian.draw(4))
    assert_allclose(jax.grad(model.log_prob)(x[0]), score(x[0]), atol=0.01)
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(model.log_prob)))(x)
    assert_allclose(values, gaussian.log_density(x), atol=2e-3)
    assert_allclose(gradients, score(x), atol=0.01)
    assert_allclose(jax.jit(jax.grad(model.log_prob))(x[0], x[1:2]), score(x[0] - x[1]), atol=0.01)
    with pytest.raises(sb.InputError, match="no gradient in its `condition`"):
        jax.grad(model.log_prob, 1)(x[0], x[1:2])


@pytest.mark.parametrize("xp", [torch, jnp])
def test_a_model_is_checked_once_and_again_when_it_changes(xp):
    calls, state = [], {"shift": 0.0}

    def net(x, t):
        calls.append(len(x))
        return gaussian.function("edm", xp=xp)(x, t, state["shift"])

    model = (sb.from_torch if xp is torch else sb.from_jax)(net, shape=(3,), prediction="epsilon", process=sb.EDM())
    x, counts = gaussian.draw(1), []
    for shift in (0.0, 0.0, 1.0):
        state["shift"] = shift
        calls.clear()
        assert_allclose(model.log_prob(x), gaussian.log_density(x - shift), atol=2e-3)
        counts.append(len(calls))
    assert counts[1] < min(counts[0], counts[2]) - (10 if xp is torch else 2)


def test_the_range_grows_for_a_narrower_condition():
    def denoise(x, sigma, width):
        return x * width**2 / (width**2 + sigma[:, None] ** 2)

    model = sb.from_torch(denoise, shape=(2,), prediction="sample", process=sb.EDM(), dtype=torch.float64)
    for width in (1.0, 1e-3):
        x = width * np.array([0.5, -1.0])
        assert abs(model.log_prob(x, condition=[[width]]) - gaussian.log_density(x, 0, width**2)) < 2e-3


def test_many_values_are_noisy_unless_an_accuracy_is_given():
    def noise(x, sigma):
        sigma, mean = sigma[:, None], x.mean(1, keepdim=True)
        return sigma * ((x - mean) / (1 + sigma**2) + mean / (9 + sigma**2))

    model, x = sb.from_torch(noise, shape=(80,), prediction="epsilon", process=sb.EDM()), torch.randn(2, 80)
    truth = torch.distributions.MultivariateNormal(torch.zeros(80), torch.eye(80) + 0.1).log_prob(x.requires_grad_())
    expected = torch.autograd.grad(truth.sum(), x)[0]
    with pytest.warns(sb.ScoreboundWarning, match="random probe"):
        assert_allclose(torch.autograd.grad(model.log_prob(x).sum(), x)[0], expected, atol=0.05)
    found = model.log_prob(x, accuracy=0.01)
    assert_allclose(found.detach(), truth.detach(), atol=0.02)
    assert_allclose(torch.autograd.grad(found.sum(), x)[0], expected, atol=0.01)


def test_a_trained_table_has_the_slope_of_its_own_density():
    random = np.random.default_rng(0)
    x = random.normal(size=(1000, 1))
    theta = np.exp(0.3 * x + 0.2 * random.normal(size=(1000, 2))) * [1, 100]
    model, points = sb.train(theta, given=x, steps=200), torch.tensor(theta[:6], requires_grad=True)
    found = model.log_prob(points, condition=x[:6])
    scores = sb.likelihood(model, theta[:6], condition=x[:6], only="ode").per_sample["log_p_ode"]
    assert_allclose(found.detach(), scores, atol=0.02)
    found.sum().backward()
    for axis, step in enumerate(np.diag([2e-3, 0.2])):
        after, before = (model.log_prob(theta[:6] + side * step, condition=x[:6], accuracy=1e-5) for side in (1, -1))
        assert_allclose(points.grad[:, axis] * 100**axis, (after - before) / 4e-3, atol=0.05, rtol=0.01)


def test_pixels_are_levels_or_points_in_x():
    def denoise(x, sigma):
        return x / (1 + sigma.view(-1, 1, 1, 1) ** 2)

    model = sb.from_torch(denoise, shape=(3, 2, 2), prediction="sample", process=sb.EDM(0.002, 1000), levels=256)
    levels = np.random.default_rng(0).integers(0, 256, (2, 2, 2, 3), np.uint8)
    x = torch.tensor(levels / 127.5 - 1, requires_grad=True)
    for given in (levels, levels / 255, x.detach(), x.detach() + 1e-3):
        assert_allclose(model.log_prob(given), gaussian.log_density(levels.reshape(2, -1) / 127.5 - 1, 0, 1), atol=0.02)
    model.log_prob(x).sum().backward()
    assert_allclose(x.grad, -x.detach(), atol=0.01)
    with pytest.raises(sb.InputError, match="points in the model's x"):
        model.log_prob(torch.tensor(levels / 255, requires_grad=True))
