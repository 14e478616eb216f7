//! A device's diagnostics.

use std::{cell::LazyCell, ops::Deref};

use super::verify;
use crate::{
    device::{Device, DeviceMemory, Machine, Shared},
    facts::processes::Processes,
    planning::Claims,
    rules::{containers::container_of, driver::Inputs},
    sources::{
        files::Files,
        linux::{owners, processes},
    },
    types::{Allocator, Holder, Holders, Progress, RawFigures, Result, Verification, VerifyOptions},
};

/// A reading, and each source's figures from the same moment. HIP's are from when the device was opened.
#[derive(Debug, Clone)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Comparison {
    /// The corrected figures.
    pub memory: DeviceMemory,
    /// The sources that answered.
    pub raw: Vec<RawFigures>,
}

impl Device {
    /// Reads every source, also those that do not bear on the figures.
    ///
    /// # Errors
    /// Those of [`memory`](Self::memory).
    pub fn compare(&self) -> Result<Comparison> {
        let memory = self.poll(Allocator::Hip, Inputs::All)?;
        Ok(Comparison { memory, raw: memory.0.raw_figures() })
    }

    /// Lists who holds this device's memory. It walks `/proc` and can briefly stall other GPU clients, so it
    /// is not for polling.
    ///
    /// # Errors
    /// Those of [`memory`](Self::memory).
    pub fn holders(&self) -> Result<Holders> {
        self.holders_among(&all_processes(self.shared()), &Claims::read(self.shared()))
    }

    fn holders_among(
        &self,
        processes: &dyn Deref<Target = Processes>,
        claims: &Claims<'_>,
    ) -> Result<Holders> {
        let mut holders = self.poll(Allocator::Hip, Inputs::All)?.0.driver().holders(processes);
        name_owners(&self.shared().files, &mut holders.processes);
        holders.claims = claims.on_device(self);
        holders.blind_spots.extend(claims.caveat.clone());
        Ok(holders)
    }

    /// Allocates `free` with the real `hipMalloc`, checks that the counters move as predicted, and releases it
    /// all. It stops at the first sign of eviction or swapping.
    ///
    /// The device must have been opened with [`Runtime::Start`](crate::Runtime::Start). The work, and
    /// `progress`, run on a thread that is joined. A broken runtime can crash, so a tool should call this in a
    /// child process, as `amdmem verify` does.
    ///
    /// # Errors
    /// `Runtime` if HIP did not start or does not list the device, and `InvalidInput` if it was not asked to start.
    pub fn verify(
        &self,
        options: VerifyOptions,
        mut progress: impl FnMut(Progress) + Send,
    ) -> Result<Verification> {
        verify::run(self, options, &mut progress)
    }
}

impl Machine {
    /// [`Device::holders`] for each of [`devices`](Self::devices), from one walk of `/proc`.
    ///
    /// # Errors
    /// Each device has its own result, with the errors of [`Device::memory`].
    pub fn holders(&self) -> Vec<Result<Holders>> {
        let (processes, claims) = (all_processes(self.shared()), Claims::read(self.shared()));
        self.all().iter().map(|device| device.holders_among(&processes, &claims)).collect()
    }
}

/// A process with no name has the host's id, which may be someone else's in this `/proc`.
fn name_owners(files: &Files, holders: &mut [Holder]) {
    let users = LazyCell::new(|| owners::read_users(files));
    for holder in holders.iter_mut().filter(|holder| holder.name.is_some()) {
        holder.uid = owners::read_uid(files, holder.pid);
        holder.user = holder.uid.and_then(|uid| users.get(&uid).cloned());
        holder.cgroup = owners::read_cgroup(files, holder.pid);
        holder.container = holder.cgroup.as_deref().and_then(container_of);
    }
}

/// It walks `/proc` when the first device asks.
pub(super) fn all_processes(shared: &Shared) -> LazyCell<Processes, impl FnOnce() -> Processes> {
    LazyCell::new(|| processes::read_all(&shared.files, shared.visibility))
}
