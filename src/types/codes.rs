//! The code of each kind of [`Finding`](crate::Finding), to match on. Later releases may add codes.

macro_rules! codes {
    ($(#[$meaning:meta] $name:ident = $code:literal;)*) => {
        $(#[$meaning] pub const $name: &str = $code;)*

        /// Every code of this release.
        pub const ALL: &[&str] = &[$($name),*];
    };
}

codes! {
    /// A file or call failed.
    INPUT_UNREADABLE = "input-unreadable";
    /// HIP cannot use the device: KFD does not list it, or a device node is absent or denied.
    HIP_UNREACHABLE = "hip-unreachable";
    /// A mask hides the device, or the runtime left it out.
    HIP_HIDDEN = "hip-hidden";
    /// The ordinal may be wrong.
    HIP_ORDINAL_UNCERTAIN = "hip-ordinal-uncertain";
    /// HIP or HSA was asked and gave no answer: a library or symbol is missing, or a call failed.
    RUNTIME_UNAVAILABLE = "runtime-unavailable";
    /// The runtime's total is below the pool.
    RUNTIME_TOTAL_LOW = "runtime-total-low";
    /// The runtime's free figure is above the pool or has wrapped round, and is ignored.
    RUNTIME_FREE_INVALID = "runtime-free-invalid";
    /// `GPU_MAX_HEAP_SIZE` or `HIP_HIDDEN_FREE_MEM` is honoured.
    USER_CAP = "user-cap";
    /// The device allocates host RAM, and the host has less available than the pool has room for.
    HOST_PRESSURE = "host-pressure";
    /// The desktop or Vulkan holds memory that `hipMemGetInfo` counts as free.
    GRAPHICS_USE = "graphics-use";
    /// Compute processes hold more than is in VRAM, so some have been pushed out.
    COMPUTE_EVICTED = "compute-evicted";
    /// KFD and amdgpu disagree on a card's size.
    KFD_BANK_MISMATCH = "kfd-bank-mismatch";
    /// HSA has no free figure, as before ROCm 5.3, so files stand in.
    RUNTIME_FREE_UNAVAILABLE = "runtime-free-unavailable";
    /// Allocations go to GTT, so `total` is the carve-out plus GTT.
    APU_GTT_ADDED = "apu-gtt-added";
    /// Allocations go to GTT, so the carve-out is lost to compute.
    APU_CARVEOUT_STRANDED = "apu-carveout-stranded";
    /// A higher `pages_limit` would give more.
    APU_GTT_LIMIT = "apu-gtt-limit";
    /// `amdgpu.gttsize` and `pages_limit` differ, and the smaller wins.
    APU_GTTSIZE_MISMATCH = "apu-gttsize-mismatch";
    /// The GTT limit is more than KFD admits.
    APU_LIMIT_ABOVE_RAM = "apu-limit-above-ram";
    /// This kernel never redirects, so only the carve-out can be used.
    APU_CARVEOUT_ONLY = "apu-carveout-only";
    /// The files do not show which pool is used.
    APU_POOL_AMBIGUOUS = "apu-pool-ambiguous";
    /// The device is one partition of an Instinct card.
    PARTITION = "partition";
    /// The device is an MI300A, whose memory is the host's.
    UNIFIED_MEMORY = "unified-memory";
    /// Beyond `free`, an MI300A would spill into a neighbour's memory.
    NUMA_PRESSURE = "numa-pressure";
    /// `/proc/meminfo` is a container's, so the host's RAM is read elsewhere.
    CONTAINER_MEMINFO = "container-meminfo";
    /// A memory cgroup has a limit, which does not bind `hipMalloc`.
    MEMORY_CGROUP = "memory-cgroup";
    /// A dmem cgroup limits VRAM.
    DMEM_CGROUP = "dmem-cgroup";
    /// Splits what is not free into this process, other programs and the budget's reserve.
    WDDM_GAP = "wddm-gap";
    /// On Windows, unless `GPU_ENABLE_PAL` is 0: HIP does not see other programs, and allocating past `free` spills.
    WINDOWS_HIP_BLIND = "windows-hip-blind";
    /// The driver is older than WDDM 3.1, so only resident memory is counted.
    WDDM_NO_GROUPS = "wddm-no-groups";
    /// The card has no resizable BAR.
    WDDM_SMALL_BAR = "wddm-small-bar";
    /// An APU's shared memory is added to its dedicated memory.
    APU_SHARED_ADDED = "apu-shared-added";
    /// Shared memory is Windows' RAM, which WSL2 cannot see.
    WSL_HOST_RAM_UNKNOWN = "wsl-host-ram-unknown";
    /// RAM lies in CMA blocks, which a GPU's buffers cannot use.
    CMA = "cma";
    /// Other programs have files mapped, which are obtainable and not free.
    MAPPED_FILES = "mapped-files";
    /// Freed GPU pages in the kernel's pool count, though `MemAvailable` omits them.
    TTM_POOL = "ttm-pool";
    /// ZFS's cache counts as free, down to its minimum.
    ZFS_CACHE = "zfs-cache";
    /// The host has too little RAM for the buffers that would be evicted.
    EVICTION_NEEDS_RAM = "eviction-needs-ram";
    /// The card sleeps, and its programs' buffers count as used.
    CARD_ASLEEP = "card-asleep";
    /// The card may sleep, and the host has too little RAM for what it holds.
    SLEEP_NEEDS_RAM = "sleep-needs-ram";
    /// Compute processes hold, or may hold, memory that KFD's files do not list.
    UNLISTED_COMPUTE = "unlisted-compute";
    /// Other processes may have pinned RAM, which spends KFD's limit.
    PINNED_UNSEEN = "pinned-unseen";
    /// A setting was made, but the driver is not using it.
    SETTING_NOT_IN_EFFECT = "setting-not-in-effect";
    /// Vulkan reaches both pools of this APU, and so gets clearly more than HIP.
    VULKAN_GETS_MORE = "vulkan-gets-more";
    /// The rule for this allocator here was read and not measured, so the cautious figure is given.
    ALLOCATOR_UNVERIFIED = "allocator-unverified";
    /// `GGML_CUDA_ENABLE_UNIFIED_MEMORY` is set, so llama.cpp gets the figures of managed memory.
    MANAGED_BY_VARIABLE = "managed-by-variable";
    /// Under WDDM, some builds of HIP leave much of a large carve-out empty.
    WDDM_LARGE_CARVEOUT = "wddm-large-carveout";
    /// Only in [`Advice`](crate::Advice): a full card has spilled into system RAM.
    WDDM_SPILL = "wddm-spill";
    /// Only in advice: HIP uses the carve-out, and GTT would give more.
    APU_CARVEOUT_IN_USE = "apu-carveout-in-use";
    /// Only in advice: error correction takes a sixteenth of the card.
    ECC = "ecc";
    /// Only in advice: much memory is in use that no process holds.
    MEMORY_UNHELD = "memory-unheld";
    /// Only in advice: a model that fits the device may be too large for RAM to map.
    MODEL_EXCEEDS_RAM = "model-exceeds-ram";
    /// Only in advice: a small integrated GPU is HIP's device 0, beside a card.
    IGPU_IS_FIRST = "igpu-is-first";
}
