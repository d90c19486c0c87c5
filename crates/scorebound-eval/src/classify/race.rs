//! Draws in doubling rounds, for the classes that are still in doubt.

use scorebound_data::{Item, Transform};
use scorebound_diffusion::{Classes, Condition, Process};
use serde::{Deserialize, Serialize};

use super::ClassRow;
use crate::error::all_finite;
use crate::losses::{Trial, losses};
use crate::scoring::{Indexed, Point, check_items, point};
use crate::settings::check_count;
use crate::{Estimate, EvalError, Evaluator, Scoring};

/// A class is dropped once it is this many nats behind the leader, and two standard errors more.
const BEHIND: f64 = 3.0;
/// The fewest draws that a standard error is taken from.
const FEWEST: usize = 8;
/// The most pairs of an item and a class that are held at once.
const MOST_PAIRS: usize = 2048;

/// How classes are told apart.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Classifier {
    /// The values of λ for a class that stays in doubt. Each takes two calls.
    pub draws: usize,
    /// The λ above which the loss is neglected. Without one, it is the whole ELBO.
    pub cutoff: Option<f64>,
    /// What divides the differences of the ELBOs.
    pub temperature: f64,
}

impl Classifier {
    /// Bayes' rule, with the default draws for samples of `dim` values.
    pub fn new(dim: usize) -> Self {
        let draws = match dim {
            ..=16 => 512,
            17..=256 => 128,
            _ => 64,
        };
        Self { draws, cutoff: None, temperature: 1.0 }
    }

    pub(super) fn check(&self, process: Process) -> Result<(), EvalError> {
        let (low, high) = (process.lambda_min(), process.lambda_max());
        if !(self.temperature > 0.0 && self.temperature.is_normal()) {
            return Err(EvalError::Settings("‘temperature’ must be positive".into()));
        } else if self.cutoff.is_some_and(|cutoff| !(cutoff > low && cutoff <= 100.0)) {
            return Err(EvalError::Settings(format!(
                "‘cutoff’ must be a λ above {low:.3}; the model's range ends at {high:.3}"
            )));
        }
        check_count("draws", self.draws)
    }

    /// `∫ w dλ`, and the λ below which `quantile` of that lies.
    fn node(&self, process: Process, quantile: f64) -> (f64, f64) {
        let (low, high) = (process.lambda_min(), process.lambda_max());
        let Some(cutoff) = self.cutoff else { return (high - low, low + quantile * (high - low)) };
        let above = |log_snr: f64| (cutoff - log_snr).exp().ln_1p();
        let total = above(low) - above(high);
        (total, (cutoff - (above(low) - quantile * total).exp_m1().ln()).clamp(low, high))
    }
}

/// Van der Corput's sequence from a random offset: the first 2ⁿ draws are evenly spread, and each is uniform.
pub(super) fn quantile(evaluator: &Evaluator, key: u64, draw: usize) -> f64 {
    (evaluator.noise.uniform("classify", key, 0) + f64::from((draw as u32).reverse_bits()) / 2f64.powi(32)).fract()
}

pub(super) fn classes<'a>(evaluator: &'a Evaluator) -> Result<&'a Classes, EvalError> {
    let why = "the model takes no class, so it cannot classify; train one with ‘labels’";
    evaluator.signature.conditioning.classes().ok_or_else(|| EvalError::Settings(why.into()))
}

/// One item's classes.
struct Race {
    point: Point,
    log_shares: Vec<f64>,
    /// For each class and each of its draws, an estimate of the exponent.
    draws: Vec<Vec<f64>>,
    /// The classes in doubt.
    running: Vec<usize>,
    /// The others, in the order in which they were dropped, each with the class that led then.
    dropped: Vec<(usize, usize)>,
}

impl Race {
    /// The log-odds of one class over another, from the draws that both have.
    fn lead(&self, class: usize, other: usize) -> Estimate {
        Estimate::of(self.draws[class].iter().zip(&self.draws[other]).map(|(one, other)| one - other))
            .affine(1.0, self.log_shares[class] - self.log_shares[other])
    }

    fn leader(&self) -> usize {
        let ahead = |class: &usize| self.lead(*class, self.running[0]).mean;
        self.running.iter().copied().max_by(|a, b| ahead(a).total_cmp(&ahead(b))).expect("the leader is never dropped")
    }

    fn drop_stragglers(&mut self) {
        let leader = self.leader();
        let is_behind = |lead: Estimate| lead.mean > BEHIND + 2.0 * lead.stderr;
        let (behind, running): (Vec<_>, _) =
            self.running.iter().partition(|&&class| is_behind(self.lead(leader, class)));
        self.dropped.extend(behind.into_iter().map(|class| (class, leader)));
        self.running = running;
    }

    fn row(&self, index: u64, item: &Item, classes: &Classes) -> ClassRow {
        let (leader, mut logits) = (self.leader(), vec![0.0; self.draws.len()]);
        for (class, rival) in
            self.running.iter().map(|&class| (class, leader)).chain(self.dropped.iter().rev().copied())
        {
            logits[class] = logits[rival] + self.lead(class, rival).mean;
        }
        let others = (0..logits.len()).filter(|&class| class != leader);
        let second = others.max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap_or(leader);
        let margin = Estimate { mean: -logits[second], ..self.lead(leader, second) };
        let total = logits.iter().map(|logit| logit.exp()).sum::<f64>().ln();
        let log_probabilities = logits.iter().map(|logit| logit - total).collect();
        ClassRow {
            index,
            name: item.name.clone(),
            key: item.key(),
            label: label(classes, item),
            predicted: leader as u32,
            margin,
            log_probabilities,
        }
    }
}

impl Evaluator<'_> {
    /// Each item's class probabilities.
    pub fn class_rows(
        &self,
        items: &[(u64, Item)],
        transform: &Transform,
        classifier: &Classifier,
    ) -> Result<Vec<ClassRow>, EvalError> {
        let (classes, process, scoring) = (classes(self)?, self.process(), Scoring::new(transform));
        classifier.check(process)?;
        check_items(self, items.iter().map(|(_, item)| item))?;
        let (count, mut rows) = (classes.names.len(), Vec::new());
        let factor = -classifier.node(process, 0.5).0 / classifier.temperature;
        for items in items.chunks(MOST_PAIRS.div_ceil(count)) {
            let start = |(_, item): &(u64, Item)| Race {
                point: point(self, Indexed { index: 0, item }, 0, 0, transform, &scoring),
                log_shares: classes.shares.iter().map(|share| share.ln()).collect(),
                draws: vec![Vec::new(); count],
                running: (0..count).collect(),
                dropped: Vec::new(),
            };
            let (mut races, mut done) = (Vec::from_iter(items.iter().map(start)), 0);
            while done < classifier.draws {
                let goal = (2 * done).max(FEWEST).max((classifier.draws / 8).next_power_of_two()).min(classifier.draws);
                let open = races.iter().enumerate().filter(|(_, race)| done == 0 || race.running.len() > 1);
                let pairs =
                    Vec::from_iter(open.flat_map(|(at, race)| race.running.iter().map(move |&class| (at, class))));
                for draws in Vec::from_iter(done..goal).chunks(FEWEST) {
                    let places =
                        || draws.iter().flat_map(|&draw| pairs.iter().map(move |&(at, class)| (at, class, draw)));
                    let trial = |(at, class, draw): (usize, usize, usize)| {
                        let Point { key, x, .. } = &races[at].point;
                        let (_, log_snr) = classifier.node(process, quantile(self, *key, draw));
                        Trial { x, log_snr, condition: Condition::Class(class as u32), key: *key, draw: draw as u64 }
                    };
                    for ((at, class, _), loss) in places().zip(losses(self, &Vec::from_iter(places().map(trial)))?) {
                        races[at].draws[class].push(factor * loss);
                    }
                }
                races.iter_mut().for_each(Race::drop_stragglers);
                done = goal;
            }
            rows.extend(items.iter().zip(&races).map(|((index, item), race)| race.row(*index, item, classes)));
        }
        all_finite(rows, |row| {
            (!row.log_probabilities.iter().all(|it| it.is_finite()))
                .then(|| format!("item {} ({})", row.index, row.name))
        })
    }
}

pub(super) fn label(classes: &Classes, item: &Item) -> Option<u32> {
    classes.find(item.label.as_ref()?)
}

#[test]
fn the_nodes_have_the_density_of_the_weight() {
    let classifier = Classifier { draws: 1, cutoff: Some(1.0), temperature: 1.0 };
    let nodes = (0..10_000).map(|at| classifier.node(Process::default(), (f64::from(at) + 0.5) / 1e4));
    let estimate = nodes.map(|(total, log_snr)| total * log_snr.cos()).sum::<f64>() / 1e4;
    let grid = (0..10_000).map(|at| (f64::from(at) + 0.5) / 500.0 - 10.0);
    let integral = grid.map(|log_snr| log_snr.cos() / (1.0 + (log_snr - 1.0).exp())).sum::<f64>() / 500.0;
    assert!((estimate - integral).abs() < 2e-3, "{estimate} {integral}");
}
