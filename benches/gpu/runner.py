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
# What those leave out: Muon, which needs 24 channels, Fourier features, classes, and a table's model.
FURTHER = {
    "classes": ("channels = [32]", "--optimizer muon --fourier-features 1,4 --labels auto"),
    "table": (NETWORKS["MLP"], "--data trees.csv --given species --batch-size 32"),
}
FURTHER_JOBS = [
    "sample classes --class 3 --guidance 2 --samples 2 --steps 8",
    "eval classes --bounds --samples 2 --steps 8 --paths 2",
    "distance classes classes --guidance-b 2 --samples 2 --steps 8",
    "classify classes --data digits --limit 2 --draws 2",
    "outliers classes --data digits --limit 2 --reference digits --reference-limit 16 --elbo-draws 4",
    "sample table --given-data oak.csv --samples 4 --steps 8",
    "eval table --data trees.csv --limit 4",
    "eval table --bounds --given-data oak.csv --samples 4 --steps 8",
    "calibrate table --data trees.csv --limit 2 --samples 9",
]


@dataclass
class Runner:
    binary: Path
    folder: Path
    environment: dict[str, str] = field(default_factory=dict)
    # Of the last call.
    seconds: float = 0.0
    printed: str = ""
    # What starts the binary, such as `mpirun`.
    launcher: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        (self.folder / "fashion-elbo").symlink_to(REPOSITORY / "checkpoints/fashion-elbo")
        (self.folder / "trees.csv").symlink_to(REPOSITORY / "datasets/trees.csv")
        (self.folder / "oak.csv").write_text("species\noak\n")
        for name, keys in [*NETWORKS.items(), *((name, keys) for name, (keys, _) in FURTHER.items())]:
            recipe = f'[data]\nsource = "digits"\n[network]\n{keys}\n[training]\ndropout = 0.1\nbatch_size = 4\n'
            # Validation rows would give a table's young network no weight beside its mixtures.
            output = f"[output]\nvalid_samples = {0 if name == 'table' else 4}\ngrid_samples = 0\n"
            (self.folder / f"{name}.toml").write_text(recipe + output)

    def __call__(self, words: str, status: int = 0, /, **environment: str) -> Any:
        """The JSON of a command that must end with this status, and without a panic."""
        start = time.perf_counter()
        done = subprocess.run(
            [*self.launcher, self.binary, *words.split(), "--json"],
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
