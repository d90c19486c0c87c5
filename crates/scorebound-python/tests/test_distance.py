"""The distance between two models, and models that have no gradient."""

import runpy
from pathlib import Path

import gaussian
import jax
import numpy as np
import pytest
import torch
from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel
from numpy.testing import assert_allclose
from torch import nn

import scorebound as sb


def normal(variance, mean=0.0):
    """The exact flow of a Gaussian in two dimensions, whose mean a condition may move."""

    def velocity(x, t, shift=0.0):
        t, centre = t[:, None], mean + shift
        return ((t - (1 - t) * variance) * (x - (1 - t) * centre)) / ((1 - t) ** 2 * variance + t**2) - centre

    return velocity


def flow(function, make=sb.from_torch):
    return make(function, shape=(2,), prediction="flow", process=sb.Flow(data_at=0))


def covers(estimate, truth):
    return abs(estimate.mean - truth) < 4 * estimate.stderr < truth


def test_a_function_against_a_mixture_file_and_against_itself(tmp_path):
    (tmp_path / "wide.toml").write_text("kind = 'gaussian-mixture'\ncomponents = [{ mean = [0, 0], variance = 2 }]")
    found = sb.distance(flow(normal(1.0, 0.5)), "wide.toml", 400)
    truth = 1.25 / 2 - 1 + np.log(2)
    assert isinstance(found, sb.Distance) and covers(found.kl_paths, truth) and covers(found.kl_ode, truth)
    assert len(found.by_lambda) == 16 and len(found.to_pandas()) == 400
    same = sb.distance(flow(normal(1.0)), flow(normal(1.0)), 8)
    assert same.kl_paths == same.kl_ode == (0, 0)


def test_each_function_has_its_own_guidance_and_the_conditions_are_listed():
    model, shifts = flow(normal(1.0)), np.array([[0.0, 0.0], [1.0, 0.0]])
    found = sb.distance(model, model, 16, condition=shifts, guidance_b=2, only="paths")
    # A weight of 2 doubles the shift.
    assert_allclose([group["kl_paths"].mean for group in found.groups], [0, 0.5], atol=1e-3)


def test_a_run_is_compared_with_its_own_checkpoint():
    sb.train(gaussian.draw(60), steps=4, checkpoint_every=2, out="run")
    assert sb.distance("run", "run", 4, weights_a="last", weights_b=2, steps=32).b["weights"] == "weights of step 2"
    with pytest.raises(sb.InputError, match="`load`"):
        sb.distance(sb.load("run"), sb.load("run"), weights_b=2)


def through_numpy(x, t):
    return torch.from_numpy(normal(400.0)(x.numpy(), t.numpy()))


def through_a_callback(x, t):
    return jax.pure_callback(lambda x, t: normal(400.0)(np.asarray(x), np.asarray(t)), jax.typeof(x), x, t)


@pytest.mark.parametrize(
    ("function", "make"),
    [
        (torch.no_grad()(normal(400.0)), sb.from_torch),
        (through_numpy, sb.from_torch),
        (through_a_callback, sb.from_jax),
    ],
)
def test_a_model_without_a_gradient_does_all_that_needs_none(function, make):
    model = flow(function, make)
    assert abs(sb.sample(model, 500).x.std() / 20 - 1) < 0.1
    elbo = sb.likelihood(model, np.zeros((1, 2)), only="elbo").elbo
    assert abs(elbo.mean + np.log(2 * np.pi * 400)) < 4 * elbo.stderr + 0.01
    found = sb.distance(flow(normal(200.0)), model, 300)
    assert covers(found.kl_paths, np.log(2) - 0.5) and "B has no usable gradient" in " ".join(found.notes)
    with pytest.raises(sb.InputError, match=r"gradient.*`only` elbo"):
        sb.likelihood(model, np.zeros((1, 2)))


@pytest.mark.filterwarnings("ignore")
def test_dynamic_int8_is_a_little_way_from_its_original_at_any_batch_size():
    net = nn.Sequential(nn.Linear(3, 32), nn.Tanh(), nn.Linear(32, 2))
    small = torch.ao.quantization.quantize_dynamic(net, {nn.Linear})
    a, b = (flow(lambda x, t, it=it: normal(1.0)(x, t) + it(torch.cat([x, t[:, None]], 1))) for it in (net, small))
    one, other = (sb.distance(a, b, 8, steps=64, batch_size=size) for size in (3, 8))
    assert 0 < one.kl_paths.mean < 0.01 and "one row at a time" in " ".join(one.notes)
    assert_allclose(one.kl_paths, other.kl_paths, rtol=0.02)
    assert np.isfinite(sb.sample(b, 2, steps=32).x).all()


def test_the_manuals_example_runs_on_a_small_pipeline(monkeypatch, capsys):
    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"], "block_out_channels": [8]}
    small = DDPMPipeline(UNet2DModel(4, layers_per_block=1, norm_num_groups=2, **blocks), DDPMScheduler())
    monkeypatch.setattr(DDPMPipeline, "from_pretrained", lambda name: small)
    example = Path(__file__).parents[1] / "examples/quantised.py"
    runpy.run_path(str(example))
    assert "the SDE samplers are at most" in capsys.readouterr().out
    assert example.read_text() in (Path(__file__).parents[3] / "docs/distance.md").read_text()
