//! What Linux's amdgpu driver, KFD and the host show in files.

use super::{CgroupMemory, Fact, Fault};
use crate::PciAddress;

/// Everything that is read once.
#[derive(Debug)]
pub(crate) struct Driver {
    pub cards: Vec<Card>,
    /// KFD's GPU nodes, in its order.
    pub nodes: Vec<Node>,
    /// Whether KFD's topology could be listed.
    pub topology: Fact<()>,
    pub generation: Fact<u64>,
    /// Whether this process could open `/dev/kfd`.
    pub kfd_access: Fact<()>,
    /// Only its size; `Inventory::host` has the rest.
    pub host: Host,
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
}

/// A GPU, or one partition of a GPU, in KFD's topology.
#[derive(Debug, Clone)]
pub(crate) struct Node {
    pub dir: String,
    pub gpu_id: Fact<u32>,
    pub properties: Fact<NodeProperties>,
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
}

#[derive(Debug, Clone)]
pub(crate) struct Host {
    pub meminfo_total: Fact<u64>,
    /// Each NUMA node's number and `MemTotal`.
    pub numa_nodes: Vec<(u32, u64)>,
    /// The banks of KFD's CPU nodes, summed.
    pub kfd_ram: Option<u64>,
    /// TTM's `pages_limit`, in bytes.
    pub ttm_limit: Option<u64>,
    pub page_size: u64,
    /// The driver is AMD's packaged one, whose TTM module is `amdttm`.
    pub packaged: bool,
    pub no_system_limit: bool,
}

/// What is read about one device when it is opened.
#[derive(Debug, Clone, Default)]
pub(crate) struct Details {
    pub graphics_core: Option<[u32; 3]>,
    /// The sizes that the firmware offers for the carve-out.
    pub carveout_options: Vec<u64>,
    /// Those were left unread, since only a remedy needs them.
    pub options_deferred: bool,
    pub numa_node: Option<u32>,
    /// Partitions draw on their memory partition undivided.
    pub shares_partition_memory: bool,
}

/// What the page allocator keeps back, from `/proc/zoneinfo`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Watermarks {
    pub managed: u64,
    pub reserve: u64,
    pub low: u64,
}

/// NUMA nodes' memory. Unlike `/proc/meminfo`, it has no `MemAvailable`.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct NodeMemory {
    pub free: u64,
    pub page_cache: u64,
    pub reclaimable: u64,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum HostSample {
    /// `MemAvailable` plus `GPUReclaim`.
    Available(u64),
    Nodes(NodeMemory),
}

/// The device allocations that KFD has admitted, summed over its processes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Ledger {
    pub own: u64,
    /// On other nodes that draw on the same memory.
    pub peers: u64,
}

/// What a started runtime adds to a poll.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RuntimeSample {
    /// `HSA_AMD_AGENT_INFO_MEMORY_AVAIL`.
    pub available: Fact<u64>,
    pub pool_size: Option<u64>,
    /// Worked out once, when the runtime was first seen.
    pub pinned: u64,
}

/// Everything that a poll rereads.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sample {
    pub vram_used: Fact<u64>,
    pub gtt_used: Fact<u64>,
    pub host: Fact<HostSample>,
    pub local_node: Fact<NodeMemory>,
    pub ledger: Fact<Ledger>,
    pub dmem: Option<CgroupMemory>,
    pub runtime: Option<RuntimeSample>,
}

impl Sample {
    pub const EMPTY: Self = Self {
        vram_used: Err(Fault::NotRead),
        gtt_used: Err(Fault::NotRead),
        host: Err(Fault::NotRead),
        local_node: Err(Fault::NotRead),
        ledger: Err(Fault::NotRead),
        dmem: None,
        runtime: None,
    };
}

/// A process's use of one card, from DRM fdinfo.
#[derive(Debug, Clone, Default)]
pub(crate) struct Client {
    pub id: Option<u64>,
    pub pasid: Option<u64>,
    pub vram: ClientUse,
    pub gtt: ClientUse,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ClientUse {
    pub resident: u64,
    /// The part that other clients hold too.
    pub shared: u64,
}

/// A process that this one can see in `/proc`.
#[derive(Debug, Clone)]
pub(crate) struct Process {
    pub pid: u32,
    pub name: Option<String>,
    pub clients: Vec<Client>,
    pub has_kfd_open: bool,
}

/// A process in KFD's books, which use the host's process ids.
#[derive(Debug, Clone)]
pub(crate) struct ComputeProcess {
    pub pid: u32,
    /// The name of whatever has that id in our `/proc`.
    pub name: Option<String>,
    pub pasid: Option<u64>,
    pub bytes: u64,
}

#[derive(Debug, Clone)]
pub(crate) struct Processes {
    pub local: Fact<Vec<Process>>,
    /// How many processes would not show their descriptors.
    pub hidden: usize,
    pub compute: Fact<Vec<ComputeProcess>>,
    pub in_pid_namespace: bool,
}
