//! System calls on Windows. Files matter here only for reading a copied Linux tree.
#![allow(unsafe_code)]

use std::{borrow::Cow, fs::File, io, os::windows::fs::FileExt, path::Path, time::Duration};

use crate::facts::{Fact, Fault, wddm::WindowsMemory};

pub(crate) fn fault(error: io::Error) -> Fault {
    match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Fault::Missing,
        io::ErrorKind::PermissionDenied => Fault::Denied,
        _ => error.raw_os_error().map_or(Fault::Malformed, Fault::Os),
    }
}

pub(crate) fn open(path: &Path) -> Fact<File> {
    File::open(path).map_err(fault)
}

pub(crate) fn read_at<const N: usize, T>(
    file: &File,
    offset: u64,
    parse: impl FnOnce(&[u8]) -> Fact<T>,
) -> Fact<T> {
    let mut buffer = [0; N];
    let len = file.seek_read(&mut buffer, offset).map_err(fault)?;
    parse(buffer.get(..len).unwrap_or_default())
}

pub(crate) fn exists(path: &Path) -> Fact<()> {
    path.metadata().map(drop).map_err(fault)
}

pub(crate) fn may_use(_: &Path) -> Fact<()> {
    Err(Fault::Missing)
}

pub(crate) fn may_be_fuse(_: &File) -> bool {
    false
}

/// One entry during a walk.
pub(crate) struct Entry<'a>(&'a Path);

pub(crate) fn walk(folder: &Path, mut visit: impl FnMut(Entry<'_>) -> Fact<()>) -> Fact<()> {
    folder.read_dir().map_err(fault)?.try_for_each(|entry| visit(Entry(&entry.map_err(fault)?.path())))
}

impl Entry<'_> {
    pub fn name(&self) -> Cow<'_, str> {
        self.0.file_name().unwrap_or_default().to_string_lossy()
    }

    /// Opens a file inside this entry.
    pub fn open(&self, file: &str) -> Fact<File> {
        open(&self.0.join(file))
    }
}

pub(crate) fn page_size() -> u64 {
    4096
}

/// `MEMORYSTATUSEX`.
#[repr(C)]
#[derive(Default)]
struct MemoryStatus {
    length: u32,
    load: u32,
    total_physical: u64,
    available_physical: u64,
    rest: [u64; 5],
}

#[link(name = "kernel32")]
unsafe extern "system" {
    fn GlobalMemoryStatusEx(status: *mut MemoryStatus) -> i32;
}

pub(crate) fn windows_memory() -> Fact<WindowsMemory> {
    let mut status = MemoryStatus { length: size_of::<MemoryStatus>() as u32, ..Default::default() };
    // SAFETY: `status` has MEMORYSTATUSEX's layout, with its length set.
    if unsafe { GlobalMemoryStatusEx(&mut status) } == 0 {
        return Err(fault(io::Error::last_os_error()));
    }
    Ok(WindowsMemory { total: status.total_physical, available: status.available_physical })
}

pub(crate) fn coarse_clock() -> Option<Duration> {
    None
}

pub(crate) fn coarse_clock_lag() -> Option<Duration> {
    None
}

#[test]
fn memory_status_has_microsofts_layout() {
    use std::mem::offset_of;
    use windows_sys::Win32::System::SystemInformation::MEMORYSTATUSEX;

    assert_eq!(size_of::<MemoryStatus>(), size_of::<MEMORYSTATUSEX>());
    assert_eq!(offset_of!(MemoryStatus, total_physical), offset_of!(MEMORYSTATUSEX, ullTotalPhys));
    assert_eq!(offset_of!(MemoryStatus, available_physical), offset_of!(MEMORYSTATUSEX, ullAvailPhys));
}
