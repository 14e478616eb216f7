//! The RAM that a GPU can have. `MemAvailable` is wrong for that in both directions.

use super::{
    facts::{Meminfo, RamDetails, RamParts, Zones},
    fragments::{self, fragmented},
    page_cache::{behind_mapped_files, has_mapped_file, reaches_mapped_pages, working_set},
    ram_rule::RamRule,
    swap, ttm_pool,
};
use crate::{
    fact::{Fact, Fault},
    size::{MIB, near},
};

/// Large blocks run out before the last free pages do, so the kernel starts to swap about this far above its watermark.
const EARLY_SWAP: u64 = 64 * MIB;

/// Whether the kernel, once it starts to reclaim, may swap programs out or take their mapped files.
fn reclaim_disturbs(rule: &RamRule, meminfo: &Meminfo, details: &RamDetails) -> bool {
    swap::has_room(meminfo, details.swap) || has_mapped_file(rule.ram, meminfo, details)
}

/// Whether taking free RAM can disturb anyone, if all of it lies in small blocks.
pub(super) fn wants_fragments(rule: &RamRule, meminfo: &Meminfo, details: &RamDetails) -> bool {
    reclaim_disturbs(rule, meminfo, details)
        || reaches_mapped_pages(meminfo.free, usual_watermarks(rule.ram).low, meminfo, details)
}

/// Details other than the zones that were not read leave the result too low, never too high.
pub(crate) fn ram_parts(rule: &RamRule, meminfo: &Meminfo, details: &RamDetails) -> Fact<RamParts> {
    let available = meminfo.available.unwrap_or_else(|| estimate_available(rule, meminfo, details.zones, 1));
    let unavailable = rule.ram.checked_sub(available).ok_or(Fault::Implausible)?;
    let (cma_size, cma_fault) = cma_size(rule, meminfo, details.zones);
    let in_cma = in_cma(meminfo, available, cma_size, cma_fault.is_some());
    let zfs = details.zfs.ok().filter(|cache| cache.size <= unavailable);
    let zfs = zfs.map_or(0, |cache| cache.size.saturating_sub(cache.minimum));
    let counted_pool = ttm_pool::counted(meminfo).filter(|&pool| pool <= unavailable - zfs);
    let unaccounted = ttm_pool::unaccounted(rule, meminfo, details).unwrap_or(0).min(unavailable - zfs);
    let pool = counted_pool.unwrap_or_else(|| ttm_pool::estimate(rule, meminfo, unaccounted, details));

    // ZFS's cache shrinks slowly, and so does TTM's pool in kernels too old to count it. Meanwhile the kernel reclaims.
    let may_swap = swap::has_room(meminfo, details.swap);
    let would_disturb = reclaim_disturbs(rule, meminfo, details);
    let slow_zfs = if would_disturb { zfs } else { 0 };
    let slow_pool = if would_disturb && meminfo.gpu_reclaim.is_none() { pool } else { 0 };
    // It also swaps before it drops cache that is dirty or was used lately.
    let active = if may_swap { meminfo.active_cache.saturating_add(meminfo.dirty) } else { 0 };

    let low_watermark = usual_watermarks(rule.ram).low;
    // The kernel reclaims for as long as fragments are being taken.
    let fragments = fragmented(meminfo, available, details.fragments);
    // It stands apart from `would_disturb`, or a few fragments would take all of TTM's pool out of `free`.
    let fragments_reach_files = reaches_mapped_pages(fragments, low_watermark, meminfo, details);
    let mapped = behind_mapped_files(rule.ram, low_watermark, fragments_reach_files, meminfo, details);
    let working_set = working_set(low_watermark, meminfo);
    let kept = mapped.max(active).max(working_set).min(available.saturating_sub(meminfo.cma_free));
    let cache_in_cma = in_cma.saturating_sub(meminfo.cma_free);
    let cache_outside_cma = meminfo.page_cache.unwrap_or(kept).saturating_sub(cache_in_cma);
    let kept_cache = kept.min(cache_outside_cma).min(available - in_cma);
    Ok(RamParts {
        available,
        before_swap: if may_swap { EARLY_SWAP } else { 0 },
        fragmented: if would_disturb || fragments_reach_files { fragments } else { 0 },
        fragments_fault: fragments::fault(details.fragments),
        in_cma,
        cma_size,
        cma_fault,
        kept_cache,
        working_set: working_set.min(kept_cache),
        kept_in_cma: (kept - kept_cache).min(in_cma),
        is_kept_for_mappings: mapped >= active,
        shared: if meminfo.shmem > rule.noise() { meminfo.shmem } else { 0 },
        in_ttm: ttm_pool::in_use(rule, meminfo, unaccounted, details),
        gpu_active: meminfo.gpu_active.unwrap_or(0),
        maybe_gpu_active: ttm_pool::at_most_active(rule, meminfo),
        all_mapped: meminfo.mapped,
        ttm_pool: pool - slow_pool,
        ttm_pool_is_estimate: counted_pool.is_none(),
        maybe_ttm_pool: unaccounted.saturating_sub(pool),
        zfs: zfs - slow_zfs,
        slow_caches: slow_pool + slow_zfs,
        swappable: swap::swappable(meminfo, details.swap).min(unavailable - zfs - pool),
        anonymous: meminfo.anonymous,
    })
}

/// What one NUMA node has available.
pub(crate) fn of_node(rule: &RamRule, meminfo: &Meminfo, zones: Fact<Zones>) -> u64 {
    estimate_available(rule, meminfo, zones, rule.numa_nodes)
        .saturating_add(ttm_pool::counted(meminfo).unwrap_or(0))
}

/// The kernel's `si_mem_available`, for a file without `MemAvailable` that covers one of `shares` equal parts.
fn estimate_available(rule: &RamRule, meminfo: &Meminfo, zones: Fact<Zones>, shares: u64) -> u64 {
    // The zones count only if they describe the same RAM as the NUMA nodes do.
    let same_ram = |zones: &Zones| rule.numa_total.is_some_and(|total| near(zones.managed, total));
    let watermarks =
        zones.ok().filter(same_ram).unwrap_or_else(|| usual_watermarks(rule.numa_total.unwrap_or(0)));
    let yielded = |cache: u64| cache - (cache / 2).min(watermarks.low / shares);
    let caches = yielded(meminfo.page_cache.unwrap_or(0)).saturating_add(yielded(meminfo.reclaimable));
    meminfo.free.saturating_add(caches).saturating_sub(watermarks.reserve / shares)
}

/// `CmaTotal` leaves out the blocks that kexec handover reserves, so only the zones have the whole size. Without
/// them it is at least what meminfo shows, and the fault says that it may be more.
fn cma_size(rule: &RamRule, meminfo: &Meminfo, zones: Fact<Zones>) -> (u64, Option<Fault>) {
    let in_zones =
        zones.and_then(|zones| if zones.cma < rule.ram { Ok(zones.cma) } else { Err(Fault::Implausible) });
    let shown = meminfo.cma_total.unwrap_or(0);
    let size = in_zones.unwrap_or(0).max(shown);
    let fault = match in_zones {
        Err(Fault::NotRecorded) => None,
        Ok(_) => (meminfo.cma_free > size).then_some(Fault::Implausible),
        Err(Fault::Missing) => (meminfo.cma_free > size).then_some(Fault::Missing),
        Err(fault) => meminfo.cma_total.map(|_| fault),
    };
    (size.max(meminfo.cma_free).min(rule.ram), fault)
}

/// TTM's pages cannot be moved, so they get neither the free pages of CMA blocks nor what is reclaimed there. No file
/// says what fills the blocks, so it is taken to be page cache as far as there is any.
fn in_cma(meminfo: &Meminfo, available: u64, size: u64, may_be_larger: bool) -> u64 {
    let cache = meminfo.page_cache.unwrap_or(available.saturating_sub(meminfo.free));
    let filled = if may_be_larger { cache } else { size.saturating_sub(meminfo.cma_free).min(cache) };
    meminfo.cma_free.saturating_add(filled).min(available)
}

impl RamParts {
    /// What programs can have without swapping, or reclaiming others' mapped files.
    pub fn free_for_programs(&self) -> u64 {
        self.free_for_gtt() + self.in_cma - self.kept_in_cma
    }

    /// What they can have before someone is killed.
    pub fn obtainable_for_programs(&self) -> u64 {
        self.obtainable_for_gtt() + self.in_cma
    }

    pub fn free_for_gtt(&self) -> u64 {
        self.undisturbing().saturating_sub(self.before_swap + self.fragmented)
    }

    pub fn obtainable_for_gtt(&self) -> u64 {
        self.undisturbing() + self.kept_cache - self.working_set + self.slow_caches + self.swappable
    }

    fn undisturbing(&self) -> u64 {
        self.available - self.in_cma - self.kept_cache + self.ttm_pool + self.zfs
    }

    /// The page cache that is kept because other programs have it mapped.
    pub fn kept_for_mappings(&self) -> u64 {
        if self.is_kept_for_mappings { self.kept_cache } else { 0 }
    }

    /// The parts for a process's own pages, which can be moved, so that CMA blocks take them.
    pub fn for_movable_pages(self) -> Self {
        Self {
            in_cma: 0,
            cma_size: 0,
            kept_cache: self.kept_cache + self.kept_in_cma,
            kept_in_cma: 0,
            ..self
        }
    }
}

/// The kernel's defaults, for a host whose zones cannot be read: `min_free_kbytes` with huge pages, two steps of
/// `watermark_scale_factor` above it, and the protection of the low zones.
pub(super) fn usual_watermarks(ram: u64) -> Zones {
    let (min, step) = ((66 * MIB).min(ram / 20), ram / 1000);
    Zones { low: min + step, reserve: min + 2 * step + ram / 256, ..Zones::default() }
}

#[cfg(test)]
#[test]
fn caches_yield_all_but_the_low_watermark() {
    let rule = RamRule {
        ram: 4000,
        numa_nodes: 1,
        numa_total: Some(4000),
        limit_above_gtt: None,
        page_structures: 0,
    };
    let zones = Zones { managed: 4000, reserve: 200, low: 100, ..Zones::default() };
    let meminfo = Meminfo { free: 1000, page_cache: Some(500), reclaimable: 40, ..Meminfo::default() };
    assert_eq!(of_node(&rule, &meminfo, Ok(zones)), 1000 + 400 + 20 - 200);
}
