"""The ODE's likelihood beside that of zuko, sbi and torchdiffeq, on models of their own."""

import numpy as np
import pytest
import torch
import torchdiffeq
import zuko
from numpy.testing import assert_allclose
from sbi.inference import FMPE, NPSE
from sbi.neural_nets import posterior_flow_nn, posterior_score_nn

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
        x = state[0].detach().requires_grad_()
        drift = -0.5 * (0.1 + 19.9 * t) * (x - noise_of(x, t.expand(len(x))) / scales(t)[1])
        rows = [torch.autograd.grad(drift[:, axis].sum(), x, retain_graph=True)[0][:, axis] for axis in range(2)]
        return drift.detach(), sum(rows)

    x, ends = bananas(32).double(), torch.tensor([1e-3, 1.0], dtype=torch.float64)
    path, change = torchdiffeq.odeint(slope, (x, x.new_zeros(32)), ends, atol=1e-9, rtol=1e-9)
    expected = torch.distributions.Normal(0, 1).log_prob(path[1]).sum(1) + change[1]
    alpha, sigma = scales(ends[0])
    process = sb.VP(0.1, 20, lambda_max=2 * float((alpha / sigma).log()))
    model = sb.from_torch(noise_of, shape=(2,), prediction="epsilon", process=process)
    assert_allclose(sb.likelihood(model, x).per_sample["log_p_ode"], expected, atol=0.005)
    assert_allclose(sb.likelihood(model, x, tolerance=1e-8).per_sample["log_p_ode"], expected, atol=5e-4)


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
    drawn, theirs = sb.sample(model, 1000, sampler="ode", steps=128).x, posterior.sample_via_ode((1000,)).numpy()
    assert (np.abs(drawn.mean(0) - theirs.mean(0)) < 0.2 * theirs.std(0)).all()
    bounds = sb.bounds(model, 64, steps=128)
    assert bounds.kl_upper.mean > -3 * bounds.kl_upper.stderr and "prior's support" in str(bounds)
    with pytest.raises(sb.InputError, match="needs the observation"):
        sb.bounds(sb.from_sbi(estimator))
    if kind != "composed":
        with pytest.raises(sb.InputError, match="independent trials"):
            sb.likelihood(sb.from_sbi(posterior.set_default_x(x[:4])), near[:4])
