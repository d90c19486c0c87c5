"""The two commands that stand for several jobs, under the command line's names."""

from typing import Any, Literal

from . import _jobs
from ._errors import InputError
from ._models import Model
from ._results import Result
from ._settings import Path


def eval(model: Model | Path, *, bounds: bool = False, data: Any = None, **settings: Any) -> Result:
    """`bounds` or `likelihood`."""
    if bounds == (data is not None):
        raise InputError("give either `bounds=True` or `data`")
    return _jobs.bounds(model, **settings) if bounds else _jobs.likelihood(model, data, **settings)


def schedule(action: Literal["bound", "tune"], model: Model | Path, data: Any = None, **settings: Any) -> Result:
    """`schedule_bound` or `schedule_tune`."""
    if action not in ("bound", "tune"):
        raise InputError(f'`action` is "bound" or "tune", not {action!r}')
    return (_jobs.schedule_bound if action == "bound" else _jobs.schedule_tune)(model, data, **settings)
