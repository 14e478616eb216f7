//! Who holds a device's memory.

pub(crate) mod attribute;
mod containers;
pub(crate) mod holder;
mod owners;
pub(crate) mod walk;

use std::{cell::LazyCell, ops::Deref};

use self::{
    containers::container_of,
    holder::{Holder, Holders},
    walk::{Processes, read_processes},
};
use crate::{
    allocator::Allocator,
    claim::reading::Claims,
    error::Result,
    files::Files,
    limit::route::Inputs,
    machine::{device::Device, driver::DriverFacts, handle::Machine, shared::Shared},
};

impl Device {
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
        claims: &Result<Claims<'_>>,
    ) -> Result<Holders> {
        let allocator = if self.access().is_closed_to_all() { Allocator::Vulkan } else { Allocator::Hip };
        let mut holders = match &self.poll(allocator, Inputs::All)?.facts {
            DriverFacts::Amdgpu(facts) => attribute::attribute(facts, processes),
            DriverFacts::Wddm(facts) => attribute::under_wddm(facts),
        };
        name_owners(&self.shared().host.files, &mut holders.processes);
        match claims {
            Ok(claims) => holders.claims = claims.on_device(self),
            Err(error) => holders.blind_spots.push(format!("Claims are not listed: {error}.")),
        }
        Ok(holders)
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
pub(crate) fn all_processes(shared: &Shared) -> LazyCell<Processes, impl FnOnce() -> Processes> {
    LazyCell::new(|| read_processes(&shared.host.files, shared.host.visibility))
}
