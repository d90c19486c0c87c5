"""Trains, evaluates and samples on each GPU backend of a binary, and holds the results to the CPU's on the same seed.

    cargo build --release --features wgpu,cuda
    python3 benches/gpu/check.py target/release/scorebound --fashion /usr/share/datasets/fashion-mnist

It needs only the binary and Python's standard library. Times are of whole commands.
"""

import argparse
import csv
import statistics
import sys
import tempfile
from functools import cache
from pathlib import Path

from runner import FURTHER, FURTHER_JOBS, NETWORKS, REPOSITORY, Runner, header, row

Columns = dict[str, list[float]]
# How far a GPU may be from the CPU: the training loss, relatively, and any one sample's estimate, in nats.
LOSS, SMALL_NETWORKS, FASHION = 1e-3, 0.05, 0.2
ESTIMATES = "r0 elbo log_p_ode log_density kl_paths kl_ode margin log_likelihood log_posterior".split()
DIFFERENCES = {"bias_bound": ("r0", "elbo"), "kl_upper": ("r0", "log_p_ode")}


class Check:
    def __init__(self, run: Runner, arguments: argparse.Namespace) -> None:
        self.run, self.arguments = run, arguments
        self.failures: list[str] = []
        self.on_cpu = cache(lambda words: (self.per_sample(f"{words} --backend cpu"), run.seconds))

    def hold(self, what: str, difference: float, most: float) -> str:
        if not difference <= most:
            self.failures.append(f"{what}: {difference:.2g} is more than {most}")
        return f"{difference:.0e}"

    def per_sample(self, words: str) -> Columns:
        is_sampling = words.startswith("sample")
        flags = "--out drawn --overwrite" if is_sampling else "--per-sample rows.csv"
        self.result = self.run(f"{words} {flags}")
        with (self.run.folder / ("drawn/samples.csv" if is_sampling else "rows.csv")).open() as file:
            rows = list(csv.DictReader(file))
        keys = [key for key in ESTIMATES if rows[0].get(key)]
        columns = {key: [float(row[key]) for row in rows] for key in keys}
        for key, (first, second) in DIFFERENCES.items():
            if first in columns:
                columns[key] = [a - b for a, b in zip(columns[first], columns[second], strict=True)]
        return columns

    def shifts(self, words: str, flags: str) -> Columns:
        """Each sample's estimates under these flags, less those of the CPU in f32."""
        expected, actual = self.on_cpu(words)[0], self.per_sample(f"{words} {flags}")
        return {key: [a - b for a, b in zip(actual[key], expected[key], strict=True)] for key in expected}

    def evaluate(self, backend: str, name: str, words: str, most: float) -> None:
        what, shifts = f"{backend}, {words}", self.shifts(words, f"--backend {backend}")
        nats = self.hold(what, max(abs(shift) for column in shifts.values() for shift in column), most)
        agreement = self.result["cpu_agreement"]
        self.failures += [f"{what}: {warning}" for warning in self.result["warnings"] if "differs from" in warning]
        differences = f"{agreement['noise']:.0e}, {agreement['gradient']:.0e} at {agreement['batch_size']}"
        command = " ".join(word for word in words.split() if word in [words.split()[0], "--bounds", "--data"])
        row(backend, name, command, f"{nats} nats", differences, *self.times(self.on_cpu(words)[1]))

    def times(self, on_cpu: float) -> list[str]:
        return [f"{seconds:.1f}" for seconds in (self.run.seconds, on_cpu)]

    def train(self, backend: str, name: str, words: str) -> None:
        words = f"train {words} --steps {self.arguments.steps} --overwrite"
        expected, on_cpu = self.run(f"{words} --out on-cpu --backend cpu")["loss"], self.run.seconds
        variants = [("", LOSS), ("--devices 0,0", LOSS)] + [("--precision bf16", 10 * LOSS)] * (backend == "cuda")
        # The plain run comes last, so it is the one that is evaluated.
        for flags, most in reversed(variants):
            loss = self.run(f"{words} --out {backend}-{name} --backend {backend} {flags}")["loss"]
            difference = self.hold(f"{backend}, {words} {flags}", abs(loss / expected - 1), most)
            row(backend, name, f"train {flags}", f"{difference} of the loss", "", *self.times(on_cpu))

    def backend(self, backend: str) -> None:
        steps, samples = self.arguments.solver_steps, self.arguments.samples
        for name in NETWORKS:
            self.train(backend, name, f"--config {name}.toml")
            for command in ["eval --bounds --samples 4", "eval --data digits --limit 4", "sample --samples 4"]:
                self.evaluate(backend, name, f"{command} {backend}-{name} --steps {steps}", SMALL_NETWORKS)
        for name, (_, flags) in FURTHER.items():
            self.train(backend, name, f"--config {name}.toml {flags}")
        for words in FURTHER_JOBS:
            name = words.split()[1]
            self.evaluate(backend, name, words.replace(f" {name}", f" {backend}-{name}"), SMALL_NETWORKS)
        if self.arguments.dino:
            self.features(backend)
        checks = self.run(f"devices --check --backend {backend}")["checks"]
        row(backend, "", "devices --check", f"all {len(checks)} agree", "", f"{self.run.seconds:.1f}", "")
        for words in self.fashion_commands(samples, steps):
            self.evaluate(backend, "fashion-elbo", words, FASHION)
        if self.arguments.fashion:
            (self.run.folder / "short.toml").write_text(
                (REPOSITORY / "configs/fashion-elbo.toml").read_text().split("[output]")[0]
                + "[output]\nvalid_samples = 2\ngrid_samples = 0\n"
            )
            words = f"--config short.toml --data {self.arguments.fashion} --weighting elbo"
            self.train(backend, "Fashion-MNIST", f"{words} --batch-size {min(samples, 16)}")

    def features(self, backend: str) -> None:
        words = f"quality digits --data digits --split train --samples 10 --limit 10 --features {self.arguments.dino}"
        expected, on_cpu = self.run(f"{words} --backend cpu --cache of-cpu"), self.run.seconds
        actual = self.run(f"{words} --backend {backend} --cache of-{backend}")
        ratio = actual["frechet_distance"] / expected["frechet_distance"]
        difference = self.hold(f"{backend}, {words}", abs(ratio - 1), LOSS)
        row(backend, "DINOv2", "quality", f"{difference} of the Fréchet distance", "", *self.times(on_cpu))

    def fashion_commands(self, samples: int, steps: int) -> list[str]:
        commands = [f"--bounds --samples {samples}"]
        commands += [f"--data {self.arguments.fashion} --limit {samples}"] * bool(self.arguments.fashion)
        return [f"eval fashion-elbo {command} --steps {steps}" for command in commands]

    def precisions(self, backend: str) -> None:
        header("backend", "precision", "fashion-elbo", "mean shift from the CPU in f32, nats", "ε̂")
        for precision in ["tf32", "bf16"]:
            for words in self.fashion_commands(self.arguments.samples, self.arguments.solver_steps):
                shifts = self.shifts(words, f"--backend {backend} --precision {precision}")
                means = [
                    f"{key} {statistics.mean(column):.2f} ± {statistics.stdev(column) / len(column) ** 0.5:.2f}"
                    for key, column in shifts.items()
                ]
                row(
                    backend,
                    precision,
                    words.split()[2],
                    ", ".join(means),
                    f"{self.result['cpu_agreement']['noise']:.0e}",
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=lambda path: Path(path).resolve())
    parser.add_argument("--backends", nargs="+", choices=["cuda", "wgpu"], help="by default, all that have a device")
    parser.add_argument("--fashion", type=lambda path: Path(path).resolve(), help="Fashion-MNIST's folder")
    parser.add_argument("--dino", help="a DINOv2: hf:facebook/dinov2-small, or the full path of its folder")
    parser.add_argument("--steps", type=int, default=50, help="training steps")
    parser.add_argument("--solver-steps", type=int, default=128)
    parser.add_argument("--samples", type=int, default=64, help="for the Fashion-MNIST model")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        check = Check(Runner(arguments.binary, Path(folder)), arguments)
        listed = check.run("devices")
        print(*(f"{device['id']}: {device['name']}" for device in listed["devices"]), sep="\n")
        print(*listed["unavailable"].values(), *listed["warnings"], sep="\n", file=sys.stderr)
        backends = arguments.backends or sorted({device["backend"] for device in listed["devices"]} - {"cpu"})
        header("backend", "network", "command", "largest difference", "ε̂, gradient at batch", "seconds", "on the CPU")
        for backend in backends:
            check.backend(backend)
        if "cuda" in backends:
            check.precisions("cuda")
    if check.failures or not backends:
        sys.exit("\n".join(check.failures) or "there is no GPU to check")


if __name__ == "__main__":
    main()
