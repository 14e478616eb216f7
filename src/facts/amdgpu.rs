//! What Linux's amdgpu driver shows in files, with KFD, which is its interface for compute.

use super::{
    Fact, Fault,
    host::{CgroupMemory, RamParts},
};
use crate::types::PciAddress;

/// What discovery reads of the driver.
#[derive(Debug)]
pub(crate) struct Driver {
    pub cards: Vec<Card>,
    /// KFD's GPU nodes, in its order.
    pub nodes: Vec<Node>,
    /// The addresses of nodes that linger in KFD after their driver was unbound. They are not among `nodes`.
    pub unbound: Vec<PciAddress>,
    /// The banks of KFD's CPU nodes, summed.
    pub kfd_ram: Option<u64>,
    /// Whether KFD's topology could be listed.
    pub topology: Fact<()>,
    /// It rises when the topology changes.
    pub generation: Fact<u64>,
    /// Whether this process could open `/dev/kfd`.
    pub kfd_access: Fact<()>,
}

/// A PCI device that amdgpu drives.
#[derive(Debug, Clone)]
pub(crate) struct Card {
    pub dir: String,
    pub pci: Option<PciAddress>,
    pub device_id: Option<u32>,
    pub vram_total: Fact<u64>,
    pub gtt_total: Fact<u64>,
    /// The driver hides `board_info` on APUs; old kernels lack it altogether.
    pub has_board_info: bool,
    /// `SPX` to `CPX`, on a card that can be partitioned.
    pub compute_partition: Option<String>,
    /// Partitions draw on their memory partition undivided.
    pub shares_partition_memory: bool,
    /// An APU's: major, minor and revision.
    pub graphics_core: Option<[u32; 3]>,
    /// The sizes that an APU's firmware offers for the carve-out.
    pub carveout_options: Vec<u64>,
    /// An APU's.
    pub numa_node: Option<u32>,
    /// The kernel may switch it off when it is idle: that is allowed, and it drives no display.
    pub may_sleep: bool,
}

/// A GPU, or one partition of a GPU, in KFD's topology.
#[derive(Debug, Clone)]
pub(crate) struct Node {
    pub dir: String,
    pub gpu_id: Fact<u32>,
    pub properties: Fact<NodeProperties>,
    /// The size of the node's first memory bank, which is the pool that KFD serves it from.
    pub bank: Fact<u64>,
    /// Whether this process could open the render node.
    pub render_access: Fact<()>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct NodeProperties {
    pub pci: PciAddress,
    pub render_minor: Option<u64>,
    pub device_id: Option<u32>,
    pub gfx_target: Option<u32>,
    pub unique_id: Option<u64>,
    /// Old kernels show an APU as one node with the CPU, whose banks are RAM.
    pub has_cpu_cores: bool,
    /// The kernel has shared virtual memory, which managed memory needs, for this GPU.
    pub has_svm: bool,
}

/// KFD's per-process accounting of device allocations, summed over its processes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct KfdUse {
    pub on_device: u64,
    /// The part that the calling process holds, if the list shows which that is.
    pub by_caller: Option<u64>,
    /// On other nodes that draw on the same memory.
    pub on_peers: u64,
    pub processes: KfdProcesses,
}

/// Which processes KFD lists, on any GPU.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct KfdProcesses {
    pub count: u32,
    /// It changes when a process comes or goes.
    pub checksum: u64,
    pub includes_caller: bool,
}

/// What a started runtime adds to a poll.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RuntimeSample {
    /// What KFD would still admit: `HSA_AMD_AGENT_INFO_MEMORY_AVAIL`.
    pub available: Fact<u64>,
    pub pool_size: Option<u64>,
    /// VRAM that the driver has pinned, worked out when the runtime was first seen.
    pub pinned: u64,
}

/// What compute processes hold beyond their `vram_<gpu_id>` files, by their DRM fdinfo: buffers of `hipMemCreate`,
/// and host buffers in GTT. KFD counts those too.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct UnlistedUse {
    pub vram: u64,
    /// On any card.
    pub gtt: u64,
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

/// Everything that a poll rereads.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sample {
    pub vram_used: Fact<u64>,
    pub gtt_used: Fact<u64>,
    /// TTM's limit is for all cards together.
    pub other_cards_gtt: Fact<u64>,
    pub ram: Fact<RamParts>,
    /// What an MI300A's own NUMA node has available.
    pub local_node: Fact<u64>,
    pub kfd_use: Fact<KfdUse>,
    pub unlisted: Fact<UnlistedUse>,
    /// The most that compute processes can have charged to KFD's limit on RAM: their buffers on APUs, and all their
    /// anonymous memory, since no file shows which of it is pinned.
    pub kfd_ram_use: Fact<u64>,
    pub power: Fact<Power>,
    pub moved_out: Option<MovedOut>,
    pub dmem: Option<CgroupMemory>,
    pub memory_cgroup: Option<CgroupMemory>,
    pub runtime: Option<RuntimeSample>,
}

impl Sample {
    pub const EMPTY: Self = Self {
        vram_used: Err(Fault::NotRead),
        gtt_used: Err(Fault::NotRead),
        other_cards_gtt: Err(Fault::NotRead),
        ram: Err(Fault::NotRead),
        local_node: Err(Fault::NotRead),
        kfd_use: Err(Fault::NotRead),
        unlisted: Err(Fault::NotRead),
        kfd_ram_use: Err(Fault::NotRead),
        power: Err(Fault::NotRead),
        moved_out: None,
        dmem: None,
        memory_cgroup: None,
        runtime: None,
    };
}
