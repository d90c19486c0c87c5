"""diffusers' networks and schedulers, with the conventions that their pipelines call them by."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import numpy as np

from . import _native
from ._adapter import Prediction
from ._arrays import to_numpy
from ._conditions import map_leaves
from ._errors import InputError
from ._functions import FunctionModel
from ._models import Model
from ._pipelines import Autoencoder, are_pictures, encode_prompts, is_text
from ._processes import EDM, Discrete, Flow, Process
from ._settings import FunctionSettings, check_keywords

AUTOENCODERS = ("vae", "vqvae", "movq")
# The `guidance_scale` that FluxPipeline gives a network that takes one, as FLUX.1-dev does.
EMBEDDED_GUIDANCE = 3.5
EMBEDDED = f"The network takes a guidance scale, which is {EMBEDDED_GUIDANCE} unless the condition has a `guidance`."
Function = Callable[..., Any]


class DiffusersModel(FunctionModel):
    _autoencoder: Autoencoder | None = None
    _usual_empty: Callable[[], Any] | None = None
    """Gives the empty prompt, if the pipeline has a text encoder."""

    def _empty(self, is_guided: bool) -> Any:
        own = super()._empty(is_guided)
        return self._usual_empty() if own is None and is_guided and self._usual_empty else own

    def _as_data(self, data: Any, resize: bool) -> Any:
        return self.encode(data, resize=resize) if self._autoencoder and are_pictures(data) else data

    def encode(self, pictures: Any, *, resize: bool = False) -> Any:
        return self._autoencoder.encode(pictures, resize) if self._autoencoder else super().encode(pictures)

    def decode(self, latents: Any) -> list[Any]:
        return (
            self._autoencoder.decode(getattr(latents, "x", latents)) if self._autoencoder else super().decode(latents)
        )


def from_diffusers(
    pipeline: Any,
    scheduler: Any = None,
    *,
    shape: Sequence[int] | None = None,
    lambda_min: float | None = None,
    lambda_max: float | None = None,
    dtype: Any = None,
    **settings: Unpack[FunctionSettings],
) -> Model:
    """A diffusers pipeline, or a network and its scheduler. The network stays in PyTorch, on its own device.

    A job's `condition` is class labels for `UNet2DModel` and `DiTTransformer2DModel`, and prompts for a pipeline that
    has its text encoders. Otherwise it is prompt embeddings for `UNet2DConditionModel`, and a dict of
    `encoder_hidden_states` and `pooled_projections` for the transformers of Stable Diffusion 3 and Flux. A dict passes
    on any keywords, and may have a `prompt`. Guidance moves away from `unconditional`, which by default is the empty
    prompt or DiT's empty class.

    A latent model's densities and samples are of latents as its network sees them, after the autoencoder's scaling. If
    the pipeline has its autoencoder, data may be pictures, and `decode` turns samples into pictures.
    """
    from ._torch import TorchNetwork

    check_keywords(settings, FunctionSettings.__annotations__)
    parts = getattr(pipeline, "components", None)
    net = pipeline if parts is None else parts.get("unet") or parts.get("transformer")
    scheduler = (parts or {}).get("scheduler") if scheduler is None else scheduler
    name = type(getattr(net, "_orig_mod", net)).__name__
    if name not in NETWORKS:
        raise InputError(
            f"{name} is none of {', '.join(NETWORKS)}; call it from a function, and give that to `from_torch`"
        )
    if scheduler is None:
        raise InputError("a network needs its scheduler: `from_diffusers(network, scheduler)`")
    kind, config = NETWORKS[name], net.config
    if config.get("time_embedding_type") == "learned":
        raise InputError("a learned embedding has only whole timesteps, and the estimators need those between")
    shape = tuple(shape or usual_shape(config))

    has_autoencoder = any((parts or {}).get(part) is not None for part in AUTOENCODERS)
    has_text = any(part is not None for name, part in (parts or {}).items() if name.startswith("text_encoder"))
    coder = Autoencoder.of(pipeline, shape) if has_autoencoder else None
    is_pixels = not has_autoencoder and shape[0] in (1, 3) and (parts is not None or name == "UNet2DModel")
    is_told = settings.setdefault("latent", not is_pixels) or "mean" in settings or "std" in settings
    described = read_scheduler(scheduler)
    usual: FunctionSettings = (
        {} if is_told else usual_units(config.get("_scorebound_transform") or described["transform"])
    )
    if name == "DiTTransformer2DModel":
        usual["unconditional"] = config.num_embeds_ada_norm
    settings = usual | settings

    def as_keywords(condition: Any, is_empty: bool = False) -> Any:
        given = {"prompt": condition} if is_text(condition) else condition
        if has_text and isinstance(given, Mapping) and "prompt" in given:
            rest = {key: value for key, value in given.items() if key != "prompt"}
            condition = encode_prompts(pipeline, given["prompt"], coder.size if coder else shape[1:], is_empty) | rest
        return kind.keywords(config, condition, may_be_empty=is_empty)

    if settings.get("unconditional") is not None:
        settings["unconditional"] = as_keywords(settings["unconditional"], is_empty=True)

    def call(x: Any, timestep: Any, keywords: Mapping[str, Any] | None = None) -> Any:
        """Only the network itself runs in its own type, as in diffusers' schedulers."""
        own = net.dtype
        cast = map_leaves(lambda it: it.to(own) if getattr(it, "is_floating_point", bool)() else it, keywords or {})
        output = kind.call(net, x.to(own), timestep, **cast).to(x.dtype)
        # A learned variance comes as further channels.
        return output[:, : x.shape[1]] if output.shape[1] == 2 * x.shape[1] else output

    function, prediction, process = timed(call, scheduler, described, lambda_min, lambda_max)
    # The scheduler fixes the range.
    process._open_ends = (False, False)
    network = partial(TorchNetwork, function, net, None, dtype, casts=True)

    def as_rows(condition: Any) -> Any:
        return None if condition is None and "unconditional" in settings else as_keywords(condition)

    notes, scaling = (
        described["notes"] + [EMBEDDED] * bool(config.get("guidance_embeds")),
        described["process"]["scaling"],
    )
    model = DiffusersModel(name, shape, prediction, process, network, settings, as_rows, True, notes, scaling)
    model._autoencoder, model._usual_empty = coder, partial(as_keywords, "", is_empty=True) if has_text else None
    return model


def usual_units(stored: Mapping[str, Any]) -> FunctionSettings:
    """The settings of a transform: the one that `export` recorded, or that of the scheduler's pipeline."""
    if "levels" in stored:
        return {"levels": stored["levels"], "level_range": (0, 1) if stored["kind"] == "unit-levels" else (-1, 1)}
    return {"mean": stored["mean"], "std": stored["std"]} if "mean" in stored else {}


def usual_shape(config: Any) -> tuple[int, ...]:
    side = config.get("sample_size")
    if side is None:
        raise InputError("this network has no size of its own; give `shape`, as (channels, height, width)")
    return config.in_channels, *((side, side) if isinstance(side, int) else side)


def read_scheduler(scheduler: Any) -> dict[str, Any]:
    """What `load` would make of a scheduler. A subclass counts as the class of diffusers that it extends."""
    kinds = type(scheduler).__mro__
    own: Any = next((kind for kind in kinds if kind.__module__.startswith("diffusers.")), kinds[0])
    config = {key: plain(value) for key, value in getattr(scheduler, "config", {}).items()}
    config["_class_name"] = own.__name__
    try:
        described: dict[str, Any] = json.loads(_native.scheduler(json.dumps(config)))
        # Betas that were changed by hand are not in the config.
        public = {key: value for key, value in scheduler.config.items() if not key.startswith("_")}
        if "table" in described["timesteps"] and not np.array_equal(signal(scheduler), signal(own.from_config(public))):
            betas = -np.expm1(np.diff(np.log(np.maximum(signal(scheduler), 1e-300)), prepend=0))
            config |= {"trained_betas": betas.tolist(), "rescale_betas_zero_snr": False}
            described = json.loads(_native.scheduler(json.dumps(config)))
    except InputError as error:
        advice = "" if "consistency" in str(error) else ". Give a function and its process to `from_torch`"
        raise InputError(f"the density under this {own.__name__} is not known: {error}{advice}") from None
    return described


def plain(value: Any) -> Any:
    """A value as JSON has it."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def signal(scheduler: Any) -> Any:
    """The α² of each timestep."""
    return to_numpy(scheduler.alphas_cumprod).astype(np.float64)


def timed(
    call: Function, scheduler: Any, described: Mapping[str, Any], lambda_min: float | None, lambda_max: float | None
) -> tuple[Function, Prediction, Process]:
    """The network as a function of its process's own x and time."""
    clock, usual = described["timesteps"], described["process"]
    lambda_min = usual["lambda_min"] if lambda_min is None else lambda_min
    lambda_max = usual["lambda_max"] if lambda_max is None else lambda_max
    if "table" in clock:
        return call, described["prediction"], Discrete._of_table(np.array(clock["table"]), lambda_min, lambda_max)
    if "flow" in clock:
        flow = Flow(0, lambda_min=lambda_min, lambda_max=lambda_max)
        return lambda x, t, *rest: call(x, t * clock["flow"], *rest), "flow", flow
    sigmas = (math.exp(-0.5 * usual[end]) for end in ("lambda_max", "lambda_min"))
    process = EDM(*sigmas, lambda_min=lambda_min, lambda_max=lambda_max)
    if clock == "sigma":
        return call, "score", process

    def denoise(x: Any, sigma: Any, *condition: Any) -> Any:
        column = sigma.view(-1, 1, 1, 1)
        output = call(scheduler.precondition_inputs(x, column), scheduler.precondition_noise(sigma), *condition)
        return scheduler.precondition_outputs(x, output, column)

    return denoise, "sample", process


def call_plainly(net: Any, x: Any, timestep: Any, **keywords: Any) -> Any:
    return net(x, timestep=timestep, **keywords, return_dict=False)[0]


def call_flux(net: Any, x: Any, timestep: Any, **keywords: Any) -> Any:
    """Flux sees a sequence of 2×2 patches with their places, and its time in [0, 1]."""
    import torch
    from torch.nn.functional import pixel_shuffle, pixel_unshuffle

    patches = pixel_unshuffle(x, 2)
    places = torch.cartesian_prod(*map(torch.arange, (1, *patches.shape[2:]))).to(x)
    words = x.new_zeros(keywords["encoder_hidden_states"].shape[1], 3)
    output = call_plainly(net, patches.flatten(2).mT, timestep / 1000, img_ids=places, txt_ids=words, **keywords)
    return pixel_shuffle(output.mT.reshape(patches.shape), 2)


@dataclass
class Kind:
    """A class of network."""

    takes: dict[str, int]
    """The keywords that carry its condition, each with the axes of one row. A bare condition is the first."""
    call: Function = call_plainly

    def keywords(self, config: Any, condition: Any, may_be_empty: bool = False) -> dict[str, Any] | None:
        """A condition as the network's keywords, each with a first axis of rows."""
        classes = config.get("num_class_embeds") or config.get("num_embeds_ada_norm")
        is_conditional = "class_labels" not in self.takes or classes or config.get("class_embed_type")
        if condition is None and not is_conditional:
            return None
        if not is_conditional:
            raise InputError("this network takes no `condition`")
        given = dict(condition) if isinstance(condition, Mapping) else {next(iter(self.takes)): condition}
        if config.get("guidance_embeds"):
            given["guidance"] = np.asarray(given.get("guidance", EMBEDDED_GUIDANCE), np.float64)
        if config.get("time_cond_proj_dim") and "timestep_cond" not in given:
            raise InputError(
                "this network was distilled with a guidance scale as an input; give its embedding as "
                "`timestep_cond` in the `condition`"
            )
        for name, axes in self.takes.items():
            if given.get(name) is None:
                raise InputError(f"this network needs a `condition` with {' and '.join(self.takes)}")
            rows = to_numpy(given[name])
            if rows.dtype.kind not in "iuf":
                raise InputError(
                    f"`{name}` must be numbers. Text needs a pipeline with its text encoders, or their `encode_prompt`"
                )
            given[name] = rows[None] if rows.ndim == axes else rows
        if classes and "class_labels" in self.takes:
            labels = given["class_labels"]
            if labels.ndim != 1 or not np.isin(labels, np.arange(classes + may_be_empty)).all():
                raise InputError(f"a `condition` of this network is a class from 0 to {classes - 1}, or a list of them")
            given["class_labels"] = labels.astype(np.int64)
        return given


PROMPT = {"encoder_hidden_states": 2, "pooled_projections": 1}
NETWORKS = {
    "UNet2DModel": Kind({"class_labels": 0}),
    "DiTTransformer2DModel": Kind({"class_labels": 0}),
    "UNet2DConditionModel": Kind({"encoder_hidden_states": 2}),
    "SD3Transformer2DModel": Kind(PROMPT),
    "FluxTransformer2DModel": Kind(PROMPT, call_flux),
}
