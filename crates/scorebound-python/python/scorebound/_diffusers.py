"""diffusers' networks and schedulers, with the conventions that their pipelines call them by."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import numpy as np

from ._adapter import Prediction
from ._arrays import to_numpy
from ._errors import InputError
from ._functions import FunctionModel
from ._models import Model
from ._processes import EDM, Discrete, Flow, Process
from ._settings import FunctionSettings, check_keywords

PREDICTIONS: dict[str, Prediction] = {"epsilon": "epsilon", "v_prediction": "v", "sample": "sample"}
AUTOENCODERS = ("vae", "vqvae", "movq")
# These have DDPM's betas or a flow's times, but their networks jump to the end of the ODE.
CONSISTENCY = ("LCMScheduler", "TCDScheduler", "FlowMatchLCMScheduler")
Function = Callable[..., Any]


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

    A job's `condition` is class labels for `UNet2DModel` and `DiTTransformer2DModel`, prompt embeddings for
    `UNet2DConditionModel`, and a dict of `encoder_hidden_states` and `pooled_projections` for the transformers of
    Stable Diffusion 3 and Flux. A dict passes on any keywords. Guidance needs `unconditional` in the same form, except
    for DiT. A latent model's data and samples are latents as its network sees them, after the autoencoder's scaling.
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
    is_pixels = not has_autoencoder and shape[0] in (1, 3) and (parts is not None or name == "UNet2DModel")
    is_told = settings.setdefault("latent", not is_pixels) or "mean" in settings or "std" in settings
    usual: FunctionSettings = {} if is_told else usual_units(config, scheduler)
    if name == "DiTTransformer2DModel":
        usual["unconditional"] = config.num_embeds_ada_norm
    settings = usual | settings
    if settings.get("unconditional") is not None:
        settings["unconditional"] = kind.keywords(config, settings["unconditional"], may_be_empty=True)

    def call(x: Any, timestep: Any, keywords: Mapping[str, Any] | None = None) -> Any:
        output = kind.call(net, x, timestep, **(keywords or {}))
        # A learned variance comes as further channels.
        return output[:, : x.shape[1]] if output.shape[1] == 2 * x.shape[1] else output

    function, prediction, process = timed(call, scheduler, {"lambda_min": lambda_min, "lambda_max": lambda_max})
    # The scheduler fixes the range.
    process._open_ends = (False, False)
    network = partial(TorchNetwork, function, net, None, dtype)

    def as_rows(condition: Any) -> Any:
        return None if condition is None and "unconditional" in settings else kind.keywords(config, condition)

    # As `load` has it. At this scheduler's least noise, α is not quite 1.
    scaling = "variance-exploding" if prediction == "score" else "variance-preserving"
    return FunctionModel(name, shape, prediction, process, network, settings, as_rows, True, (), scaling)


def usual_units(config: Any, scheduler: Any) -> FunctionSettings:
    """Those that `export` recorded, or else 8-bit pixels in the range that the scheduler's pipeline gives them."""
    is_unit = type(scheduler).__name__ == "ScoreSdeVeScheduler"
    stored = config.get("_scorebound_transform") or {"kind": "unit-levels" if is_unit else "levels", "levels": 256}
    if "levels" in stored:
        return {"levels": stored["levels"], "level_range": (0, 1) if stored["kind"] == "unit-levels" else (-1, 1)}
    return {"mean": stored["mean"], "std": stored["std"]} if "mean" in stored else {}


def usual_shape(config: Any) -> tuple[int, ...]:
    side = config.get("sample_size")
    if side is None:
        raise InputError("this network has no size of its own; give `shape`, as (channels, height, width)")
    return config.in_channels, *((side, side) if isinstance(side, int) else side)


def timed(call: Function, scheduler: Any, ends: dict[str, Any]) -> tuple[Function, Prediction, Process]:
    """The network as a function of its process's own x and time."""
    name, config = type(scheduler).__name__, scheduler.config
    prediction = config.get("prediction_type", "epsilon")
    if name in CONSISTENCY:
        raise InputError(f"{name} is for consistency models, whose network predicts no score and so gives no density")
    if name == "ScoreSdeVeScheduler":
        return call, "score", EDM(config.sigma_min, config.sigma_max, **ends)
    if name.startswith("EDM") and prediction in ("epsilon", "v_prediction"):

        def denoise(x: Any, sigma: Any, *condition: Any) -> Any:
            column = sigma.view(-1, 1, 1, 1)
            output = call(scheduler.precondition_inputs(x, column), scheduler.precondition_noise(sigma), *condition)
            return scheduler.precondition_outputs(x, output, column)

        return denoise, "sample", EDM(config.sigma_min, config.sigma_max, **ends)
    if (name.startswith("FlowMatch") or prediction == "flow_prediction") and not config.get("invert_sigmas"):
        return lambda x, t, *rest: call(x, t * config.num_train_timesteps, *rest), "flow", Flow(0, **ends)
    if prediction in PREDICTIONS and follows_its_betas(scheduler):
        return call, PREDICTIONS[prediction], Discrete(scheduler.betas, **ends)
    raise InputError(f"the conventions of this {name} are not known; give a function and its process to `from_torch`")


def follows_its_betas(scheduler: Any) -> bool:
    config = scheduler.config
    if not hasattr(scheduler, "betas") or config.get("use_flow_sigmas") or config.get("timestep_type") == "continuous":
        return False
    signal = np.cumprod(1 - to_numpy(scheduler.betas).astype(np.float64))
    return bool(np.allclose(to_numpy(getattr(scheduler, "alphas_cumprod", signal)), signal, rtol=1e-3, atol=1e-6))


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
        for name, axes in self.takes.items():
            if given.get(name) is None:
                raise InputError(f"this network needs a `condition` with {' and '.join(self.takes)}")
            rows = to_numpy(given[name])
            if rows.dtype.kind not in "iuf":
                raise InputError(f"`{name}` must be numbers; a pipeline's `encode_prompt` turns text into them")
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
