"""Times scorebound and PyTorch in turns, on the same weights, inputs and threads. Start it with `benches/run`."""

import argparse
import itertools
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
# Each U-Net's layers and batch. The second has those of google/ddpm-cifar10-32, for a machine without the hub.
RANDOM_MODELS: dict[str, tuple[dict[str, Any], int]] = {
    "small": (
        {
            "block_out_channels": (32, 64, 64),
            "layers_per_block": 1,
            "down_block_types": ("DownBlock2D",) * 3,
            "up_block_types": ("UpBlock2D",) * 3,
            "norm_num_groups": 8,
        },
        16,
    ),
    "cifar-shaped": (
        {
            "block_out_channels": (128, 256, 256, 256),
            "down_block_types": ("DownBlock2D", "AttnDownBlock2D", "DownBlock2D", "DownBlock2D"),
            "up_block_types": ("UpBlock2D", "UpBlock2D", "AttnUpBlock2D", "UpBlock2D"),
            "downsample_padding": 0,
        },
        8,
    ),
}


@dataclass
class Side:
    """What one program has measured."""

    command: Sequence[str | Path]
    variant: str
    seconds: list[float] = field(default_factory=list)
    megabytes: float = 0.0
    values: list[float] = field(default_factory=list)

    def run(self, task: Task) -> None:
        task = task | {"variant": self.variant}
        # The host's memory says nothing of a GPU's, so there PyTorch needs no process of its own.
        result = peer_side.measure(task) if self.command == PEER and task["backend"] != "cpu" else self.spawn(task)
        self.seconds += result["seconds"][WARM_UP:]
        self.values = result.get("values", [])

    def spawn(self, task: Task) -> Any:
        # A child's own peak starts at its parent's, so a small process stands between.
        meter = ["/usr/bin/time", "-f", "%M"] if task["backend"] == "cpu" else []
        done = subprocess.run([*meter, *self.command], input=json.dumps(task), capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        if meter:
            self.megabytes = max(self.megabytes, int(done.stderr.split()[-1]) / 1024)
        return json.loads(done.stdout)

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


def model_task(name: str, scratch: str, scale: int) -> Task:
    torch.manual_seed(0)
    scheduler = DDPMScheduler()
    signal = scheduler.alphas_cumprod
    if name == "mlp":
        return {"model": "mlp", "dim": 50, "width": 256, "blocks": 3, "repeats": 100} | inputs(512 * scale, 50, signal)
    if name == "cifar":
        files = ["config.json", "scheduler_config.json", "diffusion_pytorch_model.safetensors"]
        paths = [hf_hub_download("google/ddpm-cifar10-32", file) for file in files]
        folder = str(Path(paths[0]).parent)
        return {"model": folder, "unet": "", "scheduler": "", "repeats": 12} | inputs(8 * scale, 3072, signal)
    layers, batch = RANDOM_MODELS[name]
    DDPMPipeline(UNet2DModel(sample_size=32, attention_head_dim=None, **layers), scheduler).save_pretrained(scratch)
    task = {"model": scratch, "unet": "unet", "scheduler": "scheduler", "repeats": 24}
    return task | inputs(batch * scale, 3072, signal)


def operations(task: Task) -> int:
    """The floating-point operations of the products, as they are defined: Winograd's method needs fewer."""
    work = peer_side.prepare(task | {"variant": "contiguous"})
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
        if task["precision"] == "f32" and not difference <= TOLERANCE:
            sys.exit(f"{task['work']}: the outputs differ by {difference:.1e}")
        agreement = f"{difference:.0e}"
    memory = f"{ours.megabytes:.0f} | {peer.megabytes:.0f}" if ours.megabytes else "|"
    print(
        f"| {name}, batch {batch} | {task['work']}, {task['precision']} | "
        f"{ours.milliseconds():.1f} | {peer.milliseconds():.1f} ({peer.variant}) | "
        f"{peer.milliseconds() / ours.milliseconds():.2f} | {operations(task) / ours.milliseconds() / 1e6:.0f} | "
        f"{memory} | {agreement} |",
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
    parser.add_argument("--models", nargs="+", default=models, choices=[*models, "cifar-shaped"])
    parser.add_argument("--variants", nargs="+", default=variants, choices=variants)
    parser.add_argument("--scales", nargs="+", type=int, default=[1], help="multiples of the CPU's batch sizes")
    parser.add_argument("--precisions", nargs="+", default=["f32"], choices=["f32", "tf32", "bf16"])
    parser.add_argument("--calls-only", action="store_true", help="leave out the whole evaluations of cifar")
    arguments = parser.parse_args()
    shared = {"backend": arguments.backend, "threads": arguments.threads}
    peak = Side([arguments.binaries / "time-calls"], "")
    if arguments.backend == "cpu":
        peak.run(shared | {"work": "peak", "repeats": 12})
        print(f"The CPU's peak: {peak.values[0] / peak.milliseconds() / 1e6:.0f} GFLOP/s\n")
    print("| model | work | ours, ms | PyTorch, ms | speed-up | GFLOP/s | ours, MB | PyTorch, MB | difference |")
    print("|---" * 9 + "|")
    whole: Any = None
    for name, scale, precision in itertools.product(arguments.models, arguments.scales, arguments.precisions):
        with tempfile.TemporaryDirectory() as scratch:
            task = model_task(name, scratch, scale) | shared | {"precision": precision}
            # Training has no TF32.
            works = ([] if name == "mlp" else ["forward", "gradient"]) + ([] if precision == "tf32" else ["train"])
            seconds = [compare(name, task | {"work": work}, arguments) for work in works]
        if (name, scale, precision) == ("cifar", arguments.scales[0], "f32") and not arguments.calls_only:
            whole = task["model"], *seconds[:2]
    if whole:
        answers.report(arguments.binaries, arguments.backend, arguments.threads, *whole)


if __name__ == "__main__":
    main()
