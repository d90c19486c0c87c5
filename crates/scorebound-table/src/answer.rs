//! The distribution of one cell.

use std::ops::Add;

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;
use scorebound_data::schema::normal;

use crate::coded::{Known, Variable};
use crate::sums::{draw, log_sum_exp};

/// The distribution of one cell, given others.
#[derive(Clone, Debug)]
pub enum Answer {
    /// The weight, mean and standard deviation of each Gaussian in x.
    Number(Vec<[f64; 3]>),
    /// Each level's probability.
    Category(Vec<f64>),
}

impl Answer {
    #[must_use]
    pub fn times(mut self, weight: f64) -> Self {
        match &mut self {
            Self::Number(parts) => parts.iter_mut().for_each(|part| part[0] *= weight),
            Self::Category(shares) => shares.iter_mut().for_each(|share| *share *= weight),
        }
        self
    }

    /// The log-density or log-probability of what a row has in this cell.
    pub fn log_at(&self, row: &Known, variable: Variable) -> f64 {
        match (self, variable) {
            (Self::Number(parts), Variable::Number(at)) => log_density(parts, row.x[at]),
            (Self::Category(shares), Variable::Category(at)) => {
                row.levels[at].map_or(f64::NAN, |level| shares[level as usize].max(1e-12).ln())
            }
            _ => unreachable!("an answer is of its variable's kind"),
        }
    }

    /// Puts a draw into a row's cell.
    pub fn draw_into(&self, row: &mut Known, variable: Variable, random: &mut impl Rng) {
        match (self, variable) {
            (Self::Number(parts), Variable::Number(at)) => {
                let [_, mean, deviation] = parts[draw(&Vec::from_iter(parts.iter().map(|part| part[0])), random)];
                row.x[at] = mean + deviation * random.sample::<f64, _>(StandardNormal);
            }
            (Self::Category(shares), Variable::Category(at)) => row.levels[at] = Some(draw(shares, random) as u32),
            _ => unreachable!("an answer is of its variable's kind"),
        }
    }
}

/// The mixture of two answers whose weights sum to one.
impl Add for Answer {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        match (self, other) {
            (Self::Number(parts), Self::Number(more)) => Self::Number([parts, more].concat()),
            (Self::Category(one), Self::Category(other)) => {
                Self::Category(one.iter().zip(other).map(|(a, b)| a + b).collect())
            }
            _ => unreachable!("answers for one variable are of one kind"),
        }
    }
}

pub fn log_density(parts: &[[f64; 3]], x: f64) -> f64 {
    log_sum_exp(
        parts
            .iter()
            .map(|[weight, mean, deviation]| (weight / deviation).ln() + normal::log_density((x - mean) / deviation)),
    )
}

/// The probability below x.
pub fn below(parts: &[[f64; 3]], x: f64) -> f64 {
    let parts = parts.iter().filter(|part| part[0] > 1e-7);
    parts.map(|[weight, mean, deviation]| weight * normal::below((x - mean) / deviation)).sum()
}

/// The x that has this share of the probability below it.
pub fn quantile(parts: &[[f64; 3]], share: f64) -> f64 {
    let [mut low, mut high] = [-40.0, 40.0];
    for _ in 0..32 {
        let middle = 0.5 * (low + high);
        *if below(parts, middle) < share { &mut low } else { &mut high } = middle;
    }
    0.5 * (low + high)
}
