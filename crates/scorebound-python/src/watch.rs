//! Running a job without the GIL, while the caller's thread shows its progress, hears Ctrl-C and calls its model.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use scorebound::catalog::as_keywords;
use scorebound::{Error, Event, Progress};

use crate::errors::{raised, refused};

/// How often Python is visited. Another thread that holds the GIL keeps a visit waiting for 5 ms.
const INTERVAL: Duration = Duration::from_millis(50);
/// That of a main thread, which the binary's jobs have.
const STACK: usize = 8 << 20;

/// What has happened since the last visit.
#[derive(Default)]
struct News {
    /// The display's method, and its text.
    lines: Vec<(&'static str, String)>,
    bar: Option<Bar>,
    /// The last held-out figure, in words.
    held_out: String,
}

#[derive(Clone)]
struct Bar {
    done: u64,
    total: Option<u64>,
    detail: String,
}

impl News {
    fn hear(&mut self, event: Event) {
        let start = |total, detail: &str| Some(Bar { done: 0, total, detail: detail.into() });
        match (event, &mut self.bar) {
            (Event::Status(text), _) => self.lines.push(("say", as_keywords(text))),
            (Event::Note(text), _) => self.lines.push(("say", format!("note: {}", as_keywords(text)))),
            (Event::Warning(text), _) => self.lines.push(("warn", as_keywords(text))),
            (Event::Estimating(calls), bar) => *bar = start(calls, "network calls"),
            (Event::Training(steps), bar) => *bar = start(Some(steps), "steps"),
            (Event::Called(rows), Some(bar)) => bar.done += rows,
            (Event::Step { step, loss, .. }, Some(bar)) => {
                bar.done = step;
                bar.detail = format!("steps  loss {loss:.2}{}", self.held_out);
            }
            (Event::HeldOut { elbo, .. }, _) => self.held_out = format!("  held-out ELBO {elbo}"),
            _ => {}
        }
    }
}

/// What the caller's thread is asked by the job's.
pub enum Errand {
    /// A call of a Python model, which may rely on that thread's state.
    Call(Box<dyn FnOnce(Python) + Send>),
    Ended,
}

/// The way to the thread that started a job.
pub struct Line {
    pub sender: Sender<Errand>,
    receiver: Mutex<Receiver<Errand>>,
}

impl Default for Line {
    fn default() -> Self {
        let (sender, receiver) = mpsc::channel();
        Self { sender, receiver: receiver.into() }
    }
}

/// Says that the job has ended, even by a panic.
struct Ending(Sender<Errand>);

impl Drop for Ending {
    fn drop(&mut self) {
        self.0.send(Errand::Ended).ok();
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// All work has a pool of its own, because a forked process would wait for ever on an older pool's threads.
fn pool(threads: Option<usize>) -> PyResult<ThreadPool> {
    ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).stack_size(STACK).build().map_err(refused)
}

/// Short work, which has nothing to show.
pub fn briefly<T: Send, E: Into<Error> + Send>(py: Python, work: impl FnOnce() -> Result<T, E> + Send) -> PyResult<T> {
    let pool = pool(None)?;
    py.detach(|| pool.install(work)).map_err(raised)
}

/// Hears signals, which only the main thread can, and shows what has happened.
fn visit(display: &Bound<PyAny>, news: &Mutex<News>) -> PyResult<()> {
    display.py().check_signals()?;
    let (lines, bar) = {
        let mut news = locked(news);
        (std::mem::take(&mut news.lines), news.bar.clone())
    };
    lines.into_iter().try_for_each(|(method, text)| display.call_method1(method, (text,)).map(drop))?;
    bar.map(|bar| display.call_method1("advance", (bar.done, bar.total, bar.detail))).transpose().map(drop)
}

/// Runs a job on this many threads, or on one for each core. Its Python models call through `line`.
pub fn run<T: Send>(
    display: Bound<PyAny>,
    threads: Option<usize>,
    line: &Line,
    job: impl FnOnce(&Progress) -> Result<T, Error> + Send,
) -> PyResult<T> {
    let (py, pool, news) = (display.py(), pool(threads)?, Arc::<Mutex<News>>::default());
    let (listener, shown) = (news.clone(), display.as_unbound());
    let progress = Progress::new().with_spelling(as_keywords).with_listener(move |event| locked(&listener).hear(event));
    // The first exception of a signal's handler or of the display cancels the job.
    let (mut outcome, mut exception) = (None, None);
    py.detach(|| {
        pool.in_place_scope(|scope| {
            scope.spawn(|_| {
                let _ending = Ending(line.sender.clone());
                outcome = Some(job(&progress));
            });
            let (errands, mut visited_at, mut has_ended) = (locked(&line.receiver), Instant::now(), false);
            while !has_ended {
                match errands.recv_timeout(INTERVAL) {
                    Ok(Errand::Call(call)) => Python::attach(call),
                    Ok(Errand::Ended) => has_ended = true,
                    Err(_) => {}
                }
                if has_ended || visited_at.elapsed() >= INTERVAL {
                    if let Err(raised) = Python::attach(|py| visit(shown.bind(py), &news)) {
                        exception.get_or_insert(raised);
                        progress.cancel();
                    }
                    visited_at = Instant::now();
                }
            }
        });
    });
    display.call_method0("end")?;
    let outcome = outcome.expect("the job has ended");
    let Some(exception) = exception else { return outcome.map_err(raised) };
    if let Err(stopped @ Error::Stopped { .. }) = outcome {
        exception.add_note(py, format!("Training {}.", as_keywords(&stopped.to_string())))?;
    }
    Err(exception)
}
