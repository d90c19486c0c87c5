//! Fits all of a table's model except its diffusion network.

use std::sync::Arc;

use rayon::prelude::*;
use scorebound_data::Schema;
use scorebound_data::schema::Span;
use scorebound_diffusion::{Noise, PredictError, Predictor};

use crate::blend::Blend;
use crate::cell_network::{CellNetwork, Task};
use crate::coded::{Coded, Rows, Variables};
use crate::examples::Examples;
use crate::mixture::Mixture;
use crate::model::{Parts, TableModel};
use crate::search::Plan;
use crate::sums::stack;
use crate::yardstick::{MEASURED, Spread, Yardstick};

/// The tasks that choose the weights of the network of cells, and its share beside the mixtures.
const TASKS: usize = 2048;
/// A table with gaps is completed several times over, to about this many rows.
const COMPLETED: usize = 16_000;

/// This many validation rows are enough to say what is ordinary. With fewer, the training rows are cut into folds.
const ENOUGH: usize = 400;
const FOLDS: usize = 5;

/// How a fit is made.
#[derive(Clone, Copy)]
pub struct Effort<'a> {
    /// The seed.
    pub seed: u64,
    /// The most steps of the network of cells.
    pub steps: u64,
    /// Whether the last mixtures may learn from the validation rows too.
    pub may_use_validation: bool,
    /// Once this is true, the fit is cut short.
    pub is_stopped: &'a (dyn Fn() -> bool + Sync),
}

/// A table's model before its diffusion network is trained.
pub struct Fitted {
    /// What that network is to be trained on.
    pub examples: Arc<Examples>,
    /// The model that has not seen the validation rows.
    judge: Arc<TableModel>,
    /// The mixtures that have, if they may.
    last: Mixture,
    validation: Vec<Coded>,
    noise: Noise,
}

impl Fitted {
    /// Fits the mixtures and the network of cells.
    pub fn new(schema: Arc<Schema>, training: Rows, validation: Rows, effort: Effort) -> Self {
        let (variables, noise) = (Variables::of(&schema), Noise::new(effort.seed).fork(27));
        let held_out = validation;
        let [mut rows, validation] = [training, validation].map(|rows| rows.coded(&schema, &variables));
        rows.extend(validation.iter().filter(|_| effort.may_use_validation).cloned());
        let plan = Plan::search(&rows, &variables, noise, effort.is_stopped);
        let mixture = plan.fit(&rows[..training.0], &variables, noise);
        // In a large table the validation rows would add nothing.
        let last = if (rows.len() - training.0) * 25 > rows.len() {
            plan.fit(&rows, &variables, noise)
        } else {
            mixture.clone()
        };
        rows.truncate(training.0);
        let spread = Spread::of(&schema, &variables, &mixture, training);
        let views = |mixture: &Mixture, row: Vec<f64>| spread.views(&schema, &variables, mixture, &row);
        let of_fold = |fold: usize| {
            let is_out = |at: &usize| (noise.uniform("fold", *at as u64, 0) * FOLDS as f64) as usize == fold;
            let (out, kept): (Vec<_>, Vec<_>) = (0..rows.len()).partition(is_out);
            let mixture = plan.once().fit(&Vec::from_iter(kept.iter().map(|&at| rows[at].clone())), &variables, noise);
            Vec::from_iter(out.into_iter().map(|at| views(&mixture, training.1(at))))
        };
        // Where validation rows are few, each training row is measured too, by mixtures that are fitted without it.
        let folds = if held_out.0 < ENOUGH && (10 * FOLDS..MEASURED).contains(&rows.len()) { FOLDS } else { 0 };
        let mut unseen: Vec<_> = (0..folds).into_par_iter().flat_map_iter(of_fold).collect();
        unseen.extend((0..held_out.0).map(|at| views(&mixture, held_out.1(at))));
        let rows = completed(rows, &mixture, noise);

        let random = &mut noise.stream("tasks", 0, 0);
        let tasks = validation.iter().cycle().take(TASKS).filter(|_| variables.count() > 0);
        let tasks = Vec::from_iter(tasks.map(|row| Task::draw(row, &variables, random)));
        let cells = (variables.count() > 0 && mixture.dim() == variables.numbers.len())
            .then(|| CellNetwork::train(&rows, training.0, &variables, &tasks, effort.steps, noise, effort.is_stopped));
        let shares = cells.as_ref().map(|cells| network_shares(cells, &mixture, &variables, &tasks, validation.len()));
        let parts = Parts {
            mixture,
            cells: cells.zip(shares),
            blend: Blend::default(),
            spread,
            yardstick: Yardstick::new(&unseen),
        };
        let examples = Arc::new(Examples { variables, rows, distinct: training.0 });
        Self { examples, judge: TableModel::of(schema, parts).into(), last, validation, noise }
    }

    /// The model that has not seen the validation rows, and whose ε̂ is the diffusion network's alone.
    pub fn judge(&self) -> &Arc<TableModel> {
        &self.judge
    }

    /// The model for this diffusion network: as it is judged on the validation rows, and as it is used.
    pub fn finish(&self, network: &dyn Predictor) -> Result<[TableModel; 2], PredictError> {
        let (parts, rows) = (&self.judge.parts, &self.validation);
        let blend = Blend::fit(&parts.mixture, &self.judge.variables, network, rows, self.noise)?;
        Ok([&parts.mixture, &self.last].map(|mixture| {
            TableModel::of(
                self.judge.schema.clone(),
                Parts { mixture: mixture.clone(), blend: blend.clone(), ..parts.clone() },
            )
        }))
    }
}

/// The rows with their gaps drawn from the mixtures. Networks that skipped the gaps would learn only the rows that have none.
fn completed(rows: Vec<Coded>, mixture: &Mixture, noise: Noise) -> Vec<Coded> {
    let copies = if rows.iter().any(Coded::has_gaps) { (COMPLETED / rows.len()).clamp(1, 16) } else { 1 };
    let mut all = rows;
    (1..copies).for_each(|copy| all.extend_from_within(..all.len() / copy));
    all.par_iter_mut().enumerate().filter(|(_, row)| row.has_gaps()).for_each(|(at, row)| {
        let drawn = mixture.complete(&row.middle(), &mut noise.stream("gaps", at as u64, 0));
        row.spans
            .iter_mut()
            .zip(drawn.x)
            .filter(|(span, _)| span.low.is_nan())
            .for_each(|(span, x)| *span = Span::point(x));
        row.levels = drawn.levels.into();
    });
    all
}

/// The network's share beside the mixtures for each variable, from tasks on this many validation rows.
fn network_shares(
    cells: &CellNetwork,
    mixture: &Mixture,
    variables: &Variables,
    tasks: &[Task],
    rows: usize,
) -> Vec<f64> {
    if tasks.is_empty() {
        return vec![0.3; variables.count()];
    }
    // Two cells of each task are enough, and the mixtures need a pass for each.
    let asked = |at: usize| {
        let all = Vec::from_iter(tasks[at].asked(variables));
        Vec::from_iter(all.iter().copied().cycle().skip(at).take(all.len().min(2)))
    };
    let answers = cells.answers(variables, &Vec::from_iter(tasks.iter().map(|task| task.shown.clone())), asked);
    let of_task = |(at, task): (usize, &Task)| {
        let both = |(variable, own): (_, &crate::answer::Answer)| {
            (
                variable,
                vec![
                    own.log_at(&task.truth, variable),
                    mixture.answer(&task.shown, variable).log_at(&task.truth, variable),
                ],
            )
        };
        Vec::from_iter(asked(at).into_iter().zip(&answers[at]).map(both))
    };
    let logs: Vec<_> = tasks.par_iter().enumerate().flat_map_iter(of_task).collect();
    let overall = stack(&Vec::from_iter(logs.iter().map(|(_, logs)| logs.clone()).chain([vec![0.0; 2]])), 1.0).0[0];
    let of_variable = |variable| {
        let own = Vec::from_iter(logs.iter().filter(|(it, _)| *it == variable).map(|(_, logs)| logs.clone()));
        let trust = own.len().min(rows) as f64 / (own.len().min(rows) as f64 + 60.0);
        if own.is_empty() { overall } else { trust * stack(&own, 0.5).0[0] + (1.0 - trust) * overall }
    };
    variables.all().map(of_variable).collect()
}
