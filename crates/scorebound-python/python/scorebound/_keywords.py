# Generated from the jobs' settings by `SCOREBOUND_REGENERATE=1 cargo test --release --test cli generated`.
# fmt: off
# ruff: noqa: E501, RUF002
"""The keywords of each job, which are its flags."""

from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from ._settings import CommonKeywords, ConditionKeyword, Path, ValidLabelsKeyword


class LoadKeywords(TypedDict, total=False):
    scheduler: Path
    """A scheduler's config or its folder, for a diffusers U-Net that comes without one."""
    weights: Path | int
    """Which of a run's weights: best, last, or a checkpoint's step. The default is best, if the run is for likelihood and was validated, and otherwise last."""
    null_class: int
    """The class embedding of a diffusers U-Net that stands for no class, which `guidance` needs."""


class DeviceChoiceKeywords(TypedDict, total=False):
    backend: Literal["auto", "cpu", "wgpu", "cuda"]
    """Where networks run. The default, auto, prefers CUDA, then a real GPU through wgpu, then the CPU."""
    devices: Sequence[str | int]
    """Spread the work over devices: `all`, or a list of the backend's numbers (0,1) or of names as the command `devices` prints them (cuda:0,cuda:1)."""


class LoadSettings(LoadKeywords, DeviceChoiceKeywords): ...


class DemoKeywords(TypedDict, total=False):
    steps: int
    """Training steps for each model. The default is 1,500."""
    samples: int
    """Samples for each model's bounds. The default is 128."""
    seed: int
    """The seed of all randomness. The default is 0."""
    batch_size: int
    """Samples in a training step, and in one call of a model."""


class DemoSettings(CommonKeywords, DemoKeywords, DeviceChoiceKeywords): ...


class TrainKeywords(TypedDict, total=False):
    out: Path
    """The run's folder, for its recipe, its metrics, its checkpoints and its model."""
    resume: bool
    """Continue the run in that folder from its newest whole checkpoint, or start it if there is none."""
    overwrite: bool
    """Replace the run in that folder."""
    config: Path
    """A recipe's TOML file."""
    recipe: Path | int
    """A recipe as TOML text, for keys that have no setting of their own. It overrides the file."""
    valid_data: Any
    """The data that chooses the best weights. The default is the source's validation split, or else some items that are held back from training."""


class TrainingKeysKeywords(TypedDict, total=False):
    weighting: Literal["elbo", "quality", "flow", "edm"]
    """elbo, the default, trains for likelihood, and quality for pictures. flow and edm are those methods' losses."""
    steps: int
    """Optimizer steps."""
    patience: int
    """Stop once the best weights are this many steps old and the validation ELBO has fallen. The default is 0, which means never, except for tables."""
    batch_size: int
    """Samples in a step, over all devices."""
    accumulate: int
    """Take each device's share of a batch in this many parts, to need less memory."""
    optimizer: Literal["adamw", "muon"]
    """The optimizer. The default is muon for a new U-Net on images of more than 256 values, and otherwise adamw."""
    learning_rate: float
    """The peak learning rate."""
    precision: Literal["f32", "bf16"]
    """bf16 multiplies on a GPU's tensor cores, and keeps the weights in f32. The default is f32."""
    dropout: float
    """The rate of dropout."""
    condition_dropout: float
    """The share of samples that lose their condition, which guidance needs. The default is 0.1."""
    flip: bool
    """Mirror half of the images left to right."""
    dequantize: Literal["uniform", "none"]
    """uniform, the default, spreads levels over their bins. none trains on the levels themselves, which suits the discrete ELBO."""
    seed: int
    """The seed of all randomness. The default is 0."""


class DataKeysKeywords(TypedDict, total=False):
    split: Literal["train", "test", "all"]
    """The part to train on. The default is train, which is a random nine items in ten unless the source has its own splits."""
    image_size: int
    """Scale and crop images to a square of this side."""
    resize: bool
    """Scale and crop images to the size of the `init` model, or held-out images to the size of the rest."""
    labels: Any
    """Make the model conditional on the items' classes. `auto` takes subfolders, or the labels that come with the format."""
    given: Any
    """Make the model conditional on these columns of a table, and model the rest."""


class ColumnChoiceKeywords(TypedDict, total=False):
    columns: Sequence[str | int]
    """Read only these columns, by name or by number from 1. A model remembers its own."""
    drop: Sequence[str | int]
    """Leave these columns out."""
    id: Path | int
    """The column that names each row, and is not modelled. A model remembers its own."""
    categorical: Sequence[str | int]
    """Take the values of these columns for categories, whatever they look like."""
    numeric: Sequence[str | int]
    """Take the values of these columns for numbers that have a density, and not for counts, dates, IDs or derived values."""
    missing: Sequence[str | int]
    """What marks a gap, such as -999, besides an empty cell and the usual spellings. A model remembers its own."""


class NetworkKeysKeywords(TypedDict, total=False):
    init: Path
    """Fine-tune this run folder, diffusers folder or hf:OWNER/NAME."""
    scheduler: Path
    """A scheduler's config or its folder, for a diffusers U-Net to fine-tune that comes without one."""
    prediction: Literal["epsilon", "v", "sample", "score", "flow", "edm"]
    """What the network outputs. The default is v."""
    fourier_features: float | Sequence[float]
    """Give a U-Net Fourier features of these periods, in levels; try 1,4,16. They raise its likelihood, but it can then not be exported."""


class ProcessKeysKeywords(TypedDict, total=False):
    lambda_min: float
    """The noisy end of the range of λ. The default is −10, or lower for continuous data that is far from 0."""
    lambda_max: float
    """The clean end. The default is 10, or higher for data with fine detail."""


class ScheduleChoiceKeywords(TypedDict, total=False):
    schedule: Path | int
    """linear, cosine, exponential, constant, ve, or a schedule's TOML file. Training and density estimates take only its ends, as their range of λ."""
    a: float
    """The a of the exponential family, which is linear at 0. A search tries this value too."""
    stationary_variance: float
    """The schedule's σ². The default is 1."""
    horizon: float
    """The schedule's T. The default is 1."""


class OutputKeysKeywords(TypedDict, total=False):
    checkpoint_every: int
    """Steps between checkpoints."""
    checkpoint_minutes: float
    """Minutes between checkpoints. The default is 10."""
    keep_checkpoints: int
    """Checkpoints to keep. The default is 3."""


class TrainSettings(CommonKeywords, ValidLabelsKeyword, TrainKeywords, TrainingKeysKeywords, DataKeysKeywords, ColumnChoiceKeywords, NetworkKeysKeywords, ProcessKeysKeywords, ScheduleChoiceKeywords, OutputKeysKeywords, DeviceChoiceKeywords): ...


class BoundsKeywords(TypedDict, total=False):
    critic: Literal["on", "off"]
    """Draw from the ODE too, and bound the KL from below by how well a critic tells the two samplers apart. That nearly doubles the network calls. The default is on, and off for the paper's `protocol`."""


class TargetKeywords(TypedDict, total=False):
    target_stderr: float
    """Stop once the standard error of R^U, or of the data's ODE likelihood, is this many nats."""


class OutKeywords(TypedDict, total=False):
    out: Path
    """Save the result in this folder, with its per-sample values and plots."""
    overwrite: bool
    """Replace a different result in that folder. Files that scorebound did not write are never replaced."""


class RowsKeywords(TypedDict, total=False):
    per_sample: Path
    """Write one CSV row for each sample or item."""
    shard: Path | int
    """Do only part I of N, such as 2/8, for `merge` to join."""


class ModelUseKeywords(TypedDict, total=False):
    lambda_min: float
    """Start from this λ. A network's range can only be narrowed."""
    lambda_max: float
    """End at this λ. A network's range can only be narrowed."""
    precision: Literal["f32", "tf32", "bf16"]
    """tf32 and bf16 round the operands of a built-in network's inner products. That is faster on NVIDIA's tensor cores, and shifts the result. The default is f32."""
    seed: int
    """The seed of all randomness. The default is 0."""
    batch_size: int
    """The samples in one call of the model. No result depends on it."""


class ConditionChoiceKeywords(TypedDict, total=False):
    class_: Path | int
    """The class of every sample or item. By default an item has its label, and a sample draws its class."""
    given_data: Any
    """A table whose rows the samples take in turn. It has the model's given columns, or for a model of a table any cells that are to be fixed."""
    unconditional: bool
    """Use a conditional model's density without a condition."""
    guidance: float
    """The weight w of classifier-free guidance, ε̂_∅ + w·(ε̂_c − ε̂_∅). The default, 1, is none."""


class StepsKeywords(TypedDict, total=False):
    steps: int
    """The sampler's steps, which the other budgets follow. The default is 512, 256 or 128, by dimension, and more for a long range of λ. Once they are given, the ODE takes even steps unless `accuracy` is given too."""
    scheme: Literal["second-order", "euler"]
    """The SDE's scheme. The default is second-order."""
    probes: int
    """Hutchinson's probes for each divergence, or 0 for the exact one. The default is exact up to D = 64, and 1 above. With `steps`, and for forward paths, it is exact up to D = 8. The paper's protocol always takes one probe."""
    accuracy: float
    """The error in nats that the ODE may leave in each log-density. The default is 0.01 up to D = 64. With probes it is D/1000 and at least 0.1, besides their noise."""
    max_calls: int
    """The most evaluations of the ODE for one sample. The default is 2,000."""


class BudgetKeywords(TypedDict, total=False):
    protocol: Literal["default", "paper"]
    """`paper` takes the estimators of Karczewski et al.: Euler's scheme, the smoothed ELBO, and 1,024 of everything."""
    elbo: Literal["pointwise", "smoothed", "discrete"]
    """The kind of ELBO. The default is pointwise, and discrete is for quantised data."""
    elbo_draws: int
    """The values of λ in each ELBO. The default is 3/8 of the steps."""
    paths: int
    """Follow this many forward paths from each point. The bounds are then far tighter, and data gets the SDE's own likelihood. Try 16. For the bounds, each path costs about as much as three solves of the ODE."""
    ode_steps: int
    """Solve the ODE in this many even steps, whatever their error."""
    ode_solver: Literal["adams-bashforth", "adaptive", "dormand-prince"]
    """The ODE's solver. adams-bashforth takes even steps, and dormand-prince is another name of adaptive. The default is adaptive, unless steps are given."""
    tolerance: float
    """Scale the default accuracy: 1e-5 leaves it as it is, and 1e-6 is ten times as fine."""


class BoundsSettings(CommonKeywords, ConditionKeyword, BoundsKeywords, TargetKeywords, OutKeywords, RowsKeywords, ModelUseKeywords, ConditionChoiceKeywords, StepsKeywords, BudgetKeywords, ScheduleChoiceKeywords): ...


class ScoringChoiceKeywords(TypedDict, total=False):
    dequantize: Literal["uniform", "truncated-normal", "none"]
    """How levels are spread over their bins. The default is uniform, for quantised data."""
    importance_draws: int
    """Points in each bin, for the tighter importance-weighted bound."""
    repeats: int
    """Score each item this many times, which gives each row a standard error."""
    forward: bool
    """Also estimate with the forward tracker ω (eq. 11)."""
    only: Literal["elbo", "ode"]
    """Estimate only the ELBO, which is cheaper, or only the ODE's likelihood."""


class SelectionKeywords(TypedDict, total=False):
    split: Literal["train", "test", "all"]
    """The part of the data to use. For files the default is the test split, if they have one or the model was trained on them. Otherwise it is all."""
    limit: int
    """Use only this many items."""
    resize: bool
    """Scale images of another size to cover the model's, and keep the centre."""
    labels: Any
    """Where the items' labels are, or `none`. The default is `auto` for a model that takes a class. For any other model, labels only group the items."""


class LikelihoodSettings(CommonKeywords, ConditionKeyword, TargetKeywords, OutKeywords, RowsKeywords, ScoringChoiceKeywords, SelectionKeywords, ColumnChoiceKeywords, ModelUseKeywords, ConditionChoiceKeywords, StepsKeywords, BudgetKeywords, ScheduleChoiceKeywords): ...


class SampleKeywords(TypedDict, total=False):
    from_: Any
    """Noise this one picture to each threshold, and draw the high-density sample, the expectation and ordinary samples from there."""
    resize: bool
    """Scale that picture to cover the model's size, and keep the centre."""


class SamplingKeywords(TypedDict, total=False):
    sampler: Literal["sde", "ode", "high-density", "euler-maruyama", "exponential"]
    """How samples are drawn: by the reverse SDE, with r₀; by the ODE, with its likelihood; by Algorithm 1 of Karczewski et al.; or on a schedule, as Strasman et al. do. The default is sde, or what the other settings imply."""
    threshold: float | Sequence[float]
    """The λ from which the high-density ODE takes over. Several thresholds share their noise. The default is 4."""
    first_phase: Literal["sde", "ode"]
    """The sampler before the threshold. The default is sde."""
    density_guidance: float
    """Density guidance of the ODE: above 0.5 for likelier samples, and below 0.5 for less likely ones."""
    guidance_window: float | Sequence[float]
    """The range of λ in which density guidance acts. The default is −4 to 1."""
    stochasticity: float
    """The β of the general SDE: 0 is the ODE, and 0.5 the usual SDE."""


class SampleSettings(CommonKeywords, ConditionKeyword, SampleKeywords, OutKeywords, RowsKeywords, SamplingKeywords, ModelUseKeywords, ConditionChoiceKeywords, StepsKeywords, ScheduleChoiceKeywords): ...


class CompareKeywords(TypedDict, total=False):
    per_sample: Path
    """Write one CSV row for each item."""


class CompareSettings(CommonKeywords, ConditionKeyword, CompareKeywords, OutKeywords, ScoringChoiceKeywords, SelectionKeywords, ColumnChoiceKeywords, ModelUseKeywords, ConditionChoiceKeywords, StepsKeywords, BudgetKeywords, ScheduleChoiceKeywords): ...


class DistanceKeywords(TypedDict, total=False):
    only: Literal["paths", "ode"]
    """Give only the upper bound for the SDE samplers, which needs no gradient, or only the KL between the ODE samplers."""
    steps: int
    """The samplers' steps. The default is 512, 256 or 128, by dimension. Once they are given, the ODEs take even steps unless `accuracy` is given too."""
    probes: int
    """Hutchinson's probes for each divergence, or 0 for the exact one. The default is exact up to D = 8, and 1 above."""
    accuracy: float
    """The error in nats that the ODE may leave in each log-density."""
    max_calls: int
    """The most evaluations of the ODE for one sample. The default is 2,000."""


class EachModelKeywords(TypedDict, total=False):
    guidance_a: float
    """`guidance` for A alone."""
    guidance_b: float
    """`guidance` for B alone."""
    precision_a: Literal["f32", "tf32", "bf16"]
    """`precision` for A alone."""
    precision_b: Literal["f32", "tf32", "bf16"]
    """`precision` for B alone."""
    weights_a: Path | int
    """`weights` for A alone: best, last, or a checkpoint's step."""
    weights_b: Path | int
    """`weights` for B alone."""
    scheduler_a: Path
    """`scheduler` for A alone."""
    scheduler_b: Path
    """`scheduler` for B alone."""


class DistanceSettings(CommonKeywords, ConditionKeyword, DistanceKeywords, EachModelKeywords, OutKeywords, RowsKeywords, ModelUseKeywords, ConditionChoiceKeywords): ...


class PredictKeywords(TypedDict, total=False):
    level: float
    """The probability that an interval holds the value. The default is 0.9."""


class PredictSettings(CommonKeywords, PredictKeywords, OutKeywords, RowsKeywords, SelectionKeywords, ColumnChoiceKeywords): ...


class CalibrateKeywords(TypedDict, total=False):
    samples: int
    """The samples among which each truth is ranked. The default is 99."""
    accuracy: float
    """The error in nats that the ODE may leave in each log-density. The default is 0.01 up to D = 64."""


class CalibrateSettings(CommonKeywords, ConditionKeyword, CalibrateKeywords, OutKeywords, RowsKeywords, SelectionKeywords, ColumnChoiceKeywords, ModelUseKeywords, ConditionChoiceKeywords): ...


class ClassifyKeywords(TypedDict, total=False):
    valid_data: Any
    """Labelled data on which the cutoff and the temperature are chosen. A run has chosen them on its own validation items."""
    draws: int
    """The values of λ for a class that stays in doubt. The default is 512, 128 or 64, by dimension."""
    cutoff: float
    """Neglect the loss above about this λ."""
    temperature: float
    """Divide the differences of the ELBOs by this."""
    classes: Any
    """For a function: its conditions, such as `range(10)`, or a dict of them by name. They become equally likely classes."""


class ClassifySettings(CommonKeywords, ValidLabelsKeyword, ClassifyKeywords, OutKeywords, RowsKeywords, SelectionKeywords, ColumnChoiceKeywords, ModelUseKeywords): ...


class OutliersKeywords(TypedDict, total=False):
    reference_limit: int
    """Use this many of the reference's items, from all over it. The default is 512."""
    score: Literal["profile", "likelihood", "dimension"]
    """What makes an item odd. The default is profile for images, and likelihood for rows. For a table, that is the likelihood of each cell given the rest of its row."""
    level: float
    """Flag the items whose p-value is at most this. The default is 0.05."""
    elbo_draws: int
    """The values of λ in each ELBO."""


class OutliersSettings(CommonKeywords, ConditionKeyword, OutliersKeywords, OutKeywords, RowsKeywords, SelectionKeywords, ColumnChoiceKeywords, ModelUseKeywords, ConditionChoiceKeywords): ...


class QualityKeywords(TypedDict, total=False):
    train_data: Any
    """The data in which each sample's nearest item is sought. The default is the run's training data, if it is still there."""
    features: Path
    """The DINOv2 that gives pictures their features, or its folder. The default is hf:facebook/dinov2-small."""
    cache: Path
    """The folder that keeps a reference's features. The default is `scorebound` in the user's cache."""


class QualitySettings(CommonKeywords, ConditionKeyword, QualityKeywords, OutKeywords, RowsKeywords, SelectionKeywords, ColumnChoiceKeywords, SamplingKeywords, ModelUseKeywords, ConditionChoiceKeywords, StepsKeywords, ScheduleChoiceKeywords, DeviceChoiceKeywords): ...


class ModesSettings(CommonKeywords, ConditionKeyword, OutKeywords, ModelUseKeywords, ConditionChoiceKeywords): ...


class LandscapeKeywords(TypedDict, total=False):
    samples: int
    """Samples at each threshold. The default is 256, 64, 16 or 8, by dimension."""
    threshold: float | Sequence[float]
    """The thresholds. The default is 8, 6, 4 and 2 for images, and otherwise 4, 2, 0 and −2."""
    ordinary: int
    """Ordinary samples that each high-density one is compared with. The default is 4."""
    blur: float | Sequence[float]
    """The widths of the blurs, in pixels. The default is 0.5, 1 and 2."""


class LandscapeSettings(CommonKeywords, ConditionKeyword, LandscapeKeywords, OutKeywords, SelectionKeywords, ColumnChoiceKeywords, ModelUseKeywords, ConditionChoiceKeywords, StepsKeywords): ...


class StudyChoiceKeywords(TypedDict, total=False):
    steps: int
    """The sampler's steps. The default is a grid's own, or else 500 for vectors and 50 for images."""
    samples: int
    """Draws from a mixture where there is no closed form, or items of real data. The default is 256, or 64 or 32 for large images."""


class ScheduleBoundSettings(CommonKeywords, ConditionKeyword, StudyChoiceKeywords, ScheduleChoiceKeywords, OutKeywords, SelectionKeywords, ColumnChoiceKeywords, ModelUseKeywords, ConditionChoiceKeywords): ...


class ScheduleTuneSettings(CommonKeywords, ConditionKeyword, StudyChoiceKeywords, ScheduleChoiceKeywords, OutKeywords, SelectionKeywords, ColumnChoiceKeywords, ModelUseKeywords, ConditionChoiceKeywords): ...


class ExportKeywords(TypedDict, total=False):
    overwrite: bool
    """Replace a pipeline in that folder, whoever wrote it."""


class ExportSettings(CommonKeywords, ExportKeywords): ...


class MergeKeywords(TypedDict, total=False):
    per_sample: Path
    """Write one CSV row for each sample or item."""


class MergeSettings(CommonKeywords, MergeKeywords, OutKeywords): ...


class ReportKeywords(TypedDict, total=False):
    out: Path
    """The page, or a folder for it. The default is report.html."""


class ReportSettings(CommonKeywords, ReportKeywords): ...
