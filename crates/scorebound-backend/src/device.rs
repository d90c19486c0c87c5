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

/// Why a backend cannot be used, or not in full.
#[derive(Clone, Debug, thiserror::Error)]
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
        "an NVIDIA card is there, but not libnvrtc, which compiles its kernels: `pip install nvidia-cuda-nvrtc-cu12==12.8.*` \
         (or the version that nvidia-smi shows), `conda install -c conda-forge cuda-nvrtc`, or set CUDA_PATH to a CUDA toolkit"
    )]
    NoCudaCompiler,
    /// The driver cannot run what the compiler makes.
    #[error(
        "libnvrtc is from CUDA {}.{}, and NVIDIA's driver runs only code for {major}.{minor} or older: update the driver, or \
         `pip install nvidia-cuda-nvrtc{}=={major}.{minor}.*`",
        compiler[0], compiler[1], if driver[0] == 12 { "-cu12" } else { "" }, major = driver[0], minor = driver[1]
    )]
    #[non_exhaustive]
    CudaCompilerTooNew {
        /// NVRTC's major and minor version.
        compiler: [u32; 2],
        /// The driver's.
        driver: [u32; 2],
    },
    /// NVIDIA's driver is installed, and does not work.
    #[error("NVIDIA's driver cannot be used ({0}): see whether nvidia-smi runs, and shows CUDA 12 or later")]
    CudaDriver(String),
    /// Only `f32` runs natively.
    #[error(
        "CUDA's headers are missing, which tf32 and bf16 need: for CUDA 12 `pip install nvidia-cuda-{{runtime,nvcc,cccl}}-cu12`, \
         for 13 `pip install nvidia-cuda-{{runtime,crt,cccl}}`, in libnvrtc's version; or set CUDA_PATH to a CUDA toolkit"
    )]
    NoCudaHeaders,
    /// Several cards can exchange tensors only through the host.
    #[error(
        "NCCL is missing, so training on several cards copies through the host, slowly: `pip install nvidia-nccl-cu12` \
         (or -cu13), or `conda install -c conda-forge nccl`"
    )]
    NoNccl,
}

impl Backend {
    /// Every backend but [`Backend::Auto`], in the order that it prefers them.
    pub const ALL: &[Self] = &[Self::Cuda, Self::Wgpu, Self::Cpu];

    /// The best device of this backend.
    pub fn open(self) -> Result<ComputeDevice, DeviceError> {
        if self != Self::Auto {
            return Ok(self.devices()?.swap_remove(0));
        }
        let mut best = Self::ALL.iter().filter_map(|backend| backend.open().ok());
        Ok(best.find(|device| !device.software).unwrap_or_else(ComputeDevice::cpu))
    }

    /// What this machine lacks to use its NVIDIA cards in full, if it has any. Where [`Backend::Cuda`]
    /// does not open, this is why [`Backend::Auto`] passes over them.
    pub fn shortcomings() -> Vec<DeviceError> {
        #[cfg(feature = "cuda")]
        return crate::cuda::shortcomings();
        #[cfg(not(feature = "cuda"))]
        Vec::from_iter(std::path::Path::new("/dev/nvidiactl").exists().then_some(DeviceError::NotBuiltIn(Self::Cuda)))
    }

    /// All devices of this backend, real hardware first. The list is never empty.
    pub fn devices(self) -> Result<Vec<ComputeDevice>, DeviceError> {
        let mut devices = match self {
            // The CPU path is far faster than a software GPU, so it sorts before one.
            Self::Auto => (Self::ALL.iter()).flat_map(|backend| backend.devices().unwrap_or_default()).collect(),
            Self::Cpu => vec![ComputeDevice::cpu()],
            #[cfg(feature = "wgpu")]
            Self::Wgpu => Self::adapters(),
            #[cfg(feature = "cuda")]
            Self::Cuda => {
                let card = |(index, name): (usize, &String)| ComputeDevice {
                    backend: self,
                    name: name.clone(),
                    software: false,
                    device: Device::cuda(index),
                };
                crate::cuda::names()?.iter().enumerate().map(card).collect()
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

    #[cfg(feature = "wgpu")]
    fn adapters() -> Vec<ComputeDevice> {
        let describe = |device: Device| {
            let identity = device.identity()?;
            Some(ComputeDevice {
                backend: Self::Wgpu,
                name: identity.name,
                software: identity.physical.is_none(),
                device,
            })
        };
        let devices = Device::enumerate(burn::tensor::DeviceType::Wgpu).into_vec();
        devices.into_iter().filter_map(describe).collect()
    }

    fn driver(self) -> &'static str {
        match self {
            Self::Cuda => "NVIDIA's driver for CUDA 12 or later",
            _ => "a Vulkan, Metal or DirectX 12 driver",
        }
    }
}

/// Whether `device` is anything but the CPU, and so gains from large batches.
pub fn is_gpu(device: &Device) -> bool {
    !matches!(device.clone().without_autodiff().as_dispatch(), burn::backend::DispatchDevice::Flex(_))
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
