//! Where toolkits, conda and pip put CUDA's libraries and headers on Linux.

use std::fs;
use std::path::{Path, PathBuf};

/// What kernels for tensor cores include. CUDA 13 keeps the last under `cccl`.
const HEADERS: [&str; 4] = ["mma.h", "cuda_bf16.h", "crt/mma.h", "nv/target"];

/// Folders whose `lib` and `include` belong together.
#[derive(Debug)]
pub struct Installation(Vec<PathBuf>);

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

impl Installation {
    /// A toolkit, a conda environment or `/usr`.
    pub fn at(prefix: &Path) -> Self {
        Self([prefix.to_owned()].into_iter().chain(entries(&prefix.join("targets"))).collect())
    }

    /// The toolkits in `folder`, such as `cuda` and `cuda-12.8`.
    pub fn toolkits(folder: &Path) -> Vec<Self> {
        entries(folder).iter().filter(|path| name(path).starts_with("cuda")).map(|path| Self::at(path)).collect()
    }

    /// NVIDIA's wheels in a folder of Python packages. Those of CUDA 12 each have their own folder,
    /// and from 13 on they share one.
    pub fn wheels(packages: &Path) -> Vec<Self> {
        let is_shared = |path: &PathBuf| name(path).strip_prefix("cu").is_some_and(|rest| rest.parse::<u32>().is_ok());
        let (shared, apart): (Vec<_>, _) = entries(&packages.join("nvidia")).into_iter().partition(is_shared);
        shared.iter().rev().map(|path| Self::at(path)).chain([Self(apart)]).collect()
    }

    /// The files `lib{stem}.so.*`.
    pub fn libraries(&self, stem: &str) -> Vec<PathBuf> {
        let folders = ["lib64".into(), "lib".into(), format!("lib/{}-linux-gnu", std::env::consts::ARCH)];
        let files = self.0.iter().flat_map(|root| folders.iter().flat_map(|folder| entries(&root.join(folder))));
        files.filter(|path| name(path).starts_with(&format!("lib{stem}.so."))).collect()
    }

    /// The folders that between them hold all headers for this major version of CUDA.
    pub fn headers(&self, major: u32) -> Option<Vec<PathBuf>> {
        let holder = |header: &str| {
            let mut folders = self.0.iter().map(|root| root.join("include"));
            folders.find(|folder| folder.join(header).is_file() || folder.join("cccl").join(header).is_file())
        };
        let mut folders = HEADERS.iter().map(|header| holder(header)).collect::<Option<Vec<_>>>()?;
        folders.dedup();
        let text = fs::read_to_string(folders[0].join("cuda.h")).ok()?;
        let version =
            text.lines().find_map(|line| line.strip_prefix("#define CUDA_VERSION")?.trim().parse::<u32>().ok());
        (version? / 1000 == major).then_some(folders)
    }
}

/// Fills `folder/include` with links to what is in each of `sources`, since CubeCL takes one folder.
pub fn merge(sources: &[PathBuf], folder: &Path) -> std::io::Result<()> {
    let include = folder.join("include");
    fs::create_dir_all(&include)?;
    for path in sources.iter().flat_map(|source| entries(source)) {
        match std::os::unix::fs::symlink(&path, include.join(name(&path))) {
            Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder_of(files: &[&str], version: u32) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for path in files.iter().map(|file| folder.path().join(file)) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("#define CUDA_VERSION {version}\n")).unwrap();
        }
        folder
    }

    #[test]
    fn wheels_of_cuda_12_are_joined() {
        let files = [
            "nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
            "nvidia/cuda_nvrtc/lib/libnvrtc.alt.so.12",
            "nvidia/cuda_nvrtc/lib/libnvrtc-builtins.so.12.8",
            "nvidia/nccl/lib/libnccl.so.2",
            "nvidia/cuda_runtime/include/cuda.h",
            "nvidia/cuda_runtime/include/mma.h",
            "nvidia/cuda_runtime/include/cuda_bf16.h",
            "nvidia/cuda_cccl/include/nv/target",
            "nvidia/cuda_nvcc/include/crt/mma.h",
        ];
        let folder = folder_of(&files, 12080);
        let [found] = &Installation::wheels(folder.path())[..] else { panic!("there is one installation") };
        assert_eq!(found.libraries("nvrtc"), [folder.path().join(files[0])]);
        assert_eq!(found.libraries("nccl"), [folder.path().join(files[3])]);
        assert_eq!(found.headers(13), None);

        let merged = folder.path().join("merged");
        for _ in 0..2 {
            merge(&found.headers(12).unwrap(), &merged).unwrap();
        }
        assert!(HEADERS.iter().all(|header| merged.join("include").join(header).is_file()));
        // PyTorch's own wheels lack this one.
        fs::remove_file(folder.path().join(files[8])).unwrap();
        assert_eq!(found.headers(12), None);
    }

    #[test]
    fn cuda_13_is_found_from_pip_conda_and_a_toolkit() {
        let within = ["cuda.h", "mma.h", "cuda_bf16.h", "crt/mma.h", "cccl/nv/target", "../lib/libnvrtc.so.13"];
        type Find = fn(&Path) -> Vec<Installation>;
        let cases: [(&str, Find); 3] = [
            ("nvidia/cu13", Installation::wheels),
            ("targets/x86_64-linux", |prefix| vec![Installation::at(prefix)]),
            ("cuda-13.0", Installation::toolkits),
        ];
        for (root, find) in cases {
            let files = within.map(|file| format!("{root}/include/{file}"));
            let folder = folder_of(&files.each_ref().map(String::as_str), 13000);
            let (found, root) = (&find(folder.path())[0], folder.path().join(root));
            assert_eq!(found.libraries("nvrtc"), [root.join("lib/libnvrtc.so.13")]);
            assert_eq!(found.headers(13), Some(vec![root.join("include")]));
        }
    }
}
