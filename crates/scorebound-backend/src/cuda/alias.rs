//! Giving a shared library a second name within this process.
//!
//! cudarc opens NVRTC and NCCL by a fixed list of names, which lacks `libnvrtc.so.13` and
//! `libnccl.so.2`, and only on the loader's path. But the loader first looks among the libraries that
//! it holds, by the name that each gives itself, and finds symbols in their dependencies too. So an
//! empty library with the wanted name, which depends on the real one, serves for it.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libloading::Library;

/// Makes `name` open the library at `path` from now on.
#[allow(unsafe_code)]
pub fn install(name: &str, path: &Path) -> Option<()> {
    let mut file = tempfile::NamedTempFile::new().ok()?;
    file.write_all(&empty_library(name, path)).ok()?;
    // SAFETY: this runs the initialisers of one of NVIDIA's libraries, as cudarc would.
    let library = unsafe { Library::new(file.path()) }.ok()?;
    // It stays loaded, and so keeps its inode from being reused, by which the loader also knows it.
    std::mem::forget(library);
    Some(())
}

/// A 64-bit little-endian ELF file with no code: the header, three segments, the dynamic section,
/// the null symbol and the strings.
fn empty_library(name: &str, needed: &Path) -> Vec<u8> {
    const DYNAMIC: u64 = 64 + 3 * 56;
    const SYMBOLS: u64 = DYNAMIC + 7 * 16;
    const STRINGS: u64 = SYMBOLS + 24;
    let strings = [b"\0", name.as_bytes(), b"\0", needed.as_os_str().as_bytes(), b"\0"].concat();
    let machine: u64 = if cfg!(target_arch = "aarch64") { 183 } else { 62 };
    // Each is readable and writable, and lies in memory as it does in the file.
    let segment = |kind: u64, start, len, alignment| [kind | 6 << 32, start, start, start, len, len, alignment];
    let words = [
        // The magic number; a shared object for this machine; where the segments are, and their size and count.
        &[0x0001_0102_464c_457f, 0, 3 | machine << 16 | 1 << 32, 0, 64, 0, 64 << 32 | 56 << 48, 3][..],
        // PT_LOAD, PT_DYNAMIC, and PT_GNU_STACK, without which the stack would become executable.
        &segment(1, 0, STRINGS + strings.len() as u64, 1 << 16),
        &segment(2, DYNAMIC, SYMBOLS - DYNAMIC, 8),
        &segment(0x6474_e551, 0, 0, 16),
        // DT_SONAME, DT_NEEDED, DT_STRTAB, DT_STRSZ, DT_SYMTAB, DT_SYMENT and DT_NULL.
        &[14, 1, 1, name.len() as u64 + 2, 5, STRINGS, 10, strings.len() as u64, 6, SYMBOLS, 11, 24, 0, 0],
        &[0; 3],
    ];
    words.concat().into_iter().flat_map(u64::to_le_bytes).chain(strings).collect()
}

#[test]
#[allow(unsafe_code)]
fn an_alias_has_the_symbols_of_its_library() {
    for (name, library, symbol) in [("libfirst.so", "libm.so.6", "cos"), ("libsecond.so", "libc.so.6", "abs")] {
        // SAFETY: these are the C library's parts, and no symbol is called.
        let is_found = || unsafe { Library::new(name).is_ok_and(|alias| alias.get::<*const ()>(symbol).is_ok()) };
        assert!(!is_found());
        install(name, Path::new(library)).unwrap();
        assert!(is_found());
    }
}
