"""sbi's score and flow estimators.

sbi starts its samplers from a Gaussian of the data's mean and spread, at a noise that may be no larger than that
spread. The estimators start from pure noise. So above sbi's noise the model is continued by that Gaussian's exact
score, which carries pure noise to just sbi's start, along the SDE and the ODE alike.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ._adapter import Prediction
from ._arrays import Floats, to_numpy
from ._errors import InputError
from ._functions import FunctionModel
from ._models import Model
from ._processes import EDM, Flow, Process
from ._settings import FunctionSettings

# The least noise at the start, in units of the data's spread. A job starts from more if its accuracy needs that.
START, FLOW_START = 100.0, 3000.0
UNCUT = "These densities are not cut to the prior's support. For that, give `from_sbi` the posterior or a `prior`."
CUT = (
    "Densities of data, and samples by the plain SDE and ODE, are cut to the prior's support and renormalised. "
    "Bounds and distances are of the uncut model."
)


def from_sbi(estimator: Any, *, prior: Any = None, name: str | None = None) -> Model:
    """What sbi's `NPSE` or `FMPE` returns from `train()`, or a posterior that was built from it.

    A job's `condition` is the observation x, and its data are parameters θ, in their own units. As in sbi, the
    model is cut to the support of the `prior`, which a posterior knows, and renormalised there.
    """
    from sbi.neural_nets.estimators.flowmatching_estimator import FlowMatchingEstimator
    from sbi.neural_nets.estimators.score_estimator import ConditionalScoreEstimator
    from sbi.utils.sbiutils import within_support

    from ._torch import TorchNetwork

    posterior, estimator = estimator, getattr(estimator, "vector_field_estimator", estimator)
    if not isinstance(estimator, FlowMatchingEstimator | ConditionalScoreEstimator) or len(estimator.input_shape) != 1:
        raise InputError(
            f"a {type(estimator).__name__} is not a score or flow estimator of a vector, from NPSE or FMPE"
        )
    is_flow = isinstance(estimator, FlowMatchingEstimator)
    function, process, alpha = (of_flow if is_flow else of_score)(estimator)
    prediction: Prediction = "flow" if is_flow else "epsilon"
    process._open_ends = (True, False)

    # θ is sbi's x at its cleanest time, and the estimators take data for a variance-preserving x.
    mean, std = alpha * floats(estimator.mean_0), np.full(1, alpha * math.hypot(1, math.exp(-0.5 * process.lambda_max)))
    if getattr(estimator, "compose_enabled", False):
        shift, ones = floats(estimator.from_z(0.0)), floats(estimator.from_z(1.0))
        mean, std = shift + (ones - shift) * mean, (ones - shift) * std
    settings: FunctionSettings = {"mean": mean, "std": std}

    def as_rows(condition: Any) -> Any:
        default_x = getattr(posterior, "default_x", None)
        if condition is None and default_x is None:
            raise InputError("an sbi estimator needs the observation as `condition`")
        rows, wanted = to_numpy(default_x if condition is None else condition), tuple(estimator.condition_shape)
        if wanted not in (rows.shape, rows.shape[1:]):
            raise InputError(f"`condition` has shape {rows.shape}, and the estimator takes observations of {wanted}")
        rows = rows.astype(np.float64).reshape(-1, *wanted)
        if condition is None and len(rows) > 1:
            raise InputError(
                f"the posterior's default x has {len(rows)} rows, which sbi takes for independent trials of one θ, and "
                "the estimator's density is given one trial. Pass one observation as `condition`, or one for each θ"
            )
        return rows

    network = partial(TorchNetwork, function, estimator, None, None)
    shape = tuple(estimator.input_shape)
    name = name or type(estimator).__name__
    prior = getattr(posterior, "prior", None) if prior is None else prior
    support = None if prior is None or is_unbounded(prior) else partial(within_support, prior)
    notes = [UNCUT] if prior is None else [CUT] * bool(support)
    return FunctionModel(
        name, shape, prediction, process, network, settings, as_rows, True, notes, "variance-preserving", support
    )


def is_unbounded(prior: Any) -> bool:
    """Whether a prior is one of PyTorch's own on all of the space. Any other is asked about each point."""
    from torch.distributions import constraints

    support = prior.support if type(prior).__module__.startswith("torch.") else None
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return support is constraints.real


def floats(tensor: Any) -> Floats:
    return to_numpy(tensor).astype(np.float64).ravel()


def of_flow(estimator: Any) -> tuple[Callable[..., Any], Process, float]:
    """The velocity of the centred x; its process; and α at the data."""

    def predict(centred: Any, time: Any, condition: Any) -> Any:
        return estimator(centred + (1 - time[:, None]) * estimator.mean_0, condition, time) + estimator.mean_0

    noisiest = FLOW_START * max(floats(estimator.std_0).max(), 1)
    floor = max(float(estimator.noise_scale), 1e-5)
    return predict, Flow(0, noise_floor=floor, lambda_min=-2 * math.log(noisiest)), 1.0


def of_score(estimator: Any) -> tuple[Callable[..., Any], Process, float]:
    """The same with ε̂, for a score estimator of any SDE. Its time at a given noise is read from a table."""
    import torch

    times = np.geomspace(estimator.t_min, estimator.t_max, 1 << 14)
    alphas, sigmas = (floats(of(torch.tensor(times))) for of in (estimator.mean_t_fn, estimator.std_fn))
    noises = sigmas / alphas
    log_noises = np.log(noises)
    spread = math.hypot(floats(estimator.std_0).max(), noises[-1])

    def predict(centred: Any, noise: Any, condition: Any) -> Any:
        time = noise.new_tensor(np.interp(np.log(floats(noise)), log_noises, times))
        x = estimator.mean_t_fn(time) * (centred + estimator.mean_0)
        learnt = -estimator.std_fn(time) * estimator.score(x, condition, time)
        noise = noise[:, None]
        return torch.where(noise > noises[-1], noise * centred / (estimator.std_0**2 + noise**2), learnt)

    return predict, EDM(noises[0], START * spread), float(alphas[0])
