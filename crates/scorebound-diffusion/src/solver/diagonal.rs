//! A control variate for a quadratic form `zᵀQz` in normal noise, whose Q changes slowly along a path.
//!
//! `Σ cᵢ·(zᵢ² − 1)` has mean zero for any `c` that is chosen before `z`, and takes out the noise of Q's diagonal if `c` is
//! near it. In a picture that diagonal is far from even: a flat background and a texture follow the noise at different λ.

use burn::tensor::Tensor;

use super::LARGE;
use crate::rows::dot;

/// What is left of a draw's weight at the next.
const MEMORY: f64 = 0.5;

/// Learns Q's diagonal from the draws so far. For fewer than 256 values it learns only the mean.
#[derive(Clone, Debug)]
pub struct Diagonal {
    start: f64,
    largest: f64,
    /// The diagonal's mean at the last draw, as `[batch, 1]`.
    mean: Option<Tensor<2>>,
    /// Each value's own.
    each: Ratio,
    /// How well a value's departure from the mean predicted the next draw. Where the diagonal is even,
    /// departures are noise, and this is near 0.
    trust: Ratio,
}

/// A ratio of two fading sums.
#[derive(Clone, Debug, Default)]
struct Ratio(Option<[Tensor<2>; 2]>);

impl Ratio {
    fn add(&mut self, above: Tensor<2>, below: Tensor<2>) {
        self.0 = Some(match self.0.take() {
            Some([old_above, old_below]) => [old_above * MEMORY + above, old_below * MEMORY + below],
            None => [above, below + 1e-3],
        });
    }

    fn up_to(&self, largest: f64) -> Option<Tensor<2>> {
        self.0.clone().map(|[above, below]| (above / below.clamp_min(1e-20)).clamp(0.0, largest))
    }
}

impl Diagonal {
    /// A diagonal that lies between 0 and `largest`, and is at first taken to be `start`.
    pub fn new(start: f64, largest: f64) -> Self {
        Self { start, largest, mean: None, each: Ratio::default(), trust: Ratio::default() }
    }

    /// `Σ cᵢ·valuesᵢ` as `[batch, 1]`, with the `c` of the draws before `z`. It then learns from `terms`, which are `zᵢ·(Qz)ᵢ`.
    ///
    /// The `values` are `zᵢ² − 1`, plus any `more` that have mean zero.
    pub fn control(&mut self, z: &Tensor<2>, terms: Tensor<2>, more: Option<Tensor<2>>) -> Tensor<2> {
        let (squares, ones, dim) = (z.clone().square(), z.ones_like(), z.dims()[1]);
        let values = more.into_iter().fold(squares.clone() - 1.0, Tensor::add);
        let now = (dot(&terms, &ones) / dot(z, z).clamp_min(1e-20)).clamp(0.0, self.largest);
        let mean = self.mean.replace(now.clone()).unwrap_or_else(|| now.ones_like() * self.start);
        let mut control = mean.clone() * dot(&values, &ones);
        if dim < LARGE {
            return control;
        }
        if let Some(each) = self.each.up_to(self.largest) {
            let departure = each.clone() - dot(&each, &ones) / dim as f64;
            if let Some(trust) = self.trust.up_to(1.0) {
                control = control + trust * dot(&departure, &values);
            }
            let moved = departure.clone() * z.clone();
            self.trust.add(dot(&departure, &terms) - mean * dot(&moved, z), dot(&moved, &moved));
        }
        self.each.add(terms, squares);
        control
    }
}

#[cfg(test)]
mod tests {
    use burn::tensor::{DType, Device};

    use super::*;
    use crate::{Noise, rows};

    const DIM: usize = 256;
    const ROWS: usize = 2000;

    /// The mean and variance of `zᵀQz − tr Q` less the control, at the eighth draw. `coupling` joins neighbours.
    fn residual(diagonal: impl Fn(usize) -> f64, coupling: f64) -> [f64; 2] {
        let upload = |values| rows::upload(values, [ROWS, DIM], &Device::flex(), DType::F64);
        let (mut learner, mut last) = (Diagonal::new(1.0, 1.0), Vec::new());
        for draw in 0..8 {
            let z = Noise::new(0).normal("z", &Vec::from_iter(0..ROWS as u64), draw, DIM);
            let terms = (0..z.len()).map(|at| z[at] * (diagonal(at % DIM) * z[at] + coupling * z[at ^ 1]));
            let terms = upload(terms.collect());
            last = rows::read(terms.clone().sum_dim(1) - learner.control(&upload(z), terms, None));
        }
        let trace: f64 = (0..DIM).map(diagonal).sum();
        [1, 2].map(|power| last.iter().map(|value| (value - trace).powi(power)).sum::<f64>() / ROWS as f64)
    }

    #[test]
    fn an_uneven_diagonal_is_learnt_and_an_even_one_costs_nothing() {
        // The coupling's own variance is 2·D·coupling². With the mean alone, an uneven diagonal would add 2·D·0.4² = 82.
        for (uneven, coupling, most) in [(0.4, 0.05, 4.0), (0.0, 0.3, 1.1 * 46.1)] {
            let [mean, variance] = residual(|at| if at < DIM / 2 { 0.5 + uneven } else { 0.5 - uneven }, coupling);
            assert!(variance < most && mean.abs() < 3.0 * (variance / ROWS as f64).sqrt(), "{mean} {variance}");
        }
    }
}
