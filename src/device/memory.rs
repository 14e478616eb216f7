//! One reading of one device.

use std::fmt;

use crate::{
    rules::{hip::context::STARTUP_ESTIMATE, reading::Reading},
    types::{Allocator, Figures, Finding, Limit, Portion, Share},
};

/// A device's corrected figures at one moment, in bytes: `total >= usable >= obtainable >= free`.
///
/// It is a plain value, which costs no allocation to make or copy. None of its methods reads anything.
///
/// ```
/// let snapshot = amdmem::Snapshot::load("examples/snapshots/strix-halo.json")?;
/// let device = snapshot.replay()?.device(0)?;
/// // A Strix Halo with 96 GiB of GTT, of which HIP shows 15.49 GiB.
/// let memory = device.memory()?;
/// assert_eq!(memory.usable(), 96 << 30);
/// assert!(memory.findings().iter().any(|finding| finding.code() == "apu-gtt-added"));
/// # Ok::<(), amdmem::Error>(())
/// ```
#[derive(Clone, Copy)]
#[doc(alias = "hipMemGetInfo")]
pub struct DeviceMemory(pub(crate) Reading);

impl DeviceMemory {
    /// The way to allocate that the figures are for.
    pub fn allocator(&self) -> Allocator {
        self.0.driver().allocator()
    }

    /// How much memory the device has. On an APU this may include memory that the allocator cannot reach.
    pub fn total(&self) -> u64 {
        self.0.bounds.total
    }

    /// How much could be held, in all, on an otherwise idle machine.
    pub fn usable(&self) -> u64 {
        self.0.bounds.usable
    }

    /// How much more the driver would grant now, if it may push other programs' buffers out.
    pub fn obtainable(&self) -> u64 {
        self.0.bounds.obtainable
    }

    /// How much more can be allocated now, evicting nobody and neither spilling nor swapping.
    pub fn free(&self) -> u64 {
        self.0.bounds.free
    }

    /// `usable - free`.
    pub fn used(&self) -> u64 {
        self.figures().used()
    }

    /// The limit that sets `free`.
    pub fn limited_by(&self) -> Limit {
        self.0.bounds.limit
    }

    /// The four figures alone.
    pub fn figures(&self) -> Figures {
        self.0.bounds.figures()
    }

    /// Whether allocating here spends the host's RAM, as it does on most APUs. A plan must then count the device's
    /// part and the host's together, which [`Machine::fit`](crate::Machine::fit) does.
    pub fn draws_on_host(&self) -> bool {
        self.0.driver().draws_on_host()
    }

    /// The largest single buffer that can be allocated. For `hipMalloc` it is unknown on Windows, and elsewhere
    /// unless HIP was asked: see [`Runtime::AskHip`](crate::Runtime::AskHip).
    pub fn largest_allocation(&self) -> Option<u64> {
        self.0.largest_allocation()
    }

    /// Whether the reading was made beside a started ROCm runtime.
    pub fn runtime_started(&self) -> bool {
        self.0.context.hip.is_some() || self.0.driver().runtime_started()
    }

    /// Whether the kernel has switched the card off to save power. Starting a runtime would wake it.
    pub fn is_asleep(&self) -> bool {
        self.0.is_asleep()
    }

    /// An estimate of what the runtime will take for itself, if it has not started. No figure includes it.
    pub fn startup_estimate(&self) -> Option<u64> {
        (!self.runtime_started()).then_some(STARTUP_ESTIMATE)
    }

    /// Whether every input that bounds `free` was read. If not, a finding names the one that is missing.
    pub fn is_complete(&self) -> bool {
        self.0.driver().is_complete()
    }

    /// An APU's dedicated memory, under WSL2 and Windows.
    pub fn dedicated(&self) -> Option<Portion> {
        self.0.driver().portions().map(|[dedicated, _]| dedicated)
    }

    /// An APU's shared memory, under WSL2 and Windows.
    pub fn shared(&self) -> Option<Portion> {
        self.0.driver().portions().map(|[_, shared]| shared)
    }

    /// What was corrected and why, and what is in doubt, with the warnings first. This allocates.
    pub fn findings(&self) -> Vec<Finding> {
        self.0.findings()
    }

    /// The parts of `total`, which sum to it: first what is not usable, then what is used, and last `free`.
    /// Other empty parts are left out.
    pub fn breakdown(&self) -> Vec<Share> {
        self.0.breakdown()
    }

    /// The parts of `free` that other tools show as used RAM: the kernel's pool of freed GPU pages, and ZFS's cache.
    pub fn reclaimable(&self) -> Vec<Share> {
        self.0.reclaimable()
    }
}

impl fmt::Debug for DeviceMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceMemory")
            .field("total", &self.total())
            .field("usable", &self.usable())
            .field("obtainable", &self.obtainable())
            .field("free", &self.free())
            .field("limited_by", &self.limited_by())
            .finish_non_exhaustive()
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for DeviceMemory {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeStruct;

        let mut fields = serializer.serialize_struct("DeviceMemory", 16)?;
        fields.serialize_field("allocator", &self.allocator())?;
        fields.serialize_field("total", &self.total())?;
        fields.serialize_field("usable", &self.usable())?;
        fields.serialize_field("obtainable", &self.obtainable())?;
        fields.serialize_field("free", &self.free())?;
        fields.serialize_field("used", &self.used())?;
        fields.serialize_field("largest_allocation", &self.largest_allocation())?;
        fields.serialize_field("limited_by", self.limited_by().as_str())?;
        fields.serialize_field("draws_on_host", &self.draws_on_host())?;
        fields.serialize_field("runtime_started", &self.runtime_started())?;
        fields.serialize_field("startup_estimate", &self.startup_estimate())?;
        fields.serialize_field("complete", &self.is_complete())?;
        fields.serialize_field("dedicated", &self.dedicated())?;
        fields.serialize_field("shared", &self.shared())?;
        fields.serialize_field("reclaimable", &self.reclaimable())?;
        fields.serialize_field("findings", &self.findings())?;
        fields.end()
    }
}
