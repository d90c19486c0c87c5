//! Choosing a device at run time.

use burn::tensor::Device;

use crate::kernels::simd::InstructionSet;
use crate::{Backend, DeviceError};

/// A device that exists on this machine.
#[derive(Clone, Debug)]
pub struct ComputeDevice {
    backend: Backend,
    name: String,
    software: bool,
    device: Device,
}

impl Backend {
    /// Every backend but [`Backend::Auto`], in the order that it prefers them.
    pub const ALL: &[Self] = &[Self::Cuda, Self::Wgpu, Self::Cpu];

    /// The best device of this backend.
    pub fn open(self) -> Result<ComputeDevice, DeviceError> {
        InstructionSet::chosen().map_err(DeviceError::InstructionSet)?;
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
        InstructionSet::chosen().map_err(DeviceError::InstructionSet)?;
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
}

/// Whether `device` is anything but the CPU, and so gains from large batches.
pub fn is_gpu(device: &Device) -> bool {
    !matches!(device.clone().without_autodiff().as_dispatch(), burn::backend::DispatchDevice::Flex(_))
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
