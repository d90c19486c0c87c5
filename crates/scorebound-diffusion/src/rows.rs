//! Arithmetic on tensors that hold one sample in each row.

use burn::tensor::{DType, Device, Tensor, TensorData};
use scorebound_backend::ops;

/// The inner product of each pair of rows, as `[batch, 1]`.
pub fn dot(a: &Tensor<2>, b: &Tensor<2>) -> Tensor<2> {
    ops::dot(a.clone(), b.clone())
}

/// Each row times its own factor.
pub fn scale(rows: Tensor<2>, factors: impl IntoIterator<Item = f64>) -> Tensor<2> {
    let factors: Vec<f64> = factors.into_iter().collect();
    // On a solver's grid they are all the same, and one number needs no upload.
    if factors.len() == rows.dims()[0] && factors.iter().all(|factor| *factor == factors[0]) {
        return rows * factors[0];
    }
    let factors = like(&rows, factors);
    rows * factors
}

/// `values` as a tensor with the device, type and number of rows of `other`.
pub fn like(other: &Tensor<2>, values: Vec<f64>) -> Tensor<2> {
    let rows = other.dims()[0];
    let shape = [rows, values.len() / rows];
    upload(values, shape, &other.device(), other.dtype())
}

pub(crate) fn upload(values: Vec<f64>, shape: [usize; 2], device: &Device, dtype: DType) -> Tensor<2> {
    match dtype {
        DType::F32 => ops::upload(values.into_iter().map(|value| value as f32).collect(), shape, device),
        _ => Tensor::from_data(TensorData::new(values, shape), (device, dtype)),
    }
}

/// The values of a tensor on the host, one row after the other. This waits for the device, and
/// raises any [`DeviceFailure`](scorebound_backend::DeviceFailure).
pub fn read(rows: Tensor<2>) -> Vec<f64> {
    scorebound_backend::read(rows).convert::<f64>().try_into_vec().expect("the values are f64 now")
}

/// For each sample, its value in each of these `[batch, 1]` tensors, with one wait for the device.
pub fn read_columns(columns: Vec<Tensor<2>>) -> Vec<Vec<f64>> {
    let count = columns.len();
    read(Tensor::cat(columns, 1)).chunks(count).map(<[f64]>::to_vec).collect()
}
