"""DINOv2's features against `transformers`', the distances against their definitions, and every kind of samples."""

import pathlib

import gaussian
import numpy as np
import pytest
import scipy.linalg
import torch
from PIL import Image
from transformers import Dinov2Config, Dinov2Model

import scorebound as sb

pytestmark = pytest.mark.filterwarnings("ignore:The Fréchet distance")


def tiny_dino(**config):
    shape = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 3, "patch_size": 28, "image_size": 140}
    network = Dinov2Model(Dinov2Config(**shape | config)).eval()
    for name, parameter in network.named_parameters():
        parameter.data += torch.randn_like(parameter) * (0.02 if "projection.weight" in name else 0.2)
    network.save_pretrained("dino")
    return network


def pictures(shape, count=12, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, *shape), np.uint8)


def features(network, levels):
    opened = [Image.fromarray(it.squeeze()).convert("RGB") for it in np.moveaxis(levels, 1, 3)]
    pixels = np.stack([it.resize((224, 224), Image.Resampling.BICUBIC) for it in opened]) / 255
    pixels = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        return network(torch.tensor(np.moveaxis(pixels, 3, 1)).float()).pooler_output.numpy()


def cached():
    (file,) = pathlib.Path("cache").iterdir()
    return file


@pytest.mark.parametrize(
    ("shape", "config"),
    [
        ((1, 28, 28), {}),
        ((3, 33, 20), {"use_swiglu_ffn": True}),
        ((3, 300, 500), {"image_size": 518, "patch_size": 14}),
    ],
)
def test_features_are_those_of_transformers(shape, config):
    network, reference = tiny_dino(**config), pictures(shape)
    result = sb.quality(pictures(shape, seed=1), reference, features="dino", cache="cache")
    own = np.frombuffer(cached().read_bytes()[:-16], "<f4").reshape(12, 24)
    assert result.features == "dino" and own.std(0).min() > 1e-3
    assert np.abs(own - features(network, reference)).max() < 1e-4


def test_a_cache_serves_only_its_own_pictures_and_network():
    tiny_dino()
    own, reference = pictures((1, 8, 8)), pictures((1, 8, 8), seed=1)

    def distance(reference, cache="cache"):
        return sb.quality(own, reference, features="dino", cache=cache).kernel_distance

    first, written = distance(reference), cached().stat().st_mtime_ns
    assert distance(reference) == first and cached().stat().st_mtime_ns == written
    cached().write_bytes(bytes(8) + cached().read_bytes()[8:])
    assert distance(reference) == first
    reference[7] //= 2
    assert distance(reference) == distance(reference, "fresh") != first
    tiny_dino()
    assert distance(reference) == distance(reference, "fresher")


def test_the_distances_are_their_definitions():
    own, reference = sb.sample(gaussian.model(mean=0.2, std=1.2), 300, steps=32, seed=0), gaussian.draw(200, 2)
    own.x = own.x.astype(np.float32).astype(np.float64)
    result = sb.quality(own, reference)
    assert result.features == "standardised values" and sb.quality(own.x, reference).features == "normal scores"
    x, y = ((it - reference.mean(0)) / reference.std(0, ddof=1) for it in (own.x, reference))

    def kernel(a, b):
        values = (a @ b.T / 3 + 1) ** 3
        return values[~np.eye(len(a), dtype=bool)].mean() if a is b else values.mean()

    def covered(a, b):
        radii = np.sort(np.linalg.norm(b[:, None] - b, axis=2))[:, 5]
        return (np.linalg.norm(a[:, None] - b, axis=2) <= radii).any(1).mean()

    first, second = np.cov(x.T), np.cov(y.T)
    frechet = ((x.mean(0) - y.mean(0)) ** 2).sum() + np.trace(first + second - 2 * scipy.linalg.sqrtm(first @ second))
    found = [result.kernel_distance.mean, result.precision.mean, result.recall.mean, result.frechet_distance]
    truth = [kernel(x, x) + kernel(y, y) - 2 * kernel(x, y), covered(x, y), covered(y, x), frechet]
    assert found == pytest.approx(truth, rel=1e-9)


def test_a_model_and_its_samples_give_the_same():
    model, reference = gaussian.model(), gaussian.draw(400)
    result = sb.quality(model, reference, 400, steps=32)
    assert isinstance(result, sb.Quality) and abs(result.kernel_distance.mean) < 3 * result.kernel_distance.stderr
    saved = sb.quality(sb.sample(model, 400, steps=32, seed=0), reference)
    assert saved.kernel_distance == pytest.approx(result.kernel_distance, rel=1e-4)
    narrow = sb.quality(model, reference, 400, steps=32, threshold=-2)
    assert narrow.kernel_distance.mean > 3 * narrow.kernel_distance.stderr and narrow.recall.mean < 0.5
    with pytest.raises(sb.InputError, match="`steps` only goes with a model"):
        sb.quality(reference, reference, steps=8)


def test_a_copied_picture_is_shown_beside_its_original():
    tiny_dino()
    training, own = pictures((1, 8, 8), 50, 1), pictures((1, 8, 8))
    own[3] = training[41]
    result = sb.quality(
        own, pictures((1, 8, 8), seed=2), features="dino", cache="cache", train_data=training, out="out"
    )
    rows = result.to_pandas().reset_index(drop=True)
    assert rows["distance"][3] == 0 and rows["distance"].drop(3).min() > 0.5 and rows["nearest"][3] == "41"
    page = sb.report("out", out="report.html").read_text()
    assert "0.000 from 41" in page and page.count("data:image/png") >= 12
