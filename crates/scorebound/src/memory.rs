//! Refusing work that cannot fit in the host's memory. A GPU reports its own lack.

use scorebound_backend::{ComputeDevice, is_gpu};
use scorebound_nets::Footprint;
use scorebound_train::Settings;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::error::{Result, refusal};

const F32: f64 = 4.0;
const F64: f64 = 8.0;
/// A sample's row of results, as it is kept and summarised.
const ROW: f64 = 128.0;

/// The least bytes that some part of a job holds, and what makes them fewer.
pub struct Need(f64, &'static str);

impl Need {
    /// The results of this many samples, and `values` of each.
    pub fn rows(count: u64, values: usize, remedy: &'static str) -> Self {
        Self(count as f64 * (ROW + F64 * values as f64), remedy)
    }

    /// A solver's batch, with a gradient through the network, if that is known and on the CPU.
    pub fn batch(size: usize, dim: usize, steps: usize, network: Option<Footprint>) -> [Self; 2] {
        let each = 4.0 * F64 * dim as f64 + network.map_or(0.0, |network| F32 * network.activations as f64);
        [
            Self(size as f64 * each, "lower ‘batch_size’, which changes no result"),
            Self(size as f64 * F64 * steps as f64, "lower ‘steps’, or ‘batch_size’"),
        ]
    }

    /// A step of training, on one of these many ranks. The optimizer holds four copies of the weights and the gradient a fifth.
    pub fn training(
        settings: &Settings,
        ranks: usize,
        dim: usize,
        network: Footprint,
        devices: &[ComputeDevice],
    ) -> [Self; 3] {
        let (batch, on_host) = ((settings.batch_size / ranks) as f64, f64::from(!is_gpu(devices[0].burn())));
        let part = batch / settings.accumulate.max(1) as f64;
        [
            Self(
                F32 * network.parameters as f64 * (1.0 + 5.0 * on_host),
                "choose a smaller network: lower `channels` or `width` under [network]",
            ),
            Self(
                F32 * network.activations as f64 * part * on_host,
                "raise ‘accumulate’, which changes no result, or lower ‘batch_size’ or ‘image_size’",
            ),
            Self(3.0 * F64 * dim as f64 * batch, "lower ‘batch_size’"),
        ]
    }
}

/// The bytes that this process may use: those of the machine, of its container, or of its own cgroup, such as a Slurm job's.
fn limit() -> u64 {
    let (mut system, process) = (System::new(), sysinfo::get_current_pid().ok());
    system.refresh_memory();
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(process.as_slice()),
        false,
        ProcessRefreshKind::nothing(),
    );
    let groups = process.and_then(|id| system.process(id)?.cgroup_limits()).into_iter().chain(system.cgroup_limits());
    groups.map(|limits| limits.total_memory).fold(system.total_memory(), u64::min) + system.total_swap()
}

/// Refuses needs that together pass that limit.
pub fn check(needs: impl IntoIterator<Item = Need>) -> Result<()> {
    let limit = limit();
    let needs: Vec<Need> = needs.into_iter().collect();
    let total: f64 = needs.iter().map(|need| need.0).sum();
    match needs.iter().max_by(|a, b| a.0.total_cmp(&b.0)).filter(|_| limit > 0 && total > limit as f64) {
        Some(Need(_, remedy)) => Err(refusal(format!(
            "this needs at least {:.1} GB of memory, and there are {:.1}: {remedy}",
            total / 1e9,
            limit as f64 / 1e9
        ))),
        None => Ok(()),
    }
}
