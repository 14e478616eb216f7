//! How a machine is read.

use std::path::PathBuf;

use crate::{
    Machine, Result,
    inventory::{Asking, Inventory, Scope},
    sources::files::Files,
};

/// How far to involve ROCm.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Runtime {
    /// Read the driver only, even if the process has started ROCm.
    Ignore,
    /// Use HSA if the process has started it, now or later. Start nothing.
    #[default]
    IfStarted,
    /// Also ask HIP once, if the process has loaded it, on a thread that is joined. That starts HIP. It gives
    /// [`largest_allocation`](crate::DeviceMemory::largest_allocation), exact ordinals, and the warning about
    /// a capped total.
    AskHip,
    /// Like `AskHip`, but load HIP if need be. A broken runtime can crash or hang the process, so a tool
    /// should do this in a child. If HIP does not start, a finding says why.
    Start,
}

/// Chooses how a [`Machine`] is read.
///
/// ```
/// use amdmem::{Options, Runtime};
///
/// let files_only = Options::new().runtime(Runtime::Ignore).open();
/// assert!(files_only.is_err() || !files_only?.devices().is_empty());
/// # Ok::<(), amdmem::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub(crate) runtime: Runtime,
    pub(crate) root: Option<PathBuf>,
    pub(crate) scope: Scope,
}

impl Options {
    /// This machine, with [`Runtime::IfStarted`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how far ROCm is involved.
    #[must_use]
    pub fn runtime(self, runtime: Runtime) -> Self {
        Self { runtime, ..self }
    }

    /// Reads `root/sys` and `root/proc` in place of this machine's. No runtime is asked, and device nodes
    /// are not checked. The masks still come from this process's environment.
    #[must_use]
    pub fn root(self, root: impl Into<PathBuf>) -> Self {
        Self { root: Some(root.into()), ..self }
    }

    /// Finds the machine's AMD GPUs. With none, the error says what was looked for.
    pub fn open(&self) -> Result<Machine> {
        let inventory = Inventory::discover(Files::on_disk(self.root.clone()), self, Asking::OwnThread)?;
        Machine::new(inventory)
    }
}
