"""Times scorebound and PyTorch in turns, on the same weights, inputs and threads. Start it with `benches/run`."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import answers
import peer as peer_side
import torch
from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel
from huggingface_hub import hf_hub_download
from torch.utils.flop_counter import FlopCounterMode

Task = dict[str, Any]

# A virtual machine can take several steps to back a large model's memory with pages.
WARM_UP = 4
TOLERANCE = 1e-4
PEER = [sys.executable, str(Path(__file__).with_name("peer.py"))]


@dataclass
class Side:
    """What one program has measured."""

    command: Sequence[str | Path]
    variant: str
    seconds: list[float] = field(default_factory=list)
    megabytes: float = 0.0
    values: list[float] = field(default_factory=list)

    def run(self, task: Task) -> None:
        with tempfile.TemporaryFile("w+") as given:
            json.dump(task | {"variant": self.variant}, given)
            given.seek(0)
            # A child's own peak starts at its parent's, so a small process stands between.
            timed = ["/usr/bin/time", "-f", "%M", *self.command]
            done = subprocess.run(timed, stdin=given, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(done.stderr)
        result = json.loads(done.stdout)
        self.seconds += result["seconds"][WARM_UP:]
        self.megabytes = max(self.megabytes, int(done.stderr.split()[-1]) / 1024)
        self.values = result.get("values", [])

    def milliseconds(self) -> float:
        return 1000 * statistics.median(self.seconds)


def inputs(batch: int, dim: int, signal: torch.Tensor) -> Task:
    timesteps = torch.linspace(20, 980, batch).long()
    variance = 1 / signal[timesteps].double() - 1
    return {
        "timesteps": timesteps.tolist(),
        "log_snr": (-variance.log()).tolist(),
        "u": (torch.randn(batch, dim) * (0.25 + variance[:, None]).sqrt()).flatten().tolist(),
        "direction": torch.randn(batch * dim).tolist(),
    }


def model_task(name: str, scratch: str) -> Task:
    torch.manual_seed(0)
    scheduler = DDPMScheduler()
    signal = scheduler.alphas_cumprod
    if name == "mlp":
        return {"model": "mlp", "dim": 50, "width": 256, "blocks": 3, "repeats": 100} | inputs(512, 50, signal)
    if name == "cifar":
        files = ["config.json", "scheduler_config.json", "diffusion_pytorch_model.safetensors"]
        paths = [hf_hub_download("google/ddpm-cifar10-32", file) for file in files]
        folder = str(Path(paths[0]).parent)
        return {"model": folder, "unet": "", "scheduler": "", "repeats": 12} | inputs(8, 3072, signal)
    unet = UNet2DModel(
        sample_size=32,
        block_out_channels=(32, 64, 64),
        layers_per_block=1,
        down_block_types=("DownBlock2D",) * 3,
        up_block_types=("UpBlock2D",) * 3,
        attention_head_dim=None,
        norm_num_groups=8,
    )
    DDPMPipeline(unet, scheduler).save_pretrained(scratch)
    return {"model": scratch, "unet": "unet", "scheduler": "scheduler", "repeats": 24} | inputs(16, 3072, signal)


def operations(task: Task) -> int:
    """The floating-point operations of the products, as they are defined: Winograd's method needs fewer."""
    work = peer_side.prepare(task | {"variant": "contiguous", "backend": "cpu"})
    with FlopCounterMode(display=False) as counter:
        work()
    return int(counter.get_total_flops())


def compare(name: str, task: Task, arguments: argparse.Namespace) -> float:
    """Prints a row, and returns PyTorch's seconds for one sample."""
    ours, peers = Side([arguments.binaries / "time-calls"], ""), [Side(PEER, way) for way in arguments.variants]
    for _ in range(arguments.rounds):
        for side in [ours, *peers]:
            side.run(task)
    peer, agreement, batch = min(peers, key=Side.milliseconds), "", len(task["timesteps"])
    if task["work"] != "train":
        mine, theirs = (torch.tensor(side.values).view(batch, -1) for side in (ours, peer))
        difference = float(((mine - theirs).abs().amax(1) / theirs.abs().amax(1)).max())
        if not difference <= TOLERANCE:
            sys.exit(f"{task['work']}: the outputs differ by {difference:.1e}")
        agreement = f"{difference:.0e}"
    print(
        f"| {name} | {task['work']} | {ours.milliseconds():.1f} | {peer.milliseconds():.1f} ({peer.variant}) | "
        f"{peer.milliseconds() / ours.milliseconds():.2f} | {operations(task) / ours.milliseconds() / 1e6:.0f} | "
        f"{ours.megabytes:.0f} | {peer.megabytes:.0f} | {agreement} |",
        flush=True,
    )
    return peer.milliseconds() / 1000 / batch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binaries", required=True, type=Path)
    parser.add_argument("--backend", default="cpu", choices=["cpu", "wgpu", "cuda"])
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=2)
    models, variants = ["small", "mlp", "cifar"], ["contiguous", "channels_last", "compiled"]
    parser.add_argument("--models", nargs="+", default=models, choices=models)
    parser.add_argument("--variants", nargs="+", default=variants, choices=variants)
    parser.add_argument("--calls-only", action="store_true", help="leave out the whole evaluations of cifar")
    arguments = parser.parse_args()
    shared = {"backend": arguments.backend, "threads": arguments.threads}
    peak = Side([arguments.binaries / "time-calls"], "")
    peak.run(shared | {"work": "peak", "repeats": 12})
    print(f"The CPU's peak: {peak.values[0] / peak.milliseconds() / 1e6:.0f} GFLOP/s\n")
    print("| model | work | ours, ms | PyTorch, ms | speed-up | GFLOP/s | ours, MB | PyTorch, MB | difference |")
    print("|---" * 9 + "|")
    for name in sorted(arguments.models, key=models.index):
        with tempfile.TemporaryDirectory() as scratch:
            task = model_task(name, scratch) | shared
            works = ["train"] if name == "mlp" else ["forward", "gradient", "train"]
            seconds = [compare(name, task | {"work": work}, arguments) for work in works]
        if name == "cifar" and not arguments.calls_only:
            answers.report(arguments.binaries, arguments.backend, arguments.threads, task["model"], *seconds[:2])


if __name__ == "__main__":
    main()
