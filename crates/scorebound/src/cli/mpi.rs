//! MPI as the link between ranks.

use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};
use scorebound_backend::Link;

/// The values that are summed at once. Their copy then stays in the cache.
const PIECE: usize = 1 << 20;

/// All ranks, once MPI has been started.
pub struct World;

impl Link for World {
    fn rank(&self) -> usize {
        SimpleCommunicator::world().rank() as usize
    }

    fn count(&self) -> usize {
        SimpleCommunicator::world().size() as usize
    }

    fn gather(&self, bytes: &[u8]) -> Vec<Vec<u8>> {
        let (world, mut lengths) = (SimpleCommunicator::world(), vec![0; self.count()]);
        world.all_gather_into(&i32::try_from(bytes.len()).expect("a message is small"), &mut lengths[..]);
        let starts = Vec::from_iter(lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length))));
        let mut all = vec![0_u8; lengths.iter().sum::<i32>() as usize];
        world.all_gather_varcount_into(bytes, &mut PartitionMut::new(&mut all[..], &lengths[..], &starts[..]));
        starts.iter().zip(lengths).map(|(&start, length)| all[start as usize..][..length as usize].into()).collect()
    }

    fn sum(&self, values: &mut [f32]) {
        for piece in values.chunks_mut(PIECE) {
            let own = piece.to_vec();
            SimpleCommunicator::world().all_reduce_into(&own[..], piece, SystemOperation::sum());
        }
    }
}
