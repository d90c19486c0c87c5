"""Trains and evaluates on each GPU backend of a binary, and holds the results to the CPU's on the same seed.

    cargo build --release --features wgpu,cuda
    python3 benches/gpu_check.py target/release/scorebound

It needs only the binary and Python's standard library. The times include compiling the kernels.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

# Each covers all layers of its network: convolutions, normalisation, attention and dropout.
RECIPES = {
    "U-Net": '[data]\nsource = "digits"\n[network]\nchannels = [16, 16]\n[training]\ndropout = 0.1\n',
    "MLP": '[data]\nsource = "digits"\n[network]\nwidth = 64\nblocks = 1\n[training]\ndropout = 0.1\n',
}
OUTPUT = "[output]\nvalid_samples = 4\ngrid_samples = 0\n"
ESTIMATES = ["r0", "elbo", "log_p_ode"]


def call(binary: str, words: str, folder: str) -> tuple[Any, float]:
    start = time.perf_counter()
    done = subprocess.run([binary, *words.split(), "--json"], cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{words}\n{done.stderr}")
    return json.loads(done.stdout), time.perf_counter() - start


def check(arguments: argparse.Namespace, backend: str, name: str, folder: str) -> bool:
    def both(words: str) -> tuple[Any, Any, str]:
        (cpu, cpu_time), (gpu, gpu_time) = (
            call(arguments.binary, f"{words.format(side)} --backend {side}", folder) for side in ("cpu", backend)
        )
        return cpu, gpu, f"{gpu_time:.1f} s (CPU {cpu_time:.1f} s)"

    Path(folder, "recipe.toml").write_text(RECIPES[name] + OUTPUT)
    cpu, gpu, training = both(f"train --config recipe.toml --steps {arguments.steps} --batch-size 4 --out {{}}")
    loss = abs(gpu["loss"] / cpu["loss"] - 1)
    if backend == "cuda":
        words = f"train --config recipe.toml --steps {arguments.steps} --batch-size 4 --out bf16 --precision bf16"
        rounded, seconds = call(arguments.binary, f"{words} --backend cuda", folder)
        training += f"; in bf16 {seconds:.1f} s, with a loss {rounded['loss'] / cpu['loss']:.4f} times the CPU's"
    # Both backends evaluate the run that the GPU trained.
    cpu, gpu, evaluation = both(f"eval {backend} --bounds --samples 4 --steps {arguments.solver_steps}")
    nats = max(abs(gpu[key]["mean"] - cpu[key]["mean"]) for key in ESTIMATES)
    agreement = gpu["cpu_agreement"]
    print(
        f"| {backend} | {gpu['device']} | {name} | {training} | {loss:.0e} | {evaluation} | {nats:.0e} | "
        f"{agreement['noise']:.0e}, {agreement['gradient']:.0e} |",
        flush=True,
    )
    return bool(loss <= 1e-3 and nats <= 0.05)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=lambda path: str(Path(path).resolve()))
    parser.add_argument("--steps", type=int, default=50, help="training steps")
    parser.add_argument("--solver-steps", type=int, default=32)
    parser.add_argument("--networks", nargs="+", default=list(RECIPES), choices=list(RECIPES))
    arguments = parser.parse_args()
    listed = call(arguments.binary, "devices", ".")[0]
    for reason in listed["unavailable"].values():
        print(reason, file=sys.stderr)
    backends = sorted({device["backend"] for device in listed["devices"]} - {"cpu"})
    print("| backend | device | network | train | loss, relative | eval | estimates, nats | ε̂, gradient |")
    print("|---" * 8 + "|")
    passed = []
    for backend in backends:
        for name in arguments.networks:
            with tempfile.TemporaryDirectory() as folder:
                passed.append(check(arguments, backend, name, folder))
    if not passed or not all(passed):
        sys.exit("a GPU disagrees with the CPU" if passed else "there is no GPU to check")


if __name__ == "__main__":
    main()
