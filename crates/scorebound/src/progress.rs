//! How a job reports what it is doing, and is told to stop.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use scorebound_backend::DeviceFailure;
use scorebound_eval::Estimate;

use crate::error::{Error, Result};
use crate::settings::Settings;

/// Something that a job has to tell.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// What the job is doing, as a sentence.
    Status(&'a str),
    /// Something that is good to know.
    Note(&'a str),
    /// Something that is amiss. Those about a result are in the result.
    Warning(&'a str),
    /// An estimate begins, and will take about this many network calls, if that is known.
    Estimating(Option<u64>),
    /// The model is called on this many rows. This may come from any thread.
    Called(u64),
    /// Training begins, and will end at this step.
    Training(u64),
    /// A training step is done.
    #[non_exhaustive]
    Step {
        /// Its number, counted from 1.
        step: u64,
        /// The mean loss of the last hundred steps, in nats per sample.
        loss: f64,
    },
    /// Training has scored its held-out items.
    #[non_exhaustive]
    HeldOut {
        /// The step of the weights.
        step: u64,
        /// Their mean ELBO, in nats.
        elbo: Estimate,
    },
    /// The job has ended, well or not.
    Ended,
}

type Listener = dyn Fn(Event) + Send + Sync;
type Spelling = dyn Fn(&str) -> String + Send + Sync;

/// A job's line to its caller. Clones share their listener and their cancellation.
#[derive(Clone, Default)]
pub struct Progress {
    listener: Option<Arc<Listener>>,
    spelling: Option<Arc<Spelling>>,
    cancel: Arc<AtomicBool>,
}

impl Progress {
    /// One that nobody listens to.
    pub fn new() -> Self {
        Self::default()
    }

    /// Calls `listener` with each event.
    #[must_use]
    pub fn with_listener(self, listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    /// Passes each result's notes and warnings through `spelling`, for a program in which settings
    /// have other names.
    #[must_use]
    pub fn with_spelling(self, spelling: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        Self { spelling: Some(Arc::new(spelling)), ..self }
    }

    /// Stops every job that runs with this or a clone, now or later: an estimate before its next
    /// network call, and training after its present step, with a checkpoint.
    pub fn cancel(&self) {
        self.cancel.store(true, Relaxed);
    }

    /// The flag that [`Self::cancel`] sets, for a signal handler.
    pub fn cancel_flag(&self) -> Arc<AtomicBool> {
        self.cancel.clone()
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancel.load(Relaxed)
    }

    pub(crate) fn tell(&self, event: Event) {
        self.listener.as_ref().inspect(|listener| listener(event));
    }

    pub(crate) fn spell(&self, text: &mut String) {
        if let Some(spelling) = &self.spelling {
            *text = spelling(text);
        }
    }

    /// Checks a job's settings, and does its work.
    pub(crate) fn job<T>(&self, settings: &impl Settings, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let outcome = if self.is_cancelled() { Err(Error::Cancelled) } else { settings.check_counts() };
        let outcome = outcome.and_then(|()| on_device(work));
        self.tell(Event::Ended);
        outcome
    }
}

/// Turns a device's failure, which unwinds, into an error.
pub fn on_device<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    DeviceFailure::catch(work).map_err(Error::Device)?
}

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Progress").field("cancelled", &self.cancel).finish_non_exhaustive()
    }
}
