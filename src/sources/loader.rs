//! Finds the libraries that the process has loaded, and loads others only when told to.
//!
//! Callers never close what they get: ROCm and libdxcore do not survive being unloaded.
#![allow(unsafe_code)]

pub(crate) use platform::*;

#[cfg(target_os = "linux")]
mod platform {
    use std::{
        ffi::{CStr, OsStr, c_int, c_void},
        os::unix::ffi::OsStrExt,
        path::{Path, PathBuf},
    };

    use libloading::{Library, os::unix};

    fn each_object<F: FnMut(&libc::dl_phdr_info) -> bool>(mut visit: F) {
        unsafe extern "C" fn callback<F: FnMut(&libc::dl_phdr_info) -> bool>(
            info: *mut libc::dl_phdr_info,
            _: usize,
            visit: *mut c_void,
        ) -> c_int {
            // SAFETY: the loader passes a valid `info`, and `visit` is the closure below.
            c_int::from(!unsafe { (*visit.cast::<F>())(&*info) })
        }
        // SAFETY: the callback gets the closure that it expects, which outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(callback::<F>), (&raw mut visit).cast()) };
    }

    /// A count that rises whenever the process loads a library.
    #[inline]
    pub(crate) fn loads() -> u64 {
        let mut loads = 0;
        each_object(|info| {
            loads = info.dlpi_adds;
            false
        });
        loads
    }

    /// The loaded libraries whose file name starts with `stem` and then `.` or, in a wheel, `-`.
    pub(crate) fn loaded_paths(stem: &str) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        each_object(|info| {
            if !info.dlpi_name.is_null() {
                // SAFETY: a non-null name is NUL-terminated, and lives while the loader calls us.
                let path = unsafe { CStr::from_ptr(info.dlpi_name) }.to_bytes();
                let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
                if matches!(name.strip_prefix(stem.as_bytes()), Some([b'.' | b'-', ..])) {
                    paths.push(OsStr::from_bytes(path).into());
                }
            }
            true
        });
        paths
    }

    pub(crate) fn open_loaded(path: &Path) -> Option<Library> {
        // SAFETY: RTLD_NOLOAD loads nothing, so no initialiser runs.
        unsafe { unix::Library::open(Some(path), libc::RTLD_NOLOAD | libc::RTLD_LAZY) }
            .ok()
            .map(Library::from)
    }

    pub(crate) fn loaded_hip() -> Option<Library> {
        loaded_paths("libamdhip64").iter().find_map(|path| open_loaded(path))
    }

    pub(crate) const HIP_NAMES: [&str; 4] =
        ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"];

    /// An empty path is the dynamic loader's own search.
    pub(crate) fn hip_folders() -> Vec<PathBuf> {
        let under = |variable: &str| std::env::var_os(variable).map(|root| PathBuf::from(root).join("lib"));
        let folders =
            [under("ROCM_PATH"), Some(PathBuf::new()), under("CONDA_PREFIX"), Some("/opt/rocm/lib".into())];
        folders.into_iter().flatten().collect()
    }

    pub(crate) fn load_d3dkmt() -> Result<Library, String> {
        super::load(Path::new("libdxcore.so"))
            .or_else(|first| super::load(Path::new("/usr/lib/wsl/lib/libdxcore.so")).map_err(|_| first))
    }
}

#[cfg(windows)]
mod platform {
    use std::path::{Path, PathBuf};

    use libloading::{Library, os::windows};

    pub(crate) fn loads() -> u64 {
        0
    }

    /// Windows has no HSA library to look for.
    pub(crate) fn loaded_paths(_: &str) -> Vec<PathBuf> {
        Vec::new()
    }

    pub(crate) fn open_loaded(name: &Path) -> Option<Library> {
        windows::Library::open_already_loaded(name).ok().map(Library::from)
    }

    pub(crate) fn loaded_hip() -> Option<Library> {
        HIP_NAMES.iter().find_map(|name| open_loaded(Path::new(name)))
    }

    pub(crate) const HIP_NAMES: [&str; 3] = ["amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll"];

    /// An empty path is the system's own search.
    pub(crate) fn hip_folders() -> Vec<PathBuf> {
        let installed = std::env::var_os("HIP_PATH").map(|root| PathBuf::from(root).join("bin"));
        installed.into_iter().chain([PathBuf::new()]).collect()
    }

    pub(crate) fn load_d3dkmt() -> Result<Library, String> {
        // SAFETY: this is the system's own gdi32, and no other folder is searched.
        let library =
            unsafe { windows::Library::load_with_flags("gdi32.dll", windows::LOAD_LIBRARY_SEARCH_SYSTEM32) };
        library.map(Library::from).map_err(|error| format!("gdi32.dll: {error}"))
    }
}

pub(crate) fn load(path: &std::path::Path) -> Result<libloading::Library, String> {
    // SAFETY: only the vendors' own libraries are named, and their initialisers start nothing.
    unsafe { libloading::Library::new(path) }.map_err(|error| error.to_string())
}

/// The address of a symbol in the loaded copy of HIP, which then stays loaded.
pub fn hip_symbol(name: &std::ffi::CStr) -> Option<std::ptr::NonNull<std::ffi::c_void>> {
    let library = std::mem::ManuallyDrop::new(loaded_hip()?);
    // SAFETY: the symbol is only taken as an address.
    std::ptr::NonNull::new(*unsafe { library.get(name.to_bytes_with_nul()) }.ok()?)
}

/// A function that a library may lack.
pub(crate) fn function<F: Copy>(slot: &Result<F, libloading::Error>, name: &str) -> Result<F, String> {
    slot.as_ref().copied().map_err(|_| format!("the library has no symbol {name}"))
}

/// The text of a buffer that a foreign call filled, unless it is empty.
pub(crate) fn c_text(buffer: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(buffer.split(|&byte| byte == 0).next()?);
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}
