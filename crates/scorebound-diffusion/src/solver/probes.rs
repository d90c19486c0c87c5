//! Hutchinson's probes for the nodes of one path, chosen so that their errors cancel.
//!
//! A probe's error is `Σ Jᵢⱼ·zᵢ·zⱼ` over `i ≠ j`, and J changes slowly from node to node. So sixteen probes in a row share
//! their random signs, and each value has one of sixteen colours, whose Walsh function flips it. The terms of
//! two colours then sum to nearly nothing. Each probe alone is as random as ever, so there is no bias.

use crate::Noise;

const GROUP: usize = 16;

/// What a value's colour gains, by exclusive or, from the lowest two bits of its column, its row and its channel.
/// Those that J joins most, near pixels and a pixel's channels, then differ by a Walsh function that changes sign often, even
/// at every other node, as a solver of half the steps takes them. Each was the best of a few, on Fashion-MNIST and CIFAR-10.
const GREY: [[usize; 2]; 3] = [[13, 14], [5, 7], [0, 0]];
const COLOURED: [[usize; 2]; 3] = [[5, 8], [6, 8], [1, 2]];

/// Each value's colour.
pub fn colours(shape: &[usize]) -> Vec<usize> {
    let colour = |at: usize| match *shape {
        [channels, height, width] if height > 1 && width > 1 => {
            let places = [at % width, at / width % height, at / (height * width)];
            let axes = places.iter().zip(if channels == 1 { GREY } else { COLOURED });
            axes.fold(0, |colour, (place, [low, high])| colour ^ (low * (place % 2)) ^ (high * (place / 2 % 2)))
        }
        _ => at % GROUP,
    };
    (0..shape.iter().product()).map(colour).collect()
}

/// The probe of this number for each key.
pub fn balanced(noise: Noise, keys: &[u64], colours: &[usize], number: usize) -> Vec<f64> {
    let mut signs = noise.signs("probe", keys, (number / GROUP) as u64, colours.len());
    let gray_code = (number % GROUP) ^ (number % GROUP / 2);
    for (sign, colour) in signs.iter_mut().zip(colours.iter().cycle()) {
        if (colour & gray_code).count_ones() % 2 == 1 {
            *sign = -*sign;
        }
    }
    signs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_cancel_over_a_group_at_full_and_at_half_the_steps() {
        let keys = [4, 9];
        let place = |at: usize| [at / 42, at / 7 % 6, at % 7];
        for (channels, stride) in [(1, 1), (1, 2), (3, 1), (3, 2)] {
            let (colours, dim) = (colours(&[channels, 6, 7]), channels * 42);
            let numbers = (GROUP..2 * GROUP).step_by(stride);
            let probes = Vec::from_iter(numbers.map(|number| balanced(Noise::new(0), &keys, &colours, number)));
            for (a, b) in (0..dim).flat_map(|a| (0..a).map(move |b| (a, b))) {
                let [channels, down, across] = [0, 1, 2].map(|axis| place(a)[axis].abs_diff(place(b)[axis]));
                if down + across == 0 || channels == 0 && down + across == 1 {
                    assert_eq!(probes.iter().map(|z| z[dim + a] * z[dim + b]).sum::<f64>(), 0.0, "{a} {b}");
                }
            }
        }
    }
}
