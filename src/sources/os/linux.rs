//! System calls on Linux.
#![allow(unsafe_code)]

use std::{
    borrow::Cow,
    ffi::CStr,
    fs::File,
    io::{self, Write},
    mem::MaybeUninit,
    os::{
        fd::{AsRawFd, FromRawFd, RawFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
    time::Duration,
};

use crate::facts::{Fact, Fault, wddm::WindowsMemory};

pub(crate) fn fault(error: io::Error) -> Fault {
    match error.raw_os_error() {
        Some(libc::ENOENT | libc::ENOTDIR | libc::ESRCH) => Fault::Missing,
        Some(libc::EACCES) => Fault::Denied,
        Some(libc::EPERM) => Fault::Forbidden,
        Some(libc::ENODEV) => Fault::Gone,
        Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM) => Fault::Exhausted,
        Some(libc::ESPIPE | libc::EISDIR | libc::ENXIO) => Fault::NotAFile,
        Some(errno) => Fault::Os(errno),
        None => Fault::Malformed,
    }
}

/// Repeats a call that a signal interrupted.
#[inline]
fn retry(mut call: impl FnMut() -> isize) -> Fact<usize> {
    loop {
        if let Ok(result) = usize::try_from(call()) {
            return Ok(result);
        }
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(fault(error));
        }
    }
}

/// Lends `parts`, joined, as a C string on the stack.
fn with_c_path(parts: &[&[u8]], call: &dyn Fn(&CStr) -> isize) -> Fact<usize> {
    #[inline(never)] // Only a long path should cost a page of stack.
    fn in_buffer<const N: usize>(parts: &[&[u8]], call: &dyn Fn(&CStr) -> isize) -> Fact<usize> {
        let mut buffer = [0; N];
        let mut unwritten = buffer.as_mut_slice();
        let too_long = |_| Fault::Os(libc::ENAMETOOLONG);
        parts.iter().chain([&&b"\0"[..]]).try_for_each(|part| unwritten.write_all(part)).map_err(too_long)?;
        let len = N - unwritten.len();
        let path = CStr::from_bytes_with_nul(buffer.get(..len).unwrap_or_default());
        path.map_err(|_| Fault::Missing).and_then(|path| retry(|| call(path)))
    }
    match parts.iter().map(|part| part.len()).sum::<usize>() {
        ..128 => in_buffer::<128>(parts, call),
        _ => in_buffer::<{ libc::PATH_MAX as usize }>(parts, call),
    }
}

fn open_at(dir: RawFd, path: &[&[u8]], flags: libc::c_int) -> Fact<File> {
    // Without O_NONBLOCK, a FIFO in a file's place would hang the open.
    let flags = flags | libc::O_RDONLY | libc::O_CLOEXEC | libc::O_NONBLOCK | libc::O_NOCTTY;
    // SAFETY: `path` is NUL-terminated and outlives the call.
    let fd = with_c_path(path, &|path| unsafe { libc::openat(dir, path.as_ptr(), flags) } as isize)?;
    // SAFETY: the descriptor was just opened and nothing else owns it.
    Ok(unsafe { File::from_raw_fd(fd as RawFd) })
}

pub(crate) fn open(path: &Path) -> Fact<File> {
    open_at(libc::AT_FDCWD, &[path.as_os_str().as_bytes()], 0)
}

#[inline]
pub(crate) fn read_at<const N: usize, T>(
    file: &File,
    offset: u64,
    parse: impl FnOnce(&[u8]) -> Fact<T>,
) -> Fact<T> {
    let mut buffer = MaybeUninit::<[u8; N]>::uninit();
    // SAFETY: the buffer has room for N bytes, and the descriptor is open.
    let len = retry(|| unsafe { libc::pread(file.as_raw_fd(), buffer.as_mut_ptr().cast(), N, offset as _) })?;
    // SAFETY: the kernel has written `len` bytes, which is at most N.
    parse(unsafe { std::slice::from_raw_parts(buffer.as_ptr().cast(), len.min(N)) })
}

/// Asks the kernel, device cgroup included, without opening the node: an open would wake the GPU.
pub(crate) fn may_use(path: &Path) -> Fact<()> {
    access(path, libc::R_OK | libc::W_OK)
}

pub(crate) fn exists(path: &Path) -> Fact<()> {
    access(path, libc::F_OK)
}

fn access(path: &Path, mode: libc::c_int) -> Fact<()> {
    // SAFETY: `path` is NUL-terminated and outlives the call.
    let ask = |path: &CStr| unsafe { libc::access(path.as_ptr(), mode) } as isize;
    with_c_path(&[path.as_os_str().as_bytes()], &ask).map(drop)
}

pub(crate) fn may_be_fuse(file: &File) -> bool {
    let mut status = MaybeUninit::<libc::statfs>::zeroed();
    // SAFETY: the descriptor is open, the call fills one statfs, and a zeroed one is valid.
    unsafe {
        libc::fstatfs(file.as_raw_fd(), status.as_mut_ptr()) != 0
            || status.assume_init().f_type as u32 == libc::FUSE_SUPER_MAGIC as u32
    }
}

/// One entry during a walk.
pub(crate) struct Entry<'a> {
    parent: &'a File,
    name: &'a [u8],
}

/// Visits a folder's entries without allocating. It opens the folder anew, since threads would share a kept
/// descriptor's position.
pub(crate) fn walk(folder: &Path, mut visit: impl FnMut(Entry<'_>) -> Fact<()>) -> Fact<()> {
    const LENGTH: usize = std::mem::offset_of!(libc::dirent64, d_reclen);
    const NAME: usize = std::mem::offset_of!(libc::dirent64, d_name);

    let parent = open_at(libc::AT_FDCWD, &[folder.as_os_str().as_bytes()], libc::O_DIRECTORY)?;
    // The kernel leaves the padding between entries unwritten.
    let mut buffer = [0u8; 1024];
    loop {
        // SAFETY: the buffer has the stated length, and the descriptor is an open directory.
        let len = retry(|| unsafe {
            libc::syscall(libc::SYS_getdents64, parent.as_raw_fd(), buffer.as_mut_ptr(), buffer.len())
                as isize
        })?;
        let mut entries = buffer.get(..len).unwrap_or_default();
        if entries.is_empty() {
            return Ok(());
        }
        while let Some(&[low, high]) = entries.get(LENGTH..LENGTH + 2) {
            let length = usize::from(u16::from_ne_bytes([low, high])).max(NAME);
            let (entry, rest) = entries.split_at_checked(length).ok_or(Fault::Malformed)?;
            let name = entry.get(NAME..).and_then(|name| CStr::from_bytes_until_nul(name).ok());
            if let Some(name) = name.map(CStr::to_bytes).filter(|name| !name.starts_with(b".")) {
                visit(Entry { parent: &parent, name })?;
            }
            entries = rest;
        }
    }
}

impl Entry<'_> {
    pub fn name(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.name)
    }

    /// Opens a file inside this entry.
    pub fn open(&self, file: &str) -> Fact<File> {
        open_at(self.parent.as_raw_fd(), &[self.name, b"/", file.as_bytes()], 0)
    }
}

pub(crate) fn page_size() -> u64 {
    // SAFETY: sysconf takes no pointer.
    u64::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).unwrap_or(4096)
}

pub(crate) fn windows_memory() -> Fact<WindowsMemory> {
    Err(Fault::NotRead)
}

/// A clock that costs a few nanoseconds and lags the true time by at most [`coarse_clock_lag`].
#[inline]
pub(crate) fn coarse_clock() -> Option<Duration> {
    coarse(libc::clock_gettime)
}

pub(crate) fn coarse_clock_lag() -> Option<Duration> {
    // One tick, and as much again for a tick that is served late.
    coarse(libc::clock_getres).map(|tick| tick * 2)
}

#[inline]
fn coarse(
    call: unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> libc::c_int,
) -> Option<Duration> {
    let mut time = MaybeUninit::<libc::timespec>::zeroed();
    // SAFETY: both calls write one timespec, and a zeroed one is valid.
    let time =
        unsafe { (call(libc::CLOCK_MONOTONIC_COARSE, time.as_mut_ptr()) == 0).then(|| time.assume_init()) }?;
    Some(Duration::new(time.tv_sec.try_into().ok()?, time.tv_nsec.try_into().ok()?))
}
