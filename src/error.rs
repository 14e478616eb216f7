//! The crate's one error type.

use crate::facts::Fault;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Its text names what was tried and the cause, and the remedy if there is one.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: Box<str>,
}

/// The class of an [`Error`], for programs to act on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The machine has no AMD GPU that can be seen from here.
    NoGpu,
    /// There are GPUs, but none with that ordinal, address or UUID.
    NoSuchDevice,
    /// The process may not use the GPU or read its files.
    PermissionDenied,
    /// The device was unplugged or repartitioned. Open it again.
    DeviceGone,
    /// Too few inputs could be read to give a sound figure.
    Unreadable,
    /// HIP could not be loaded, or one of its calls failed.
    Runtime,
    /// A size, selector, plan, path or snapshot that the caller gave makes no sense.
    InvalidInput,
    /// A file could not be written.
    Io,
}

impl ErrorKind {
    /// A stable name, such as `no-gpu`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoGpu => "no-gpu",
            Self::NoSuchDevice => "no-such-device",
            Self::PermissionDenied => "permission-denied",
            Self::DeviceGone => "device-gone",
            Self::Unreadable => "unreadable",
            Self::Runtime => "runtime",
            Self::InvalidInput => "invalid-input",
            Self::Io => "io",
        }
    }
}

impl Error {
    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into().into() }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    #[cold]
    pub(crate) fn unreadable(what: impl std::fmt::Display, fault: Fault) -> Self {
        let kind = match fault {
            Fault::Denied | Fault::Forbidden => ErrorKind::PermissionDenied,
            Fault::Gone => ErrorKind::DeviceGone,
            _ => ErrorKind::Unreadable,
        };
        Self::new(kind, format!("cannot read {what}: {fault}"))
    }
}
