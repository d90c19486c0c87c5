//! Muon (Jordan et al., 2024): a matrix steps along its momentum with all singular values brought near one.

use burn::tensor::Tensor;
use scorebound_backend::ops;

/// A narrower matrix, such as a first or last layer, is left to AdamW.
const NARROWEST: usize = 24;
/// The odd quintic that is applied to the singular values, and how often.
const QUINTIC: [f64; 3] = [3.4445, -4.7750, 2.0315];
const ROUNDS: usize = 5;
/// The root mean square of a step of AdamW, at a rate of 1. With it the two share their rate (Liu et al., 2025).
const ADAMW_SIZE: f64 = 0.2;

/// A parameter's shape as a matrix whose columns are its last axis, if Muon trains it.
pub fn matrix(shape: &[usize]) -> Option<[usize; 2]> {
    let (&columns, rest) = shape.split_last()?;
    Some([rest.iter().product(), columns]).filter(|sides| sides.iter().all(|side| *side >= NARROWEST))
}

/// The step for this momentum, at a rate of 1.
pub fn direction(momentum: Tensor<2>) -> Tensor<2> {
    let [rows, columns] = momentum.dims();
    if rows < columns {
        return direction(momentum.transpose()).transpose();
    }
    let device = momentum.device();
    let zeros = Tensor::zeros([columns], &device);
    let times = |a: &Tensor<2>, b: &Tensor<2>, plus| ops::linear(a.clone(), b.clone(), zeros.clone(), plus);
    // Rows that are one too long put their ones on the diagonal, with nothing sent to the device.
    let padded = Tensor::<2>::cat(vec![Tensor::ones([columns, 1], &device), Tensor::zeros([columns; 2], &device)], 1);
    let identity = padded.flatten::<1>(0, 1).narrow(0, 0, columns * columns).reshape([columns; 2]);

    // Newton and Schulz's rounds multiply M by polynomials in MᵀM, so they are taken on that smaller matrix.
    let gram = times(&momentum.clone().transpose(), &momentum, None);
    // This bounds the largest eigenvalue. Dividing by the trace first keeps its square within f32.
    let trace = (gram.clone() * identity.clone()).sum().clamp_min(1e-30).unsqueeze::<2>();
    let gram = gram / trace.clone();
    let norm = gram.clone().square().sum().sqrt().clamp_min(1e-6).unsqueeze::<2>();
    let size = ADAMW_SIZE * (rows as f64).sqrt();
    let (mut gram, mut factor) = (gram / norm.clone(), identity.clone() * size / (norm * trace).sqrt());
    let [linear, cubic] = [QUINTIC[0], QUINTIC[1]].map(|coefficient| identity.clone() * coefficient);
    for round in 0..ROUNDS {
        let polynomial = times(&gram, &(gram.clone() * QUINTIC[2] + cubic.clone()), Some(linear.clone()));
        factor = times(&factor, &polynomial, None);
        if round + 1 < ROUNDS {
            gram = times(&times(&polynomial, &gram, None), &polynomial, None);
        }
    }
    times(&momentum, &factor, None)
}

#[cfg(test)]
mod tests {
    use burn::tensor::Device;
    use scorebound_diffusion::{Noise, rows};

    use super::*;

    #[test]
    fn the_singular_values_come_near_one_and_the_vectors_stay() {
        for (shape, scale) in [([96, 32], 1.0), ([32, 96], 1e-9), ([288, 24], 1e4)] {
            let normals = Noise::new(0).normal("momentum", &[0], 0, shape[0] * shape[1]);
            let values =
                normals.iter().enumerate().map(|(at, value)| (scale * value * 0.9f64.powi((at % 24) as i32)) as f32);
            let momentum = ops::upload(values.collect(), shape, &Device::flex());
            let (side, size) = (shape[0].min(shape[1]), ADAMW_SIZE * (shape[0].max(shape[1]) as f64).sqrt());
            let tall = |matrix: Tensor<2>| if shape[0] < shape[1] { matrix.transpose() } else { matrix };
            let (step, momentum) = (tall(direction(momentum.clone())) / size, tall(momentum) / scale);
            let [gram, overlap] =
                [step.clone(), momentum].map(|other| rows::read(step.clone().transpose().matmul(other)));
            for (row, column) in (0..side * side).map(|at| (at / side, at % side)) {
                let allowed = if row == column { 0.45..1.5 } else { -0.35..0.35 };
                assert!(allowed.contains(&gram[row * side + column]), "{shape:?}");
                assert!((overlap[row * side + column] - overlap[column * side + row]).abs() < 1e-2);
            }
        }
        assert!(rows::read(direction(Tensor::zeros([32, 32], &Device::flex()))).iter().all(|value| *value == 0.0));
    }
}
