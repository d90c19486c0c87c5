"""`log_prob` beside sbi's own, for one point and for 512.

Usage: target/python/bin/python benches/log_prob.py, in the environment that ./test-all makes.
On sbi's network, ours takes the loosest accuracy whose error is no larger than sbi's. A network of our own is trained
on the same simulations, and is held to each of sbi's errors, against its own finest solve.
"""

import contextlib
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from python_peers import sbi_problem
from sbi.inference import FMPE, NPSE

import scorebound as sb

ACCURACIES = (1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6, 1e-6)


def error(solve: Callable[[Any], Any], points: Any, truth: Any) -> float:
    """The root mean square, in nats."""
    return float(np.sqrt(np.mean((np.asarray(solve(points)) - np.asarray(truth)) ** 2)))


def seconds(solve: Callable[[Any], Any], points: Any) -> Iterator[float]:
    """The median for one point, and for all."""
    for batches in (points[:15, None], [points] * 5):
        times = []
        for batch in batches:
            start = time.perf_counter()
            solve(batch)
            times.append(time.perf_counter() - start)
        yield statistics.median(times)


def show(name: str, solve: Callable[[Any], Any], points: Any, truth: Any) -> None:
    nats, (one, many) = error(solve, points, truth), seconds(solve, points)
    print(f"\r| {name} | {nats:.1e} | {1000 * one:.0f} | {1000 * many:.0f} |", flush=True)


def show_ours(name: str, solve: Callable[..., Any], points: Any, truth: Any, allowed: float) -> None:
    errors = {it: error(partial(solve, accuracy=it), points, truth) for it in ACCURACIES}
    accuracy = next((it for it in ACCURACIES if errors[it] <= allowed), min(errors, key=errors.__getitem__))
    show(f"{name}, accuracy {accuracy:g}", partial(solve, accuracy=accuracy), points, truth)
    show(f"{name}, by default", solve, points, truth)


def main() -> None:
    warnings.simplefilter("ignore")
    print("| network and solver | error, nats | 1 point, ms | 512 points, ms |\n|---|---|---|---|")
    errors = {}
    for method in (NPSE, FMPE):
        torch.manual_seed(0)
        # sbi logs its training into the current folder.
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            (theta, x), posterior, points, truth = sbi_problem(method)
        show(f"{method.__name__}, sbi", posterior.log_prob, points, truth)
        allowed = errors[method.__name__] = error(posterior.log_prob, points, truth)
        show_ours(f"{method.__name__}, ours", sb.from_sbi(posterior).log_prob, points, truth, allowed)
    own = partial(sb.train(theta, given=x).log_prob, condition=x[0])
    truth = own(points.double(), accuracy=1e-7)
    for name, allowed in errors.items():
        show_ours(f"our own, to {name}'s error", own, points, truth, allowed)


if __name__ == "__main__":
    main()
