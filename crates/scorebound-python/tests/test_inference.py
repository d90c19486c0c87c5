"""Weights, calibration, and fresh samples."""

import pathlib
import pickle
import runpy

import gaussian
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import scorebound as sb


@pytest.mark.filterwarnings("error")
def test_weights_give_the_evidence_and_the_target_of_a_half_space():
    def log_target(x):
        assert isinstance(x, torch.Tensor)
        return torch.where(x[:, 2] > 0, torch.tensor(3 + gaussian.log_density(x.numpy(), gaussian.MEAN + 0.2)), -np.inf)

    result = sb.reweight(gaussian.model(), log_target, seed=0, out="weighted")
    truth = 3 + torch.special.log_ndtr(torch.tensor(0.2 / 0.6**0.5)).item()
    assert abs(result.log_evidence.mean - truth) < 3 * result.log_evidence.stderr < 0.12
    assert result.pareto_k < 0.5 and 500 < result.effective_samples < 1024 and "log evidence is" in result.conclusion
    assert result.x.shape == result.draws.shape == (2048, 3) and (result.draws[:, 2] > 0).all()
    assert_allclose([result.weights @ result.x[:, 0], result.draws[:, 0].mean()], 0.7, atol=0.05)
    for copy in (sb.load_result("weighted"), pickle.loads(pickle.dumps(result))):
        assert (copy.draws == result.draws).all() and (copy.to_pandas()["log_target"] == -np.inf).sum() > 900
    assert "Pareto" in sb.report(result).read_text()


def test_weights_that_cannot_be_trusted_say_so():
    model = gaussian.model()
    with pytest.warns(sb.ScoreboundWarning, match="cannot be trusted"):
        result = sb.reweight(model, lambda x: gaussian.log_density(x.numpy(), 0, 20), seed=0)
    assert result.pareto_k > 0.7 and "too far from the target" in result.conclusion
    for target, cause in [
        (lambda x: x[:, 0] - np.inf, "−∞ at all 8"),
        (lambda x: x[:, 0].log(), "NaN at sample"),
        (lambda x: x.sum(), "one number for each"),
    ]:
        with pytest.raises(sb.InputError, match=cause):
            sb.reweight(model, target, 8, seed=1)
    with pytest.raises(ZeroDivisionError):
        sb.reweight(model, lambda x: 1 / 0, 8)
    with pytest.raises(sb.InputError, match="exactly one"):
        sb.reweight(model, lambda x: x[:, 0], 8, condition=np.eye(3))


def posterior(width, weight=0.8):
    """θ is N(0, 1) and x is N(θ, ½²), so the posterior is N(0.8·x, 0.2). This one's is `width` times as wide."""

    def denoise(u, sigma, x):
        variance = 0.2 * width**2
        return weight * x + (u - weight * x) * variance / (variance + sigma[:, None] ** 2)

    return sb.from_torch(denoise, shape=(2,), prediction="sample", process=sb.EDM())


def test_calibration_tells_a_right_posterior_from_a_narrow_one_and_from_the_prior():
    theta, noise = np.random.default_rng(0).normal(size=(2, 300, 2))
    pairs = {"data": theta, "condition": theta + 0.5 * noise, "batch_size": 8192}
    right, narrow = (sb.calibrate(posterior(width), **pairs) for width in (1, 0.8))
    assert right.verdict == "calibrated" and right.p_value > 0.05 and not right.warnings
    assert right.coverage_bands["0.9"]["low"] <= right.coverage["0.9"].mean <= right.coverage_bands["0.9"]["high"]
    # The information is log 5, and the regions of the narrow one hold 1 − 0.1^0.64.
    assert np.log(5) - 0.3 < right.information.mean < np.log(5) + 0.1
    assert narrow.verdict == "too-narrow" and abs(narrow.coverage["0.9"].mean - 0.771) < 0.06
    assert "overconfident" in str(narrow) and narrow._repr_html_().count("<img") == 2
    with pytest.warns(sb.ScoreboundWarning, match="no use of its condition"):
        prior = sb.calibrate(posterior(5**0.5, 0), **pairs)
    assert prior.verdict == "calibrated" and abs(prior.information.mean) < 1e-3


def test_samples_are_new_without_a_seed_and_name_their_condition():
    model, settings = gaussian.model(), {"steps": 32, "condition": [[0.0], [100.0], [200.0]]}
    first, second = (sb.sample(model, 7, **settings) for _ in range(2))
    assert first.seed != second.seed and (first.x != second.x).all()
    assert (sb.sample(model, 7, seed=first.seed, **settings).x == first.x).all()
    assert first.per_sample["condition"].tolist() == (first.x[:, 2] / 100).round().tolist() == [0, 1, 2, 0, 1, 2, 0]
    saved, resumed, other = (sb.sample(model, 7, out=out, **settings) for out in ("a", "a", "b"))
    assert saved.seed == resumed.seed != other.seed
    shards = [sb.sample(model, 7, shard=f"{part}/2", out=f"shard-{part}", **settings) for part in (1, 2)]
    assert sb.merge(*shards).samples == 7


@pytest.mark.filterwarnings("error::scorebound.ScoreboundWarning")
def test_the_example_goes_from_a_simulator_to_a_posterior():
    names = runpy.run_path(str(pathlib.Path(__file__).parents[1] / "examples/two_moons.py"))
    evidence, draws = names["posterior"].log_evidence, names["posterior"].draws
    assert abs(evidence.mean - np.log(0.5)) < 3 * evidence.stderr < 0.1
    assert 0.4 < (draws.sum(1) > 0).mean() < 0.6
    calibration = names["calibration"]
    assert calibration.verdict in ("calibrated", "too-wide") and calibration.information.mean > 3
    assert all(-0.03 < share.mean - float(level) < 0.09 for level, share in calibration.coverage.items())
