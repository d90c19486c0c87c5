"""`log_prob` beside sbi's own, for one point and for 512.

Usage: target/python/bin/python benches/log_prob.py, in the environment that ./test-all makes.
On sbi's network, ours takes the loosest accuracy whose error is no larger than sbi's. A network of our own is trained
on the same simulations, and is held to each of sbi's errors, against its own finest solve.
"""

import contextlib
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

ACCURACIES = (1e-3, 5e-4, 3e-4, 2e-4, 1.4e-4, 1e-4, 7e-5, 5e-5, 4e-5, 3e-5, 2e-5, 1e-5, 3e-6, 1e-6)
ROUNDS = 11
# A name, a solver, its points, and their true log-densities.
Case = tuple[str, Callable[[Any], Any], Any, Any]


def error(solve: Callable[[Any], Any], points: Any, truth: Any) -> float:
    """The root mean square, in nats."""
    return float(np.sqrt(np.mean((np.asarray(solve(points)) - np.asarray(truth)) ** 2)))


def loosest(solve: Callable[..., Any], points: Any, truth: Any, allowed: float) -> float:
    """The loosest accuracy whose error is allowed, or else the one with the least error."""
    errors = {it: error(partial(solve, accuracy=it), points, truth) for it in ACCURACIES}
    return next((it for it in ACCURACIES if errors[it] <= allowed), min(errors, key=errors.__getitem__))


def seconds(solve: Callable[[Any], Any], batch: Any) -> float:
    start = time.perf_counter()
    solve(batch)
    return time.perf_counter() - start


def cases() -> Iterator[Case]:
    errors = {}
    for method in (NPSE, FMPE):
        torch.manual_seed(0)
        # sbi logs its training into the current folder.
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            (theta, x), posterior, points, truth = sbi_problem(method)
        name, ours = method.__name__, sb.from_sbi(posterior).log_prob
        errors[name] = error(posterior.log_prob, points, truth)
        accuracy = loosest(ours, points, truth, errors[name])
        yield f"{name}, sbi", posterior.log_prob, points, truth
        yield f"{name}, ours, accuracy {accuracy:g}", partial(ours, accuracy=accuracy), points, truth
        yield f"{name}, ours, by default", ours, points, truth
    own = partial(sb.train(theta, given=x).log_prob, condition=x[0])
    truth = own(points.double(), accuracy=1e-7)
    for name, allowed in errors.items():
        accuracy = loosest(own, points, truth, allowed)
        yield f"our own, to {name}'s error, accuracy {accuracy:g}", partial(own, accuracy=accuracy), points, truth
    yield "our own, by default", own, points, truth


def main() -> None:
    warnings.simplefilter("ignore")
    everything = list(cases())
    # All take turns, so that a slow spell of the machine hits them alike.
    rounds = [
        [[seconds(solve, batch) for batch in (points[turn, None], points)] for _, solve, points, _ in everything]
        for turn in range(ROUNDS)
    ]
    print("\n| network and solver | error, nats | 1 point, ms | 512 points, ms |\n|---|---|---|---|")
    for (name, solve, points, truth), (one, many) in zip(everything, 1000 * np.median(rounds, axis=0), strict=True):
        print(f"| {name} | {error(solve, points, truth):.1e} | {one:.0f} | {many:.0f} |")


if __name__ == "__main__":
    main()
