//! The weights that do best on held-out data.

use scorebound_files::Folder;

use crate::checkpoint::{self, Checkpoints, State};
use crate::optimizer::Optimizer;
use crate::{MonitorError, TrainError, Trainable};

type Score<N> = Box<dyn FnMut(N) -> Result<[f64; 2], MonitorError>>;

/// The weights with the highest validation ELBO.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Best<N> {
    /// The network with the moving average of that step.
    pub network: N,
    /// The step.
    pub step: u64,
    /// The ELBO, in nats. It leans high, since it chose the step.
    pub elbo: f64,
    /// Its standard error.
    pub stderr: f64,
}

pub struct Validation<N> {
    score: Score<N>,
    best: Option<Best<N>>,
    /// The step and the ELBO of the last weights that were judged.
    last: (u64, f64),
}

impl<N: Trainable> Validation<N> {
    pub fn new(score: Score<N>) -> Self {
        Self { score, best: None, last: (0, f64::NAN) }
    }

    /// Takes up a folder's best weights, or warns that they are lost. They are scored anew, since the
    /// validation's settings may have changed. They may be of a later step than the newest checkpoint,
    /// which the run then reaches again.
    pub fn restore(
        &mut self,
        checkpoints: &Checkpoints,
        optimizer: &Optimizer<N>,
    ) -> Result<Option<String>, TrainError> {
        let path = checkpoints.best();
        match path.exists().then(|| checkpoint::averaged(&path, optimizer)) {
            Some(Ok((step, network))) => self.offer(step, network).map(|_| None),
            Some(Err(error)) => Ok(Some(format!("{error}, so the best weights are chosen from here on."))),
            None => Ok(None),
        }
    }

    /// The ELBO of the present average and its standard error. If it is the best so far, it is kept.
    pub fn judge(
        &mut self,
        state: &State,
        optimizer: &Optimizer<N>,
        run: Option<&Folder>,
    ) -> Result<[f64; 2], TrainError> {
        let (estimate, is_best) = self.offer(state.step, optimizer.averaged())?;
        self.last = (state.step, estimate[0]);
        if let Some(run) = run.filter(|_| is_best) {
            checkpoint::save_best(run, state, &optimizer.layout, &optimizer.slots)?;
        }
        Ok(estimate)
    }

    fn offer(&mut self, step: u64, network: N) -> Result<([f64; 2], bool), TrainError> {
        let [elbo, stderr] = (self.score)(network.clone()).map_err(TrainError::Monitor)?;
        let is_best = elbo > self.best.as_ref().map_or(f64::NEG_INFINITY, |best| best.elbo);
        if is_best {
            self.best = Some(Best { network, step, elbo, stderr });
        }
        Ok(([elbo, stderr], is_best))
    }

    /// The best weights, if later ones were more than a standard error below them.
    fn fallen_from(&self) -> Option<&Best<N>> {
        let (step, elbo) = self.last;
        self.best.as_ref().filter(|best| step > best.step && (elbo.is_nan() || elbo < best.elbo - best.stderr))
    }

    /// Whether the ELBO has fallen, at least `steps` after its best. With 0 it never has.
    pub fn has_fallen_for(&self, steps: u64) -> bool {
        steps > 0 && self.fallen_from().is_some_and(|best| self.last.0 - best.step >= steps)
    }

    pub fn fall(&self) -> Option<String> {
        let (step, elbo) = self.last;
        self.fallen_from().map(|best| {
            format!(
                "The validation ELBO has fallen from {:.2} nats at step {} to {elbo:.2} at step {step}, as when a model learns \
                 its training items by heart. The best weights are kept; more data or ‘dropout’ may give better ones.",
                best.elbo, best.step
            )
        })
    }

    pub fn into_best(self) -> Option<Best<N>> {
        self.best
    }
}
