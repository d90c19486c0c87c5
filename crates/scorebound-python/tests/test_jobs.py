"""The jobs, their data and their results, beside the command line of the same package."""

import json
import pickle
import re
import runpy
import subprocess
import sysconfig
from pathlib import Path

import gaussian
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import scorebound as sb
from scorebound import _keywords

CRATE = Path(__file__).parents[1]
ROOT = CRATE.parents[1]
TINY = "[network]\nchannels = [8, 8]\ngroups = 2"
QUICK = {"samples": 6, "steps": 32}


def program(words, status=0):
    call = [Path(sysconfig.get_path("scripts"), "scorebound"), *words.split()]
    done = subprocess.run(call, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


@pytest.fixture
def frame():
    table = pd.DataFrame(gaussian.draw(60) * [10, 1, 0.1], columns=["Mass", "age", "dose"], index=range(700, 100, -10))
    return table.assign(ward="=A1", number=2**60 + np.arange(60))


def test_results_are_the_command_lines(frame):
    model = sb.train(frame, drop="ward", id="number", steps=20, out="run")
    assert model.columns == ["Mass", "age", "dose"] and model.training["steps"] == 20
    for words, result in [
        ("eval run --bounds --samples 6 --steps 128 --seed 3", sb.bounds(model, 6, steps=128, seed=3)),
        ("sample run --samples 6 --steps 32 --threshold 2,0", sb.sample("run", threshold=[2, 0], seed=0, **QUICK)),
        ("modes run --from 1,0,0 --lambda 8", sb.modes(model, [1, 0, 0], 8)),
    ]:
        printed = json.loads(program(f"{words} --json --out theirs --overwrite"))
        result.save("ours", overwrite=True)
        assert all(hasattr(result, key) for key in printed)
        assert files("ours").keys() == files("theirs").keys()
        # A warning names a setting as a keyword in Python, and as a flag on the command line.
        assert files("ours")["result.json"] == files("theirs")["result.json"].replace(b"--steps", b"`steps`")
        assert str(sb.load_result("theirs")).replace("--steps", "`steps`") == str(result)
        assert str(pickle.loads(pickle.dumps(result))) == str(result)
    with pytest.raises(sb.Error, match="`overwrite`"):
        sb.bounds(model, **QUICK).save("ours")
    program("eval nothing --bounds", 1)
    program("eval run", 2)


def test_every_flag_is_a_keyword(frame):
    of_terminal = {"help", "json", "verbose", "dashboard"}
    common = {*of_terminal, "data", "samples", "bounds", "guidance", *_keywords.LoadSettings.__annotations__}
    for command, *known in [
        ("eval", _keywords.LikelihoodSettings, _keywords.BoundsSettings),
        ("distance", _keywords.DistanceSettings),
        ("sample", _keywords.SampleSettings),
        ("landscape", _keywords.LandscapeSettings),
        ("schedule bound", _keywords.ScheduleBoundSettings),
        ("train", _keywords.TrainSettings),
        ("quality", _keywords.QualitySettings),
    ]:
        flags = re.findall(r"^ +(?:-\w, )?--([a-z-]+)", program(f"{command} --help"), re.MULTILINE)
        keywords = {name.rstrip("_") for job in known for name in job.__annotations__}
        assert len(flags) > 15 and {flag.replace("-", "_") for flag in flags} - common <= keywords, command


def test_the_extension_takes_every_keyword():
    model = sb.train(gaussian.draw(40), steps=1)
    for known, job in [
        (_keywords.LikelihoodSettings, lambda **it: sb.likelihood(model, gaussian.draw(1), **it)),
        (_keywords.SampleSettings, lambda **it: sb.sample(model, **it)),
        (_keywords.LandscapeSettings, lambda **it: sb.landscape(model, **it)),
        (_keywords.ScheduleBoundSettings, lambda **it: sb.schedule("bound", model, **it)),
        (_keywords.TrainSettings, lambda **it: sb.train(gaussian.draw(40), **it)),
    ]:
        for name in known.__annotations__.keys() - {"progress", "out"}:
            # One that it did not know would be a TypeError.
            with pytest.raises(sb.Error):
                job(**{name: object(), "out": f"{__file__}/no folder"})


def test_a_frames_scores_join_back(frame):
    model = sb.train(frame[["Mass", "age", "dose"]], steps=20)
    expected = sb.likelihood(model, frame[model.columns].to_numpy(), steps=32).per_sample["elbo"]
    shuffled = frame.sample(frac=1, random_state=0).rename(columns=str.upper).iloc[:, ::-1]
    scores = sb.likelihood(model, shuffled, steps=32)
    assert_array_equal(frame.join(scores.to_pandas())["elbo"], expected)
    scores.save("scores")
    assert_array_equal(frame.join(sb.load_result("scores").to_pandas())["elbo"], expected)
    held_out = frame.join(sb.likelihood(model, frame, split="test", steps=32).to_pandas())["elbo"]
    assert held_out.count() == 6
    assert_array_equal(held_out.dropna(), expected[held_out.notna()])
    assert sb.likelihood(model, shuffled.loc[690], steps=32).elbo.mean == expected[1]
    assert sb.likelihood(model, frame, id="number", steps=32).per_sample["name"][1] == str(2**60 + 1)
    assert sb.likelihood(model, frame, id="ward", limit=1, steps=32).per_sample["name"][0] == "=A1"
    assert list(sb.sample(model, **QUICK).to_pandas())[-3:] == model.columns

    frame.loc[650, "age"] = np.inf
    with pytest.raises(sb.InputError, match=r"row 650, column 2 \(`age`\)"):
        sb.likelihood(model, frame)
    frame.loc[650, "age"] = None
    assert [kind for _, kind, *_ in sb.train(frame, steps=2).schema] == ["number"] * 3 + ["constant", "ID"]


def test_a_trained_model_learns_its_data():
    model, x = sb.train(torch.tensor(gaussian.draw(2000)), steps=200), gaussian.draw(200, seed=1)
    assert abs(sb.likelihood(model, x, steps=128).log_p_ode.mean - gaussian.log_density(x).mean()) < 0.05
    assert_allclose(sb.sample(model, 1000, steps=128).x.var(0), gaussian.VARIANCE, rtol=0.2)


def test_images_score_the_same_in_any_layout_or_file():
    pixels = np.random.default_rng(0).integers(0, 256, (12, 4, 4, 3), np.uint8)
    model = sb.train(pixels, steps=2, recipe=TINY)
    assert model.shape == (3, 4, 4) and model.levels == 256
    np.save("pixels.npy", pixels[:2])
    layouts = [pixels[:2], torch.tensor(pixels[:2]).permute(0, 3, 1, 2), pixels[:2].astype(int), "pixels.npy"]
    scores = [sb.likelihood(model, data, steps=32).per_sample["bits_per_dim_ode"] for data in layouts]
    assert all((other == scores[0]).all() for other in scores)
    assert sb.likelihood(model, pixels[1], steps=32).bits_per_dim_ode.mean == pytest.approx(scores[0][1])


def test_shards_of_a_python_model_merge_and_others_do_not():
    def job(function, shift=0.0, **more):
        return function(gaussian.model(), condition=np.eye(3) + shift, **QUICK, **more)

    for function in (sb.bounds, sb.sample):
        merged = sb.merge(job(function, shard="2/2"), job(function, shard="1/2"))
        assert_allclose(merged.to_pandas(), job(function, seed=0).to_pandas(), atol=1e-4)
    with pytest.raises(sb.Error, match="model"):
        sb.merge(job(sb.bounds, shard="1/2"), job(sb.bounds, 1e-6, shard="2/2"))


def test_a_saved_result_is_not_taken_for_that_of_a_slightly_other_function():
    def job(weights):
        exact = gaussian.function(xp=jnp)
        model = sb.from_jax(lambda x, t: exact(x, t) + weights, shape=3, prediction="epsilon", process=sb.VP())
        return sb.bounds(model, out="saved", **QUICK)

    assert job(jnp.zeros(3)).r0 == job(jnp.zeros(3)).r0
    with pytest.raises(sb.Error, match="differs in model"):
        job(jnp.full(3, 1e-6))


def test_the_other_commands(tmp_path):
    mixture = ROOT / "datasets/two-peaks.toml"
    bounds = sb.demo("demo", steps=1, samples=2)
    model = sb.train("digits", steps=2, recipe=TINY, out="run")
    results = [
        sb.eval(mixture, bounds=True, **QUICK),
        sb.schedule("bound", mixture, steps=20, schedule="cosine"),
        sb.schedule("tune", mixture, steps=5, samples=8),
        sb.landscape(gaussian.model(name="<b>mine"), threshold=2, **QUICK),
    ]
    assert [result.kind for result in results] == ["bounds", "schedule-bound", "schedule-tune", "landscape"]
    page = sb.report(model, bounds["elbo"], *results, out="page.html").read_text()
    assert page.count("<h2>") == 7 and "&lt;b&gt;mine" in page and "<b>mine" not in results[3]._repr_html_()
    assert sb.devices()["devices"][0]["backend"] == "cpu"


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda model: sb.bounds(model, stesp=3), TypeError, "stesp"),
        (lambda model: sb.bounds(model, steps=-1), sb.InputError, "`steps` must be a whole number"),
        (lambda model: sb.bounds(model, samples=0), sb.InputError, "`samples` must be 1"),
        (lambda model: sb.bounds(model, scheme="heun"), sb.InputError, "one of .*euler"),
        (lambda model: sb.bounds(model, guidance=2), sb.InputError, "only goes with a `condition`"),
        (lambda model: sb.bounds(model, lambda_min=-20), sb.InputError, "outside"),
        (lambda model: sb.bounds(model, condition=[[np.nan] * 3]), sb.InputError, "NaN"),
        (lambda model: sb.bounds(gaussian.function()), TypeError, "from_torch"),
        (lambda model: sb.bounds(ROOT / "datasets/two-peaks.toml", condition=1), sb.InputError, "takes no"),
        (lambda model: sb.likelihood(model, np.zeros((5, 4))), sb.InputError, r"\(5, 4\).*\(3,\)"),
        (lambda model: sb.likelihood(model, [[0, np.nan, 0]]), sb.InputError, "NaN"),
        (lambda model: sb.likelihood(model, np.zeros((0, 3))), sb.InputError, r"\(0, 3\)"),
        (lambda model: sb.likelihood(model, np.zeros((2, 3), np.uint8)), sb.InputError, "levels=256"),
        (lambda model: sb.likelihood(model, np.eye(3), condition=np.eye(3)[:2]), sb.InputError, "one for each"),
        (lambda model: sb.from_torch(abs, shape=3, prediction="flow", process=sb.VP()), sb.InputError, "data_at"),
        (lambda model: sb.VP(lambda_min=-20), sb.InputError, "outside this process"),
        (lambda model: sb.Discrete([0.1, 2]), sb.InputError, "between 0 and 1"),
        (lambda model: sb.load("nothing"), sb.Error, "does not exist"),
    ],
)
def test_a_wrong_call_names_its_cause(call, error, cause):
    with pytest.raises(error, match=cause):
        call(gaussian.model())


@pytest.mark.filterwarnings("error")
def test_the_manuals_example(capsys):
    example = CRATE / "examples/conditional_flow.py"
    assert example.read_text() in (ROOT / "docs/python.md").read_text()
    model = runpy.run_path(str(example))["model"]
    result = sb.bounds(model, 512, condition=[0, 1])
    assert capsys.readouterr().out == f"{result}\n"
    # Each class is a Gaussian of variance 1/4 in two dimensions.
    assert abs(result.log_p_ode.mean + np.log(2 * np.pi * np.e / 4)) < 0.3
    # The bounds loosen as the range grows.
    shorter = sb.bounds(model, 512, condition=[0, 1], lambda_max=10)
    assert result.kl_lower.mean < result.kl_upper.mean and shorter.kl_lower.mean < shorter.kl_upper.mean < 1
