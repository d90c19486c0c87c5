//! What all evaluations share: the model, the noise and the estimators.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use scorebound_backend::{DeviceFailure, cut_for_threads, is_gpu, share_out};
use scorebound_data::{Item, Transform};
use scorebound_diffusion::solver::{Beyond, Solver};
use scorebound_diffusion::{Condition, Mixture, Noise, PredictError, Predictor, Process, Signature};
use scorebound_table::TableModel;

use crate::counted::Counted;
use crate::determinism;
use crate::{Calls, Estimators, EvalError, Shares, Support};

/// Evaluates one model with one seed.
#[derive(Clone)]
pub struct Evaluator<'a> {
    pub(crate) model: Counted<'a>,
    pub(crate) signature: Signature,
    /// At least one. The samples take them in turn.
    conditions: Arc<[Condition]>,
    /// Whether those are the model's classes, of which each sample draws one.
    draws_classes: bool,
    pub(crate) noise: Noise,
    pub(crate) estimators: Estimators,
    /// The steps before they were rounded up: a schedule's budget may be odd.
    pub(crate) given_steps: usize,
    /// It is halved whenever the device runs out of memory.
    pub(crate) batch_size: Arc<AtomicUsize>,
    rows_per_thread: Option<usize>,
    /// The map from the data's units to `x`.
    pub(crate) transform: Transform,
    pub(crate) table: Option<Arc<TableModel>>,
    /// For a table, the cells of the samples that are being drawn, by their indices.
    pub(crate) cells: Arc<HashMap<u64, Condition>>,
    /// Whether the noisy and the clean end of the range were chosen to stand for no end at all.
    chosen_ends: [bool; 2],
    /// Why the model has no gradient, if it has none.
    gradient_fault: Option<String>,
    pub(crate) support: Option<(Support, Shares)>,
}

impl<'a> Evaluator<'a> {
    /// Checks the settings, and that the model gives the same ε̂ with and without autodiff. The samples or items take
    /// the `conditions` in turn, if there are any.
    pub fn new(
        model: &'a dyn Predictor,
        conditions: &[Condition],
        estimators: Estimators,
        seed: u64,
    ) -> Result<Self, EvalError> {
        let evaluator = Self::unchecked(model, conditions, estimators, seed)?;
        let pair = Solver::new(&evaluator.model, Noise::new(0), &[0, 1])
            .given([0, 1].map(|index| evaluator.condition(index).clone()));
        let gradient_fault = DeviceFailure::catch(|| determinism::check(&pair)).map_err(EvalError::Device)??;
        evaluator.take_calls();
        Ok(Self { gradient_fault, ..evaluator })
    }

    /// [`Self::new`] for a model that has passed its check before.
    pub fn unchecked(
        model: &'a dyn Predictor,
        conditions: &[Condition],
        estimators: Estimators,
        seed: u64,
    ) -> Result<Self, EvalError> {
        let signature = model.signature();
        if signature.dim() == 0 {
            return Err(EvalError::Settings(format!("the model's shape, {:?}, has no values", signature.shape)));
        }
        // A CPU is fastest while a batch fits its cache, and a GPU needs a large one to be kept busy.
        let (values, most) = if is_gpu(&signature.device) { (1 << 19, 8192) } else { (49_152, 512) };
        Ok(Self {
            model: Counted::new(model),
            batch_size: Arc::new((values / signature.dim()).clamp(2, most).into()),
            signature,
            conditions: if conditions.is_empty() { [Condition::None].into() } else { conditions.into() },
            draws_classes: false,
            noise: Noise::new(seed),
            given_steps: estimators.steps,
            estimators: estimators.resolved()?,
            rows_per_thread: None,
            transform: Transform::Identity,
            table: None,
            cells: Arc::default(),
            chosen_ends: [false; 2],
            gradient_fault: None,
            support: None,
        })
    }

    /// Cuts the model to a support: its densities of data, and its samples by the plain SDE and ODE. `shares` holds what
    /// is known already of how much lies inside.
    pub fn with_support(self, support: Option<Support>, shares: &Shares) -> Self {
        Self { support: support.map(|support| (support, shares.clone())), ..self }
    }

    /// Sets how many samples go through the model at once. It changes no result beyond rounding,
    /// so a device that runs out of memory goes on with half as many.
    pub fn with_batch_size(self, batch_size: usize) -> Self {
        Self { batch_size: Arc::new(batch_size.max(1).into()), ..self }
    }

    /// Cuts each batch into pieces that are solved side by side, each on a thread of its own, so that the model is
    /// called from several at once. `rows` is how many keep one thread busy.
    pub fn with_rows_per_thread(self, rows: usize) -> Self {
        Self { rows_per_thread: Some(rows), ..self }
    }

    /// Has each sample draw its class by the classes' frequencies, if the model has any.
    pub fn with_drawn_classes(self) -> Self {
        let Some(classes) = self.signature.conditioning.classes() else { return self };
        Self {
            conditions: (0..classes.names.len() as u32).map(Condition::Class).collect(),
            draws_classes: true,
            ..self
        }
    }

    /// Gives the densities of the model's own samples in the units of data that `transform` standardised.
    pub fn with_units(self, transform: &Transform) -> Self {
        Self { transform: transform.clone(), ..self }
    }

    /// Gives the rest of a table's model, if the model is the [`Blended`](scorebound_table::Blended) one of its numbers.
    /// Samples then have categories too, and all densities are of whole rows.
    pub fn with_table(self, table: Option<Arc<TableModel>>) -> Self {
        Self { table, ..self }
    }

    /// Says whether the noisy and the clean end of the range were chosen to stand for no end at all. What lies past such
    /// an end counts as error. Past any other it is no error, since the density is then that of the range.
    pub fn with_chosen_ends(self, chosen_ends: [bool; 2]) -> Self {
        Self { chosen_ends, ..self }
    }

    /// Calls `progress` with the number of samples in each call of the model.
    pub fn with_progress(mut self, progress: impl Fn(u64) + Send + Sync + 'a) -> Self {
        self.model.progress = Some(Arc::new(progress));
        self
    }

    /// Once `cancel` is set, the next call of the model is not made, and the evaluation fails with
    /// [`PredictError::Cancelled`](scorebound_diffusion::PredictError::Cancelled).
    pub fn with_cancel(mut self, cancel: Arc<AtomicBool>) -> Self {
        self.model.cancel = cancel;
        self
    }

    /// The estimators in use, with their counts rounded up to even numbers.
    pub fn estimators(&self) -> &Estimators {
        &self.estimators
    }

    /// Whether the model has a gradient in its input, which the ODE's likelihood needs.
    pub fn has_gradient(&self) -> bool {
        self.gradient_fault.is_none()
    }

    /// Refuses a model without a gradient, before any work that needs none is done in vain.
    pub(crate) fn check_gradient(&self) -> Result<(), PredictError> {
        self.gradient_fault.clone().map_or(Ok(()), |why| Err(PredictError::NoGradient(why)))
    }

    /// What the model takes.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// How many samples go through the model at once.
    pub fn batch_size(&self) -> usize {
        self.batch_size.load(Relaxed)
    }

    /// The model's calls since this was last asked.
    pub fn take_calls(&self) -> Calls {
        self.model.take()
    }

    pub(crate) fn dim(&self) -> usize {
        self.signature.dim()
    }

    pub(crate) fn process(&self) -> Process {
        self.signature.process
    }

    /// The part of `beyond` that lies past the ends that were not chosen.
    pub(crate) fn past_fixed_ends(&self, beyond: Beyond) -> Beyond {
        let past = |end: usize, nats: f64| if self.chosen_ends[end] { 0.0 } else { nats.min(f64::MAX) };
        Beyond { noisy: past(0, beyond.noisy), clean: past(1, beyond.clean) }
    }

    /// The evaluator of the samples with these indices. For a table it has drawn their categories.
    pub(crate) fn for_samples(&self, indices: &[u64]) -> Self {
        let Some(table) = &self.table else { return self.clone() };
        let rows = indices.iter().map(|&index| table.row(&[], self.asked(index))).collect();
        let cells = indices.iter().copied().zip(table.draw_categories(rows, indices, self.noise));
        Self { cells: Arc::new(cells.collect()), ..self.clone() }
    }

    /// What takes the log-density of a sample at `x` to the data's units.
    pub(crate) fn log_units(&self, index: u64, x: &[f64]) -> f64 {
        match (&self.table, self.condition(index)) {
            (Some(table), Condition::Cells(cells)) => {
                cells.log_probability + table.schema().log_units(x, |at| cells.wanted[at])
            }
            _ => self.transform.log_jacobian_at(x),
        }
    }

    /// For a table, the whole row that a sample at `x` stands for.
    pub(crate) fn row_of(&self, index: u64, x: &[f64]) -> Vec<f64> {
        let Some(table) = &self.table else { return Vec::new() };
        let mut row = table.row(&[], self.condition(index));
        table.schema().fill(&mut row, x);
        row
    }

    pub(crate) fn condition(&self, index: u64) -> &Condition {
        self.cells.get(&index).unwrap_or_else(|| self.asked(index))
    }

    /// The condition of a sample or an item, before any of a table's categories are drawn.
    pub(crate) fn asked(&self, index: u64) -> &Condition {
        let Some(classes) = self.signature.conditioning.classes().filter(|_| self.draws_classes) else {
            return &self.conditions[(index % self.conditions.len() as u64) as usize];
        };
        let mut left = self.noise.uniform("class", index, 0);
        let is_drawn = |share: &f64| {
            left -= share;
            left < 0.0
        };
        &self.conditions[classes.shares.iter().position(is_drawn).unwrap_or(0)]
    }

    /// Another index that has the same condition and other noise. Those of successive `number`s are about `apart` apart.
    pub(crate) fn alias(&self, index: u64, number: u64, apart: u64) -> u64 {
        index + number * apart.next_multiple_of(self.conditions.len() as u64)
    }

    /// Whether the samples or items have conditions that differ.
    pub(crate) fn has_several_conditions(&self) -> bool {
        self.conditions.iter().any(|other| *other != self.conditions[0])
    }

    /// The index of another of several conditions, at random.
    pub(crate) fn other_index(&self, index: u64, number: u64) -> u64 {
        index + 1 + (self.noise.uniform("other", index, number) * (self.conditions.len() - 1) as f64) as u64
    }

    /// The place of a sample's condition, counted from 0, if it takes one of several in turn.
    pub(crate) fn condition_place(&self, index: u64) -> Option<u64> {
        (self.conditions.len() > 1 && !self.draws_classes).then(|| index % self.conditions.len() as u64)
    }

    /// The name of the class of the sample with this index, if it has one.
    pub(crate) fn class(&self, index: u64) -> Option<String> {
        let condition = match self.asked(index) {
            Condition::Cells(cells) => &Condition::Class((*cells.row.get(cells.modelled)?)? as u32),
            condition => condition,
        };
        self.signature.conditioning.name(condition).map(String::from)
    }

    /// That name, or else the place of its condition if there are several, counted from 0.
    pub(crate) fn condition_name(&self, index: u64) -> Option<String> {
        self.class(index).or(self.condition_place(index).map(|place| place.to_string()))
    }

    /// An item's label, as the model spells it if it knows it.
    pub(crate) fn label(&self, item: &Item) -> Option<String> {
        let label = item.label.as_ref()?;
        let known = self.signature.conditioning.classes().and_then(|all| all.names.get(all.find(label)? as usize));
        Some(known.unwrap_or(label).clone())
    }

    /// The model's own samples of these indices.
    pub(crate) fn solver(&self, indices: &[u64]) -> Solver<'_> {
        self.keyed_solver(indices, indices.iter().copied())
    }

    /// Rows with the noise of `keys` and the conditions of `indices`.
    pub(crate) fn keyed_solver(&self, keys: &[u64], indices: impl Iterator<Item = u64>) -> Solver<'_> {
        let conditions = indices.map(|index| self.condition(index).clone());
        let solver = Solver::new(&self.model, self.noise, keys).given(conditions);
        solver.with_probes(self.estimators.other_probes()).with_room(self.batch_size())
    }

    /// The rows of `items`, computed a batch at a time.
    pub(crate) fn in_batches<T: Sync, Row: Send>(
        &self,
        items: &[T],
        compute: impl Fn(&[T]) -> Result<Vec<Row>, EvalError> + Sync,
    ) -> Result<Vec<Row>, EvalError> {
        let mut rows = Vec::with_capacity(items.len());
        let mut rest = items;
        while !rest.is_empty() {
            let (size, pieces) = self.fitting(rest.len(), |size| match self.rows_per_thread {
                None => vec![compute(&rest[..size])],
                // A quarter of a piece's samples are solved again for the step error, and those should fill a thread too.
                Some(rows) => share_out(&self.signature.device, cut_for_threads(size, rows / 4, 4 * rows), |piece| {
                    compute(&rest[piece])
                }),
            })?;
            for piece in pieces {
                rows.extend(piece?);
            }
            rest = &rest[size..];
        }
        Ok(rows)
    }

    /// What `work` gives for the largest batch of up to `most` samples that fits the device, and that size.
    pub(crate) fn fitting<T>(&self, most: usize, work: impl Fn(usize) -> T) -> Result<(usize, T), EvalError> {
        loop {
            let size = self.batch_size().min(most);
            match self.model.counting_success(|| DeviceFailure::catch(|| work(size))) {
                Err(DeviceFailure::OutOfMemory) if size > 1 => {
                    self.batch_size.store(size / 2, Relaxed);
                    self.signature.device.memory_cleanup();
                }
                outcome => return Ok((size, outcome.map_err(EvalError::Device)?)),
            }
        }
    }

    /// What is known in closed form of the samples with this index. A mixture under another process
    /// than the model's has other values.
    fn closed_form_of(&self, index: u64) -> Option<&Mixture> {
        self.model.closed_form(self.condition(index)).filter(|mixture| mixture.process() == self.process())
    }

    /// The closed form that all samples share, if there is one.
    pub(crate) fn closed_form(&self) -> Option<&Mixture> {
        self.closed_form_of(0).filter(|_| !self.has_several_conditions())
    }

    /// The true density of the sample or item `index` at the point `x`, if it is known.
    pub(crate) fn true_log_density(&self, index: u64, x: &[f64], log_snr: f64) -> Option<f64> {
        Some(self.closed_form_of(index)?.log_density(x, log_snr))
    }
}
