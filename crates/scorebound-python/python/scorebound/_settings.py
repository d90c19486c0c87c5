"""The keywords that only Python has. Those that are flags too are in `_keywords`."""

from collections.abc import Collection, Mapping
from os import PathLike
from typing import Any, TypedDict

Path = str | PathLike[str]


def check_keywords(given: Mapping[str, Any], known: Collection[str]) -> None:
    for name in sorted(given.keys() - set(known)):
        raise TypeError(f"unexpected keyword argument '{name}'")


class FunctionSettings(TypedDict, total=False):
    name: str
    """The name that results give the model."""
    levels: int
    """For quantised data, such as 256 for 8-bit pixels. Data is then given as levels, and results have bits/dim."""
    level_range: tuple[int, int]
    """The x of the lowest and the highest level: (-1, 1), which is the default, or (0, 1)."""
    mean: Any
    """With `std`, for a model of (data − mean)/std. Data, samples and densities are then in the data's units. With
    `levels` they normalise pixels that span the `level_range`, as in torchvision, and samples stay normalised."""
    std: Any
    latent: bool
    """Whether x is an autoencoder's latent. Results then say so, and have no bits/dim."""
    unconditional: Any
    """The empty condition, as one row. Without it, guidance calls the model with no condition."""
    check_convention: bool
    """Whether a job stops if its data fits another `process` or `prediction` far better. The default is True."""


class CommonKeywords(TypedDict, total=False):
    threads: int
    """CPU threads. The default is all cores."""
    progress: bool
    """Whether to show progress. The default is to do so in a terminal and in a notebook."""


class LogProbSettings(CommonKeywords, total=False):
    accuracy: float
    """The error in nats that a log-density may have. The default is 0.001 for `log_prob`, and 0.01 for `reweight`."""
    max_calls: int
    """The most evaluations of the ODE for one point. The default is 2,000."""
    guidance: float
    """The weight of classifier-free guidance. The default, 1, is none."""
    unconditional: bool
    """Use a conditional model's density without a condition."""
    lambda_min: float
    lambda_max: float
    batch_size: int
    """The points in one call of the model. No result depends on it."""
    seed: int
    """That of any random numbers. Without it, `reweight` draws new samples in each call."""


class ReweightSettings(LogProbSettings, total=False):
    out: Path
    """Save the result in this folder."""
    overwrite: bool
    """Replace a different result there."""


class ConditionKeyword(TypedDict, total=False):
    condition: Any
    """An array, or a dict or tuple of arrays, whose first axis counts conditions: one for all rows, or one for each
    item of the data. A model's own samples take them in turn. For a model from `load` or `train` they are classes,
    or rows of its given columns."""


class ValidLabelsKeyword(TypedDict, total=False):
    valid_labels: Any
    """One label for each item of an array of `valid_data`."""
