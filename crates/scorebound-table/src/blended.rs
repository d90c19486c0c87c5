//! The diffusion model of a table's numbers: the network's ε̂ averaged with the exact one of the mixtures.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use burn::tensor::Tensor;
use rayon::prelude::*;
use scorebound_backend::ops;
use scorebound_diffusion::{
    Condition, Differentiated, PredictError, Predictor, Query, Signature, noise_variance, rows,
};

use crate::blend::Prepared;
use crate::lanes::Lanes;
use crate::model::TableModel;

/// The most numbers that prepared conditions hold.
const CACHED: usize = 1 << 23;
/// Fewer rows are not worth another thread.
const ROWS_PER_PIECE: usize = 64;

/// The diffusion model of a table's numbers. It takes the conditions that [`TableModel`] makes. Under any other, it is
/// the model of all numbers, with the categories left open.
pub struct Blended<'a> {
    network: Box<dyn Predictor + 'a>,
    table: Arc<TableModel>,
    cache: Mutex<Cache>,
}

/// The conditions that were asked about lately, since a solver asks about each at every step.
#[derive(Default)]
struct Cache {
    known: HashMap<Vec<u64>, Arc<Prepared>>,
    values: usize,
}

/// What is wanted beside ε̂.
enum Derivative {
    None,
    Gradient(Box<Tensor<2>>),
    Divergence,
}

impl<'a> Blended<'a> {
    /// The model of this table with this diffusion network.
    pub fn new(network: Box<dyn Predictor + 'a>, table: Arc<TableModel>) -> Self {
        Self { network, table, cache: Mutex::default() }
    }

    fn prepared(&self, condition: &Condition) -> Arc<Prepared> {
        let (table, lock) = (&*self.table, || self.cache.lock().unwrap_or_else(PoisonError::into_inner));
        let row = table.row(&[], condition);
        let wanted =
            if let Condition::Cells(cells) = condition { cells.wanted.clone() } else { table.wanted(|_| true) };
        let key = Vec::from_iter(row.iter().map(|cell| cell.to_bits()).chain(wanted.iter().map(|&it| u64::from(it))));
        if let Some(found) = lock().known.get(&key) {
            return found.clone();
        }
        let prepared =
            Arc::new(Prepared::new(&table.parts.mixture, &table.variables, &table.code(&row).middle(), wanted));
        let mut cache = lock();
        cache.values += prepared.denoiser.size() + table.variables.feature_count() + 2 * key.len();
        if cache.values > CACHED {
            *cache = Cache::default();
        }
        cache.known.insert(key, prepared.clone());
        prepared
    }

    /// ε̂ and its derivative, which is ε̂ again if none is wanted. There is none if the network has no formula for it.
    fn answer(&self, query: Query, derivative: &Derivative) -> Result<Option<Differentiated>, PredictError> {
        let (table, [count, dim]) = (&*self.table, query.points.dims());
        let runs = query.conditions.chunk_by(|a, b| a == b);
        let known = Vec::from_iter(runs.flat_map(|run| std::iter::repeat_n(self.prepared(&run[0]), run.len())));
        let weight = |row: usize| table.parts.blend.at(query.log_snr[row], known[row].wanted.contains(&false));
        let weights = Vec::from_iter((0..count).map(weight));
        let mut own = None;
        if weights.iter().any(|weight| *weight < 1.0) {
            let query = query.clone().given(known.iter().map(|it| it.features.clone()).collect());
            own = match derivative {
                Derivative::None => {
                    Some(self.network.predict(query).map(|noise| Differentiated { derivative: noise.clone(), noise })?)
                }
                Derivative::Gradient(direction) => {
                    Some(self.network.predict_with_gradient(query, (**direction).clone())?)
                }
                Derivative::Divergence => self.network.predict_with_divergence(query)?,
            };
            if own.is_none() || weights.iter().all(|weight| *weight == 0.0) {
                return Ok(own);
            }
        }
        let u = rows::read(query.points.clone());
        let direction = if let Derivative::Gradient(direction) = derivative {
            Some(rows::read((**direction).clone()))
        } else {
            None
        };
        let of_row = |room: &mut Vec<Lanes>, row: usize| {
            let (cells, variance) = (row * dim..(row + 1) * dim, noise_variance(query.log_snr[row]));
            let direction = direction.as_ref().map(|direction| &direction[cells.clone()]);
            let found = known[row].exact(&u[cells], variance, direction, room);
            (found.noise, if direction.is_some() { found.gradient } else { vec![found.divergence] })
        };
        let in_pieces = (0..count).into_par_iter().with_min_len(ROWS_PER_PIECE);
        let (noise, derivatives): (Vec<_>, Vec<_>) = in_pieces.map_init(Vec::new, of_row).unzip();
        let mixed = |exact: Vec<Vec<f64>>, own: Option<Tensor<2>>| {
            let values = exact
                .iter()
                .zip(&weights)
                .flat_map(|(row, weight)| row.iter().map(move |value| (value * weight) as f32));
            let exact = ops::upload(values.collect(), [count, exact[0].len()], &query.points.device());
            own.into_iter()
                .fold(exact, |exact, own| exact + rows::scale(own, weights.iter().map(|weight| 1.0 - weight)))
        };
        let (own_noise, own_derivative) = own.map(|it| (it.noise, it.derivative)).unzip();
        let noise = mixed(noise, own_noise);
        let derivative =
            if matches!(derivative, Derivative::None) { noise.clone() } else { mixed(derivatives, own_derivative) };
        Ok(Some(Differentiated { noise, derivative }))
    }
}

impl Predictor for Blended<'_> {
    fn signature(&self) -> Signature {
        self.network.signature()
    }

    fn identify(&self) -> String {
        // The mixtures and the network of cells follow from the network's rows and seed, and the first weight shows a change of them.
        let weight =
            self.table.parts.mixture.components[0].log_weight + self.table.parts.mixture.components[0].log_volume;
        format!("{}{:04x}", self.network.identify(), weight.to_bits() >> 24 & 0xffff)
    }

    fn predict(&self, query: Query) -> Result<Tensor<2>, PredictError> {
        Ok(self.answer(query, &Derivative::None)?.expect("every network has an ε̂").noise)
    }

    fn predict_with_gradient(&self, query: Query, direction: Tensor<2>) -> Result<Differentiated, PredictError> {
        Ok(self.answer(query, &Derivative::Gradient(direction.into()))?.expect("every network has a gradient"))
    }

    fn predict_with_divergence(&self, query: Query) -> Result<Option<Differentiated>, PredictError> {
        self.answer(query, &Derivative::Divergence)
    }
}
