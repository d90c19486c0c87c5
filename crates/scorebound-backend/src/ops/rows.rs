//! What solvers and optimizers do between a network's calls: uploads, inner products and packing.

use burn::tensor::{Device, Tensor, TensorData};

use super::bridge::{self, Floats};
use super::engine::Engine;
#[cfg(feature = "gpu")]
use crate::gpu;
use crate::kernels::layout;

/// `values` as a contiguous tensor. To a GPU, up to 512 of them travel without a transfer.
pub fn upload<const D: usize>(values: Vec<f32>, shape: [usize; D], device: &Device) -> Tensor<D> {
    #[cfg(feature = "gpu")]
    if let Some(card) = gpu::suits(device).filter(|_| !values.is_empty()) {
        let tensor = bridge::tensor(gpu::upload(&card, bytemuck::cast_slice(&values)), shape);
        return if device.is_autodiff() { tensor.autodiff() } else { tensor };
    }
    Tensor::from_data(TensorData::new(values, shape), (device, burn::tensor::DType::F32))
}

/// The inner product of each pair of rows, as `[rows, 1]`.
pub fn dot(a: Tensor<2>, b: Tensor<2>) -> Tensor<2> {
    #[cfg(feature = "gpu")]
    if is_plain_on_gpu(&a) && is_plain_on_gpu(&b) && a.dims() == b.dims() {
        let rows = a.dims()[0];
        return bridge::tensor(gpu::dot(&bridge::values(a), &bridge::values(b), rows), [rows, 1]);
    }
    if let [Some(Engine::Cpu(set)), Some(Engine::Cpu(_))] = [&a, &b].map(Engine::of)
        && a.dims() == b.dims()
        && !(a.is_autodiff() || b.is_autodiff())
    {
        let (rows, [a, b]) = (a.dims()[0], [a, b].map(bridge::values::<Floats, 2>));
        return bridge::tensor(Floats::from(layout::dots(set, &a, &b, rows)), [rows, 1]);
    }
    (a * b).sum_dim(1)
}

/// The `parts` one after the other on `device`, each filled up to its length with zeros.
pub fn pack(parts: Vec<(Option<Tensor<1>>, usize)>, device: &Device) -> Tensor<1> {
    let len_of = |part: &Option<Tensor<1>>| part.as_ref().map_or(0, |part| part.dims()[0]);
    assert!(parts.iter().all(|(part, room)| len_of(part) <= *room), "a part is longer than its room");
    #[cfg(feature = "gpu")]
    if let Some(card) = gpu::suits(device).filter(|_| parts.iter().flat_map(|part| &part.0).all(is_plain_on_gpu)) {
        let parts: Vec<_> = parts.into_iter().map(|(part, room)| (part.map(bridge::values), room)).collect();
        return bridge::tensor(gpu::pack(&card, &parts), [parts.iter().map(|part| part.1).sum()]);
    }
    let filled = |(part, room): (Option<Tensor<1>>, usize)| {
        let zeros = Some(room - len_of(&part)).filter(|len| *len > 0).map(|len| Tensor::zeros([len], device));
        part.into_iter().chain(zeros)
    };
    let mut pieces: Vec<_> = parts.into_iter().flat_map(filled).collect();
    if pieces.len() == 1 { pieces.remove(0) } else { Tensor::cat(pieces, 0) }
}

/// A few values whose sum is that of the squares of all `parts`, of which there is at least one.
pub fn squares(parts: Vec<Tensor<1>>) -> Tensor<1> {
    #[cfg(feature = "gpu")]
    if parts.iter().all(is_plain_on_gpu) {
        let sums = gpu::squares(&parts.into_iter().map(bridge::values).collect::<Vec<_>>());
        let len = sums.len();
        return bridge::tensor(sums, [len]);
    }
    let square = |part: Tensor<1>| dot(part.clone().unsqueeze(), part.unsqueeze()).reshape([1]);
    match <[_; 1]>::try_from(parts) {
        Ok([part]) => square(part),
        Err(parts) => Tensor::cat(crate::share_out(&parts[0].device(), parts, square), 0),
    }
}

#[cfg(feature = "gpu")]
fn is_plain_on_gpu<const D: usize>(tensor: &Tensor<D>) -> bool {
    !tensor.is_autodiff() && matches!(Engine::of(tensor), Some(Engine::Gpu(_)))
}
