//! A network that gives each cell of a row from any of the others: a softmax for a category, and a few Gaussians for a
//! number. It is trained by maximum likelihood with random cells hidden (Uria, Murray and Larochelle, 2014), on the CPU.

use std::ops::Range;

use burn::tensor::{Device, Tensor};
use rand::{Rng, RngExt};
use rayon::prelude::*;
use scorebound_backend::ops::{self, AdamW, Slot};
use scorebound_diffusion::{Dropout, Noise, rows};
use serde::{Deserialize, Serialize};

use crate::answer::Answer;
use crate::coded::{Coded, Known, Variable, Variables};
use crate::sums::normalise;

const GAUSSIANS: usize = 5;
const BLOCKS: usize = 2;
/// A step's batch is cut into this many pieces, which threads share.
const PIECES: usize = 2;
/// A small table's network has this width, and dropout.
const NARROW: usize = 96;
/// A wide network also sees where each number lies between these values of x (Gorishniy et al., 2022).
const RAMPS: [f64; 9] = [-2.4, -1.6, -1.0, -0.5, 0.0, 0.5, 1.0, 1.6, 2.4];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CellNetwork {
    width: usize,
    /// Each layer's weights and then its bias.
    parameters: Vec<Vec<f32>>,
}

/// A row with some cells hidden, and the whole of it.
pub struct Task {
    pub shown: Known,
    pub truth: Known,
}

impl Task {
    /// Hides what predictions hide, what the chain of categories hides, or a random part.
    pub fn draw(row: &Coded, variables: &Variables, random: &mut impl Rng) -> Self {
        let (mut shown, count) = (row.middle(), variables.count());
        let (kind, rate): (f64, f64) = random.random();
        let (one, [numbers, categories]) = (random.random_range(0..count), variables.modelled);
        let (link, drops_given) = (random.random_range(0..categories.max(1)), rate < 0.1);
        for (at, variable) in variables.all().enumerate() {
            let is_hidden = match variable {
                _ if kind < 0.55 => at == one || random.random::<f64>() < rate * rate / count as f64,
                Variable::Number(at) if kind < 0.7 && categories > 0 => at < numbers || drops_given,
                Variable::Category(at) if kind < 0.7 => {
                    if at < categories {
                        at >= link
                    } else {
                        drops_given
                    }
                }
                _ => at == one || random.random::<f64>() < rate,
            };
            is_hidden.then(|| shown.hide(variable));
        }
        Self { shown, truth: row.jittered(random) }
    }

    /// The hidden cells whose truth is known.
    pub fn asked(&self, variables: &Variables) -> impl Iterator<Item = Variable> {
        variables.all().filter(|&variable| !self.shown.has(variable) && self.truth.has(variable))
    }
}

/// Where a variable's outputs are.
fn outputs_of(variables: &Variables, variable: Variable) -> Range<usize> {
    let (start, count) = match variable {
        Variable::Number(at) => (3 * GAUSSIANS * at, 3 * GAUSSIANS),
        Variable::Category(at) => (
            3 * GAUSSIANS * variables.numbers.len() + variables.shares[..at].iter().map(Vec::len).sum::<usize>(),
            variables.shares[at].len(),
        ),
    };
    start..start + count
}

/// Outputs of zero give about N(0, 1), or the categories' shares.
fn answer(variables: &Variables, outputs: &[f64], variable: Variable) -> Answer {
    let outputs = &outputs[outputs_of(variables, variable)];
    if let Variable::Category(at) = variable {
        let mut shares =
            Vec::from_iter(outputs.iter().zip(&variables.shares[at]).map(|(output, share)| output + share.ln()));
        normalise(&mut shares);
        return Answer::Category(shares);
    }
    let mut weights = outputs[..GAUSSIANS].to_vec();
    normalise(&mut weights);
    // The first mean is shared, and the others are offsets from it in units of their own spread.
    let part = |at: usize| {
        let deviation =
            (outputs[2 * GAUSSIANS] + if at > 0 { outputs[2 * GAUSSIANS + at] } else { 0.0 } + 0.1 * at as f64 - 0.3)
                .clamp(-9.0, 1.5)
                .exp();
        [
            weights[at],
            outputs[GAUSSIANS] + if at > 0 { 0.3 * outputs[GAUSSIANS + at] + 0.01 * (at as f64 - 2.5) } else { 0.0 },
            deviation,
        ]
    };
    Answer::Number((0..GAUSSIANS).map(part).collect())
}

/// Writes the gradient of a task's negative log-likelihood in the outputs.
fn differentiate(variables: &Variables, task: &Task, outputs: &[f64], gradient: &mut [f32]) {
    let weight = (task.asked(variables).count() as f64).sqrt().recip();
    for variable in task.asked(variables) {
        let own = &mut gradient[outputs_of(variables, variable)];
        match (answer(variables, outputs, variable), variable) {
            (Answer::Category(shares), Variable::Category(at)) => {
                let is_true = |level: usize| f64::from(task.truth.levels[at] == Some(level as u32));
                own.iter_mut()
                    .zip(shares)
                    .enumerate()
                    .for_each(|(level, (own, share))| *own = (weight * (share - is_true(level))) as f32);
            }
            (Answer::Number(parts), Variable::Number(at)) => {
                let misses =
                    Vec::from_iter(parts.iter().map(|[_, mean, deviation]| (task.truth.x[at] - mean) / deviation));
                let mut blame = Vec::from_iter(
                    parts
                        .iter()
                        .zip(&misses)
                        .map(|([share, _, deviation], miss)| (share / deviation).ln() - 0.5 * miss * miss),
                );
                normalise(&mut blame);
                // A narrow Gaussian's pull on its mean would drown all other cells (Seitzer et al., 2022).
                let spread = parts.iter().map(|[share, _, deviation]| share * deviation).sum::<f64>().sqrt();
                for (part, [share, _, deviation]) in parts.iter().enumerate() {
                    let (miss, blame) = (misses[part].clamp(-6.0, 6.0), weight * blame[part]);
                    let (of_mean, of_spread) =
                        ((-blame * miss * spread / deviation) as f32, (blame * (1.0 - miss * miss) * 0.5) as f32);
                    own[part] = (weight * share - blame) as f32;
                    own[GAUSSIANS] += of_mean;
                    own[2 * GAUSSIANS] += of_spread;
                    if part > 0 {
                        (own[GAUSSIANS + part], own[2 * GAUSSIANS + part]) = (0.3 * of_mean, of_spread);
                    }
                }
            }
            _ => unreachable!("an answer is of its variable's kind"),
        }
    }
}

impl CellNetwork {
    /// The inputs and outputs of each layer: the first, two for each block, the last, and one straight from the features.
    fn layers(width: usize, variables: &Variables) -> Vec<[usize; 2]> {
        let ramps = if width > NARROW { (RAMPS.len() - 1) * variables.numbers.len() } else { 0 };
        let (inputs, outputs) = (
            variables.feature_count() + ramps,
            variables.all().last().map_or(0, |last| outputs_of(variables, last).end),
        );
        [vec![[inputs, width]], vec![[width; 2]; 2 * BLOCKS], vec![[width, outputs], [inputs, outputs]]].concat()
    }

    pub fn fits(&self, variables: &Variables) -> bool {
        let sizes = Self::layers(self.width, variables)
            .into_iter()
            .flat_map(|[inputs, outputs]| [inputs.saturating_mul(outputs), outputs]);
        sizes.eq(self.parameters.iter().map(Vec::len))
    }

    fn forward<'a>(
        width: usize,
        variables: &Variables,
        parameters: &[Tensor<1>],
        rows: impl ExactSizeIterator<Item = &'a Known>,
        dropout: &mut Dropout,
    ) -> Tensor<2> {
        let (layers, count) = (Self::layers(width, variables), rows.len());
        let mut features = vec![0.0; count * layers[0][0]];
        for (features, known) in features.chunks_mut(layers[0][0]).zip(rows) {
            variables.write_features(known, |at, value| features[at] = value as f32);
            for (ramps, x) in features[variables.feature_count()..]
                .chunks_mut(RAMPS.len() - 1)
                .zip(&known.x)
                .filter(|(_, x)| !x.is_nan())
            {
                ramps.iter_mut().zip(RAMPS.windows(2)).for_each(|(ramp, ends)| {
                    *ramp = ((x - ends[0]) / (ends[1] - ends[0])).clamp(0.0, 1.0) as f32 - 0.5
                });
            }
        }
        let features = ops::upload(features, [count, layers[0][0]], &Device::flex());
        let layer = |at: usize, x: Tensor<2>, residual| {
            ops::linear(x, parameters[2 * at].clone().reshape(layers[at]), parameters[2 * at + 1].clone(), residual)
        };
        let mut hidden = layer(0, features.clone(), None);
        for block in 0..BLOCKS {
            let inner = layer(1 + 2 * block, ops::silu(hidden.clone()), None);
            hidden = layer(2 + 2 * block, dropout.apply(ops::silu(inner)), Some(hidden));
        }
        layer(2 * BLOCKS + 1, hidden, Some(layer(2 * BLOCKS + 2, features, None)))
    }

    /// For each row, the distribution of each of the unknown cells that is `asked` of its place.
    pub fn answers(
        &self,
        variables: &Variables,
        rows: &[Known],
        asked: impl Fn(usize) -> Vec<Variable>,
    ) -> Vec<Vec<Answer>> {
        let upload = |values: &Vec<f32>| ops::upload(values.clone(), [values.len()], &Device::flex());
        let parameters = Vec::from_iter(self.parameters.iter().map(upload));
        let outputs = rows::read(Self::forward(self.width, variables, &parameters, rows.iter(), &mut Dropout::off()));
        let of_row =
            |(at, outputs)| asked(at).into_iter().map(|variable| answer(variables, outputs, variable)).collect();
        outputs.chunks(outputs.len() / rows.len()).enumerate().map(of_row).collect()
    }

    /// The mean log-likelihood of the hidden cells.
    fn score(&self, variables: &Variables, tasks: &[Task]) -> f64 {
        let shown = Vec::from_iter(tasks.iter().map(|task| task.shown.clone()));
        let answers = self.answers(variables, &shown, |at| tasks[at].asked(variables).collect());
        let of_task = |(task, answers): (&Task, Vec<Answer>)| {
            let logs = task
                .asked(variables)
                .zip(&answers)
                .map(|(variable, answer)| answer.log_at(&task.truth, variable).max(-12.0));
            logs.sum::<f64>() / (answers.len().max(1) as f64).sqrt()
        };
        tasks.iter().zip(answers).map(of_task).sum::<f64>() / tasks.len() as f64
    }

    /// Trains on whole rows, of which `distinct` differ, for at most this many steps. It keeps the average of the weights
    /// that did best on the `validation` tasks.
    pub fn train(
        rows: &[Coded],
        distinct: usize,
        variables: &Variables,
        validation: &[Task],
        steps: u64,
        noise: Noise,
        is_stopped: &dyn Fn() -> bool,
    ) -> Self {
        let (width, batch, dropout) = match distinct {
            ..4000 => (NARROW, 128, 0.15),
            4000..20_000 => (128, 256, 0.05),
            _ => (192, 512, 0.0),
        };
        let start = |(at, [inputs, outputs]): (usize, [usize; 2])| {
            let is_zero = at > 2 * BLOCKS || at > 0 && at % 2 == 0;
            let size = if is_zero {
                0.0
            } else {
                (1.5 / if at == 0 { variables.count() as f64 } else { inputs as f64 }).sqrt()
            };
            let weights = noise
                .normal("weights", &[at as u64], 0, inputs * outputs)
                .iter()
                .map(|it| (it * size) as f32)
                .collect();
            [weights, vec![0.0; outputs]]
        };
        let mut best = (
            f64::MIN,
            0,
            Self {
                width,
                parameters: Self::layers(width, variables).into_iter().enumerate().flat_map(start).collect(),
            },
        );
        let mut slots = Vec::from_iter(
            best.2.parameters.iter().map(|it| Slot::new(ops::upload(it.clone(), [it.len()], &Device::flex()))),
        );
        let every = (steps / 25).max(50);
        for step in (1..=steps).take_while(|_| !is_stopped()) {
            let gradients = |piece: usize| {
                let keys =
                    Vec::from_iter((0..batch / PIECES).map(|at| step * batch as u64 + (at * PIECES + piece) as u64));
                let random = &mut noise.stream("tasks", step, piece as u64);
                let tasks = Vec::from_iter(
                    keys.iter().map(|_| Task::draw(&rows[random.random_range(0..rows.len())], variables, random)),
                );
                let parameters =
                    Vec::from_iter(slots.iter().map(|slot| slot.weights.clone().autodiff().require_grad()));
                let outputs = Self::forward(
                    width,
                    variables,
                    &parameters,
                    tasks.iter().map(|task| &task.shown),
                    &mut Dropout::new(dropout, noise, &keys),
                );
                let (shape @ [_, each], values) = (outputs.dims(), rows::read(outputs.clone().without_autodiff()));
                let mut slopes = vec![0.0; values.len()];
                (0..tasks.len()).for_each(|at| {
                    differentiate(variables, &tasks[at], &values[at * each..][..each], &mut slopes[at * each..][..each])
                });
                let mut gradients = (outputs * ops::upload(slopes, shape, &Device::flex())).backward();
                Vec::from_iter(
                    parameters.iter().map(|it| it.grad_remove(&mut gradients).expect("each parameter is used")),
                )
            };
            let pieces: Vec<Vec<Tensor<1>>> = (0..PIECES).into_par_iter().map(gradients).collect();
            let total = pieces
                .into_iter()
                .reduce(|a, b| a.into_iter().zip(b).map(|(a, b)| a + b).collect())
                .expect("there are pieces");
            let done = step as f64 / steps as f64;
            let mut update = AdamW::new(step, 3e-3 * (step as f64 / 40.0).min(1.0) * (1.0 - done + 0.01));
            (update.betas, update.weight_decay, update.average_decay) =
                ([0.9, 0.99], 0.03, 1.0 - 8.0 / (step as f64 + 8.0).min(2000.0));
            slots = slots.into_iter().zip(total).map(|(slot, gradient)| update.apply(slot, gradient)).collect();
            if step % every == 0 || step == steps {
                let read = |slot: &Slot| scorebound_backend::read(slot.average.clone()).iter::<f32>().collect();
                let network = Self { width, parameters: slots.iter().map(read).collect() };
                let score = if validation.is_empty() { done } else { network.score(variables, validation) };
                if score > best.0 {
                    best = (score, step, network);
                } else if step >= best.1 + 5 * every {
                    break;
                }
            }
        }
        best.2
    }
}
