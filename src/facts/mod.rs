//! Plain data that the sources read and the rules correct. Sizes are bytes.

pub(crate) mod amdgpu;
pub(crate) mod runtime;
pub(crate) mod wddm;

use std::{collections::BTreeMap, fmt};

/// A value, or why it is unknown.
pub(crate) type Fact<T> = Result<T, Fault>;

/// Why an input has no value. None of these is ever read as 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "kebab-case"))]
pub(crate) enum Fault {
    /// Nobody asked for it.
    NotRead,
    Missing,
    /// `EACCES`: file permissions.
    Denied,
    /// `EPERM`: a container's device cgroup.
    Forbidden,
    /// `ENODEV`.
    Gone,
    /// No descriptor or kernel memory was left; a later try may work.
    Exhausted,
    NotAFile,
    TooLarge,
    Malformed,
    Implausible,
    /// A foreign call succeeded and wrote nothing.
    Blank,
    /// An `errno` with no meaning of its own here.
    Os(i32),
    /// A foreign call's status.
    Status(u32),
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotRead => "it was not read",
            Self::Missing => "it does not exist",
            Self::Denied => "permission denied",
            Self::Forbidden => "operation not permitted",
            Self::Gone => "the device is gone",
            Self::Exhausted => "the process has run out of file descriptors or memory",
            Self::NotAFile => "it is not a regular file",
            Self::TooLarge => "it is too large",
            Self::Malformed => "it is empty or malformed",
            Self::Implausible => "its value is impossible",
            Self::Blank => "the call wrote nothing",
            Self::Os(errno) => return write!(f, "system error {errno}"),
            Self::Status(status) => return write!(f, "the call failed with status {status:#x}"),
        })
    }
}

/// The environment variables that bear on HIP's devices, by name.
pub(crate) type Environment = BTreeMap<String, String>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "lowercase"))]
pub(crate) enum Platform {
    Linux,
    Wsl,
    Windows,
}

/// The host's memory as a program in this process's cgroup sees it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct HostMemory {
    pub total: Fact<u64>,
    pub available: Fact<u64>,
    pub cgroup: Option<CgroupMemory>,
}

/// The tightest limits along a cgroup's ancestors.
#[derive(Debug, Clone, Copy)]
pub(crate) struct CgroupMemory {
    pub limit: u64,
    pub room: Fact<u64>,
}

/// A short text that a `Copy` reading can carry. Longer texts are cut.
#[derive(Clone, Copy)]
pub(crate) struct Note {
    len: u8,
    bytes: [u8; 191],
}

impl Note {
    pub fn new(text: &str) -> Self {
        let mut note = Self { len: 0, bytes: [0; 191] };
        let len = (0..=text.len().min(note.bytes.len())).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0);
        note.bytes.iter_mut().zip(text.bytes().take(len)).for_each(|(slot, byte)| *slot = byte);
        note.len = len as u8;
        note
    }

    pub fn as_str(&self) -> &str {
        self.bytes.get(..self.len.into()).and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default()
    }
}

impl fmt::Debug for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
