//! `outliers`.

use scorebound_data::{Data, Dataset};
use scorebound_eval::{self as eval, Estimators, OddRow, Oddness, Reference};
use serde_json::json;

use super::rows::{RowSettings, Stderr, Work};
use super::selection::Selection;
use crate::budget::{Budget, MOST_STEPS};
use crate::error::{Result, check_count, refusal};
use crate::opened::{Opened, Usage};
use crate::out::Out;
use crate::settings::{data_setters, model_setters, part_setters, setters};
use crate::{Event, Finished, Model, Progress, Source};

const LEVEL: f64 = 0.05;
/// The reference's items that are used unless told, and at most.
const REFERENCE_ITEMS: [usize; 2] = [512, 1 << 16];
/// The values of λ in an image's ELBO, which the default score does not use.
const IMAGE_DRAWS: usize = 16;

/// Ranks items by how odd they are, each with a p-value against ordinary items. With `out`, a run that was stopped goes
/// on where it was, once the reference is measured again.
#[derive(Clone, Debug)]
pub struct Outliers {
    data: Selection,
    reference: Source,
    own: OwnSettings,
    usage: Usage,
    rows: RowSettings,
    out: Out,
}

#[derive(Clone, Debug, Default)]
struct OwnSettings {
    score: Option<Oddness>,
    level: Option<f64>,
    reference_limit: Option<usize>,
    elbo_draws: Option<usize>,
}

impl Outliers {
    /// The job with its defaults. The `reference` has ordinary items that the model was not trained on.
    pub fn new(data: impl Into<Source>, reference: impl Into<Source>) -> Self {
        let (own, usage, rows, out) = Default::default();
        let data = Selection { source: Some(data.into()), ..Selection::default() };
        Self { data, reference: reference.into(), own, usage, rows, out }
    }

    setters! {
        /// What makes an item odd. The default is its profile for images, and its likelihood for rows.
        score(Oddness) => own.score;
        /// Flags the items whose p-value is at most this. The default is 0.05.
        level(f64) => own.level;
        /// Uses this many of the reference's items, from all over it. The default is 512.
        reference_limit(usize) => own.reference_limit;
        /// The values of λ in each ELBO.
        elbo_draws(usize) => own.elbo_draws;
    }
    data_setters!();
    model_setters!();
    part_setters!();

    /// Runs the job.
    pub fn run(&self, model: &Model, progress: &Progress) -> Result<Finished<eval::Outliers>> {
        progress.job(|| {
            self.rows.check()?;
            let level = self.own.level.unwrap_or(LEVEL);
            if !(level > 0.0 && level < 1.0) {
                return Err(refusal("‘level’ must be between 0 and 1"));
            }
            check_count("reference_limit", self.own.reference_limit.map(|it| it as u64), REFERENCE_ITEMS[1] as u64)?;
            check_count("elbo_draws", self.own.elbo_draws.map(|it| it as u64), MOST_STEPS)?;
            let mut opened = self.usage.open_settled(model, None, &Budget::default(), progress)?;
            if opened.conditions.listed.len() > 1 {
                return Err(refusal("the items and the reference share one condition, or have their own given columns"));
            }
            let data = self.data.open(&mut opened, usize::MAX)?.expect("there is a source");
            follow_given(&mut opened, &data)?;
            let is_image = opened.about.model.shape.len() == 3;
            let score = self.own.score.unwrap_or(if is_image { Oddness::Profile } else { Oddness::Likelihood });
            let mut estimators = Estimators::over(opened.about.dim, opened.about.model.process);
            let usual = if score == Oddness::Likelihood || !is_image { estimators.elbo_draws } else { IMAGE_DRAWS };
            estimators.elbo_draws = self.own.elbo_draws.unwrap_or(usual);

            let mut other = self.usage.open_over(model, opened.range(), progress)?;
            let (ordinary, is_trained_on) =
                self.data.beside(&self.reference, self.own.reference_limit.unwrap_or(REFERENCE_ITEMS[0]), &mut other)?;
            follow_given(&mut other, &ordinary)?;
            let smallest = Reference::smallest_p_value(ordinary.len(), score)?;
            let mut work = Work::new(&self.rows, &self.out, &opened, &estimators, data.len() as u64, 1)?;
            work.about.settings.retain(|key, _| !["scheme", "steps", "ode", "probes", "path_probes"].contains(&key.as_str()));
            let described = json!({ "items": ordinary.len(), "checksum": ordinary.checksum()?, "given": other.conditions.settings().get("given") });
            work.about = work.about.with_settings(json!({ "score": score, "level": level, "reference": described }));
            self.out.prepare(&work.about, &[])?;
            work.warnings.extend(is_trained_on.then(|| {
                "The model may have been trained on the reference's items. New items then look odder than they are, and the p-values are too small.".into()
            }));
            work.warnings.extend((smallest > level).then(|| {
                format!("With {} reference items no p-value is below {smallest:.3}, so nothing can be flagged.", ordinary.len())
            }));

            progress.tell(Event::Status(&format!("Measuring {} items of the reference.", ordinary.len())));
            let ((evaluator, _), mut profiles) = (other.evaluator(&estimators, ordinary.len() as u64)?, Vec::new());
            for items in ordinary.batches(evaluator.batch_size()) {
                profiles.extend(evaluator.profiles(&Vec::from_iter((profiles.len() as u64..).zip(items?)), &model.transform, score)?);
            }
            let reference = Reference::fit(profiles, score)?;
            let outcome = work.on_items(
                data,
                |row: &mut OddRow, item| {
                    row.name.clone_from(&item.name);
                    row.key == item.key()
                },
                None,
                |evaluator, items| Ok(evaluator.profiles(items, &model.transform, score)?.into_iter().map(|it| reference.judge(it)).collect()),
                |_| Stderr::plain(f64::NAN),
            )?;
            work.add_calls(evaluator.take_calls());
            work.finish(outcome).map(Finished::<eval::Outliers>::of)
        })
    }
}

/// An odd item's label is seldom one of the model's classes, so only given columns are followed.
fn follow_given(opened: &mut Opened, data: &Data) -> Result<()> {
    if opened.conditions.takes.given().is_some() { opened.conditions.follow(data) } else { Ok(()) }
}
