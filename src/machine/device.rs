//! The handle on one device.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use once_cell::race::OnceBox;

use super::{
    discovery::{
        found::Found,
        identity::{DeviceLabel, Identity},
    },
    driver::DriverPoller,
    memory::DeviceMemory,
    shared::Shared,
};
use crate::{
    allocator::Allocator,
    error::{Error, ErrorKind, Result},
    fact::{Fact, Fault},
    finding::Severity,
    limit::{
        account::Account,
        route::{Inputs, Route},
    },
    pci::PciAddress,
    rocm::{access::HipAccess, context::Context},
    selector::uuid,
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
    context: Context,
    render_access: Fact<()>,
    poller: Result<DriverPoller>,
    name: OnceBox<String>,
    was_polled: AtomicBool,
}

impl Device {
    /// Reads the figures now. It allocates nothing.
    ///
    /// If an input is missing, the others still give figures, and a finding says which way they may err.
    ///
    /// # Errors
    /// `Unreadable` or `PermissionDenied` if nothing sound is left. After `DeviceGone`, open the device again.
    #[doc(alias = "hipMemGetInfo")]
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
        memory.unsafe_gap.map_or(Ok(memory.free()), |gap| Err(gap.error()))
    }

    /// Whether this process could use the device through that allocator. It cannot if a container or a permission keeps
    /// it from the device nodes, or, for HIP's allocators, if KFD does not list the device or a mask hides it.
    ///
    /// A plan that asks anything of such a device is refused. It still has figures, unless KFD does not list it: then
    /// it has only Vulkan's.
    pub fn supports(&self, allocator: Allocator) -> bool {
        self.require_support(allocator).is_ok()
    }

    pub(crate) fn require_support(&self, allocator: Allocator) -> Result<()> {
        let Inner { context, render_access, .. } = &*self.0;
        let (cause, is_permission) = match (allocator, *render_access) {
            (Allocator::Vulkan, Ok(())) => return Ok(()),
            (Allocator::Vulkan, Err(fault)) => (
                format!("Its render node in /dev/dri cannot be opened ({fault})."),
                matches!(fault, Fault::Denied | Fault::Forbidden),
            ),
            _ => match context.access.finding() {
                None => return Ok(()),
                Some(finding) => (finding.to_string(), context.access.is_permission()),
            },
        };
        let kind = if is_permission { ErrorKind::PermissionDenied } else { ErrorKind::NoSuchDevice };
        Err(Error::new(
            kind,
            format!("this process cannot allocate {allocator} memory on {}. {cause}", self.label()),
        ))
    }

    /// What a sentence calls it.
    pub(crate) fn label(&self) -> DeviceLabel {
        DeviceLabel { hip_ordinal: self.hip_ordinal(), pci: self.pci() }
    }

    /// The product's name, from the machine's tables where they know it.
    pub fn name(&self) -> &str {
        let Inner { shared, identity, name, .. } = &*self.0;
        name.get_or_init(|| Box::new(identity.look_up_name(&shared.host.files, &shared.answers.environment)))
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

    pub(super) fn new(
        shared: &Arc<Shared>,
        Found { identity, context, render_access, device }: Found,
    ) -> Self {
        let poller =
            device.map(|device| DriverPoller::new(device, shared, identity.agent.as_ref(), &context));
        let (shared, name, was_polled) = (Arc::clone(shared), OnceBox::new(), AtomicBool::new(false));
        Self(Arc::new(Inner { shared, identity, context, render_access, poller, name, was_polled }))
    }

    /// For a handle that the caller gets. The first poll opens files and may allocate, so it is made now.
    pub(crate) fn opened(&self) -> Result<&Self> {
        if !self.0.was_polled.load(Ordering::Relaxed) {
            let _ = self.memory();
        }
        self.poller().map(|_| self)
    }

    /// The one poll.
    pub(crate) fn poll(&self, allocator: Allocator, inputs: Inputs) -> Result<DeviceMemory> {
        if !self.0.was_polled.load(Ordering::Relaxed) {
            self.log_once();
        }
        // HIP's allocators go through KFD, so without it no process has any of that memory.
        if self.0.context.access.is_closed_to_all() && allocator != Allocator::Vulkan {
            self.require_support(allocator)?;
        }
        let mut route = Route::new(0);
        let facts = self.poller()?.poll(&self.0.shared, allocator, inputs, &mut route)?;
        let mut context = self.0.context;
        if allocator != Allocator::Hip {
            context.drop_what_is_hips(allocator);
        } else if context.llama_uses_managed {
            context.managed_free = self.memory_for(Allocator::Managed).ok().map(|managed| managed.free());
        }
        Ok(DeviceMemory::new(facts, &mut route, context))
    }

    pub(crate) fn poller(&self) -> Result<&DriverPoller> {
        self.0.poller.as_ref().map_err(Error::clone)
    }

    /// Tells a `tracing` subscriber, if there is one, what was found.
    fn log_once(&self) {
        if self.0.was_polled.swap(true, Ordering::Relaxed) || !tracing::enabled!(tracing::Level::WARN) {
            return;
        }
        let pci = self.pci().map(tracing::field::display);
        let memory = match self.memory() {
            Ok(memory) => memory,
            Err(error) => return tracing::warn!(pci, %error, "cannot read the device"),
        };
        let pool = memory.route().rows().next().map(Account::name);
        tracing::debug!(pci, hip_ordinal = self.hip_ordinal(), pool, ?memory, "opened the device");
        for finding in memory.findings() {
            let (code, raw, corrected) = (finding.code(), finding.raw(), finding.corrected());
            match finding.severity() {
                Severity::Warning => tracing::warn!(pci, code, raw, corrected, "{finding}"),
                Severity::Info => tracing::info!(pci, code, raw, corrected, "{finding}"),
            }
        }
    }

    pub(crate) fn identity(&self) -> &Identity {
        &self.0.identity
    }

    pub(crate) fn render_access(&self) -> Fact<()> {
        self.0.render_access
    }

    pub(crate) fn access(&self) -> HipAccess {
        self.0.context.access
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
