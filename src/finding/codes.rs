//! The code of each kind of [`Finding`](crate::Finding), to match on. Later releases may add codes.

use super::Severity;

/// One kind of finding.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Kind {
    /// Its stable name.
    pub code: &'static str,
    /// Its severity, except where `meaning` says that it is only a note.
    pub severity: Severity,
    /// Where it can occur.
    pub occurs: Occurs,
    /// A sentence or two, in Markdown.
    pub meaning: &'static str,
}

/// Where a [`Kind`] of finding can occur.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Occurs {
    /// In any reading.
    AnyPlatform,
    /// In a reading on Linux.
    Linux,
    /// In a reading under WSL2 or Windows.
    Wddm,
    /// Only in advice, since it needs more than a poll reads.
    Advice,
}

macro_rules! codes {
    ($($occurs:ident { $($(#[doc = $meaning:literal])+ $severity:ident $name:ident = $code:literal;)* })*) => {
        $($($(#[doc = $meaning])+ pub const $name: &str = $code;)*)*

        /// Every code of this release.
        pub const ALL: &[&str] = &[$($($name,)*)*];

        /// Every kind of finding of this release.
        pub const KINDS: &[Kind] = &[$($(Kind {
            code: $name,
            severity: Severity::$severity,
            occurs: Occurs::$occurs,
            meaning: concat!($($meaning),+).trim_ascii(),
        },)*)*];
    };
}

codes! {
    AnyPlatform {
        /// A file or call failed. The message names it, and says which way the figures may err.
        Warning INPUT_UNREADABLE = "input-unreadable";
        /// HIP cannot use the device. It is a note if a container was given other GPUs.
        Warning HIP_UNREACHABLE = "hip-unreachable";
        /// A mask hides the device, or the runtime left it out.
        Info HIP_HIDDEN = "hip-hidden";
        /// The ordinal may be wrong. Select the device by PCI address.
        Warning HIP_ORDINAL_UNCERTAIN = "hip-ordinal-uncertain";
        /// HIP or HSA was asked and gave no answer.
        Warning RUNTIME_UNAVAILABLE = "runtime-unavailable";
        /// The runtime's total is below the pool, and HIP refuses a larger buffer unless `amdmem run` serves it.
        Warning RUNTIME_TOTAL_LOW = "runtime-total-low";
        /// The runtime's free figure is above the pool or has wrapped round, and is ignored.
        Warning RUNTIME_FREE_INVALID = "runtime-free-invalid";
        /// `GPU_MAX_HEAP_SIZE` or `HIP_HIDDEN_FREE_MEM` is honoured.
        Info USER_CAP = "user-cap";
        /// The host has less RAM available than the pool has room for.
        Info HOST_PRESSURE = "host-pressure";
        /// This allocator's rule here was read and not measured.
        Info ALLOCATOR_UNVERIFIED = "allocator-unverified";
        /// `GGML_CUDA_ENABLE_UNIFIED_MEMORY` sends llama.cpp to managed memory. It is a note unless less of that is
        /// free.
        Warning MANAGED_BY_VARIABLE = "managed-by-variable";
        /// An APU has a carve-out above 4 GiB, in which pinned and managed memory cannot lie.
        Info CARVEOUT_OUT_OF_REACH = "carveout-out-of-reach";
    }
    Linux {
        /// The desktop or Vulkan holds memory that `hipMemGetInfo` counts as free.
        Info GRAPHICS_USE = "graphics-use";
        /// Compute processes hold more than is in VRAM, so some have been pushed out.
        Warning COMPUTE_EVICTED = "compute-evicted";
        /// Compute processes have filled GTT, so any other work on the GPU would evict their buffers.
        Warning GTT_FILLED = "gtt-filled";
        /// KFD and amdgpu disagree on a card's size. The smaller counts.
        Warning KFD_BANK_MISMATCH = "kfd-bank-mismatch";
        /// HSA has no free figure, as before ROCm 5.3, so files stand in.
        Warning RUNTIME_FREE_UNAVAILABLE = "runtime-free-unavailable";
        /// Allocations reach GTT, so `total` is the carve-out plus GTT.
        Info APU_GTT_ADDED = "apu-gtt-added";
        /// Allocations go to GTT, so the carve-out is lost to compute. It is a note up to 4 GiB.
        Warning APU_CARVEOUT_STRANDED = "apu-carveout-stranded";
        /// A higher `pages_limit` would give enough more to be worth a reboot.
        Info APU_GTT_LIMIT = "apu-gtt-limit";
        /// `amdgpu.gttsize` and `pages_limit` differ, and the smaller wins.
        Warning APU_GTTSIZE_MISMATCH = "apu-gttsize-mismatch";
        /// The GTT limit is more than KFD admits.
        Info APU_LIMIT_ABOVE_RAM = "apu-limit-above-ram";
        /// This kernel never sends `hipMalloc` to GTT, so only the carve-out can be used.
        Info APU_CARVEOUT_ONLY = "apu-carveout-only";
        /// The files do not show which pool is used. The smaller figures are given.
        Warning APU_POOL_AMBIGUOUS = "apu-pool-ambiguous";
        /// The device is one partition of an Instinct card.
        Info PARTITION = "partition";
        /// The device is an MI300A, whose memory is the host's.
        Info UNIFIED_MEMORY = "unified-memory";
        /// Beyond `free`, an MI300A would spill into a neighbour's memory.
        Info NUMA_PRESSURE = "numa-pressure";
        /// `/proc/meminfo` is a container's or is hidden.
        Info CONTAINER_MEMINFO = "container-meminfo";
        /// A memory cgroup has a limit, which does not bind `hipMalloc` or Vulkan.
        Info MEMORY_CGROUP = "memory-cgroup";
        /// A dmem cgroup limits VRAM.
        Info DMEM_CGROUP = "dmem-cgroup";
        /// RAM lies in CMA blocks, which a GPU cannot use. It is a note up to 1 GiB.
        Warning CMA = "cma";
        /// Other programs have files mapped, which are obtainable and not free.
        Info MAPPED_FILES = "mapped-files";
        /// The card has no resizable BAR, which slows Vulkan engines.
        Warning SMALL_BAR = "small-bar";
        /// The kernel would disturb programs before it gave up some caches, so those are not free.
        Info SWAPS_FIRST = "swaps-first";
        /// The kernel would disturb programs before it used free RAM that lies in small blocks.
        Info RAM_FRAGMENTED = "ram-fragmented";
        /// Freed GPU pages in the kernel's pool count, though `MemAvailable` omits them.
        Info TTM_POOL = "ttm-pool";
        /// ZFS's cache counts as free, down to its minimum.
        Info ZFS_CACHE = "zfs-cache";
        /// The host has too little RAM for the buffers that would be evicted.
        Info EVICTION_NEEDS_RAM = "eviction-needs-ram";
        /// The card sleeps, and its programs' buffers count as used.
        Info CARD_ASLEEP = "card-asleep";
        /// The card may sleep, and the host has too little RAM for what it holds.
        Warning SLEEP_NEEDS_RAM = "sleep-needs-ram";
        /// Compute processes hold, or may hold, memory that KFD's files do not list.
        Info UNLISTED_COMPUTE = "unlisted-compute";
        /// Other processes may have pinned RAM, which spends KFD's limit.
        Info PINNED_UNSEEN = "pinned-unseen";
        /// A setting was made, but the driver is not using it.
        Warning SETTING_NOT_IN_EFFECT = "setting-not-in-effect";
        /// Vulkan reaches both pools of this APU, and so gets clearly more than HIP.
        Info VULKAN_GETS_MORE = "vulkan-gets-more";
    }
    Wddm {
        /// Splits what is not free into this process, other programs and the budget's reserve.
        Info WDDM_GAP = "wddm-gap";
        /// HIP on Windows does not see other programs, and allocating past `free` spills.
        Warning WINDOWS_HIP_BLIND = "windows-hip-blind";
        /// The driver is older than WDDM 3.1, so only resident memory is counted.
        Warning WDDM_NO_GROUPS = "wddm-no-groups";
        /// The card has no resizable BAR, so its VRAM is two segments.
        Warning WDDM_SMALL_BAR = "wddm-small-bar";
        /// An APU's shared memory is added to its dedicated memory.
        Info APU_SHARED_ADDED = "apu-shared-added";
        /// Shared memory is Windows' RAM, which WSL2 cannot see.
        Warning WSL_HOST_RAM_UNKNOWN = "wsl-host-ram-unknown";
        /// Some runtimes leave much of a large carve-out empty, so `free` may be too high.
        Warning WDDM_LARGE_CARVEOUT = "wddm-large-carveout";
        /// Windows' commit limit has less room than the device.
        Warning COMMIT_LIMIT = "commit-limit";
        /// This process holds more than its budget. Advice also gives it for a full card.
        Warning WDDM_SPILL = "wddm-spill";
    }
    Advice {
        /// Vulkan cannot use the device, since its render node is absent or denied.
        Warning VULKAN_UNREACHABLE = "vulkan-unreachable";
        /// HIP uses the carve-out, and GTT would give more.
        Info APU_CARVEOUT_IN_USE = "apu-carveout-in-use";
        /// By the card's size, error correction is on.
        Info ECC = "ecc";
        /// Much memory is in use that no process holds. It is a note unless every process could be seen.
        Warning MEMORY_UNHELD = "memory-unheld";
        /// A model that fits the device may be too large for RAM to map. It is often only a note.
        Warning MODEL_EXCEEDS_RAM = "model-exceeds-ram";
        /// A small integrated GPU is HIP's device 0 beside a card.
        Warning IGPU_IS_FIRST = "igpu-is-first";
    }
}
