//! The list of estimators, each as a method of [`Evaluator`].

use scorebound_data::{Item, Transform};
use scorebound_diffusion::schedule::{Grid, Schedule};
use scorebound_diffusion::{Narrowed, Predictor, ScoreModel};

use crate::{
    Agreement, Bounds, BoundsRow, ClassRow, Classifier, Estimate, Estimator, EvalError, Evaluator, Exact,
    ImageLandscape, Level, LikelihoodRow, MeasuredRow, Modes, Oddness, Profile, SampleRow, Sampler, ScheduleBound,
    Scoring, Target, Tuning,
};
use crate::{agreement, bounds, classify, landscape, measure, modes, outliers, sampling, schedule, scoring};

impl Evaluator<'_> {
    /// The bounds from the first `samples` samples.
    pub fn bounds(&self, samples: u64) -> Result<Bounds, EvalError> {
        Ok(Bounds::of(&self.bounds_rows(&(0..samples).collect::<Vec<_>>())?, self.exact()))
    }

    /// The closed forms of the bounds, if the model is a single Gaussian.
    pub fn exact(&self) -> Option<Exact> {
        bounds::exact(self)
    }

    /// The rows of the samples with these indices.
    pub fn bounds_rows(&self, indices: &[u64]) -> Result<Vec<BoundsRow>, EvalError> {
        bounds::rows(self, indices)
    }

    /// The rows of these items, each given with its index. An item's noise is keyed by its
    /// values, so its row does not depend on what else is scored.
    pub fn likelihood_rows(
        &self,
        items: &[(u64, Item)],
        transform: &Transform,
        scoring: &Scoring,
    ) -> Result<Vec<LikelihoodRow>, EvalError> {
        scoring::likelihood_rows(self, items, transform, scoring)
    }

    /// The mean ELBO of these items alone, which needs no gradient: a cheap measure during training.
    pub fn mean_elbo(&self, items: &[Item], transform: &Transform, scoring: &Scoring) -> Result<Estimate, EvalError> {
        scoring::mean_elbo(self, items, transform, scoring)
    }

    /// Each item's class probabilities.
    pub fn class_rows(
        &self,
        items: &[(u64, Item)],
        transform: &Transform,
        classifier: &Classifier,
    ) -> Result<Vec<ClassRow>, EvalError> {
        classify::rows(self, items, transform, classifier)
    }

    /// `classifier` with the cutoff and the temperature that suit these labelled items best.
    pub fn calibrate(
        &self,
        items: &[(u64, Item)],
        transform: &Transform,
        classifier: &Classifier,
    ) -> Result<Classifier, EvalError> {
        classify::calibrate(self, items, transform, classifier)
    }

    /// What tells each item from ordinary ones by this score, for a [`Reference`](crate::Reference) to judge.
    pub fn profiles(
        &self,
        items: &[(u64, Item)],
        transform: &Transform,
        score: Oddness,
    ) -> Result<Vec<Profile>, EvalError> {
        outliers::profiles(self, items, transform, score)
    }

    /// The samples with these indices, in the estimators' number of steps. With several thresholds,
    /// each index has a row for each. With no indices it only checks the sampler.
    pub fn sample(&self, sampler: &Sampler, indices: &[u64]) -> Result<Vec<SampleRow>, EvalError> {
        sampling::sample(self, sampler, indices)
    }

    /// The paper's figure 1. For each threshold, noises the item to that λ and returns the item, the
    /// high-density sample, the expectation and `ordinary` ordinary samples.
    ///
    /// The item and the expectation get the ODE's log-likelihood. The others start from the ODE's
    /// density of the noisy point, and track theirs from there.
    pub fn variations(
        &self,
        item: &Item,
        transform: &Transform,
        thresholds: &[f64],
        ordinary: u64,
    ) -> Result<Vec<SampleRow>, EvalError> {
        sampling::variations(self, item, transform, thresholds, ordinary)
    }

    /// Tracks the mode from the point `x` at this λ.
    pub fn modes(&self, x: &[f64], log_snr: f64) -> Result<Modes, EvalError> {
        modes::modes(self, x, log_snr)
    }

    /// Ordinary samples, and then Algorithm 1's at each threshold, all from the same noise. Each
    /// high-density sample also meets `rivals` ordinary ones from its noisy point.
    pub fn landscape(&self, samples: u64, thresholds: &[f64], rivals: usize) -> Result<Vec<Level>, EvalError> {
        landscape::landscape(self, samples, thresholds, rivals)
    }

    /// Scores quantised images as they are, and blurred by each of `sigmas` and rounded to their
    /// levels again.
    pub fn image_landscape(
        &self,
        items: &[Item],
        transform: &Transform,
        sigmas: &[f64],
    ) -> Result<ImageLandscape, EvalError> {
        landscape::image_landscape(self, items, transform, sigmas)
    }

    /// A schedule's steps for this model: cut to a network's range of λ, and whole for a mixture.
    pub fn grid(&self, schedule: &Schedule) -> Result<Grid, EvalError> {
        schedule::steps::grid(self, schedule)
    }

    /// The bounds on the exponential integrator's error, at the estimators' number of steps.
    pub fn schedule_bound(&self, schedule: &Schedule, target: Target) -> Result<ScheduleBound, EvalError> {
        schedule::schedule_bound(self, schedule, target)
    }

    /// Searches the family of `base`, which gives σ², T, the ends of β and one more a to try, on
    /// `target`. The winners are then measured with other noise on `held_out`.
    pub fn tune_schedule(&self, base: &Schedule, target: Target, held_out: Target) -> Result<Tuning, EvalError> {
        schedule::tune_schedule(self, base, target, held_out)
    }

    /// Compares the model with `reference`, on a batch as large as those in which `samples` would be
    /// evaluated. These calls are not counted.
    pub fn agreement(&self, reference: &dyn ScoreModel, samples: usize) -> Result<Agreement, EvalError> {
        self.agreement_with(&Narrowed::whole(reference), samples)
    }

    /// [`Self::agreement`] with any [`Predictor`].
    pub fn agreement_with(&self, reference: &dyn Predictor, samples: usize) -> Result<Agreement, EvalError> {
        agreement::with_reference(self, reference, samples)
    }

    /// Any other estimator, on the reverse SDE's samples with these indices.
    pub fn measure_samples(&self, estimator: &impl Estimator, indices: &[u64]) -> Result<Vec<MeasuredRow>, EvalError> {
        measure::of_samples(self, estimator, indices)
    }

    /// Any other estimator, on these items, each given with its index.
    pub fn measure_items(
        &self,
        estimator: &impl Estimator,
        items: &[(u64, Item)],
        transform: &Transform,
    ) -> Result<Vec<MeasuredRow>, EvalError> {
        measure::of_items(self, estimator, items, transform)
    }
}
