//! Keeps a descriptor open inside a process that may close it at any time, as a daemon does with `closefrom`.
//!
//! The kernel gives a new file the lowest free number. So ours are kept at high numbers: if the host closes them,
//! its next files do not take their place, and a read fails with `EBADF` rather than reading the host's file.
#![allow(unsafe_code)]

use std::{
    fs::{File, Metadata},
    mem::ManuallyDrop,
    os::{
        fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd, RawFd},
        unix::fs::MetadataExt,
    },
    path::Path,
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
};

use crate::{
    facts::{Fact, Fault},
    sources::{fork, os},
};

/// The numbers that a `KeptFile` uses or has lost to the host. A lost number is never used again, since another
/// thread may be about to read from it.
static TAKEN: [AtomicBool; 1 << 16] = [const { AtomicBool::new(false) }; 1 << 16];

/// Nobody else opens a file for reading with this flag, so it tells our descriptor from the host's own of that file.
const MARK: libc::c_int = libc::O_APPEND;

#[derive(Debug, Default)]
pub(super) struct KeptFile {
    /// The fork depth of the process that opened it in the high half, and its number in the low half; or 0.
    descriptor: AtomicU64,
    inode: AtomicU64,
    /// The inode that the path must still lead to.
    tied_to: Option<u64>,
}

impl KeptFile {
    pub fn tie_to(&mut self, path: &Path) -> Fact<()> {
        self.tied_to = Some(path.metadata().map_err(os::fault)?.ino());
        Ok(())
    }

    #[inline(always)]
    pub fn with<T>(
        &self,
        open: impl FnOnce() -> Fact<File>,
        mut call: impl FnMut(&File) -> Fact<T>,
    ) -> Fact<T> {
        let kept = self.descriptor.load(Ordering::Acquire);
        if let Some(file) = borrow(kept) {
            match call(&file) {
                Err(Fault::Os(libc::EBADF)) => {}
                result => return result,
            }
        }
        call(&self.reopen(kept, open())?)
    }

    /// Keeps a copy of a newly opened file in place of `lost`, if there is a high number for it.
    #[cold]
    fn reopen(&self, lost: u64, opened: Fact<File>) -> Fact<File> {
        let opened = opened.and_then(|file| Ok((file.metadata().map_err(os::fault)?.ino(), file)));
        let (inode, file) = match (opened, self.tied_to) {
            (Err(Fault::Missing), Some(_)) => return Err(Fault::Gone),
            (Ok((inode, _)), Some(expected)) if inode != expected => return Err(Fault::Gone),
            (opened, _) => opened?,
        };
        if let Some(copy) = copy_to_high_number(&file) {
            let kept = u64::from(fork::depth()) << 32 | copy.as_raw_fd() as u64;
            if self.descriptor.compare_exchange(lost, kept, Ordering::AcqRel, Ordering::Acquire).is_ok() {
                self.inode.store(inode, Ordering::Relaxed);
                let _ = copy.into_raw_fd();
            } else {
                close(copy);
            }
        }
        Ok(file)
    }
}

impl Drop for KeptFile {
    fn drop(&mut self) {
        let Some(file) = borrow(*self.descriptor.get_mut()) else { return };
        let same_file = |metadata: Metadata| metadata.ino() == *self.inode.get_mut();
        // SAFETY: the call takes no pointer, and fails harmlessly on a closed descriptor.
        let flags = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_GETFL) };
        let is_marked = flags >= 0 && flags & (MARK | libc::O_ACCMODE) == MARK | libc::O_RDONLY;
        if is_marked && file.metadata().is_ok_and(same_file) {
            close(ManuallyDrop::into_inner(file).into());
        }
    }
}

/// `None` if there is no descriptor, or if it was inherited: a child forgets those, and leaves them open.
fn borrow(kept: u64) -> Option<ManuallyDrop<File>> {
    let is_ours = kept != 0 && (kept >> 32) as u32 == fork::depth();
    // SAFETY: the number is not -1. The file is only read, and is closed only after it has been checked.
    is_ours.then(|| ManuallyDrop::new(unsafe { File::from_raw_fd(kept as RawFd) }))
}

fn take(number: RawFd) -> bool {
    TAKEN.get(number as usize).is_some_and(|taken| !taken.swap(true, Ordering::AcqRel))
}

fn give_back(number: RawFd) {
    if let Some(taken) = TAKEN.get(number as usize) {
        taken.store(false, Ordering::Release);
    }
}

fn close(descriptor: OwnedFd) {
    let number = descriptor.as_raw_fd();
    drop(descriptor);
    give_back(number);
}

fn copy_to_high_number(file: &File) -> Option<OwnedFd> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the call fills one rlimit.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    // Far higher numbers would make the kernel grow the process's table, and copy it at each fork.
    let end = limit.rlim_cur.min(1024) as RawFd;
    let wanted = ((end / 4 * 3).max(3)..end).find(|&number| take(number))?;
    // SAFETY: neither call takes a pointer, and a copy that was made is ours alone.
    let copy = unsafe {
        libc::fcntl(file.as_raw_fd(), libc::F_SETFL, MARK | libc::O_NONBLOCK);
        let copy = libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, wanted);
        (copy >= 0).then(|| OwnedFd::from_raw_fd(copy))
    };
    if copy.as_ref().is_some_and(|copy| copy.as_raw_fd() == wanted) {
        return copy;
    }
    // The host is using that number, so the kernel gave the next free one, or none.
    give_back(wanted);
    copy.filter(|copy| take(copy.as_raw_fd()))
}
