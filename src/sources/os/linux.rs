//! System calls on Linux. Those that a poll makes allocate nothing.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, OsStr, c_char, c_int, c_void},
    fmt::{self, Write},
    fs::File,
    io,
    mem::MaybeUninit,
    ops::Deref,
    os::{
        fd::{AsRawFd, FromRawFd, RawFd},
        unix::ffi::OsStrExt,
    },
    path::Path,
    time::Duration,
};

use crate::facts::{Fact, Fault};

const PATH_MAX: usize = libc::PATH_MAX as usize;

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

/// A path that ends in NUL, on the stack. The standard library would put a long one on the heap.
pub(crate) struct OsPath {
    bytes: [MaybeUninit<u8>; PATH_MAX],
    len: usize,
}

impl OsPath {
    fn push(&mut self, bytes: &[u8]) -> fmt::Result {
        let room = self.bytes.get_mut(self.len..self.len + bytes.len()).ok_or(fmt::Error)?;
        room.iter_mut().zip(bytes).for_each(|(slot, &byte)| _ = slot.write(byte));
        self.len += bytes.len();
        Ok(())
    }

    fn as_ptr(&self) -> *const c_char {
        self.bytes.as_ptr().cast()
    }
}

impl fmt::Write for OsPath {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes())
    }
}

impl Deref for OsPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        // SAFETY: `push` has written `len` bytes, of which the last is the NUL.
        Path::new(OsStr::from_bytes(unsafe {
            std::slice::from_raw_parts(self.as_ptr().cast(), self.len.saturating_sub(1))
        }))
    }
}

/// Lends the path `root` + `path`.
pub(crate) fn with_path<T>(
    root: Option<&Path>,
    path: fmt::Arguments<'_>,
    call: impl FnOnce(&OsPath) -> Fact<T>,
) -> Fact<T> {
    let mut joined = OsPath { bytes: [MaybeUninit::uninit(); PATH_MAX], len: 0 };
    let root = root.map_or(&[][..], |root| root.as_os_str().as_bytes());
    let written = joined.push(root).and_then(|()| joined.write_fmt(path)).and_then(|()| joined.push(b"\0"));
    written.map_err(|_| Fault::Os(libc::ENAMETOOLONG))?;
    call(&joined)
}

#[inline(always)]
pub(crate) fn open(path: &OsPath) -> Fact<File> {
    open_at(libc::AT_FDCWD, path, 0)
}

#[inline(always)]
fn open_at(folder: RawFd, path: &OsPath, flags: c_int) -> Fact<File> {
    // Without O_NONBLOCK, a FIFO in a file's place would hang the open.
    let flags = flags | libc::O_RDONLY | libc::O_CLOEXEC | libc::O_NONBLOCK | libc::O_NOCTTY;
    // SAFETY: the path ends in NUL, and a descriptor that was just opened is ours alone.
    unsafe {
        let descriptor = retry(|| libc::openat(folder, path.as_ptr(), flags) as isize)?;
        Ok(File::from_raw_fd(descriptor as RawFd))
    }
}

/// Makes a system call that gives a number or -1, and repeats it if a signal interrupted it.
#[inline(always)]
fn retry(mut call: impl FnMut() -> isize) -> Fact<usize> {
    loop {
        match usize::try_from(call()).map_err(|_| io::Error::last_os_error()) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result.map_err(fault),
        }
    }
}

/// Room for `N` bytes of a file. It is not cleared first, which for a page would cost a poll a twentieth of its time.
pub(crate) struct Buffer<const N: usize> {
    bytes: [MaybeUninit<u8>; N],
    len: usize,
}

impl<const N: usize> Buffer<N> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { bytes: [const { MaybeUninit::uninit() }; N], len: 0 }
    }

    /// Each function that is under way during a system call is slow to return. That is why this one, and those between
    /// it and the poll, are inlined.
    #[inline(always)]
    pub fn read_at(&mut self, file: &File, offset: usize) -> Fact<()> {
        // SAFETY: the buffer has the stated length.
        let read = || unsafe {
            libc::pread(file.as_raw_fd(), self.bytes.as_mut_ptr().cast(), N, offset as libc::off_t)
        };
        self.len = retry(read)?;
        Ok(())
    }

    /// What the last read gave.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the kernel has written `len` bytes, which is at most `N`.
        unsafe { std::slice::from_raw_parts(self.bytes.as_ptr().cast(), self.len) }
    }
}

/// Lends a link's target, of which only the start matters to callers.
pub(crate) fn read_link<T>(path: &OsPath, look: impl FnOnce(&str) -> T) -> Fact<T> {
    let mut target = [0u8; 64];
    // SAFETY: the path ends in NUL, and `target` has the stated length.
    let len = unsafe { libc::readlink(path.as_ptr(), target.as_mut_ptr().cast(), target.len()) };
    let len = usize::try_from(len).map_err(|_| fault(io::Error::last_os_error()))?;
    let target = target.get(..len).unwrap_or_default();
    Ok(look(target.utf8_chunks().next().map_or("", |chunk| chunk.valid())))
}

pub(crate) fn exists(path: &OsPath) -> Fact<()> {
    access(path, libc::F_OK)
}

/// Asks the kernel, device cgroup included, without opening the node: an open would wake the GPU.
pub(crate) fn may_use(path: &OsPath) -> Fact<()> {
    access(path, libc::R_OK | libc::W_OK)
}

fn access(path: &OsPath, mode: c_int) -> Fact<()> {
    // SAFETY: `path` is NUL-terminated and outlives the call.
    match unsafe { libc::access(path.as_ptr(), mode) } {
        0 => Ok(()),
        _ => Err(fault(io::Error::last_os_error())),
    }
}

pub(crate) struct Folder(File);

impl Folder {
    pub fn open(path: &OsPath) -> Fact<Self> {
        open_at(libc::AT_FDCWD, path, libc::O_DIRECTORY).map(Self)
    }

    pub fn open_file(&self, name: &OsPath) -> Fact<File> {
        open_at(self.0.as_raw_fd(), name, 0)
    }

    /// Visits the names. Unlike `read_dir`, it needs no heap.
    pub fn each_entry(&self, visit: &mut dyn FnMut(&str) -> Fact<()>) -> Fact<()> {
        const LENGTH: usize = std::mem::offset_of!(libc::dirent64, d_reclen);
        const NAME: usize = std::mem::offset_of!(libc::dirent64, d_name);

        // The kernel does not write the padding between entries, so this buffer must be cleared.
        let mut buffer = [0u8; 1024];
        loop {
            let (place, room) = (buffer.as_mut_ptr(), buffer.len());
            // SAFETY: the buffer has the stated length, and the descriptor is an open folder.
            let len =
                retry(|| unsafe { libc::syscall(libc::SYS_getdents64, self.0.as_raw_fd(), place, room) }
                    as isize)?;
            let mut entries = buffer.get(..len).unwrap_or_default();
            if entries.is_empty() {
                return Ok(());
            }
            while let Some(&[low, high]) = entries.get(LENGTH..LENGTH + 2) {
                let length = usize::from(u16::from_ne_bytes([low, high])).max(NAME);
                let (entry, rest) = entries.split_at_checked(length).ok_or(Fault::Malformed)?;
                let name = entry.get(NAME..).filter(|name| !name.starts_with(b"."));
                if let Some(name) = name.and_then(|name| CStr::from_bytes_until_nul(name).ok()?.to_str().ok())
                {
                    visit(name)?;
                }
                entries = rest;
            }
        }
    }
}

/// A folder has two links, and one more from each subfolder. File systems that do not count them show 1.
pub(crate) fn has_no_subfolder(folder: &File) -> Fact<bool> {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: the call fills one stat, which is read only if it succeeded. `File::metadata` asks the kernel for more.
    let status = unsafe {
        if libc::fstat(folder.as_raw_fd(), status.as_mut_ptr()) != 0 {
            return Err(fault(io::Error::last_os_error()));
        }
        status.assume_init()
    };
    Ok(status.st_mode & libc::S_IFMT == libc::S_IFDIR && status.st_nlink == 2)
}

pub(crate) fn is_on_procfs(path: &OsPath) -> Fact<bool> {
    // SAFETY: a zeroed statfs is valid, the call fills one, and the path ends in NUL.
    let status = unsafe {
        let mut status: libc::statfs = std::mem::zeroed();
        if libc::statfs(path.as_ptr(), &mut status) != 0 {
            return Err(fault(io::Error::last_os_error()));
        }
        status
    };
    // The two have different types in different C libraries.
    Ok(i128::from(status.f_type) == i128::from(libc::PROC_SUPER_MAGIC))
}

/// The place of the first such byte. With the standard library's search, finding the lines of `/proc/meminfo` takes
/// half as long as the kernel takes to write them.
#[inline(always)]
pub(crate) fn find_byte(bytes: &[u8], wanted: u8) -> Option<usize> {
    // SAFETY: the call reads no more than the slice.
    let found = unsafe { libc::memchr(bytes.as_ptr().cast(), wanted.into(), bytes.len()) };
    (!found.is_null()).then(|| found.addr() - bytes.as_ptr().addr())
}

/// A steady clock that moves in the kernel's ticks, of 10 ms at most. It costs a quarter of what `Instant` does.
pub(crate) fn coarse_clock() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call fills one timespec.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

pub(crate) fn page_size() -> u64 {
    // SAFETY: sysconf takes no pointer.
    u64::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).unwrap_or(4096)
}

/// A library that the process has loaded.
pub(crate) struct LoadedObject<'a> {
    pub path: &'a Path,
    /// How many libraries the process has ever loaded.
    pub loads: u64,
}

impl LoadedObject<'_> {
    /// Whether its file name is `stem` and then `.` or, in a wheel, `-`.
    pub fn is_named(&self, stem: &str) -> bool {
        let name = self.path.file_name().unwrap_or_default().as_bytes();
        matches!(name.strip_prefix(stem.as_bytes()), Some([b'.' | b'-', ..]))
    }
}

/// Visits the loaded libraries until `visit` gives false. It does not wait for another thread's `dlopen`.
pub(crate) fn each_object(mut visit: &mut dyn FnMut(LoadedObject<'_>) -> bool) {
    unsafe extern "C" fn callback(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid `info`, whose name is null or a C string, and `visit` is the one below.
        let (info, name, visit) = unsafe {
            let name = if (*info).dlpi_name.is_null() { c"" } else { CStr::from_ptr((*info).dlpi_name) };
            (&*info, name, &mut *visit.cast::<&mut dyn FnMut(LoadedObject<'_>) -> bool>())
        };
        let path = Path::new(OsStr::from_bytes(name.to_bytes()));
        c_int::from(!visit(LoadedObject { path, loads: info.dlpi_adds }))
    }
    // SAFETY: the callback gets the closure that it expects, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(callback), (&raw mut visit).cast()) };
}

/// Runs `handler` when this library is unloaded, or else when the process exits.
pub(crate) fn at_unload(handler: extern "C" fn()) {
    // SAFETY: glibc calls the handler before it unmaps the object that registered it.
    unsafe { libc::atexit(handler) };
}
