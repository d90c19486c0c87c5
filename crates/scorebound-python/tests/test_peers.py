"""The ODE's likelihood beside that of zuko, sbi and torchdiffeq, on models of their own."""

import numpy as np
import pytest
import torch
import torchdiffeq
import zuko
from numpy.testing import assert_allclose
from sbi.inference import FMPE, NPSE
from sbi.neural_nets import posterior_flow_nn, posterior_score_nn
from sbi.neural_nets.embedding_nets import FCEmbedding, PermutationInvariantEmbedding
from sbi.utils import BoxUniform

import scorebound as sb


def bananas(count):
    x = torch.randn(count, 2)
    return torch.stack([x[:, 0], 0.5 * x[:, 0] ** 2 + 0.4 * x[:, 1]], 1)


def fit(module, loss):
    optimizer = torch.optim.Adam(module.parameters(), 3e-3)
    for _ in range(500):
        optimizer.zero_grad()
        loss(bananas(256), torch.rand(256), torch.randn(256, 2)).square().mean().backward()
        optimizer.step()


def test_zukos_continuous_flow():
    flow = zuko.flows.CNF(2, atol=1e-7, rtol=1e-6)

    def velocity(x, t):
        return flow.transform.f(t, x)

    fit(flow, lambda data, t, noise: velocity(torch.lerp(data, noise, t[:, None]), t) - (noise - data))
    x, process = bananas(32), sb.Flow(data_at=0, lambda_max=18)
    ours = sb.likelihood(sb.from_torch(velocity, shape=(2,), prediction="flow", process=process), x)
    assert_allclose(ours.per_sample["log_p_ode"], flow().log_prob(x).detach(), atol=0.01)


def test_a_tight_torchdiffeq_solve_of_a_score_sde():
    mlp = zuko.nn.MLP(3, 2, activation=torch.nn.SiLU)

    def scales(t):
        signal = torch.exp(-0.1 * t - 9.95 * t**2)[..., None]
        return signal.sqrt(), (1 - signal).sqrt()

    def noise_of(x, t):
        alpha, sigma = scales(t)
        return sigma * x + alpha * mlp(torch.cat([x, t[:, None]], 1))

    fit(mlp, lambda data, t, noise: noise_of(scales(t)[0] * data + scales(t)[1] * noise, t) - noise)
    mlp.double()

    def slope(t, state):
        x = state[0]
        drift = -0.5 * (0.1 + 19.9 * t) * (x - noise_of(x, t.expand(len(x))) / scales(t)[1])
        return drift, sum(torch.autograd.grad(drift[:, at].sum(), x, create_graph=True)[0][:, at] for at in range(2))

    x, ends = bananas(32).double().requires_grad_(), torch.tensor([1e-3, 1.0], dtype=torch.float64)
    path, change = torchdiffeq.odeint(slope, (x, x.new_zeros(32)), ends, atol=1e-9, rtol=1e-9)
    expected = torch.distributions.Normal(0, scales(ends[1])[1]).log_prob(path[1]).sum(1) + change[1]
    expected, gradient = expected.detach(), torch.autograd.grad(expected.sum(), x)[0]
    alpha, sigma = scales(ends[0])
    process = sb.VP(0.1, 20, lambda_max=2 * float((alpha / sigma).log()))
    model = sb.from_torch(noise_of, shape=(2,), prediction="epsilon", process=process)
    assert_allclose(sb.likelihood(model, x).per_sample["log_p_ode"], expected, atol=0.005)
    assert_allclose(sb.likelihood(model, x, tolerance=1e-8).per_sample["log_p_ode"], expected, atol=5e-4)
    for accuracy, error in [(None, 0.01), (1e-6, 1e-4)]:
        assert_allclose(torch.autograd.grad(model.log_prob(x, accuracy=accuracy).sum(), x)[0], gradient, atol=error)


SMALL = {"hidden_features": 32, "num_layers": 2}
SBI = {
    "ve": lambda **more: NPSE(vf_estimator=posterior_score_nn(sde_type="ve", **SMALL), **more),
    "vp": lambda **more: NPSE(vf_estimator=posterior_score_nn(sde_type="vp", **SMALL), **more),
    "subvp": lambda **more: NPSE(vf_estimator=posterior_score_nn(sde_type="subvp", **SMALL), **more),
    "flow": lambda **more: FMPE(vf_estimator=posterior_flow_nn(**SMALL), **more),
    "composed": lambda **more: FMPE(vf_estimator=posterior_flow_nn(compose_standardization=True, **SMALL), **more),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", SBI)
def test_sbis_posteriors(kind):
    # Far from zero and as wide as the noise, so that sbi's own start and standardisation matter.
    prior = torch.distributions.MultivariateNormal(torch.tensor([20.0, -3.0]), torch.diag(torch.tensor([16.0, 0.25])))
    theta = prior.sample((1000,))
    x = theta + torch.tensor([2.0, 0.3]) * torch.randn(1000, 2)
    inference = SBI[kind](prior=prior, show_progress_bars=False)
    estimator = inference.append_simulations(theta, x).train(max_num_epochs=20)
    posterior = inference.build_posterior(estimator)
    near = theta[0] + 0.3 * torch.randn(16, 2)
    ours = sb.likelihood(sb.from_sbi(estimator), near, condition=x[0])
    assert_allclose(ours.per_sample["log_p_ode"], posterior.log_prob(near, x=x[0]), atol=0.02)

    model = sb.from_sbi(posterior.set_default_x(x[0]))
    drawn, theirs = (
        sb.sample(model, 1000, sampler="ode", steps=128, seed=0).x,
        posterior.sample_via_ode((1000,)).numpy(),
    )
    assert (np.abs(drawn.mean(0) - theirs.mean(0)) < 0.2 * theirs.std(0)).all()
    bounds = sb.bounds(model, 64, steps=128)
    assert bounds.kl_upper.mean > -3 * bounds.kl_upper.stderr
    assert "not cut to the prior's support" in str(ours) and "support" not in str(bounds)
    with pytest.raises(sb.InputError, match="needs the observation"):
        sb.bounds(sb.from_sbi(estimator))
    if kind != "composed":
        with pytest.raises(sb.InputError, match="independent trials"):
            sb.likelihood(sb.from_sbi(posterior.set_default_x(x[:4])), near[:4])


@pytest.mark.filterwarnings("ignore")
def test_sbis_posterior_is_cut_to_its_priors_support():
    prior = BoxUniform(torch.zeros(2), torch.ones(2))
    theta, inference = prior.sample((1000,)), SBI["flow"](prior=prior, show_progress_bars=False)
    inference.append_simulations(theta, theta + 0.2 * torch.randn(1000, 2)).train(max_num_epochs=20)
    posterior, points = inference.build_posterior(), torch.tensor([[0.1, 0.1], [0.3, 0.05], [-0.05, 0.1]])
    model, corner, middle = sb.from_sbi(posterior), torch.tensor([-0.1, -0.1]), torch.tensor([0.4, 0.4])
    assert posterior.leakage_correction(corner[None]) < 0.85
    for x in (corner, middle, corner):
        expected = posterior.log_prob(points, x=x)
        assert expected[2] == -np.inf
        assert_allclose(model.log_prob(points, x), expected, atol=0.04)
    scores = sb.likelihood(model, points, condition=corner)
    assert_allclose(scores.per_sample["log_p_ode"], expected, atol=0.04)
    assert len(scores.warnings) == 1 and "outside the prior's support" in scores.warnings[0]

    drawn, again = (sb.sample(model, 64, condition=corner, sampler="ode", seed=0, batch_size=it) for it in (64, 50))
    assert_allclose(drawn.x, again.x, atol=1e-3)
    assert_allclose(drawn.per_sample["log_density"], model.log_prob(drawn.x, corner), atol=0.02)
    assert prior.support.check(torch.tensor(sb.sample(model, 64, condition=corner, steps=32).x)).all()

    likelihood = torch.distributions.Normal(corner, 0.2)
    weighted = sb.reweight(model, lambda theta: likelihood.log_prob(theta).sum(1), 1024, condition=corner, seed=0)
    truth = (likelihood.cdf(torch.ones(2)) - likelihood.cdf(torch.zeros(2))).log().sum()
    assert abs(weighted.log_evidence.mean - truth) < 3 * weighted.log_evidence.stderr < 0.15


@pytest.mark.filterwarnings("ignore")
def test_sbis_trials_may_be_padded_with_nan():
    prior = torch.distributions.MultivariateNormal(torch.zeros(2), torch.eye(2))
    theta = prior.sample((300,))
    x = theta[:, None] + 0.5 * torch.randn(300, 4, 2)
    x[::2, 2:] = torch.nan
    trials = PermutationInvariantEmbedding(FCEmbedding(2, 4, num_hiddens=8), 4, num_hiddens=8, output_dim=4)
    inference = FMPE(
        prior, posterior_flow_nn(z_score_x="none", embedding_net=trials, **SMALL), show_progress_bars=False
    )
    inference.append_simulations(theta, x, exclude_invalid_x=False).train(max_num_epochs=2)
    posterior = inference.build_posterior()
    assert_allclose(sb.from_sbi(posterior).log_prob(theta[:4], x[0]), posterior.log_prob(theta[:4], x=x[:1]), atol=0.01)
