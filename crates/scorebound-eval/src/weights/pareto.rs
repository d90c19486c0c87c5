//! Pareto's k: the shape of the tail of importance weights (Vehtari et al., 2024). The weights have a variance if k is
//! below ½, and a mean if it is below 1.

/// The fewest weights in a tail that can be fitted.
const SHORTEST_TAIL: usize = 5;
/// A tail that ends within this factor of its start holds only the densities' numerical error, and counts as bounded.
const FLAT: f64 = 1.1;

/// The k of these weights, or `None` if too few of them are above 0.
pub fn pareto_k(weights: &[f64]) -> Option<f64> {
    let mut sorted = Vec::from_iter(weights.iter().copied().filter(|weight| *weight > 0.0));
    sorted.sort_by(f64::total_cmp);
    let count = sorted.len() as f64;
    let length = Some((count / 5.0).min(3.0 * count.sqrt()) as usize).filter(|length| *length >= SHORTEST_TAIL)?;
    let (start, tail) = (sorted[sorted.len() - length - 1], &sorted[sorted.len() - length..]);
    let k = shape(&Vec::from_iter(tail.iter().map(|weight| weight - start)));
    Some(if k.is_nan() || tail[length - 1] < FLAT * start { k.min(0.0) } else { k })
}

/// The largest k at which the mean of this many weights can be trusted.
pub fn highest_k(count: usize) -> f64 {
    (1.0 - 1.0 / (count as f64).log10()).min(0.7)
}

/// The shape of a generalised Pareto distribution of rising values, by Zhang and Stephens (2009). Ten values of ½ are
/// averaged in, as Vehtari et al. do.
fn shape(excesses: &[f64]) -> f64 {
    let (count, largest) = (excesses.len() as f64, excesses[excesses.len() - 1]);
    let (points, quartile) = (30 + count.sqrt() as u32, excesses[(count / 4.0 + 0.5) as usize - 1]);
    let k_at = |rate: f64| excesses.iter().map(|excess| (-rate * excess).ln_1p()).sum::<f64>() / count;
    let candidate = |at: u32| {
        let rate = 1.0 / largest + (1.0 - (f64::from(points) / (f64::from(at) + 0.5)).sqrt()) / (3.0 * quartile);
        (rate, count * ((-rate / k_at(rate)).ln() - k_at(rate) - 1.0))
    };
    let candidates = Vec::from_iter((0..points).map(candidate));
    let best = candidates.iter().map(|(_, log_likelihood)| *log_likelihood).fold(f64::MIN, f64::max);
    let mean = |of: fn(f64) -> f64| candidates.iter().map(|(rate, it)| of(*rate) * (it - best).exp()).sum::<f64>();
    (count * k_at(mean(|rate| rate) / mean(|_| 1.0)) + 5.0) / (count + 10.0)
}

#[cfg(test)]
mod tests {
    use scorebound_diffusion::Noise;

    use super::*;

    #[test]
    fn the_shape_of_a_pareto_distribution_is_found() {
        let uniform = Vec::from_iter((0..400_000).map(|at| Noise::new(0).uniform("weight", at, 0)));
        for k in [-0.5, 0.2, 0.7, 1.2] {
            let weights = Vec::from_iter(uniform.iter().map(|it| 1.0 + 100.0 * (it.powf(-k) - 1.0) / k));
            let found = pareto_k(&weights).unwrap();
            assert!((found - k).abs() < 0.1, "{found} for {k}");
        }
    }

    #[test]
    fn equal_weights_are_bounded_and_a_few_have_no_tail() {
        assert_eq!(pareto_k(&[2.0; 100]), Some(0.0));
        assert_eq!(pareto_k(&[[0.0; 90].as_slice(), &[1.0; 10]].concat()), None);
    }
}
