"""At the defaults, a function's log-density is its own to within the stated error."""

import numpy as np
import pytest
import torch
import torchdiffeq
import zuko

import scorebound as sb


def gaussian(mean, width, data_at=0):
    """A flow, in f32 as most are."""

    def velocity(x, t):
        t = t[:, None] if data_at == 0 else 1 - t[:, None]
        slope = (t - (1 - t) * width**2) / ((1 - t) ** 2 * width**2 + t * t)
        return (slope * (x - (1 - t) * mean) - mean) * (1 if data_at == 0 else -1)

    return velocity


def flow(velocity, dim, data_at=0, **ends):
    return sb.from_torch(velocity, shape=(dim,), prediction="flow", process=sb.Flow(data_at, **ends))


@pytest.mark.parametrize(
    ("dim", "mean", "width", "data_at"), [(50, 0.5, 1e-3, 0), (2, 0.5, 1e-2, 1), (2, 1e3, 1.0, 0), (20, 0.0, 1e3, 1)]
)
def test_the_range_follows_a_function(dim, mean, width, data_at):
    x = mean + width * torch.randn(32, dim).double()
    scores = sb.likelihood(flow(gaussian(mean, width, data_at), dim, data_at), x)
    rows, truth = scores.to_pandas(), torch.distributions.Normal(mean, width).log_prob(x).sum(1).numpy()
    assert (abs(rows.log_p_ode - truth) <= rows.log_p_ode_error).all() and rows.log_p_ode_error.max() < 0.02
    assert (rows.elbo_error > 0).all() and not scores.notes


def test_a_set_end_and_data_with_no_density_are_said_to_be_blurred():
    on_a_line = gaussian(0.0, torch.tensor([1.0, 0.0]))
    for model in (flow(gaussian(0.0, 1e-3), 2, lambda_max=10), flow(on_a_line, 2)):
        scores = sb.likelihood(model, np.zeros((2, 2)))
        assert scores.model["lambda_max"] == 10 and "blurred data" in scores.notes[0]


def test_one_density_under_two_processes_is_a_tie():
    x, width = 3e-3 * torch.randn(256, 8), 3e-3

    def edm(*sigmas):
        score = lambda x, sigma: -x / (width**2 + sigma[:, None] ** 2)  # noqa: E731
        return sb.from_torch(score, shape=(8,), prediction="score", process=sb.EDM(*sigmas))

    other = flow(gaussian(0.0, width), 8)
    for model in (edm(), edm(0.002, 80)):
        compared = sb.compare(model, other, x, only="ode")
        assert compared.verdict == "undecided" and abs(compared.log_p_ode_difference.mean) < 0.01
    with pytest.raises(sb.Error, match="range of λ"):
        sb.compare(*(sb.likelihood(model, x[:2]) for model in (edm(0.002, 80), other)))


def test_the_odes_samples_are_fit_for_importance_weights():
    widths, turn = torch.logspace(-1, 0, 50), torch.linalg.qr(torch.randn(50, 50))[0]
    model = flow(lambda x, t: gaussian(0.0, widths)(x @ turn, t) @ turn.T, 50)
    drawn = sb.sample(model, 32, sampler="ode")
    truth = torch.distributions.Normal(0, widths).log_prob(torch.tensor(drawn.x) @ turn.double()).sum(1).numpy()
    assert (abs(drawn.per_sample["log_density"] - truth) <= drawn.per_sample["log_density_error"]).all()
    assert drawn.per_sample["log_density_error"].max() < 0.02


@pytest.mark.parametrize(("dim", "width"), [(2, 0.05), (12, 0.3)])
def test_a_trained_flow_lies_within_its_errors_of_torchdiffeq(dim, width):
    mlp, centres = zuko.nn.MLP(dim + 1, dim, (64, 64, 64), activation=torch.nn.SiLU), torch.randn(3, dim)

    def draw(count):
        return centres[torch.randint(3, (count,))] + width * torch.randn(count, dim)

    def velocity(x, t):
        return mlp(torch.cat([x, t[:, None]], 1))

    optimizer = torch.optim.Adam(mlp.parameters(), 5e-3)
    for _ in range(1500):
        data, t, noise = draw(256), torch.rand(256), torch.randn(256, dim)
        optimizer.zero_grad()
        (velocity(torch.lerp(data, noise, t[:, None]), t) - (noise - data)).square().mean().backward()
        optimizer.step()
    x = torch.cat([draw(100), torch.lerp(draw(100), draw(100), torch.rand(100, 1))])
    rows = sb.likelihood(flow(velocity, dim), x, only="ode").to_pandas()

    def slope(t, state):
        x = state[0].detach().requires_grad_()
        drift = velocity(x, t.expand(len(x)))
        terms = (torch.autograd.grad(drift[:, at].sum(), x, retain_graph=True)[0][:, at] for at in range(dim))
        return drift.detach(), sum(terms)

    mlp.double()
    start, ends = (x.double(), torch.zeros(200).double()), torch.tensor([0.0, 1.0]).double()
    path, change = torchdiffeq.odeint(slope, start, ends, atol=1e-9, rtol=1e-9)
    misses = abs(rows.log_p_ode - (torch.distributions.Normal(0, 1).log_prob(path[1]).sum(1) + change[1]).numpy())
    covered = (misses <= rows.log_p_ode_error).mean()
    print(f"D = {dim}: {covered:.1%} covered; median miss {misses[:100].median():.1e}")
    assert covered >= 0.95 and misses[:100].median() < 0.01 and rows.log_p_ode_error[:100].median() < 0.02
