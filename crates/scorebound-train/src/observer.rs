//! What a run tells its caller as it goes.

/// Something that has happened in a run.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum News<'a> {
    /// The run goes on from the checkpoint of this step.
    Resumed(u64),
    /// A step is done.
    #[non_exhaustive]
    Step {
        /// Its number, counted from 1.
        step: u64,
        /// The mean loss of the last hundred steps, in nats per sample.
        loss: f64,
    },
    /// Held-out data has been scored.
    #[non_exhaustive]
    HeldOut {
        /// The step of the weights.
        step: u64,
        /// The mean ELBO, in nats.
        elbo: f64,
        /// Its standard error.
        stderr: f64,
    },
    /// Something is amiss, and the run goes on.
    Warning(&'a str),
}

pub type Observer = Box<dyn FnMut(News)>;
