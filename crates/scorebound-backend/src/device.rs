//! Choosing a device at run time.

use std::fmt;

use burn::tensor::Device;

use crate::kernels::simd::InstructionSet;

/// A kind of device, as a user asks for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// CUDA if there is a device, else a real GPU through wgpu, else the CPU.
    Auto,
    /// The tuned CPU path.
    Cpu,
    /// Vulkan, Metal or DirectX, with the `wgpu` feature.
    Wgpu,
    /// NVIDIA GPUs, with the `cuda` feature.
    Cuda,
}

/// A device that exists on this machine.
#[derive(Clone, Debug)]
pub struct ComputeDevice {
    backend: Backend,
    name: String,
    software: bool,
    device: Device,
}

/// Why a backend cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DeviceError {
    /// The backend's cargo feature was off.
    #[error("this build has no {0} backend: build it with `--features {0}`, or use `--backend cpu`")]
    NotBuiltIn(Backend),
    /// The backend found no device.
    #[error("the {0} backend found no device: install {driver}, or use `--backend cpu`", driver = .0.driver())]
    NoDevice(Backend),
    /// CUDA has a device, but no compiler for its kernels.
    #[error(
        "the cuda backend cannot load libnvrtc: install the CUDA toolkit and put its lib folder on the library path, or use another `--backend`"
    )]
    NoCudaCompiler,
}

impl Backend {
    /// Every backend but [`Backend::Auto`], in the order that it prefers them.
    pub const ALL: &[Self] = &[Self::Cuda, Self::Wgpu, Self::Cpu];

    /// The best device of this backend.
    pub fn open(self) -> Result<ComputeDevice, DeviceError> {
        Ok(self.devices()?.swap_remove(0))
    }

    /// All devices of this backend, real hardware first. The list is never empty.
    pub fn devices(self) -> Result<Vec<ComputeDevice>, DeviceError> {
        let mut devices = match self {
            // The CPU path is far faster than a software GPU, so it sorts before one.
            Self::Auto => (Self::ALL.iter()).flat_map(|backend| backend.devices().unwrap_or_default()).collect(),
            Self::Cpu => vec![ComputeDevice::cpu()],
            #[cfg(feature = "wgpu")]
            Self::Wgpu => self.gpus(burn::tensor::DeviceType::Wgpu),
            #[cfg(feature = "cuda")]
            Self::Cuda => {
                let devices = self.gpus(burn::tensor::DeviceType::Cuda);
                if !devices.is_empty() && !has_nvrtc() {
                    return Err(DeviceError::NoCudaCompiler);
                }
                devices
            }
            #[allow(unreachable_patterns)]
            _ => return Err(DeviceError::NotBuiltIn(self)),
        };
        if devices.is_empty() {
            return Err(DeviceError::NoDevice(self));
        }
        devices.sort_by_key(|device: &ComputeDevice| device.software);
        Ok(devices)
    }

    #[cfg(any(feature = "wgpu", feature = "cuda"))]
    fn gpus(self, kind: burn::tensor::DeviceType) -> Vec<ComputeDevice> {
        let describe = |device: Device| {
            let identity = device.identity()?;
            Some(ComputeDevice {
                backend: self,
                name: identity.name,
                software: self == Self::Wgpu && identity.physical.is_none(),
                device,
            })
        };
        let devices = Device::enumerate(kind).into_vec();
        devices.into_iter().filter_map(describe).collect()
    }

    fn driver(self) -> &'static str {
        match self {
            Self::Cuda => "NVIDIA's driver for CUDA 12.8 or later",
            _ => "a Vulkan, Metal or DirectX 12 driver",
        }
    }
}

#[cfg(feature = "cuda")]
#[allow(unsafe_code)]
fn has_nvrtc() -> bool {
    // SAFETY: this loads NVIDIA's compiler library, as the first kernel launch would.
    unsafe { cudarc::nvrtc::sys::is_culib_present() }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::Cpu => "cpu",
            Self::Wgpu => "wgpu",
            Self::Cuda => "cuda",
        })
    }
}

impl ComputeDevice {
    /// The CPU, which every build has.
    pub fn cpu() -> Self {
        Self {
            backend: Backend::Cpu,
            name: format!("CPU ({})", InstructionSet::best().name()),
            software: false,
            device: Device::flex(),
        }
    }

    /// The backend that drives this device; never [`Backend::Auto`].
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// The device's own name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether this is a GPU emulated on the CPU.
    pub fn is_software(&self) -> bool {
        self.software
    }

    /// The device as burn knows it.
    pub fn burn(&self) -> &Device {
        &self.device
    }
}
