//! Where scorebound computes: the choice of a device, and the operations of its networks.
//!
//! [`Backend::open`] turns a name into a burn device, or says why there is none. The functions in
//! [`ops`] take ordinary burn tensors, with images channels-last. For `f32` they run this
//! crate's kernels, with their own backward passes: threaded SIMD on the CPU, and CubeCL on a GPU.
//! For other types they are composed of burn's stock operations, which are also the reference that
//! the kernels are tested against.
//!
//! ```
//! use burn::Tensor;
//! use scorebound_backend::{Backend, ops};
//!
//! let device = Backend::Cpu.open()?;
//! let image = Tensor::<4>::ones([1, 4, 4, 3], device.burn());
//! assert_eq!(ops::upsample(image).dims(), [1, 8, 8, 3]);
//! # Ok::<(), scorebound_backend::DeviceError>(())
//! ```

mod all_reduce;
#[cfg(any(feature = "cuda", test))]
mod cuda;
mod device;
mod failure;
#[cfg(feature = "gpu")]
mod gpu;
mod kernels;
mod kind;
pub mod ops;
mod pieces;
mod ranks;

pub use all_reduce::AllReduce;
pub use device::{ComputeDevice, is_gpu};
pub use failure::{DeviceFailure, read};
pub use kernels::threads::Awake;
pub use kind::{Backend, DeviceError};
pub use pieces::{cut_for_threads, share_out, threads, with_simd};
pub use ranks::{Link, RankFailure, Ranks};
