//! burn-train's metrics as a progress bar on standard error. Its own renderers use standard output,
//! which is for results.

use std::time::{Duration, Instant};

use burn::train::logger::{EvaluationProgressLogger, MetricLogger, TrainingProgressLogger};
use burn::train::metric::store::{EpochSummary, MetricsUpdate, Split};
use burn::train::metric::{MetricDefinition, NumericEntry};
use burn::train::renderer::{
    EvaluationName, MetricState, MetricsRenderer, MetricsRendererEvaluation, MetricsRendererTraining,
};
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

pub fn progress_bar(is_shown: bool, done: u64, steps: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("training {wide_bar} {pos}/{len}  loss {msg}  {eta} left")
        .expect("the template is valid");
    let bar = if is_shown { ProgressBar::new(steps) } else { ProgressBar::hidden() };
    let bar = bar.with_style(style).with_position(done);
    bar.reset_eta();
    bar
}

/// Where standard error is a log and not a terminal, a line is written this often.
const LOG_INTERVAL: Duration = Duration::from_secs(60);

pub struct Renderer {
    bar: ProgressBar,
    logged_at: Instant,
}

impl Renderer {
    pub fn new(bar: ProgressBar) -> Self {
        Self { bar, logged_at: Instant::now() }
    }
}

impl MetricsRendererTraining for Renderer {
    fn update_train(&mut self, state: MetricState) {
        if let MetricState::Numeric(_, Some(loss)) = state {
            self.bar.set_message(format!("{:.2}", loss.current()));
        }
    }

    fn update_valid(&mut self, _: MetricState) {}
}

impl TrainingProgressLogger for Renderer {
    fn update_split(&mut self, step: usize) {
        self.bar.set_position(step as u64);
        if let Some(steps) =
            self.bar.length().filter(|_| self.bar.is_hidden() && self.logged_at.elapsed() > LOG_INTERVAL)
        {
            eprintln!("step {step}/{steps}  loss {}  {} left", self.bar.message(), HumanDuration(self.bar.eta()));
            self.logged_at = Instant::now();
        }
    }

    fn end(&mut self) {
        self.bar.finish_and_clear();
    }

    fn start(&mut self, _: usize, _: usize, _: Option<usize>, _: Option<&str>) {}
    fn update_epoch(&mut self, _: usize) {}
    fn start_split(&mut self, _: &str, _: usize) {}
    fn end_split(&mut self) {}
    fn log_event_training(&mut self, _: String) {}
}

impl MetricsRendererEvaluation for Renderer {
    fn update_test(&mut self, _: EvaluationName, _: MetricState) {}
}

impl EvaluationProgressLogger for Renderer {
    fn start_global_progress(&mut self, _: usize) {}
    fn start_test(&mut self, _: &str, _: usize) {}
    fn update_test_progress(&mut self, _: usize) {}
    fn end_test(&mut self) {}
    fn end_global_progress(&mut self) {}
    fn log_event_evaluation(&mut self, _: String) {}
}

impl MetricsRenderer for Renderer {
    fn manual_close(&mut self) {}
    fn register_metric(&mut self, _: MetricDefinition) {}
}

/// Stands in for burn-train's file logger, which writes by epochs and not in step with checkpoints.
pub struct Unlogged;

impl MetricLogger for Unlogged {
    fn read_numeric(&mut self, _: &str, _: usize, _: &Split) -> Result<Vec<NumericEntry>, String> {
        Ok(Vec::new())
    }

    fn log(&mut self, _: MetricsUpdate, _: usize, _: &Split) {}
    fn log_metric_definition(&mut self, _: MetricDefinition) {}
    fn log_epoch_summary(&mut self, _: EpochSummary) {}
}
