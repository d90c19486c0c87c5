"""Modules that need care: PyTorch alone runs these, so they also run on its oldest supported version."""

import gaussian
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.utils.checkpoint import checkpoint

import scorebound as sb


class Once(torch.autograd.Function):
    """A checkpoint that forgets its input in the backward pass, as that of guided-diffusion does."""

    @staticmethod
    def forward(context, block, x):
        context.block, context.x = block, x
        return block(x)

    @staticmethod
    def backward(context, direction):
        x = context.x.detach().requires_grad_()
        del context.x
        with torch.enable_grad():
            return None, torch.autograd.grad(context.block(x), x, direction)[0]


class Reversible(torch.autograd.Function):
    """Its backward pass changes what it kept, so a second one is silently wrong."""

    @staticmethod
    def forward(context, block, x):
        context.block, context.x = block, x.clone()
        return block(x)

    @staticmethod
    def backward(context, direction):
        x, context.x = context.x.detach().requires_grad_(), context.x + 1
        with torch.enable_grad():
            return None, torch.autograd.grad(context.block(x), x, direction)[0]


def around(run, block):
    return gaussian.model(lambda x, t: gaussian.function()(x, t) + (t * (1 - t) ** 4)[:, None] * run(block, x))


@pytest.mark.filterwarnings("ignore:None of the inputs")
@pytest.mark.parametrize("run", [Once.apply, Reversible.apply, lambda *given: checkpoint(*given, use_reentrant=True)])
@pytest.mark.parametrize("count", [2, 200])
def test_blocks_that_allow_one_backward_pass(run, count):
    block, x = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 3)), gaussian.draw(count)
    found, expected = (around(it, block).log_prob(x) for it in (run, lambda block, x: block(x)))
    assert_allclose(found, expected, atol=2e-3)
    assert all(weight.grad is None and weight.requires_grad for weight in block.parameters())


def test_tf32_and_cudnn_are_off_for_the_job_alone():
    def switches():
        return torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32, torch.backends.cudnn.enabled

    def run(block, x):
        output = block(x[:, None])[0][:, 0]
        seen.add(switches())
        return output

    seen = set()
    torch.set_float32_matmul_precision("medium")
    try:
        around(run, nn.GRU(3, 3, batch_first=True)).log_prob(gaussian.draw(2))
        assert seen == {("highest", False, False)} and switches() == ("medium", True, True)
    finally:
        torch.set_float32_matmul_precision("highest")


def test_only_a_model_in_training_mode_has_that_note():
    layers = nn.Sequential(nn.Linear(3, 3), nn.Dropout(), nn.Tanh())
    for is_training in (True, False):
        model = around(lambda block, x: block[2:](block[:2](x)), layers.train(is_training))
        assert any("training mode" in note for note in sb.sample(model, 2, steps=32).notes) == is_training


def test_a_network_that_ignores_its_mode_has_no_such_note():
    model = around(lambda block, x: block(x), nn.Sequential(nn.Linear(3, 3), nn.Tanh()).train())
    assert not any("training mode" in note for note in sb.sample(model, 2, steps=32).notes)


def test_a_table_of_timesteps_must_be_interpolated_and_the_error_says_so():
    table, process = nn.Embedding(1000, 2), sb.Discrete(np.linspace(1e-4, 0.02, 1000))

    def draw(embed):
        model = sb.from_torch(lambda x, t: x + 1e-3 * embed(t), shape=(2,), prediction="epsilon", process=process)
        return sb.sample(model, 2, steps=32)

    with pytest.raises(RuntimeError, match="blend the rows"):
        draw(table)
    assert np.isfinite(
        draw(lambda t: torch.lerp(table(t.floor().long()), table(t.ceil().long()), t.frac()[:, None])).x
    ).all()


def test_nan_may_pad_a_condition():
    model, padded = (
        gaussian.endless(lambda x, t, c: gaussian.function("edm")(x, t, c.nanmean(1, True))),
        [[1.0, np.nan]],
    )
    assert_allclose(model.log_prob(gaussian.draw(2), padded), gaussian.log_density(gaussian.draw(2) - 1), atol=2e-3)
    with pytest.raises(sb.InputError, match="condition 1 holds NaN"):
        model.log_prob(gaussian.draw(2), [[1.0, 2.0], [np.nan, np.nan]])


def test_the_gradient_reaches_autograd():
    x = torch.tensor(gaussian.draw(4), requires_grad=True)
    gaussian.endless().log_prob(x).sum().backward()
    assert_allclose(x.grad, (gaussian.MEAN - x.detach().numpy()) / gaussian.VARIANCE, atol=0.01)
