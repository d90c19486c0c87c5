"""Conditional models of scorebound's own, and `compare`, `classify` and `outliers` for every kind of model."""

import pathlib

import diffusers
import gaussian
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

import scorebound as sb

CLASSES = pathlib.Path(__file__).parents[3] / "datasets/three-classes.toml"
SMALL = "[network]\nchannels = [8, 8]\ngroups = 2\n[output]\nvalid_samples = 2\ngrid_samples = 0"


def test_a_function_classifies_by_bayes_rule():
    shifts = {"low": [-0.5, 0.0, 0.0], "high": [0.5, 0.0, 0.5]}
    labels = np.arange(200) % 2
    x = gaussian.draw(200) + np.array(list(shifts.values()))[labels]
    result = sb.classify(gaussian.model(), x, classes=shifts, labels=np.array(list(shifts))[labels])
    low, high = (gaussian.log_density(x - shift) for shift in shifts.values())
    assert np.abs(result.per_sample["p_high"] - 1 / (1 + np.exp(low - high))).mean() < 0.015
    assert abs(result.accuracy.mean - ((high > low) == labels).mean()) <= 0.015
    assert result.classes == ["low", "high"] and set(result.to_pandas()["predicted"]) == {"low", "high"}


def test_functions_and_results_compare():
    x, poor = gaussian.draw(100), gaussian.model(gaussian.function(score_scale=0.7))
    result = sb.compare(gaussian.model(), poor, x, steps=64, out="both")
    first, second = (sb.load_result(f"both/{name}") for name in "ab")
    assert result.verdict == "a" and sb.compare(second, "both/a").verdict == "b"
    assert_allclose(result.per_sample["elbo_difference"], first.per_sample["elbo"] - second.per_sample["elbo"])
    with pytest.raises(sb.Error, match="other items"):
        sb.compare(first, sb.likelihood(poor, x + 1, steps=64))


def test_outliers_join_back_to_their_frame():
    rows = gaussian.draw(20, seed=1)
    rows[7] += 4
    frame = pd.DataFrame(rows, index=[f"row {at}" for at in range(20)])
    table = sb.outliers(gaussian.model(), frame, gaussian.draw(99)).to_pandas()
    assert table["score"].idxmax() == "row 7" and table["p_value"]["row 7"] == 0.01


def test_a_loaded_model_takes_classes_by_name():
    model, x = sb.load(CLASSES), np.array([[1.0, 0.0], [1.0, 0.0]])
    assert list(model.classes) == ["left", "right", "poles"]
    for given in ({"condition": ["right", "left"]}, {"labels": ["right", "left"]}):
        scores = sb.likelihood(model, x, **given).per_sample["log_p_ode"]
        assert_allclose(scores, [-np.log(0.6 * np.pi), -np.log(2 * np.pi * 0.15**0.5) - 4 / 0.6], atol=0.03)
    assert set(sb.sample(model, 4, class_="poles", guidance=2).per_sample["class"]) == {"poles"}
    assert "class" not in sb.sample(model, 4, unconditional=True).per_sample
    with pytest.raises(sb.InputError, match="no class `up`"):
        sb.bounds(model, condition="up")


def test_labels_and_given_values_may_be_columns_or_arrays():
    x = gaussian.draw(200)
    frame = pd.DataFrame(x, columns=list("abc")).assign(kind=np.arange(200) % 3)
    by_name, by_value = sb.train(frame, labels="kind", steps=5), sb.train(x, labels=torch.arange(200) % 3, steps=5)
    assert by_name.training["loss"] == by_value.training["loss"] and list(by_value.classes) == ["0", "1", "2"]
    assert sb.classify(by_name, frame[:4], draws=8).to_pandas()["label"].tolist() == ["0", "1", "2", "0"]

    by_name, by_value = (
        sb.train(frame, given=["a", "b"], drop=["kind"], steps=5),
        sb.train(x[:, 2], given=x[:, :2], steps=5),
    )
    scores = [
        sb.likelihood(by_name, frame[:4], steps=32),
        sb.likelihood(by_name, x[:4, 2:], condition=frame[["b", "a"]][:4], steps=32),
        sb.likelihood(by_value, x[:4, 2:], condition=x[:4, :2], steps=32),
    ]
    assert scores[0].elbo == scores[1].elbo == scores[2].elbo
    with pytest.raises(sb.InputError, match="2 numbers"):
        sb.sample(by_value, condition=[1.0, 2.0, 3.0])


@pytest.mark.parametrize("prediction", ["v", "flow", "edm"])
def test_diffusers_computes_what_an_exported_conditional_unet_does(prediction):
    model = sb.train("digits", labels="auto", prediction=prediction, steps=30, recipe=SMALL)
    sb.export(model, "out")
    pipeline, ends = diffusers.DDPMPipeline.from_pretrained("out"), {"lambda_min": -9, "lambda_max": 9}
    foreign = sb.from_diffusers(pipeline.unet, pipeline.scheduler, unconditional=[10])
    native, other = (sb.bounds(it, 2, steps=32, condition=[3, 8], guidance=2, **ends) for it in (model, foreign))
    for key in ("r0", "elbo", "log_p_ode"):
        assert_allclose(other.per_sample[key], native.per_sample[key], atol=0.05)
