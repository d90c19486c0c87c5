//! The loop: a step, and what is written between steps.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use scorebound_backend::{Awake, DeviceFailure, is_gpu, threads};
use scorebound_data::DataError;
use scorebound_diffusion::Noise;

use crate::checkpoint::{self, Checkpoints, State};
use crate::feed::{Feed, Loaded};
use crate::importance::Importance;
use crate::metrics::Metrics;
use crate::objective::Part;
use crate::observer::Observer;
use crate::optimizer::Optimizer;
use crate::replicas::{Replica, Replicas};
use crate::team::Team;
use crate::training::Monitor;
use crate::validation::Validation;
use crate::{News, Output, RunLock, Settings, TrainError, Trainable, Trained, Training, Weighting, parameters};

/// Steps whose losses make the reported one.
const RECENT: usize = 100;
/// Steps in a row that may be not finite before the run stops.
const MOST_FAILURES: u32 = 5;
const THROUGH_THE_HOST: &str = "The ranks sum their gradients through the host, slowly. With NCCL, and a CUDA card for each rank, the sums stay on the cards.";

impl<N: Trainable> Training<N> {
    /// Trains.
    pub fn run(self) -> Result<Trained<N>, TrainError> {
        self.check()?;
        Session::start(self)?.run()
    }
}

/// The mean loss of some steps.
struct Loss {
    mean: f64,
    stderr: f64,
}

struct Session<N: Trainable> {
    settings: Settings,
    state: State,
    optimizer: Optimizer<N>,
    observer: Observer,
    output: Output,
    replicas: Replicas<N>,
    awake: Awake,
    team: Team,
    feed: Feed,
    /// The next step's samples, which are read while this one computes.
    ahead: Option<Result<Loaded, DataError>>,
    files: Option<(RunLock, Metrics)>,
    monitor: Option<Monitor<N>>,
    validation: Option<Validation<N>>,
    stop: Arc<AtomicBool>,
    saved_at: Instant,
    /// The step of the checkpoint that was last read or written.
    saved_step: u64,
    failures: u32,
    held_out_elbo: Option<[f64; 2]>,
    warnings: Vec<String>,
}

impl<N: Trainable> Session<N> {
    fn start(training: Training<N>) -> Result<Self, TrainError> {
        let fingerprint = training.fingerprint()?;
        let Training {
            network,
            process,
            data,
            transform,
            conditions,
            examples,
            settings,
            output,
            devices,
            ranks,
            folder,
            monitor,
            mut validation,
            stop,
            mut observer,
        } = training;
        let (mut warnings, mut parameters) = (Vec::new(), parameters::list(&network));
        if parameters.iter().all(|parameter| parameter.is_frozen) {
            // To burn, a parameter that was made from a plain tensor looks the same as a frozen one.
            warnings.push("None of the network's parameters is marked for training, so all are trained.".to_owned());
            parameters.iter_mut().for_each(|parameter| parameter.is_frozen = false);
        }
        let mut optimizer = Optimizer::new(network, parameters, devices[0].clone());
        let mut state = State {
            step: 0,
            importance: Importance::new(process),
            losses: Default::default(),
            skipped: 0,
            data: fingerprint,
        };
        let feed = Feed::new(data, transform, settings.clone()).with_conditions(conditions).with_examples(examples);
        let mut files = None;
        if let Some(run) = folder {
            let checkpoints = Checkpoints::of(run.folder().path());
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
            if let Some(validation) = &mut validation {
                warnings.extend(validation.restore(&checkpoints, &optimizer)?);
            }
            checkpoint::prune(run.folder(), state.step, output.keep_checkpoints)?;
            files = Some((run.clone(), Metrics::open(run.folder(), state.step)?));
        }
        let team = Team::new(ranks, &devices[0])?;
        team.follow_first(&mut state, &mut optimizer.slots)?;
        if !team.is_alone() && is_gpu(&devices[0]) && !team.all_reduce.has_nccl() {
            observer(News::Warning(THROUGH_THE_HOST));
        }
        warnings.iter().for_each(|warning| observer(News::Warning(warning)));
        if state.step > 0 {
            observer(News::Resumed(state.step));
        }
        let replicas = Replicas::new(&devices);
        let (saved_at, saved_step) = (Instant::now(), state.step);
        Ok(Self {
            settings,
            state,
            optimizer,
            observer,
            output,
            replicas,
            awake: Awake::default(),
            team,
            feed,
            ahead: None,
            files,
            monitor,
            validation,
            stop,
            saved_at,
            saved_step,
            failures: 0,
            held_out_elbo: None,
            warnings,
        })
    }

    /// Takes the remaining steps.
    fn run(mut self) -> Result<Trained<N>, TrainError> {
        // A run that had finished already gives the same summary again.
        let is_validated = self.validation.is_some() && self.state.step > 0 && self.is_due(self.output.validate_every);
        if is_validated || self.state.step == self.settings.steps {
            self.guarded(Self::validate)?;
        }
        let mut has_stopped_early = false;
        while self.state.step < self.settings.steps {
            has_stopped_early = self.on_any_rank(self.is_past_its_best())?;
            if has_stopped_early {
                break;
            }
            let norm = self.guarded(Self::step)?;
            let news = News::Step { step: self.state.step, loss: self.loss(RECENT).mean };
            (self.observer)(news);
            let is_stopping = self.on_any_rank(self.stop.load(Ordering::Relaxed))?;
            self.guarded(|session| session.record(norm, is_stopping))?;
            if is_stopping {
                break;
            }
        }
        if self.state.skipped > 0 {
            self.warnings.push(format!(
                "{} steps were skipped because their loss or gradient was not finite.",
                self.state.skipped
            ));
        }
        let (Loss { mean: loss, stderr: loss_stderr }, steps) = (self.loss(RECENT), self.state.step);
        self.warnings.extend(self.fall().filter(|_| !has_stopped_early));
        Ok(Trained {
            has_stopped_early,
            best: self.validation.and_then(Validation::into_best),
            network: self.optimizer.averaged(),
            steps,
            loss,
            loss_stderr,
            held_out_elbo: self.held_out_elbo,
            warnings: self.warnings,
        })
    }

    fn on_any_rank(&mut self, holds: bool) -> Result<bool, TrainError> {
        self.guarded(|session| Ok(session.team.ranks.any(holds)?))
    }

    /// Runs `work`, and rescues the run if that or the device fails.
    fn guarded<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, TrainError>) -> Result<T, TrainError> {
        DeviceFailure::catch(|| work(self))
            .unwrap_or_else(|failure| Err(failure.into()))
            .map_err(|error| self.rescue(error))
    }

    /// Tries to save what a failure would lose, and says which checkpoint remains.
    fn rescue(&self, cause: TrainError) -> TrainError {
        let Some((run, _)) = self.files.as_ref().filter(|_| self.failures == 0 && self.state.step > 0) else {
            return cause;
        };
        let save = || {
            checkpoint::save(
                run.folder(),
                &self.state,
                &self.optimizer.layout,
                &self.optimizer.slots,
                self.output.keep_checkpoints,
            )
        };
        let is_saved = self.saved_step == self.state.step || matches!(DeviceFailure::catch(save), Ok(Ok(())));
        match Checkpoints::of(run.folder().path())
            .list()
            .into_iter()
            .find(|(step, _)| *step < self.state.step + u64::from(is_saved))
        {
            Some((step, _)) => TrainError::Interrupted { cause: cause.into(), step },
            None => cause,
        }
    }

    /// This rank's samples.
    fn samples_of(&self, step: u64) -> Range<u64> {
        let (first, own) = ((step - 1) * self.settings.batch_size as u64, self.team.share(self.settings.batch_size));
        first + own.start as u64..first + own.end as u64
    }

    /// One step. Returns the gradient's norm.
    fn step(&mut self) -> Result<f64, TrainError> {
        let (step, size) = (self.state.step + 1, self.settings.batch_size);
        let (noise, weighting) = (Noise::new(self.settings.seed), self.settings.weighting);
        let (samples, next) = (self.samples_of(step), self.samples_of(step + 1));
        let Loaded { clean, conditions } = self.ahead.take().unwrap_or_else(|| self.feed.load(samples.clone()))?;
        let draws = self.state.importance.draw(weighting, noise.uniform("lambda", step, 0), size);
        let weights: Vec<f64> =
            draws.iter().map(|draw| weighting.at(draw.log_snr) * draw.weight / size as f64).collect();

        let own = self.team.share(size);
        let (dim, count) = (clean.len() / own.len(), (self.settings.accumulate * self.replicas.len()).min(own.len()));
        let batch = Part {
            keys: samples.collect(),
            clean,
            log_snr: draws[own.clone()].iter().map(|draw| draw.log_snr).collect(),
            conditions,
            weights: weights[own].iter().map(|weight| weight / dim as f64).collect(),
            noise,
            dropout: self.settings.dropout,
            precision: self.settings.precision,
        };
        let replica = Replica::of(&self.optimizer);
        // Threads are kept awake only if each gets a piece. A spare one would spin through most of the step.
        if replica.pieces(batch.keys.len() / count).is_some_and(|pieces| pieces >= threads()) {
            self.awake.renew();
        }
        let (mut gradient, mut errors) = (None, Vec::new());
        rayon::in_place_scope(|scope| {
            scope.spawn(|_| self.ahead = Some(self.feed.load(next)));
            self.replicas.differentiate(replica, batch.split(count), |round, its_errors| {
                gradient = Some(self.optimizer.accumulate(gradient.take(), round));
                errors.extend(its_errors);
            })
        });

        let gradient = self.team.sum(gradient.expect("a batch has a part"))?;
        let (errors, norm) = self.optimizer.read(errors, &gradient);
        let errors = self.team.join(&errors)?;
        self.state.step = step;
        let loss = errors.iter().zip(&weights).map(|(error, weight)| error * weight).sum::<f64>();
        if (loss + norm).is_finite() {
            self.failures = 0;
            self.optimizer.step(&self.settings, step, gradient, norm);
            draws.iter().zip(errors).for_each(|(draw, error)| self.state.importance.record(draw.log_snr, error));
            self.state.losses.push_front(loss);
            self.state.losses.truncate(RECENT);
            return Ok(norm);
        }
        self.failures += 1;
        self.state.skipped += 1;
        if self.failures < MOST_FAILURES && step < self.settings.steps || self.failures == 1 && step > 1 {
            return Ok(norm);
        }
        let worst = (0..size).max_by(|&a, &b| errors[a].abs().total_cmp(&errors[b].abs())).unwrap_or(0);
        Err(TrainError::NotFinite { count: self.failures, step, log_snr: draws[worst].log_snr })
    }

    /// The mean loss of the last `count` steps, and its standard error.
    fn loss(&self, count: usize) -> Loss {
        let losses = self.state.losses.iter().take(count);
        let count = losses.len() as f64;
        let mean = losses.clone().sum::<f64>() / count;
        Loss { mean, stderr: (losses.map(|loss| (loss - mean).powi(2)).sum::<f64>() / (count * (count - 1.0))).sqrt() }
    }

    fn is_due(&self, every: u64) -> bool {
        self.state.step.is_multiple_of(every) || self.state.step == self.settings.steps
    }

    fn is_past_its_best(&self) -> bool {
        self.validation.as_ref().is_some_and(|validation| validation.has_fallen_for(self.settings.patience))
    }

    /// A warning if the ELBO has fallen, and is what the run trains for.
    fn fall(&self) -> Option<String> {
        self.validation.as_ref().filter(|_| self.settings.weighting == Weighting::Elbo)?.fall()
    }

    /// Calls the monitor and the validation.
    fn validate(&mut self) -> Result<(), TrainError> {
        let (step, had_fallen) = (self.state.step, self.fall().is_some());
        if let Some(monitor) = &mut self.monitor {
            self.held_out_elbo = monitor(step, self.optimizer.averaged()).map_err(TrainError::Monitor)?;
        }
        if let Some(validation) = &mut self.validation {
            let run = self.files.as_ref().map(|(run, _)| run.folder());
            self.held_out_elbo = Some(validation.judge(&self.state, &self.optimizer, run)?);
        }
        if let Some([elbo, stderr]) = self.held_out_elbo {
            (self.observer)(News::HeldOut { step, elbo, stderr });
        }
        // A run that stops by itself needs no advice.
        if let Some(fall) = self.fall().filter(|_| !had_fallen && self.settings.patience == 0) {
            (self.observer)(News::Warning(&fall));
        }
        Ok(())
    }

    /// Validates, and writes metrics and a checkpoint, where they are due.
    fn record(&mut self, norm: f64, is_stopping: bool) -> Result<(), TrainError> {
        let (step, output) = (self.state.step, self.output.clone());
        let mut elbo = None;
        // While steps fail, the weights may be ruined, and must not displace what was saved before.
        let is_sound = self.failures == 0 || step == self.settings.steps;
        if is_sound && self.is_due(output.validate_every) {
            self.validate()?;
            elbo = self.held_out_elbo;
        }
        let is_logged = self.is_due(output.log_every) || elbo.is_some();
        let is_kept = self.is_due(output.checkpoint_every) || self.is_past_its_best();
        let loss = self.loss(output.log_every.max(2) as usize);
        let Some((run, metrics)) = &mut self.files else { return Ok(()) };
        if is_logged {
            let named = [
                ("loss", Some(loss.mean)),
                ("loss_stderr", Some(loss.stderr)),
                ("held_out_elbo", elbo.map(|[mean, _]| mean)),
                ("held_out_elbo_stderr", elbo.map(|[_, stderr]| stderr)),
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
        if is_stopping || is_sound && (is_time || is_kept) {
            checkpoint::save(
                run.folder(),
                &self.state,
                &self.optimizer.layout,
                &self.optimizer.slots,
                output.keep_checkpoints,
            )?;
            self.saved_at = Instant::now();
            self.saved_step = step;
        }
        Ok(())
    }
}
