//! `cubecl-cuda` depends on `cubecl-llvm`, whose build script downloads LLVM, even when its
//! `cuda-cpp` feature sends every kernel to NVRTC. This crate declares the items that
//! `cubecl-cuda` 0.11.3 names, so that it compiles, and none of them does any work.

use cubecl_core::{ir::nvidia::SmArch, prelude::KernelDefinition};
use cubecl_server::{compiler::CompilationError, kernel::BufferIOAttr};

use nvptx::ptx_version::PtxVersion;

#[derive(Clone, Debug)]
pub struct PlironCompiler {
    pub target: LlvmTarget,
}

impl PlironCompiler {
    pub fn lang_tag(&self) -> &'static str {
        "llvm"
    }

    pub fn compile(
        &mut self,
        _kernel: KernelDefinition,
        _options: &PlironOptions,
    ) -> Result<PlironArtifact, CompilationError> {
        unreachable!("scorebound compiles CUDA kernels with NVRTC, never with LLVM")
    }
}

#[derive(Clone, Debug)]
pub enum LlvmTarget {
    Nvptx,
}

#[derive(Default)]
pub struct PlironOptions {
    pub arch: Option<()>,
    pub grid_constants: bool,
    pub ptx_version: Option<PtxVersion>,
    pub sm_arch: Option<SmArch>,
}

#[non_exhaustive]
pub enum PlironArtifact {
    NvptxCode(NvptxModule),
}

#[derive(Debug)]
pub struct NvptxModule {
    pub io: Vec<BufferIOAttr>,
    pub ir: String,
    pub ptx: Vec<std::ffi::c_char>,
    pub shared_memory_size: usize,
}

pub mod nvptx {
    pub mod ptx_version {
        use std::fmt;

        /// Has no values: without LLVM there is no PTX version to choose.
        #[derive(Clone, Copy, Debug)]
        pub enum PtxVersion {}

        impl PtxVersion {
            pub fn for_driver(_driver_version: i32) -> Option<Self> {
                None
            }
        }

        impl fmt::Display for PtxVersion {
            fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
                match *self {}
            }
        }
    }
}

pub mod shared {
    pub mod lowered_features {
        pub enum GpuTarget {
            Nvptx,
        }

        pub fn restrict_features<Properties>(_properties: &mut Properties, _target: GpuTarget) {}
    }
}
