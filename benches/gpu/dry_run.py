"""Runs the CUDA backend without a card: NVIDIA's NVRTC compiles every kernel, and a stand-in driver runs none.

    python3 benches/gpu/dry_run.py target/release/scorebound WHEELS_12 WHEELS_13

Each WHEELS is a folder into which pip has put NVIDIA's wheels of that version, as `.ci/gpu` does. This shows that
nothing panics, counts what the host asks of a card, and stages its failures. It says nothing of any result or speed.
It is for a machine that has no CUDA of its own, and the binary needs the feature `mpi` too.
"""

import argparse
import dataclasses
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from runner import FURTHER, FURTHER_JOBS, NETWORKS, REPOSITORY, Runner, header, row

Counts = dict[str, float]
# Solvers upload their noise for this many steps at once.
BLOCK = 32


def expect(holds: object, what: str, seen: object) -> None:
    if not holds:
        sys.exit(f"expected {what}, and saw: {seen}")


def counts(run: Runner, words: str, **environment: str) -> Counts:
    run(f"{words} --backend cuda", **environment)
    counted: Counts = json.loads((run.folder / "counts.json").read_text())
    return counted


def per_step(run: Runner, what: str, words: str, steps: tuple[int, int], **environment: str) -> Counts:
    """What a longer run adds to a shorter one."""
    short, long = (counts(run, f"{words} --steps {count}", **environment) for count in steps)
    added = {key: (long[key] - short[key]) / (steps[1] - steps[0]) for key in long}
    row(what, *(f"{round(added[key], 2):g}" for key in ["launches", "uploads", "waits", "all_reduces"]))
    return added


def every_command(run: Runner) -> None:
    for name in NETWORKS:
        commands = [f"train --config {name}.toml --out {name} --overwrite", f"eval {name} --bounds --samples 4"]
        commands += [f"eval {name} --data digits --limit 4", f"sample {name} --out drawn --overwrite"]
        for words in commands:
            rounded = counts(run, f"{words} --steps 4")["rounded_modules"]
            expect(rounded == 0, f"no tensor cores in `{words}`", rounded)
        for words in [f"{commands[0]} --precision bf16", f"{commands[1]} --precision tf32"]:
            rounded = counts(run, f"{words} --steps 4")["rounded_modules"]
            expect(rounded > 0, f"tensor cores in `{words}`", rounded)


def further_commands(run: Runner, dino: str | None) -> None:
    commands = [f"train --config {name}.toml {flags} --steps 2 --out {name}" for name, (_, flags) in FURTHER.items()]
    commands += [f"{words} --out further --overwrite" for words in FURTHER_JOBS]
    commands += [f"quality digits --data digits --samples 10 --limit 10 --features {dino} --cache kept"] * bool(dino)
    for words in commands:
        counted = counts(run, words)
        expect(counted["launches"] and not counted["rounded_modules"], f"f32 kernels in `{words}`", counted)


def every_card(run: Runner, wheels: dict[int, Path]) -> None:
    """With both compilers installed, each card gets one that knows it, and compiles its kernels anew."""
    both = f"{wheels[13]}:{wheels[12]}"
    for capability in ["70", "86", "120"]:
        card = {"STAND_IN_CAPABILITY": capability, "PYTHONPATH": both}
        for words in ["train --config U-Net.toml --out card --overwrite", "eval card --bounds --samples 2"]:
            for precision in ["f32", "bf16"][: 1 if capability == "70" else 2]:
                counted = counts(run, f"{words} --steps 2 --precision {precision}", **card)
                is_right = counted["modules"] and bool(counted["rounded_modules"]) == (precision == "bf16")
                expect(is_right, f"{precision} kernels for compute capability {capability}", counted)
    for capability, version, text in [("70", 13, "capability 7.0"), ("121", 12, "capability 12.1")]:
        card = {"STAND_IN_CAPABILITY": capability, "PYTHONPATH": str(wheels[version])}
        result = run("eval MLP --bounds --samples 2 --steps 2", 0, **card)
        expect(result["backend"] != "cuda" and text in run.printed, f"`auto` to say `{text}`", run.printed)


def ranks(run: Runner) -> None:
    """Each rank takes a card, and sums through NCCL if there is one."""
    run = dataclasses.replace(run, folder=Path(tempfile.mkdtemp(dir=run.folder)))
    run.launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    words = "train --config MLP.toml --out run --overwrite"
    added = per_step(run, "training an MLP, on one of two ranks", words, (2, 6), STAND_IN_CARDS="2")
    expect(added["all_reduces"] == 1 and "through the host" not in run.printed, "NCCL's all-reduce", added)
    without = run.environment["PYTHONPATH"].split(":")[0]
    counted = counts(run, f"{words} --steps 2", STAND_IN_CARDS="2", PYTHONPATH=without)
    expect(counted["all_reduces"] == 0 and "through the host" in run.printed, "a warning", run.printed)


def budgets(run: Runner) -> None:
    header("one step of", "launches", "uploads", "waits", "all-reduces")
    for sampler in ["sde", "ode"]:
        words = f"sample fashion-elbo --samples 64 --sampler {sampler} --out drawn --overwrite"
        added = per_step(run, f"the {sampler.upper()}, Fashion-MNIST", words, (BLOCK, 5 * BLOCK))
        expect(added["waits"] == 0 and added["uploads"] <= 1 / BLOCK, "no wait, and one upload a block", added)

    pictures = b"".join(bytes([0, *((index * 7 + at) % 256 for at in range(3072))]) for index in range(20))
    (run.folder / "data_batch_1.bin").write_bytes(pictures)
    for name, data in [("fashion-elbo", "digits --image-size 28"), ("cifar10-elbo", "data_batch_1.bin")]:
        recipe = (REPOSITORY / f"configs/{name}.toml").read_text().split("[output]")[0]
        recipe = recipe.replace("fourier_features", "# fourier_features")
        (run.folder / "recipe.toml").write_text(recipe + "[output]\nvalid_samples = 1\ngrid_samples = 0\n")
        words = f"train --config recipe.toml --data {data} --optimizer adamw --accumulate 1 --out run --overwrite"
        added = per_step(run, f"training, `{name}.toml`", words, (2, 6))
        expect(added["uploads"] <= 8 and added["waits"] == 1, "at most 8 uploads and one wait", added)
    added = per_step(run, "the same on two cards", f"{words} --devices all", (2, 6), STAND_IN_CARDS="2")
    expect(0 < added["all_reduces"] <= 2 * 4, "a few all-reduces on each card", added)


def failures(run: Runner) -> None:
    words = "eval fashion-elbo --bounds --samples 512 --steps 4 --backend cuda"
    whole, halved = run(words), run(words, STAND_IN_MEGABYTES="700")
    sizes = [result["cpu_agreement"]["batch_size"] for result in (whole, halved)]
    expect(sizes[0] == 512 > sizes[1], "a smaller batch in less memory", sizes)
    expect(whole["network_calls"] == halved["network_calls"], "the same calls", halved)
    run(words, 1, STAND_IN_MEGABYTES="1")
    expect("ran out of memory" in run.printed, "a message about memory", run.printed)
    run(words, 1, STAND_IN_LOST_AFTER="3000")
    expect("the device failed" in run.printed and "719" in run.printed, "the driver's error", run.printed)

    words = "train --config U-Net.toml --batch-size 4096 --checkpoint-every 2 --out failing --resume --backend cuda"
    launches = counts(run, f"{words.removesuffix('--backend cuda')} --steps 2")["launches"]
    saved = {path: path.read_bytes() for path in (run.folder / "failing/checkpoints").iterdir()}
    run(f"{words} --steps 99", 1, STAND_IN_MEGABYTES="300")
    expect("--accumulate" in run.printed and "step 2 is still usable" in run.printed, "what to lower", run.printed)
    expect(all(path.read_bytes() == before for path, before in saved.items()), "the checkpoint intact", saved.keys())
    run(f"{words} --steps 99", 1, STAND_IN_LOST_AFTER=str(launches))
    expect("the device failed" in run.printed and "is still usable" in run.printed, "a checkpoint", run.printed)
    run(f"{words} --steps 99 --accumulate 32", STAND_IN_MEGABYTES="300")


def diagnoses(run: Runner, wheels: dict[int, Path]) -> None:
    def says(text: str, **environment: str) -> None:
        warnings = run("devices", **environment)["warnings"]
        expect(any(text in warning for warning in warnings), f"`devices` to say `{text}`", warnings)

    expect(not run("devices", STAND_IN_CARDS="2")["warnings"], "nothing to be missing", run.printed)
    lacks = [
        ("but not libnvrtc", {"PYTHONPATH": ""}),
        ("from CUDA 13.0", {"PYTHONPATH": str(wheels[13]), "STAND_IN_VERSION": "12080"}),
        ("it is for CUDA 11.8", {"STAND_IN_VERSION": "11080"}),
    ]
    for text, environment in lacks:
        says(text, **environment)
        result = run("eval fashion-elbo --bounds --samples 2 --steps 2", 0, **environment)
        expect(result["backend"] != "cuda" and text in run.printed, f"`auto` to say `{text}`", run.printed)

    # Each of these compiles its kernels anew.
    words = "eval MLP --bounds --samples 4 --steps 2"
    environment = {"PYTHONPATH": str(wheels[13]), "XDG_CACHE_HOME": str(run.folder / "cache-13")}
    expect(counts(run, f"{words} --precision bf16", **environment)["rounded_modules"], "CUDA 13 to work", run.printed)

    # Of what is needed, PyTorch for CUDA 12 brings only the compiler.
    shutil.copytree(wheels[12] / "nvidia/cuda_nvrtc", run.folder / "bare/nvidia/cuda_nvrtc")
    environment = {"PYTHONPATH": str(run.folder / "bare"), "XDG_CACHE_HOME": str(run.folder / "cache-bare")}
    says("headers are missing", **environment)
    says("NCCL is missing", STAND_IN_CARDS="2", **environment)
    counts(run, "train --config MLP.toml --steps 2 --devices all --out bare-run", STAND_IN_CARDS="2", **environment)
    expect("NCCL is missing" in run.printed, "a warning", run.printed)
    run("train --config MLP.toml --precision bf16 --steps 2 --out bare-run --overwrite", 0, **environment)
    expect("headers are missing" in run.printed, "a warning", run.printed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ["binary", "wheels_12", "wheels_13"]:
        parser.add_argument(name, type=lambda path: Path(path).resolve())
    parser.add_argument("--dino", help="a DINOv2: hf:facebook/dinov2-small, or the full path of its folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, source = Path(name), Path(__file__).with_name("stand_in.c")
        (folder / "nvidia/nccl/lib").mkdir(parents=True)
        flags = ["-O1", "-Wall", "-Werror", "-shared", "-fPIC", "-Wl,-z,nodelete"]
        subprocess.run(["cc", *flags, source, "-o", folder / "libcuda.so"], check=True)
        # The same library, so that there is one set of counts, and where pip would put it.
        (folder / "nvidia/nccl/lib/libnccl.so.2").symlink_to(folder / "libcuda.so")
        environment = {
            "LD_LIBRARY_PATH": name,
            "PYTHONPATH": f"{arguments.wheels_12}:{folder}",
            "XDG_CACHE_HOME": str(folder / "cache"),
            "STAND_IN_COUNTS": "counts.json",
        }
        run = Runner(arguments.binary, folder, environment)
        every_command(run)
        expect(any((folder / "cache/cubecl").glob("*.db")), "compiled kernels on disk", name)
        further_commands(run, arguments.dino)
        budgets(run)
        ranks(run)
        failures(run)
        wheels = {12: arguments.wheels_12, 13: arguments.wheels_13}
        diagnoses(run, wheels)
        every_card(run, wheels)
    print("\nEvery kernel compiled, and each staged failure had its message.")


if __name__ == "__main__":
    main()
