//! A mixture as a model.

use burn::tensor::{DType, Device, Tensor};
use nalgebra::DVector;
use rayon::prelude::*;

use super::Mixture;
use super::components::Labelled;
use super::density::{Blurred, Local};
use crate::{
    Condition, Conditioning, Differentiated, PredictError, Predictor, Process, Query, ScoreModel, Signature,
    noise_variance, rows,
};

/// The λ and the mixture of each row.
struct Rows<'a> {
    log_snr: &'a [f64],
    mixtures: Vec<&'a Mixture>,
}

impl<'a> Rows<'a> {
    fn of(mixture: &'a Mixture, log_snr: &'a [f64]) -> Self {
        Self { log_snr, mixtures: vec![mixture; log_snr.len()] }
    }

    /// ε̂, and `width` more values for each row that `derivative` writes for the score. Both are
    /// scaled from the true score to ε̂.
    fn scaled_score(
        &self,
        u: Tensor<2>,
        width: usize,
        derivative: impl Fn(usize, &Local, &mut [f64]) + Sync,
    ) -> [Tensor<2>; 2] {
        let dim = u.dims()[1];
        let mut noise = rows::read(u.clone());
        let mut extra = vec![0.0; self.log_snr.len() * width];
        let all = noise.par_chunks_mut(dim).zip(extra.par_chunks_mut(width)).zip(self.log_snr).enumerate();
        let all = all.with_min_len(4096 / (dim + 32) + 1);
        all.for_each_init(
            || None,
            |last: &mut Option<(&Mixture, Blurred)>, (row, ((u, extra), &log_snr))| {
                let mixture = self.mixtures[row];
                last.take_if(|(its, blurred)| blurred.log_snr != log_snr || !std::ptr::eq(*its, mixture));
                let local = last.get_or_insert_with(|| (mixture, Blurred::new(mixture, log_snr))).1.at(u);
                derivative(row, &local, extra);
                u.copy_from_slice(local.score.as_slice());
                let factor = -mixture.score_scale * noise_variance(log_snr).sqrt();
                u.iter_mut().chain(extra).for_each(|value| *value *= factor);
            },
        );
        [rows::like(&u, noise), rows::like(&u, extra)]
    }

    fn noise(&self, u: Tensor<2>) -> Tensor<2> {
        let [noise, _] = self.scaled_score(u, 1, |_, _, _| ());
        noise
    }

    fn with_gradient(&self, u: Tensor<2>, direction: Tensor<2>) -> [Tensor<2>; 2] {
        let (directions, dim) = (rows::read(direction), u.dims()[1]);
        self.scaled_score(u, dim, |row, local, gradient| {
            let direction = DVector::from_column_slice(&directions[row * dim..][..dim]);
            gradient.copy_from_slice(local.hessian_times(&direction).as_slice());
        })
    }

    fn with_divergence(&self, u: Tensor<2>) -> [Tensor<2>; 2] {
        self.scaled_score(u, 1, |_, local, divergence| divergence[0] = local.laplacian())
    }
}

impl ScoreModel for Mixture {
    fn shape(&self) -> Vec<usize> {
        vec![self.components[0].mean.len()]
    }

    fn process(&self) -> Process {
        self.process
    }

    fn fingerprint(&self) -> String {
        self.fingerprint.clone()
    }

    fn device(&self) -> Device {
        Device::flex()
    }

    fn dtype(&self) -> DType {
        DType::F64
    }

    fn predict_noise(&self, u: Tensor<2>, log_snr: &[f64]) -> Tensor<2> {
        Rows::of(self, log_snr).noise(u)
    }

    fn predict_noise_with_gradient(&self, u: Tensor<2>, log_snr: &[f64], direction: Tensor<2>) -> [Tensor<2>; 2] {
        Rows::of(self, log_snr).with_gradient(u, direction)
    }

    fn predict_noise_with_divergence(&self, u: Tensor<2>, log_snr: &[f64]) -> Option<[Tensor<2>; 2]> {
        Some(Rows::of(self, log_snr).with_divergence(u))
    }

    fn as_mixture(&self) -> Option<&Mixture> {
        Some(self)
    }

    fn conditional(&self) -> Option<&dyn Predictor> {
        Some(self.labelled.as_deref()?)
    }
}

impl Labelled {
    fn rows<'a>(&'a self, query: &'a Query) -> Result<Rows<'a>, PredictError> {
        let of = |condition| self.closed_form(condition).ok_or_else(|| PredictError::Condition(condition.clone()));
        Ok(Rows { log_snr: &query.log_snr, mixtures: query.conditions.iter().map(of).collect::<Result<_, _>>()? })
    }
}

impl Predictor for Labelled {
    fn signature(&self) -> Signature {
        Signature { conditioning: Conditioning::Classes(self.classes.clone()), ..self.whole.signature() }
    }

    fn identify(&self) -> String {
        self.whole.identify()
    }

    fn predict(&self, query: Query) -> Result<Tensor<2>, PredictError> {
        Ok(self.rows(&query)?.noise(query.points.clone()))
    }

    fn predict_with_gradient(&self, query: Query, direction: Tensor<2>) -> Result<Differentiated, PredictError> {
        let [noise, derivative] = self.rows(&query)?.with_gradient(query.points.clone(), direction);
        Ok(Differentiated { noise, derivative })
    }

    fn predict_with_divergence(&self, query: Query) -> Result<Option<Differentiated>, PredictError> {
        let [noise, derivative] = self.rows(&query)?.with_divergence(query.points.clone());
        Ok(Some(Differentiated { noise, derivative }))
    }

    fn closed_form(&self, condition: &Condition) -> Option<&Mixture> {
        match condition {
            Condition::None => Some(&self.whole),
            Condition::Class(class) => self.parts.get(*class as usize),
            _ => None,
        }
    }
}
