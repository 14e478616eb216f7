//! What a poll reads of one device. Sizes are bytes.

use super::profile::AmdgpuProfile;
use crate::{
    allocator::Allocator,
    fact::{Fact, Fault},
    host::facts::{CgroupMemory, RamParts},
    rocm::kfd_processes::KfdProcesses,
};

/// All that the rules know of one device at one moment.
#[derive(Debug, Clone, Copy)]
pub(crate) struct AmdgpuFacts {
    pub profile: AmdgpuProfile,
    pub sample: AmdgpuSample,
    pub allocator: Allocator,
}

/// An input that no row of the route needs may be left unread.
#[derive(Debug, Clone, Copy)]
pub(crate) struct AmdgpuSample {
    pub vram_used: Fact<u64>,
    pub gtt_used: Fact<u64>,
    /// VRAM that the driver has pinned, as the render node gave it when it was first asked.
    pub pinned: Fact<u64>,
    /// VRAM that dmem cgroups keep from being evicted.
    pub protected: u64,
    /// TTM's limit is for all cards together.
    pub other_cards_gtt: Fact<u64>,
    pub ram: Fact<RamParts>,
    /// What an MI300A's own NUMA node has available.
    pub local_node: Fact<u64>,
    pub kfd_use: Fact<KfdUse>,
    /// Whether KFD has ever evicted one of the processes that it lists.
    pub was_evicted: Fact<bool>,
    pub unlisted: Fact<UnlistedUse>,
    pub kfd_ram_use: Fact<KfdRamUse>,
    pub power: Fact<Power>,
    pub moved_out: Option<MovedOut>,
    pub dmem: Option<CgroupMemory>,
    pub memory_cgroup: Option<CgroupMemory>,
    pub runtime: Option<RuntimeSample>,
}

impl AmdgpuSample {
    pub const UNREAD: Self = Self {
        vram_used: Err(Fault::NotRead),
        gtt_used: Err(Fault::NotRead),
        pinned: Err(Fault::NotRead),
        protected: 0,
        other_cards_gtt: Err(Fault::NotRead),
        ram: Err(Fault::NotRead),
        local_node: Err(Fault::NotRead),
        kfd_use: Err(Fault::NotRead),
        was_evicted: Err(Fault::NotRead),
        unlisted: Err(Fault::NotRead),
        kfd_ram_use: Err(Fault::NotRead),
        power: Err(Fault::NotRead),
        moved_out: None,
        dmem: None,
        memory_cgroup: None,
        runtime: None,
    };
}

/// What compute processes may have charged to KFD's limit on RAM.
#[derive(Debug, Clone, Copy)]
pub(crate) struct KfdRamUse {
    /// Their buffers on APUs.
    pub buffers: u64,
    /// All of their anonymous memory, since no file shows which of it is pinned.
    pub anonymous: Fact<u64>,
    /// Their mapped files, which each may have registered with KFD.
    pub files: u64,
}

/// KFD's per-process accounting of device allocations, summed over its processes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct KfdUse {
    pub on_device: u64,
    /// The part that the calling process holds, if the list shows which that is.
    pub by_caller: Option<u64>,
    /// On other nodes that draw on the same memory.
    pub on_peers: u64,
    /// On all nodes that may be partitions of the same card. It is read only for a partition.
    pub on_card: u64,
    pub processes: KfdProcesses,
}

/// What a started runtime adds to a poll.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RuntimeSample {
    /// What KFD would still admit: `HSA_AMD_AGENT_INFO_MEMORY_AVAIL`.
    pub available: Fact<u64>,
    pub pool_size: Option<u64>,
}

/// What compute processes hold beyond their `vram_<gpu_id>` files, by their DRM fdinfo: buffers of `hipMemCreate`,
/// and host buffers in GTT. KFD counts those too.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct UnlistedUse {
    /// Of the pool that `hipMalloc` draws on.
    pub in_pool: u64,
    /// All of their GTT, listed or not, on any card.
    pub all_gtt: u64,
    /// All that they hold of the pool, listed or not, that has been pushed out of it.
    pub away: u64,
}

/// A card's runtime power state.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Power {
    Awake,
    /// Also while it falls asleep or wakes.
    Asleep,
}

/// The buffers that belong in a card's VRAM and are now in RAM, by DRM fdinfo.
#[derive(Debug, Clone, Copy)]
pub(crate) struct MovedOut {
    pub bytes: u64,
    /// Some processes could not be looked into.
    pub is_partial: bool,
}
