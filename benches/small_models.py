"""Rows a second of a table's exact ODE log-likelihood, beside zuko's solver, which is also sbi's, on the same weights.

Usage: target/python/bin/python benches/small_models.py target/release/scorebound, in the environment that ./test-all
makes. The truth is zuko's solver at a tight tolerance in f64. Our time is that of the whole command, at the loosest
accuracy whose error is as small as zuko's at its defaults.
"""

import argparse
import csv
import json
import math
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import zuko
from safetensors.torch import load_file
from torch.nn.functional import layer_norm, linear, silu

ACCURACIES = [1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5]
# The rows that the error is measured on.
CHECKED = 64


def table(rows: int, dim: int) -> Any:
    """Pairs of columns that each form a banana."""
    z = np.random.default_rng(0).normal(size=(2, rows, dim // 2))
    return np.hstack([z[0], 0.5 * z[0] ** 2 + 0.4 * z[1]])


def in_zuko(run: Path, rows: Any, dtype: Any, **tolerances: float) -> tuple[Any, int]:
    """Each row's log-likelihood, and the calls of the network."""
    about = json.loads((run / "model.json").read_text())
    weights = {name: values.to(dtype) for name, values in load_file(run / "weights.safetensors").items()}
    low, high, calls = about["process"]["lambda_min"], about["process"]["lambda_max"], []
    axes, variances = weights["gaussian.axes"].T, weights["gaussian.variances"]

    def layer(name: str, x: Any) -> Any:
        return linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def correction(x: Any, timestep: Any) -> Any:
        angles = timestep * torch.arange(1, 17) * (math.pi / 1000)
        embedded, hidden = (
            silu(layer("time", torch.stack([angles.sin(), angles.cos()], 1).flatten())),
            layer("input", x),
        )
        for block in (f"blocks.{index}" for index in range(about["architecture"]["mlp"]["blocks"])):
            inner = layer(f"{block}.first", silu(hidden)) + layer(f"{block}.time", embedded)
            hidden = hidden + layer(f"{block}.second", silu(inner))
        return layer("output", layer_norm(hidden, hidden.shape[1:], weights["norm.weight"], weights["norm.bias"]))

    def slope(t: Any, x: Any) -> Any:
        calls.append(t)
        log_snr = high + (low - high) * t
        alpha, sigma, variance = log_snr.sigmoid().sqrt(), (-log_snr).sigmoid().sqrt(), (-log_snr).exp()
        scale = (variances + variance).rsqrt()
        whitened = (x / alpha - weights["gaussian.mean"]) @ axes * scale
        corrected = correction(4 * whitened @ axes.T, 999 * t) @ axes
        noise = (whitened * variance.sqrt() + corrected * variances.sqrt()) * scale @ axes.T
        return (low - high) * 0.5 * sigma * (sigma * x - noise)

    mean, spread = (torch.tensor(about["transform"][key], dtype=dtype) for key in ("mean", "std"))
    ends = torch.tensor([0, 1], dtype=dtype)
    with torch.no_grad():
        flow = zuko.transforms.FreeFormJacobianTransform(slope, *ends, **tolerances)
        end, change = flow.call_and_ladj((torch.tensor(rows, dtype=dtype) - mean) / spread)
    prior = torch.distributions.Normal(0, (1 + math.exp(low)) ** -0.5)
    return (prior.log_prob(end).sum(1) + change - spread.log().sum()).numpy(), len(calls)


def timed(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(binary: Path, folder: Path, dim: int) -> str:
    def call(words: str) -> None:
        subprocess.run([binary, *words.split()], cwd=folder, check=True, capture_output=True)

    def ours(accuracy: float, limit: int) -> Any:
        flags = f"--only ode --accuracy {accuracy} --limit {limit} --per-sample rows.csv --out scores --overwrite"
        call(f"eval run --data test.csv {flags}")
        with (folder / "rows.csv").open() as rows:
            return np.array([float(row["log_p_ode"]) for row in csv.DictReader(rows)])

    count = 8192 // dim
    rows = table(20_000 + count, dim)
    for name, part in (("train", rows[count:]), ("test", rows[:count])):
        np.savetxt(folder / f"{name}.csv", part, delimiter=",")
    call("train --data train.csv --split all --steps 1500 --out run")
    truth = in_zuko(folder / "run", rows[:CHECKED], torch.float64, atol=1e-9, rtol=1e-9)[0]

    def error(values: Any) -> float:
        return float(np.sqrt(np.mean((values[:CHECKED] - truth) ** 2)))

    peer = partial(in_zuko, folder / "run", rows[:count], torch.float32)
    values, calls = peer()
    accuracy = next((nats for nats in ACCURACIES if error(ours(nats, CHECKED)) <= error(values)), ACCURACIES[-1])
    turns = [(timed(peer), timed(partial(ours, accuracy, count))) for _ in range(3)]
    theirs, mine = (count / statistics.median(seconds) for seconds in zip(*turns, strict=True))
    steps = json.loads((folder / "scores/result.json").read_text())["gradient_calls"] / (count * dim)
    return (
        f"| {dim} | {count} | {error(values):.0e}, {calls}, {theirs:.0f} | "
        f"{error(ours(accuracy, CHECKED)):.0e}, {steps:.0f}, {mine:.0f} | {mine / theirs:.1f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    binary = parser.parse_args().binary.resolve()
    print("| D | rows | zuko: error in nats, calls, rows a second | ours | speed-up |\n|---|---|---|---|---|")
    for dim in (2, 8, 30):
        with tempfile.TemporaryDirectory() as folder:
            print(compare(binary, Path(folder), dim), flush=True)


if __name__ == "__main__":
    main()
