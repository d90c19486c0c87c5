//! The settings of `quality`, and its steps.

use std::path::{Path, PathBuf};

use scorebound_backend::ComputeDevice;
use scorebound_data::{Data, Dataset, Item};
use scorebound_eval::{self as eval, Calls, Nearest};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::features::Features;
use super::finding::{Evidence, Neighbour, SampleQuality};
use super::sets::{self, Sets};
use crate::error::{Error, Result, check_count, refusal};
use crate::job::{Answer, Command, InputSpec, Inputs, Job, Takes};
use crate::jobs::sample::Sample;
use crate::load::or_best;
use crate::results::{About, Output, Row};
use crate::settings::{Rows, Sampling, Selection, Settings, Usage};
use crate::source::items;
use crate::work::{Drawing, Opened, count_among, stored_values};
use crate::{Event, Finished, Load, Model, Progress, ResultFile, Shard, Source};

/// The most samples, and the most items of the reference.
const MOST: u64 = 1 << 17;

/// Measure how near a model's samples, or any items, are to reference data, and find each one's nearest training item.
#[derive(Clone, Debug, Default, Settings)]
pub struct Quality {
    /// The reference. 1,024 items from all over it are used, unless ‘limit’ says otherwise.
    data: Source,
    /// How many samples are drawn, or taken from all over a source. The default is 512.
    samples: Option<usize>,
    /// The data in which each sample's nearest item is sought. The default is the run's training data, if it is still there.
    train_data: Option<Source>,
    /// The DINOv2 that gives pictures their features, or its folder. The default is hf:facebook/dinov2-small.
    #[setting(value = "hf:OWNER/NAME")]
    features: Option<PathBuf>,
    /// The folder that keeps a reference's features. The default is `scorebound` in the user's cache.
    #[setting(value = "DIR")]
    cache: Option<PathBuf>,
    /// The first of these runs DINOv2. The default is the model's device, or the best one.
    devices: Option<Vec<ComputeDevice>>,
    #[setting(group)]
    rows: Rows,
    #[setting(group)]
    selection: Selection,
    #[setting(group)]
    sampling: Sampling,
    /// Whether [`Self::sampling`] was given a job with settings that do not apply here.
    #[setting(skip)]
    has_own_output: bool,
}

impl Job for Quality {
    fn command(&self) -> Command {
        const HELP: &str =
            "A model to draw from; or data, or saved samples. An array of pictures holds levels from 0 to 255.";
        Command {
            inputs: &[InputSpec { name: "model", help: HELP, takes: Takes::ModelOrData }],
            positional: &["data", "samples"],
            main_flags: &["samples", "out"],
            examples: &[
                "quality checkpoints/digits --data digits --out quality",
                "quality generated/ --data photos/ --train-data training/",
            ],
            ..Command::on_model::<SampleQuality>("quality")
        }
    }

    fn call(&self, inputs: &Inputs, progress: &Progress) -> Result<Answer> {
        let is_data = |source: &&Source| source.path().is_none_or(|path| !Load::new(path).is_model());
        let result = match inputs.source(0).filter(is_data) {
            Some(source) => inputs.load.refuse_settings().and_then(|()| self.run_on_source(source.clone(), progress)),
            None => self.run(&inputs.model(0)?, progress),
        };
        result.map(Answer::from)
    }
}

/// A sample in the journal, with the values that `samples.npy` would have.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Kept(u64, Vec<f64>);

impl Row for Kept {
    fn index(&self) -> u64 {
        self.0
    }
}

impl Quality {
    /// The job with its defaults, against this reference.
    pub fn new(data: impl Into<Source>) -> Self {
        Self::default().data(data)
    }

    /// Draws a model's samples as this job would: with its sampler, its steps, its seed and its conditions.
    #[must_use]
    pub fn sampling(self, sample: Sample) -> Self {
        let has_own_output = sample.from.is_some() || sample.rows.refuse_all("").is_err();
        Self { sampling: sample.sampling, has_own_output, ..self }
    }

    /// Runs the job on samples of a model. With `out`, a run that was stopped keeps the samples that it has drawn.
    pub fn run(&self, model: &Model, progress: &Progress) -> Result<Finished<SampleQuality>> {
        progress.job(self, || {
            let ([count, limit], drawing) = (self.counts()?, Drawing::open(&self.sampling, false, model, progress)?);
            if model.is_latent || drawing.thresholds().len() > 1 || self.has_own_output {
                return Err(refusal(
                    "quality is of pixels or rows, not latents, from one ‘threshold’, and with no ‘shard’, ‘from’ or ‘out’ of their own",
                ));
            }
            let plain = model.clone().with_conditions(None, None);
            let mut for_data = Usage::default().open(&plain, None, progress)?;
            for_data.about.notes.clear();
            let selection = Selection { limit: self.data.mixture_file().map(|_| limit), ..self.selection.clone() };
            let [_, reference] = selection.open(&self.data, &mut for_data, usize::MAX)?.hold_back(limit);
            let training = self.training_data(&for_data)?;
            let devices = self.devices.as_deref().map_or(Ok(model.devices.clone()), |devices| or_best(Some(devices)))?;
            let features = Features::open(self.features.as_deref(), &reference, &model.transform, &devices[0])?;

            let shard = self.shard_of(count)?;
            let (evaluator, mut about) = drawing.evaluator(count as u64, shard)?;
            // No density is reported.
            about.notes.retain(|note| !note.contains("density"));
            about.notes.extend(for_data.about.notes);
            about.data = for_data.about.data;
            let (sets, output) = (Sets { reference, training, transform: model.transform.clone() }, self.rows.claim(self, progress)?);
            self.compare(about, &sets, &features, &output, progress, |about| {
                let (mut journal, range) = (output.journal(about, Vec::new(), Calls::default())?, shard.map_or(0..count as u64, Shard::range));
                for indices in Vec::from_iter(range.skip(journal.rows.len())).chunks(evaluator.batch_size()) {
                    let rows = evaluator.sample(&drawing.sampler, indices)?.into_iter();
                    let kept = rows.map(|mut row| Kept(row.index, stored_values(&model.transform, &mut row)));
                    journal.append(kept.collect(), evaluator.take_calls())?;
                }
                let (kept, calls) = journal.close();
                let values = kept.iter().flat_map(|sample| sample.1.iter().copied()).collect();
                let mut samples = items(&sets::as_items(values, &about.item_shape(), &model.transform)?)?;
                samples.iter_mut().zip(kept).for_each(|(sample, Kept(index, _))| sample.name = index.to_string());
                Ok((samples, calls))
            })
        })
    }

    /// Runs the job on the items of a source, or the folder of a [`Sample`]. If that is the reference's own source, its two
    /// splits are compared.
    pub fn run_on_source(&self, source: impl Into<Source>, progress: &Progress) -> Result<Finished<SampleQuality>> {
        progress.job(self, || {
            let (source, mut sampling) = (source.into(), self.sampling.clone());
            // Every command takes these two.
            (sampling.usage.model.seed, sampling.usage.model.batch_size) = (None, None);
            sampling.refuse_all("a model to draw from")?;
            let (samples, sets, mut about) =
                sets::of_source(&source, &self.data, &self.selection, self.train_data.as_ref(), self.counts()?)?;
            let device = or_best(self.devices.as_deref())?.swap_remove(0);
            (about.backend, about.device) = (device.backend().to_string(), device.name().into());
            about.shard = self.shard_of(samples.len())?;
            let features = Features::open(self.features.as_deref(), &sets.reference, &sets.transform, &device)?;
            let inputs = Vec::from_iter(self.data_paths().into_iter().chain(source.path()));
            let output = Output::claim(&self.rows.out, self.rows.per_sample.as_deref(), &inputs, progress)?;
            let range = about.shard.map_or(0..samples.len() as u64, Shard::range);
            let own = samples.take(range.end as usize).skip(range.start as usize);
            self.compare(about, &sets, &features, &output, progress, |_| Ok((items(&own)?, Calls::default())))
        })
    }

    /// The number of samples, and the most items of the reference.
    fn counts(&self) -> Result<[usize; 2]> {
        for (name, count) in [("samples", self.samples), ("limit", self.selection.limit)] {
            check_count(name, count.map(|count| count as u64), MOST)?;
            if count.is_some_and(|count| count < eval::Quality::FEWEST) {
                return Err(refusal(format!("‘{name}’ must be at least {}", eval::Quality::FEWEST)));
            }
        }
        Ok([self.samples.unwrap_or(512), self.selection.limit.unwrap_or(1024)])
    }

    fn shard_of(&self, count: usize) -> Result<Option<Shard>> {
        match self.rows.shard_of(count as u64)? {
            Some(shard) if count / (shard.count as usize) < eval::Quality::FEWEST => {
                Err(refusal(format!("each ‘shard’ needs at least {} samples", eval::Quality::FEWEST)))
            }
            shard => Ok(shard),
        }
    }

    /// The data that was named, or else the run's own, if that is where it was or is the reference's source.
    fn training_data(&self, opened: &Opened) -> Result<Option<Data>> {
        if let Some(source) = &self.train_data {
            let selection = Selection { limit: Some(1 << 16), ..Selection::default() };
            return selection.open_split(opened, source, sets::training_split(source)).map(Some);
        }
        let Some(run) = &opened.model.trained_on else { return Ok(None) };
        Ok([&Source::from(Path::new(&run.source)), &self.data].into_iter().find_map(|source| {
            let data = Selection::default().open_split(opened, source, run.split).ok();
            data.filter(|data| data.fingerprint().is_ok_and(|it| it == run.fingerprint))
        }))
    }

    /// Compares the `samples`, unless the folder has their result already, and saves that.
    fn compare(
        &self,
        mut about: About,
        Sets { reference, training, transform }: &Sets,
        features: &Features,
        output: &Output,
        progress: &Progress,
        samples: impl FnOnce(&mut About) -> Result<(Vec<Item>, Calls)>,
    ) -> Result<Finished<SampleQuality>> {
        about.record(json!({
            "features": features.name,
            "features_fingerprint": features.fingerprint(),
            "reference": reference.checksum()?,
            "train_data": training.as_ref().map(Data::fingerprint).transpose()?,
        }));
        if let Some(earlier) = output.earlier::<SampleQuality>(&mut about, &[])? {
            return output.save(earlier.into_file(), Vec::new()).map(Finished::of);
        }
        let ((own, calls), others) = (samples(&mut about)?, items(reference)?);
        let (first, shape) = (about.shard.map_or(0, |shard| shard.range().start), reference.shape());
        let samples = sets::as_items(
            own.iter().flat_map(|item| item.values.iter().copied()).collect(),
            shape,
            &scorebound_data::Transform::Identity,
        )?;
        let mut evidence = Evidence {
            among_reference: count_among(&samples, &Vec::from_iter(others.iter().map(Item::key)))?,
            reference: features.cached(reference, self.cache.as_deref(), progress)?,
            samples: features.of(&samples, progress)?,
            held_out: Vec::new(),
        };

        let mut rows = Vec::new();
        if let Some(training) = training {
            progress.tell(Event::Status(&format!("Searching {} training items for the nearest.", training.len())));
            let mut search =
                Nearest::new(&Vec::from_iter(own.iter().chain(&others).map(|item| features.plain(&item.values))));
            for batch in training.batches(1024.min((1 << 22) / about.width())) {
                if progress.is_cancelled() {
                    return Err(Error::Cancelled);
                }
                search.show(&Vec::from_iter(batch?.iter().map(|item| features.plain(&item.values))));
            }
            for (index, (item, &(at, distance))) in (first..).zip(own.iter().zip(search.found())) {
                let (name, nearest) = (item.name.clone(), training.get(at)?.name);
                rows.push(Neighbour { index, name, nearest_index: at as u64, nearest, distance });
            }
            // A reference's item that was trained on is no yardstick. Discrete rows can be the same by chance.
            let distances = search.found()[own.len()..].iter().map(|found| found.1);
            let is_discrete =
                transform.schema().is_some_and(|it| it.numbers().all(|(_, column)| column.step().is_some()));
            let is_by_chance =
                is_discrete && 2 * distances.clone().filter(|distance| *distance == 0.0).count() < others.len();
            evidence.held_out.extend(distances.filter(|distance| is_by_chance || *distance > 0.0));
        } else {
            about
                .notes
                .push("No training data is known, so copying was not looked for; name it with ‘train_data’.".into());
        }
        let summary = SampleQuality::of(features.name.clone(), evidence, &rows, about.shard.is_some())?;
        let mut result = ResultFile::new(about, calls, summary, rows.clone())?;
        if let (Some(training), &[channels, height, width]) = (training, shape) {
            result.illustrate(|index| {
                let at = (index - first) as usize;
                let (sample, item) = (&own[at].values, training.get(rows[at].nearest_index as usize)?.values);
                let both =
                    sample.chunks(width).zip(item.chunks(width)).flat_map(|(left, right)| [left, right].concat());
                Ok(transform.picture(&transform.apply(&Vec::from_iter(both)), [channels, height, 2 * width]))
            })?;
        }
        output.save(result, Vec::new()).map(Finished::of)
    }
}
