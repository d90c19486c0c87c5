"""Times scorebound and its peers in turns, on the same weights, inputs and threads. Start it with `benches/run`."""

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
# What holds both sides to one instruction set: scorebound, PyTorch's own kernels and its compiler, oneDNN, and MKL.
SIMD = {
    "avx2": ("avx2", "avx2", "AVX2", "AVX2"),
    "avx512": ("avx512", "avx512", "AVX512_CORE", "AVX512"),
}
SIMD_VARIABLES = ("SCOREBOUND_SIMD", "ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS")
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
    """What one program has measured. PyTorch's process lasts through all rounds, so that it compiles only once."""

    command: Sequence[str | Path]
    variant: str
    seconds: list[float] = field(default_factory=list)
    megabytes: float = 0.0
    values: list[float] = field(default_factory=list)
    process: Any = None

    def run(self, task: Task) -> None:
        unused = 1 if self.process else WARM_UP
        task = task | {"variant": self.variant, "repeats": unused + task["repeats"]}
        # The host's memory says nothing of a GPU's, so there PyTorch needs no process of its own.
        is_inside = self.command == PEER and task["backend"] != "cpu"
        result = peer_side.timer(task)(task["repeats"]) if is_inside else self.ask(task)
        self.seconds += result["seconds"][unused:]
        self.values = result.get("values", [])

    def ask(self, task: Task) -> Any:
        if not self.process:
            # A child's own peak starts at its parent's, so a small process stands between.
            meter = ["/usr/bin/time", "-f", "%M"] if task["backend"] == "cpu" else []
            self.errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
            pipe = subprocess.PIPE
            command = [*meter, *self.command]
            self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=self.errors, text=True)
        print(json.dumps(task), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline() if self.command == PEER else ""
        return json.loads(line or self.close())

    def close(self) -> str:
        """What the process prints before it ends."""
        process, self.process = self.process, None
        if not process:
            return ""
        printed: str = process.communicate()[0]
        with self.errors:
            self.errors.seek(0)
            if process.returncode:
                sys.exit(self.errors.read())
            if process.args[0] == "/usr/bin/time":
                self.megabytes = max(self.megabytes, int(self.errors.read().split()[-1]) / 1024)
        return printed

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
        return {"model": "mlp", "dim": 50, "width": 256, "blocks": 3, "repeats": 30} | inputs(512 * scale, 50, signal)
    if name == "cifar":
        files = ["config.json", "scheduler_config.json", "diffusion_pytorch_model.safetensors"]
        paths = [hf_hub_download("google/ddpm-cifar10-32", file) for file in files]
        folder = str(Path(paths[0]).parent)
        return {"model": folder, "unet": "", "scheduler": "", "repeats": 2} | inputs(8 * scale, 3072, signal)
    layers, batch = RANDOM_MODELS[name]
    DDPMPipeline(UNet2DModel(sample_size=32, attention_head_dim=None, **layers), scheduler).save_pretrained(scratch)
    task = {"model": scratch, "unet": "unet", "scheduler": "scheduler", "repeats": 6}
    return task | inputs(batch * scale, 3072, signal)


def operations(task: Task) -> int:
    """The floating-point operations of the products, as they are defined: Winograd's method needs fewer."""
    work = peer_side.prepare(task | {"variant": "contiguous"})
    with FlopCounterMode(display=False) as counter:
        work()
    return int(counter.get_total_flops())


def compare(name: str, task: Task, arguments: argparse.Namespace) -> float:
    """Prints a row for PyTorch's fastest variant and for each engine, and returns PyTorch's seconds for one sample."""
    ours, variants = Side([arguments.binaries / "time-calls"], ""), [Side(PEER, way) for way in arguments.variants]
    has_engines = (task["work"], task["backend"], task["precision"]) == ("forward", "cpu", "f32")
    # Nothing holds ONNX Runtime to AVX2 on a processor that has more.
    is_fair = arguments.simd != "avx2" or not torch.cpu._is_avx512_supported()
    engines = [Side(PEER, way) for way in arguments.engines if has_engines and (is_fair or way != "onnxruntime")]
    for _ in range(arguments.rounds):
        for side in [ours, *variants, *engines]:
            side.run(task)
    for side in variants + engines:
        side.close()
    fastest = min(variants, key=Side.milliseconds)
    for peer in [fastest, *engines]:
        print_row(name, task, ours, peer)
    return fastest.milliseconds() / 1000 / len(task["timesteps"])


def print_row(name: str, task: Task, ours: Side, peer: Side) -> None:
    agreement, batch = "", len(task["timesteps"])
    if task["work"] != "train":
        mine, theirs = (torch.tensor(side.values).view(batch, -1) for side in (ours, peer))
        difference = float(((mine - theirs).abs().amax(1) / theirs.abs().amax(1)).max())
        if task["precision"] == "f32" and not difference <= TOLERANCE:
            sys.exit(f"{task['work']}: the outputs differ by {difference:.1e}")
        agreement = f"{difference:.0e}"
    # An engine's process also holds PyTorch, which exports its model.
    has_memory = ours.megabytes and peer.variant not in peer_side.ENGINES
    memory = f"{ours.megabytes:.0f} | {peer.megabytes:.0f}" if has_memory else "|"
    print(
        f"| {name}, batch {batch} | {task['work']}, {task['precision']} | "
        f"{ours.milliseconds():.1f} | {peer.milliseconds():.1f} ({peer.variant}) | "
        f"{peer.milliseconds() / ours.milliseconds():.2f} | {operations(task) / ours.milliseconds() / 1e6:.0f} | "
        f"{memory} | {agreement} |",
        flush=True,
    )


def force(simd: str | None) -> None:
    if simd:
        os.environ.update(zip(SIMD_VARIABLES, SIMD[simd], strict=True))
        # Code that was compiled under one instruction set crashes if it is found again under another.
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(Path(tempfile.gettempdir(), f"scorebound-inductor-{simd}"))


def peak(binaries: Path, threads: int) -> float:
    """The most operations a second, in any of a few tries."""
    side = Side([binaries / "time-calls"], "")
    side.run({"backend": "cpu", "threads": threads, "work": "peak", "repeats": 24})
    return side.values[0] / min(side.seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binaries", required=True, type=Path)
    parser.add_argument("--backend", default="cpu", choices=["cpu", "wgpu", "cuda"])
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=5)
    models, variants = ["small", "mlp", "cifar"], ["contiguous", "channels_last", "compiled"]
    parser.add_argument("--models", nargs="+", default=models, choices=[*models, "cifar-shaped"])
    parser.add_argument("--variants", nargs="+", default=variants, choices=variants)
    parser.add_argument("--engines", nargs="*", default=peer_side.ENGINES, choices=peer_side.ENGINES)
    parser.add_argument("--scales", nargs="+", type=int, default=[1], help="multiples of the CPU's batch sizes")
    parser.add_argument("--precisions", nargs="+", default=["f32"], choices=["f32", "tf32", "bf16"])
    parser.add_argument("--calls-only", action="store_true", help="leave out the whole evaluations of cifar")
    parser.add_argument("--simd", choices=SIMD, help="the instruction set of both sides; else the best")
    arguments = parser.parse_args()
    force(arguments.simd)
    shared = {"backend": arguments.backend, "threads": arguments.threads}
    if arguments.backend == "cpu":
        print(f"The CPU's peak: {peak(arguments.binaries, arguments.threads) / 1e9:.0f} GFLOP/s\n")
    print("| model | work | ours, ms | peer, ms | speed-up | GFLOP/s | ours, MB | peer, MB | difference |")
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
