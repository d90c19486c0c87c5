//! What `schedule bound` and `schedule tune` share: a model, a schedule, and the data that its sampler should match.

use scorebound_data::{Dataset, Item, Split, Transform};
use scorebound_diffusion::schedule::Schedule;
use scorebound_diffusion::{Mixture, Predictor};
use scorebound_eval::{Estimate, Estimators, Evaluator, ScheduleBound, Target};
use scorebound_report::{cell, plain};
use serde_json::json;

use super::Opened;
use crate::error::{Result, refusal};
use crate::results::{About, DataInfo, Intervals, intervals_of};
use crate::settings::{MOST_STEPS, Settings};
use crate::{Model, Progress, source};

#[derive(Clone, Debug, Default, Settings)]
#[setting(group)]
pub struct StudyChoice {
    /// The sampler's steps. The default is a grid's own, or else 500 for vectors and 50 for images.
    #[setting(most = 1 << 14)]
    pub steps: Option<usize>,
    /// Draws from a mixture where there is no closed form, or items of real data. The default is 256, or 64 or 32 for
    /// large images.
    #[setting(most = MOST_STEPS)]
    pub samples: Option<u64>,
    /// The data that the sampler should match. A mixture needs none.
    pub data: Option<crate::Source>,
    #[setting(group)]
    pub schedule: crate::settings::ScheduleChoice,
    #[setting(group)]
    pub out: crate::settings::Out,
    #[setting(group)]
    pub selection: crate::settings::Selection,
    #[setting(group)]
    pub usage: crate::settings::Usage,
}

/// The data that a sampler should match.
enum Reference {
    Mixture { data: Mixture, samples: u64 },
    Items { searched: Vec<Item>, measured: Vec<Item> },
}

impl Reference {
    fn new(given: &StudyChoice, samples: u64, opened: &mut Opened, is_search: bool) -> Result<Self> {
        let Some(source) = &given.data else {
            given.selection.refuse_all("‘data’")?;
            let own = opened
                .closed_form()
                .ok_or_else(|| refusal("a network's sampler is compared with data, so it needs ‘data’"))?;
            return Ok(Self::Mixture { data: own.clone(), samples });
        };
        if let Some(path) = source.mixture_file().filter(|_| opened.model.transform == Transform::Identity) {
            let data = source::open_mixture(path)?;
            opened.about.data = Some(DataInfo::new(&path.to_string_lossy(), Split::All, data.identify()));
            return Ok(Self::Mixture { data, samples });
        }
        opened.about.notes.push("This data has no true score in the model's units, so e1, e2, e3, the path bound and the KL cannot be known. The ELBO ranks schedules, because none changes the data's entropy.".into());
        let items = given.selection.open(source, opened, samples as usize)?;
        let (searched, measured) = if !is_search {
            (items.clone().take(0), items)
        } else if items.split() == Split::Test {
            (given.selection.open_split(opened, source, Split::Train)?.take(samples as usize), items)
        } else if items.len() > 1 {
            opened.about.notes.push("The search used the first half of the items, and the table the other.".into());
            (items.clone().take(items.len() / 2), items.clone().skip(items.len() / 2))
        } else {
            return Err(refusal("tuning needs at least two items: some to search on, and some to measure on"));
        };
        Ok(Self::Items { searched: source::items(&searched)?, measured: source::items(&measured)? })
    }
}

/// A model, a schedule and the data.
pub struct Study<'a> {
    opened: Opened<'a>,
    pub schedule: Schedule,
    steps: usize,
    reference: Reference,
}

impl<'a> Study<'a> {
    /// `is_search` sets some of the data aside, on which the schedules that are found are measured.
    pub fn new(given: &StudyChoice, model: &'a Model, is_search: bool, progress: &'a Progress) -> Result<Self> {
        let (schedule, mut opened) = (given.schedule.or_linear()?, given.usage.open(model, None, progress)?);
        let limit = given.selection.limit.map(|limit| limit as u64);
        let samples = given.samples.or(limit).unwrap_or(opened.usual_samples().min(256));
        opened.about.record(json!({ "draws": samples }));
        let reference = Reference::new(given, samples, &mut opened, is_search)?;
        opened.follow(&schedule)?;
        let steps =
            given.steps.or(schedule.steps()).unwrap_or(if opened.about.model.shape.len() == 3 { 50 } else { 500 });
        opened.about.record(json!({ "steps": steps, "schedule": schedule, "search": is_search }));
        Ok(Self { opened, schedule, steps, reference })
    }

    pub fn target(&self, is_searched: bool) -> Target<'_> {
        match &self.reference {
            Reference::Mixture { data, samples } => Target::Mixture { data, samples: *samples },
            Reference::Items { searched, measured } => Target::Items {
                items: if is_searched { searched } else { measured },
                transform: &self.opened.model.transform,
            },
        }
    }

    pub fn evaluator(&self) -> Result<(Evaluator<'_>, About)> {
        let samples = match &self.reference {
            Reference::Mixture { samples, .. } => *samples,
            Reference::Items { measured, .. } => measured.len() as u64,
        };
        let (evaluator, mut about) =
            self.opened.evaluator(&Estimators::new(self.opened.about.dim, Some(self.steps)), samples)?;
        let end = evaluator.grid(&self.schedule)?.log_snr().pop().filter(|end| end.is_finite());
        if let (Reference::Mixture { .. }, Some(end)) = (&self.reference, end) {
            about.notes.push(format!("The sampler stops at λ = {end:.2}, and every term compares it with the data under that much noise. What stopping there costs is not included."));
        }
        Ok((evaluator, about))
    }
}

/// A term of a bound with its standard error, if it has one.
pub fn term_cell(bound: &ScheduleBound, key: &str, value: Option<f64>) -> String {
    cell(value.map(|mean| match bound.stderr.get(key) {
        Some(stderr) => Estimate { mean, stderr: stderr.unwrap_or(f64::NAN) }.to_string(),
        None => plain(mean),
    }))
}

/// The intervals of `estimates` and of the bound's terms. The total variation has none, because it is no mean.
pub fn term_intervals(prefix: &str, mut estimates: Vec<(String, Estimate)>, bound: &ScheduleBound) -> Intervals {
    let means = json!(bound);
    let term = |(key, stderr): (&String, &Option<f64>)| {
        Some((key.clone(), Estimate { mean: means[key].as_f64()?, stderr: (*stderr)? }))
    };
    estimates.extend(bound.stderr.iter().filter(|(key, _)| *key != "total_variation").filter_map(term));
    intervals_of(prefix, estimates, bound.samples.unwrap_or(0))
}
