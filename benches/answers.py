"""What a whole answer costs on google/ddpm-cifar10-32. `compare.py` calls this."""

import json
import math
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

MODEL = "hf:google/ddpm-cifar10-32"
# The paper's protocol takes this many Euler steps, ODE steps with a probe each, and ELBO draws.
PAPER_STEPS = 1024
# R^U needs no ELBO, and Euler's own noise is most of its spread, so a quarter of the ODE's steps will do.
PAPER_SPREAD = f"--protocol paper --samples 8 --elbo-draws 2 --ode-steps {PAPER_STEPS // 4}"


def timed(command: list[str | Path]) -> tuple[Any, float]:
    start = time.perf_counter()
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(printed), time.perf_counter() - start


def show(estimate: dict[str, float]) -> str:
    return f"{estimate['mean']:.1f} ± {estimate['stderr']:.1f}"


def report(binaries: Path, backend: str, threads: int, folder: str, forward: float, gradient: float) -> None:
    """`forward` and `gradient` are PyTorch's seconds for one sample."""

    def call(words: str) -> tuple[Any, float]:
        with tempfile.TemporaryDirectory() as out:
            flags = ["--json", "--backend", backend, "--threads", str(threads), "--out", out]
            return timed([binaries / "scorebound", *words.split(), *flags])

    start = statistics.median(call(f"sample {MODEL} --samples 1 --steps 1")[1] for _ in range(5))
    print(f"\nStarting, and drawing one sample in one step: {start:.2f} s", flush=True)

    ours, seconds = call(f"eval {MODEL} --bounds --critic off --steps 128")
    peer = ours["samples"] * PAPER_STEPS * (2 * forward + gradient)
    print(f"eval --bounds, {ours['samples']} samples: {seconds:.0f} s; the paper's calls in PyTorch: {peer:.0f} s")
    for key in ["r0", "elbo", "log_p_ode", "bias_bound", "kl_lower", "kl_upper", "step_error"]:
        print(f"  {key}: {show(ours[key])} nats", flush=True)

    paper = call(f"eval {MODEL} --bounds {PAPER_SPREAD}")[0]
    spreads = [result["kl_upper"]["stderr"] * math.sqrt(result["samples"]) for result in (ours, paper)]
    print(f"  kl_upper by Euler's scheme: {show(paper['kl_upper'])} nats, step error {show(paper['step_error'])}")
    print(f"  spread of one sample's R^U: {spreads[0]:.1f} nats, and {spreads[1]:.1f} by Euler's scheme")
    ratio = peer / seconds
    print(f"  speed-up: {ratio:.1f}; for the same error: {ratio * (spreads[1] / spreads[0]) ** 2:.1f}", flush=True)

    noise = timed([binaries / "elbo-noise", backend, folder])[0]
    print(
        f"The ELBO's variance at {noise['calls']} calls: {show(noise['ours'])} nats², "
        f"and {show(noise['even'])} with even strata ({noise['even']['mean'] / noise['ours']['mean']:.1f} times)"
    )
