"""One protocol on google/ddpm-cifar10-32, natively and through PyTorch, and the share that is not the model's.

Usage: target/python/bin/python benches/python_overhead.py [SAMPLES], in the environment that ./test-all makes.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from diffusers import DDPMPipeline

import scorebound as sb

NAME = "google/ddpm-cifar10-32"


def main() -> None:
    samples, inside = int(sys.argv[1]) if sys.argv[1:] else 8, 0.0

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            nonlocal inside
            start = time.perf_counter()
            result = function(*arguments, **keywords)
            inside += time.perf_counter() - start
            return result

        return call

    pipeline = DDPMPipeline.from_pretrained(NAME)
    pipeline.unet.to(memory_format=torch.channels_last)
    pipeline.unet.forward, torch.autograd.grad = timed(pipeline.unet.forward), timed(torch.autograd.grad)
    results, seconds = [], []
    for model in (sb.load(f"hf:{NAME}"), sb.from_diffusers(pipeline)):
        start = time.perf_counter()
        results.append(sb.bounds(model, samples, critic="off"))
        seconds.append(time.perf_counter() - start)
    print(f"{samples} samples: {seconds[0]:.0f} s natively, and {seconds[1]:.0f} s through PyTorch {torch.__version__}")
    print(f"speed-up {seconds[1] / seconds[0]:.2f}; outside the model: {1 - inside / seconds[1]:.2%}")
    for key in ("r0", "elbo", "log_p_ode"):
        difference = np.abs(results[0].per_sample[key] - results[1].per_sample[key]).max()
        print(f"largest difference in {key}: {difference:.3f} nats")


if __name__ == "__main__":
    main()
