//! The loop as a custom burn-train strategy. burn-train supplies the loss metric, the thread that
//! renders it, and the workers on several devices. The optimizer, the data's order and the
//! checkpoints are the session's, because burn-train's count epochs and cannot resume exactly.

mod renderer;
mod replicas;

use std::cell::Cell;
use std::sync::Arc;

use burn::data::dataloader::batcher::Batcher;
use burn::data::dataloader::{DataLoader, DataLoaderBuilder, Progress};
use burn::data::dataset::InMemDataset;
use burn::optim::SgdConfig;
use burn::tensor::{Device, Tensor};
use burn::train::metric::LossMetric;
use burn::train::{
    EventProcessorTraining, Learner, LearnerEvent, SupervisedLearningStrategy, SupervisedTraining,
    SupervisedTrainingEventProcessor, TrainLoader, TrainingComponents, TrainingItem, TrainingStrategy, ValidLoader,
};

use crate::session::Session;
use crate::{TrainError, Trainable, Trained};
pub use renderer::progress_bar;
use renderer::{Renderer, Unlogged};
use replicas::Losses;
pub use replicas::{Replica, Replicas};

struct Strategy<N: Trainable> {
    session: Cell<Option<Session<N>>>,
    outcome: Cell<Option<Result<Trained<N>, TrainError>>>,
}

impl<N: Trainable> SupervisedLearningStrategy<Replica<N>> for Strategy<N> {
    fn fit(
        &self,
        components: TrainingComponents<Replica<N>>,
        learner: Learner<Replica<N>>,
        _: TrainLoader<Replica<N>>,
        _: ValidLoader<Replica<N>>,
        _: usize,
    ) -> (Replica<N>, SupervisedTrainingEventProcessor<Replica<N>>) {
        let session = self.session.take().expect("a strategy is launched once");
        let (mut events, steps) = (components.event_processor, session.settings.steps as usize);
        let report = |step: u64, loss: f64| {
            let item = TrainingItem::new(
                Losses { first: step, values: Tensor::from_data([loss], &Device::flex()), gradient: None },
                Progress::new(step as usize, steps, None),
                None,
                None,
            );
            components.interrupter.fail_on_error(events.process_train(LearnerEvent::ProcessedItem(item)));
        };
        self.outcome.set(Some(session.run(report)));
        (learner.model(), events)
    }
}

#[allow(clippy::arc_with_non_send_sync, reason = "burn-train takes an Arc, and keeps it on this thread")]
pub fn launch<N: Trainable>(session: Session<N>) -> Result<Trained<N>, TrainError> {
    let learner = Learner::new(Replica::empty(&session.optimizer), SgdConfig::new().init(), 0.0);
    let renderer = Box::new(Renderer::new(session.bar.clone()));
    let strategy = Arc::new(Strategy { session: Cell::new(Some(session)), outcome: Cell::new(None) });
    SupervisedTraining::new("", no_loader(), no_loader())
        .with_training_strategy(TrainingStrategy::Custom(strategy.clone()))
        .metric_train_numeric(LossMetric::new())
        .renderer(renderer)
        .with_metric_logger(Unlogged)
        .with_application_logger(None)
        .launch(learner);
    strategy.outcome.take().expect("the strategy has run")
}

/// burn-train asks for loaders, which the session does not use.
fn no_loader<T: Clone + Send + Sync + std::fmt::Debug + 'static>() -> Arc<dyn DataLoader<T>> {
    struct First;
    impl<T> Batcher<T, T> for First {
        fn batch(&self, mut items: Vec<T>, _: &Device) -> T {
            items.swap_remove(0)
        }
    }
    DataLoaderBuilder::new(First).set_device(Device::flex()).build(InMemDataset::new(Vec::new()))
}
