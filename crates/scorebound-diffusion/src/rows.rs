//! Arithmetic on tensors that hold one sample in each row.

use burn::tensor::{Tensor, TensorData};

/// The inner product of each pair of rows, as `[batch, 1]`.
pub fn dot(a: &Tensor<2>, b: &Tensor<2>) -> Tensor<2> {
    (a.clone() * b.clone()).sum_dim(1)
}

/// Each row times its own factor.
pub fn scale(rows: Tensor<2>, factors: impl IntoIterator<Item = f64>) -> Tensor<2> {
    let factors = like(&rows, factors.into_iter().collect());
    rows * factors
}

/// `values` as a tensor with the device, type and number of rows of `other`.
pub fn like(other: &Tensor<2>, values: Vec<f64>) -> Tensor<2> {
    let rows = other.dims()[0];
    let shape = [rows, values.len() / rows];
    Tensor::from_data(TensorData::new(values, shape), (&other.device(), other.dtype()))
}

/// The values of a tensor on the host, one row after the other. This waits for the device.
pub fn read(rows: Tensor<2>) -> Vec<f64> {
    rows.try_into_vec_as().expect("the device can be read")
}

/// For each sample, its value in each of these `[batch, 1]` tensors, with one wait for the device.
pub fn read_columns(columns: Vec<Tensor<2>>) -> Vec<Vec<f64>> {
    let count = columns.len();
    read(Tensor::cat(columns, 1)).chunks(count).map(<[f64]>::to_vec).collect()
}
