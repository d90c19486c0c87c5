//! What must happen once, before the first CUDA device is used.

use std::sync::LazyLock;

use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig, cache::CacheConfig, streaming::StreamPolicy};
use cudarc::driver::{DriverError, result, sys};

use crate::{Backend, DeviceError};

/// The first drivers for CUDA 12. Older ones lack functions that CubeCL calls.
const OLDEST_DRIVER: [u32; 2] = [12, 0];

struct Setup {
    names: Vec<String>,
    has_headers: bool,
    has_nccl: bool,
}

static SETUP: LazyLock<Result<Setup, DeviceError>> = LazyLock::new(|| {
    let Cards { names, capabilities, driver } = ask_driver()?;
    let has_headers = toolkit::load_compiler(driver, &capabilities)?;
    // CubeCL looks for NCCL as it opens a device.
    let has_nccl = names.len() > 1 && load_nccl();
    configure_cubecl();
    Ok(Setup { names, has_headers, has_nccl })
});

/// Whether NCCL is installed. It is loaded on the first call.
pub fn load_nccl() -> bool {
    static IS_LOADED: LazyLock<bool> = LazyLock::new(toolkit::load_nccl);
    *IS_LOADED
}

/// The name of each card, once all is ready for them.
pub fn names() -> Result<&'static [String], DeviceError> {
    SETUP.as_ref().map(|setup| &setup.names[..]).map_err(Clone::clone)
}

pub fn has_headers() -> bool {
    SETUP.as_ref().is_ok_and(|setup| setup.has_headers)
}

pub fn has_nccl() -> bool {
    SETUP.as_ref().is_ok_and(|setup| setup.has_nccl)
}

/// What is missing for the cards that are there.
pub fn shortcomings() -> Vec<DeviceError> {
    match &*SETUP {
        Err(DeviceError::NoDevice(_)) => Vec::new(),
        Err(error) => vec![error.clone()],
        Ok(Setup { names, has_headers, has_nccl }) => {
            let headers = (!has_headers).then_some(DeviceError::NoCudaHeaders);
            headers.into_iter().chain((names.len() > 1 && !has_nccl).then_some(DeviceError::NoNccl)).collect()
        }
    }
}

/// What the driver says of itself and its cards.
struct Cards {
    names: Vec<String>,
    /// Each card's compute capability, such as 86 for 8.6.
    capabilities: Vec<u32>,
    /// The driver's version of CUDA.
    driver: [u32; 2],
}

/// No context is made, so cards that go unused lose no memory.
#[allow(unsafe_code)]
fn ask_driver() -> Result<Cards, DeviceError> {
    let absent = || DeviceError::NoDevice(Backend::Cuda);
    let failed = |DriverError(code)| match code {
        sys::CUresult::CUDA_ERROR_NO_DEVICE | sys::CUresult::CUDA_ERROR_STUB_LIBRARY => absent(),
        _ => DeviceError::CudaDriver(format!("{code:?}")),
    };
    // SAFETY: this loads NVIDIA's driver library, as any other call would.
    if !unsafe { sys::is_culib_present() } {
        return Err(absent());
    }
    result::init().map_err(failed)?;
    let mut version = 0;
    // SAFETY: the call writes one integer.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result().map_err(failed)?;
    let version @ [major, minor] = [version as u32 / 1000, version as u32 % 1000 / 10];
    if version < OLDEST_DRIVER {
        return Err(DeviceError::CudaDriver(format!("it is for CUDA {major}.{minor}")));
    }
    let name = |index| result::device::get_name(result::device::get(index)?);
    let names: Vec<String> =
        result::device::get_count().and_then(|count| (0..count).map(name).collect()).map_err(failed)?;
    let capability = |index: usize| {
        use sys::CUdevice_attribute::*;
        let card = result::device::get(index as i32)?;
        // SAFETY: the driver has just named this card.
        let ask = |attribute| unsafe { result::device::get_attribute(card, attribute) };
        let major = ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        Ok((10 * major + ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?) as u32)
    };
    let capabilities = (0..names.len()).map(capability).collect::<Result<_, _>>().map_err(failed)?;
    if names.is_empty() { Err(absent()) } else { Ok(Cards { names, capabilities, driver: version }) }
}

/// Keeps compiled kernels on disk, unless the program has configured CubeCL itself.
fn configure_cubecl() {
    let mut config = CubeClRuntimeConfig::from_current_dir().override_from_env();
    config.compilation.cache = true;
    // With a stream for each thread, every use of another thread's tensor is fenced.
    config.streaming.policy = StreamPolicy::Single;
    if matches!(config.environment.path, CacheConfig::Target) {
        config.environment.path = CacheConfig::Global;
    }
    CubeClRuntimeConfig::try_set(config);
}

#[cfg(target_os = "linux")]
use super::toolkit;

/// Elsewhere the libraries are where cudarc looks for them, and the headers where CubeCL does.
#[cfg(not(target_os = "linux"))]
#[allow(unsafe_code)]
mod toolkit {
    pub fn load_compiler(_: [u32; 2], _: &[u32]) -> Result<bool, crate::DeviceError> {
        // SAFETY: this loads NVIDIA's compiler library, as the first launch would.
        let is_present = unsafe { cudarc::nvrtc::sys::is_culib_present() };
        let has_headers = cubecl_cuda::install::cuda_path().is_some_and(|root| root.join("include/mma.h").is_file());
        if is_present { Ok(has_headers) } else { Err(crate::DeviceError::NoCudaCompiler) }
    }

    pub fn load_nccl() -> bool {
        false
    }
}
