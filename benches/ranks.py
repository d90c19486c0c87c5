"""Times a training step on one process and on two MPI ranks.

Usage: python3 benches/ranks.py BINARY FASHION_MNIST_FOLDER
The binary needs the feature `mpi`. Each time is the difference between a longer and a shorter run, divided by the extra
steps, and is the median of three such pairs.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RECIPE = Path(__file__).parents[1] / "configs/fashion-elbo.toml"
STEPS = (10, 70)
TWO_RANKS = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
WAYS = {
    "one process, one thread": ([], 1),
    "one process, two threads": ([], 2),
    "two ranks of one thread, shared memory": (TWO_RANKS, 1),
    "two ranks of one thread, TCP": ([*TWO_RANKS, "--mca", "btl", "tcp,self"], 1),
}


def seconds(command: list[str], steps: int) -> float:
    start = time.perf_counter()
    subprocess.run([*command, f"--steps={steps}"], check=True, capture_output=True)
    return time.perf_counter() - start


def main(binary: str, data: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        recipe = Path(folder, "recipe.toml")
        recipe.write_text(RECIPE.read_text().split("[output]")[0] + "[output]\nvalid_samples = 0\ngrid_samples = 0\n")
        train = [binary, "train", f"--config={recipe}", f"--data={data}", f"--out={folder}/run", "--overwrite"]
        times: dict[str, list[float]] = {way: [] for way in WAYS}
        for way, (launcher, threads) in [*WAYS.items()] * 3:
            short, long = (seconds([*launcher, *train, f"--threads={threads}"], steps) for steps in STEPS)
            times[way].append(1000 * (long - short) / (STEPS[1] - STEPS[0]))
    medians = [statistics.median(values) for values in times.values()]
    print("| way | ms for a step | speed-up |\n|---|---|---|")
    for way, median in zip(WAYS, medians, strict=True):
        print(f"| {way} | {median:.1f} | {medians[0] / median:.2f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
