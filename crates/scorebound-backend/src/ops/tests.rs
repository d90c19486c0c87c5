//! Each kernel against burn's stock operations, on every instruction set and GPU of this machine.

use burn::module::Param;
use burn::tensor::{DType, Device, Tensor, TensorData};
use burn_optim::{AdamWConfig, GradientsParams};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::engine::Engine;
use super::*;
use crate::kernels::simd::InstructionSet;
use crate::{Backend, ComputeDevice};

fn random(len: usize, seed: usize) -> Tensor<1> {
    let mut rng = StdRng::seed_from_u64(seed as u64);
    let values: Vec<f32> = (0..len).map(|_| rng.random_range(-1.0..1.0)).collect();
    Tensor::from_data(TensorData::new(values, [len]), &Device::flex())
}

/// The CPU's engines, and that of each GPU backend in this build that has a device.
fn engines() -> Vec<(Engine, ComputeDevice)> {
    let gpu = |device: ComputeDevice| (Engine::multiplying(device.burn(), Products::F32).unwrap(), device);
    InstructionSet::available().map(|set| (Engine::Cpu(set), ComputeDevice::cpu())).chain(gpus().map(gpu)).collect()
}

/// A backend that `SCOREBOUND_TEST_BACKENDS` names must be there.
fn gpus() -> impl Iterator<Item = ComputeDevice> {
    let required = std::env::var("SCOREBOUND_TEST_BACKENDS").ok();
    [Backend::Cuda, Backend::Wgpu].into_iter().filter_map(move |backend| match &required {
        Some(names) => names.contains(&backend.to_string()).then(|| backend.open().unwrap()),
        None => backend.open().ok(),
    })
}

fn host<const D: usize>(tensor: Tensor<D>) -> Vec<f64> {
    tensor.try_into_vec_as().unwrap()
}

fn assert_close(actual: &[f64], expected: &[f64], what: &str) {
    assert_eq!(actual.len(), expected.len(), "{what}");
    let size = expected.iter().fold(1e-3, |size, value| value.abs().max(size));
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!((actual - expected).abs() <= 2e-5 * size, "{what}[{index}]: {actual} is not {expected}");
    }
}

/// Holds the result and the gradient of each input (flat, of these lengths) to those of the stock
/// operations in f64, and to the same bits on one thread as on three.
fn check<const N: usize, const D: usize>(
    what: &str,
    lengths: [usize; N],
    operation: impl Fn(Option<Engine>, [Tensor<1>; N]) -> Tensor<D> + Sync,
) {
    check_on(engines(), Products::F32, what, lengths, operation);
}

/// [`check`] with random values that are exact at this precision.
fn check_on<const N: usize, const D: usize>(
    engines: Vec<(Engine, ComputeDevice)>,
    exact_in: Products,
    what: &str,
    lengths: [usize; N],
    operation: impl Fn(Option<Engine>, [Tensor<1>; N]) -> Tensor<D> + Sync,
) {
    let run = |engine: Option<Engine>, device: &Device, threads: usize| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| {
            let dtype = if engine.is_some() { DType::F32 } else { DType::F64 };
            let random = |len, seed| exact_in.round(random(len, seed)).to_device(device).cast(dtype);
            let inputs: [_; N] = std::array::from_fn(|i| random(lengths[i], i).autodiff().require_grad());
            let result = operation(engine, inputs.clone());
            let upstream = random(result.shape().num_elements(), N).reshape(result.dims());
            let gradients = (result.clone() * upstream).backward();
            let mut all = vec![host(result)];
            all.extend(inputs.map(|input| host(input.grad(&gradients).unwrap())));
            all
        })
    };
    let expected = run(None, &Device::flex(), 1);
    for (engine, device) in engines {
        let (actual, what) =
            (run(Some(engine), device.burn(), 3), format!("{what} on {engine:?}, {}", device.backend()));
        for (index, (actual, expected)) in actual.iter().zip(&expected).enumerate() {
            assert_close(actual, expected, &format!("{what}, output {index}"));
        }
        assert!(actual == run(Some(engine), device.burn(), 1), "{what} depends on the threads");
    }
}

#[test]
fn convolution() {
    convolutions(engines(), Products::F32);
}

/// With operands that lose nothing to rounding, tensor cores owe the same result as any other.
#[test]
fn convolution_at_lower_precision() {
    for products in [Products::Tf32, Products::Bf16] {
        let native = |device: ComputeDevice| Some((Engine::multiplying(device.burn(), products)?, device));
        let engines: Vec<_> = gpus().filter_map(native).collect();
        if !engines.is_empty() {
            convolutions(engines, products);
        }
        // Every device rounds the operands, to the nearest value.
        let unit = if products == Products::Tf32 { 2f32.powi(-10) } else { 2f32.powi(-7) };
        for device in gpus().chain([ComputeDevice::cpu()]) {
            let values = vec![1.0 + 0.4 * unit, 1.0 + 0.6 * unit, -4.0 - 5.0 * unit];
            let x = upload(values, [3, 1], device.burn()).autodiff().require_grad();
            let (weight, bias) =
                (upload(vec![2.0 + 1.5 * unit], [1, 1], device.burn()), Tensor::zeros([1], device.burn()));
            let (y, weight) = (products.linear(x.clone(), weight, bias, None), f64::from(2.0 + 2.0 * unit));
            assert_eq!(host(y.clone()), [1.0, 1.0 + unit, -4.0 - 4.0 * unit].map(|x| f64::from(x) * weight));
            assert_eq!(host(x.grad(&y.backward()).unwrap()), [weight; 3]);
        }
    }
}

fn convolutions(engines: Vec<(Engine, ComputeDevice)>, exact_in: Products) {
    // Input shape, outputs, kernel, stride, padding.
    let cases = [
        ([2, 8, 8, 32], 64, 3, 1, [1, 1]),
        ([3, 7, 5, 9], 70, 3, 1, [1, 1]),
        ([11, 30, 29, 17], 3, 3, 1, [1, 1]),
        ([1, 5, 203, 8], 8, 3, 1, [1, 1]),
        ([2, 4, 4, 300], 20, 3, 1, [1, 1]),
        ([3, 30, 29, 3], 33, 3, 1, [1, 1]),
        // Weights too large to keep transformed, in several blocks of tiles.
        ([3, 26, 27, 133], 131, 3, 1, [1, 1]),
        ([5, 2, 3, 40], 21, 3, 1, [1, 1]),
        ([1, 1, 1, 1], 1, 3, 1, [1, 1]),
        ([3, 22, 24, 16], 16, 3, 2, [1, 1]),
        ([7, 6, 6, 5], 19, 3, 2, [0, 1]),
        ([2, 7, 9, 4], 5, 3, 2, [1, 1]),
        ([2, 9, 7, 3], 4, 5, 1, [2, 1]),
        ([3, 11, 13, 270], 131, 1, 1, [0, 0]),
        // So many outputs that the input gradient sums them in several passes, and prefetches nothing.
        ([1, 7, 9, 83], 530, 1, 1, [0, 0]),
        ([2, 5, 4, 6], 7, 1, 2, [0, 0]),
        // Large enough for a GPU to take each of its wider tiles.
        ([4, 64, 63, 8], 124, 3, 1, [1, 1]),
        ([3, 61, 67, 124], 128, 1, 1, [0, 0]),
        ([4, 64, 63, 4], 60, 3, 1, [1, 1]),
        ([4, 64, 63, 28], 28, 1, 1, [0, 0]),
    ];
    for (shape, outputs, kernel, stride, padding) in cases {
        let [batch, height, width, inputs] = shape;
        let side = |side: usize| (side + padding[0] + padding[1] - kernel) / stride + 1;
        let result = [batch, side(height), side(width), outputs];
        let weights = [kernel, kernel, inputs, outputs];
        let [x_len, weights_len, result_len] = [shape, weights, result].map(|shape| shape.iter().product());
        let (window, what) = (Window::new(stride, padding), format!("{shape:?} ⋆ {weights:?}"));
        check_on(engines.clone(), exact_in, &what, [x_len, weights_len, outputs], |engine, [x, w, bias]| {
            conv::conv2d_on(engine, x.reshape(shape), w.reshape(weights), bias.unsqueeze(), None, window)
        });
        check_on(
            engines.clone(),
            exact_in,
            &what,
            [x_len, weights_len, batch * outputs, result_len],
            |engine, [x, w, bias, residual]| {
                let (bias, residual) = (bias.reshape([batch, outputs]), Some(residual.reshape(result)));
                conv::conv2d_on(engine, x.reshape(shape), w.reshape(weights), bias, residual, window)
            },
        );
    }
}

#[test]
fn convolution_after_upsampling() {
    let cases =
        [([2, 4, 4, 32], 64), ([3, 7, 5, 9], 70), ([2, 1, 1, 3], 5), ([9, 2, 33, 8], 3), ([3, 13, 14, 133], 131)];
    for (shape, outputs) in cases {
        let weights = [3, 3, shape[3], outputs];
        let lengths = [shape.iter().product(), weights.iter().product(), outputs];
        check(&format!("upsampled {shape:?} ⋆ {weights:?}"), lengths, |engine, [x, w, bias]| {
            upsampling::upsampling_conv2d_on(engine, x.reshape(shape), w.reshape(weights), bias)
        });
    }
}

#[test]
fn frozen_weights_give_the_same_bits_in_every_call() {
    for (inputs, outputs, kernel, stride) in
        [(9, 20, 3, 1), (133, 131, 3, 1), (7, 7, 3, 2), (12, 5, 1, 1), (9, 3, 3, 1)]
    {
        let shape = [kernel, kernel, inputs, outputs];
        let [weights, others] =
            [0, 1].map(|seed| Param::from_tensor(random(shape.iter().product(), seed).reshape(shape)));
        let call = |weights: &Param<Tensor<4>>| {
            let (x, bias) =
                (random(2 * 64 * inputs, 2).reshape([2, 8, 8, inputs]).autodiff().require_grad(), random(outputs, 3));
            let weights = weights.val().without_autodiff();
            let window = Window::new(stride, [kernel / 2; 2]);
            let mut y = conv2d(x.clone(), weights.clone(), bias.clone().unsqueeze(), None, window).flatten::<1>(0, 3);
            if kernel == 3 {
                y = Tensor::cat(vec![y, Products::F32.upsampling_conv2d(x.clone(), weights, bias).flatten(0, 3)], 0);
            }
            [host(x.grad(&y.clone().square().backward()).unwrap()), host(y)]
        };
        let (frozen, expected) = (Frozen::of(&weights), [&weights, &others].map(call));
        for _ in 0..2 {
            assert!(frozen.during(|| [&weights, &others].map(call)) == expected, "{shape:?}");
        }
    }
}

#[test]
fn group_normalisation() {
    for (shape, groups) in [
        ([2, 8, 8, 32], 8),
        ([3, 7, 5, 21], 3),
        ([5, 1, 1, 70], 1),
        ([1, 9, 4, 6], 6),
        ([2, 19, 17, 24], 2),
        ([2, 2, 1, 1100], 1),
    ] {
        for (then, offset, gain) in [(Activation::Silu, 0.0, 9.0), (Activation::Identity, 30.0, 1.0)] {
            let lengths = [shape.iter().product(), shape[3], shape[3]];
            check(&format!("norm of {shape:?}"), lengths, |engine, [x, gamma, beta]| {
                group_norm::group_norm_on(engine, x.reshape(shape) + offset, [gamma * gain, beta], groups, 1e-2, then)
            });
        }
    }
}

#[test]
fn the_diagonal_of_an_mlps_jacobian_is_that_of_autodiff() {
    for (rows, dim, width, has_norm) in [(50, 2, 64, true), (7, 30, 37, true), (3, 101, 20, false), (1, 1, 5, false)] {
        let matrix = |rows: usize, seed, dtype| random(rows * width, seed).reshape([rows, width]).cast(dtype);
        let pass = |mut hidden: Tensor<2>| {
            let mut layers = Vec::new();
            for block in 0..2 {
                let [first, second] = [3, 5].map(|seed| matrix(width, seed + block, hidden.dtype()) * 0.3);
                let inner = silu(hidden.clone()).matmul(first.clone()) + 0.2;
                layers.push([[hidden.clone(), first], [inner.clone(), second.clone()]]);
                hidden = hidden + silu(inner).matmul(second);
            }
            (hidden, layers)
        };
        let columns = (0..dim).map(|axis| {
            let [start, end] = [1, 2].map(|seed| matrix(dim, seed, DType::F64).narrow(0, axis, 1));
            let first = matrix(rows, 0, DType::F64).autodiff().require_grad();
            let mut last = pass(first.clone()).0;
            if has_norm {
                let centred = last.clone() - last.mean_dim(1);
                last = centred.clone() / (centred.square().mean_dim(1) + 0.1).sqrt();
            }
            dot(first.grad(&(last * end).backward()).unwrap(), start.expand([rows, width]))
        });
        let (expected, (last, layers)) = (host(Tensor::cat(columns.collect(), 1)), pass(matrix(rows, 0, DType::F32)));
        for set in InstructionSet::available() {
            let ([starts, ends], engine) = ([1, 2].map(|seed| matrix(dim, seed, DType::F32)), Some(Engine::Cpu(set)));
            let norm = has_norm.then(|| (last.clone(), 0.1));
            let actual = jacobian::jacobian_diagonal_on(engine, starts, layers.clone(), norm, ends).unwrap();
            assert_close(&host(actual), &expected, set.name());
        }
    }
}

#[test]
fn attention_heads() {
    for (shape, heads) in [([2, 64, 64], 1), ([3, 49, 24], 3), ([1, 130, 10], 2), ([2, 1, 4], 1), ([1, 300, 8], 1)] {
        check(&format!("attention of {shape:?}"), [shape.iter().product(); 3], |engine, inputs| {
            attention::attention_on(engine, inputs.map(|input| input.reshape(shape) * 2.0), heads)
        });
    }
}

#[test]
fn upsampling_and_concatenation() {
    for shape @ [batch, height, width, channels] in [[2, 3, 5, 7], [3, 24, 16, 32]] {
        let others = if channels == 32 { 8 } else { 5 };
        let pixels = batch * height * width;
        check("upsampling", [pixels * channels], |engine, [x]| layout::upsample_on(engine, x.reshape(shape)));
        check("concatenation", [pixels * channels, pixels * others], |engine, [first, second]| {
            layout::concat_channels_on(engine, first.reshape(shape), second.reshape([batch, height, width, others]))
        });
    }
}

#[test]
fn silu_near_zero_and_far_from_it() {
    for scale in [1.0, 8.0, 200.0] {
        check("SiLU", [40_003], |engine, [x]| elementwise::silu_on(engine, x * scale));
        check("SiLU", [4_000], |engine, [x]| elementwise::silu_on(engine, x * scale));
    }
    check("SiLUs that share their gradient", [20_000; 2], |engine, [x, y]| {
        elementwise::silu_on(engine, x) + elementwise::silu_on(engine, y)
    });
}

#[test]
fn dropout_masks_agree_and_have_their_rate() {
    let keys = [7, 0xdead_beef, 0x1234_5678];
    check("dropout", [3 * 9001], |engine, [x]| elementwise::dropout_on(engine, x.reshape([3, 9001]), 0.25, &keys));
    check("dropout", [3 * 900], |engine, [x]| elementwise::dropout_on(engine, x.reshape([3, 900]), 0.25, &keys));

    let len = 100_000;
    let mask = host(dropout(Tensor::<2>::ones([2, len], &Device::flex()), 0.25, &keys[1..]));
    let mean_product = |lag: usize| (0..len).map(|i| mask[i] * mask[i + lag]).sum::<f64>() / len as f64;
    // Unbiased, and independent of its neighbour and of another item: four standard errors.
    assert!((mask.iter().sum::<f64>() / mask.len() as f64 - 1.0).abs() < 0.006);
    assert!((mean_product(1) - 1.0).abs() < 0.015 && (mean_product(len) - 1.0).abs() < 0.012);
}

#[test]
fn update_is_burns_adamw_with_an_average() {
    let engines =
        engines().into_iter().map(|(engine, device)| (Some(engine), device)).chain([(None, ComputeDevice::cpu())]);
    for ((engine, device), len) in engines.flat_map(|engine| [(engine.clone(), 20_011), (engine, 1_000)]) {
        let mut slot = Slot::new(random(len, 0).to_device(device.burn()));
        let (first, mut reference) = (slot.weights.clone(), Param::from_tensor(random(len, 0).autodiff()));
        let mut optimizer = AdamWConfig::new().with_epsilon(1e-8).with_weight_decay(0.1).init();
        let mut average = random(len, 0);
        for step in 1..=4 {
            let gradient = random(len, step);
            let mut gradients = GradientsParams::new();
            gradients.register(reference.id, gradient.clone() * 0.5);
            reference = optimizer.step(0.05, reference, gradients);
            average = average * 0.9 + reference.val().without_autodiff() * 0.1;
            let settings =
                AdamW { weight_decay: 0.1, gradient_scale: 0.5, average_decay: 0.9, ..AdamW::new(step as u64, 0.05) };
            slot = settings.apply_on(engine, slot, gradient.to_device(device.burn()));
        }
        assert_close(&host(slot.weights), &host(reference.val()), "weights");
        assert_close(&host(slot.average), &host(average), "average");
        assert_eq!(host(first), host(random(len, 0)), "a tensor that is held elsewhere is not changed");
    }
}

#[test]
fn uploads_and_inner_products() {
    for device in gpus().chain([ComputeDevice::cpu()]) {
        let (mut parts, mut norm) = (Vec::new(), 0.0);
        for shape @ [rows, len] in [[1, 1], [3, 43], [8, 64], [9, 57], [11, 3072], [2, 20_001]] {
            let [a, b] = [0, 1].map(|seed| host(random(rows * len, seed)));
            let [left, right] =
                [&a, &b].map(|values| upload(values.iter().map(|&x| x as f32).collect(), shape, device.burn()));
            assert_eq!(host(left.clone()), a);
            let products = a.chunks(len).zip(b.chunks(len)).map(|(a, b)| a.iter().zip(b).map(|(a, b)| a * b).sum());
            assert_close(&host(dot(left.clone(), right)), &products.collect::<Vec<_>>(), device.name());
            // As burn uploads it, which on CUDA pads it.
            parts.push(random(rows * len, 0).to_device(device.burn()));
            norm += a.iter().map(|a| a * a).sum::<f64>();
        }
        assert_close(&[host(squares(parts)).iter().sum()], &[norm], device.name());
    }
}

#[test]
fn packing() {
    let sizes = [(5, 8), (0, 3), (700, 700), (1, 128), (0, 1), (9, 9), (300, 301), (2, 4)];
    let filled =
        |&(len, room): &(usize, usize)| host(random(room, room)).into_iter().take(len).chain(vec![0.0; room - len]);
    for device in gpus().chain([ComputeDevice::cpu()]) {
        for sizes in [&sizes[..], &sizes[1..2], &sizes[2..3]] {
            let part = |&(len, room): &(usize, usize)| {
                ((len > 0).then(|| random(room, room).narrow(0, 0, len).to_device(device.burn())), room)
            };
            let packed = pack(sizes.iter().map(part).collect(), device.burn());
            assert_eq!(host(packed), sizes.iter().flat_map(filled).collect::<Vec<_>>());
        }
    }
}

#[test]
fn f32_takes_the_kernels() {
    for device in gpus().chain([ComputeDevice::cpu()]) {
        let x = random(4, 0).to_device(device.burn());
        assert!(Engine::of(&x).is_some() && Engine::of(&x.autodiff()).is_some());
    }
    assert!(Engine::of(&random(4, 0).cast(DType::F64)).is_none());
}
