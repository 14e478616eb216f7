//! Files on systems other than Linux, where they matter only for reading a copied Linux tree.

use std::{
    fmt,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    sync::LazyLock,
    time::{Duration, Instant},
};

use crate::facts::{Fact, Fault};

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

pub(crate) type OsPath = Path;

pub(crate) fn with_path<T>(
    root: Option<&Path>,
    path: fmt::Arguments<'_>,
    call: impl FnOnce(&Path) -> Fact<T>,
) -> Fact<T> {
    let path = path.to_string();
    match (root, path.strip_prefix('/')) {
        (Some(root), Some(inner)) => call(&root.join(inner)),
        // Without a root, `/sys` would be a folder of the current drive.
        (None, Some(_)) => Err(Fault::Missing),
        (_, None) => call(Path::new(&path)),
    }
}

pub(crate) struct Buffer<const N: usize>(Vec<u8>);

impl<const N: usize> Buffer<N> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn read_at(&mut self, mut file: &File, offset: usize) -> Fact<()> {
        self.0.clear();
        file.seek(SeekFrom::Start(offset as u64)).map_err(fault)?;
        file.take(N as u64).read_to_end(&mut self.0).map(drop).map_err(fault)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

pub(crate) fn read_link<T>(path: &Path, look: impl FnOnce(&str) -> T) -> Fact<T> {
    Ok(look(&path.read_link().map_err(fault)?.to_string_lossy()))
}

pub(crate) fn exists(path: &Path) -> Fact<()> {
    path.metadata().map(drop).map_err(fault)
}

pub(crate) fn may_use(_: &Path) -> Fact<()> {
    Err(Fault::Missing)
}

pub(crate) struct Folder(PathBuf);

impl Folder {
    pub fn open(path: &Path) -> Fact<Self> {
        Ok(Self(path.to_owned()))
    }

    pub fn open_file(&self, name: &Path) -> Fact<File> {
        open(&self.0.join(name))
    }

    pub fn each_entry(&self, visit: &mut dyn FnMut(&str) -> Fact<()>) -> Fact<()> {
        for entry in self.0.read_dir().map_err(fault)? {
            visit(&entry.map_err(fault)?.file_name().to_string_lossy())?;
        }
        Ok(())
    }
}

pub(crate) fn has_no_subfolder(_: &File) -> Fact<bool> {
    Err(Fault::NotRead)
}

pub(crate) fn is_on_procfs(_: &Path) -> Fact<bool> {
    Ok(false)
}

pub(crate) fn find_byte(bytes: &[u8], wanted: u8) -> Option<usize> {
    bytes.iter().position(|&byte| byte == wanted)
}

pub(crate) fn coarse_clock() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

pub(crate) fn page_size() -> u64 {
    4096
}

/// Only Linux keeps files open, so nothing needs releasing here.
pub(crate) fn at_unload(_: extern "C" fn()) {}
