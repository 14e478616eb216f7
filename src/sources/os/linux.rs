//! System calls on Linux.
#![allow(unsafe_code)]

use std::{
    borrow::Cow,
    ffi::{CStr, CString},
    fs::File,
    io,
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

fn c_path(path: &Path) -> Fact<CString> {
    CString::new(path.as_os_str().as_bytes()).map_err(|_| Fault::Missing)
}

fn open_at(dir: RawFd, path: &CStr, flags: libc::c_int) -> Fact<File> {
    // Without O_NONBLOCK, a FIFO in a file's place would hang the open.
    let flags = flags | libc::O_RDONLY | libc::O_CLOEXEC | libc::O_NONBLOCK | libc::O_NOCTTY;
    // SAFETY: `path` is NUL-terminated and outlives the call.
    let fd = retry(|| unsafe { libc::openat(dir, path.as_ptr(), flags) } as isize)?;
    // SAFETY: the descriptor was just opened and nothing else owns it.
    Ok(unsafe { File::from_raw_fd(fd as RawFd) })
}

pub(crate) fn open(path: &Path) -> Fact<File> {
    open_at(libc::AT_FDCWD, &c_path(path)?, 0)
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
    let path = c_path(path)?;
    // SAFETY: `path` is NUL-terminated and outlives the call.
    retry(|| unsafe { libc::access(path.as_ptr(), mode) } as isize).map(drop)
}

pub(crate) fn may_be_fuse(path: &Path) -> bool {
    let Ok(path) = c_path(path) else { return true };
    let mut status = MaybeUninit::<libc::statfs>::zeroed();
    // SAFETY: `path` is NUL-terminated, the call fills one statfs, and a zeroed one is valid.
    unsafe {
        libc::statfs(path.as_ptr(), status.as_mut_ptr()) != 0
            || status.assume_init().f_type as u32 == libc::FUSE_SUPER_MAGIC as u32
    }
}

/// A folder that is walked without allocating.
#[derive(Debug)]
pub(crate) struct Folder(CString);

/// One entry during a walk.
pub(crate) struct Entry<'a> {
    parent: &'a File,
    name: &'a [u8],
}

impl Folder {
    pub fn new(path: &Path) -> Fact<Self> {
        c_path(path).map(Self)
    }

    pub fn walk(&self, mut visit: impl FnMut(Entry<'_>) -> Fact<()>) -> Fact<()> {
        const LENGTH: usize = std::mem::offset_of!(libc::dirent64, d_reclen);
        const NAME: usize = std::mem::offset_of!(libc::dirent64, d_name);

        // Opened anew each time, since threads would share a kept descriptor's position.
        let parent = open_at(libc::AT_FDCWD, &self.0, libc::O_DIRECTORY)?;
        let mut buffer = MaybeUninit::<[u8; 4096]>::zeroed();
        loop {
            // SAFETY: the buffer has room for 4096 bytes, and the descriptor is an open directory.
            let len = retry(|| unsafe {
                libc::syscall(libc::SYS_getdents64, parent.as_raw_fd(), buffer.as_mut_ptr(), 4096usize)
                    as isize
            })?;
            // SAFETY: the buffer was zeroed, so all of it is initialised.
            let mut entries = unsafe { buffer.assume_init_ref() }.get(..len).unwrap_or_default();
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
}

impl Entry<'_> {
    pub fn name(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.name)
    }

    /// Opens a file inside this entry.
    pub fn open(&self, file: &str) -> Fact<File> {
        use io::Write;

        let mut path = [0; 64];
        let mut unwritten = path.as_mut_slice();
        for part in [self.name, b"/", file.as_bytes()] {
            unwritten.write_all(part).map_err(|_| Fault::Missing)?;
        }
        open_at(self.parent.as_raw_fd(), CStr::from_bytes_until_nul(&path).map_err(|_| Fault::Missing)?, 0)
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
