//! The noise of a sum over λ, from the scatter of its own terms.

/// The degree of the polynomials that count as signal, plus one.
const ORDER: usize = 4;

/// Half the width of a 95% interval for the sum of `terms`, each a smooth function of its place plus independent noise.
///
/// A divided difference over five neighbours removes the smooth part, and its square estimates the variance there
/// (Gasser, Sroka and Jennen-Steinmetz, 1986). Detail that the places do not resolve counts as noise.
pub fn noise_of_sum(places: &[f64], terms: &[f64]) -> f64 {
    let width = terms.len().min(ORDER + 1);
    let variance = |at: usize| {
        let first = at.saturating_sub(ORDER / 2).min(terms.len() - width);
        let near = &places[first..first + width];
        let (mut difference, mut norm) = (0.0, 0.0);
        for (index, (place, term)) in near.iter().zip(&terms[first..]).enumerate() {
            let others = near.iter().enumerate().filter(|(other, _)| *other != index);
            let weight = others.map(|(_, other)| place - other).product::<f64>().recip();
            (difference, norm) = (difference + weight * term, norm + weight * weight);
        }
        difference * difference / norm
    };
    let [total, squares] = (0..terms.len()).map(variance).fold([0.0; 2], |[a, b], it| [a + it, b + it * it]);
    // Student's factor, at Satterthwaite's degrees of freedom: few, where a few terms carry the noise. It is
    // a quarter wider, since the terms are quadratic forms, whose tails are heavier than normal.
    let freedom = total * total / squares;
    if freedom.is_finite() {
        1.25 * (1.96 + 2.4 / freedom + 3.0 / freedom.powi(2)) * total.sqrt()
    } else {
        total.sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Noise;

    #[test]
    fn the_interval_holds_the_noise_of_a_steep_sum_and_is_not_much_wider() {
        let places = Vec::from_iter((0..64).map(|at| f64::from(at) / 8.0));
        let size = |place: f64| (-0.25 * (place - 4.0).powi(2)).exp();
        let deviation = places.iter().map(|place| size(*place).powi(2)).sum::<f64>().sqrt();
        let (mut inside, mut widths) = (0, 0.0);
        for key in 0..1000 {
            let noise = Noise::new(0).normal("terms", &[key], 0, places.len());
            let noise = Vec::from_iter(noise.iter().zip(&places).map(|(noise, place)| noise * size(*place)));
            let terms = Vec::from_iter(noise.iter().zip(&places).map(|(noise, place)| noise + 100.0 * place.sin()));
            let half_width = noise_of_sum(&places, &terms);
            inside += usize::from(noise.iter().sum::<f64>().abs() <= half_width);
            widths += half_width / deviation / 1000.0;
        }
        assert!(inside >= 950 && widths < 3.0, "{inside} {widths}");
    }
}
