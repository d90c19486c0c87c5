//! A training run in burn-train's terminal dashboard.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use burn_train::Interrupter;
use burn_train::logger::TrainingProgressLogger;
use burn_train::metric::{MetricDefinition, MetricEntry, MetricId, NumericAttributes, NumericEntry, SerializedEntry};
use burn_train::renderer::tui::TuiMetricsRendererWrapper;
use burn_train::renderer::{MetricState, MetricsRenderer, MetricsRendererTraining};

use crate::Event;

const LOSS: &str = "Loss";
const ELBO: &str = "Held-out ELBO";

/// It fills the terminal until it is dropped.
pub struct Dashboard {
    /// None once the user has killed it.
    renderer: Option<TuiMetricsRendererWrapper>,
    interrupter: Interrupter,
}

impl Dashboard {
    /// The dashboard counts epochs and items, so the run is one epoch of `steps` items.
    pub fn open(steps: u64) -> Self {
        let interrupter = Interrupter::new();
        let mut renderer = TuiMetricsRendererWrapper::new(interrupter.clone(), None);
        for (name, higher_is_better) in [(LOSS, false), (ELBO, true)] {
            let attributes = NumericAttributes { unit: Some("nats".into()), higher_is_better }.into();
            renderer.register_metric(MetricDefinition {
                metric_id: id(name),
                name: Arc::new(name.into()),
                description: None,
                attributes,
            });
        }
        renderer.start(1, 1, Some(steps as usize), Some("scorebound: an item is a step"));
        renderer.start_split("train", steps as usize);
        Self { renderer: Some(renderer), interrupter }
    }

    pub fn show(&mut self, event: Event) {
        self.send(|renderer| match event {
            Event::Step { step, loss } => {
                renderer.update_train(metric(LOSS, loss, format!("{loss:.2} nats per sample")));
                renderer.update_split(step as usize);
            }
            Event::HeldOut { step, elbo } => {
                renderer.update_valid(metric(ELBO, elbo.mean, format!("{elbo} nats at step {step}")))
            }
            _ => {}
        });
    }

    /// Whether the user has asked it to stop the run.
    pub fn is_stopped(&self) -> bool {
        self.renderer.is_none() || self.interrupter.should_stop()
    }

    /// After the user's "kill", burn-train panics at each use of the renderer. The run should still get its checkpoint.
    fn send(&mut self, send: impl FnOnce(&mut TuiMetricsRendererWrapper)) {
        let Some(mut renderer) = self.renderer.take() else { return };
        let sent = catch_unwind(AssertUnwindSafe(move || {
            send(&mut renderer);
            renderer
        }));
        self.renderer = sent.ok();
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        catch_unwind(AssertUnwindSafe(|| drop(self.renderer.take()))).ok();
    }
}

fn id(name: &str) -> MetricId {
    MetricId::new(Arc::new(name.into()))
}

fn metric(name: &str, value: f64, words: String) -> MetricState {
    let entry = MetricEntry::new(id(name), SerializedEntry::new(words, value.to_string()));
    MetricState::Numeric(entry, value.is_finite().then_some(NumericEntry::Value(value)))
}
