//! The signals that stop a job. An evaluation has saved its samples already, so they end it at once. During training they
//! ask for a checkpoint first, and only a second Ctrl-C does not wait for that.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// SIGUSR1, which `mpirun` and `srun` pass on to their ranks without killing them soon after.
#[cfg(unix)]
const WARNING: Option<i32> = Some(signal_hook::consts::SIGUSR1);
#[cfg(not(unix))]
const WARNING: Option<i32> = None;

pub struct Signals {
    /// For each signal, whether it ends the process at once.
    ends_process: Vec<Arc<AtomicBool>>,
    is_alone: bool,
}

impl Signals {
    /// Has each signal set `cancel`, unless it ends the process. A process `is_alone` if it has no other ranks.
    pub fn register(cancel: &Arc<AtomicBool>, is_alone: bool) -> std::io::Result<Self> {
        let mut all = Vec::new();
        for signal in [SIGINT, SIGTERM].into_iter().chain(hangup()).chain(WARNING) {
            let ends_process = Arc::new(AtomicBool::new(true));
            flag::register_conditional_default(signal, ends_process.clone())?;
            flag::register(signal, cancel.clone())?;
            if signal == SIGINT {
                flag::register(signal, ends_process.clone())?;
            }
            all.push(ends_process);
        }
        Ok(Self { ends_process: all, is_alone })
    }

    /// Sets whether a signal only asks for a checkpoint. With several ranks, that is never switched off again: a signal
    /// may reach one rank after training has stopped, and if that rank died, the launcher would kill the rank that is
    /// still writing the checkpoint.
    pub fn wait_for_checkpoint(&self, waits: bool) {
        if waits || self.is_alone {
            self.ends_process.iter().for_each(|flag| flag.store(!waits, Relaxed));
        }
    }
}

/// SIGHUP, which a closed terminal sends, unless it is ignored: a run under `nohup` must go on.
#[cfg(unix)]
#[allow(unsafe_code, reason = "no safe call tells whether a signal is ignored")]
fn hangup() -> Option<i32> {
    // SAFETY: all zeros is a valid `sigaction`. With a null action, the call only writes the present one into it.
    let present = unsafe {
        let mut present: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut present);
        present
    };
    (present.sa_sigaction != libc::SIG_IGN).then_some(libc::SIGHUP)
}

#[cfg(not(unix))]
fn hangup() -> Option<i32> {
    None
}
