//! Each kernel against burn's stock operations, on every instruction set of this machine.

use burn::module::Param;
use burn::optim::{AdamWConfig, GradientsParams};
use burn::tensor::{DType, Device, Tensor, TensorData};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;
use crate::kernels::simd::InstructionSet;

fn random(len: usize, seed: usize) -> Tensor<1> {
    let mut rng = StdRng::seed_from_u64(seed as u64);
    let values: Vec<f32> = (0..len).map(|_| rng.random_range(-1.0..1.0)).collect();
    Tensor::from_data(TensorData::new(values, [len]), &Device::flex())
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
    operation: impl Fn(Option<InstructionSet>, [Tensor<1>; N]) -> Tensor<D> + Sync,
) {
    let run = |set: Option<InstructionSet>, threads: usize| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| {
            let dtype = if set.is_some() { DType::F32 } else { DType::F64 };
            let inputs: [_; N] = std::array::from_fn(|i| random(lengths[i], i).cast(dtype).autodiff().require_grad());
            let result = operation(set, inputs.clone());
            let upstream = random(result.shape().num_elements(), N).cast(dtype).reshape(result.dims());
            let gradients = (result.clone() * upstream).sum().backward();
            let mut all = vec![host(result)];
            all.extend(inputs.map(|input| host(input.grad(&gradients).unwrap())));
            all
        })
    };
    let expected = run(None, 1);
    for set in InstructionSet::available() {
        let actual = run(Some(set), 3);
        for (index, (actual, expected)) in actual.iter().zip(&expected).enumerate() {
            assert_close(actual, expected, &format!("{what} on {}, output {index}", set.name()));
        }
        assert!(actual == run(Some(set), 1), "{what} on {} depends on the threads", set.name());
    }
}

#[test]
fn convolution() {
    // Input shape, outputs, kernel, stride, padding.
    let cases = [
        ([2, 8, 8, 32], 64, 3, 1, [1, 1]),
        ([3, 7, 5, 9], 70, 3, 1, [1, 1]),
        ([11, 30, 29, 17], 3, 3, 1, [1, 1]),
        ([1, 5, 203, 8], 8, 3, 1, [1, 1]),
        ([2, 4, 4, 300], 20, 3, 1, [1, 1]),
        ([3, 30, 29, 3], 33, 3, 1, [1, 1]),
        ([5, 2, 3, 40], 21, 3, 1, [1, 1]),
        ([1, 1, 1, 1], 1, 3, 1, [1, 1]),
        ([3, 22, 24, 16], 16, 3, 2, [1, 1]),
        ([7, 6, 6, 5], 19, 3, 2, [0, 1]),
        ([2, 7, 9, 4], 5, 3, 2, [1, 1]),
        ([2, 9, 7, 3], 4, 5, 1, [2, 1]),
        ([3, 11, 13, 270], 131, 1, 1, [0, 0]),
        ([2, 5, 4, 6], 7, 1, 2, [0, 0]),
    ];
    for (shape, outputs, kernel, stride, padding) in cases {
        let [batch, height, width, inputs] = shape;
        let side = |side: usize| (side + padding[0] + padding[1] - kernel) / stride + 1;
        let result = [batch, side(height), side(width), outputs];
        let weights = [kernel, kernel, inputs, outputs];
        let [x_len, weights_len, result_len] = [shape, weights, result].map(|shape| shape.iter().product());
        let (window, what) = (Window::new(stride, padding), format!("{shape:?} ⋆ {weights:?}"));
        check(&what, [x_len, weights_len, outputs], |set, [x, w, bias]| {
            conv::conv2d_on(set, x.reshape(shape), w.reshape(weights), bias.unsqueeze(), None, window)
        });
        check(&what, [x_len, weights_len, batch * outputs, result_len], |set, [x, w, bias, residual]| {
            let (bias, residual) = (bias.reshape([batch, outputs]), Some(residual.reshape(result)));
            conv::conv2d_on(set, x.reshape(shape), w.reshape(weights), bias, residual, window)
        });
    }
}

#[test]
fn group_normalisation() {
    for (shape, groups) in [([2, 8, 8, 32], 8), ([3, 7, 5, 21], 3), ([5, 1, 1, 70], 1), ([1, 9, 4, 6], 6)] {
        for (then, offset, gain) in [(Activation::Silu, 0.0, 9.0), (Activation::Identity, 30.0, 1.0)] {
            let lengths = [shape.iter().product(), shape[3], shape[3]];
            check(&format!("norm of {shape:?}"), lengths, |set, [x, gamma, beta]| {
                group_norm::group_norm_on(set, x.reshape(shape) + offset, [gamma * gain, beta], groups, 1e-2, then)
            });
        }
    }
}

#[test]
fn attention_heads() {
    for (shape, heads) in [([2, 64, 64], 1), ([3, 49, 24], 3), ([1, 130, 10], 2), ([2, 1, 4], 1)] {
        check(&format!("attention of {shape:?}"), [shape.iter().product(); 3], |set, inputs| {
            attention::attention_on(set, inputs.map(|input| input.reshape(shape) * 2.0), heads)
        });
    }
}

#[test]
fn upsampling_and_concatenation() {
    for shape @ [batch, height, width, channels] in [[2, 3, 5, 7], [3, 24, 16, 32]] {
        let pixels = batch * height * width;
        check("upsampling", [pixels * channels], |set, [x]| layout::upsample_on(set, x.reshape(shape)));
        check("concatenation", [pixels * channels, pixels * 5], |set, [first, second]| {
            layout::concat_channels_on(set, first.reshape(shape), second.reshape([batch, height, width, 5]))
        });
    }
}

#[test]
fn silu_near_zero_and_far_from_it() {
    for scale in [1.0, 8.0, 200.0] {
        check("SiLU", [40_003], |set, [x]| elementwise::silu_on(set, x * scale));
    }
}

#[test]
fn dropout_masks_agree_and_have_their_rate() {
    let keys = [7, 0xdead_beef, 0x1234_5678];
    check("dropout", [3 * 9001], |set, [x]| elementwise::dropout_on(set, x.reshape([3, 9001]), 0.25, &keys));

    let len = 100_000;
    let mask = host(dropout(Tensor::<2>::ones([2, len], &Device::flex()), 0.25, &keys[1..]));
    let mean_product = |lag: usize| (0..len).map(|i| mask[i] * mask[i + lag]).sum::<f64>() / len as f64;
    // Unbiased, and independent of its neighbour and of another item: four standard errors.
    assert!((mask.iter().sum::<f64>() / mask.len() as f64 - 1.0).abs() < 0.006);
    assert!((mean_product(1) - 1.0).abs() < 0.015 && (mean_product(len) - 1.0).abs() < 0.012);
}

#[test]
fn update_is_burns_adamw_with_an_average() {
    for set in InstructionSet::available().map(Some).chain([None]) {
        let mut slot = Slot::new(random(20_011, 0));
        let mut reference = Param::from_tensor(slot.weights.clone().autodiff());
        let mut optimizer = AdamWConfig::new().with_epsilon(1e-8).with_weight_decay(0.1).init();
        let mut average = slot.weights.clone();
        for step in 1..=4 {
            let gradient = random(20_011, step);
            let mut gradients = GradientsParams::new();
            gradients.register(reference.id, gradient.clone() * 0.5);
            reference = optimizer.step(0.05, reference, gradients);
            average = average * 0.9 + reference.val().without_autodiff() * 0.1;
            let settings =
                AdamW { weight_decay: 0.1, gradient_scale: 0.5, average_decay: 0.9, ..AdamW::new(step as u64, 0.05) };
            slot = settings.apply_on(set, slot, gradient);
        }
        assert_close(&host(slot.weights), &host(reference.val()), "weights");
        assert_close(&host(slot.average), &host(average), "average");
    }
}

#[test]
fn f32_on_the_cpu_takes_the_kernels() {
    let x = random(4, 0);
    assert!(bridge::tuned(&x).is_some() && bridge::tuned(&x.clone().autodiff()).is_some());
    assert!(bridge::tuned(&x.cast(DType::F64)).is_none());
}
