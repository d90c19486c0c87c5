//! `sample`.

use std::io::{Seek, SeekFrom, Write};
use std::path::Path;

use scorebound_data::{Dataset, Item, Split, Transform};
use scorebound_eval::{Beyond, Calls, SampleRow, Sampler, Samples, Solve};
use scorebound_files::Folder;
use scorebound_report::{Cell, Figure, PerSample, Table, cell};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::error::{Result, in_file, only_with, refusal};
use crate::job::{Answer, Command, Inputs, Job};
use crate::memory::{self, Need};
use crate::results::{
    About, DataInfo, Finding, Intervals, JOURNAL_VALUES, Output, Row, View, estimates, intervals_of, too_few_steps,
};
use crate::settings::{ConditionList, MOST_SAMPLES, Rows, Sampling, Selection, Settings};
use crate::work::{
    Drawing, Opened, RecordedConditions, SampleFiles, SamplerRecord, TRUE_DENSITY, ValueFile, column_plots,
    density_paths, density_table, sample_cell, sample_columns, status_cell, stored_values,
};
use crate::{Estimate, Finished, Model, Progress, ResultFile, Shard, Source};

/// The most samples of a table that its plots are from.
const MOST_PLOTTED: usize = 4096;

/// Draw samples, each with its log-density.
#[derive(Clone, Debug, Default, Settings)]
pub struct Sample {
    /// How many, for each threshold. The default is 16, 4 with ‘from’, or one for each of several rows of ‘given_data’.
    #[setting(most = MOST_SAMPLES)]
    samples: Option<u64>,
    /// Noise this one picture to each threshold, and draw the high-density sample, the expectation and ordinary samples
    /// from there.
    #[setting(value = "IMAGE")]
    pub(super) from: Option<Source>,
    /// Scale that picture to cover the model's size, and keep the centre.
    resize: bool,
    #[setting(group)]
    pub(super) rows: Rows,
    #[setting(group)]
    pub(super) sampling: Sampling,
}

impl Job for Sample {
    fn command(&self) -> Command {
        Command {
            positional: &["samples"],
            required_flags: &["out"],
            main_flags: &["samples", "sampler", "threshold", "class", "given_data", "guidance"],
            examples: &[
                "sample checkpoints/digits --samples 64 --out samples",
                "sample checkpoints/digits --sampler high-density --threshold 4,2,0 --out cartoons",
            ],
            ..Command::on_model::<Drawn>("sample")
        }
    }

    fn call(&self, inputs: &Inputs, progress: &Progress) -> Result<Answer> {
        self.run(&inputs.model(0)?, progress).map(Answer::from)
    }
}

impl Sample {
    /// The job with its defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs the job.
    pub fn run(&self, model: &Model, progress: &Progress) -> Result<Finished<Drawn>> {
        progress.job(self, || {
            only_with("‘from’", "resize", self.resize && self.from.is_none())?;
            only_with("a model's own samples, not ‘from’", "shard", self.rows.shard.is_some() && self.from.is_some())?;
            let mut drawing = Drawing::open(&self.sampling, self.from.is_some(), model, progress)?;
            let note = density_note(&drawing);
            drawing.opened.about.notes.extend(note.map(String::from));
            let item = self.from.as_ref().map(|source| self.picture(source, &mut drawing.opened)).transpose()?;
            let samples = self.samples.unwrap_or(
                match (&drawing.opened.conditions.told, drawing.opened.conditions.listed.len()) {
                    _ if item.is_some() => 4,
                    (Some(ConditionList::Rows(_)), rows @ 2..) => rows as u64,
                    _ => 16,
                },
            );
            let shard = self.rows.shard_of(samples)?;
            // A picture's variations are one draw: the picture, the high-density sample, the expectation and the ordinary ones.
            let (range, each) =
                if item.is_some() { (0..1, 3 + samples) } else { (shard.map_or(0..samples, Shard::range), 1) };
            let count = (range.end - range.start) * each * drawing.thresholds().len().max(1) as u64;
            let kept = if self.rows.out.out.is_some() && item.is_none() { 0 } else { drawing.opened.about.dim };
            memory::check([Need::rows(count, kept, "lower ‘samples’, or divide them with ‘shard’ and ‘out’")])?;

            let ((evaluator, about), output) = (drawing.evaluator(samples, shard)?, self.rows.claim(self, progress)?);
            let batches = |done: u64| {
                (range.start + done..range.end).step_by(evaluator.batch_size()).map(|first| {
                    let indices = Vec::from_iter((first..range.end).take(evaluator.batch_size()));
                    let mut rows = match &item {
                        Some(item) => evaluator.variations(item, &model.transform, drawing.thresholds(), samples),
                        None => evaluator.sample(&drawing.sampler, &indices),
                    }?;
                    let values = rows.iter_mut().map(|row| stored_values(&model.transform, row));
                    let (values, names) = (values.collect(), &drawing.opened.conditions.row_names);
                    rows.iter_mut().for_each(|row| row.given_row = names.get(row.index as usize % names.len().max(1)).cloned());
                    Ok((values, rows, evaluator.take_calls()))
                })
            };
            let (mut result, given) = (draw(about, count as usize, &output, batches)?, drawing.opened.conditions.row_names.len());
            result.warnings.extend((item.is_none() && samples < given as u64).then(|| {
                format!("Only the first {samples} of the {given} given rows have a sample. Raise ‘samples’, or leave it out for one sample a row.")
            }));
            output.save(result, Vec::new()).map(Finished::of)
        })
    }

    fn picture(&self, source: &Source, opened: &mut Opened) -> Result<Item> {
        let data = Selection { resize: self.resize, ..Selection::default() }.open_split(opened, source, Split::All)?;
        if data.len() != 1 {
            return Err(refusal(format!("‘from’ takes one picture, and {} holds {}", data.name(), data.len())));
        }
        opened.about.data = Some(DataInfo::new(data.name(), Split::All, data.fingerprint()?));
        Ok(data.get(0)?)
    }
}

/// What a reader should know of the density that a sampler tracks.
fn density_note(drawing: &Drawing) -> Option<&'static str> {
    Some(match drawing.sampler {
        Sampler::HighDensity { .. } => {
            "The high-density sampler's log-densities are approximate: they would be exact for a perfect network."
        }
        Sampler::Scheduled { .. } => {
            "The density that this sampler tracks lies above its own on average, by more when its steps are few."
        }
        Sampler::Sde => "The SDE's log-density, r₀, is too high on average. For importance weights, use ‘sampler’ ode.",
        Sampler::Ode if drawing.estimators.probes.is_some() => {
            "Each log-density holds the noise of the probes, which would bias importance weights. For those, give an ‘accuracy’ such as 0.01."
        }
        _ => return None,
    })
}

/// The samples that share one index and so their noise, of which there is at least one. The journal holds these.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Draw(Vec<SampleRow>);

impl Row for Draw {
    fn index(&self) -> u64 {
        self.0.first().map_or(u64::MAX, |row| row.index)
    }
}

fn draws(rows: &[SampleRow]) -> Vec<Draw> {
    rows.chunk_by(|a, b| a.index == b.index).map(|rows| Draw(rows.into())).collect()
}

/// Draws those of `count` samples that the folder lacks. `batches` gives their values, rows and calls after so many indices.
fn draw<B>(mut about: About, count: usize, output: &Output, batches: impl FnOnce(u64) -> B) -> Result<ResultFile>
where
    B: Iterator<Item = Result<(Vec<Vec<f64>>, Vec<SampleRow>, Calls)>>,
{
    let names = output.folder().map(|_| SampleFiles::new(&about, count).names()).unwrap_or_default();
    let is_whole = |_: &Finished<Drawn>| output.folder().is_some_and(|folder| folder.owns(SampleFiles::ARRAY));
    if let Some(earlier) = output.earlier(&mut about, &names)?.filter(is_whole) {
        return ResultFile::new(about, earlier.file().calls, (*earlier).clone(), earlier.per_sample().into());
    }
    let mut journal = output.journal::<Draw>(&mut about, Vec::new(), Calls::default())?;
    let (mut in_memory, mut on_disk) = (Vec::new(), None);
    if let Some(folder) = output.folder() {
        let (path, mut file) = (folder.path().join(JOURNAL_VALUES), folder.open_growing(JOURNAL_VALUES)?);
        let mut bytes =
            (journal.rows.iter().map(|draw| draw.0.len()).sum::<usize>() * about.width() * size_of::<f64>()) as u64;
        if file.metadata().map_err(in_file(&path))?.len() < bytes {
            journal.restart(&about)?;
            bytes = 0;
        }
        file.set_len(bytes).and_then(|()| file.seek(SeekFrom::End(0))).map_err(in_file(&path))?;
        on_disk = Some((path, file));
    }
    for batch in batches(journal.rows.len() as u64) {
        let (values, rows, calls) = batch?;
        if let Some((path, file)) = &mut on_disk {
            let bytes = Vec::from_iter(values.iter().flatten().flat_map(|value| value.to_le_bytes()));
            file.write_all(&bytes).and_then(|()| file.sync_data()).map_err(in_file(path))?;
        } else {
            in_memory.extend(values);
        }
        journal.append(draws(&rows), calls)?;
    }
    let (draws, calls) = journal.close();
    let rows = Vec::from_iter(draws.into_iter().flat_map(|draw| draw.0));
    let files = Vec::from_iter(on_disk.map(|(path, _)| ValueFile { path, count: rows.len() }));
    ResultFile::new(about, calls, Drawn::of(&rows, in_memory, files), rows)
}

/// What [`Sample`] draws. It dereferences to the means, such as `log_density`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Drawn {
    #[serde(flatten)]
    means: Samples,
    /// Each sample's log-density, in nats.
    #[serde(skip)]
    pub log_densities: Vec<f64>,
    /// Each sample: in `x`, or in the data's own units if those were standardised. A table's has its modelled columns, with
    /// words and dates as their [`Spelling`](scorebound_data::Spelling) numbers them. With `out` they
    /// go to `samples.npy`, and this is empty.
    #[serde(skip)]
    pub values: Vec<Vec<f64>>,
    /// Where the values are, if they are not here.
    #[serde(skip)]
    files: Vec<ValueFile>,
}

impl Drawn {
    fn of(rows: &[SampleRow], values: Vec<Vec<f64>>, files: Vec<ValueFile>) -> Self {
        Self {
            means: Samples::of(rows),
            log_densities: rows.iter().map(|row| row.log_density).collect(),
            values,
            files,
        }
    }

    /// The values of each sample in turn, wherever they are.
    pub(super) fn read(&self, dim: usize) -> Result<impl Iterator<Item = std::io::Result<Vec<f64>>>> {
        let files = self.files.iter().map(|file| file.read(dim)).collect::<Result<Vec<_>>>()?;
        Ok(self.values.iter().cloned().map(Ok).chain(files.into_iter().flatten()))
    }
}

impl std::ops::Deref for Drawn {
    type Target = Samples;

    fn deref(&self) -> &Samples {
        &self.means
    }
}

impl ResultFile {
    /// If this is a result of samples that were not saved, all their values, as `samples.npy` would have them.
    pub fn sample_values(&self) -> Result<Vec<f64>> {
        let Some(drawn) = self.typed::<Drawn>() else { return Ok(Vec::new()) };
        let values = drawn.read(self.about.width())?.collect::<std::io::Result<Vec<_>>>();
        Ok(values.map_err(in_file(Path::new(SampleFiles::ARRAY)))?.concat())
    }

    /// If this is a result of samples of a table, and these are their values, the rows in the table's own columns.
    pub fn sample_rows<'a>(&'a self, values: &'a [f64]) -> Option<PerSample<'a>> {
        let (drawn, width) = (self.typed::<Drawn>()?, self.about.width());
        let columns = sample_columns(self.about.model.transform.as_ref().unwrap_or(&Transform::Identity), width);
        let count = Some(drawn.per_sample().len()).filter(|count| count * width == values.len())?;
        let row = move |at: usize| {
            columns
                .iter()
                .map(|column| sample_cell(column, &drawn.per_sample()[at], &values[at * width..][..width]))
                .collect()
        };
        Some(PerSample::new(count, row))
    }

    /// A result of samples with these values in place of its own, to be [saved](Self::save).
    pub fn with_sample_values(&self, values: &[f64]) -> Result<Self> {
        let drawn = self.typed::<Drawn>().filter(|drawn| drawn.per_sample().len() * self.about.width() == values.len());
        let drawn = drawn.ok_or_else(|| refusal("the values are no longer those of these samples"))?;
        let values = values.chunks(self.about.width()).map(Vec::from).collect();
        drawn.with_summary(Drawn { values, files: Vec::new(), ..(*drawn).clone() })
    }
}

impl Row for SampleRow {
    fn index(&self) -> u64 {
        self.index
    }

    fn solve(&self) -> Option<Solve> {
        self.solve
    }

    fn beyond(&self) -> Option<Beyond> {
        self.beyond
    }
}

#[derive(Debug, Deserialize)]
pub struct Recorded {
    #[serde(flatten)]
    drawing: SamplerRecord,
    #[serde(flatten)]
    conditions: RecordedConditions,
}

/// The samples of several thresholds that share their noise count as one.
fn independent(rows: &[SampleRow]) -> usize {
    rows.chunk_by(|a, b| a.index == b.index).count()
}

impl Finding for Drawn {
    const KIND: &str = "samples";
    type Settings = Recorded;
    type Row = SampleRow;

    fn title(&self, _: &View<Self>) -> String {
        "samples".into()
    }

    fn tables(&self, view: &View<Self>) -> Vec<Table> {
        let whole = [
            ("log-density", Some(self.log_density), "tracked along each sample's path"),
            ("log p", self.log_p_true, TRUE_DENSITY),
        ];
        // A mean over several thresholds, or over a picture's variations, would mean nothing.
        let whole = whole.into_iter().filter(|_| self.groups.len() < 2);
        let names =
            self.groups.iter().map(|it| format!("λ = {} {}", cell(it.threshold), cell(json!(it.variation).as_str())));
        let names = Vec::from_iter(names);
        let groups = names.iter().zip(&self.groups).map(|(name, group)| (name.as_str(), Some(group.log_density), ""));
        let lines = whole.collect::<Vec<_>>().into_iter().chain(groups);
        vec![density_table(view.about, independent(view.rows), lines)]
    }

    fn figures(&self, view: &View<Self>) -> Vec<Figure> {
        let Some(schema) = view.about.model.transform.as_ref().and_then(Transform::schema) else {
            return vec![density_paths(view.rows.iter().map(|row| &row.path))];
        };
        // A result whose samples are gone has no plots.
        let samples = self.read(view.about.width()).into_iter().flatten().map_while(std::io::Result::ok);
        Some(Vec::from_iter(samples.take(MOST_PLOTTED)))
            .filter(|it| !it.is_empty())
            .map_or(Vec::new(), |it| column_plots(schema, &it))
    }

    fn cells(&self, View { about, settings, rows }: &View<Self>, at: usize) -> Vec<Cell> {
        let row = &rows[at];
        let own = [
            Cell::number("index", (about.first_place(rows.len()) + at) as f64),
            Cell::number("log_density", row.log_density),
            Cell::number("bits_per_dim", about.code_length(Estimate::of([row.log_density])).map(|bits| bits.mean)),
            Cell::number("threshold", row.threshold),
            Cell::text("variation", json!(row.variation).as_str().map(String::from).as_ref()),
            Cell::number("log_p_true", row.log_p_true),
            Cell::text("class", &row.class),
            Cell::number("condition", row.condition.map(|place| place as f64)),
            Cell::text("given_row", &row.given_row),
            Cell::number("log_density_error", row.log_density_error),
            status_cell(row.solve),
        ];
        let schema = about.model.transform.as_ref().and_then(Transform::schema);
        let given = settings.conditions.given_columns.iter().zip(&row.given).enumerate().map(|(at, (name, &value))| {
            let spelling =
                schema.and_then(|it| it.columns().get(it.modelled() + at)).map(|column| column.field.spelling.clone());
            Cell::written(&format!("given_{name}"), &spelling.unwrap_or_default(), value)
        });
        own.into_iter().chain(given).collect()
    }

    fn intervals(&self, view: &View<Self>) -> Intervals {
        intervals_of("", estimates(self), independent(view.rows))
    }

    fn conclusion(&self, view: &View<Self>, _: &Intervals, _: &str) -> Option<String> {
        let drawn = if self.samples == 1 {
            "One sample was drawn".into()
        } else {
            format!("{} samples were drawn", self.samples)
        };
        let is_one_kind = self.groups.is_empty() && independent(view.rows) > 1;
        Some(format!(
            "{drawn}{}.",
            cell(is_one_kind.then(|| format!(", with a mean log-density of {} nats", self.log_density)))
        ))
    }

    fn warnings(&self, view: &View<Self>) -> Vec<String> {
        if Self::follows_schedule(view) { Vec::new() } else { too_few_steps(view.settings.drawing.steps) }
    }

    fn follows_schedule(view: &View<Self>) -> bool {
        view.settings.drawing.follows_schedule()
    }

    fn join(shards: &[&Self], view: &View<Self>) -> Result<Self> {
        Ok(Self::of(view.rows, Vec::new(), shards.iter().flat_map(|shard| shard.files.clone()).collect()))
    }

    fn restore(&mut self, rows: &[SampleRow], folder: &Path) {
        self.log_densities = rows.iter().map(|row| row.log_density).collect();
        self.files = vec![ValueFile { path: folder.join(SampleFiles::ARRAY), count: rows.len() }];
    }

    fn write_files(&self, &View { about, settings, rows }: &View<Self>, folder: &Folder) -> Result<Vec<String>> {
        let (files, table) =
            (SampleFiles::new(about, rows.len()), self.per_sample_table(View { about, settings, rows }));
        files.write(folder, rows, table, self.read(about.width())?).map(|()| files.names())
    }
}
