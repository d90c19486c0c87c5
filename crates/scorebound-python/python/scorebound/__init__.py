"""Likelihoods with error bars, and bounds on the gap between SDE and ODE, for any diffusion or flow model.

Get a model from `load`, `train`, `from_torch`, `from_jax`, `from_diffusers` or `from_sbi`, and pass it to a job:

    result = scorebound.bounds(model, samples=64)
    scores = scorebound.likelihood(model, x)

Each command of the command line is a function here, and each flag a keyword, with `_` for `-`.
"""

from . import _jobs
from ._commands import eval, schedule
from ._diffusers import from_diffusers
from ._errors import Error, InputError, ScoreboundWarning
from ._functions import from_jax, from_torch
from ._jobs import *  # noqa: F403
from ._models import Model, devices, load
from ._native import __version__
from ._processes import EDM, VP, Discrete, Flow, Process
from ._results import (
    Bounds,
    Classification,
    Comparison,
    Distance,
    Estimate,
    Likelihood,
    Outliers,
    Predictions,
    Quality,
    Result,
    Samples,
    load_result,
)
from ._sbi import from_sbi

__all__ = [
    "EDM",
    "VP",
    "Bounds",
    "Classification",
    "Comparison",
    "Discrete",
    "Distance",
    "Error",
    "Estimate",
    "Flow",
    "InputError",
    "Likelihood",
    "Model",
    "Outliers",
    "Predictions",
    "Process",
    "Quality",
    "Result",
    "Samples",
    "ScoreboundWarning",
    "__version__",
    "devices",
    "eval",
    "from_diffusers",
    "from_jax",
    "from_sbi",
    "from_torch",
    "load",
    "load_result",
    "schedule",
]
__all__ += _jobs.__all__
