# Generated from the jobs' settings by `SCOREBOUND_REGENERATE=1 cargo test --release --test cli generated`.
# fmt: off
# ruff: noqa: E501, RUF002
"""A function for each job."""

import pathlib
from collections.abc import Sequence
from typing import Any, Unpack, cast

from . import _keywords, _results
from ._models import Model
from ._run import run
from ._settings import Path

__all__ = ["bounds", "calibrate", "classify", "compare", "demo", "distance", "export", "landscape", "likelihood", "merge", "modes", "outliers", "predict", "quality", "report", "sample", "schedule_bound", "schedule_tune", "train"]


def demo(out: Path | None = None, **settings: Unpack[_keywords.DemoSettings]) -> dict[str, _results.Result]:
    """Train two small models on the built-in digits, one for likelihood and one for quality, and compare their bounds.

    `out`: Where the two runs and the report go. A demo that is there is continued. The default is checkpoints/demo.
    """
    return cast(dict[str, _results.Result], run("demo", [], settings, out=out))


def train(data: Any = None, **settings: Unpack[_keywords.TrainSettings]) -> Model:
    """Train a U-Net on images or an MLP on rows. A setting overrides the recipe's, and what neither sets is chosen to suit the data.

    `data`: The data: `digits`, a mixture file, a folder of images, IDX, CIFAR-10 batches, .npy, .npz, Parquet, CSV or .xlsx.
    """
    return cast(Model, run("train", [], settings, data=data))


def bounds(model: Model | Path, samples: int | None = None, **settings: Unpack[_keywords.BoundsSettings]) -> _results.Bounds:
    """Say how far apart a model's two samplers are. It bounds the KL between the SDE and the ODE, from r₀, the ELBO and the ODE's likelihood of the model's own samples.

    `model`: A run folder, a diffusers folder, hf:OWNER/NAME, or a mixture file.
    `samples`: How many samples the bounds are from. The default is 1,024, 256, 64 or 32, by dimension. For data, use `limit`.
    """
    return cast(_results.Bounds, run("bounds", [model], settings, samples=samples))


def likelihood(model: Model | Path, data: Any, **settings: Unpack[_keywords.LikelihoodSettings]) -> _results.Likelihood:
    """Say how likely data is under a model. It gives the ODE's log-likelihood and the ELBO.

    `model`: A run folder, a diffusers folder, hf:OWNER/NAME, or a mixture file.
    `data`: The data to score: `digits`, a mixture file, an image or a folder of them, IDX, CIFAR-10 batches, .npy, .npz, Parquet, CSV or .xlsx.
    """
    return cast(_results.Likelihood, run("likelihood", [model], settings, data=data))


def sample(model: Model | Path, samples: int | None = None, **settings: Unpack[_keywords.SampleSettings]) -> _results.Samples:
    """Draw samples, each with its log-density.

    `model`: A run folder, a diffusers folder, hf:OWNER/NAME, or a mixture file.
    `samples`: How many, for each threshold. The default is 16, 4 with `from_`, or one for each of several rows of `given_data`.
    """
    return cast(_results.Samples, run("sample", [model], settings, samples=samples))


def compare(a: Model | _results.Result | Path, b: Model | _results.Result | Path, /, data: Any = None, **settings: Unpack[_keywords.CompareSettings]) -> _results.Comparison:
    """Say which of two models gives data the higher likelihood. Both score the same items with the same noise, over one range of λ, so the error of their difference is far smaller than that of either.

    `a`: A model; or without `data`, a saved result of scoring data.
    `b`: The other one. The result is A minus B.
    `data`: The data that both models score. Without it, two saved results are compared.
    """
    return cast(_results.Comparison, run("compare", [a, b], settings, data=data))


def distance(a: Model | Path, b: Model | Path, samples: int | None = None, **settings: Unpack[_keywords.DistanceSettings]) -> _results.Distance:
    """Measure how far model B is from model A, as the KL between their samplers. It tells how much quantising, fine-tuning, pruning, further training or guidance has changed a model, and needs no data.

    `a`: The model whose samples are taken, such as the original.
    `b`: The other model, of the same shape. The result is KL(A ‖ B).
    `samples`: How many of A's samples the distance is from. The default is 1,024, 256, 64 or 32, by dimension.
    """
    return cast(_results.Distance, run("distance", [a, b], settings, samples=samples))


def predict(model: Model | Path, data: Any, target: Sequence[str | int] | None = None, **settings: Unpack[_keywords.PredictSettings]) -> _results.Predictions:
    """Predict any columns of a table from the rest, with intervals or probabilities, or fill in its empty cells.

    `model`: A run folder, a diffusers folder, hf:OWNER/NAME, or a mixture file.
    `data`: The rows. They may have gaps, and lack any of the model's columns.
    `target`: The columns to predict. Their cells are hidden from the model, and show its error. The default is the empty cells.
    """
    return cast(_results.Predictions, run("predict", [model], settings, data=data, target=target))


def calibrate(model: Model | Path, data: Any, **settings: Unpack[_keywords.CalibrateSettings]) -> _results.Calibration:
    """Check that a conditional model's credible regions hold the truth as often as they claim, on held-out pairs of a truth and its condition.

    `model`: A run folder, a diffusers folder, hf:OWNER/NAME, or a mixture file.
    `data`: The pairs, which the model was not trained on. The first 1,000 are used, unless `limit` says otherwise.
    """
    return cast(_results.Calibration, run("calibrate", [model], settings, data=data))


def classify(model: Model | Path, data: Any, **settings: Unpack[_keywords.ClassifySettings]) -> _results.Classification:
    """Give each item its class probabilities, by Bayes' rule on a class-conditional model's ELBOs. The model of a table predicts its column of labels.

    `model`: A run folder, a diffusers folder, hf:OWNER/NAME, or a mixture file.
    `data`: The items to classify. With labels, the result has the accuracy and the calibration.
    """
    return cast(_results.Classification, run("classify", [model], settings, data=data))


def outliers(model: Any = None, data: Any = None, reference: Any = None, **settings: Unpack[_keywords.OutliersSettings]) -> _results.Outliers:
    """Rank items by how odd they are, each with a p-value against ordinary items. A table needs neither a model nor a reference, and each of its rows gets its oddest cell.

    `model`: A run folder, a diffusers folder, hf:OWNER/NAME, or a mixture file.
    `data`: The items to rank.
    `reference`: Ordinary items that the model was not trained on. Of a source with splits, its test split is used. Without a model, they are what is learnt from.
    """
    return cast(_results.Outliers, run("outliers", [model], settings, data=data, reference=reference))


def quality(model: Any, data: Any, samples: int | None = None, **settings: Unpack[_keywords.QualitySettings]) -> _results.Quality:
    """Measure how near a model's samples, or any items, are to reference data, and find each one's nearest training item.

    `model`: A model to draw from; or data, or saved samples. An array of pictures holds levels from 0 to 255.
    `data`: The reference. 1,024 items from all over it are used, unless `limit` says otherwise.
    `samples`: How many samples are drawn, or taken from all over a source. The default is 512.
    """
    return cast(_results.Quality, run("quality", [model], settings, data=data, samples=samples))


def modes(model: Model | Path, from_: float | Sequence[float], lambda_: float, **settings: Unpack[_keywords.ModesSettings]) -> _results.Result:
    """Follow the mode of the denoising density from a noisy point.

    `model`: A run folder, a diffusers folder, hf:OWNER/NAME, or a mixture file.
    `from_`: The noisy point: in x, or in the data's own units if training standardised them.
    `lambda_`: The point's λ.
    """
    return cast(_results.Result, run("modes", [model], settings, from_=from_, lambda_=lambda_))


def landscape(model: Model | Path, data: Any = None, **settings: Unpack[_keywords.LandscapeSettings]) -> _results.Result:
    """Explore where a model's density is high. These are the experiments of Karczewski et al.

    `model`: A run folder, a diffusers folder, hf:OWNER/NAME, or a mixture file.
    `data`: The images to blur. The default is the model's own samples.
    """
    return cast(_results.Result, run("landscape", [model], settings, data=data))


def schedule_bound(model: Model | Path, data: Any = None, **settings: Unpack[_keywords.ScheduleBoundSettings]) -> _results.Result:
    """Bound a sampler's error under a noise schedule. It says where the exponential integrator's error comes from, after Strasman et al.

    `model`: A run folder, a diffusers folder, hf:OWNER/NAME, or a mixture file.
    `data`: The data that the sampler should match. A mixture needs none.
    """
    return cast(_results.Result, run("schedule_bound", [model], settings, data=data))


def schedule_tune(model: Model | Path, data: Any = None, **settings: Unpack[_keywords.ScheduleTuneSettings]) -> _results.Result:
    """Find the noise schedule with the least error. It searches the exponential family of schedules, and free grids.

    `model`: A run folder, a diffusers folder, hf:OWNER/NAME, or a mixture file.
    `data`: The data that the sampler should match. A mixture needs none.
    """
    return cast(_results.Result, run("schedule_tune", [model], settings, data=data))


def export(model: Model | Path, out: Path, **settings: Unpack[_keywords.ExportSettings]) -> pathlib.Path:
    """Write a U-Net as a folder that diffusers' `DDPMPipeline` loads.

    `model`: A run folder, a diffusers folder, hf:OWNER/NAME, or a mixture file.
    `out`: The folder to write.
    """
    return cast(pathlib.Path, run("export", [model], settings, out=out))


def merge(*shards: Model | _results.Result | Path, **settings: Unpack[_keywords.MergeSettings]) -> _results.Result:
    """Join the shards of a job into the result of one run.

    `shards`: The saved result of each shard.
    """
    return cast(_results.Result, run("merge", [*shards], settings))


def report(*parts: Model | _results.Result | Path, **settings: Unpack[_keywords.ReportSettings]) -> pathlib.Path:
    """Turn runs and results into one HTML page that works offline, and their plots into SVG files.

    `parts`: Runs and saved results, or folders that hold them.
    """
    return cast(pathlib.Path, run("report", [*parts], settings))
