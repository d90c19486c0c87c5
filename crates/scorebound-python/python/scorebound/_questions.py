"""The questions that people ask of a likelihood: which model, which class, and which items are odd."""

import pathlib
from collections.abc import Mapping
from typing import Any, Unpack

from . import _native
from ._errors import InputError
from ._jobs import likelihood, run
from ._models import Model, NativeModel, as_model, class_names
from ._results import Classification, Comparison, Outliers, Result, load_result, wrap
from ._settings import ClassifySettings, LikelihoodSettings, OutlierSettings, Path, check_keywords


def compare(
    a: Model | Result | Path, b: Model | Result | Path, /, data: Any = None, **settings: Unpack[LikelihoodSettings]
) -> Comparison:
    """Scores two models on the same items with the same noise, and gives `a` less `b` with a `verdict`.

    Both are evaluated over one range of λ. Without `data`, both are results of `likelihood`, or their folders.
    """
    check_keywords(settings, LikelihoodSettings)
    given: dict[str, Any] = {name: value for name, value in settings.items() if value is not None}
    own: dict[str, Any] = {name: given.pop(name) for name in ("out", "overwrite", "per_sample") if name in given}
    if data is None:
        if given or isinstance(a, Model) or isinstance(b, Model):
            raise InputError("models and their settings need `data`; without it, give two results")
        first, second = (it if isinstance(it, Result) else load_result(it) for it in (a, b))
    elif isinstance(a, Result) or isinstance(b, Result) or given.keys() & {"shard", "target_stderr"}:
        raise InputError("`data` goes with two models, and with neither `shard` nor `target_stderr`")
    else:
        first, second = score_both([as_model(a), as_model(b)], data, given, own)
    result: Comparison = wrap(_native.compare(first._native, second._native, own), own.get("out"))
    result._index = first._index
    return result


def score_both(models: list[Model], data: Any, given: dict[str, Any], own: dict[str, Any]) -> list[Result]:
    """What either model was trained on is no test of both, so the test split wins if it is either's default."""
    if "split" not in given and isinstance(data, str | pathlib.PurePath):
        splits = {_native.default_split(it._native, data) for it in models if isinstance(it, NativeModel)}
        given = given | ({"split": "test"} if "test" in splits else {})
    one, other = (run("range", model, given, data=data, progress=False) for model in models)
    if ends := one.shared_with(other):
        given = given | {"lambda_min": ends[0], "lambda_max": ends[1]}
    folders: list[dict[str, Any]] = [
        {"out": pathlib.Path(own["out"], name), "overwrite": own.get("overwrite")} if "out" in own else {}
        for name in "ab"
    ]
    return [likelihood(model, data, **given, **folder) for model, folder in zip(models, folders, strict=True)]


def classify(model: Model | Path, data: Any, **settings: Unpack[ClassifySettings]) -> Classification:
    """Gives each item its class probabilities, and with labels the accuracy and the calibration.

    A function's `classes` are its conditions, such as `range(10)`, or a dict of them by name. They are equally likely.
    """
    check_keywords(settings, ClassifySettings)
    given: dict[str, Any] = dict(settings)
    model, classes = as_model(model), given.pop("classes", None)
    if isinstance(model, NativeModel) != (classes is None):
        raise InputError("`classes` lists the conditions of a function; a model from `load` or `train` knows its own")
    if classes is not None:
        conditions = list(classes.values()) if isinstance(classes, Mapping) else classes
        names = class_names(list(classes))
        if len(set(names)) != len(names):
            raise InputError("`classes` has a class twice")
        given |= {"condition": conditions, "classes": names}
    result: Classification = run("classify", model, given, data=data)
    return result


def outliers(model: Model | Path, data: Any, reference: Any, **settings: Unpack[OutlierSettings]) -> Outliers:
    """Ranks items by how odd they are, each with a p-value against a `reference` that the model was not trained on."""
    check_keywords(settings, OutlierSettings)
    result: Outliers = run("outliers", model, settings, data=data, reference=reference)
    return result
