"""The peers' side of the comparison. It reads and prints the same JSON as `time_calls.rs`, one line for each round."""

import json
import math
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
from diffusers import DDPMScheduler, UNet2DModel
from torch import Tensor, nn
from torch.nn.functional import silu

Task = dict[str, Any]
# These run a forward pass that was exported to ONNX.
ENGINES = ["onnxruntime", "openvino"]


class Mlp(nn.Module):
    """The layers of scorebound's MLP."""

    def __init__(self, dim: int, width: int, blocks: int) -> None:
        super().__init__()
        self.input, self.time, self.output = nn.Linear(dim, width), nn.Linear(32, width), nn.Linear(width, dim)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(3 * blocks))

    def forward(self, x: Tensor, timesteps: Tensor) -> Tensor:
        angles = timesteps[:, None] * torch.arange(1, 17, device=x.device) * (math.pi / 1000)
        embedded = silu(self.time(torch.cat([angles.sin(), angles.cos()], 1)))
        hidden: Tensor = self.input(x)
        for at in range(0, len(self.layers), 3):
            inner = self.layers[at + 1](silu(hidden)) + self.layers[at](embedded)
            hidden = hidden + self.layers[at + 2](silu(inner))
        result: Tensor = self.output(hidden)
        return result


def training_step(network: nn.Module, predict: Callable[[Tensor], Tensor], clean: Tensor) -> Callable[[], Tensor]:
    weights = list(network.parameters())
    optimizer = torch.optim.AdamW(weights, lr=1e-5, fused=True)
    average = [weight.detach().clone() for weight in weights]

    def step() -> Tensor:
        noise = torch.randn_like(clean)
        loss = (predict(clean + noise) - noise).square().mean()
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        with torch.no_grad():
            torch._foreach_lerp_(average, [weight.detach() for weight in weights], 1e-3)
        return loss.detach()

    return step


def exported(network: nn.Module, x: Tensor, timesteps: Tensor, task: Task) -> Callable[[], Tensor]:
    """A U-Net's forward pass in one of the `ENGINES`, in f32."""
    feed = {"x": x.numpy(), "t": timesteps.numpy()}
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        torch.onnx.export(network, (x, timesteps), file.name, input_names=list(feed), dynamo=False)
        if task["variant"] == "onnxruntime":
            import onnxruntime

            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = task["threads"]
            session = onnxruntime.InferenceSession(file.name, options)
            return lambda: torch.from_numpy(session.run(None, feed)[0])
        # Its tools for converting models would send usage statistics.
        sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
        import openvino

        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": task["threads"]}
        compiled = openvino.Core().compile_model(file.name, "CPU", settings)
        return lambda: torch.from_numpy(compiled(feed)[0])


def prepare(task: Task) -> Callable[[], Tensor]:
    device = "cpu" if task["backend"] == "cpu" else "cuda"
    layout = torch.contiguous_format if task["variant"] in ["contiguous", *ENGINES] else torch.channels_last
    timesteps = torch.tensor(task["timesteps"], dtype=torch.float32, device=device)
    u, direction = (torch.tensor(task[key], device=device) for key in ("u", "direction"))
    network: Any
    if task["model"] == "mlp":
        network, shape = Mlp(task["dim"], task["width"], task["blocks"]).to(device), [-1, task["dim"]]
        u, alpha = u.view(shape), torch.ones(1, device=device)
    else:
        network = UNet2DModel.from_pretrained(task["model"], subfolder=task["unet"]).to(device, memory_format=layout)
        side = network.config.sample_size
        shape = [-1, network.config.in_channels, side, side]
        u, direction = (values.view(shape).contiguous(memory_format=layout) for values in (u, direction))
        signal = DDPMScheduler.from_pretrained(task["model"], subfolder=task["scheduler"]).alphas_cumprod
        alpha = signal[task["timesteps"]].sqrt().view(-1, 1, 1, 1).to(device)
    if task["variant"] in ENGINES:
        return exported(network, alpha * u, timesteps, task)
    call = torch.compile(network) if task["variant"] == "compiled" else network

    def predict(u: Tensor) -> Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=task.get("precision") == "bf16"):
            output = call(alpha * u, timesteps)
        result: Tensor = output if task["model"] == "mlp" else output.sample
        return result.float()

    def gradient() -> Tensor:
        tracked = u.detach().requires_grad_()
        return torch.autograd.grad(predict(tracked), tracked, direction)[0]

    if task["work"] == "train":
        return training_step(network.train(), predict, u.tanh())
    network.requires_grad_(False)
    return gradient if task["work"] == "gradient" else torch.no_grad()(lambda: predict(u))


def timer(task: Task) -> Callable[[int], dict[str, list[float]]]:
    torch.set_num_threads(task["threads"])
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = task.get("precision") == "tf32"
    torch.backends.cudnn.benchmark = True
    work = prepare(task)

    def measure(repeats: int) -> dict[str, list[float]]:
        seconds = []
        for _ in range(repeats):
            start = time.perf_counter()
            values = work().cpu()
            seconds.append(time.perf_counter() - start)
        return {"seconds": seconds, "values": values.flatten().tolist()}

    return measure


if __name__ == "__main__":
    prepared = None
    for task in map(json.loads, sys.stdin):
        prepared = prepared or timer(task)
        print(json.dumps(prepared(task["repeats"])), flush=True)
