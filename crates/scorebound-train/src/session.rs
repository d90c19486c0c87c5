//! The loop: a step, and what is written between steps.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use indicatif::ProgressBar;
use scorebound_backend::DeviceFailure;
use scorebound_data::DataError;
use scorebound_diffusion::Noise;

use crate::checkpoint::{Checkpoints, State};
use crate::feed::Feed;
use crate::importance::Importance;
use crate::metrics::Metrics;
use crate::objective::Part;
use crate::optimizer::Optimizer;
use crate::strategy::{Replica, Replicas, progress_bar};
use crate::training::Monitor;
use crate::{Output, Settings, TrainError, Trainable, Trained, Training};

/// Steps whose losses make the reported one.
const RECENT: usize = 100;
/// Steps in a row that may be not finite before the run stops.
const MOST_FAILURES: u32 = 5;

pub struct Session<N: Trainable> {
    pub settings: Settings,
    pub state: State,
    pub optimizer: Optimizer<N>,
    pub bar: ProgressBar,
    output: Output,
    replicas: Replicas<N>,
    feed: Feed,
    /// The next step's samples, which are read while this one computes.
    ahead: Option<Result<Vec<f64>, DataError>>,
    files: Option<(Checkpoints, Metrics)>,
    monitor: Option<Monitor<N>>,
    stop: Arc<AtomicBool>,
    saved_at: Instant,
    /// The step of the checkpoint that was last read or written.
    saved_step: u64,
    failures: u32,
    held_out_elbo: Option<[f64; 2]>,
    warnings: Vec<String>,
}

impl<N: Trainable> Session<N> {
    pub fn start(training: Training<N>) -> Result<Self, TrainError> {
        let fingerprint = training.fingerprint()?;
        let Training {
            network,
            process,
            data,
            transform,
            settings,
            output,
            devices,
            folder,
            monitor,
            stop,
            shows_progress,
        } = training;
        let mut optimizer = Optimizer::new(network, devices[0].clone());
        let mut state = State {
            step: 0,
            importance: Importance::new(process),
            losses: Default::default(),
            skipped: 0,
            data: fingerprint,
        };
        let feed = Feed::new(data, transform, settings.clone());
        let (mut warnings, mut files) = (Vec::new(), None);
        if let Some(folder) = folder {
            let checkpoints = Checkpoints::of(&folder);
            if let Some(stored) =
                checkpoints.restore(&optimizer.layout, &mut optimizer.slots, |warning| warnings.push(warning))?
            {
                if stored.data != state.data {
                    return Err(TrainError::Settings(
                        "this is other data than the run was trained on, so it cannot resume".into(),
                    ));
                }
                state = stored;
            }
            checkpoints.tidy(state.step, output.keep_checkpoints)?;
            std::fs::create_dir_all(&folder).map_err(TrainError::file(&folder))?;
            files = Some((checkpoints, Metrics::open(&folder, state.step)?));
        }
        if shows_progress {
            warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
            if state.step > 0 {
                eprintln!("Resuming from the checkpoint of step {}.", state.step);
            }
        }
        let (bar, replicas) = (progress_bar(shows_progress, state.step, settings.steps), Replicas::new(&devices));
        let (saved_at, saved_step) = (Instant::now(), state.step);
        Ok(Self {
            settings,
            state,
            optimizer,
            bar,
            output,
            replicas,
            feed,
            ahead: None,
            files,
            monitor,
            stop,
            saved_at,
            saved_step,
            failures: 0,
            held_out_elbo: None,
            warnings,
        })
    }

    /// Takes the remaining steps, and gives `report` each one's number and the running loss.
    pub fn run(mut self, mut report: impl FnMut(u64, f64)) -> Result<Trained<N>, TrainError> {
        // A run that had finished already gives the same summary again.
        if let Some(monitor) = self.monitor.as_mut().filter(|_| self.state.step == self.settings.steps) {
            self.held_out_elbo = monitor(self.state.step, self.optimizer.averaged()).map_err(TrainError::Monitor)?;
        }
        let mut is_stopping = false;
        while self.state.step < self.settings.steps && !is_stopping {
            let norm = self.guarded(Self::step)?;
            report(self.state.step, self.loss(RECENT)[0]);
            is_stopping = self.stop.load(Ordering::Relaxed);
            self.guarded(|session| session.record(norm, is_stopping))?;
        }
        if self.state.skipped > 0 {
            self.warnings.push(format!(
                "{} steps were skipped because their loss or gradient was not finite.",
                self.state.skipped
            ));
        }
        let ([loss, loss_stderr], steps) = (self.loss(RECENT), self.state.step);
        Ok(Trained {
            network: self.optimizer.averaged(),
            steps,
            loss,
            loss_stderr,
            held_out_elbo: self.held_out_elbo,
            warnings: self.warnings,
        })
    }

    /// Runs `work`, and rescues the run if that or the device fails.
    fn guarded<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, TrainError>) -> Result<T, TrainError> {
        DeviceFailure::catch(|| work(self))
            .unwrap_or_else(|failure| Err(failure.into()))
            .map_err(|error| self.rescue(error))
    }

    /// Tries to save what a failure would lose, and says which checkpoint remains.
    fn rescue(&self, cause: TrainError) -> TrainError {
        let Some((checkpoints, _)) = self.files.as_ref().filter(|_| self.failures == 0 && self.state.step > 0) else {
            return cause;
        };
        let save = || {
            checkpoints.save(&self.state, &self.optimizer.layout, &self.optimizer.slots, self.output.keep_checkpoints)
        };
        let is_saved = self.saved_step == self.state.step || matches!(DeviceFailure::catch(save), Ok(Ok(())));
        match checkpoints.list().into_iter().find(|(step, _)| *step < self.state.step + u64::from(is_saved)) {
            Some((step, _)) => TrainError::Interrupted { cause: cause.into(), step },
            None => cause,
        }
    }

    fn samples_of(&self, step: u64) -> Range<u64> {
        let size = self.settings.batch_size as u64;
        (step - 1) * size..step * size
    }

    /// One step. Returns the gradient's norm.
    fn step(&mut self) -> Result<f64, TrainError> {
        let (step, size) = (self.state.step + 1, self.settings.batch_size);
        let (noise, weighting) = (Noise::new(self.settings.seed), self.settings.weighting);
        let (samples, next) = (self.samples_of(step), self.samples_of(step + 1));
        let clean = self.ahead.take().unwrap_or_else(|| self.feed.load(samples.clone()))?;
        let draws = self.state.importance.draw(weighting, noise.uniform("lambda", step, 0), size);
        let weights: Vec<f64> =
            draws.iter().map(|[log_snr, weight]| weighting.at(*log_snr) * weight / size as f64).collect();

        let (dim, count) = (clean.len() / size, (self.settings.accumulate * self.replicas.len()).min(size));
        let part = |index: usize| {
            let rows = index * size / count..(index + 1) * size / count;
            Part {
                keys: rows.clone().map(|row| samples.start + row as u64).collect(),
                clean: clean[rows.start * dim..rows.end * dim].to_vec(),
                log_snr: draws[rows.clone()].iter().map(|draw| draw[0]).collect(),
                weights: weights[rows].iter().map(|weight| weight / dim as f64).collect(),
                noise,
                dropout: self.settings.dropout,
                precision: self.settings.precision,
            }
        };
        let (mut gradient, mut errors) = (None, Vec::new());
        rayon::in_place_scope(|scope| {
            scope.spawn(|_| self.ahead = Some(self.feed.load(next)));
            self.replicas.differentiate(
                Replica::of(&self.optimizer),
                (0..count).map(part).collect(),
                |round, its_errors| {
                    gradient = Some(self.optimizer.accumulate(gradient.take(), round));
                    errors.extend(its_errors);
                },
            )
        })?;

        let gradient = gradient.expect("a batch has a part");
        let (errors, norm) = self.optimizer.read(errors, &gradient);
        self.state.step = step;
        let loss = errors.iter().zip(&weights).map(|(error, weight)| error * weight).sum::<f64>();
        if (loss + norm).is_finite() {
            self.failures = 0;
            self.optimizer.step(&self.settings, step, gradient, norm);
            draws.iter().zip(errors).for_each(|(draw, error)| self.state.importance.record(draw[0], error));
            self.state.losses.push_front(loss);
            self.state.losses.truncate(RECENT);
            return Ok(norm);
        }
        (self.failures, self.state.skipped) = (self.failures + 1, self.state.skipped + 1);
        if self.failures < MOST_FAILURES && step < self.settings.steps || self.failures == 1 && step > 1 {
            return Ok(norm);
        }
        let worst = (0..size).max_by(|&a, &b| errors[a].abs().total_cmp(&errors[b].abs())).unwrap_or(0);
        Err(TrainError::NotFinite { count: self.failures, step, log_snr: draws[worst][0] })
    }

    /// The mean loss of the last `count` steps, and its standard error.
    fn loss(&self, count: usize) -> [f64; 2] {
        let losses = self.state.losses.iter().take(count);
        let count = losses.len() as f64;
        let mean = losses.clone().sum::<f64>() / count;
        [mean, (losses.map(|loss| (loss - mean).powi(2)).sum::<f64>() / (count * (count - 1.0))).sqrt()]
    }

    /// Calls the monitor, and writes metrics and a checkpoint, where they are due.
    fn record(&mut self, norm: f64, is_stopping: bool) -> Result<(), TrainError> {
        let (step, output) = (self.state.step, &self.output);
        let is_due = |every: u64| step.is_multiple_of(every) || step == self.settings.steps;
        let mut elbo = None;
        // While steps fail, the weights may be ruined, and must not displace what was saved before.
        let is_sound = self.failures == 0 || step == self.settings.steps;
        if let Some(monitor) = self.monitor.as_mut().filter(|_| is_sound && is_due(output.validate_every)) {
            elbo = monitor(step, self.optimizer.averaged()).map_err(TrainError::Monitor)?;
            self.held_out_elbo = elbo;
        }
        let loss = self.loss(output.log_every.max(2) as usize);
        let Some((checkpoints, metrics)) = &mut self.files else { return Ok(()) };
        if is_due(output.log_every) || elbo.is_some() {
            let named = [
                ("loss", Some(loss[0])),
                ("loss_stderr", Some(loss[1])),
                ("held_out_elbo", elbo.map(|elbo| elbo[0])),
                ("held_out_elbo_stderr", elbo.map(|elbo| elbo[1])),
                ("learning_rate", Some(self.settings.rate_at(step))),
                ("gradient_norm", Some(norm)),
            ];
            let by_bin =
                self.state.importance.losses().map(|(log_snr, loss)| (format!("loss_at_lambda/{log_snr:.3}"), loss));
            metrics.write(
                step,
                &named.map(|(name, value)| (name.to_owned(), value)).into_iter().chain(by_bin).collect::<Vec<_>>(),
            )?;
        }
        let is_time = output.checkpoint_minutes > 0.0
            && self.saved_at.elapsed().as_secs_f64() >= 60.0 * output.checkpoint_minutes;
        if is_stopping || is_sound && (is_time || is_due(output.checkpoint_every)) {
            checkpoints.save(&self.state, &self.optimizer.layout, &self.optimizer.slots, output.keep_checkpoints)?;
            (self.saved_at, self.saved_step) = (Instant::now(), step);
        }
        Ok(())
    }
}
