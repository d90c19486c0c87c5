//! How samples are drawn: the sampler that the settings name or imply.

use std::collections::HashSet;

use scorebound_diffusion::schedule::{Integrator, Schedule};
use scorebound_eval::Sampler;

use super::{Choice, Kind, Setting, Settings, Value};
use crate::error::{Result, only_with, refusal};

const GUIDANCE_WINDOW: [f64; 2] = [-4.0, 1.0];
const THRESHOLD: f64 = 4.0;

/// The sampler before the threshold of high-density sampling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum FirstPhase {
    /// The reverse SDE.
    Sde,
    /// The probability flow ODE.
    Ode,
}

impl Choice for FirstPhase {}

/// A kind of sampler, whose details are other settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum SamplerKind {
    /// The reverse SDE, with r₀.
    Sde,
    /// The probability flow ODE, with its likelihood.
    Ode,
    /// Algorithm 1 of Karczewski et al.
    HighDensity,
    /// The Euler–Maruyama scheme of Strasman et al., on a schedule.
    EulerMaruyama,
    /// Their exponential integrator.
    Exponential,
}

impl Choice for SamplerKind {}

/// What the setting `sampler` takes.
#[derive(Clone, Debug)]
pub enum SamplerChoice {
    /// A kind of sampler.
    Kind(SamplerKind),
    /// A sampler with all its details.
    Whole(Sampler),
}

impl From<SamplerKind> for SamplerChoice {
    fn from(kind: SamplerKind) -> Self {
        Self::Kind(kind)
    }
}

impl From<Sampler> for SamplerChoice {
    fn from(sampler: Sampler) -> Self {
        Self::Whole(sampler)
    }
}

impl Setting for SamplerChoice {
    const KIND: Kind = SamplerKind::KIND;

    fn from_value(value: Value) -> Result<Self> {
        SamplerKind::from_value(value).map(Self::Kind)
    }
}

#[derive(Clone, Debug, Default, Settings)]
#[setting(group, heading = "Sampler")]
pub struct Sampling {
    /// How samples are drawn: by the reverse SDE, with r₀; by the ODE, with its likelihood; by Algorithm 1 of Karczewski et
    /// al.; or on a schedule, as Strasman et al. do. The default is sde, or what the other settings imply.
    #[setting(into)]
    pub sampler: Option<crate::SamplerChoice>,
    /// The λ from which the high-density ODE takes over. Several thresholds share their noise. The default is 4.
    #[setting(value = "LAMBDA")]
    pub threshold: Option<Vec<f64>>,
    /// The sampler before the threshold. The default is sde.
    pub first_phase: Option<crate::FirstPhase>,
    /// Density guidance of the ODE: above 0.5 for likelier samples, and below 0.5 for less likely ones.
    #[setting(value = "Q")]
    pub density_guidance: Option<f64>,
    /// The range of λ in which density guidance acts. The default is −4 to 1.
    #[setting(value = "FROM,TO")]
    pub guidance_window: Option<Vec<f64>>,
    /// The β of the general SDE: 0 is the ODE, and 0.5 the usual SDE.
    #[setting(value = "BETA")]
    pub stochasticity: Option<f64>,
    #[setting(group)]
    pub usage: crate::settings::Usage,
    #[setting(group)]
    pub steps: crate::settings::Steps,
    #[setting(group)]
    pub schedule: crate::settings::ScheduleChoice,
}

impl Sampling {
    /// The sampler, and the schedule from whose ends the job takes its range of λ. `has_picture` says that the samples
    /// start from a picture.
    pub fn resolve(&self, has_picture: bool) -> Result<(Sampler, Option<Schedule>)> {
        let (ends, is_guided, is_stochastic) =
            (self.schedule.given()?, self.density_guidance.is_some(), self.stochasticity.is_some());
        let of_high_density = [
            ("threshold", self.threshold.is_some()),
            ("first_phase", self.first_phase.is_some()),
            ("from", has_picture),
        ];
        let of_path = [
            ("first_phase", self.first_phase.is_some()),
            ("density_guidance", is_guided),
            ("stochasticity", is_stochastic),
        ];
        let refuse = |what, settings: &[(&str, bool)]| {
            settings.iter().try_for_each(|(name, is_given)| only_with(what, name, *is_given))
        };
        only_with("‘density_guidance’", "guidance_window", self.guidance_window.is_some() && !is_guided)?;
        if has_picture {
            refuse("a model's own samples, not ‘from’", &of_path)?;
        }
        let kind = match &self.sampler {
            Some(SamplerChoice::Whole(sampler)) => {
                refuse("a kind of ‘sampler’, not a whole one", &[&of_path[..], &of_high_density[..1]].concat())?;
                return Ok((sampler.clone(), ends));
            }
            Some(SamplerChoice::Kind(kind)) => *kind,
            None if of_high_density.iter().any(|(_, is_given)| *is_given) => SamplerKind::HighDensity,
            None if is_guided => SamplerKind::Ode,
            None if !is_stochastic && ends.is_some() => SamplerKind::Exponential,
            None => SamplerKind::Sde,
        };
        if kind != SamplerKind::HighDensity {
            refuse("‘sampler’ high-density", &of_high_density)?;
        }
        let starts_by_ode = self.first_phase.map_or(is_guided, |phase| phase == FirstPhase::Ode);
        let is_ode = kind == SamplerKind::Ode || kind == SamplerKind::HighDensity && starts_by_ode;
        let is_sde = !is_ode && matches!(kind, SamplerKind::Sde | SamplerKind::HighDensity);
        only_with("the ODE", "density_guidance", is_guided && !is_ode)?;
        only_with("the SDE", "stochasticity", is_stochastic && !is_sde)?;
        only_with("the usual SDE", "scheme", self.steps.scheme.is_some() && (!is_sde || is_stochastic))?;
        let scheduled =
            |integrator| Ok((Sampler::Scheduled { integrator, schedule: self.schedule.or_linear()? }, None));
        match kind {
            SamplerKind::Sde | SamplerKind::Ode => Ok((self.plain(is_ode)?, ends)),
            SamplerKind::HighDensity => {
                let (mut thresholds, mut seen) = (self.threshold.clone().unwrap_or(vec![THRESHOLD]), HashSet::new());
                thresholds.retain(|threshold| seen.insert(threshold.to_bits()));
                Ok((Sampler::HighDensity { thresholds, first: self.plain(is_ode)?.into() }, ends))
            }
            SamplerKind::EulerMaruyama => scheduled(Integrator::EulerMaruyama),
            SamplerKind::Exponential => scheduled(Integrator::Exponential),
        }
    }

    /// The SDE or the ODE, with its stochasticity or its guidance.
    fn plain(&self, is_ode: bool) -> Result<Sampler> {
        let window = self.guidance_window.as_deref().unwrap_or(&GUIDANCE_WINDOW).try_into();
        let window = window.map_err(|_| refusal("‘guidance_window’ takes two values of λ"))?;
        Ok(match (self.density_guidance, self.stochasticity) {
            (Some(quantile), _) => Sampler::Guided { quantile, window },
            (_, Some(stochasticity)) => Sampler::Stochastic { stochasticity },
            _ if is_ode => Sampler::Ode,
            _ => Sampler::Sde,
        })
    }
}
