"""The keywords of the jobs. Each is the command line's flag, which `scorebound COMMAND --help` describes."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict

Path = str | PathLike[str]


def check_keywords(given: Mapping[str, Any], known: Any) -> None:
    for name in sorted(given.keys() - known.__annotations__.keys()):
        raise TypeError(f"unexpected keyword argument '{name}'")


class FunctionSettings(TypedDict, total=False):
    name: str
    """The name that results give the model."""
    levels: int
    """For quantised data, such as 256 for 8-bit pixels. Data is then given as levels, and results have bits/dim."""
    level_range: tuple[int, int]
    """The x of the lowest and the highest level: (-1, 1), which is the default, or (0, 1)."""
    mean: Any
    """With `std`, for a model of (data − mean)/std. Data, samples and densities are then in the data's units."""
    std: Any
    latent: bool
    """Whether x is an autoencoder's latent. Results then say so, and have no bits/dim."""
    unconditional: Any
    """The empty condition, as one row. Without it, guidance calls the model with no condition."""


class DeviceSettings(TypedDict, total=False):
    backend: Literal["auto", "cpu", "wgpu", "cuda"]
    devices: Sequence[str | int]


class LoadSettings(DeviceSettings, total=False):
    scheduler: Path
    weights: Literal["best", "last"] | int
    null_class: int


class CommonSettings(TypedDict, total=False):
    seed: int
    batch_size: int
    threads: int
    progress: bool
    """Whether to show progress. The default is to do so in a terminal and in a notebook."""


class RangeSettings(CommonSettings, total=False):
    out: Path
    overwrite: bool
    lambda_min: float
    lambda_max: float
    precision: Literal["f32", "tf32", "bf16"]


class ModelSettings(RangeSettings, total=False):
    condition: Any
    """An array, or a dict or tuple of arrays, whose first axis counts conditions: one for all rows, or one for each
    item of the data. A model's own samples take them in turn. For a model from `load` or `train` they are classes,
    or rows of its given columns."""
    class_: str | int
    """One class for all rows."""
    given_data: Path
    unconditional: bool
    guidance: float
    """The weight w of classifier-free guidance, ε̂_∅ + w·(ε̂_c − ε̂_∅). The default, 1, is none."""


class StepSettings(ModelSettings, total=False):
    steps: int
    scheme: Literal["second-order", "euler"]
    probes: int
    accuracy: float
    """The error in nats that the ODE may leave in each log-density."""
    max_calls: int


class ScheduleChoice(TypedDict, total=False):
    schedule: Path
    a: float
    stationary_variance: float
    horizon: float


class TableSettings(TypedDict, total=False):
    columns: Sequence[str]
    drop: Sequence[str]
    id: str
    split: Literal["train", "test", "all"]
    resize: bool
    labels: Any
    """Where the labels are: "auto", a column or a file. Or one for each item."""


class DataSettings(TableSettings, total=False):
    limit: int


class EstimatorSettings(StepSettings, ScheduleChoice, total=False):
    protocol: Literal["default", "paper"]
    elbo: Literal["pointwise", "smoothed", "discrete"]
    elbo_draws: int
    paths: int
    """Forward paths from each point, for `kl_lower_tight` and `kl_upper_tight`, or for `log_p_sde`."""
    ode_steps: int
    ode_solver: Literal["adaptive", "adams-bashforth", "dormand-prince"]
    tolerance: float
    target_stderr: float
    shard: str
    per_sample: Path


class LikelihoodSettings(EstimatorSettings, DataSettings, total=False):
    dequantize: Literal["uniform", "truncated-normal", "none"]
    importance_draws: int
    repeats: int
    forward: bool
    only: Literal["elbo", "ode"]


class ClassifySettings(RangeSettings, DataSettings, total=False):
    classes: Any
    valid_data: Any
    valid_labels: Any
    """One for each item of an array of `valid_data`."""
    draws: int
    cutoff: float
    temperature: float
    shard: str
    per_sample: Path


class OutlierSettings(ModelSettings, DataSettings, total=False):
    score: Literal["profile", "likelihood", "dimension"]
    level: float
    reference_limit: int
    elbo_draws: int
    shard: str
    per_sample: Path


class SamplerSettings(StepSettings, ScheduleChoice, total=False):
    sampler: Literal["sde", "ode", "high-density", "euler-maruyama", "exponential"]
    threshold: float | Sequence[float]
    first_phase: Literal["sde", "ode"]
    density_guidance: float
    guidance_window: tuple[float, float]
    stochasticity: float


class SampleSettings(SamplerSettings, total=False):
    shard: str
    from_: Any
    resize: bool


class QualitySettings(SamplerSettings, DataSettings, DeviceSettings, total=False):
    features: Path
    cache: Path
    train_data: Any
    per_sample: Path


class LandscapeSettings(StepSettings, DataSettings, total=False):
    samples: int
    threshold: float | Sequence[float]
    ordinary: int
    blur: float | Sequence[float]


class ScheduleSettings(ModelSettings, DataSettings, ScheduleChoice, total=False):
    steps: int
    samples: int


class TrainSettings(CommonSettings, DeviceSettings, TableSettings, ScheduleChoice, total=False):
    config: Path
    recipe: str
    """A recipe as TOML text, for keys that have no flag."""
    valid_data: Any
    image_size: int
    valid_labels: Any
    """One for each item of an array of `valid_data`."""
    given: Any
    """The columns on which the model is conditional; or for an array, an array of their values."""
    condition_dropout: float
    prediction: Literal["epsilon", "v", "sample", "score", "flow", "edm"]
    weighting: Literal["elbo", "quality", "flow", "edm"]
    steps: int
    patience: int
    out: Path
    resume: bool
    overwrite: bool
    init: Path
    scheduler: Path
    fourier_features: Sequence[float]
    optimizer: Literal["adamw", "muon"]
    learning_rate: float
    accumulate: int
    precision: Literal["f32", "bf16"]
    dropout: float
    flip: bool
    dequantize: Literal["uniform", "none"]
    lambda_min: float
    lambda_max: float
    checkpoint_every: int
    checkpoint_minutes: float
    keep_checkpoints: int


class DemoSettings(CommonSettings, DeviceSettings, total=False):
    steps: int
    samples: int
