//! What the ranks of a run do together. For a process that trains alone, all of it does nothing.
//!
//! Each rank has all the weights, and takes the same step from the same summed gradient. The first rank alone validates
//! and writes.

use std::ops::Range;

use burn::tensor::Device;
use scorebound_backend::ops::Slot;
use scorebound_backend::{AllReduce, Ranks};

use crate::TrainError;
use crate::buckets::Gradient;
use crate::checkpoint::State;
use crate::optimizer::roles;

pub struct Team {
    pub ranks: Ranks,
    pub all_reduce: AllReduce,
}

impl Team {
    pub fn new(ranks: Ranks, device: &Device) -> Result<Self, TrainError> {
        Ok(Self { all_reduce: AllReduce::new(&ranks, device)?, ranks })
    }

    pub fn is_alone(&self) -> bool {
        self.ranks.count() == 1
    }

    /// This rank's rows of a batch.
    pub fn share(&self, size: usize) -> Range<usize> {
        let (rank, count) = (self.ranks.rank(), self.ranks.count());
        rank * size / count..(rank + 1) * size / count
    }

    /// Gives every rank the state of the first, which may have read a checkpoint.
    pub fn follow_first(&self, state: &mut State, slots: &mut [Slot]) -> Result<(), TrainError> {
        if self.is_alone() {
            return Ok(());
        }
        let states = self.ranks.exchange(&serde_json::to_vec(state).expect("a state is JSON"))?;
        *state = serde_json::from_slice(&states[0]).expect("a state is JSON");
        for role in 0..4 {
            let mut tensors = Vec::from_iter(slots.iter_mut().flat_map(|slot| roles(slot).into_iter().nth(role)));
            let terms = tensors.iter().map(|it| if self.ranks.is_first() { (*it).clone() } else { it.zeros_like() });
            let sums = self.all_reduce.sum(terms.collect())?;
            tensors.iter_mut().zip(sums).for_each(|(tensor, sum)| **tensor = sum);
        }
        Ok(())
    }

    /// The gradient of the whole batch, from that of this rank's share.
    pub fn sum(&self, own: Gradient) -> Result<Gradient, TrainError> {
        // Passing it on unchanged keeps the squares that it may hold.
        if self.is_alone() {
            return Ok(own);
        }
        let all = self.ranks.exchange(&Vec::from_iter(own.reaches.iter().map(|&reaches| u8::from(reaches))))?;
        let reaches = (0..own.reaches.len()).map(|at| all.iter().any(|reaches| reaches[at] == 1)).collect();
        Ok(Gradient::new(self.all_reduce.sum(own.buckets)?, reaches))
    }

    /// The losses of the whole batch, from those of this rank's share.
    pub fn join(&self, own: &[f64]) -> Result<Vec<f64>, TrainError> {
        let all = self.ranks.exchange(&Vec::from_iter(own.iter().flat_map(|loss| loss.to_le_bytes())))?.concat();
        Ok(all.as_chunks().0.iter().map(|bytes| f64::from_le_bytes(*bytes)).collect())
    }
}
