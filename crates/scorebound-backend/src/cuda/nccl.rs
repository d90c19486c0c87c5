//! NCCL's all-reduce between processes. CubeCL's own joins only the cards of one process.

use std::ptr::null_mut;

use burn::tensor::{Device, Tensor};
use burn_cubecl::CubeDevice;
use cubecl::__private::Runtime;
use cubecl_cuda::CudaRuntime;
use cudarc::driver::{result as driver, sys::CUcontext};
use cudarc::nccl::{result as nccl, sys};

use super::setup::load_nccl;
use crate::gpu::{self, Buffer};
use crate::ops::bridge;
use crate::ranks::{RankFailure, Ranks};
use crate::{DeviceFailure, read};

/// One rank's end of a communicator. It lives as long as the process.
pub struct Nccl {
    communicator: sys::ncclComm_t,
    /// The card's primary context, which CubeCL uses too.
    context: CUcontext,
}

impl Nccl {
    /// None if any rank lacks CUDA or NCCL, or if NCCL refuses the cards, as it does one that two ranks share.
    #[allow(unsafe_code)]
    pub fn join(ranks: &Ranks, device: &Device) -> Result<Option<Self>, RankFailure> {
        let prepare = || {
            let Some(CubeDevice::Cuda(card)) = gpu::suits(device) else { return None };
            let card = driver::device::get(card.index as i32).ok().filter(|_| ranks.count() > 1 && load_nccl())?;
            // SAFETY: the driver has just named this card, and its context is never released.
            let context = unsafe { driver::primary_ctx::retain(card) }.ok()?;
            // SAFETY: as above.
            unsafe { driver::ctx::set_current(context) }.ok()?;
            let id = if ranks.is_first() { nccl::get_uniqueid().ok()?.internal } else { [0; 128] };
            Some((context, id.map(|byte| byte as u8)))
        };
        let prepared = prepare();
        let ids = ranks.exchange(prepared.as_ref().map_or(&[], |(_, id)| id))?;
        let Some((context, _)) = prepared.filter(|_| ids.iter().all(|id| !id.is_empty())) else { return Ok(None) };
        let (id, mut communicator) =
            (sys::ncclUniqueId { internal: std::array::from_fn(|at| ids[0][at] as _) }, null_mut());
        // SAFETY: the call writes one pointer. Every rank makes it, with the first rank's id.
        let joined = unsafe { nccl::comm_init_rank(&mut communicator, ranks.count() as i32, id, ranks.rank() as i32) };
        Ok((!ranks.any(joined.is_err())?).then_some(Self { communicator, context }))
    }

    /// # Panics
    /// If NCCL fails. Other ranks may then be waiting in it, and only the end of this process frees them.
    #[allow(unsafe_code)]
    pub fn sum(&self, ranks: &Ranks, tensors: Vec<Tensor<1>>) -> Result<Vec<Tensor<1>>, RankFailure> {
        let last = tensors.last().map(|tensor| tensor.clone().slice(0..1));
        let terms: Vec<Buffer> = tensors.into_iter().map(bridge::values).collect();
        let sums = Vec::from_iter(terms.iter().map(|term| term.beside(term.len())));
        let memory = |buffer: &Buffer| {
            let memory = buffer.client().get_resource::<<CudaRuntime as Runtime>::Server>(buffer.handle());
            memory.unwrap_or_else(|error| DeviceFailure::of_text(&error.to_string()).raise())
        };
        let held = Vec::from_iter(terms.iter().zip(&sums).map(|(term, sum)| (memory(term), memory(sum), term.len())));
        // CubeCL has one stream, so a read waits for all the terms, and shows any failure.
        last.map(read);
        ranks.exchange(&[])?;
        // SAFETY: `held` keeps each address in place, with room for its count of values, until the stream has ended.
        unsafe {
            driver::ctx::set_current(self.context).expect("the card's context is still there");
            for (term, sum, count) in &held {
                let (from, to) = (term.resource().ptr as *const _, sum.resource().ptr as *mut _);
                let (kind, operation) = (sys::ncclDataType_t::ncclFloat32, sys::ncclRedOp_t::ncclSum);
                nccl::all_reduce(from, to, *count, kind, operation, self.communicator, null_mut())
                    .expect("NCCL cannot sum the gradients");
            }
            driver::stream::synchronize(null_mut()).expect("NCCL cannot sum the gradients");
        }
        let tensor = |sum: Buffer| {
            let length = sum.len();
            bridge::tensor(sum, [length])
        };
        Ok(sums.into_iter().map(tensor).collect())
    }
}
