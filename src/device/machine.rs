//! All of a machine's AMD GPUs.

use std::sync::Arc;

use super::{handle::Device, shared::Shared};
use crate::{
    discovery::{Discovery, HipThread},
    rules,
    types::{HostMemory, Result, Runtime, Selector},
};

/// The AMD GPUs that were present when it was opened. Clones are cheap.
///
/// ```no_run
/// let machine = amdmem::Machine::open()?;
/// for device in machine.devices() {
///     println!("{}: {} bytes free", device.name(), device.memory()?.free());
/// }
/// let by_address = machine.device("0000:03:00.0".parse::<amdmem::Selector>()?)?;
/// println!("HIP calls it {:?}", by_address.hip_ordinal());
/// # Ok::<(), amdmem::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Machine {
    shared: Arc<Shared>,
    devices: Arc<[Device]>,
}

impl Machine {
    /// Finds this machine's AMD GPUs, with the default [`Options`](crate::Options).
    ///
    /// # Errors
    /// `NoGpu`, `PermissionDenied` or `Unreadable`. The text says what was looked for.
    pub fn open() -> Result<Self> {
        Self::new(Discovery::of_this_machine(Runtime::IfStarted, HipThread::Separate)?)
    }

    /// Every AMD GPU in the driver's order, also those that HIP cannot see. A device that cannot be read is
    /// listed all the same, and gives its error when polled.
    pub fn devices(&self) -> Vec<Device> {
        self.devices.iter().map(|device| device.opened().unwrap_or(device).clone()).collect()
    }

    /// One device, by HIP ordinal, PCI address or UUID.
    ///
    /// # Errors
    /// `NoSuchDevice` lists the devices that there are. A UUID that several partitions share is `InvalidInput`.
    /// A device whose size cannot be read gives `Unreadable` or `PermissionDenied`.
    pub fn device(&self, selector: impl Into<Selector>) -> Result<Device> {
        self.select(&selector.into())?.1.opened().cloned()
    }

    /// The RAM for the host's part of a plan. Under WSL2 it is the guest's.
    ///
    /// # Errors
    /// `Unreadable` if the host's RAM, or a memory cgroup that limits it, cannot be read.
    pub fn host_memory(&self) -> Result<HostMemory> {
        rules::host::memory(self.shared.host_ram())
    }

    pub(crate) fn new(discovery: Discovery) -> Result<Self> {
        let (shared, devices) = Device::all(discovery)?;
        Ok(Self { shared, devices: devices.into() })
    }

    /// A device, and its place in the driver's order.
    #[inline]
    pub(crate) fn select(&self, selector: &Selector) -> Result<(usize, &Device)> {
        // No two devices have one ordinal, so the first is the only one.
        if let Selector::Ordinal(ordinal) = *selector
            && let Some(found) =
                self.devices.iter().enumerate().find(|(_, device)| device.hip_ordinal() == Some(ordinal))
        {
            return Ok(found);
        }
        Device::select(&self.shared, &self.devices, selector)
    }

    /// Unlike [`devices`](Self::devices), this polls none of them.
    pub(crate) fn all(&self) -> &[Device] {
        &self.devices
    }

    /// The place of HIP's device 0, or else of the first device.
    pub(crate) fn first_for_hip(&self) -> usize {
        self.devices.iter().position(|device| device.hip_ordinal() == Some(0)).unwrap_or(0)
    }

    pub(crate) fn shared(&self) -> &Shared {
        &self.shared
    }
}
