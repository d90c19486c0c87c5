//! What a solver returns.

use burn::tensor::Tensor;

use crate::{PredictError, Process, rows};

/// Hears of each node as a solver reaches it: its number, `u`, and ε̂ if the scheme takes that there.
pub type Watch<'a> = &'a mut dyn FnMut(usize, &Tensor<2>, Option<&Tensor<2>>) -> Result<(), PredictError>;

/// Where a batch has got to, and its log-density at each λ on the way.
#[derive(Clone, Debug)]
pub struct Trajectory {
    pub(super) u: Tensor<2>,
    process: Process,
    grid: Vec<f64>,
    /// For each sample, `log p(u)` at each node.
    paths: Vec<Vec<f64>>,
    /// `‖ε̂‖²` at the last node, if the solver kept it.
    pub(super) energy: Option<Tensor<2>>,
}

impl Trajectory {
    pub(super) fn start(process: Process, log_snr: f64, u: Tensor<2>, log_density: Vec<f64>) -> Self {
        let paths = log_density.into_iter().map(|value| vec![value]).collect();
        Self { u, process, grid: vec![log_snr], paths, energy: None }
    }

    /// Continues over `grid`, whose first node is the present one, to `u`. `changes` has one
    /// `[batch, 1]` tensor for each step: the change of `log p(u)`.
    pub(super) fn extend(mut self, grid: &[f64], u: Tensor<2>, changes: Vec<Tensor<2>>) -> Self {
        for (path, changes) in self.paths.iter_mut().zip(rows::read_columns(changes)) {
            for change in changes {
                path.push(path[path.len() - 1] + change);
            }
        }
        self.grid.extend(&grid[1..]);
        Self { u, energy: None, ..self }
    }

    pub(super) fn last_in_u(&self) -> impl Iterator<Item = f64> {
        self.paths.iter().map(|path| path[path.len() - 1])
    }

    pub(super) fn in_u_at(&self, node: usize) -> impl Iterator<Item = f64> {
        self.paths.iter().map(move |path| path[node])
    }

    /// The λ that has been reached.
    pub fn log_snr(&self) -> f64 {
        self.grid[self.grid.len() - 1]
    }

    fn in_x(&self, log_density: f64, log_snr: f64) -> f64 {
        log_density - self.u.dims()[1] as f64 * self.process.log_alpha(log_snr)
    }

    /// The last state of each sample, in `x`: neither denoised nor clipped.
    pub fn points(&self) -> Vec<Vec<f64>> {
        let alpha = self.process.alpha(self.log_snr());
        let u = rows::read(self.u.clone());
        u.chunks(self.u.dims()[1]).map(|u| u.iter().map(|u| alpha * u).collect()).collect()
    }

    /// For the reverse SDE, about how many nats each sample's density would still move if λ went on. Otherwise empty.
    pub fn blur(&self) -> Vec<f64> {
        self.energy.clone().map(rows::read).unwrap_or_default()
    }

    /// The same states in `u`.
    pub fn u(&self) -> Tensor<2> {
        self.u.clone()
    }

    /// The tracked log-density of each of [`Self::points`], in nats.
    pub fn log_density(&self) -> Vec<f64> {
        self.last_in_u().map(|value| self.in_x(value, self.log_snr())).collect()
    }

    /// `[λ, log p(x)]` at each node of one sample's path.
    pub fn path(&self, row: usize) -> Vec<[f64; 2]> {
        let nodes = self.grid.iter().zip(&self.paths[row]);
        nodes.map(|(&log_snr, &value)| [log_snr, self.in_x(value, log_snr)]).collect()
    }
}
