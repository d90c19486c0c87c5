//! Where scorebound computes: the choice of a device, and the operations of its networks.
//!
//! [`Backend::open`] turns a name into a burn device, or says why there is none. The functions in
//! [`ops`] take ordinary burn tensors, with images channels-last. For `f32` on the CPU they run
//! threaded SIMD kernels with their own backward passes; anywhere else they are composed of burn's
//! stock operations, which are also the reference that the kernels are tested against.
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

mod device;
mod kernels;
pub mod ops;

pub use device::{Backend, ComputeDevice, DeviceError};
