//! A k-d tree, which finds the vectors near a point without looking at most of the others.

use nalgebra::DMatrix;

const LEAF: usize = 32;

/// Some columns of a set, and the box around them.
pub struct Tree<'a> {
    set: &'a DMatrix<f64>,
    /// The lowest and the highest value of each feature.
    sides: Vec<[f64; 2]>,
    /// A leaf has places, and any other tree two halves.
    places: Vec<usize>,
    halves: Vec<Self>,
}

pub fn vector(set: &DMatrix<f64>, place: usize) -> &[f64] {
    &set.as_slice()[place * set.nrows()..][..set.nrows()]
}

/// Four sums side by side are four times as fast as one.
fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    let (((fours, rest), (other_fours, other_rest)), mut sums) = ((a.as_chunks::<4>(), b.as_chunks::<4>()), [0.0; 4]);
    for (a, b) in fours.iter().zip(other_fours) {
        sums = std::array::from_fn(|at| sums[at] + (a[at] - b[at]).powi(2));
    }
    sums.iter().sum::<f64>() + rest.iter().zip(other_rest).map(|(a, b)| (a - b).powi(2)).sum::<f64>()
}

impl<'a> Tree<'a> {
    pub fn new(set: &'a DMatrix<f64>) -> Self {
        Self::of(set, (0..set.ncols()).collect())
    }

    fn of(set: &'a DMatrix<f64>, mut places: Vec<usize>) -> Self {
        let mut sides = vec![[f64::INFINITY, f64::NEG_INFINITY]; set.nrows()];
        for &place in &places {
            sides
                .iter_mut()
                .zip(vector(set, place))
                .for_each(|(side, it)| *side = [side[0].min(*it), side[1].max(*it)]);
        }
        let width = |at: &usize| sides[*at][1] - sides[*at][0];
        let widest = (0..sides.len()).max_by(|a, b| width(a).total_cmp(&width(b)));
        let Some(widest) = widest.filter(|_| places.len() > LEAF) else {
            return Self { set, sides, places, halves: Vec::new() };
        };
        let middle = places.len() / 2;
        places.select_nth_unstable_by(middle, |&a, &b| set[(widest, a)].total_cmp(&set[(widest, b)]));
        let halves = vec![Self::of(set, places.split_off(middle)), Self::of(set, places)];
        Self { set, sides, places: Vec::new(), halves }
    }

    /// The squared distance from `point` to the box, less a margin for rounding.
    fn gap(&self, point: &[f64]) -> f64 {
        let outside = self.sides.iter().zip(point).map(|([low, high], value)| (low - value).max(value - high).max(0.0));
        outside.map(|gap| gap * gap).sum::<f64>() * (1.0 - 1e-12)
    }

    /// Gives `found` the place and the squared distance of each vector within the squared distance `reach` of `point`. It
    /// returns the reach from then on, which may be shorter.
    pub fn search(&self, point: &[f64], reach: &mut f64, found: &mut impl FnMut(usize, f64) -> f64) {
        for &place in &self.places {
            let distance = squared_distance(point, vector(self.set, place));
            if distance <= *reach {
                *reach = found(place, distance);
            }
        }
        if let [first, second] = &self.halves[..] {
            let mut halves = [first, second].map(|half| (half.gap(point), half));
            halves.sort_by(|a, b| a.0.total_cmp(&b.0));
            for (gap, half) in halves {
                if gap <= *reach {
                    half.search(point, reach, found);
                }
            }
        }
    }
}
