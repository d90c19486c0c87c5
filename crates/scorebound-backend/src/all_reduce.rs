//! Sums of tensors over the ranks of a job.

use burn::tensor::{Device, Tensor};

#[cfg(feature = "cuda")]
use crate::cuda::Nccl;
use crate::ranks::{RankFailure, Ranks};
use crate::{ops, read};

/// Sums tensors over ranks: by NCCL if each rank has a CUDA card of its own, and otherwise through the host.
pub struct AllReduce {
    ranks: Ranks,
    device: Device,
    #[cfg(feature = "cuda")]
    nccl: Option<Nccl>,
}

impl AllReduce {
    /// For tensors on `device`. All ranks call this together.
    pub fn new(ranks: &Ranks, device: &Device) -> Result<Self, RankFailure> {
        Ok(Self {
            ranks: ranks.clone(),
            device: device.clone(),
            #[cfg(feature = "cuda")]
            nccl: Nccl::join(ranks, device)?,
        })
    }

    /// Whether the sums stay on the cards.
    pub fn has_nccl(&self) -> bool {
        #[cfg(feature = "cuda")]
        return self.nccl.is_some();
        #[cfg(not(feature = "cuda"))]
        false
    }

    /// Each tensor's sum over the ranks, which give tensors of the same lengths.
    pub fn sum(&self, tensors: Vec<Tensor<1>>) -> Result<Vec<Tensor<1>>, RankFailure> {
        if self.ranks.count() == 1 {
            return Ok(tensors);
        }
        #[cfg(feature = "cuda")]
        if let Some(nccl) = &self.nccl {
            return nccl.sum(&self.ranks, tensors);
        }
        let lengths = Vec::from_iter(tensors.iter().map(|tensor| tensor.dims()[0]));
        let mut values = Vec::with_capacity(lengths.iter().sum());
        for tensor in tensors {
            values.extend_from_slice(read(tensor).as_slice::<f32>().expect("the tensors are f32"));
        }
        // A device's failure has shown by now.
        self.ranks.exchange(&[])?;
        self.ranks.sum(&mut values);
        let mut rest = &values[..];
        let next = |length: usize| {
            ops::upload(rest.split_off(..length).expect("the lengths add up").into(), [length], &self.device)
        };
        Ok(lengths.into_iter().map(next).collect())
    }
}
