"""What the jobs return."""

import json
import math
import pathlib
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import InputError
from ._settings import Path


class Estimate(NamedTuple):
    """A mean and its standard error: in nats per sample, unless its name says otherwise."""

    mean: float
    stderr: float

    def __repr__(self) -> str:
        if not 0 < self.stderr < math.inf:
            return f"{self.mean:.6g} ± {'?' if math.isnan(self.stderr) else self.stderr}"
        digits = 1 - math.floor(math.log10(self.stderr))
        style = f".{max(digits, 0)}f" if abs(self.mean) < 1e9 and abs(digits) < 9 else ".3e"
        return f"{self.mean:{style}} ± {self.stderr:{style}}"


def decoded(text: str) -> dict[str, Any]:
    """A JSON object with its estimates as such. JSON has null for NaN."""

    def convert(fields: dict[str, Any]) -> Any:
        if fields.keys() != {"mean", "stderr"}:
            return fields
        return Estimate(*(math.nan if fields[key] is None else fields[key] for key in Estimate._fields))

    return dict(json.loads(text, object_hook=convert))


class Result:
    """A job's result. Its attributes are the keys that the command prints with `--json`, and it prints as a table."""

    kind: str
    dim: int
    seed: int
    model: dict[str, Any]
    settings: dict[str, Any]
    network_calls: int
    notes: list[str]
    """What a reader should know to understand the values."""
    warnings: list[str]
    """Reasons not to trust them."""
    intervals: dict[str, dict[str, float]]
    """The `low` and `high` end of each estimate's 95% interval."""

    _places: tuple[str, ...] = ("index",)

    def __init__(self, native: _native.Result) -> None:
        self._native = native
        self._index: Any = None
        self._folder: pathlib.Path | None = None
        vars(self).update(decoded(native.summary()))

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"this result has no `{name}`, only {', '.join(k for k in vars(self) if k[0] != '_')}")

    @cached_property
    def per_sample(self) -> dict[str, NDArray[Any]]:
        """The columns of `--per-sample`, with one value for each sample or item, in order."""
        columns = self._columns(None)
        return columns | {name: columns[name].astype(np.int64) for name in self._places if name in columns}

    def _columns(self, values: bytes | None) -> dict[str, NDArray[Any]]:
        columns = self._native.columns(values)
        return {name: np.array(cells) if isinstance(cells, list) else np.frombuffer(cells) for name, cells in columns}

    def to_pandas(self) -> Any:
        """`per_sample` as a data frame. Scores are indexed as their data was, so they join back: by a whole frame's own
        index, and otherwise by each item's label, row number, ID or file."""
        import pandas

        if not self.per_sample:
            raise InputError(f"a result of kind {self.kind} has no values for each sample")
        table = pandas.DataFrame(self.per_sample).set_index("index")
        if self._index is not None:
            return table.set_axis(self._index[table.index])
        if "name" not in table:
            return table
        are_numbers = table["name"].str.fullmatch(r"0|-?[1-9][0-9]{0,17}").all()
        return table.set_axis(pandas.Index(table["name"].astype(int) if are_numbers else table["name"]).rename(None))

    def save(self, folder: Path, *, overwrite: bool = False) -> None:
        """Writes the files that `--out` would, for `report`, `merge`, `load_result` and the command line."""
        self._native.save(folder, overwrite, None)

    def __repr__(self) -> str:
        return self._native.text().rstrip()

    def _repr_html_(self) -> str:
        return self._native.html()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_native": self._native.json()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _native=_native.Result.parse(state["_native"]))


class Bounds(Result):
    """Bounds on KL(SDE ‖ ODE), from a model's own samples."""

    samples: int
    r0: Estimate
    """The log-density that is tracked along the SDE. On average it lies above the SDE's own."""
    elbo: Estimate
    log_p_ode: Estimate
    bias_bound: Estimate
    """R, which bounds the bias of r₀ and of the ELBO."""
    kl_lower_critic: Estimate
    """A lower bound from telling the two samplers apart. `intervals["kl"]` is the best interval of all the bounds."""
    told_apart: Estimate
    """The critic's AUC, where 0.5 is chance."""
    kl_reverse_upper: Estimate
    """An upper bound on KL(ODE ‖ SDE)."""
    kl_lower: Estimate
    kl_upper: Estimate
    kl_lower_tight: Estimate
    """With `paths`, this and `kl_upper_tight` are far closer together."""
    kl_upper_tight: Estimate
    step_error: Estimate
    """r₀ − log p_ODE minus its value at half the steps."""
    correlation: float


class Likelihood(Result):
    """The scores of data. For quantised data there are also `bits_per_dim_elbo` and `bits_per_dim_ode`."""

    samples: int
    elbo: Estimate
    """A lower bound on the SDE model's log-likelihood."""
    log_p_ode: Estimate
    """The ODE model's log-likelihood."""
    log_p_sde: Estimate
    """With `paths`, a lower bound that tends to the SDE model's log-likelihood."""
    baseline: Estimate
    """For a table, the log-likelihood if its columns were independent."""
    gain: Estimate
    """How far the model is above that baseline."""


class Samples(Result):
    """Samples with their densities. Under several conditions, `per_sample["condition"]` numbers each one's own."""

    _places = ("index", "condition")

    samples: int
    log_density: Estimate
    """The mean of `per_sample["log_density"]`."""
    x: NDArray[np.floating[Any]]
    """The samples, unclipped: in the data's own units, or for quantised data in x, where the levels span [−1, 1]. A
    table's words and dates are numbers here, and `rows()` has them as they are written."""

    def rows(self) -> Any:
        """The samples of a table as a data frame, in the columns that it was trained on."""
        import pandas

        if self.x.ndim != 2:
            raise InputError("these samples are not rows of a table")
        table = pandas.DataFrame(self._columns(self.x.astype(np.float64).tobytes()), self.per_sample["index"])
        schema = self.model.get("transform", {}).get("columns", [])
        return typed(table, {it["name"]: it["spelling"] for it in schema if isinstance(it, dict)})

    def save(self, folder: Path, *, overwrite: bool = False) -> None:
        """Writes the files that `--out` would: `samples.npy`, `samples.csv`, pictures and the result."""
        self._native.save(folder, overwrite, self.x.astype(np.float64).tobytes())

    def to_pandas(self) -> Any:
        """`per_sample` as a data frame, and beside it the samples, if they are rows of a table."""
        import pandas

        table = super().to_pandas()
        if self.x.ndim != 2:
            return table
        rows = self.rows().rename(columns=lambda name: f"{name}_" if name in table else name)
        return pandas.concat([table, rows], axis=1)


class Reweighted(Result):
    """A model's samples, weighted toward a target. Read its `warnings` before trusting it."""

    samples: int
    log_evidence: Estimate
    """The log of the target's integral."""
    effective_samples: float
    pareto_k: float
    """The shape of the weights' tail. Above 0.7 they cannot be trusted."""
    x: NDArray[np.float64]
    """The samples."""
    weights: NDArray[np.float64]
    """Their weights, which sum to 1."""
    draws: NDArray[np.float64]
    """As many unweighted draws from the target, resampled from `x`. They hold repeats."""

    def __init__(self, native: _native.Result) -> None:
        super().__init__(native)
        values, resampled = native.weighted()
        self.x = np.frombuffer(values).reshape(self.samples, *self.model["shape"][:-1], -1)
        self.weights, self.draws = self.per_sample["weight"], self.x[resampled]
        self.pareto_k = math.nan if self.pareto_k is None else self.pareto_k


class Calibration(Result):
    """Whether credible regions hold the truth as often as they claim. `per_sample` has each pair's ranks."""

    samples: int
    verdict: str
    """One of "calibrated", "undecided", "too-narrow", "too-wide", "biased" and "misshapen"."""
    p_value: float
    coverage: dict[str, Estimate]
    """For each level, such as "0.9", the share of truths in that credible region."""
    coverage_bands: dict[str, dict[str, float]]
    """The `low` and `high` end of the range that holds 95% of those shares if the model is right."""
    histograms: list[dict[str, Any]]
    """For the density and each value: the ranks' `counts`, their `band`, a `p_value` and a `verdict`."""
    log_posterior: Estimate
    information: Estimate
    """A lower bound on what the model learns from a condition. The prior itself would pass, and has 0."""


class Predictions(Result):
    """Predicted cells. For a number `per_sample` has NAME, NAME_low and NAME_high, and for a category NAME and
    NAME_probability. `frame.fillna(result.to_pandas())` fills in a frame's empty cells."""

    samples: int
    columns: list[dict[str, Any]]
    """Each predicted column's `name`; with a truth its `error` and `coverage`, or its `accuracy` and `log_loss`."""

    def to_pandas(self) -> Any:
        """`per_sample` as a data frame that is indexed as the data was. Cells that were not predicted are empty."""
        ends = ("", "_low", "_high")
        spellings = {it["name"] + end: it["spelling"] for it in self.settings["targets"] for end in ends}
        return typed(super().to_pandas().drop(columns="name"), spellings)


def typed(table: Any, spellings: dict[str, Any]) -> Any:
    """A frame whose empty words are gaps, and whose dates and truth values have pandas' types."""
    import pandas

    for name in spellings.keys() & set(table.columns):
        spelling, cells = spellings[name], table[name].replace("", None)
        if spelling.get("pattern", "").startswith("%Y-%m-%d"):
            cells = pandas.to_datetime(cells, format="ISO8601")
        elif spelling.get("names") == ["False", "True"]:
            cells = cells.map({"False": False, "True": True})
        table[name] = cells
    return table


class Comparison(Result):
    """The first model's scores minus the second's. For quantised data there is also `bits_per_dim_ode_difference`."""

    samples: int
    elbo_difference: Estimate
    log_p_ode_difference: Estimate
    verdict: str
    """The better model, "a" or "b"; or else "undecided", if the difference may be 0."""


class Distance(Result):
    """KL(A ‖ B) between two models. There are also `bits_per_dim_paths` and `bits_per_dim_ode`."""

    samples: int
    kl_paths: Estimate
    """An upper bound for the SDE samplers."""
    kl_ode: Estimate
    """The KL between the ODE samplers, if both models have a gradient."""
    by_lambda: list[dict[str, Any]]
    """The part of `kl_paths` between each `lambda_min` and `lambda_max`."""


class Classification(Result):
    """Class probabilities: `per_sample` has `predicted`, and `p_NAME` for each class."""

    samples: int
    classes: list[str]
    accuracy: Estimate
    """With labels, this and `calibration_error`."""
    calibration_error: float


class Outliers(Result):
    """How odd items are: `per_sample` has `score`, `p_value`, `log_likelihood` and `dimension`, and for a table
    each row's oddest `column`, its `value`, and what was `expected` there."""

    samples: int
    flagged: int


class Quality(Result):
    """How near samples are to reference data. `per_sample` has each one's `nearest` training item, if known."""

    samples: int
    features: str
    """Distances do not compare across features."""
    kernel_distance: Estimate
    """Unbiased: it is 0 for samples that are like the reference."""
    precision: Estimate
    recall: Estimate
    frechet_distance: float


KINDS = {kind.__name__.lower(): kind for kind in Result.__subclasses__()}


def wrap(native: _native.Result, folder: Path | None) -> Any:
    """The result of the right class. `folder` is where it is saved."""
    kind = json.loads(native.summary())["kind"]
    result = KINDS.get(kind, Result)(native)
    if folder is not None:
        result._folder = pathlib.Path(folder).absolute()
    if isinstance(result, Samples) and result._folder:
        result.x = np.load(result._folder / "samples.npy")
    elif isinstance(result, Samples):
        result.x = np.frombuffer(native.values()).reshape(result.samples, *result.model["shape"][:-1], -1)
    return result


def load_result(folder: Path) -> Result:
    """Opens what `save`, `out` or the command line's `--out` wrote."""
    path = pathlib.Path(folder)
    result: Result = wrap(_native.Result.read(path), path if path.is_dir() else path.parent)
    return result
