//! One reading of one device.

use std::{cmp::Reverse, fmt};

use crate::{
    Finding,
    device::with_deferred_facts,
    facts,
    rules::{self, Figures, runtime::Context},
};

/// A device's corrected figures at one moment, in bytes: `total >= usable >= obtainable >= free`.
///
/// It is a plain value, which costs no allocation to make or copy.
///
/// ```
/// # let snapshot = amdmem::Snapshot::parse(include_bytes!("../examples/snapshots/strix-halo.json"))?;
/// # let device = snapshot.replay()?.device(0)?;
/// // A Strix Halo with 96 GiB of GTT, of which HIP shows 15.49 GiB.
/// let memory = device.memory()?;
/// assert_eq!(memory.usable(), 96 << 30);
/// assert!(memory.findings().iter().any(|finding| finding.code() == "apu-gtt-added"));
/// # Ok::<(), amdmem::Error>(())
/// ```
#[derive(Clone, Copy)]
#[doc(alias = "hipMemGetInfo")]
pub struct DeviceMemory {
    pub(crate) figures: Figures,
    pub(crate) basis: Basis,
    pub(crate) context: Context,
}

/// The facts behind a reading, kept so that its sentences can be made on demand.
#[derive(Debug, Clone, Copy)]
#[allow(clippy::large_enum_variant, reason = "a poll may not allocate")]
pub(crate) enum Basis {
    Amdgpu(rules::amdgpu::profile::Profile, facts::amdgpu::Sample),
    Wddm(rules::wddm::Profile, facts::wddm::Sample),
}

/// The limit that sets [`DeviceMemory::free`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Limit {
    /// The card's VRAM, or an APU's carve-out.
    Vram,
    /// The kernel's limit on RAM that is mapped for the GPU.
    Gtt,
    /// The host's available RAM.
    HostMemory,
    /// The available RAM of an MI300A's own NUMA node.
    NumaNode,
    /// An Instinct partition's share.
    Partition,
    /// What the compute driver's own books admit.
    KfdLimit,
    /// A device-memory cgroup.
    DmemCgroup,
    /// The process's WDDM budget.
    Budget,
    /// An APU's shared memory under WDDM.
    SharedMemory,
    /// `GPU_MAX_HEAP_SIZE` or `HIP_HIDDEN_FREE_MEM`.
    UserCap,
}

impl Limit {
    /// A stable name, such as `host-memory`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Vram => "vram",
            Self::Gtt => "gtt",
            Self::HostMemory => "host-memory",
            Self::NumaNode => "numa-node",
            Self::Partition => "partition",
            Self::KfdLimit => "kfd-limit",
            Self::DmemCgroup => "dmem-cgroup",
            Self::Budget => "wddm-budget",
            Self::SharedMemory => "shared-memory",
            Self::UserCap => "user-cap",
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// An APU's dedicated or shared memory under WDDM.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Portion {
    /// Its size.
    pub total: u64,
    /// What can be allocated in it now.
    pub free: u64,
}

impl DeviceMemory {
    /// How much memory the device has. On an APU this may include memory that `hipMalloc` cannot reach.
    #[inline]
    pub fn total(&self) -> u64 {
        self.figures.total
    }

    /// How much `hipMalloc` could hold, in all, on an otherwise idle machine.
    #[inline]
    pub fn usable(&self) -> u64 {
        self.figures.usable
    }

    /// How much more the driver would grant now, if it may push other programs' buffers out.
    #[inline]
    pub fn obtainable(&self) -> u64 {
        self.figures.obtainable
    }

    /// How much more can be allocated now, evicting nobody and neither spilling nor swapping.
    #[inline]
    pub fn free(&self) -> u64 {
        self.figures.free
    }

    /// `usable - free`.
    #[inline]
    pub fn used(&self) -> u64 {
        self.usable().saturating_sub(self.free())
    }

    /// The limit that sets `free`.
    #[inline]
    pub fn limited_by(&self) -> Limit {
        self.figures.limit
    }

    /// The largest single buffer that HIP accepts. It is unknown unless HIP was asked: see
    /// [`Runtime::AskHip`](crate::Runtime::AskHip).
    pub fn largest_allocation(&self) -> Option<u64> {
        self.context.largest_allocation(self.usable())
    }

    /// Whether the reading was made beside a started ROCm runtime.
    pub fn runtime_started(&self) -> bool {
        self.context.hip.is_some()
            || match &self.basis {
                Basis::Amdgpu(_, sample) => sample.runtime.is_some(),
                Basis::Wddm(_, sample) => sample.runtime_started,
            }
    }

    /// An estimate of what the runtime will take for itself, if it has not started. No figure includes it.
    pub fn startup_estimate(&self) -> Option<u64> {
        (!self.runtime_started()).then_some(rules::runtime::STARTUP_ESTIMATE)
    }

    /// Whether every input that bounds `free` was read. If not, a finding names the one that is missing.
    pub fn is_complete(&self) -> bool {
        match &self.basis {
            Basis::Amdgpu(profile, sample) => profile.gap_in_free(sample).is_none(),
            Basis::Wddm(profile, sample) => profile.gap_in_free(sample).is_none(),
        }
    }

    /// An APU's dedicated memory, under WSL2 and Windows.
    pub fn dedicated(&self) -> Option<Portion> {
        self.portions().map(|[dedicated, _]| dedicated)
    }

    /// An APU's shared memory, under WSL2 and Windows.
    pub fn shared(&self) -> Option<Portion> {
        self.portions().map(|[_, shared]| shared)
    }

    /// What was corrected and why, and what is in doubt, with the warnings first. This allocates, and
    /// for an APU it reads the few files that bear on advice alone.
    pub fn findings(&self) -> Vec<Finding> {
        let basis = match self.basis {
            Basis::Amdgpu(profile, sample) => Basis::Amdgpu(with_deferred_facts(profile), sample),
            whole => whole,
        };
        Self { basis, ..*self }.findings_so_far()
    }

    /// The findings that need no further reading. An APU's advice may be inexact or missing.
    pub(crate) fn findings_so_far(&self) -> Vec<Finding> {
        let mut findings = match &self.basis {
            Basis::Amdgpu(profile, sample) => profile.findings(sample, &self.context),
            Basis::Wddm(profile, sample) => profile.findings(sample, &self.context),
        };
        findings.sort_by_key(|finding| Reverse(finding.severity()));
        findings
    }

    fn portions(&self) -> Option<[Portion; 2]> {
        match &self.basis {
            Basis::Wddm(profile, sample) if profile.integrated => {
                Some(profile.parts(sample).map(|part| Portion { total: part.total, free: part.free }))
            }
            _ => None,
        }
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

        let mut fields = serializer.serialize_struct("DeviceMemory", 13)?;
        fields.serialize_field("total", &self.total())?;
        fields.serialize_field("usable", &self.usable())?;
        fields.serialize_field("obtainable", &self.obtainable())?;
        fields.serialize_field("free", &self.free())?;
        fields.serialize_field("used", &self.used())?;
        fields.serialize_field("largest_allocation", &self.largest_allocation())?;
        fields.serialize_field("limited_by", self.limited_by().as_str())?;
        fields.serialize_field("runtime_started", &self.runtime_started())?;
        fields.serialize_field("startup_estimate", &self.startup_estimate())?;
        fields.serialize_field("complete", &self.is_complete())?;
        fields.serialize_field("dedicated", &self.dedicated())?;
        fields.serialize_field("shared", &self.shared())?;
        fields.serialize_field("findings", &self.findings())?;
        fields.end()
    }
}
