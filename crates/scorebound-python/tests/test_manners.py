"""What goes wrong with real models, and what must be left as it was."""

import _thread
import multiprocessing
import random
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import gaussian
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jupyter_client.manager import run_kernel
from numpy.testing import assert_allclose

import scorebound as sb

EXACT = gaussian.function()
QUICK = {"samples": 8, "steps": 32}


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        linear, norm = torch.nn.Linear(3, 8), torch.nn.BatchNorm1d(8)
        self.layers = torch.nn.Sequential(linear, norm, torch.nn.Dropout(0.5), torch.nn.Tanh(), torch.nn.Linear(8, 3))

    def forward(self, x, t):
        # As layer drop does, even when it drops nothing.
        torch.rand(1), np.random.rand(), random.random()
        return EXACT(x, t, float(self.training)) + 0.01 * (1 - t[:, None]) * self.layers(x)


def values(net, **settings):
    return sb.bounds(gaussian.model(net, **settings), **QUICK).to_pandas().fillna(0).to_numpy()


@pytest.mark.parametrize("wrap", [lambda net: net, lambda net: lambda *it: net(*it), lambda net: partial(net.forward)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
def test_a_module_is_evaluated_rightly_and_left_as_it_was(wrap, dtype):
    net, reference = Net().to(dtype), Net().eval()
    reference.load_state_dict(net.state_dict())
    net.layers[0].eval()
    net.layers[0].weight.grad = torch.ones_like(net.layers[0].weight)
    net.layers[4].bias.requires_grad_(False)

    def state():
        tensors = [*net.parameters(), *net.buffers()]
        return (
            [(it.data_ptr(), it.dtype, it.tolist(), it.requires_grad, repr(it.grad)) for it in tensors],
            [module.training for module in net.modules()],
            [torch.get_rng_state().tolist(), random.getstate(), repr(np.random.get_state())],
        )

    before = state()
    result = sb.bounds(gaussian.model(wrap(net)), **QUICK)
    assert state() == before
    assert "training mode" in str(result) and ("half precision" in str(result)) == (dtype.itemsize == 2)
    assert_allclose(result.to_pandas().fillna(0), values(reference), atol=1e-3)


def test_a_module_that_only_some_calls_reach_is_borrowed_too():
    given, plain = Net(), Net()
    model = gaussian.model(lambda x, t, condition=None: (plain if condition is None else given)(x, t))
    sb.bounds(model, condition=1, guidance=2, **QUICK)
    assert plain.training and plain.layers[1].num_batches_tracked == 0


def test_two_threads_share_a_module():
    net = Net().half()
    with ThreadPoolExecutor(2) as pool:
        _, long = pool.map(lambda steps: sb.bounds(gaussian.model(net), 4, steps=steps), [32, 256])
    assert net.training and net.layers[0].weight.dtype == torch.float16
    assert long.kl_upper == sb.bounds(gaussian.model(net), 4, steps=256).kl_upper


def energy_score(x, t):
    x = x.requires_grad_()
    alpha, sigma = (it[:, None] for it in gaussian.vp(torch, t))
    offset, variance = x - alpha * x.new_tensor(gaussian.MEAN), alpha**2 * x.new_tensor(gaussian.VARIANCE) + sigma**2
    return sigma * torch.autograd.grad((offset**2 / variance).sum() / 2, x, create_graph=True)[0]


@pytest.mark.parametrize("make", [lambda: energy_score, lambda: torch.compile(EXACT, backend="aot_eager")])
def test_an_energy_and_a_compiled_function_are_models(make):
    scores = sb.likelihood(gaussian.model(make()), gaussian.draw(3), steps=128)
    assert_allclose(scores.per_sample["log_p_ode"], gaussian.log_density(gaussian.draw(3)), atol=0.03)


@pytest.mark.filterwarnings("error")
def test_kinks_and_fine_features_are_no_fault():
    mlp = torch.nn.Sequential(torch.nn.Linear(6, 64), torch.nn.ReLU(), torch.nn.Linear(64, 3))
    model = gaussian.model(lambda x, t: EXACT(x, t) + (1 - t[:, None]) * mlp(torch.cat([x, (400 * x).sin()], 1)))
    assert sb.sample(model, **QUICK).samples == 8


def score_a_gaussian(_):
    return sb.likelihood(gaussian.model(), gaussian.draw(600), steps=32).elbo


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_works():
    expected = score_a_gaussian(None)
    with multiprocessing.get_context("fork").Pool(1, torch.set_num_threads, [1]) as pool:
        assert pool.map_async(score_a_gaussian, [None]).get(timeout=120) == [expected]


def test_half_precision_that_is_asked_for_is_named():
    mlp = torch.nn.Linear(3, 3).bfloat16()
    model = gaussian.model(lambda x, t: x + 0.01 * mlp(x), dtype=torch.bfloat16)
    with pytest.warns(sb.ScoreboundWarning, match="half precision"):
        assert "half precision" in str(sb.sample(model, **QUICK))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")])
def test_the_callers_mode_changes_nothing(mode):
    net = Net().eval()
    expected = values(net)
    with mode():
        before = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")
        assert (values(net) == expected).all()
        assert before == (torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu"))


FAULTS = {
    r"returned shape \(4, 2\)": lambda x, t: x[:, :2],
    r"returned shape \(3,\) for x of shape \(1, 3\)": lambda x, t: EXACT(x, t).squeeze(),
    "returned a tuple": lambda x, t: (x,),
    "output is NaN or infinite at λ = 10.00.*lower `lambda_max`": lambda x, t: x * (t[:, None] - 0.001).sqrt(),
    "gradient is NaN": lambda x, t: EXACT(x, t) + (x - x).sqrt(),
    "two answers": lambda x, t: torch.nn.functional.dropout(x),
    "depends on the other rows": lambda x, t: EXACT(x, t) + 0.01 * x.mean(0),
    "one row's t": lambda x, t: EXACT(x, t[:1].expand(len(x))),
    "not the slope": torch.no_grad()(EXACT),
    "`detach`": lambda x, t: EXACT(x, t) + x.detach().sin(),
    "not the slope of its output at λ = [5-9]": lambda x, t: EXACT(x, t) + (t[:, None] < 0.02) * 50 * x.detach(),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_faulty_model_is_named_within_a_few_calls(cause):
    calls = []
    with pytest.raises(sb.InputError, match=cause):
        sb.bounds(gaussian.model(lambda x, t: calls.append(1) or FAULTS[cause](x, t)))
    assert len(calls) < 60


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x, t: x[:, :1], "returned shape"),
        (lambda x, t: x - x.mean(0), "other rows"),
        (lambda x, t: jax.lax.stop_gradient(jnp.tanh(x)), "stop_gradient"),
    ],
)
def test_a_faulty_jax_function_is_named(function, cause):
    with pytest.raises(sb.InputError, match=cause):
        sb.bounds(sb.from_jax(function, shape=3, prediction="epsilon", process=sb.VP()))


@pytest.mark.parametrize(
    ("real", "told"),
    [
        (("flow-from-1", "flow"), ("flow-from-1", "v")),
        (("flow-from-1", "flow"), ("flow-from-1", "epsilon")),
        (("vp", "score"), ("vp", "epsilon")),
        (("vp", "v"), ("vp", "epsilon")),
        (("edm", "sample"), ("edm", "score")),
    ],
)
def test_a_wrong_convention_is_warned_of(real, told):
    process = gaussian.PROCESSES[told[0]][0]
    model = sb.from_torch(gaussian.function(*real), shape=(3,), prediction=told[1], process=process)
    with pytest.warns(sb.ScoreboundWarning, match="`prediction` or `process`") as caught:
        sb.sample(model, **QUICK)
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("process", "prediction"), gaussian.KINDS)
def test_a_right_convention_is_not(process, prediction):
    function = gaussian.function(process, prediction)
    model = sb.from_torch(function, shape=(3,), prediction=prediction, process=gaussian.PROCESSES[process][0])
    assert sb.bounds(model, **QUICK).notes == []


@pytest.mark.parametrize("after", [0, 100])
def test_a_models_exception_arrives_as_itself(after):
    class Mine(Exception):
        pass

    mine, calls, net = Mine(), [], Net()

    def failing(x, t):
        calls.append(net(x, t))
        if len(calls) > after:
            raise mine
        return calls[-1]

    with pytest.raises(Mine) as caught:
        sb.bounds(gaussian.model(failing), **QUICK)
    assert caught.value is mine and traceback.extract_tb(caught.tb)[-1].name == "failing"
    assert net.training


def test_ctrl_c_stops_a_python_model_at_once_and_its_work_is_kept(hears_ctrl_c):
    calls = []

    def net(x, t):
        calls.append(1)
        if len(calls) == 400:
            _thread.interrupt_main()
        return EXACT(x, t)

    model, settings = gaussian.model(net), {"samples": 12, "steps": 32, "batch_size": 2}
    with pytest.raises(KeyboardInterrupt):
        sb.bounds(model, out="saved", **settings)
    assert len(calls) == 400
    resumed, further = sb.bounds(model, out="saved", **settings), len(calls) - 400
    assert resumed.kl_upper == sb.bounds(model, **settings).kl_upper
    assert further < len(calls) - 400 - further


@pytest.mark.parametrize("job", ["train", "bounds"])
def test_rust_leaves_the_gil_free_and_hears_ctrl_c(job, tmp_path, hears_ctrl_c):
    model = sb.train(gaussian.draw(100), steps=2)

    def interrupt():
        # The folder appears once Rust works, so this gets further only if the GIL is free.
        while not (tmp_path / "out").exists():
            time.sleep(0.01)
        time.sleep(0.2)
        _thread.interrupt_main()

    threading.Thread(target=interrupt, daemon=True).start()
    # Either would run for hours.
    with pytest.raises(KeyboardInterrupt):
        if job == "train":
            sb.train("digits", steps=10**8, out="out")
        else:
            sb.bounds(model, 10**5, steps=10**4, out="out")
    assert job == "bounds" or sb.load("out").shape == (1, 8, 8)


def test_progress_shows_in_a_terminal_and_not_in_a_log(capsys, monkeypatch):
    sb.bounds(gaussian.model(), **QUICK)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    sb.bounds(gaussian.model(), **QUICK)
    sb.train(gaussian.draw(100), steps=3)
    out, err = capsys.readouterr()
    assert out == "" and "█" in err and "network calls" in err and "Read 90 rows" in err and "3/3 steps" in err


def test_a_notebook_shows_a_bar_and_a_table():
    shown = []
    cell = "import scorebound as sb\nsb.bounds(sb.train([[n, n * n % 7] for n in range(50)], steps=2), 8, steps=32)"
    with run_kernel() as kernel:
        kernel.execute_interactive(cell, output_hook=shown.append, timeout=120)
    html = [message["content"].get("data", {}).get("text/html", "") for message in shown]
    assert any(part.startswith("<progress") for part in html)
    assert any("<table>" in part and "R^U" in part for part in html)
