//! The kinds of device, and why one may not be usable.

/// A kind of device, as a user asks for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case")]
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

impl Backend {
    fn driver(self) -> &'static str {
        match self {
            Self::Cuda => "NVIDIA's driver for CUDA 12 or later",
            _ => "a Vulkan, Metal or DirectX 12 driver",
        }
    }
}

/// Why a backend cannot be used, or not in full.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DeviceError {
    /// The backend's cargo feature was off.
    #[error("this build has no {0} backend: build it with `--features {0}`, or use ‘backend’ cpu")]
    NotBuiltIn(Backend),
    /// The backend found no device.
    #[error("the {0} backend found no device: install {driver}, or use ‘backend’ cpu", driver = .0.driver())]
    NoDevice(Backend),
    /// `SCOREBOUND_SIMD` names no instruction set of this processor.
    #[error("{0}")]
    InstructionSet(String),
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
    /// The compiler is too new or too old for a card.
    #[error(
        "libnvrtc is from CUDA {}.{}, which cannot compile for a card of compute capability {}.{}: {}",
        compiler[0], compiler[1], capability / 10, capability % 10,
        if *capability < 75 { "`pip install nvidia-cuda-nvrtc-cu12==12.8.*`, or an older 12 if nvidia-smi shows one" }
        else { "install the version that nvidia-smi shows, as in `pip install nvidia-cuda-nvrtc==13.0.*`" }
    )]
    #[non_exhaustive]
    CudaCompilerLacksCard {
        /// NVRTC's major and minor version.
        compiler: [u32; 2],
        /// The card's compute capability, such as 86 for 8.6.
        capability: u32,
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
