//! Finding NVIDIA's driver, compiler, headers and NCCL, and making CubeCL use them.

#[cfg(all(feature = "cuda", target_os = "linux"))]
mod alias;
#[cfg(feature = "cuda")]
mod nccl;
#[cfg(target_os = "linux")]
#[cfg_attr(not(feature = "cuda"), allow(dead_code, reason = "it is tested in every build"))]
mod search;
#[cfg(feature = "cuda")]
mod setup;
#[cfg(all(feature = "cuda", target_os = "linux"))]
mod toolkit;

#[cfg(feature = "cuda")]
pub use nccl::Nccl;
#[cfg(feature = "cuda")]
pub use setup::{has_headers, has_nccl, names, shortcomings};
