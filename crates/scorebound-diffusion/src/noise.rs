//! Random numbers addressed by seed, purpose, sample and step.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use rayon::prelude::*;

/// A family of independent random streams. It has no state: the same address always gives the
/// same numbers, in any order of use, on any backend.
#[derive(Clone, Copy, Debug)]
pub struct Noise {
    seed: u64,
}

impl Noise {
    /// The streams of one seed.
    pub fn new(seed: u64) -> Self {
        Self { seed }
    }

    /// Streams that are independent of these and of those of any other `index`.
    pub fn fork(self, index: u64) -> Self {
        Self::new(self.stream("fork", index, 0).random())
    }

    /// The stream at one address. `purpose` is a name of at most eight bytes.
    pub fn stream(self, purpose: &str, sample: u64, step: u64) -> impl rand::Rng + use<> {
        let mut name = [0; 8];
        name[..purpose.len()].copy_from_slice(purpose.as_bytes());
        let key = [self.seed.to_le_bytes(), name, sample.to_le_bytes(), step.to_le_bytes()];
        ChaCha8Rng::from_seed(key.as_flattened().try_into().expect("four words are 32 bytes"))
    }

    /// A number from [0, 1).
    pub fn uniform(self, purpose: &str, sample: u64, step: u64) -> f64 {
        self.stream(purpose, sample, step).random()
    }

    /// `dim` standard normal numbers for each sample, one sample after the other.
    pub fn normal(self, purpose: &str, samples: &[u64], step: u64, dim: usize) -> Vec<f64> {
        fill_rows(samples, dim, |sample, row| {
            let mut stream = self.stream(purpose, sample, step);
            row.fill_with(|| stream.sample(StandardNormal));
        })
    }

    /// Like [`Self::normal`], with values of ±1.
    pub fn signs(self, purpose: &str, samples: &[u64], step: u64, dim: usize) -> Vec<f64> {
        fill_rows(samples, dim, |sample, row| {
            let mut stream = self.stream(purpose, sample, step);
            row.fill_with(|| if stream.random() { 1.0 } else { -1.0 });
        })
    }
}

fn fill_rows(samples: &[u64], dim: usize, fill: impl Fn(u64, &mut [f64]) + Sync) -> Vec<f64> {
    let mut values = vec![0.0; samples.len() * dim];
    let rows = values.par_chunks_mut(dim).zip(samples).with_min_len(4096 / (dim + 32) + 1);
    rows.for_each(|(row, &sample)| fill(sample, row));
    values
}
