//! A model that is ready to draw samples.

use scorebound_diffusion::solver::Scheme;
use scorebound_eval::{Estimators, Evaluator, OdeSolver, Sampler};
use serde::Serialize;

use super::Opened;
use crate::error::{Result, only_with};
use crate::results::{About, Shard};
use crate::settings::{Budget, Sampling};
use crate::{Model, Progress};

pub struct Drawing<'a> {
    pub opened: Opened<'a>,
    pub sampler: Sampler,
    pub estimators: Estimators,
    solves_ode: bool,
}

/// What a result records of how its samples were drawn.
#[derive(Debug, Serialize, serde::Deserialize)]
pub struct SamplerRecord {
    pub sampler: Sampler,
    pub steps: usize,
    scheme: Scheme,
    probes: Option<usize>,
    draws: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    ode: Option<OdeSolver>,
}

impl SamplerRecord {
    pub fn follows_schedule(&self) -> bool {
        matches!(self.sampler, Sampler::Scheduled { .. })
    }
}

impl<'a> Drawing<'a> {
    /// `has_picture` says that the samples start from a picture. Any others draw their class, unless told.
    pub fn open(settings: &Sampling, has_picture: bool, model: &'a Model, progress: &'a Progress) -> Result<Self> {
        let ((sampler, ends), steps) = (settings.resolve(has_picture)?, &settings.steps);
        let budget = Budget::from(steps.clone());
        let mut opened = match sampler {
            Sampler::Scheduled { .. } => settings.usage.open(model, ends.as_ref(), progress),
            _ => settings.usage.open_settled(model, ends.as_ref(), &budget, progress),
        }?;
        let (mut estimators, solves_ode) = (budget.resolve(&opened.about)?, sampler == Sampler::Ode || has_picture);
        only_with("‘sampler’ ode, or ‘from’", "accuracy", steps.accuracy.is_some() && !solves_ode)?;
        only_with("‘sampler’ ode, or ‘from’", "max_calls", steps.max_calls.is_some() && !solves_ode)?;
        only_with("‘sampler’ high-density", "from", has_picture && !matches!(sampler, Sampler::HighDensity { .. }))?;
        if let Sampler::Scheduled { schedule, .. } = &sampler {
            only_with("a sampler that has none of its own", "schedule", ends.is_some())?;
            opened.follow(schedule)?;
            estimators.steps = steps.steps.or(schedule.steps()).unwrap_or(estimators.steps);
        }
        if !has_picture {
            opened.conditions.draw();
        }
        Ok(Self { opened, sampler, estimators, solves_ode })
    }

    /// Those of high-density sampling, each of which has a sample of every index.
    pub fn thresholds(&self) -> &[f64] {
        if let Sampler::HighDensity { thresholds, .. } = &self.sampler { thresholds } else { &[] }
    }

    /// The evaluator for this shard of this many samples, and the record of their result.
    pub fn evaluator(&self, draws: u64, shard: Option<Shard>) -> Result<(Evaluator<'_>, About)> {
        let Self { opened, sampler, estimators, solves_ode } = self;
        let range = shard.map_or(0..draws, Shard::range);
        let (evaluator, mut about) = opened.evaluator(estimators, range.end - range.start)?;
        // With no indices, this only checks the sampler.
        evaluator.sample(sampler, &[])?;
        about.shard = shard;
        about.model.transform = Some(opened.model.transform.clone());
        let is_scheduled = matches!(sampler, Sampler::Scheduled { .. });
        about.record(SamplerRecord {
            sampler: sampler.clone(),
            steps: if is_scheduled { estimators.steps } else { evaluator.estimators().steps },
            scheme: estimators.scheme,
            probes: if *sampler == Sampler::Ode { estimators.probes } else { estimators.other_probes() },
            draws,
            ode: Some(estimators.ode).filter(|ode| *solves_ode && matches!(ode, OdeSolver::Adaptive { .. })),
        });
        Ok((evaluator, about))
    }
}
