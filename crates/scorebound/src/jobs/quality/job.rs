//! The settings of `quality`, and its steps.

use std::path::{Path, PathBuf};

use scorebound_backend::ComputeDevice;
use scorebound_data::{Data, Dataset};
use scorebound_eval::{self as eval, Nearest, Sampler};
use scorebound_report::{Judged, Neighbour, Outcome, ResultFile};
use serde_json::json;

use super::features::Features;
use super::sets::{self, Sets};
use crate::error::{Error, Result, check_count, only_with, refusal};
use crate::jobs::sample::Sample;
use crate::jobs::selection::{Selection, count_among};
use crate::load::or_best;
use crate::out::Out;
use crate::settings::{data_setters, out_setters, setters};
use crate::source::items;
use crate::{Event, Finished, Model, Progress, Source};

/// The samples and the reference's items that are compared unless told, and the most of either.
const SAMPLES: usize = 512;
const REFERENCE_ITEMS: usize = 1024;
const MOST: u64 = 1 << 17;

/// Measures how near a model's samples, or any items, are to reference data, and finds each one's nearest training item.
#[derive(Clone, Debug, Default)]
pub struct Quality {
    data: Selection,
    samples: Option<usize>,
    sampling: Option<Sample>,
    training: Option<Source>,
    features: Option<PathBuf>,
    cache: Option<PathBuf>,
    devices: Option<Vec<ComputeDevice>>,
    per_sample: Option<PathBuf>,
    out: Out,
}

impl Quality {
    /// The job with its defaults, against this reference. Its `limit` is 1,024 unless told, from all over the split.
    pub fn new(data: impl Into<Source>) -> Self {
        Self { data: Selection { source: Some(data.into()), ..Selection::default() }, ..Self::default() }
    }

    setters! {
        /// How many samples are drawn, or taken from all over a source. The default is 512.
        samples(usize) => samples;
        /// How a model's samples are drawn: their sampler, steps, seed and conditions.
        sampling(Sample) => sampling;
        /// The data in which each sample's nearest item is sought. The default is that of the model's run, if it is still there.
        train_data(impl Into<Source>) => training;
        /// The DINOv2 that gives pictures their features, as `hf:OWNER/NAME` or a folder. The default is `hf:facebook/dinov2-small`.
        features(impl Into<PathBuf>) => features;
        /// The folder that keeps a reference's features. The default is `scorebound` in the user's cache.
        cache(impl Into<PathBuf>) => cache;
        /// The first of these runs DINOv2. The default is the model's device, or the best one.
        devices(impl Into<Vec<ComputeDevice>>) => devices;
        /// Writes one CSV row for each sample, with its nearest training item.
        per_sample(impl Into<PathBuf>) => per_sample;
    }
    data_setters!();
    out_setters!();

    /// Runs the job on samples of a model.
    pub fn run(&self, model: &Model, progress: &Progress) -> Result<Finished<Judged>> {
        let [count, limit] = self.counts()?;
        let sampling = self.sampling.clone().unwrap_or_default().samples(count as u64);
        let has_groups =
            matches!(&sampling.sampler, Some(Sampler::HighDensity { thresholds, .. }) if thresholds.len() > 1);
        if model.is_latent || has_groups || !sampling.is_plain() {
            return Err(refusal(
                "quality is of pixels or rows, not latents, from one ‘threshold’, and with no ‘shard’, ‘from’ or ‘out’ of their own",
            ));
        }
        let usage = crate::opened::Usage::default();
        let (reference, training, features, data, notes) = progress.job(|| {
            let mut opened = usage.open(model, None, progress)?;
            opened.about.notes.clear();
            let source = self.data.source.as_ref().expect("there is a source");
            let selection = Selection { limit: source.mixture_file().map(|_| limit), ..self.data.clone() };
            let [_, reference] = selection.open(&mut opened, usize::MAX)?.expect("there is a source").hold_back(limit);
            let training = match (&self.training, &model.trained_on) {
                (Some(source), _) => Some(Selection { limit: Some(1 << 16), ..Selection::default() }.open_split(
                    &opened,
                    source,
                    sets::training_split(source),
                )?),
                (None, Some(run)) => {
                    [Source::from(Path::new(&run.source)), source.clone()].into_iter().find_map(|source| {
                        let data = Selection::default().open_split(&opened, &source, run.split).ok();
                        data.filter(|data| data.fingerprint().is_ok_and(|it| it == run.fingerprint))
                    })
                }
                (None, None) => None,
            };
            let device = self.devices.as_deref().map_or(Ok(model.devices.clone()), |devices| or_best(Some(devices)))?;
            let features = Features::open(self.features.as_deref(), &reference, &model.transform, &device[0])?;
            Ok((reference, training, features, opened.about.data.clone(), opened.about.notes))
        })?;
        let drawn = sampling.run(model, progress)?;
        progress.job(|| {
            let samples = sets::as_items(drawn.values.concat(), &model.signature().shape, &model.transform)?;
            let ResultFile { mut about, calls, .. } = drawn.into_file();
            about.notes.retain(|note| !note.contains("density"));
            about.notes.extend(notes);
            about.data = data;
            self.judge(
                Sets { samples, reference, training, transform: model.transform.clone(), about, calls },
                &features,
                progress,
            )
        })
    }

    /// Runs the job on the items of a source, or the folder of a [`Sample`]. If that is the reference's own source, its two
    /// splits are compared.
    pub fn run_on_source(&self, source: impl Into<Source>, progress: &Progress) -> Result<Finished<Judged>> {
        progress.job(|| {
            only_with("a model", "sampling", self.sampling.is_some())?;
            let mut sets = sets::of_source(&source.into(), &self.data, self.training.as_ref(), self.counts()?)?;
            let device = or_best(self.devices.as_deref())?.swap_remove(0);
            (sets.about.backend, sets.about.device) = (device.backend().to_string(), device.name().into());
            let features = Features::open(self.features.as_deref(), &sets.reference, &sets.transform, &device)?;
            self.judge(sets, &features, progress)
        })
    }

    fn counts(&self) -> Result<[usize; 2]> {
        for (name, count) in [("samples", self.samples), ("limit", self.data.limit)] {
            check_count(name, count.map(|count| count as u64), MOST)?;
            if count.is_some_and(|count| count < eval::Quality::FEWEST) {
                return Err(refusal(format!("‘{name}’ must be at least {}", eval::Quality::FEWEST)));
            }
        }
        self.out.check_writable()?;
        self.per_sample.iter().try_for_each(|path| ResultFile::prepare_per_sample(path))?;
        Ok([self.samples.unwrap_or(SAMPLES), self.data.limit.unwrap_or(REFERENCE_ITEMS)])
    }

    fn judge(&self, sets: Sets, features: &Features, progress: &Progress) -> Result<Finished<Judged>> {
        let Sets { samples, reference, training, transform, about, calls } = sets;
        let mut about = about.with_settings(json!({
            "features": features.name,
            "features_fingerprint": features.fingerprint(),
            "reference": reference.checksum()?,
            "train_data": training.as_ref().map(Data::fingerprint).transpose()?,
        }));
        self.out.prepare(&about, &[])?;
        let [own, others] = [items(&samples)?, items(&reference)?];
        let shared = count_among(&samples, &Vec::from_iter(others.iter().map(|item| item.key())))?;
        let of_reference = features.cached(&reference, self.cache.as_deref(), progress)?;
        let quality = eval::Quality::of(&features.of(&samples, progress)?, &of_reference)?;

        let (mut rows, mut held_out) = (Vec::new(), Vec::new());
        if let Some(training) = &training {
            progress.tell(Event::Status(&format!("Searching {} training items for the nearest.", training.len())));
            let mut nearest =
                Nearest::new(&Vec::from_iter(own.iter().chain(&others).map(|item| features.plain(&item.values))));
            for batch in training.batches(1024.min((1 << 22) / about.dim)) {
                if progress.is_cancelled() {
                    return Err(Error::Cancelled);
                }
                nearest.show(&Vec::from_iter(batch?.iter().map(|item| features.plain(&item.values))));
            }
            for (index, (item, &(at, distance))) in (0..).zip(own.iter().zip(nearest.found())) {
                rows.push(Neighbour::new((index, item.name.clone()), (at as u64, training.get(at)?.name), distance));
            }
            // A reference's item that was trained on is no yardstick.
            held_out
                .extend(nearest.found()[own.len()..].iter().map(|found| found.1).filter(|distance| *distance > 0.0));
        } else {
            about
                .notes
                .push("No training data is known, so copying was not looked for; name it with ‘train_data’.".into());
        }
        let summary = Judged::new(features.name.clone(), quality, &rows, held_out);
        let nearest = Vec::from_iter(rows.iter().map(|row| row.nearest_index as usize));
        let mut result = ResultFile::new(about, calls, Outcome::Quality { summary: summary.clone(), per_sample: rows });
        result.warnings.extend((shared > 0).then(|| {
            format!("{shared} of the samples are among the reference's items, which makes the distances too small.")
        }));
        if let (Some(training), Ok([channels, height, width])) = (&training, <[usize; 3]>::try_from(samples.shape())) {
            result.illustrate(|index| {
                let (sample, item) = (&own[index as usize].values, training.get(nearest[index as usize])?.values);
                let both = Vec::from_iter(
                    sample.chunks(width).zip(item.chunks(width)).flat_map(|(left, right)| [left, right].concat()),
                );
                Result::Ok(transform.picture(&transform.apply(&both), [channels, height, 2 * width]))
            })?;
        }
        self.out.clear()?;
        let result = self.out.save(result, progress)?;
        self.per_sample.iter().try_for_each(|path| result.write_per_sample(path))?;
        Ok(Finished::new(summary, result))
    }
}
