//! The log-density at given points, for a program that asks again and again.

use std::sync::PoisonError;

use scorebound_data::{Data, Dataset, OpenOptions, Split};
use scorebound_eval::{OdeSolver, PointDensity, Status};

use crate::error::{Result, refusal};
use crate::results::unsolved_among;
use crate::settings::{Budget, Selection, Settings, Steps, Usage};
use crate::work::{Opened, points_in_x};
use crate::{Model, Progress, Source, source};

/// The default accuracy in nats where the divergence is exact. A sampler or an optimiser looks at small differences.
const USUAL_ACCURACY: f64 = 1e-3;

/// The ODE's log-density at some points, and its gradient. Only the first call on a model or any of its clones checks
/// the model and looks for its range of λ, and nothing is recorded.
///
/// ```
/// use scorebound::{Data, LogProb, Model, Progress, diffusion::Mixture};
///
/// let normal: Mixture = "kind = 'gaussian-mixture'\ncomponents = [{ mean = [0, 0], variance = 1 }]".parse()?;
/// let (model, points) = (Model::new("normal", normal), Data::from_array(vec![0.5, -1.0], &[2])?);
/// let found = LogProb::new().gradient(true).run(&model, points, &Progress::new())?;
/// assert!((found.points[0].log_prob + 2.463).abs() < 0.01 && (found.points[0].gradient[1] - 1.0).abs() < 0.01);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, Settings)]
pub struct LogProb {
    /// Also find each point's gradient, which takes several times as long.
    gradient: bool,
    /// The error in nats that each log-density may have. The default is 0.001 up to D = 64. Above that the default takes
    /// one probe, whose noise can be several nats.
    accuracy: Option<f64>,
    /// The most evaluations of the ODE for one point. The default is 2,000.
    max_calls: Option<usize>,
    #[setting(group)]
    usage: Usage,
}

/// What [`LogProb`] finds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Densities {
    /// One for each point.
    pub points: Vec<PointDensity>,
    /// Reasons not to trust them.
    pub warnings: Vec<String>,
}

impl Source {
    /// How many items a model would score by default, and the x of the first `count`.
    pub fn first_points(&self, model: &Model, count: usize) -> Result<(usize, Vec<Vec<f64>>)> {
        let (mut options, transform) = (OpenOptions::default(), model.transform());
        transform.prepare(&mut options, &model.signature().shape);
        let split = if self.has_own_splits() { Split::Test } else { Split::All };
        let data = transform.admit(self.open(split, &options, count)?)?;
        Ok((data.len(), source::items(&data.take(count))?.iter().map(|item| transform.apply(&item.values)).collect()))
    }
}

impl LogProb {
    /// The job with its defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs the job. The points are in the data's units. Those of a quantised model are levels, or floats in its x.
    pub fn run(&self, model: &Model, points: impl Into<Source>, progress: &Progress) -> Result<Densities> {
        progress.job(self, || {
            let (points, given) =
                (points.into(), [self.accuracy, self.usage.model.lambda_min, self.usage.model.lambda_max]);
            let exact = (model.signature().dim() <= scorebound_eval::EXACT_ODE).then_some(USUAL_ACCURACY);
            let steps = Steps { accuracy: self.accuracy.or(exact), max_calls: self.max_calls, ..Steps::default() };
            let (budget, remembered) =
                (Budget::from(steps), || model.memory.range.lock().unwrap_or_else(PoisonError::into_inner));
            let known = remembered().filter(|(settings, _)| *settings == given).map(|(_, range)| range);
            let settled = || self.usage.open_settled(model, None, &budget, progress);
            let mut opened = known.map_or_else(settled, |range| self.usage.open_over(model, range, progress))?;
            opened.is_checked = known.is_some();
            let mut range = opened.range();
            let mut found = self.densities(opened, &points, &budget)?;
            // The range was chosen under other conditions, which may have had less detail.
            if known.is_some() && found.points.iter().any(|point| point.status == Some(Status::BeyondRange)) {
                let needed = settled()?.range();
                if needed.reaches_past(range) {
                    range.lambda_min = range.lambda_min.min(needed.lambda_min);
                    range.lambda_max = range.lambda_max.max(needed.lambda_max);
                    found = self.densities(self.usage.open_over(model, range, progress)?, &points, &budget)?;
                }
            }
            *remembered() = Some((given, range));
            found.warnings.iter_mut().for_each(|text| progress.spell(text));
            Ok(found)
        })
    }

    fn densities(&self, mut opened: Opened, points: &Source, budget: &Budget) -> Result<Densities> {
        let data = self.open(points, &mut opened)?;
        opened.conditions.follow(&data)?;
        opened.conditions.check_count(&[data.len()])?;
        let estimators = budget.resolve(&opened.about)?;
        let (evaluator, items) = (opened.evaluator(&estimators, data.len() as u64)?.0, source::items(&data)?);
        let points = evaluator.log_probs(&Vec::from_iter((0..).zip(&items)), opened.transform, self.gradient)?;
        let statuses = Vec::from_iter(points.iter().map(|it| it.status.filter(|it| *it != Status::OutsideSupport)));
        let mut warnings = unsolved_among(&statuses);
        if matches!(estimators.ode, OdeSolver::Adaptive { adds_probes: false, .. }) {
            warnings.push(format!(
                "With {} values the divergence is taken by one random probe, so each log-density and gradient is noisy, and would bias weights or a sampler. Give an ‘accuracy’ such as 0.01 for exact ones, which cost more.",
                opened.about.dim
            ));
        }
        Ok(Densities { points, warnings })
    }

    fn open(&self, points: &Source, opened: &mut Opened) -> Result<Data> {
        let selection = Selection { split: Some(Split::All), ..Selection::default() };
        if opened.transform.levels().is_none() {
            return selection.open_split(opened, points, Split::All);
        }
        let data = selection.open_or_points(points, opened, true)?;
        if self.gradient && opened.transform.levels().is_some() && !points_in_x(points, opened)? {
            let [low, high] = opened.transform.range_in_x();
            return Err(refusal(format!(
                "a gradient needs points in the model's x, where its levels span {low:.3} to {high:.3}; these are levels on another scale"
            )));
        }
        Ok(data)
    }
}
