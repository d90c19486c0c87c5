"""Where the CPU's time goes: each kind of kernel's share, the products' share of the peak, and the serial share.

Usage: target/peer/bin/python benches/shares.py target/release [--simd avx2], after benches/run. It needs Linux's perf.

The main thread is kept out of the pool, so what it does is serial. So is burn's bookkeeping of its autodiff graphs,
which takes one lock.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import compare
import torch
from diffusers import UNet2DModel

# The first pattern that a function's name matches.
KINDS = {
    "products": "kernels::gemm",
    "tile transforms": "winograd::tiles",
    "weight transforms": "winograd::filters|kernels::transpose",
    "norms": "group_norm|layer_norm",
    "other kernels": "backend::kernels",
    "copying, allocation": "^_*(mem|mi_)|page",
    "the rest": "",
}
UNDER_LOCK = "GraphLocator|GraphCleaner|GraphMutexClient::graph"
PASSES = {"forward": 1, "gradient": 2, "train": 3}
JOBS = {
    "`eval --bounds`, `fashion-elbo`": "eval checkpoints/fashion-elbo --bounds --critic off --steps 32 --samples 62"
}

# Whether a sample is of the main thread, its time, and its function.
Sample = tuple[bool, float, str]


def profile(command: list[Any], given: str = "") -> tuple[str, list[Sample]]:
    with tempfile.TemporaryDirectory() as folder:
        record = ["perf", "record", "-e", "cpu-clock", "-F", "2000", "-k", "realtime", "-o", f"{folder}/data"]
        printed = subprocess.run([*record, *command], input=given, capture_output=True, text=True, check=True).stdout
        script = ["perf", "script", "-F", "pid,tid,time,ip,sym", "-i", f"{folder}/data"]
        lines = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    found = re.findall(r"(\d+)/(\d+) +([\d.]+): +\w+ (.*)", lines)
    return printed, [(process == thread, float(time), name) for process, thread, time, name in found]


def serial(samples: list[Sample]) -> str:
    count = sum(is_main or bool(re.search(UNDER_LOCK, name)) for is_main, _, name in samples)
    return f"{100 * count / len(samples):.1f}"


def merged(channels: int, tokens: int) -> int:
    """The operations of the two linear layers that an attention with one head does without."""
    return 4 * tokens * channels**2 if tokens >= channels else 0


def spared(task: compare.Task) -> float:
    """The operations of one pass that Winograd's method and an attention's merged layers save."""
    if task["model"] == "mlp":
        return 0
    network: Any = UNet2DModel.from_pretrained(task["model"], subfolder=task["unet"])
    saved = []
    for name, layer in network.named_modules():
        if isinstance(layer, torch.nn.Conv2d) and (layer.kernel_size, layer.stride) == ((3, 3), (1, 1)):
            products_per_tile = 25 if "upsamplers" in name else 36
            each = 2 * (9 - products_per_tile / 16) * layer.in_channels * (layer.in_channels >= 8)
            layer.register_forward_hook(lambda _, __, output, each=each: saved.append(each * output.numel()))
        elif getattr(layer, "heads", 0) == 1 and task["work"] != "train":
            layer.register_forward_hook(lambda _, __, output: saved.append(merged(*output.flatten(2).shape[1:])))
    network(torch.zeros(1, 3, 32, 32), 0)
    return float(sum(saved) * len(task["timesteps"]))


def row(binaries: Path, task: compare.Task, peak: float) -> list[str]:
    printed, samples = profile([binaries / "time-calls"], json.dumps(task))
    result = json.loads(printed)
    seconds = result["seconds"][compare.WARM_UP :]
    samples = [sample for sample in samples if result["end"] - sum(seconds) < sample[1] < result["end"]]
    kinds = Counter(next(kind for kind in KINDS if re.search(KINDS[kind], name)) for _, _, name in samples)
    done = (compare.operations(task) - PASSES[task["work"]] * spared(task)) * len(seconds)
    shares = [kinds[kind] / len(samples) for kind in KINDS] + [done / (kinds["products"] / 2000) / peak]
    return [f"{100 * share:.0f}" for share in shares] + [serial(samples)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", type=Path)
    parser.add_argument("--simd", choices=compare.SIMD)
    arguments = parser.parse_args()
    compare.force(arguments.simd)
    peak = compare.peak(arguments.binaries, 1)
    print(f"| % | {' | '.join(KINDS)} | products, of one core's peak | serial |\n" + "|---" * (len(KINDS) + 3) + "|")
    for name in ("small", "mlp", "cifar"):
        with tempfile.TemporaryDirectory() as scratch:
            task = compare.model_task(name, scratch, 1)
            task.update(
                backend="cpu", threads=os.cpu_count(), apart=True, repeats=compare.WARM_UP + 6 * task["repeats"]
            )
            for work in ["train"] if name == "mlp" else PASSES:
                cells = row(arguments.binaries, task | {"work": work}, peak)
                print(f"| {name}, {work} | {' | '.join(cells)} |", flush=True)
    for name, words in JOBS.items():
        # With a list of devices, the program's main thread is out of the pool too.
        samples = profile([arguments.binaries / "scorebound", *words.split(), "--devices", "cpu"])[1]
        print(f"{name}: {serial(samples)}% is serial")


if __name__ == "__main__":
    main()
