//! Choosing among the copies of NVRTC, NCCL and the headers on a Linux machine.

use std::env;
use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use cubecl::config::cache::CacheConfig;
use libloading::Library;

use super::alias;
use super::search::{self, Installation};
use crate::DeviceError;

/// In the order of preference. Python is asked for its packages only if the others will not do.
fn installations() -> impl Iterator<Item = &'static Installation> {
    static SYSTEM: LazyLock<Vec<Installation>> = LazyLock::new(|| {
        let named = ["CUDA_PATH", "CUDA_HOME", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
        let toolkits = ["/usr/local", "/opt"].into_iter().flat_map(|folder| Installation::toolkits(folder.as_ref()));
        let named = named.map(|prefix| Installation::at(prefix.as_ref()));
        named.chain(toolkits).chain([Installation::at("/usr".as_ref())]).collect()
    });
    static WHEELS: LazyLock<Vec<Installation>> = LazyLock::new(|| {
        let listing = Command::new("python3").args(["-c", "import sys; print(*sys.path[1:], sep='\\n')"]).output();
        let listing = listing.map(|output| output.stdout).unwrap_or_default();
        String::from_utf8_lossy(&listing).lines().flat_map(|folder| Installation::wheels(folder.as_ref())).collect()
    });
    [&SYSTEM, &WHEELS].into_iter().flat_map(|installations| installations.iter())
}

/// The copies of a library: by these names on the loader's path, and then in each installation.
fn copies(stem: &'static str, versions: &'static [u32]) -> impl Iterator<Item = PathBuf> {
    let by_name = versions.iter().map(move |version| format!("lib{stem}.so.{version}").into());
    by_name.chain(installations().flat_map(move |installation| installation.libraries(stem)))
}

/// The version of the NVRTC at `path`, and the compute capabilities that it compiles for.
#[allow(unsafe_code)]
fn ask_compiler(path: &Path) -> Option<([u32; 2], Vec<u32>)> {
    let (mut major, mut minor, mut count) = (0, 0, 0);
    // SAFETY: this is NVIDIA's library, and these functions have had these signatures since CUDA 11.2. The last writes as
    // many integers as the one before it says.
    unsafe {
        let library = Library::new(path).ok()?;
        let version = library.get::<unsafe extern "C" fn(&mut c_int, &mut c_int) -> c_int>("nvrtcVersion").ok()?;
        let ask = |name: &str, answer: *mut c_int| {
            (library.get::<unsafe extern "C" fn(*mut c_int) -> c_int>(name).ok()?(answer) == 0).then_some(())
        };
        ask("nvrtcGetNumSupportedArchs", &mut count)?;
        let mut supported = vec![0_u32; count as usize];
        ask("nvrtcGetSupportedArchs", supported.as_mut_ptr().cast())?;
        (version(&mut major, &mut minor) == 0).then_some(([major as u32, minor as u32], supported))
    }
}

/// Loads an NVRTC that compiles for cards of these compute capabilities, and whose output this version of the driver can
/// run. Points CubeCL to its headers, and returns whether there are any.
#[allow(unsafe_code)]
pub fn load_compiler(driver: [u32; 2], capabilities: &[u32]) -> Result<bool, DeviceError> {
    let mut error = DeviceError::NoCudaCompiler;
    for (path, (compiler, supported)) in
        copies("nvrtc", &[13, 12]).filter_map(|path| Some((path.clone(), ask_compiler(&path)?)))
    {
        if compiler > driver {
            error = DeviceError::CudaCompilerTooNew { compiler, driver };
        } else if let Some(&capability) = capabilities.iter().find(|capability| !supported.contains(capability)) {
            error = DeviceError::CudaCompilerLacksCard { compiler, capability };
        } else if compiler[0] >= 12 && alias::install("libnvrtc.so", &path).is_some() {
            // NVRTC opens this by name, which fails in a folder that is not on the loader's path.
            let builtins = format!("libnvrtc-builtins.so.{}.{}", compiler[0], compiler[1]);
            // SAFETY: it is NVIDIA's library, beside the one that is loaded.
            std::mem::forget(unsafe { Library::new(path.with_file_name(builtins)) });
            let root = installations().find_map(|installation| header_root(&installation.headers(compiler[0])?));
            // SAFETY: CubeCL takes the folder from nowhere else, and panics without one. Rust's own
            // readers lock the environment. C code could race with this, so it runs once, before any
            // device has started its threads.
            unsafe { env::set_var("CUDA_PATH", root.as_deref().unwrap_or("/usr".as_ref())) };
            return Ok(root.is_some());
        }
    }
    Err(error)
}

/// A folder whose `include` has all that these have.
fn header_root(folders: &[PathBuf]) -> Option<PathBuf> {
    if let [only] = folders {
        return only.parent().map(Path::to_owned);
    }
    let mut hasher = DefaultHasher::new();
    folders.hash(&mut hasher);
    let root = CacheConfig::Global.root().join(format!("cuda-headers-{:016x}", hasher.finish()));
    search::merge(folders, &root).ok().map(|()| root)
}

pub fn load_nccl() -> bool {
    copies("nccl", &[2]).any(|path| alias::install("libnccl.so", &path).is_some())
}
