//! The one way to read a file: from disk, from disk while recording, or from a snapshot.

use std::{
    collections::BTreeMap,
    fs::File,
    path::{Path, PathBuf},
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
};

use super::{os, parse};
use crate::facts::{Fact, Fault};

/// Room for `pci.ids` and a large machine's `mountinfo`.
const MAX_FILE: usize = 4 << 20;

/// Enough for one read of a meminfo file or a node's properties. More would touch a fresh page of stack.
pub(crate) const CHUNK: usize = 2048;

/// Recordings keep only the useful rows of large files, and each device may copy what it reads.
const MAX_RECORDED: usize = 64 << 10;

/// Contents by path. A folder's path ends in `/` and holds its entries, one a line.
/// A path that is absent did not exist.
pub(crate) type Recorded = BTreeMap<String, Fact<String>>;

#[derive(Debug)]
pub(crate) struct Files {
    /// Stands in for `/` above `/sys` and `/proc`.
    root: Option<PathBuf>,
    recording: Recording,
    exhaustions: AtomicUsize,
}

#[derive(Debug)]
#[cfg_attr(not(feature = "serde"), allow(dead_code))]
enum Recording {
    Off,
    /// Each file is read once, so that a recording is consistent with itself.
    On(Mutex<Recorded>),
    Replay(Recorded),
}

impl Files {
    pub fn on_disk(root: Option<PathBuf>) -> Self {
        Self { root, recording: Recording::Off, exhaustions: AtomicUsize::new(0) }
    }

    #[cfg(feature = "serde")]
    pub fn recording(root: Option<PathBuf>) -> Self {
        Self { recording: Recording::On(Mutex::default()), ..Self::on_disk(root) }
    }

    #[cfg(feature = "serde")]
    pub fn replaying(recorded: Recorded) -> Self {
        Self { recording: Recording::Replay(recorded), ..Self::on_disk(None) }
    }

    #[cfg(feature = "serde")]
    pub fn recorded(&self) -> Recorded {
        let mut recorded = match &self.recording {
            Recording::On(seen) => seen.lock().unwrap_or_else(PoisonError::into_inner).clone(),
            _ => Recorded::new(),
        };
        recorded.retain(|_, content| *content != Err(Fault::Missing));
        recorded
    }

    /// Whether reads go straight to this machine's own files.
    pub fn is_native(&self) -> bool {
        self.root.is_none() && matches!(self.recording, Recording::Off)
    }

    /// Where a path is on disk, if reads go straight there.
    pub fn disk_path(&self, path: &str) -> Option<PathBuf> {
        matches!(self.recording, Recording::Off)
            .then(|| self.under_root(path).unwrap_or_else(|| path.to_owned().into()))
    }

    /// Runs `work`, and fails if the process ran out of descriptors meanwhile: what was read is then
    /// not worth keeping.
    pub fn unless_exhausted<T>(&self, work: impl FnOnce() -> T) -> Fact<T> {
        let before = self.exhaustions.load(Ordering::Relaxed);
        let value = work();
        if self.exhaustions.load(Ordering::Relaxed) == before { Ok(value) } else { Err(Fault::Exhausted) }
    }

    pub fn text(&self, path: &str) -> Fact<String> {
        // These come in one piece, so a short read is their end. Other files in /proc come a record at a time.
        let in_one_piece = path.starts_with("/sys/") || path == super::host::MEMINFO;
        self.fetch(path, |path| {
            let bytes = read_whole(&os::open(path)?, in_one_piece)?;
            let mut text = String::from_utf8(bytes)
                .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
            text.truncate(text.trim_end_matches('\0').len());
            Ok(text)
        })
    }

    pub fn number(&self, path: &str) -> Fact<u64> {
        parse::number(self.text(path)?.as_bytes())
    }

    /// A file's text, trimmed, unless that leaves nothing.
    pub fn word(&self, path: &str) -> Option<String> {
        self.text(path).ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub fn exists(&self, path: &str) -> bool {
        self.fetch(path, |path| os::exists(path).map(|()| String::new())).is_ok()
    }

    /// Whether a device node could be opened for use, without opening it. Under another root there is
    /// no telling.
    pub fn device_access(&self, path: &str) -> Fact<()> {
        let check = |path: &Path| if self.root.is_some() { Err(Fault::NotRead) } else { os::may_use(path) };
        self.fetch(path, |path| check(path).map(|()| String::new())).map(drop)
    }

    pub fn link(&self, path: &str) -> Fact<String> {
        self.fetch(path, |path| Ok(path.read_link().map_err(os::fault)?.to_string_lossy().into_owned()))
    }

    /// The numbers of a folder's entries that are named `prefix` and a number, in rising order.
    pub fn numbered(&self, dir: &str, prefix: &str) -> Fact<Vec<u32>> {
        let names = self.fetch(&within(dir, ""), |path| {
            let mut names = String::new();
            os::walk(path, |entry| {
                names.extend([&*entry.name(), "\n"]);
                Ok(())
            })?;
            Ok(names)
        })?;
        let mut numbers: Vec<u32> =
            names.lines().filter_map(|name| name.strip_prefix(prefix)?.parse().ok()).collect();
        numbers.sort_unstable();
        numbers.dedup();
        Ok(numbers)
    }

    /// Opens a file that polls will reread.
    pub fn gauge(&self, path: &str) -> Gauge {
        let gauge = match self.disk_path(path) {
            Some(path) => self.counted(os::open(&path)).map(Gauge::Open),
            None => self.text(path).map(|text| Gauge::Fixed(text.bytes().take(4096).collect())),
        };
        gauge.unwrap_or_else(Gauge::Failed)
    }

    /// For a file that is reread too seldom to be worth a descriptor.
    pub fn unopened_gauge(&self, path: &str) -> Gauge {
        self.disk_path(path).map_or_else(|| self.gauge(path), Gauge::Unopened)
    }

    fn under_root(&self, path: &str) -> Option<PathBuf> {
        let root = self.root.as_ref()?;
        let inner =
            path.strip_prefix('/').filter(|inner| inner.starts_with("sys/") || inner.starts_with("proc/"))?;
        Some(root.join(inner))
    }

    fn counted<T>(&self, result: Fact<T>) -> Fact<T> {
        if matches!(result, Err(Fault::Exhausted)) {
            self.exhaustions.fetch_add(1, Ordering::Relaxed);
        }
        result
    }

    fn fetch(&self, path: &str, read: impl FnOnce(&Path) -> Fact<String>) -> Fact<String> {
        let from_disk = || self.counted(read(self.under_root(path).as_deref().unwrap_or(Path::new(path))));
        match &self.recording {
            Recording::Off => from_disk(),
            Recording::On(seen) => {
                let mut seen = seen.lock().unwrap_or_else(PoisonError::into_inner);
                seen.entry(path.to_owned()).or_insert_with(from_disk).clone()
            }
            Recording::Replay(recorded) => match recorded.get(path) {
                Some(Ok(text)) if text.len() > MAX_RECORDED => Err(Fault::TooLarge),
                content => content.cloned().unwrap_or(Err(Fault::Missing)),
            },
        }
    }
}

/// The path of an entry of a folder. Opening a device makes dozens, and `format!` takes several times as long.
pub(crate) fn within(dir: &str, name: &str) -> String {
    let mut path = String::with_capacity(dir.len() + 1 + name.len());
    path.extend([dir, "/", name]);
    path
}

/// A name that ends in a number, likewise without `format!`.
pub(crate) fn with_number(stem: &str, number: u64) -> String {
    [stem, &number.to_string()].concat()
}

/// Reads by offset, which a FIFO refuses at once, and ignores the size, which sysfs makes up.
#[inline(never)]
fn read_whole(file: &File, in_one_piece: bool) -> Fact<Vec<u8>> {
    let mut content = Vec::new();
    loop {
        let offset = content.len() as u64;
        let more = os::read_at::<CHUNK, _>(file, offset, |chunk| {
            content.extend_from_slice(chunk);
            Ok(chunk.len() >= if in_one_piece { CHUNK } else { 1 })
        })?;
        if !more {
            return Ok(content);
        }
        if content.len() > MAX_FILE {
            return Err(Fault::TooLarge);
        }
    }
}

/// A file that polls reread. The kernel regenerates its text on each read at offset 0.
#[derive(Debug)]
pub(crate) enum Gauge {
    Open(File),
    Unopened(PathBuf),
    Fixed(Vec<u8>),
    Failed(Fault),
}

impl Gauge {
    /// Parses the first `N` bytes. If the file is open, that takes one system call and no allocation.
    #[inline]
    pub fn read<const N: usize, T>(&self, parse: impl FnOnce(&[u8]) -> Fact<T>) -> Fact<T> {
        let opened;
        let file = match self {
            Self::Open(file) => file,
            Self::Unopened(path) => {
                opened = os::open(path)?;
                &opened
            }
            Self::Fixed(text) => return parse(text),
            Self::Failed(fault) => return Err(*fault),
        };
        os::read_at::<N, T>(file, 0, parse)
    }

    #[inline(always)]
    pub fn number(&self) -> Fact<u64> {
        match self {
            // The usual case, spared a call and an indirect jump.
            Self::Open(file) => os::read_at::<64, _>(file, 0, parse::number),
            _ => self.read::<64, _>(parse::number),
        }
    }
}
