"""The ODE's log-likelihood from Python, beside that of zuko, sbi and torchdiffeq at their defaults.

Usage: target/python/bin/python benches/python_peers.py, in the environment that ./test-all makes.
Ours is at its default accuracy, and at finer ones.
The truth is each peer's own solver at a tight tolerance in f64. A call is one batch through the network, and
those of ours include the checks of the model.
"""

import contextlib
import copy
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
import torchdiffeq
import zuko
from sbi.inference import FMPE, NPSE

import scorebound as sb

ROWS, DIM = 512, 4
ACCURACIES = (1e-3, 4e-5, 1e-5)
TIGHT = {"atol": 1e-10, "rtol": 1e-10}


@dataclass
class Case:
    name: str
    network: Any
    peer: Callable[[], Any]
    truth: Any
    ours: Callable[..., sb.Likelihood]


def bananas(count: int) -> Any:
    x = torch.randn(count, DIM)
    return torch.cat([x[:, :2], 0.5 * x[:, :2] ** 2 + 0.4 * x[:, 2:]], 1)


def fit(network: Any, residual: Callable[[Any, Any, Any], Any]) -> None:
    optimizer = torch.optim.Adam(network.parameters(), 2e-3)
    for _ in range(3000):
        optimizer.zero_grad()
        residual(bananas(256), torch.rand(256), torch.randn(256, DIM)).square().mean().backward()
        optimizer.step()


def of_zuko() -> Case:
    flow, x = zuko.flows.CNF(DIM), bananas(ROWS)

    def velocity(x: Any, t: Any) -> Any:
        return flow.transform.f(t, x)

    fit(flow, lambda data, t, noise: velocity(torch.lerp(data, noise, t[:, None]), t) - (noise - data))
    tight = zuko.flows.CNF(DIM, **TIGHT).double()
    tight.load_state_dict(flow.state_dict())
    model = sb.from_torch(velocity, shape=(DIM,), prediction="flow", process=sb.Flow(data_at=0))
    peer = torch.no_grad()(lambda: flow().log_prob(x))
    return Case("zuko", flow.transform.ode, peer, tight().log_prob(x.double()), partial(sb.likelihood, model, x))


def of_torchdiffeq() -> Case:
    network, x = zuko.nn.MLP(DIM + 1, DIM, (128,) * 3, activation=torch.nn.SiLU), bananas(ROWS)

    def scales(t: Any) -> tuple[Any, Any]:
        log_signal = (-0.1 * t - 9.95 * t**2)[..., None]
        return (log_signal / 2).exp(), (-log_signal.expm1()).sqrt()

    def noise_of(network: Any, x: Any, t: Any) -> Any:
        alpha, sigma = scales(t)
        return sigma * x + alpha * network(torch.cat([x, t[:, None]], 1))

    def solve(network: Any, x: Any, **tolerances: float) -> Any:
        def slope(t: Any, state: tuple[Any, Any]) -> tuple[Any, Any]:
            x = state[0].detach().requires_grad_()
            drift = -0.5 * (0.1 + 19.9 * t) * (x - noise_of(network, x, t.expand(len(x))) / scales(t)[1])
            rows = (torch.autograd.grad(drift[:, at].sum(), x, retain_graph=True)[0][:, at] for at in range(DIM))
            return drift.detach(), sum(rows)

        path, change = torchdiffeq.odeint(slope, (x, x.new_zeros(ROWS)), x.new_tensor([1e-3, 1.0]), **tolerances)
        return torch.distributions.Normal(0, scales(x.new_tensor(1.0))[1]).log_prob(path[1]).sum(1) + change[1]

    fit(network, lambda data, t, noise: noise_of(network, scales(t)[0] * data + scales(t)[1] * noise, t) - noise)
    alpha, sigma = scales(torch.tensor(1e-3, dtype=torch.float64))
    process = sb.VP(0.1, 20, lambda_max=2 * float((alpha / sigma).log()))
    model = sb.from_torch(partial(noise_of, network), shape=(DIM,), prediction="epsilon", process=process)
    truth = solve(copy.deepcopy(network).double(), x.double(), **TIGHT)
    return Case("torchdiffeq", network, partial(solve, network, x), truth, partial(sb.likelihood, model, x))


def sbi_problem(method: Any) -> tuple[tuple[Any, Any], Any, Any, Any]:
    """Simulations, the posterior given the first x, some of its samples, and their true log-densities."""
    prior = torch.distributions.MultivariateNormal(torch.zeros(DIM), torch.eye(DIM))
    theta = prior.sample((4000,))
    x = theta + 0.3 * theta.roll(1, 1) ** 2 + 0.3 * torch.randn(4000, DIM)
    inference = method(prior=prior, show_progress_bars=False)
    estimator = inference.append_simulations(theta, x).train(max_num_epochs=60)
    posterior = inference.build_posterior(estimator).set_default_x(x[0])
    drawn = posterior.sample((ROWS,), show_progress_bars=False)
    tight = copy.deepcopy(estimator).double()
    # Its embedding of time is in f32 whatever its weights are.
    tight.net.time_linear_layer.register_forward_pre_hook(lambda _, inputs: inputs[0].double())

    def slope(t: Any, theta: Any) -> Any:
        return tight.ode_fn(theta, x[:1].double(), t)

    ends = torch.tensor([tight.t_min, tight.t_max], dtype=torch.float64)
    flow = zuko.transforms.FreeFormJacobianTransform(slope, *ends, atol=1e-8, rtol=1e-8)
    base = zuko.distributions.DiagNormal(tight.mean_base[0], tight.std_base[0])
    return (
        (theta, x),
        posterior,
        drawn,
        zuko.distributions.NormalizingFlow(flow, base).log_prob(drawn.double()).detach(),
    )


def of_sbi(method: Any) -> Case:
    _, posterior, drawn, truth = sbi_problem(method)
    ours = partial(sb.likelihood, sb.from_sbi(posterior), drawn)
    return Case(
        f"sbi {method.__name__}", posterior.vector_field_estimator.net, partial(posterior.log_prob, drawn), truth, ours
    )


def measure(case: Case, solve: Callable[[], Any]) -> tuple[float, int, float]:
    """The root mean square error in nats, the calls, and the median seconds."""
    calls: list[None] = []
    with case.network.register_forward_pre_hook(lambda *_: calls.append(None)):
        error = np.asarray(solve()) - case.truth.detach().numpy()
    times = []
    for _ in range(3):
        start = time.perf_counter()
        solve()
        times.append(time.perf_counter() - start)
    return float(np.sqrt(np.mean(error**2))), len(calls), statistics.median(times)


def main() -> None:
    warnings.simplefilter("ignore")
    print("| model | solver | error, nats | calls | seconds |\n|---|---|---|---|---|")
    for make in (of_zuko, partial(of_sbi, NPSE), partial(of_sbi, FMPE), of_torchdiffeq):
        torch.manual_seed(0)
        # sbi logs its training into the current folder.
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            case = make()

        def ours(accuracy: float | None, case: Case = case) -> Any:
            return case.ours(accuracy=accuracy, only="ode").per_sample["log_p_ode"]

        solvers: dict[str, Callable[[], Any]] = {"its own": case.peer, "ours": partial(ours, None)}
        solvers |= {f"ours, accuracy {nats:g}": partial(ours, nats) for nats in ACCURACIES}
        for name, solve in solvers.items():
            error, calls, seconds = measure(case, solve)
            print(f"\r| {case.name} | {name} | {error:.1e} | {calls} | {seconds:.2f} |", flush=True)


if __name__ == "__main__":
    main()
