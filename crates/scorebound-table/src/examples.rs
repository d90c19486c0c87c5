//! What the diffusion network of a table is trained on.

use rand::RngExt;
use scorebound_diffusion::{Condition, Noise};

use crate::coded::{Coded, Known, Variable, Variables};

/// The share of the examples in which some numbers are given or absent, and not all are wanted.
const PARTIAL: f64 = 0.25;

/// The training rows, with their gaps drawn from the mixtures.
pub struct Examples {
    pub(crate) variables: Variables,
    /// All rows, once for each draw of their gaps.
    pub(crate) rows: Vec<Coded>,
    pub(crate) distinct: usize,
}

/// What the network is told of a row: which values of x are wanted, and then what is known.
pub(crate) fn features(variables: &Variables, known: &Known, wanted: &[bool]) -> Condition {
    let mut features = Vec::from_iter(wanted.iter().map(|&is_wanted| f64::from(is_wanted)));
    features.resize(wanted.len() + variables.feature_count(), 0.0);
    variables.write_features(known, |at, value| features[wanted.len() + at] = value);
    Condition::Vector(features.into())
}

/// One example: its x, what is known of it, and which values of x are wanted. The others are 0. If it `is_partial`, each
/// of its modelled cells may be wanted, given or absent.
pub(crate) fn example(
    variables: &Variables,
    row: &Coded,
    is_partial: bool,
    random: &mut impl RngExt,
) -> (Vec<f64>, Known, Vec<bool>) {
    let ([numbers, categories], mut x, mut known) = (variables.modelled, row.jittered(random).x, row.middle());
    x.truncate(numbers);
    x.resize(numbers.max(1), f64::NAN);
    let (rate, are_absent, surely) = (random.random::<f64>(), random.random_bool(0.4), random.random_range(0..x.len()));
    let rate = if are_absent { rate * rate } else { rate };
    let wanted = Vec::from_iter(
        (0..x.len()).map(|at| !x[at].is_nan() && (!is_partial || at == surely || random.random::<f64>() >= rate)),
    );
    (0..numbers).filter(|&at| wanted[at] || are_absent).for_each(|at| known.hide(Variable::Number(at)));
    // The numbers also have a density without the categories.
    let hiding = if random.random_bool(0.08) { [1.0, 0.3][random.random_range(0..2)] } else { 0.0 };
    (0..categories).filter(|_| random.random_bool(hiding)).for_each(|at| known.hide(Variable::Category(at)));
    x.iter_mut().zip(&wanted).filter(|(_, is_wanted)| !**is_wanted).for_each(|(x, _)| *x = 0.0);
    (x, known, wanted)
}

impl Examples {
    /// How many values the network is told of each row.
    pub fn feature_count(&self) -> usize {
        self.variables.modelled[0].max(1) + self.variables.feature_count()
    }

    /// The x of up to `most` rows from all over the table.
    pub fn points(&self, most: usize) -> Vec<Vec<f64>> {
        let mut random = Noise::new(0).stream("points", 0, 0);
        let chosen = rand::seq::index::sample(&mut random, self.distinct, self.distinct.min(most));
        chosen.into_iter().map(|at| example(&self.variables, &self.rows[at], false, &mut random).0).collect()
    }

    /// The clean x and the network's condition for the run's `sample`, which is of the row at `index`. It shows the given
    /// columns and the label if it `is_conditional`.
    pub fn get(&self, index: usize, is_conditional: bool, noise: Noise, sample: u64) -> (Vec<f64>, Condition) {
        let (variables, random) = (&self.variables, &mut noise.stream("cells", sample, 0));
        let row = &self.rows[index + self.distinct * random.random_range(0..self.rows.len() / self.distinct)];
        let (x, mut known, wanted) = example(variables, row, random.random_bool(PARTIAL), random);
        let rate = if !is_conditional {
            1.0
        } else if random.random_bool(0.05) {
            0.3
        } else {
            0.0
        };
        let given = (variables.modelled[0]..known.x.len())
            .map(Variable::Number)
            .chain((variables.modelled[1]..known.levels.len()).map(Variable::Category));
        given.filter(|_| random.random_bool(rate)).for_each(|variable| known.hide(variable));
        (x, features(variables, &known, &wanted))
    }
}
