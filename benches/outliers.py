"""The AUROC of each score of `scorebound outliers`, for a Fashion-MNIST model against seven kinds of other picture.

Usage: python benches/outliers.py BINARY MODEL FASHION_MNIST_FOLDER OUT. It needs NumPy and Pillow.
"""

import csv
import gzip
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

DIGITS = Path(__file__).parents[1] / "crates/scorebound-data/src/readers/digits-idx3-ubyte.gz"
COUNT = 100


def read_idx(path: Path, side: int) -> NDArray[np.uint8]:
    return np.frombuffer(gzip.decompress(path.read_bytes())[16:], np.uint8).reshape(-1, side, side)


def with_patch_inverted(image: Image.Image, left: int, top: int) -> Image.Image:
    pixels = np.array(image)
    pixels[top : top + 6, left : left + 6] ^= 255
    return Image.fromarray(pixels)


def as_jpeg(image: Image.Image) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=75)
    return Image.open(file)


def write_sets(fashion: Path, folder: Path) -> None:
    test = [Image.fromarray(pixels) for pixels in read_idx(fashion / "t10k-images-idx3-ubyte.gz", 28)[: 4 * COUNT]]
    digits = (read_idx(DIGITS, 8)[:COUNT] * (255 / 16)).round().astype(np.uint8)
    noise = np.random.default_rng(0).integers(0, 256, (COUNT, 28, 28), np.uint8)
    corners = np.random.default_rng(1).integers(0, 23, (COUNT, 2))
    sets = {
        "ordinary": test[COUNT:],
        "digits": [Image.fromarray(pixels).resize((28, 28), Image.Resampling.BILINEAR) for pixels in digits],
        "blank": [Image.new("L", (28, 28), round(grey)) for grey in np.linspace(0, 255, COUNT)],
        "blurred": [image.filter(ImageFilter.GaussianBlur(1)) for image in test[:COUNT]],
        "noise": [Image.fromarray(pixels) for pixels in noise],
        "upside-down": [image.transpose(Image.Transpose.FLIP_TOP_BOTTOM) for image in test[:COUNT]],
        "patch": [with_patch_inverted(image, *corner) for image, corner in zip(test, corners, strict=False)],
        "jpeg": [as_jpeg(image) for image in test[:COUNT]],
    }
    for name, images in sets.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number, image in enumerate(images):
            image.save(folder / name / f"{number:03}.png")


def auroc(ordinary: NDArray[np.float64], odd: NDArray[np.float64]) -> str:
    """With DeLong's standard error."""
    wins = 0.5 + 0.5 * np.sign(odd[:, None] - ordinary[None])
    variance = wins.mean(1).var(ddof=1) / len(odd) + wins.mean(0).var(ddof=1) / len(ordinary)
    return f"{wins.mean():.3f} ± {np.sqrt(variance):.3f}"


def main(binary: str, model: str, fashion: str, out: str) -> None:
    pictures, table = Path(out, "pictures"), Path(out, "scores.csv")
    write_sets(Path(fashion), pictures)
    files = ["--data", str(pictures), "--reference", fashion, "--per-sample", str(table), "--out", f"{out}/result"]
    subprocess.run([binary, "outliers", model, *files], check=True)
    rows = list(csv.DictReader(table.read_text().splitlines()))
    kinds = np.array([row["name"].split("/")[0] for row in rows])
    others = ["digits", "blank", "blurred", "noise", "upside-down", "patch", "jpeg"]
    print("| score |", " | ".join(others), "|")
    for name, column, sign in [
        ("profile", "score", 1),
        ("likelihood", "log_likelihood", -1),
        ("dimension", "dimension", -1),
    ]:
        scores = sign * np.array([float(row[column]) for row in rows])
        cells = [auroc(scores[kinds == "ordinary"], scores[kinds == kind]) for kind in others]
        print(f"| `{name}` |", " | ".join(cells), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
