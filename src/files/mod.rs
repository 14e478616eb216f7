//! The one way to read a file: from disk, from disk while recording, or from a recording.
//!
//! The methods that take `fmt::Arguments` for a path allocate nothing, so polls use them.

#[cfg_attr(not(target_os = "linux"), path = "descriptor_portable.rs")]
mod descriptor;
mod folder;
pub(crate) mod fork;
pub(crate) mod os;
pub(crate) mod parse;
mod polled;
pub(crate) mod private_paths;
pub(crate) mod recent;
mod recording;
pub(crate) mod this_process;

use std::{
    fmt::{Arguments, Display},
    io::{Cursor, Read, Write},
    path::PathBuf,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
};

use crate::fact::{Fact, Fault};

pub(crate) use self::{polled::PolledFile, recording::Recording};

/// Room for `pci.ids`, and for a large machine's `mountinfo` and `zoneinfo`.
const MAX_FILE: usize = 4 << 20;

/// The most that sysfs puts in one file, and that one read of a file in `/proc` gives.
const PAGE: usize = 4096;

/// Room for a file of one number or word.
const WORD: usize = 64;

/// In a file that is read line by line.
const LONGEST_LINE: usize = 1024;

/// Clones share one source.
#[derive(Debug, Clone)]
pub(crate) struct Files(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    /// Stands in for `/`: see `is_under_root`.
    root: Option<PathBuf>,
    mode: Mode,
    exhaustions: AtomicUsize,
}

#[derive(Debug)]
enum Mode {
    Disk,
    /// Each file is read once, so that a recording is consistent with itself.
    Record(Mutex<Recording>),
    Replay(Recording),
}

impl Files {
    fn new(root: Option<PathBuf>, mode: Mode) -> Self {
        Self(Arc::new(Inner { root, mode, exhaustions: AtomicUsize::new(0) }))
    }

    pub fn on_disk(root: Option<PathBuf>) -> Self {
        Self::new(root, Mode::Disk)
    }

    pub fn replaying(recording: Recording) -> Self {
        Self::new(None, Mode::Replay(recording))
    }

    pub fn recording(root: Option<PathBuf>) -> Self {
        Self::new(root, Mode::Record(Mutex::default()))
    }

    /// Takes what has been recorded so far.
    pub fn take_recording(&self) -> Recording {
        match &self.0.mode {
            Mode::Record(seen) => std::mem::take(&mut seen.lock().unwrap_or_else(PoisonError::into_inner)),
            _ => Recording::default(),
        }
    }

    /// Runs `work`, and fails if the process ran out of descriptors meanwhile: what was read is then
    /// not worth keeping.
    pub fn unless_exhausted<T>(&self, work: impl FnOnce() -> T) -> Fact<T> {
        let before = self.0.exhaustions.load(Ordering::Relaxed);
        let value = work();
        if self.0.exhaustions.load(Ordering::Relaxed) == before { Ok(value) } else { Err(Fault::Exhausted) }
    }

    /// A whole file, of any size up to the limit.
    pub fn text(&self, path: &str) -> Fact<String> {
        match self.0.mode {
            Mode::Disk if is_under_root(path) => self.on_disk_at(format_args!("{path}"), read_whole),
            Mode::Disk => self.counted(os::with_path(None, format_args!("{path}"), read_whole)),
            _ => self.stored(format_args!("{path}"), read_whole, |text| Ok(text.to_owned())),
        }
    }

    /// A file's text, trimmed, unless that leaves nothing.
    pub fn word(&self, path: &str) -> Option<String> {
        self.text(path).ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// Parses a file that is no longer than a page.
    pub fn read<T>(&self, path: Arguments<'_>, parse: impl FnOnce(&str) -> Fact<T>) -> Fact<T> {
        self.read_start::<PAGE, T>(path, |bytes| parse(as_text(bytes)?))
    }

    /// For a file of one number or word.
    pub fn read_word<T>(&self, path: Arguments<'_>, parse: impl FnOnce(&[u8]) -> Fact<T>) -> Fact<T> {
        self.read_start::<WORD, T>(path, parse)
    }

    fn read_start<const N: usize, T>(
        &self,
        path: Arguments<'_>,
        parse: impl FnOnce(&[u8]) -> Fact<T>,
    ) -> Fact<T> {
        let Mode::Disk = self.0.mode else {
            return self.stored(path, read_whole, |text| parse(text.as_bytes()));
        };
        parse(unpadded(os::read_at(&self.on_disk_at(path, os::open)?, &mut [0; N], 0)?))
    }

    /// Visits the lines of a longer file.
    pub fn each_line(&self, path: Arguments<'_>, mut visit: impl FnMut(&str) -> Fact<()>) -> Fact<()> {
        let Mode::Disk = self.0.mode else {
            return self.stored(path, read_whole, |text| text.lines().try_for_each(visit));
        };
        let file = self.on_disk_at(path, os::open)?;
        let (mut buffer, mut offset) = ([0; PAGE], 0);
        // The start of a line whose end is still to be read.
        let mut line = Cursor::new([0; LONGEST_LINE]);
        while offset <= MAX_FILE {
            let bytes = os::read_at(&file, &mut buffer, offset)?;
            offset += bytes.len();
            let is_at_end = bytes.is_empty();
            let bytes = if is_at_end { b"\n" } else { unpadded(bytes) };
            for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
                line.write_all(piece).map_err(|_| Fault::TooLarge)?;
                if piece.ends_with(b"\n") {
                    let whole = line.get_ref().get(..line.position() as usize).unwrap_or_default();
                    visit(as_text(whole.trim_ascii_end())?)?;
                    line.set_position(0);
                }
            }
            if is_at_end {
                return Ok(());
            }
        }
        Err(Fault::TooLarge)
    }

    /// Visits the names in a folder.
    pub fn each_entry(&self, folder: Arguments<'_>, visit: impl FnMut(&str) -> Fact<()>) -> Fact<()> {
        self.folder(folder)?.each_entry(visit)
    }

    /// Visits the numbers of a folder's entries that are named `prefix` and a number.
    pub fn each_number(
        &self,
        folder: Arguments<'_>,
        prefix: &str,
        visit: impl FnMut(u32) -> Fact<()>,
    ) -> Fact<()> {
        self.folder(folder)?.each_number(prefix, visit)
    }

    /// The same numbers, in rising order.
    pub fn numbered(&self, folder: &str, prefix: &str) -> Fact<Vec<u32>> {
        let mut numbers = Vec::new();
        self.each_number(format_args!("{folder}"), prefix, |number| {
            numbers.push(number);
            Ok(())
        })?;
        numbers.sort_unstable();
        numbers.dedup();
        Ok(numbers)
    }

    /// Looks at the start of a link's target.
    pub fn link<T>(&self, path: Arguments<'_>, look: impl FnOnce(&str) -> T) -> Fact<T> {
        let Mode::Disk = self.0.mode else {
            return self.stored(path, |path| os::read_link(path, str::to_owned), |target| Ok(look(target)));
        };
        self.on_disk_at(path, |path| os::read_link(path, look))
    }

    pub fn exists(&self, path: impl Display) -> bool {
        self.check(path, os::exists).is_ok()
    }

    /// Whether a path leads to `/proc`'s own file, with nothing mounted over it. False where that cannot be told.
    pub fn is_procs_own(&self, path: &str) -> bool {
        matches!(self.0.mode, Mode::Disk)
            && self.on_disk_at(format_args!("{path}"), os::is_on_procfs) == Ok(true)
    }

    /// Whether a device node could be opened for use, without opening it. Under another root there is
    /// no telling.
    pub fn device_access(&self, path: &str) -> Fact<()> {
        self.check(path, |path| if self.0.root.is_some() { Err(Fault::NotRead) } else { os::may_use(path) })
    }

    /// The numbers that a call to a device gives. A recording keeps them under `name`; a copied tree has none.
    pub fn answer<const N: usize>(
        &self,
        name: Arguments<'_>,
        ask: impl FnOnce() -> Fact<[u64; N]>,
    ) -> Fact<[u64; N]> {
        let ask = || if self.0.root.is_some() { Err(Fault::NotRead) } else { self.counted(ask()) };
        if matches!(self.0.mode, Mode::Disk) {
            return ask();
        }
        let as_text = |_: &os::OsPath| Ok(ask()?.map(|number| number.to_string()).join(" "));
        self.stored(name, as_text, |text| {
            let (mut numbers, mut words) = ([0; N], text.split(' '));
            for number in &mut numbers {
                *number = parse::number(words.next().ok_or(Fault::Malformed)?)?;
            }
            Ok(numbers)
        })
    }

    fn check(&self, path: impl Display, test: impl FnOnce(&os::OsPath) -> Fact<()>) -> Fact<()> {
        match self.0.mode {
            Mode::Disk => self.on_disk_at(format_args!("{path}"), test),
            _ => self.stored(format_args!("{path}"), |path| test(path).map(|()| String::new()), |_| Ok(())),
        }
    }

    fn on_disk_at<T>(&self, path: Arguments<'_>, call: impl FnOnce(&os::OsPath) -> Fact<T>) -> Fact<T> {
        self.counted(os::with_path(self.0.root.as_deref(), path, call))
    }

    /// Lends a path's recorded text. While recording, `read` first gets it from disk.
    fn stored<T>(
        &self,
        path: Arguments<'_>,
        read: impl FnOnce(&os::OsPath) -> Fact<String>,
        look: impl FnOnce(&str) -> Fact<T>,
    ) -> Fact<T> {
        match &self.0.mode {
            Mode::Replay(recording) => look(recording.get(path)?),
            Mode::Record(seen) => {
                let name = path.to_string();
                let from_disk = || match is_under_root(&name) {
                    true => self.on_disk_at(path, read),
                    false => self.counted(os::with_path(None, path, read)),
                };
                let mut seen = seen.lock().unwrap_or_else(PoisonError::into_inner);
                let text = seen.files.entry(name.clone()).or_insert_with(from_disk).clone();
                drop(seen);
                look(&text?)
            }
            Mode::Disk => Err(Fault::NotRecorded),
        }
    }

    fn counted<T>(&self, result: Fact<T>) -> Fact<T> {
        if matches!(result, Err(Fault::Exhausted)) {
            self.0.exhaustions.fetch_add(1, Ordering::Relaxed);
        }
        result
    }
}

/// The files that describe a machine are under another root. Tables of names are always this machine's.
fn is_under_root(path: &str) -> bool {
    !path.ends_with(".ids")
}

/// Copies of sysfs may be padded with NUL.
fn unpadded(mut bytes: &[u8]) -> &[u8] {
    while let [rest @ .., 0] = bytes {
        bytes = rest;
    }
    bytes
}

fn as_text(bytes: &[u8]) -> Fact<&str> {
    str::from_utf8(bytes).map_err(|_| Fault::Malformed)
}

fn read_whole(path: &os::OsPath) -> Fact<String> {
    let mut bytes = Vec::with_capacity(PAGE);
    os::open(path)?.take(MAX_FILE as u64 + 1).read_to_end(&mut bytes).map_err(os::fault)?;
    if bytes.len() > MAX_FILE {
        return Err(Fault::TooLarge);
    }
    Ok(String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned())
}

fn list(folder: &os::OsPath) -> Fact<String> {
    let mut names = String::new();
    os::Directory::open(folder)?.each_entry(&mut |name| {
        names.extend([name, "\n"]);
        Ok(())
    })?;
    Ok(names)
}

#[cfg(test)]
#[test]
fn a_line_may_cross_from_one_read_into_the_next() {
    let root = tempfile::tempdir().unwrap();
    let lines: Vec<_> = (0..400).map(|length| "x".repeat(length % 97 + 1)).collect();
    std::fs::write(root.path().join("long"), lines.join("\n")).unwrap();
    let mut seen = Vec::new();
    let read = Files::on_disk(Some(root.path().to_owned())).each_line(format_args!("/long"), |line| {
        seen.push(line.to_owned());
        Ok(())
    });
    assert_eq!((read, seen), (Ok(()), lines));
}
