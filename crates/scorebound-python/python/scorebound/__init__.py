"""Likelihoods with error bars, and bounds on the gap between SDE and ODE, for any diffusion or flow model.

Get a model from `load`, `train`, `from_torch`, `from_jax`, `from_diffusers` or `from_sbi`, and pass it to a job:

    result = scorebound.bounds(model, samples=64)
    scores = scorebound.likelihood(model, x)
    log_p = model.log_prob(x)

Each command of the command line is a function here, and each flag a keyword, with `_` for `-`.
"""

from . import _jobs
from ._commands import eval, schedule
from ._diffusers import from_diffusers
from ._errors import Error, InputError, ScoreboundWarning
from ._functions import from_jax, from_torch
from ._inference import reweight
from ._jobs import *  # noqa: F403
from ._models import Model, devices, load
from ._native import __version__
from ._processes import EDM, VP, Cosine, Discrete, Flow, Interpolant, Process, SubVP
from ._results import (
    Bounds,
    Calibration,
    Classification,
    Comparison,
    Distance,
    Estimate,
    Likelihood,
    Outliers,
    Predictions,
    Quality,
    Result,
    Reweighted,
    Samples,
    load_result,
)
from ._sbi import from_sbi

__all__ = [
    "EDM",
    "VP",
    "Bounds",
    "Calibration",
    "Classification",
    "Comparison",
    "Cosine",
    "Discrete",
    "Distance",
    "Error",
    "Estimate",
    "Flow",
    "InputError",
    "Interpolant",
    "Likelihood",
    "Model",
    "Outliers",
    "Predictions",
    "Process",
    "Quality",
    "Result",
    "Reweighted",
    "Samples",
    "ScoreboundWarning",
    "SubVP",
    "__version__",
    "devices",
    "eval",
    "from_diffusers",
    "from_jax",
    "from_sbi",
    "from_torch",
    "load",
    "load_result",
    "reweight",
    "schedule",
]
__all__ += _jobs.__all__
