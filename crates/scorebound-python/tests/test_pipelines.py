"""Prompts and pictures for pipelines that hold their own text encoders and autoencoder."""

import pathlib
import string

import diffusers
import numpy as np
import pytest
import torch
import transformers
from numpy.testing import assert_allclose
from PIL import Image
from test_diffusers import BLOCKS, assert_as_in_ddim, assert_as_in_flow, first_calls

import scorebound as sb

CROSS = {"down_block_types": ("CrossAttnDownBlock2D", "DownBlock2D"), "up_block_types": ("UpBlock2D",) * 2, **BLOCKS}
PROMPT = "a cat"


def halving(**more):
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 2, "up_block_types": ("UpDecoderBlock2D",) * 2}
    return diffusers.AutoencoderKL(block_out_channels=(4, 4), norm_num_groups=4, **blocks, **more)


def clip(kind=transformers.CLIPTextModelWithProjection):
    words = ["<|startoftext|>", "<|endoftext|>", *(it + end for it in string.ascii_lowercase for end in ("", "</w>"))]
    tokenizer = transformers.CLIPTokenizer(vocab={it: at for at, it in enumerate(words)}, merges=[], model_max_length=8)
    sizes = {"hidden_size": 4, "intermediate_size": 8, "projection_dim": 4, "num_attention_heads": 2}
    ids = {"vocab_size": len(words), "bos_token_id": 0, "eos_token_id": 1}
    return kind(transformers.CLIPTextConfig(num_hidden_layers=2, **sizes, **ids)).eval(), tokenizer


def ddim():
    return diffusers.DDIMScheduler(steps_offset=1, clip_sample=False)


def stable_diffusion():
    unet = diffusers.UNet2DConditionModel(cross_attention_dim=4, attention_head_dim=2, **CROSS)
    parts = halving(), *clip(transformers.CLIPTextModel), unet, ddim()
    return diffusers.StableDiffusionPipeline(*parts, None, None, None, False)


def stable_diffusion_xl():
    added = {
        "addition_embed_type": "text_time",
        "addition_time_embed_dim": 2,
        "projection_class_embeddings_input_dim": 16,
    }
    unet = diffusers.UNet2DConditionModel(cross_attention_dim=8, attention_head_dim=2, **added, **CROSS)
    (first, tokenizer), (second, _) = clip(transformers.CLIPTextModel), clip()
    vae = halving(latents_mean=[0.1, 0.2, 0.3, 0.4], latents_std=[1.0, 2.0, 0.5, 1.0])
    return diffusers.StableDiffusionXLPipeline(vae, first, second, tokenizer, tokenizer, unet, ddim())


def stable_diffusion_3():
    sizes = {"joint_attention_dim": 8, "caption_projection_dim": 8, "pooled_projection_dim": 8, "sample_size": 4}
    net = diffusers.SD3Transformer2DModel(
        in_channels=4, out_channels=4, num_layers=1, attention_head_dim=4, num_attention_heads=2, **sizes
    )
    parts = diffusers.FlowMatchEulerDiscreteScheduler(), halving(shift_factor=0.3), *clip(), *clip(), None, None
    return diffusers.StableDiffusion3Pipeline(net, *parts)


@pytest.mark.parametrize("make", [stable_diffusion, stable_diffusion_xl, stable_diffusion_3])
def test_prompts_guidance_and_pictures_are_the_pipelines_own(monkeypatch, make):
    pipeline = make()
    model, arguments = sb.from_diffusers(pipeline), {"prompt": PROMPT, "guidance_scale": 3, "num_inference_steps": 2}
    latents, pictures = (
        pipeline(generator=torch.Generator().manual_seed(0), output_type=kind, **arguments).images
        for kind in ("latent", "pil")
    )
    assert_allclose(np.asarray(model.decode(latents)[0], float), np.asarray(pictures[0]), atol=1)

    calls, given = (
        first_calls(monkeypatch, pipeline, prompt=PROMPT, guidance_scale=3),
        {"condition": PROMPT, "guidance": 3},
    )
    if make is stable_diffusion_3:
        assert_as_in_flow(calls, model, **given)
    else:
        assert_as_in_ddim(calls, pipeline.scheduler, model, **given)


def test_flux_takes_a_prompt_and_its_usual_guidance(monkeypatch):
    sizes = {"joint_attention_dim": 4, "pooled_projection_dim": 4, "axes_dims_rope": (2, 2, 4), "in_channels": 8}
    heads = {"num_layers": 1, "num_single_layers": 1, "attention_head_dim": 8, "num_attention_heads": 2}
    net, (encoder, tokenizer) = (
        diffusers.FluxTransformer2DModel(guidance_embeds=True, **heads, **sizes),
        clip(transformers.CLIPTextModel),
    )
    t5 = transformers.T5EncoderModel(
        transformers.T5Config(vocab_size=60, d_model=4, d_kv=2, d_ff=4, num_layers=1, num_heads=2)
    )
    parts = halving(latent_channels=2, shift_factor=0.1), encoder, tokenizer, t5.eval(), tokenizer, net
    pipeline = diffusers.FluxPipeline(diffusers.FlowMatchEulerDiscreteScheduler(), *parts)
    calls = first_calls(monkeypatch, pipeline, prompt=PROMPT, height=8, width=12, output_type="latent")
    model = sb.from_diffusers(pipeline, shape=(2, 4, 6))
    assert_as_in_flow(calls, model, lambda x: pipeline._unpack_latents(x, 8, 12, 2), condition=PROMPT)


def test_pictures_in_any_form_are_scored_as_their_latents():
    pipeline, pixels = stable_diffusion(), np.random.default_rng(0).integers(0, 256, (2, 8, 8, 3), np.uint8)
    model, pictures = sb.from_diffusers(pipeline), [Image.fromarray(it) for it in pixels]
    pathlib.Path("folder").mkdir()
    for at, picture in enumerate(pictures):
        picture.save(f"folder/{at}.PNG")
    with torch.no_grad():
        latents = pipeline.vae.encode(pipeline.image_processor.preprocess(pictures)).latent_dist.mean * 0.18215
    settings = {"condition": ["a dog", PROMPT], "only": "elbo", "elbo_draws": 2}
    for data in (pictures, pixels, torch.tensor(pixels).permute(0, 3, 1, 2), "folder"):
        assert_allclose(model.encode(data), latents, atol=1e-5)
        result = sb.likelihood(model, data, **settings)
        assert result.samples == 2 and "of latents" in str(result) and "bits" not in str(result)
    with pytest.raises(sb.InputError, match="is 9×9 and the model's pictures are 8×8"):
        sb.likelihood(model, pictures[0].resize((9, 9)), **settings)
    assert sb.likelihood(model, [it.resize((9, 12)) for it in pictures], resize=True, **settings).samples == 2
    assert [it.size for it in model.decode(sb.sample(model, 2, condition=PROMPT, steps=32))] == [(8, 8)] * 2
