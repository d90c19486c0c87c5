//! A sum over devices.

use burn::tensor::{Device, Tensor};

/// The sum of at least one tensor, on `device`. One term on each of several CUDA devices goes
/// through NCCL's all-reduce, if it is installed; any others are copied and added in order.
pub fn sum_onto(device: &Device, terms: Vec<Tensor<1>>) -> Tensor<1> {
    #[cfg(feature = "cuda")]
    let terms = all_reduced(terms);
    terms.into_iter().map(|term| term.to_device(device)).reduce(Tensor::add).expect("there is a term")
}

#[cfg(feature = "cuda")]
fn all_reduced(terms: Vec<Tensor<1>>) -> Vec<Tensor<1>> {
    use burn::tensor::distributed::{ReduceOperation, all_reduce};

    let is_card = |device: &Device| matches!(crate::gpu::suits(device), Some(burn_cubecl::CubeDevice::Cuda(_)));
    let devices: Vec<Device> = terms.iter().map(Tensor::device).collect();
    let is_own_card = |(at, device): (usize, &Device)| is_card(device) && !devices[..at].contains(device);
    if devices.len() < 2 || !devices.iter().enumerate().all(is_own_card) || !crate::cuda::has_nccl() {
        return terms;
    }
    // Every device must have joined before any is waited for.
    let pending: Vec<_> =
        terms.into_iter().map(|term| all_reduce(term, ReduceOperation::Sum, devices.clone())).collect();
    let mut sums: Vec<_> = pending.into_iter().map(|sum| sum.resolve()).collect();
    sums.truncate(1);
    sums
}
