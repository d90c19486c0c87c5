//! A job's progress on standard error.

use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use super::dashboard::Dashboard;
use super::signals::Signals;
use crate::catalog::as_flags;
use crate::{Event, Progress};

/// Where standard error is a log and not a terminal, training writes a line this often.
const LOG_INTERVAL: Duration = Duration::from_secs(60);

struct Terminal {
    bar: ProgressBar,
    logged_at: Instant,
    /// The last held-out figure, in words.
    held_out: String,
    signals: Signals,
    cancel: Arc<AtomicBool>,
    wants_dashboard: bool,
    /// While the dashboard is open, the lines that wait for it to close.
    dashboard: Option<(Dashboard, Vec<String>)>,
}

/// Writes a line to standard error. If that is closed or full, the job goes on.
pub fn say(line: &str) {
    writeln!(std::io::stderr(), "{line}").ok();
}

pub fn progress(wants_dashboard: bool, is_alone: bool) -> std::io::Result<Progress> {
    let (progress, has_terminal) = (Progress::new().with_spelling(as_flags), std::io::stdout().is_terminal());
    if wants_dashboard && !has_terminal {
        say("note: standard output is not a terminal, so there is no dashboard.");
    }
    let terminal = Mutex::new(Terminal {
        bar: ProgressBar::hidden(),
        logged_at: Instant::now(),
        held_out: String::new(),
        signals: Signals::register(&progress.cancel_flag(), is_alone)?,
        cancel: progress.cancel_flag(),
        wants_dashboard: wants_dashboard && has_terminal,
        dashboard: None,
    });
    Ok(progress.with_listener(move |event| terminal.lock().unwrap_or_else(PoisonError::into_inner).show(event)))
}

/// That of a rank which prints nothing, and still stops as the first does.
pub fn silent_progress() -> std::io::Result<Progress> {
    let progress = Progress::new().with_spelling(as_flags);
    let signals = Signals::register(&progress.cancel_flag(), false)?;
    Ok(progress.with_listener(move |event| {
        if let Event::Training(_) = event {
            signals.wait_for_checkpoint(true);
        }
    }))
}

impl Terminal {
    fn show(&mut self, event: Event) {
        if let Some((dashboard, _)) = &mut self.dashboard {
            dashboard.show(event);
            self.cancel.fetch_or(dashboard.is_stopped(), Relaxed);
        }
        match event {
            Event::Status(text) => self.say(&as_flags(text)),
            Event::Note(text) => self.say(&format!("note: {}", as_flags(text))),
            Event::Warning(text) => self.say(&format!("warning: {}", as_flags(text))),
            Event::Estimating(calls @ Some(_)) => self.start(calls, "{wide_bar} {pos}/{len} network calls  {eta} left"),
            Event::Estimating(None) => self.start(None, "{spinner} {pos} network calls in {elapsed}"),
            Event::Called(rows) => self.bar.inc(rows),
            Event::Training(steps) => {
                self.signals.wait_for_checkpoint(true);
                match self.wants_dashboard {
                    true => self.dashboard = Some((Dashboard::open(steps), Vec::new())),
                    false => self.start(Some(steps), "training {wide_bar} {pos}/{len}  loss {msg}  {eta} left"),
                }
            }
            Event::Step { step, loss, .. } => self.step(step, loss),
            Event::HeldOut { step, elbo, .. } => {
                self.held_out = format!("  held-out ELBO {elbo}");
                if self.bar.is_hidden() {
                    self.say(&format!("step {step}{}", self.held_out));
                }
            }
            Event::Ended => {
                self.signals.wait_for_checkpoint(false);
                self.bar.finish_and_clear();
                if let Some((dashboard, lines)) = self.dashboard.take() {
                    drop(dashboard);
                    lines.iter().for_each(|line| say(line));
                }
            }
        }
    }

    fn say(&mut self, line: &str) {
        match &mut self.dashboard {
            Some((_, waiting)) => waiting.push(line.into()),
            None => self.bar.suspend(|| say(line)),
        }
    }

    fn start(&mut self, length: Option<u64>, template: &str) {
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        self.bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style);
        self.logged_at = Instant::now();
        self.held_out.clear();
    }

    fn step(&mut self, step: u64, loss: f64) {
        let is_first = self.bar.position() == 0;
        self.bar.set_message(format!("{loss:.2}{}", self.held_out));
        self.bar.set_position(step);
        if is_first {
            self.bar.reset_eta();
        }
        if let Some(steps) =
            self.bar.length().filter(|_| self.bar.is_hidden() && self.logged_at.elapsed() > LOG_INTERVAL)
        {
            say(&format!("step {step}/{steps}  loss {loss:.2}  {} left", HumanDuration(self.bar.eta())));
            self.logged_at = Instant::now();
        }
    }
}
