//! `classify`.

use scorebound_data::{Data, Dataset, counted};
use scorebound_diffusion::{Condition, Noise};
use scorebound_eval::{Calls, ClassRow, Classification, Classifier, Estimate, Estimators};
use scorebound_report::{Cell, Figure, Table, cell};
use scorebound_table::{Prediction, TableModel};
use scorebound_train::conditions_of;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::error::{Result, only_with, refusal};
use crate::job::{Answer, Command, Inputs, Job};
use crate::results::{Extreme, Finding, Intervals, LISTED, Row, View, estimates, intervals_of, lowest};
use crate::settings::{MOST_STEPS, ModelUse, Rows, Selection, Settings, Usage};
use crate::source::items;
use crate::work::{Opened, Work, count_among, find_column, for_batches};
use crate::{Event, Finished, Model, Progress, ResultFile, Source};

/// The most items that calibrate.
const MOST_CALIBRATING: usize = 512;

/// Give each item its class probabilities, by Bayes' rule on a class-conditional model's ELBOs. The model of a table
/// predicts its column of labels.
#[derive(Clone, Debug, Default, Settings)]
pub struct Classify {
    /// The items to classify. With labels, the result has the accuracy and the calibration.
    data: Source,
    /// Labelled data on which the cutoff and the temperature are chosen. A run has chosen them on its own validation items.
    valid_data: Option<Source>,
    /// The values of λ for a class that stays in doubt. The default is 512, 128 or 64, by dimension.
    #[setting(most = MOST_STEPS)]
    draws: Option<usize>,
    /// Neglect the loss above about this λ.
    #[setting(value = "LAMBDA")]
    cutoff: Option<f64>,
    /// Divide the differences of the ELBOs by this.
    #[setting(value = "T")]
    temperature: Option<f64>,
    /// For a function: its conditions, such as `range(10)`, or a dict of them by name. They become equally likely classes.
    #[setting(python_only)]
    classes: Option<Vec<String>>,
    #[setting(group)]
    rows: Rows,
    #[setting(group)]
    selection: Selection,
    #[setting(group)]
    usage: ModelUse,
}

impl Job for Classify {
    fn command(&self) -> Command {
        Command {
            positional: &["data"],
            main_flags: &["labels", "limit", "per_sample", "out"],
            examples: &["classify checkpoints/fashion-classes --data photos/ --resize --per-sample classes.csv"],
            ..Command::on_model::<Classification>("classify")
        }
    }

    fn call(&self, inputs: &Inputs, progress: &Progress) -> Result<Answer> {
        self.run(&inputs.model(0)?, progress).map(Answer::from)
    }
}

impl Classify {
    /// The job with its defaults, on this data.
    pub fn new(data: impl Into<Source>) -> Self {
        Self::default().data(data)
    }

    /// Runs the job.
    pub fn run(&self, model: &Model, progress: &Progress) -> Result<Finished<Classification>> {
        progress.job(self, || {
            if let Some(table) = model.table() {
                return self.of_table(model, table, progress);
            }
            let mut opened = self.open(model, progress)?;
            let data = self.selection.open(&self.data, &mut opened, usize::MAX)?;
            let (labels, output) = (self.check_labels(&data, &mut opened)?, self.rows.claim(self, progress)?);
            let classifier = self.classifier(&mut opened, &data)?;
            let estimators = Estimators::new(opened.about.dim, None);
            let classes = opened.conditions.takes.classes().map(|classes| classes.names.clone()).unwrap_or_default();
            let mut work =
                Work::new(&opened, &estimators, (&self.rows, &output), data.len() as u64, 8 * classes.len())?;
            // No item has a class as its condition.
            work.about.settings.clone_from(&opened.about.settings);
            work.about.record(classifier);
            work.about.record(json!({ "classes": classes }));
            work.on_items(
                &data,
                |row: &mut ClassRow, item| {
                    row.name.clone_from(&item.name);
                    row.key == item.key() && row.label.map(Condition::Class).as_ref() == labels.get(row.index as usize)
                },
                |evaluator, items| evaluator.class_rows(items, &model.transform, &classifier),
                |rows| Classification::of(rows, classes),
            )
        })
    }

    /// A table's model has each class's probability itself, as `predict` gives it.
    fn of_table(&self, model: &Model, table: &TableModel, progress: &Progress) -> Result<Finished<Classification>> {
        let mut opened = Usage { model: self.usage.clone(), ..Usage::default() }.open(model, None, progress)?;
        let (schema, mut selection) = (table.schema(), self.selection.clone());
        let at = match (opened.conditions.takes.classes(), &self.selection.labels) {
            (Some(_), _) => schema.columns().len() - 1,
            (None, Some(name)) => {
                selection.labels = None;
                find_column(schema, name)?
            }
            (None, None) => return Err(refusal("name the column of the classes with ‘labels’, or use predict")),
        };
        opened.may_lack_columns = true;
        let data = selection.open(&self.data, &mut opened, usize::MAX)?;
        let labels = if opened.conditions.takes.classes().is_some() {
            self.check_labels(&data, &mut opened)?
        } else {
            Vec::new()
        };
        let temperature = Some(self.temperature.unwrap_or(1.0)).filter(|it| *it > 0.0 && it.is_normal());
        let temperature = temperature.ok_or_else(|| refusal("‘temperature’ must be positive"))?;
        if self.draws.is_some() || self.cutoff.is_some() || self.valid_data.is_some() {
            opened.about.notes.push(
                "A table's classes have exact probabilities, so ‘draws’, ‘cutoff’ and ‘valid_data’ change nothing."
                    .into(),
            );
        }
        let (output, shard) = (self.rows.claim(self, progress)?, self.rows.shard_of(data.len() as u64)?);
        let (mut rows, mut classes, column) = (Vec::new(), Vec::new(), &schema.columns()[at]);
        for_batches(&data, shard, progress, |batch| {
            let mut asked = Vec::from_iter(
                batch.iter().map(|(_, item)| table.row(&item.values, &Condition::Vector(item.given[..].into()))),
            );
            let truths = Vec::from_iter(asked.iter_mut().map(|row| std::mem::replace(&mut row[at], f64::NAN)));
            for (((index, item), truth), found) in
                batch.iter().zip(truths).zip(table.predict(&asked, at, 0.5, &vec![0; batch.len()], Noise::new(0)))
            {
                let all = if let Prediction::Category(all) = found { all } else { Vec::new() };
                if all.len() < 2 {
                    return Err(refusal(format!("`{}` is no column of categories; use predict", column.name())));
                }
                classes = all.iter().map(|[value, _]| column.field.spelling.write(*value)).collect();
                let truth = if let Some(Condition::Class(class)) = labels.get(*index as usize) {
                    f64::from(*class)
                } else {
                    truth
                };
                let total: f64 = all.iter().map(|[_, share]| share.powf(1.0 / temperature)).sum();
                let logs =
                    all.iter().map(|[_, share]| (share.powf(1.0 / temperature) / total).max(1e-300).ln()).collect();
                rows.push(ClassRow::exact(
                    *index,
                    item,
                    all.iter().position(|[value, _]| *value == truth).map(|at| at as u32),
                    logs,
                ));
            }
            Ok(())
        })?;
        let mut about = opened.about.clone();
        about.shard = shard;
        about.record(json!({ "temperature": temperature, "classes": classes }));
        let result = ResultFile::new(about, Calls::default(), Classification::of(&rows, classes), rows)?;
        output.check_and_save(result).map(Finished::of)
    }

    fn open<'a>(&self, model: &'a Model, progress: &'a Progress) -> Result<Opened<'a>> {
        let mut opened = Usage { model: self.usage.clone(), ..Usage::default() }.open(model, None, progress)?;
        let Some(known) = opened.conditions.takes.classes() else {
            return Err(refusal(format!(
                "{} takes no class, so it cannot classify; train a model with ‘labels’",
                model.name
            )));
        };
        only_with("a function", "classes", self.classes.as_ref().is_some_and(|classes| *classes != known.names))?;
        // The evaluator's own checks need one.
        opened.conditions.listed = vec![Condition::Class(0)];
        Ok(opened)
    }

    /// Each item's label, or none. Subfolders need not be classes, so labels that were not asked for are passed over
    /// if the model knows none of them.
    fn check_labels(&self, data: &Data, opened: &mut Opened) -> Result<Vec<Condition>> {
        let takes = &opened.conditions.takes;
        let is_known = |index| {
            data.label(index).is_some_and(|label| takes.classes().is_some_and(|all| all.find(&label).is_some()))
        };
        if self.selection.labels.is_none() && data.has_labels() && !(0..data.len()).any(is_known) {
            opened
                .about
                .notes
                .push("None of the items is labelled with a class of the model's, so there is no accuracy.".into());
            return Ok(Vec::new());
        }
        Ok(if data.has_labels() { conditions_of(data, takes)? } else { Vec::new() })
    }

    fn classifier(&self, opened: &mut Opened, data: &Data) -> Result<Classifier> {
        let (model, mut classifier) = (opened.model, Classifier::new(opened.about.dim));
        classifier.draws = self.draws.unwrap_or(classifier.draws);
        let is_set = self.cutoff.is_some() || self.temperature.is_some();
        only_with(
            "neither ‘cutoff’ nor ‘temperature’, which it chooses",
            "valid_data",
            is_set && self.valid_data.is_some(),
        )?;
        if let Some(source) = &self.valid_data {
            let mut other = self.open(model, opened.progress)?;
            let (valid, is_trained_on) = self.selection.beside(source, MOST_CALIBRATING, &mut other)?;
            conditions_of(&valid, &other.conditions.takes)?;
            opened.progress.tell(Event::Status(&format!("Calibrating on {} items.", valid.len())));
            let (evaluator, _) = other.evaluator(&Estimators::new(other.about.dim, None), u64::MAX)?;
            let calibrating = Vec::from_iter((0..).zip(items(&valid)?));
            let keys = Vec::from_iter(calibrating.iter().map(|(_, item)| item.key()));
            if is_trained_on || count_among(data, &keys)? > 0 {
                opened.about.notes.push("The items that calibrated were trained on, or are among these, so the calibration is less good than it seems.".into());
            }
            return Ok(evaluator.calibrate(&calibrating, &model.transform, &classifier)?);
        }
        match model.trained_on.as_ref().and_then(|run| run.calibration) {
            Some(stored) if self.cutoff.is_none() => (classifier.cutoff, classifier.temperature) = (stored.cutoff, stored.temperature),
            None if !is_set && model.predictor().closed_form(&Condition::Class(0)).is_none() => opened.about.notes.push(
                "The model is not calibrated, so its probabilities may be far too confident, and its accuracy below its best: give labelled ‘valid_data’.".into(),
            ),
            _ => classifier.cutoff = self.cutoff,
        }
        classifier.temperature = self.temperature.unwrap_or(classifier.temperature);
        Ok(classifier)
    }
}

impl Row for ClassRow {
    fn index(&self) -> u64 {
        self.index
    }
}

impl Finding for Classification {
    const KIND: &str = "classification";
    type Settings = IgnoredAny;
    type Row = ClassRow;

    fn title(&self, _: &View<Self>) -> String {
        format!("classes of {}", counted(self.samples, "item"))
    }

    fn tables(&self, _: &View<Self>) -> Vec<Table> {
        let calibration = cell(self.calibration_error.map(|it| format!("{it:.3}")));
        let lines = [
            ("accuracy", cell(self.accuracy), "the share of items whose label is the likeliest class"),
            ("confidence", self.confidence.to_string(), "the mean probability of the likeliest class"),
            ("calibration error", calibration, "the mean distance between those two, in ten bins of confidence"),
            ("log loss", cell(self.log_loss), "the labels' negative log-probability, in nats"),
        ];
        let classes = self.by_class.iter().filter(|class| class.predicted + class.labelled > 0).map(|it| {
            let labelled = cell(self.accuracy.map(|_| it.labelled));
            vec![it.name.clone(), it.predicted.to_string(), labelled, cell(it.accuracy), cell(it.mistaken_for.as_ref())]
        });
        vec![
            Table::of_values("", lines),
            Table::new(&["class", "predicted", "labelled", "accuracy", "most mistaken for"], classes),
        ]
    }

    /// Accuracy against confidence, in up to ten groups of equally many items.
    fn figures(&self, view: &View<Self>) -> Vec<Figure> {
        let labelled =
            view.rows.iter().filter_map(|row| Some([row.confidence(), f64::from(row.label? == row.predicted)]));
        let mut labelled = Vec::from_iter(labelled);
        labelled.sort_by(|a, b| a[0].total_cmp(&b[0]));
        let mean = |group: &[[f64; 2]], at: usize| Estimate::of(group.iter().map(|it| it[at]));
        let points =
            labelled.chunks(labelled.len().div_ceil(10).max(20)).map(|group| (mean(group, 0).mean, mean(group, 1)));
        vec![
            Figure::new("reliability", "Calibration, ± 2 standard errors", "confidence", "accuracy")
                .intervals("items", points)
                .line("equality", labelled.first().into_iter().flat_map(|lowest| [[lowest[0]; 2], [1.0; 2]])),
        ]
    }

    fn cells(&self, view: &View<Self>, at: usize) -> Vec<Cell> {
        let (row, name) = (&view.rows[at], |class: u32| self.classes.get(class as usize));
        let first = [
            Cell::number("index", row.index as f64),
            Cell::text("name", &row.name),
            Cell::text("predicted", name(row.predicted)),
            Cell::text("label", row.label.and_then(name)),
            Cell::number("margin", row.margin.mean),
            Cell::number("margin_stderr", row.margin.stderr),
        ];
        let each = self.classes.iter().zip(&row.log_probabilities);
        first.into_iter().chain(each.map(|(name, log)| Cell::number(&format!("p_{name}"), log.exp()))).collect()
    }

    fn extremes(&self, view: &View<Self>) -> Vec<(&'static str, Vec<Extreme>)> {
        let shown = lowest(view.rows, LISTED, |row| row.margin.mean).map(|row| {
            let value = format!("{}, {:.0}%", cell(self.classes.get(row.predicted as usize)), 100.0 * row.confidence());
            Extreme { index: row.index, name: row.name.clone(), value }
        });
        vec![("Least certain", shown.collect())]
    }

    fn intervals(&self, _: &View<Self>) -> Intervals {
        let mut intervals = intervals_of("", estimates(self), self.samples);
        intervals
            .extend(self.accuracy.and_then(|share| Some(("accuracy".into(), share.interval_of_share(self.samples)?))));
        intervals
    }

    fn conclusion(&self, _: &View<Self>, intervals: &Intervals, opening: &str) -> Option<String> {
        let [low, high] = intervals.get("accuracy").map(|share| [100.0 * share.low, 100.0 * share.high])?;
        Some(format!("{opening} the model classifies {low:.1}% to {high:.1}% of items like these rightly."))
    }

    fn join(shards: &[&Self], view: &View<Self>) -> Result<Self> {
        Ok(Self::of(view.rows, shards[0].classes.clone()))
    }
}
