//! The handle on one device.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use once_cell::race::OnceBox;

use super::{memory::DeviceMemory, poller::Poller, shared::Shared};
use crate::{
    discovery::{self, Discovery, Found, HipThread, Identity},
    rules::{driver::Inputs, hip::access::HipAccess},
    sources::linux::lineage,
    types::{Allocator, Error, PciAddress, Result, Runtime, Selector, Severity, uuid},
};

/// One AMD GPU, or one partition of one. It keeps its files and runtime handles open, so that a poll rereads
/// only what changes. It is `Send + Sync`, and clones share the handles.
///
/// ```no_run
/// let device = amdmem::Device::open(0)?;
/// let memory = device.memory()?;
/// println!("{} has {} of {} bytes free", device.name(), memory.free(), memory.usable());
/// # Ok::<(), amdmem::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(Arc<Inner>);

struct Inner {
    shared: Arc<Shared>,
    identity: Identity,
    access: HipAccess,
    poller: Result<Poller>,
    name: OnceBox<String>,
    was_polled: AtomicBool,
}

impl Device {
    /// Opens HIP's device `ordinal`, as the masks in the environment now make it. To open by PCI address or
    /// UUID, or with other options, see [`Machine::device`](crate::Machine::device).
    ///
    /// # Errors
    /// `NoGpu`, `NoSuchDevice`, `PermissionDenied` or `Unreadable`. The text says what was looked for.
    pub fn open(ordinal: usize) -> Result<Self> {
        let (shared, devices) =
            Self::all(Discovery::of_this_machine(Runtime::IfStarted, HipThread::Separate)?)?;
        Self::select(&shared, &devices, &ordinal.into())?.1.opened().cloned()
    }

    /// Reads the figures now. It allocates nothing.
    ///
    /// If an input is missing, the others still give figures, and a finding says which way they may err.
    ///
    /// # Errors
    /// `Unreadable` or `PermissionDenied` if nothing sound is left. After `DeviceGone`, open the device again.
    #[doc(alias = "hipMemGetInfo")]
    #[inline]
    pub fn memory(&self) -> Result<DeviceMemory> {
        self.poll(Allocator::Hip, Inputs::Needed)
    }

    /// Like [`memory`](Self::memory), for another way to allocate. It reads a few more files.
    ///
    /// ```
    /// use amdmem::{Allocator, MockMachine};
    ///
    /// // Managed memory is host RAM, so the card's 24 GiB do not help it.
    /// let device = MockMachine::new().ram(16 << 30, 10 << 30).card(24 << 30, 0).open()?.device(0)?;
    /// assert_eq!(device.memory_for(Allocator::Managed)?.free(), 10 << 30);
    /// # Ok::<(), amdmem::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of `memory`.
    pub fn memory_for(&self, allocator: Allocator) -> Result<DeviceMemory> {
        self.poll(allocator, Inputs::Needed)
    }

    /// The `free` of [`memory`](Self::memory).
    ///
    /// # Errors
    /// Those of `memory`. Having no findings to warn with, it also fails where the reading is
    /// [incomplete](DeviceMemory::is_complete).
    pub fn free(&self) -> Result<u64> {
        let memory = self.poll(Allocator::Hip, Inputs::Needed)?;
        memory.0.driver().incompleteness().map_or(Ok(memory.free()), Err)
    }

    /// What this process holds of the device's pool. `None` is unknown: in a copied tree or a Linux snapshot, and
    /// inside a container whose kernel shows no DRM fdinfo.
    ///
    /// # Errors
    /// Those of [`memory`](Self::memory).
    pub fn own_use(&self) -> Result<Option<u64>> {
        self.memory()?;
        let pid = self.0.shared.live.and_then(|_| lineage::own_id().ok()).map(|process| process.pid);
        Ok(self.use_by(pid, true, Allocator::Hip))
    }

    pub(crate) fn use_by(&self, pid: Option<u32>, is_own: bool, allocator: Allocator) -> Option<u64> {
        self.0.poller.as_ref().ok()?.use_by(&self.0.shared, pid, is_own, allocator)
    }

    /// The product's name, from the machine's tables where they know it.
    pub fn name(&self) -> &str {
        let Inner { shared, identity, name, .. } = &*self.0;
        name.get_or_init(|| Box::new(identity.look_up_name(&shared.files, &shared.answers.environment)))
    }

    /// The PCI address, unless the driver does not give it.
    pub fn pci(&self) -> Option<PciAddress> {
        self.0.identity.pci
    }

    /// The UUID that the masks accept, such as `GPU-4c1d…`. APUs have none, and partitions share their card's.
    pub fn uuid(&self) -> Option<String> {
        self.0.identity.unique_id.map(uuid)
    }

    /// The compiler's name for the chip, such as `gfx1151`.
    pub fn gfx_target(&self) -> Option<String> {
        self.0.identity.gfx_target()
    }

    /// HIP's number for this device, or `None` if a mask hides it or HIP cannot reach it.
    pub fn hip_ordinal(&self) -> Option<usize> {
        self.0.identity.hip_ordinal
    }

    /// Whether this is an APU.
    pub fn is_integrated(&self) -> bool {
        self.0.identity.integrated
    }

    /// A machine's devices, of which there is at least one.
    pub(super) fn all(mut discovery: Discovery) -> Result<(Arc<Shared>, Vec<Self>)> {
        if discovery.gpus.is_empty() {
            return Err(discovery.no_gpu());
        }
        let gpus = std::mem::take(&mut discovery.gpus);
        let shared = Arc::new(Shared::new(discovery));
        let devices = gpus.into_iter().map(|gpu| Self::new(&shared, gpu)).collect();
        Ok((shared, devices))
    }

    fn new(shared: &Arc<Shared>, Found { identity, context, device }: Found) -> Self {
        let poller = device.map(|device| Poller::new(shared, device, identity.agent.as_ref(), &context));
        let (shared, name, was_polled) = (Arc::clone(shared), OnceBox::new(), AtomicBool::new(false));
        Self(Arc::new(Inner { shared, identity, access: context.access, poller, name, was_polled }))
    }

    pub(super) fn select<'a>(
        shared: &Shared,
        devices: &'a [Self],
        selector: &Selector,
    ) -> Result<(usize, &'a Self)> {
        let gpus = devices.iter().map(|device| (&device.0.identity, device.0.access));
        let index = discovery::select(gpus, selector, &shared.answers.environment)?;
        Ok((
            index,
            devices.get(index).ok_or_else(|| Error::invalid(format!("there is no device {selector}")))?,
        ))
    }

    /// For a handle that the caller gets. The first poll opens files and may allocate, so it is made now.
    pub(crate) fn opened(&self) -> Result<&Self> {
        if !self.0.was_polled.load(Ordering::Relaxed) {
            let _ = self.memory();
        }
        self.0.poller.as_ref().map(|_| self).map_err(Error::clone)
    }

    /// The one poll.
    #[inline(always)]
    pub(crate) fn poll(&self, allocator: Allocator, inputs: Inputs) -> Result<DeviceMemory> {
        if !self.0.was_polled.load(Ordering::Relaxed) {
            self.log_once();
        }
        let poller = self.0.poller.as_ref().map_err(Error::clone)?;
        let mut memory = DeviceMemory(poller.unread);
        poller.fill(&self.0.shared, allocator, inputs, &mut memory.0)?;
        Ok(memory)
    }

    /// Tells a `tracing` subscriber, if there is one, what was found.
    #[cold]
    fn log_once(&self) {
        if self.0.was_polled.swap(true, Ordering::Relaxed) || !tracing::enabled!(tracing::Level::WARN) {
            return;
        }
        let pci = self.pci().map(tracing::field::display);
        let memory = match self.memory() {
            Ok(memory) => memory,
            Err(error) => return tracing::warn!(pci, %error, "cannot read the device"),
        };
        let pool = memory.0.driver().pool_name();
        tracing::debug!(pci, hip_ordinal = self.hip_ordinal(), %pool, ?memory, "opened the device");
        for finding in memory.findings() {
            let (code, raw, corrected) = (finding.code(), finding.raw(), finding.corrected());
            match finding.severity() {
                Severity::Warning => tracing::warn!(pci, code, raw, corrected, "{finding}"),
                Severity::Info => tracing::info!(pci, code, raw, corrected, "{finding}"),
            }
        }
    }

    pub(crate) fn sysfs_folder(&self) -> Option<&str> {
        self.0.identity.sysfs_folder.as_deref()
    }

    pub(crate) fn shared(&self) -> &Shared {
        &self.0.shared
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device")
            .field("pci", &self.pci())
            .field("hip_ordinal", &self.hip_ordinal())
            .finish_non_exhaustive()
    }
}

/// Serializes the device's identity, not its figures.
#[cfg(feature = "serde")]
impl serde::Serialize for Device {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeStruct;

        let mut fields = serializer.serialize_struct("Device", 6)?;
        fields.serialize_field("pci", &self.pci())?;
        fields.serialize_field("name", self.name())?;
        fields.serialize_field("hip_ordinal", &self.hip_ordinal())?;
        fields.serialize_field("integrated", &self.is_integrated())?;
        fields.serialize_field("gfx_target", &self.gfx_target())?;
        fields.serialize_field("uuid", &self.uuid())?;
        fields.end()
    }
}
