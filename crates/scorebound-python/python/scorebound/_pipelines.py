"""A diffusers pipeline's text encoders and autoencoder, used as the pipeline itself uses them."""

import inspect
import os
import pathlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import is_instance, to_numpy
from ._errors import InputError

PICTURE_ENDINGS = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff")


def is_text(condition: Any) -> bool:
    is_listed = isinstance(condition, list | np.ndarray) or is_instance(condition, "pandas", "Series")
    return isinstance(condition, str) or (
        is_listed and np.ndim(condition) == 1 and all(isinstance(it, str) for it in condition)
    )


def encode_prompts(pipeline: Any, prompts: Any, size: tuple[int, ...], is_empty: bool) -> dict[str, Any]:
    """The network's keywords for these prompts. One that `is_empty` is encoded as the pipeline's negative prompt is."""
    import torch

    prompts = [prompts] if isinstance(prompts, str) else [str(prompt) for prompt in prompts]
    distinct, places = np.unique(prompts, return_inverse=True)
    offered = {"prompt_2": None, "prompt_3": None, "device": pipeline._execution_device, "num_images_per_prompt": 1}
    offered |= {"do_classifier_free_guidance": is_empty, "negative_prompt": prompts[0] or None if is_empty else None}
    taken = inspect.signature(pipeline.encode_prompt).parameters
    with torch.no_grad():
        encoded = [
            pipeline.encode_prompt(str(prompt), **{name: it for name, it in offered.items() if name in taken})
            for prompt in distinct
        ]
    # Stable Diffusion gives each embedding and then its negative one. Flux has no negative ones.
    has_negatives = "do_classifier_free_guidance" in taken
    parts = range(is_empty, len(encoded[0]), 2) if has_negatives else range(2)
    words, *pooled = (np.concatenate([to_numpy(it[part]) for it in encoded])[places] for part in parts)
    if not pooled:
        return {"encoder_hidden_states": words}
    if "unet" not in pipeline.components:
        return {"encoder_hidden_states": words, "pooled_projections": pooled[0]}
    # Stable Diffusion XL is also told the picture's original size, its crop and its size.
    sizes = np.array([[*size, 0, 0, *size]], np.float64)
    return {"encoder_hidden_states": words, "added_cond_kwargs": {"text_embeds": pooled[0], "time_ids": sizes}}


def picture_files(path: Any) -> list[pathlib.Path]:
    files = sorted(pathlib.Path(path).rglob("*")) if os.path.isdir(path) else [pathlib.Path(path)]
    return [file for file in files if file.suffix.lower() in PICTURE_ENDINGS and not file.name.startswith(".")]


def are_pictures(data: Any) -> bool:
    if isinstance(data, str | os.PathLike):
        return bool(picture_files(data))
    first = data[0] if isinstance(data, list | tuple) and data else data
    return is_instance(first, "PIL.Image", "Image") or str(getattr(first, "dtype", "")).endswith("uint8")


class Autoencoder:
    """Between pictures and the latents that the network sees."""

    def __init__(self, module: Any, shape: tuple[int, ...]) -> None:
        self._module, self._shape, config = module, shape, module.config
        self.size = tuple(side * 2 ** (len(config.block_out_channels) - 1) for side in shape[1:])
        # The decoder takes `latent·scale + shift`.
        self._scale = np.reshape(config.get("latents_std") or 1.0, (-1, 1, 1)) / config.scaling_factor
        self._shift = np.reshape(config.get("latents_mean") or config.get("shift_factor") or 0.0, (-1, 1, 1))

    @classmethod
    def of(cls, pipeline: Any, shape: tuple[int, ...]) -> "Autoencoder | None":
        module = pipeline.components.get("vae") or pipeline.components.get("vqvae")
        return cls(module, shape) if type(module).__name__ in ("AutoencoderKL", "VQModel") else None

    def _each(self, method: Callable[[Any], Any], items: Any) -> NDArray[Any]:
        """One item at a time, in evaluation mode and at least f32."""
        import torch

        from ._torch import TorchNetwork

        network = TorchNetwork(method, self._module, None, None)
        with network.borrowed([]), torch.no_grad():
            return np.concatenate([to_numpy(method(network.array(item[None]))) for item in items])

    def encode(self, pictures: Any, resize: bool) -> NDArray[Any]:
        """Each picture's latent is the mean of the encoder's distribution."""

        def mean(x: Any) -> Any:
            encoded = self._module.encode(x, return_dict=False)[0]
            return encoded if is_instance(encoded, "torch", "Tensor") else encoded.mode()

        if not are_pictures(pictures):
            raise InputError("pictures are PIL images, a uint8 array, or the path of an image or a folder of them")
        pixels = (self._pixels(name, picture, resize) for name, picture in named_pictures(pictures))
        return np.asarray((self._each(mean, pixels) - self._shift) / self._scale)

    def _pixels(self, name: str, picture: Any, resize: bool) -> NDArray[Any]:
        from PIL import ImageOps

        picture, (height, width) = ImageOps.exif_transpose(picture), self.size
        if picture.mode.startswith(("I", "F")):
            raise InputError(f"{name} has more than 8 bits a channel; convert it to 8-bit RGB")
        if picture.size != (width, height) and not resize:
            raise InputError(
                f"{name} is {picture.width}×{picture.height} and the model's pictures are {width}×{height}; pass "
                "`resize=True`, or make the model with another `shape`"
            )
        picture = ImageOps.fit(picture.convert("L" if self._module.config.in_channels == 1 else "RGB"), (width, height))
        return np.moveaxis(np.atleast_3d(picture), 2, 0) / 127.5 - 1

    def decode(self, latents: Any) -> list[Any]:
        from PIL import Image

        from ._data import in_shape

        latents = in_shape(to_numpy(latents), self._shape) * self._scale + self._shift
        decoded = self._each(lambda x: self._module.decode(x, return_dict=False)[0], latents)
        levels = np.moveaxis(((decoded + 1) * 127.5).round().clip(0, 255).astype(np.uint8), 1, 3)
        return [Image.fromarray(picture.squeeze(2) if picture.shape[2] == 1 else picture) for picture in levels]


def named_pictures(pictures: Any) -> Any:
    """Each PIL image, with what a message calls it."""
    from PIL import Image

    if isinstance(pictures, str | os.PathLike):
        return ((str(file), Image.open(file)) for file in picture_files(pictures))
    is_one = isinstance(pictures, Image.Image) or getattr(pictures, "ndim", 4) < 4

    def as_image(picture: Any) -> Any:
        if isinstance(picture, Image.Image):
            return picture
        array = to_numpy(picture)
        return Image.fromarray(
            (np.moveaxis(array, 0, 2) if array.shape[-1] > 4 and array.ndim == 3 else array).squeeze()
        )

    return ((f"picture {at}", as_image(picture)) for at, picture in enumerate([pictures] if is_one else pictures))
