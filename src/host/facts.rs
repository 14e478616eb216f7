//! What the host shows of its RAM. Sizes are bytes.

use crate::fact::{Fact, Fault};
#[cfg(feature = "serde")]
use crate::fact::{is_not_recorded, not_recorded};

/// The kernel's own name for TTM's module, and then those that it has in AMD's packaged drivers.
pub(crate) const TTM_MODULES: [&str; 3] = ["ttm", "amdttm", "amd_ttm"];

/// What is read once.
#[derive(Debug, Clone)]
pub(crate) struct Host {
    pub meminfo_total: Fact<u64>,
    /// A FUSE file, such as LXC's, is mounted over `/proc/meminfo`.
    pub meminfo_is_fuse: bool,
    /// Each NUMA node's number and `MemTotal`, if a rule needs them.
    pub numa_nodes: Vec<(u32, u64)>,
    /// The RAM that KFD saw when it loaded.
    pub kfd_ram: Option<u64>,
    /// `pages_limit` of TTM, the kernel's memory manager for GPUs, in bytes.
    pub ttm_limit: Option<u64>,
    pub page_size: u64,
    /// One of `TTM_MODULES`.
    pub ttm_module: &'static str,
    /// `amdgpu.no_system_mem_limit` is set.
    pub no_system_limit: bool,
    pub visibility: Visibility,
}

/// What may hold RAM that no line of `/proc/meminfo` shows.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct HiddenHolders {
    /// TTM's `page_pool_size`, in bytes.
    pub ttm_pool_limit: Option<u64>,
    pub has_zfs: bool,
    pub has_zram: bool,
    /// Another vendor's GPU driver, VirtualBox's, or a balloon.
    pub has_others: bool,
}

/// `/proc/zoneinfo`, summed over the zones.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Zones {
    pub managed: u64,
    /// What the page allocator keeps back.
    pub reserve: u64,
    /// The low watermark.
    pub low: u64,
    /// Blocks of the contiguous memory allocator, which take only pages that the kernel can move.
    pub cma: u64,
    /// Compressed pages of zram and zswap.
    pub compressed: u64,
}

/// The lines of a meminfo file that bear on available RAM.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Meminfo {
    /// `MemAvailable`. A NUMA node's file has none.
    pub available: Option<u64>,
    pub free: u64,
    /// File pages that the kernel can reclaim.
    pub page_cache: Option<u64>,
    /// The part of them that was in use lately.
    pub active_cache: u64,
    /// File pages that must be written before they can be reclaimed.
    pub dirty: u64,
    /// All file pages, locked ones and shared memory too.
    pub cached: u64,
    /// File pages, shared memory too, that some process has mapped.
    pub mapped: u64,
    pub shmem: u64,
    pub anonymous: Option<u64>,
    /// The kernel's own caches.
    pub reclaimable: u64,
    /// Freed GPU pages that TTM keeps in a pool, on kernels that count them.
    pub gpu_reclaim: Option<u64>,
    /// The pages that TTM has in use, on those kernels.
    pub gpu_active: Option<u64>,
    pub cma_total: Option<u64>,
    pub cma_free: u64,
    pub has_swap: bool,
    /// The anonymous and shared pages that the kernel can swap out.
    pub swappable: u64,
    /// `MemTotal` less every line that accounts for RAM; `None` if one of the large ones is missing.
    pub unaccounted: Option<u64>,
}

impl Meminfo {
    /// Two NUMA nodes together.
    pub fn plus(self, other: Self) -> Self {
        let both = |a: Option<u64>, b: Option<u64>| Some(a?.saturating_add(b?));
        Self {
            free: self.free.saturating_add(other.free),
            page_cache: both(self.page_cache, other.page_cache),
            cached: self.cached.saturating_add(other.cached),
            mapped: self.mapped.saturating_add(other.mapped),
            shmem: self.shmem.saturating_add(other.shmem),
            anonymous: both(self.anonymous, other.anonymous),
            reclaimable: self.reclaimable.saturating_add(other.reclaimable),
            gpu_reclaim: both(self.gpu_reclaim, other.gpu_reclaim),
            gpu_active: both(self.gpu_active, other.gpu_active),
            ..Self::default()
        }
    }
}

/// The inputs beside meminfo. Each is read only where it can change the answer.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RamDetails {
    pub zones: Fact<Zones>,
    /// Free RAM in small blocks.
    pub fragments: Fact<u64>,
    pub holders: HiddenHolders,
    /// The files that the calling process has mapped.
    pub own_mapped: Fact<u64>,
    pub largest_mapping: Fact<LargestMapping>,
    pub compressed: Fact<u64>,
    /// Pipes and sockets, where cgroups count them.
    pub kernel_buffers: Fact<u64>,
    pub swap: Fact<SwapRoom>,
    /// Of every card.
    pub gtt_used: Fact<u64>,
    pub zfs: Fact<ZfsCache>,
}

impl RamDetails {
    pub fn of_zones_alone(zones: Fact<Zones>) -> Self {
        Self {
            zones,
            fragments: Err(Fault::NotRead),
            holders: HiddenHolders::default(),
            own_mapped: Err(Fault::NotRead),
            largest_mapping: Err(Fault::NotRead),
            compressed: Err(Fault::NotRead),
            kernel_buffers: Err(Fault::NotRead),
            swap: Err(Fault::NotRead),
            gtt_used: Err(Fault::NotRead),
            zfs: Err(Fault::NotRead),
        }
    }
}

/// The most that any one other process has in RAM of its mapped files.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct LargestMapping {
    pub files: u64,
    /// The most that does not pass for code.
    pub data: u64,
}

/// The room that is left in swap areas.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct SwapRoom {
    pub on_disk: u64,
    /// `None` without zram.
    pub on_zram: Option<u64>,
}

/// ZFS's own cache of files, the ARC.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ZfsCache {
    pub size: u64,
    pub minimum: u64,
}

/// `MemAvailable`, and the parts by which it is wrong for a GPU.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct RamParts {
    pub available: u64,
    /// How much is still available when the kernel may start to swap.
    pub before_swap: u64,
    /// The part of `available` that lies in small blocks, where the kernel would disturb programs before it used them.
    pub fragmented: u64,
    /// Why that is not known.
    pub fragments_fault: Option<Fault>,
    /// The part of `available` that lies in CMA blocks.
    pub in_cma: u64,
    /// The size of those blocks, as far as it is known.
    pub cma_size: u64,
    /// Why it is not known.
    pub cma_fault: Option<Fault>,
    /// The page cache outside them that cannot be taken without disturbing someone.
    pub kept_cache: u64,
    /// The same, of `in_cma`.
    pub kept_in_cma: u64,
    /// The part of `kept_cache` that cannot be taken at all.
    pub working_set: u64,
    /// That is for other programs' mapped files, and not because the kernel would swap first.
    pub is_kept_for_mappings: bool,
    /// Shared memory, if there is much. TTM copies buffers there when it is at its limit.
    pub shared: u64,
    /// The most that TTM has in use, on a machine where that can be more than the cards' GTT shows.
    pub in_ttm: u64,
    /// TTM's pages by the kernel's own count, or 0. A buffer on its way back into GTT shows only here.
    pub gpu_active: u64,
    /// The most that they can be, where the kernel does not count them.
    pub maybe_gpu_active: u64,
    /// All programs' mapped files and shared memory.
    pub all_mapped: u64,
    /// Beyond `available`: freed pages in TTM's pool.
    pub ttm_pool: u64,
    pub ttm_pool_is_estimate: bool,
    /// RAM that nothing accounts for, and that does not count: it may be in that pool, or be held by something else.
    pub maybe_ttm_pool: u64,
    /// Beyond `available`: that pool and ZFS's cache, where the kernel would disturb programs while it shrinks them.
    pub slow_caches: u64,
    /// Beyond `available`: programs' memory that swap has room for.
    pub swappable: u64,
    /// Beyond `available`: ZFS's cache above its minimum.
    pub zfs: u64,
    /// All programs' anonymous memory, which bounds what they have pinned for a GPU.
    pub anonymous: Option<u64>,
}

/// The host's memory as a program in this process's cgroup sees it, on any platform.
#[derive(Debug, Clone, Copy)]
pub(crate) struct HostRam {
    pub total: Fact<u64>,
    pub available: Fact<u64>,
    pub cgroup: Option<CgroupMemory>,
    /// Only Windows shows it.
    pub commit: Option<Commit>,
}

/// The tightest limits along a cgroup's ancestors.
#[derive(Debug, Clone, Copy)]
pub(crate) struct CgroupMemory {
    /// `None` if it cannot be read.
    pub limit: Option<u64>,
    pub free: Fact<u64>,
}

/// Which processes `/proc` lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Visibility {
    All,
    /// It is mounted with `hidepid`.
    OwnUser,
    /// Those of a PID namespace, under ids that KFD does not use.
    Container,
}

/// The RAM for the host's part of a plan, in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct HostMemory {
    /// The machine's RAM, also inside a container.
    pub total: u64,
    /// What the machine can give without swapping.
    pub available: u64,
    /// What this process can take: `available`, within what its memory cgroup or Windows' commit limit has left.
    pub free: u64,
    /// The limit of this process's memory cgroup, if it has one.
    pub cgroup_limit: Option<u64>,
}

/// Windows' own RAM, which WSL2 cannot see.
#[derive(Debug, Clone, Copy)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct WindowsMemory {
    pub total: u64,
    pub available: u64,
    #[cfg_attr(feature = "serde", serde(default = "not_recorded", skip_serializing_if = "is_not_recorded"))]
    pub commit: Fact<Commit>,
}

/// Windows promises no more memory than RAM and its page files can hold.
#[derive(Debug, Clone, Copy)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Commit {
    pub limit: u64,
    pub available: u64,
    /// By how much the page files may still grow, and both figures with them.
    #[cfg_attr(feature = "serde", serde(default))]
    pub growth: u64,
}
