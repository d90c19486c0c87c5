//! Sums and draws over weights.

use rand::{Rng, RngExt};

pub fn log_sum_exp(logs: impl Iterator<Item = f64> + Clone) -> f64 {
    let largest = logs.clone().fold(f64::MIN, f64::max);
    largest + logs.filter(|log| *log > largest - 40.0).map(|log| (log - largest).exp()).sum::<f64>().ln()
}

/// Turns logs of weights into shares that sum to one, and returns the log of their total.
pub fn normalise(logs: &mut [f64]) -> f64 {
    let largest = logs.iter().copied().fold(f64::MIN, f64::max);
    logs.iter_mut().for_each(|log| *log = if *log > largest - 40.0 { (*log - largest).exp() } else { 0.0 });
    let total: f64 = logs.iter().sum();
    logs.iter_mut().for_each(|weight| *weight /= total);
    largest + total.ln()
}

/// A place that is drawn in proportion to these weights.
pub fn draw(weights: &[f64], random: &mut impl Rng) -> usize {
    let mut left = random.random::<f64>() * weights.iter().sum::<f64>();
    let is_drawn = |weight: &f64| {
        left -= weight;
        left < 0.0
    };
    weights.iter().position(is_drawn).unwrap_or(0)
}

/// The weights under which a mixture of some models is likeliest, and that mean log-likelihood. Each row has each model's
/// log-likelihood, and each weight is drawn toward the others by `prior` rows.
pub fn stack(rows: &[Vec<f64>], prior: f64) -> (Vec<f64>, f64) {
    let mut shares = rows.to_vec();
    let offset: f64 = shares.iter_mut().map(|row| normalise(row)).sum();
    let count = rows[0].len();
    let (mut weights, mut score) = (vec![1.0 / count as f64; count], 0.0);
    for _ in 0..40 {
        let mut next = vec![prior; count];
        score = offset;
        for row in &shares {
            let total: f64 = row.iter().zip(&weights).map(|(share, weight)| share * weight).sum();
            score += total.ln();
            (0..count).for_each(|at| next[at] += row[at] * weights[at] / total);
        }
        weights = next.iter().map(|rows_of_model| rows_of_model / (rows.len() as f64 + count as f64 * prior)).collect();
    }
    (weights, score / rows.len() as f64)
}
