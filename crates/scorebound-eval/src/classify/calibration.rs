//! The cutoff and the temperature that give labelled items the highest probability.

use scorebound_data::{Item, Transform};
use scorebound_diffusion::Condition;

use super::race::{Classifier, classes, label, quantile};
use crate::losses::{Trial, losses};
use crate::scoring::{Indexed, check_items, point};
use crate::{EvalError, Evaluator, Scoring};

/// The most items that choose the cutoff, which takes every class at every λ.
const MOST_SURVEYED: usize = 192;

/// An item's label, and each class's exponent at a temperature of 1.
type Scored = (usize, Vec<f64>);

impl Evaluator<'_> {
    /// `classifier` with the cutoff and the temperature that suit these labelled items best.
    pub fn calibrate(
        &self,
        items: &[(u64, Item)],
        transform: &Transform,
        classifier: &Classifier,
    ) -> Result<Classifier, EvalError> {
        let (classes, process) = (classes(self)?, self.process());
        let shares = &classes.shares;
        classifier.check(process)?;
        check_items(self, items.iter().map(|(_, item)| item))?;
        let known = |label: Option<u32>| {
            label
                .map(|class| class as usize)
                .ok_or_else(|| EvalError::Settings("calibration needs labels of the model's classes".into()))
        };
        let (low, width) = (process.lambda_min(), process.lambda_max() - process.lambda_min());
        let cutoffs =
            Vec::from_iter([None].into_iter().chain((3..width as usize).map(|at| Some(low.round() + at as f64))));
        let (draws, mut scored) =
            ((classifier.draws / 4).next_power_of_two().max(16), vec![Vec::<Scored>::new(); cutoffs.len()]);
        for (_, item) in items.iter().step_by(items.len().div_ceil(MOST_SURVEYED)) {
            let point = point(self, Indexed { index: 0, item }, 1, 0, transform, &Scoring::new(transform));
            let nodes = Vec::from_iter((0..draws).map(|draw| low + width * quantile(self, point.key, draw)));
            let trial = |at: usize| Trial {
                x: &point.x,
                log_snr: nodes[at % draws],
                condition: Condition::Class((at / draws) as u32),
                key: point.key,
                draw: (at % draws) as u64,
            };
            let losses = losses(self, &Vec::from_iter((0..shares.len() * draws).map(trial)))?;
            for (cutoff, scored) in cutoffs.iter().zip(&mut scored) {
                let weighted =
                    |(loss, log_snr): (&f64, &f64)| loss / cutoff.map_or(1.0, |cutoff| 1.0 + (log_snr - cutoff).exp());
                let exponent =
                    |losses: &[f64]| -losses.iter().zip(&nodes).map(weighted).sum::<f64>() * width / draws as f64;
                scored.push((known(label(classes, item))?, losses.chunks(draws).map(exponent).collect()));
            }
        }
        let fits = cutoffs.iter().zip(&scored).map(|(cutoff, scored)| (*cutoff, best_temperature(scored, shares)));
        let (cutoff, (temperature, _)) = fits.min_by(|(_, a), (_, b)| a.1.total_cmp(&b.1)).expect("there are cutoffs");

        // The race's exponents are less noisy than those, and so want another temperature.
        let rough = Classifier { cutoff, temperature, ..*classifier };
        let rescored = self.class_rows(items, transform, &rough)?.into_iter().map(|row| {
            let exponents =
                row.log_probabilities.iter().zip(shares).map(|(log, share)| temperature * (log - share.ln()));
            Ok((known(row.label)?, exponents.collect()))
        });
        Ok(Classifier {
            temperature: best_temperature(&rescored.collect::<Result<Vec<_>, EvalError>>()?, shares).0,
            ..rough
        })
    }
}

/// The temperature and its cost: the labels' negative log-probability, and a standard normal prior on its logarithm,
/// without which items that are all classified rightly would drive it to 0.
fn best_temperature(scored: &[Scored], shares: &[f64]) -> (f64, f64) {
    let cost = |temperature: f64| {
        let of_item = |(label, exponents): &Scored| {
            let logit = |class: usize| shares[class].ln() + exponents[class] / temperature;
            let largest = (0..shares.len()).map(logit).fold(f64::MIN, f64::max);
            largest + (0..shares.len()).map(|class| (logit(class) - largest).exp()).sum::<f64>().ln() - logit(*label)
        };
        scored.iter().map(of_item).sum::<f64>() + 0.5 * temperature.ln().powi(2)
    };
    // Two digits, so that rounding in the network does not move the choice.
    let rounded = |step: i32| format!("{:.1e}", 2f64.powf(f64::from(step) / 8.0)).parse().expect("it is a number");
    (-24..=96).map(rounded).map(|it| (it, cost(it))).min_by(|a, b| a.1.total_cmp(&b.1)).expect("there are temperatures")
}
