//! `calibrate`.

use scorebound_data::Dataset;
use scorebound_eval::calibration::{FEWEST_PAIRS, OTHER_CONDITIONS, SIGNIFICANCE, band};
use scorebound_eval::{Calibration, CalibrationVerdict, RankRow, Solve};
use scorebound_report::{Cell, Figure, Table};
use serde::{Deserialize, Serialize};

use crate::error::{Result, refusal};
use crate::job::{Answer, Command, Inputs, Job};
use crate::results::{Finding, Row, View};
use crate::settings::{Budget, Rows, Selection, Settings, Steps, Usage};
use crate::work::{TRAINED_ON, Work, sample_columns};
use crate::{Finished, Model, Progress, Source};

const USUAL_SAMPLES: usize = 99;
const USUAL_PAIRS: usize = 1000;
/// The most values in a sample, each of which has its histogram.
const MOST_VALUES: usize = 1024;
/// The most histograms that are printed and plotted. They are those with the lowest p-values.
const SHOWN: usize = 6;
/// Below this many nats of information, a model makes next to no use of its condition.
const UNINFORMED: f64 = 0.05;

/// Check that a conditional model's credible regions hold the truth as often as they claim, on held-out pairs of a
/// truth and its condition.
#[derive(Clone, Debug, Default, Settings)]
pub struct Calibrate {
    /// The pairs, which the model was not trained on. The first 1,000 are used, unless ‘limit’ says otherwise.
    data: Source,
    /// The samples among which each truth is ranked. The default is 99.
    #[setting(most = 4096)]
    samples: Option<usize>,
    /// The error in nats that the ODE may leave in each log-density. The default is 0.01 up to D = 64.
    #[setting(value = "NATS")]
    accuracy: Option<f64>,
    #[setting(group)]
    rows: Rows,
    #[setting(group)]
    selection: Selection,
    #[setting(group)]
    usage: Usage,
}

impl Job for Calibrate {
    fn command(&self) -> Command {
        Command {
            positional: &["data"],
            main_flags: &["limit", "samples", "out"],
            examples: &["calibrate runs/posterior --data held-out.csv --out calibration"],
            ..Command::on_model::<Calibration>("calibrate")
        }
    }

    fn call(&self, inputs: &Inputs, progress: &Progress) -> Result<Answer> {
        self.run(&inputs.model(0)?, progress).map(Answer::from)
    }
}

impl Calibrate {
    /// The job with its defaults, on these pairs.
    pub fn new(data: impl Into<Source>) -> Self {
        Self::default().data(data)
    }

    /// Runs the job.
    pub fn run(&self, model: &Model, progress: &Progress) -> Result<Finished<Calibration>> {
        progress.job(self, || {
            let budget = Budget::from(Steps { accuracy: self.accuracy, ..Steps::default() });
            let mut opened = self.usage.open_settled(model, None, &budget, progress)?;
            let width = model.transform.item_shape(&opened.about.model.shape).iter().product();
            if width > MOST_VALUES {
                return Err(refusal(format!(
                    "calibrate ranks at most {MOST_VALUES} values, and this model has {width}"
                )));
            }
            let data = self.selection.open(&self.data, &mut opened, USUAL_PAIRS)?;
            opened.conditions.follow(&data)?;
            let (estimators, output) = (budget.resolve(&opened.about)?, self.rows.claim(self, progress)?);
            let mut columns = sample_columns(&model.transform, width);
            columns.sort_by_key(|(at, ..)| *at);
            let recorded = Recorded {
                draws: self.samples.unwrap_or(USUAL_SAMPLES),
                columns: columns.into_iter().map(|(_, name, _)| name).collect(),
            };
            let mut work = Work::new(&opened, &estimators, (&self.rows, &output), data.len() as u64, recorded.draws)?;
            work.about.record(serde_json::json!({ "ode": estimators.ode, "probes": estimators.probes }));
            work.about.record(&recorded);
            work.on_items(
                &data,
                |row: &mut RankRow, item| {
                    row.name.clone_from(&item.name);
                    row.key == item.key()
                },
                |evaluator, items| evaluator.rank_rows(items, opened.transform, recorded.draws),
                |rows| Calibration::of(rows, &recorded.columns),
            )
        })
    }
}

impl Row for RankRow {
    fn index(&self) -> u64 {
        self.index
    }

    fn solve(&self) -> Option<Solve> {
        Some(self.solve)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Recorded {
    draws: usize,
    columns: Vec<String>,
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// The histograms with the lowest p-values, the lowest first.
fn worst(calibration: &Calibration) -> impl Iterator<Item = &scorebound_eval::RankHistogram> {
    crate::results::lowest(&calibration.histograms, SHOWN, |histogram| histogram.p_value)
}

impl Finding for Calibration {
    const KIND: &str = "calibration";
    type Settings = Recorded;
    type Row = RankRow;

    fn title(&self, _: &View<Self>) -> String {
        format!("calibration on {} pairs", self.samples)
    }

    fn tables(&self, _: &View<Self>) -> Vec<Table> {
        let coverage = self.coverage.iter().zip(self.coverage_bands.values()).map(|((level, found), band)| {
            let level = format!("{:.0}%", 100.0 * level.parse().unwrap_or(f64::NAN));
            vec![level, percent(found.mean), format!("{} to {}", percent(band.low), percent(band.high))]
        });
        let ranks = worst(self).map(|it| vec![it.name.clone(), it.verdict.to_string(), format!("{:.2e}", it.p_value)]);
        let most =
            format!("what the condition tells, at least; this cannot pass {:.1}", (OTHER_CONDITIONS as f64).ln_1p());
        let densities = [
            ("posterior", Some(self.log_posterior), "the truths' log-density under their own conditions"),
            ("prior", self.log_prior, "their log-density under the pairs' conditions together, at most"),
            ("information", self.information, &most),
        ];
        let densities =
            densities.map(|(name, nats, meaning)| Some(vec![name.into(), nats?.to_string(), meaning.into()]));
        vec![
            Table::new(&["credible region", "holds the truth", "95% band if calibrated"], coverage),
            Table::new(&["ranks of", "verdict", "p-value"], ranks),
            Table::new(&["", "nats", ""], densities.into_iter().flatten()),
        ]
    }

    fn figures(&self, View { rows, .. }: &View<Self>) -> Vec<Figure> {
        let (count, levels) = (rows.len() as f64, || (0..=100).map(|level| f64::from(level) / 100.0));
        let covered = |level: f64| [level, rows.iter().filter(|row| row.density_rank < level).count() as f64 / count];
        let bands = levels().skip(1).map(|level| {
            let band = band(rows.len(), level - 0.005);
            ([(level - 0.01, band.low / count), (level, band.high / count)], 0.2)
        });
        let coverage =
            Figure::new("coverage", "Expected coverage, with its 95% band", "credible level", "share of truths held");
        // Each histogram is scaled to a mean of 1, so that one band serves them all.
        let [low, high] = [self.histograms[0].band.low, self.histograms[0].band.high].map(|end| 10.0 * end / count);
        let ranks =
            Figure::new("ranks", "Ranks of the truths, with their 95% band", "rank", "frequency, relative to even");
        let ranks = worst(self).fold(ranks.shaded(vec![([(0.0, low), (1.0, high)], 0.2)]), |figure, histogram| {
            let (bins, all) = (histogram.counts.len() as f64, histogram.counts.iter().sum::<usize>() as f64);
            let step = |(bin, &count): (u32, &usize)| {
                [0, 1].map(|side| [f64::from(bin + side) / bins, bins * count as f64 / all])
            };
            figure.line(&histogram.name, (0..).zip(&histogram.counts).flat_map(step))
        });
        vec![coverage.shaded(bands.collect()).line("model", levels().map(covered)), ranks]
    }

    fn cells(&self, view: &View<Self>, at: usize) -> Vec<Cell> {
        let row = &view.rows[at];
        let own = [
            Cell::number("index", row.index as f64),
            Cell::text("name", &row.name),
            Cell::number("log_posterior", row.log_posterior),
            Cell::number("log_prior", row.log_prior),
            Cell::number("density_rank", row.density_rank),
        ];
        let ranks = view.settings.columns.iter().zip(&row.ranks);
        own.into_iter().chain(ranks.map(|(name, rank)| Cell::number(&format!("rank_{name}"), *rank))).collect()
    }

    fn conclusion(&self, _: &View<Self>, _: &crate::results::Intervals, _: &str) -> Option<String> {
        let place = match worst(self).next()? {
            histogram if std::ptr::eq(histogram, &self.histograms[0]) => String::new(),
            histogram => format!(" in `{}`", histogram.name),
        };
        let fault = match self.verdict {
            CalibrationVerdict::Calibrated => {
                return Some(format!(
                    "The model passes as calibrated: the p-value is {:.2}, and a fault would show as one below {SIGNIFICANCE}.",
                    self.p_value
                ));
            }
            CalibrationVerdict::Undecided => {
                return Some(format!(
                    "No fault was found, but it takes at least {FEWEST_PAIRS} pairs to tell, and better 300."
                ));
            }
            CalibrationVerdict::TooNarrow => "too narrow, or overconfident,",
            CalibrationVerdict::TooWide => "too wide, or underconfident,",
            CalibrationVerdict::Biased => "biased",
            _ => "of the wrong shape",
        };
        let held = percent(self.coverage.get("0.9")?.mean);
        Some(format!(
            "The model is {fault}{place} with a p-value of {:.1e}. Its 90% regions hold {held} of the truths.",
            self.p_value
        ))
    }

    fn warnings(&self, View { about, .. }: &View<Self>) -> Vec<String> {
        let is_uninformed = self.information.is_some_and(|it| it.mean < UNINFORMED.max(2.0 * it.stderr));
        let warnings = [
            (
                is_uninformed,
                "The model makes next to no use of its condition. The prior itself is calibrated, so passing says little.",
            ),
            (
                about.notes.iter().any(|note| note == TRAINED_ON),
                "Calibration needs pairs that the model was not trained on.",
            ),
        ];
        warnings.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.into()).collect()
    }

    fn join(_: &[&Self], view: &View<Self>) -> Result<Self> {
        Ok(Self::of(view.rows, &view.settings.columns))
    }
}
