//! Files that every poll rereads.

use std::fs::File;

use super::{Files, Mode, PAGE, WORD, as_text, descriptor::KeptFile, unpadded};
use crate::{facts::Fact, sources::os};

/// A short file that stays open from its first read on. The kernel writes its text anew for each read at offset 0,
/// so a poll costs one system call.
#[derive(Debug)]
pub(crate) struct PolledFile {
    files: Files,
    path: String,
    /// `None` in a recording.
    kept: Option<KeptFile>,
}

impl PolledFile {
    pub fn new(files: &Files, path: String) -> Self {
        let kept = matches!(files.0.mode, Mode::Disk).then(KeptFile::default);
        Self { files: files.clone(), path, kept }
    }

    /// One of a device's own files. If another file takes its path, the device is gone, and that file is
    /// another device's.
    pub fn of_device(files: &Files, path: String) -> Self {
        let mut file = Self::new(files, path);
        if let Some(kept) = &mut file.kept {
            // A file that is missing now gives its fault when it is read.
            let _ = files.on_disk_at(format_args!("{}", file.path), |path| kept.tie_to(path));
        }
        file
    }

    /// For a file of one number or word.
    #[inline(always)]
    pub fn read_word<T>(&self, parse: impl FnOnce(&[u8]) -> Fact<T>) -> Fact<T> {
        self.read_start::<WORD, T>(parse)
    }

    #[inline(always)]
    pub fn read<T>(&self, parse: impl FnOnce(&str) -> Fact<T>) -> Fact<T> {
        self.read_start::<PAGE, T>(|bytes| parse(as_text(bytes)?))
    }

    #[inline(always)]
    fn read_start<const N: usize, T>(&self, parse: impl FnOnce(&[u8]) -> Fact<T>) -> Fact<T> {
        let Some(kept) = &self.kept else { return self.read_recorded::<N, T>(parse) };
        let mut buffer = os::Buffer::<N>::new();
        kept.with(
            || self.open(),
            #[inline(always)]
            |file| buffer.read_at(file, 0),
        )?;
        parse(unpadded(buffer.bytes()))
    }

    #[cold]
    fn read_recorded<const N: usize, T>(&self, parse: impl FnOnce(&[u8]) -> Fact<T>) -> Fact<T> {
        self.files.read_start::<N, T>(format_args!("{}", self.path), parse)
    }

    #[cold]
    fn open(&self) -> Fact<File> {
        self.files.on_disk_at(format_args!("{}", self.path), os::open)
    }
}

/// A folder of folders, which stays open so that a poll can cheaply see that it is empty.
#[derive(Debug)]
pub(crate) struct PolledFolder(PolledFile);

impl PolledFolder {
    pub fn new(files: &Files, path: String) -> Self {
        Self(PolledFile::new(files, path))
    }

    /// False also where that cannot be told.
    pub fn is_empty(&self) -> bool {
        self.0.kept.as_ref().is_some_and(|kept| kept.with(|| self.0.open(), os::has_no_subfolder) == Ok(true))
    }
}
