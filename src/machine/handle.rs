//! All of a machine's AMD GPUs.

use std::sync::Arc;

use super::{device::Device, discovery::Discovery, select::Devices, shared::Shared};
use crate::{
    error::Result,
    host::{facts::HostMemory, rows::host_memory},
    rocm::{ask::HipThread, runtime::Runtime},
    selector::Selector,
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
    devices: Arc<Devices>,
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
        self.all().iter().map(|device| device.opened().unwrap_or(device).clone()).collect()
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
        host_memory(&self.shared.host_ram())
    }

    /// A machine has at least one device.
    pub(crate) fn new(mut discovery: Discovery) -> Result<Self> {
        if discovery.gpus.is_empty() {
            return Err(discovery.no_gpu());
        }
        let gpus = std::mem::take(&mut discovery.gpus);
        let files = discovery.files.clone();
        let shared = Arc::new(Shared::new(discovery));
        let devices =
            files.unless_exhausted(|| gpus.into_iter().map(|gpu| Device::new(&shared, gpu)).collect());
        let devices = devices.map_err(|fault| fault.error("the machine's files"))?;
        Ok(Self { devices: Arc::new(Devices::new(devices)), shared })
    }

    /// A device, and its place in the driver's order.
    pub(crate) fn select(&self, selector: &Selector) -> Result<(usize, &Device)> {
        self.devices.select(selector, &self.shared.answers.environment)
    }

    /// Unlike [`devices`](Self::devices), this polls none of them.
    pub(crate) fn all(&self) -> &[Device] {
        &self.devices.all
    }

    pub(crate) fn shared(&self) -> &Shared {
        &self.shared
    }
}

impl Device {
    /// Opens HIP's device `ordinal`, as the masks in the environment now make it. To open by PCI address or
    /// UUID, or with other options, see [`Machine::device`].
    ///
    /// # Errors
    /// `NoGpu`, `NoSuchDevice`, `PermissionDenied` or `Unreadable`. The text says what was looked for.
    pub fn open(ordinal: usize) -> Result<Self> {
        Machine::open()?.device(ordinal)
    }
}
