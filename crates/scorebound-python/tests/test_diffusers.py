"""diffusers' models beside scorebound's own kernels, and beside their own pipelines."""

import contextlib
import copy

import accelerate
import diffusers
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import scorebound as sb

BLOCKS = {"block_out_channels": (8, 8), "layers_per_block": 1, "norm_num_groups": 4, "sample_size": 4}
PLAIN = {"down_block_types": ("DownBlock2D",) * 2, "up_block_types": ("UpBlock2D",) * 2, **BLOCKS}


def autoencoder(**more):
    return diffusers.AutoencoderKL(block_out_channels=(4,), norm_num_groups=4, **more)


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipeline")
    model = sb.train("digits", steps=300, recipe="[network]\nchannels = [8, 16]\ngroups = 4")
    sb.export(model, folder)
    return folder


def test_one_unet_gives_the_same_values_here_and_natively(digits):
    models = sb.load(digits), sb.from_diffusers(diffusers.DDPMPipeline.from_pretrained(digits))
    pixels = np.random.default_rng(0).integers(0, 17, (4, 8, 8))
    for job in (lambda model: sb.bounds(model, 6, steps=64), lambda model: sb.likelihood(model, pixels, steps=64)):
        native, foreign = (job(model).per_sample for model in models)
        assert native.keys() == foreign.keys() and "elbo" in native
        for key in native.keys() - {"name"}:
            assert_allclose(foreign[key], native[key], atol=0.05, err_msg=key)


@pytest.mark.parametrize(
    ("scheduler", "config"),
    [
        (diffusers.DDPMScheduler(prediction_type="v_prediction", rescale_betas_zero_snr=True), {}),
        (diffusers.HeunDiscreteScheduler(prediction_type="sample"), {}),
        (diffusers.ScoreSdeVeScheduler(sigma_max=50), {"time_embedding_type": "fourier"}),
    ],
)
def test_other_schedulers_agree_with_the_native_reader(scheduler, config):
    net = diffusers.UNet2DModel(**PLAIN, **config)
    net.save_pretrained("net")
    scheduler.save_pretrained("scheduler")
    models = sb.load("net", scheduler="scheduler"), sb.from_diffusers(net, scheduler)
    pixels = np.random.default_rng(0).integers(0, 256, (2, 4, 4, 3), np.uint8)
    native, foreign = (sb.likelihood(it, pixels, steps=32, lambda_min=-6, lambda_max=5).per_sample for it in models)
    assert_allclose(foreign["log_p_ode"], native["log_p_ode"], atol=0.05)


def test_one_head_over_more_tokens_than_channels_agrees_with_pytorch():
    """scorebound merges the four layers of such an attention into two."""
    blocks = {"down_block_types": ("AttnDownBlock2D",) * 2, "up_block_types": ("AttnUpBlock2D",) * 2}
    net, scheduler = diffusers.UNet2DModel(**BLOCKS, **blocks, attention_head_dim=None), diffusers.DDPMScheduler()
    pixels = np.random.default_rng(0).integers(0, 256, (2, 4, 4, 3), np.uint8)

    def score(model):
        return sb.likelihood(model, pixels, steps=32, lambda_min=-6, lambda_max=5).per_sample["log_p_ode"]

    net.save_pretrained("net")
    scheduler.save_pretrained("scheduler")
    truth = score(sb.from_diffusers(net, scheduler))
    assert_allclose(score(sb.load("net", scheduler="scheduler")), truth, atol=0.005)
    # The test can tell: even the queries' bias matters.
    with torch.no_grad():
        net.up_blocks[1].attentions[1].to_q.bias.neg_()
    assert abs(score(sb.from_diffusers(net, scheduler)) - truth).max() > 0.02


@pytest.mark.parametrize("name", ["LCMScheduler", "TCDScheduler", "FlowMatchLCMScheduler"])
def test_a_consistency_model_is_refused(name):
    with pytest.raises(sb.InputError, match="consistency"):
        sb.from_diffusers(diffusers.UNet2DModel(**PLAIN), getattr(diffusers, name)())


def first_calls(monkeypatch, pipeline, **arguments):
    """Runs a pipeline. Returns the scheduler's input and the model's output at some steps, with their timesteps."""
    seen, step = [], pipeline.scheduler.step

    def record(output, timestep, x, *more, **keywords):
        seen.append((x.clone(), float(timestep), output.clone()))
        return step(output, timestep, x, *more, **keywords)

    monkeypatch.setattr(pipeline.scheduler, "step", record)
    pipeline.set_progress_bar_config(disable=True)
    pipeline(num_inference_steps=4, **arguments)
    return seen[1:3]


def noise_of(model, u, log_snr, **given):
    """The ε̂ that the estimators would get."""
    with model._adapted(given.get("condition"), given.get("guidance", 1)) as (adapter, *_):
        answer = adapter.predict(u.double().numpy().tobytes(), np.array([log_snr], float).tobytes(), [0])
    return np.frombuffer(answer[0]).reshape(u.shape)


def assert_as_in_ddim(calls, scheduler, model, **given):
    for x, timestep, noise in calls:
        signal = scheduler.alphas_cumprod[int(timestep)].double()
        found = noise_of(model, x[:1] / signal.sqrt(), float(signal.logit()), **given)
        assert_allclose(found, noise[:1], atol=2e-4)


def assert_as_in_flow(calls, model, unpack=lambda x: x, **given):
    for x, timestep, velocity in calls:
        x, velocity, t = unpack(x), unpack(velocity), timestep / 1000
        assert_allclose(noise_of(model, x / (1 - t), 2 * np.log(1 / t - 1), **given), x + (1 - t) * velocity, atol=2e-4)


def test_stable_diffusion_with_guidance_is_of_latents(monkeypatch):
    blocks = {"down_block_types": ("CrossAttnDownBlock2D", "DownBlock2D"), "up_block_types": ("UpBlock2D",) * 2}
    unet = diffusers.UNet2DConditionModel(cross_attention_dim=6, attention_head_dim=2, **blocks, **BLOCKS)
    scheduler = diffusers.DDIMScheduler(beta_schedule="scaled_linear", steps_offset=1, clip_sample=False)
    pipeline = diffusers.StableDiffusionPipeline(autoencoder(), None, None, unet, scheduler, None, None, None, False)
    prompt, empty = torch.randn(2, 1, 5, 6)
    arguments = {"prompt_embeds": prompt, "negative_prompt_embeds": empty, "height": 8, "width": 8}
    calls = first_calls(monkeypatch, pipeline, guidance_scale=3, output_type="latent", **arguments)
    model = sb.from_diffusers(pipeline, shape=(4, 8, 8), unconditional=empty)
    assert_as_in_ddim(calls, scheduler, model, condition=prompt[0], guidance=3)

    model, given = sb.from_diffusers(pipeline), {"condition": prompt, "steps": 4}
    with pytest.warns(sb.ScoreboundWarning):
        drawn = sb.sample(model, 2, out="drawn", **given)
        results = drawn, sb.likelihood(model, drawn.x, **given), sb.bounds(model, 2, **given)
    for result in results:
        assert result.model["latent"] and "of latents" in str(result) and "of latents" in result._repr_html_()
        assert "bits" not in f"{result} {vars(result).keys()} {result.per_sample.keys()}"
    page = sb.report(*results)
    assert "<th>bits" not in page.read_text() and not list(page.parent.rglob("*.png"))
    assert not any("bits" in plot.read_text() for plot in page.parent.rglob("*.svg"))
    with pytest.raises(sb.InputError, match="`unconditional`"):
        sb.bounds(model, guidance=3, **given)
    with pytest.raises(sb.InputError, match="encode_prompt"):
        sb.bounds(model, condition=["a cat"])
    with pytest.raises(sb.InputError, match="needs a `condition`"):
        sb.bounds(model)


def test_dit_with_guidance_and_a_learned_variance(monkeypatch):
    sizes = {"num_attention_heads": 2, "attention_head_dim": 4, "num_layers": 1, "sample_size": 4}
    net = diffusers.DiTTransformer2DModel(in_channels=4, out_channels=8, **sizes).eval()
    pipeline = diffusers.DiTPipeline(net, autoencoder(), diffusers.DDIMScheduler())
    calls = first_calls(monkeypatch, pipeline, class_labels=[7], guidance_scale=2.5, output_type="np")
    # In training mode DiT drops its labels at random.
    net.train()
    model = sb.from_diffusers(pipeline)
    assert_as_in_ddim(calls, pipeline.scheduler, model, condition=7, guidance=2.5)
    with pytest.raises(sb.InputError, match="class from 0 to 999"):
        sb.bounds(model, condition=[1000])


def test_stable_diffusion_3(monkeypatch):
    sizes = {"joint_attention_dim": 6, "caption_projection_dim": 8, "pooled_projection_dim": 3, "sample_size": 4}
    heads = {"num_layers": 1, "attention_head_dim": 4, "num_attention_heads": 2}
    net = diffusers.SD3Transformer2DModel(in_channels=4, out_channels=4, **heads, **sizes)
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler(shift=3)
    pipeline = diffusers.StableDiffusion3Pipeline(net, scheduler, autoencoder(), *[None] * 6)
    words, pooled = torch.randn(1, 5, 6), torch.randn(1, 3)
    arguments = {"prompt_embeds": words, "pooled_prompt_embeds": pooled, "guidance_scale": 1, "output_type": "latent"}
    condition = {"encoder_hidden_states": words, "pooled_projections": pooled}
    assert_as_in_flow(first_calls(monkeypatch, pipeline, **arguments), sb.from_diffusers(pipeline), condition=condition)


def test_flux(monkeypatch):
    sizes = {"joint_attention_dim": 6, "pooled_projection_dim": 3, "axes_dims_rope": (2, 2, 4), "in_channels": 8}
    heads = {"num_layers": 1, "num_single_layers": 1, "attention_head_dim": 8, "num_attention_heads": 2}
    net = diffusers.FluxTransformer2DModel(guidance_embeds=True, **heads, **sizes)
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler()
    pipeline = diffusers.FluxPipeline(scheduler, autoencoder(latent_channels=2), *[None] * 4, net)
    words, pooled = torch.randn(1, 5, 6), torch.randn(1, 3)
    arguments = {"prompt_embeds": words, "pooled_prompt_embeds": pooled, "height": 4, "width": 6}
    calls = first_calls(monkeypatch, pipeline, guidance_scale=3.5, output_type="latent", **arguments)
    condition = {"encoder_hidden_states": words, "pooled_projections": pooled, "guidance": 3.5}
    model = sb.from_diffusers(pipeline, shape=(2, 4, 6))
    assert_as_in_flow(calls, model, lambda x: pipeline._unpack_latents(x, 4, 6, 1), condition=condition)


def test_edms_preconditioning():
    net, scheduler = diffusers.UNet2DModel(**PLAIN, num_class_embeds=3), diffusers.EDMEulerScheduler()
    scheduler.set_timesteps(5)
    x, timestep, sigma = torch.randn(1, 3, 4, 4), scheduler.timesteps[2], float(scheduler.sigmas[2])
    with torch.no_grad():
        output = net(scheduler.scale_model_input(x, timestep), timestep, torch.tensor([2])).sample
    clean = scheduler.step(output, timestep, x).pred_original_sample
    found = noise_of(sb.from_diffusers(net, scheduler), x, -2 * np.log(sigma), condition=2)
    assert_allclose(found, (x - clean) / sigma, atol=2e-4)


def test_what_is_not_known_is_refused():
    net = diffusers.UNet2DModel(**PLAIN)
    for arguments, cause in [
        ((net,), "needs its scheduler"),
        ((net, diffusers.CMStochasticIterativeScheduler()), "not known"),
        ((net, diffusers.CogVideoXDDIMScheduler()), "not known"),
        ((net, diffusers.UniPCMultistepScheduler(use_flow_sigmas=True)), "not known"),
        ((autoencoder(), diffusers.DDPMScheduler()), "from_torch"),
    ]:
        with pytest.raises(sb.InputError, match=cause):
            sb.from_diffusers(*arguments)
    with pytest.raises(sb.InputError, match="takes no `condition`"):
        sb.bounds(sb.from_diffusers(net, diffusers.DDPMScheduler()), condition=[1])


def test_every_scheduler_is_read_as_load_reads_it():
    nets, known = (
        {kind: diffusers.UNet2DModel(**PLAIN, time_embedding_type=kind) for kind in ("positional", "fourier")},
        0,
    )
    for kind, net in nets.items():
        net.save_pretrained(kind)
    kinds = [kind for kind in dir(diffusers) if kind.endswith("Scheduler")]
    schedulers = [diffusers.DDPMScheduler(4000), diffusers.DDPMScheduler(8000, prediction_type="v_prediction")]
    for kind in kinds:
        # Some need packages that are not installed, and a few for tokens or proteins have no default settings.
        with contextlib.suppress(ImportError, TypeError):
            schedulers.append(getattr(diffusers, kind)())
    for scheduler in schedulers:
        scheduler.save_pretrained("scheduler")
        embedding = "fourier" if isinstance(scheduler, diffusers.ScoreSdeVeScheduler) else "positional"
        net = nets[embedding]
        try:
            native = sb.load(embedding, scheduler="scheduler")
        except sb.Error:
            with pytest.raises(sb.InputError, match="not known"):
                sb.from_diffusers(net, scheduler)
            continue
        model, known = sb.from_diffusers(net, scheduler), known + 1
        assert_allclose([model.lambda_min, model.lambda_max], [native.lambda_min, native.lambda_max], atol=1e-9)
        if isinstance(model.process, sb.Discrete):
            signal = model.process.at(model.process._table)[0] ** 2
            assert_allclose(signal, scheduler.alphas_cumprod, rtol=1e-3, atol=1e-6, err_msg=type(scheduler).__name__)
    assert known >= 27


def test_an_exported_flow_keeps_its_range_and_betas_changed_by_hand_count():
    run = sb.train("digits", steps=2, prediction="flow", recipe="[network]\nchannels = [8, 16]\ngroups = 4")
    model = sb.from_diffusers(diffusers.DDPMPipeline.from_pretrained(sb.export(run, "flow")))
    assert (model.lambda_min, model.lambda_max) == (run.lambda_min, run.lambda_max)
    scheduler = diffusers.DDIMScheduler()
    scheduler.alphas_cumprod = torch.linspace(0.99, 0.001, 1000)
    assert abs(sb.from_diffusers(diffusers.UNet2DModel(**PLAIN), scheduler).lambda_max - np.log(99)) < 1e-4


@pytest.mark.filterwarnings("ignore:.*half precision")
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_edm_is_preconditioned_in_f32_around_a_half_precision_network(dtype):
    net, scheduler = diffusers.UNet2DModel(**PLAIN).to(dtype).eval(), diffusers.EDMEulerScheduler()
    x, sigma = torch.rand(1, 3, 4, 4) * 2 - 1, torch.tensor([0.002])
    with torch.no_grad():
        output = net(scheduler.precondition_inputs(x, sigma).to(dtype), scheduler.precondition_noise(sigma)).sample
    expected = (x - scheduler.precondition_outputs(x, output.float(), sigma)) / sigma
    assert_allclose(
        noise_of(sb.from_diffusers(net, scheduler, dtype=dtype), x, -2 * np.log(0.002)), expected, atol=1e-3
    )


def test_offloaded_and_fp8_weights_give_the_values_of_plain_ones():
    plain, pixels = (
        diffusers.UNet2DModel(**PLAIN).eval(),
        np.random.default_rng(0).integers(0, 256, (2, 4, 4, 3), np.uint8),
    )
    plain.to(torch.float8_e4m3fn).float()
    offloaded, narrow = accelerate.cpu_offload(copy.deepcopy(plain), "cpu"), copy.deepcopy(plain)
    narrow.enable_layerwise_casting(storage_dtype=torch.float8_e4m3fn, compute_dtype=torch.bfloat16)
    models = (sb.from_diffusers(net, diffusers.DDPMScheduler()) for net in (plain, offloaded, narrow))
    results = [sb.likelihood(model, pixels, steps=32, lambda_min=-5, lambda_max=5) for model in models]
    for result in results:
        assert_allclose(result.per_sample["log_p_ode"], results[0].per_sample["log_p_ode"], atol=0.01)
        assert "training mode" not in str(result)
    assert narrow.conv_in.weight.dtype == torch.float8_e4m3fn and offloaded.conv_in.weight.is_meta


def test_a_network_that_was_distilled_with_guidance_needs_its_embedding():
    blocks = {"down_block_types": ("CrossAttnDownBlock2D", "DownBlock2D"), "up_block_types": ("UpBlock2D",) * 2}
    net = diffusers.UNet2DConditionModel(
        cross_attention_dim=6, attention_head_dim=2, time_cond_proj_dim=8, **blocks, **BLOCKS
    )
    with pytest.raises(sb.InputError, match="`timestep_cond`"):
        sb.bounds(sb.from_diffusers(net, diffusers.DDIMScheduler()), condition=torch.randn(1, 5, 6))
