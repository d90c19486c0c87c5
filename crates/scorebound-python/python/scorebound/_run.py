"""Any job's call: its inputs and keywords as the extension takes them, and what it gives as Python's own."""

import json
import operator
import os
import pathlib
import secrets
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from . import _native
from ._arrays import to_numpy
from ._data import attach, is_frame, source
from ._display import Display
from ._errors import InputError, warn
from ._keywords import LoadSettings
from ._models import Model, NativeModel, as_model, load
from ._results import Result, Samples, decoded, wrap
from ._settings import check_keywords

# The keywords that only Python has. Each goes with a job that has the keyword before it.
COMPANIONS = {"guidance": "condition", "valid_data": "valid_labels", "devices": "backend"}


def run(job: str, given: Sequence[Any], keywords: Mapping[str, Any], **positional: Any) -> Any:
    """A keyword that is None has its default."""
    about = json.loads(_native.describe(job))
    takes, kinds = about["takes"], about["keywords"]
    check_keywords(keywords, [*kinds, "threads", "progress", *(COMPANIONS[name] for name in COMPANIONS.keys() & kinds)])
    settings = {name: value for name, value in {**keywords, **positional}.items() if value is not None}
    if takes == "model_or_nothing":
        given, takes = optional_model(given[0], settings), "model"
    elif takes and not given:
        raise InputError("give at least one result or folder")
    for name in about["required"] - settings.keys():
        raise InputError(f"this job needs `{name}`")
    # A keyword that ends in an input's name, such as `guidance_b`, is for that input alone.
    names = [*about["inputs"], *[""] * len(given)]
    given = [loaded(it, name, settings) for it, name in zip(given, names, strict=False)]
    inputs = [as_model(it) if is_model(it, takes, "data" in settings) else it for it in given]
    models = [it for it in inputs if isinstance(it, Model) and takes != "folders"]
    data, out = settings.get("data"), settings.get("out")
    settings |= {name: to_numpy(it).ravel().tolist() for name, it in settings.items() if kinds.get(name) == "numbers"}
    for name in settings.keys() & {"data", "reference", "from_"} if models else ():
        settings[name] = models[0]._as_data(settings[name], settings.get("resize", False))
    if job == "sample":
        choose_seed(settings)
    attach(settings, [name for name, kind in kinds.items() if kind == "source"], models[0] if models else None)
    display, threads = Display(settings.pop("progress", None)), thread_count(settings.pop("threads", None))
    condition, guidance, classes = take_conditions(settings, "classes" in kinds, models)

    with ExitStack() as stack:
        opened = [
            stack.enter_context(it._opened(condition, settings.pop(f"guidance_{name}", guidance), classes))
            if is_among(it, models)
            else saved(it, stack)
            for it, name in zip(inputs, names, strict=False)
        ]
        for model, native in zip(inputs, opened, strict=True):
            if is_among(model, models) and "data" in settings and classes is None and guidance == 1:
                model._check_convention(native, settings["data"])
        product, printed = _native.run(job, opened, settings, threads, display)
        product = wrapped(product, printed, out)
    if isinstance(product, Samples) and models:
        product.x = product.x.reshape(-1, *models[0].shape)
    if isinstance(product, Result):
        # Where the input may be data, the rows are of that input and not of `data`.
        is_of_frame = is_frame(data) and takes != "model_or_data" and getattr(product, "data", {}).get("split") == "all"
        product._index = getattr(data, "index") if is_of_frame else getattr([*inputs, None][0], "_index", None)  # noqa: B009
    for warning in json.loads(printed).get("warnings", []):
        if warning not in display.warned:
            warn(warning)
    return product


def choose_seed(settings: dict[str, Any]) -> None:
    """Draws without a seed are new in each call. Shards must share a seed, and a folder goes on with its own."""
    if "seed" not in settings and "shard" not in settings:
        stored = _native.stored_seed(settings["out"]) if "out" in settings and not settings.get("overwrite") else None
        settings["seed"] = secrets.randbits(32) if stored is None else stored


def optional_model(first: Any, settings: dict[str, Any]) -> list[Any]:
    """The model, if the first argument is one. Otherwise that argument is the data."""
    is_path = isinstance(first, str | os.PathLike)
    if isinstance(first, Model) or callable(first) or is_path and ("data" in settings or _native.is_model(first)):
        return [first]
    if first is not None and "data" in settings:
        raise InputError("without a model, give the reference by its keyword, as in `outliers(data, reference=…)`")
    settings |= {} if first is None else {"data": first}
    return []


def loaded(given: Any, name: str, settings: dict[str, Any]) -> Any:
    """An input, opened already if it is a path and has settings of `load` to itself."""
    keys = [key for key in LoadSettings.__annotations__ if f"{key}_{name}" in settings]
    if keys and isinstance(given, str | os.PathLike):
        return load(given, **{key: settings.pop(f"{key}_{name}") for key in keys})
    return given


def is_model(given: Any, takes: str, has_data: bool) -> bool:
    """Whether an input is to be opened as a model. A run's folder that holds a result too is a model only with data."""
    if takes == "model" or callable(given):
        return True
    return has_data and isinstance(given, str | os.PathLike) and _native.is_model(given)


def is_among(given: Any, models: list[Model]) -> bool:
    return any(given is model for model in models)


def thread_count(threads: Any) -> int | None:
    try:
        if threads is None or operator.index(threads) >= 0:
            return threads  # type: ignore[no-any-return]
    except TypeError:
        pass
    raise InputError(f"`threads` must be a whole number from 0, not {threads!r}")


def take_conditions(settings: dict[str, Any], needs_classes: bool, models: list[Model]) -> tuple[Any, Any, Any]:
    """Takes the condition, the guidance and the classes out of the settings. Each model has them in its own form."""
    if not models:
        if "condition" in settings:
            raise InputError("`condition` only goes with a model")
        return None, 1, None
    if "class_" in settings and "condition" in settings:
        raise InputError("give either `class_` or `condition`")
    if needs_classes and "classes" not in settings and not isinstance(models[0], NativeModel):
        raise InputError("a function needs `classes`, which lists its conditions")
    condition = settings.pop("condition", settings.pop("class_", None))
    return condition, settings.pop("guidance", 1), settings.pop("classes", None)


def saved(given: Any, stack: ExitStack) -> _native.Source:
    """Data as it is, and a result or a trained model as its folder. A result that has none is saved for the while."""
    if isinstance(given, Model):
        if not (given.training and given.training["out"]):
            raise InputError("a model has a folder only if it was trained with `out`; give its results")
        return _native.Source.path(given.training["out"])
    if not isinstance(given, Result):
        return source(given, None)
    # Its own folder may hold pictures too, unless something else has been saved there since.
    folder = given._folder
    if not (
        folder and (folder / "result.json").exists() and _native.Result.read(folder).json() == given._native.json()
    ):
        folder = pathlib.Path(stack.enter_context(tempfile.TemporaryDirectory()))
        given.save(folder)
    return _native.Source.path(folder)


def wrapped(product: Any, printed: str, out: Any) -> Any:
    if isinstance(product, _native.Result):
        return wrap(product, out)
    if isinstance(product, dict):
        return {name: wrap(result, None) for name, result in product.items()}
    if isinstance(product, _native.Model):
        model = NativeModel(product)
        model.training = decoded(printed)
        return model
    return pathlib.Path(product)
