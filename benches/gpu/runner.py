"""Runs the binary in a scratch folder, for the two checks beside this file."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[2]
# Each covers all layers of its network: convolutions, normalisation, attention and dropout.
NETWORKS = {"U-Net": "channels = [16, 16]", "MLP": "width = 64\nblocks = 1"}


@dataclass
class Runner:
    binary: Path
    folder: Path
    environment: dict[str, str] = field(default_factory=dict)
    # Of the last call.
    seconds: float = 0.0
    printed: str = ""

    def __post_init__(self) -> None:
        (self.folder / "fashion-elbo").symlink_to(REPOSITORY / "checkpoints/fashion-elbo")
        for name, keys in NETWORKS.items():
            recipe = f'[data]\nsource = "digits"\n[network]\n{keys}\n[training]\ndropout = 0.1\nbatch_size = 4\n'
            (self.folder / f"{name}.toml").write_text(recipe + "[output]\nvalid_samples = 4\ngrid_samples = 0\n")

    def __call__(self, words: str, status: int = 0, /, **environment: str) -> Any:
        """The JSON of a command that must end with this status, and without a panic."""
        start = time.perf_counter()
        done = subprocess.run(
            [self.binary, *words.split(), "--json"],
            cwd=self.folder,
            env=os.environ | self.environment | environment,
            capture_output=True,
            text=True,
        )
        self.seconds, self.printed = time.perf_counter() - start, done.stderr
        if done.returncode != status or "panicked" in done.stderr:
            sys.exit(f"`{words}` ended with status {done.returncode}:\n{done.stderr}")
        return json.loads(done.stdout) if status == 0 else None


def header(*columns: str) -> None:
    print("\n| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
