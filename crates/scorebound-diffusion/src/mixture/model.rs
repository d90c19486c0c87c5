//! A mixture as a model.

use burn::tensor::{DType, Device, Tensor};
use nalgebra::DVector;
use rayon::prelude::*;

use super::Mixture;
use super::density::{Blurred, Local};
use crate::{Condition, Conditioning, Differentiated, PredictError, Predictor, Query, Signature, noise_variance, rows};

/// The λ and the mixture of each row.
struct Rows<'a> {
    log_snr: &'a [f64],
    mixtures: Vec<&'a Mixture>,
}

impl<'a> Rows<'a> {
    fn of(mixture: &'a Mixture, query: &'a Query) -> Result<Self, PredictError> {
        let of = |condition| mixture.closed_form(condition).ok_or_else(|| PredictError::Condition(condition.clone()));
        Ok(Self { log_snr: &query.log_snr, mixtures: query.conditions.iter().map(of).collect::<Result<_, _>>()? })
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

impl Predictor for Mixture {
    fn signature(&self) -> Signature {
        let classes = self.labelled.as_ref().map(|labelled| Conditioning::Classes(labelled.classes.clone()));
        let plain = Signature::new(vec![self.dim()], self.process, Device::flex());
        Signature { dtype: DType::F64, conditioning: classes.unwrap_or_default(), ..plain }
    }

    fn identify(&self) -> String {
        self.fingerprint.clone()
    }

    fn predict(&self, query: Query) -> Result<Tensor<2>, PredictError> {
        Ok(Rows::of(self, &query)?.noise(query.points.clone()))
    }

    fn predict_with_gradient(&self, query: Query, direction: Tensor<2>) -> Result<Differentiated, PredictError> {
        let [noise, derivative] = Rows::of(self, &query)?.with_gradient(query.points.clone(), direction);
        Ok(Differentiated { noise, derivative })
    }

    fn predict_with_divergence(&self, query: Query) -> Result<Option<Differentiated>, PredictError> {
        let [noise, derivative] = Rows::of(self, &query)?.with_divergence(query.points.clone());
        Ok(Some(Differentiated { noise, derivative }))
    }

    fn closed_form(&self, condition: &Condition) -> Option<&Mixture> {
        match condition {
            Condition::None => Some(self),
            Condition::Class(class) => self.labelled.as_ref()?.parts.get(*class as usize),
            _ => None,
        }
    }
}
