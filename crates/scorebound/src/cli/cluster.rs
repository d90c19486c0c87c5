//! Finding out that the program was started as several ranks, and joining them through MPI.

use std::env;

use scorebound_backend::Ranks;

use crate::error::{Result, refusal};

/// The number of ranks, as Open MPI, MPICH and Slurm's `srun` give it.
const COUNTS: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];
const APART: &str = "To run them as separate jobs, set SCOREBOUND_RANKS=off";

/// This process among those that were started with it.
#[derive(Default)]
pub struct Cluster {
    pub ranks: Ranks,
    /// Its number among the ranks on its machine, and how many those are.
    pub on_machine: Option<(usize, usize)>,
    /// Ends MPI. It is not called after a panic, when the other ranks would not follow.
    finalise: Option<Box<dyn FnOnce()>>,
}

impl Cluster {
    /// Joins the other ranks, if there are any.
    pub fn join() -> Result<Self> {
        let is_apart = env::var_os("SCOREBOUND_RANKS").is_some_and(|value| value == "off");
        match COUNTS.iter().find_map(|name| env::var(name).ok()?.parse().ok()) {
            Some(count @ 2..) if !is_apart => Self::of(count),
            _ => Ok(Self::default()),
        }
    }

    #[cfg(not(feature = "mpi"))]
    fn of(count: usize) -> Result<Self> {
        Err(refusal(format!(
            "it was started as {count} ranks, and this build has no MPI: build it with `--features mpi`. {APART}"
        )))
    }

    #[cfg(feature = "mpi")]
    fn of(count: usize) -> Result<Self> {
        use mpi::traits::Communicator;

        // Only this thread calls MPI.
        let started = mpi::initialize_with_threading(mpi::Threading::Funneled);
        let universe = std::mem::ManuallyDrop::new(started.ok_or_else(|| refusal("MPI was started already"))?.0);
        let world = universe.world();
        if world.size() as usize != count {
            return Err(refusal(format!(
                "it was started as {count} ranks, and MPI joins only {}: use the mpirun of the MPI that it was built with, or `srun --mpi=pmix`. {APART}",
                world.size()
            )));
        }
        let machine = world.split_shared(0);
        Ok(Self {
            ranks: Ranks::new(super::mpi::World),
            on_machine: Some((machine.rank() as usize, machine.size() as usize)),
            finalise: Some(Box::new(move || {
                // A launcher kills all ranks once one has left, so none leaves before the first has printed.
                mpi::traits::CommunicatorCollectives::barrier(&world);
                drop(std::mem::ManuallyDrop::into_inner(universe));
            })),
        })
    }

    /// Refuses ranks that differ in this, which is `what`.
    pub fn check_same(&self, what: &str, own: &str) -> Result<()> {
        let all = self.ranks.exchange(own.as_bytes())?;
        let Some(rank) = all.iter().position(|other| *other != all[0]) else { return Ok(()) };
        let [first, other] = [0, rank].map(|rank| String::from_utf8_lossy(&all[rank]));
        Err(refusal(format!(
            "the ranks differ in {what}: rank 0 has `{first}`, and rank {rank} has `{other}`. {APART}"
        )))
    }

    /// The threads of this rank, if it must share its machine's cores because the launcher gave it none of its own.
    pub fn threads(&self) -> Option<usize> {
        let (mut system, (_, ranks)) = (sysinfo::System::new(), self.on_machine?);
        system.refresh_cpu_list(sysinfo::CpuRefreshKind::nothing());
        let cores = std::thread::available_parallelism().ok()?.get();
        (cores == system.cpus().len()).then_some((cores / ranks).max(1))
    }

    pub fn leave(self) {
        self.finalise.into_iter().for_each(|finalise| finalise());
    }
}
