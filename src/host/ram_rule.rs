//! The fixed facts that the rule for RAM goes by.

use super::{
    facts::{Host, Meminfo},
    ram_size::{host_total, numa_total},
};
use crate::size::{MIB, near};

/// What the rule knows of a machine before any poll.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RamRule {
    pub ram: u64,
    pub(super) numa_nodes: u64,
    pub(super) numa_total: Option<u64>,
    /// TTM's limit, if some card's GTT is smaller than that.
    pub(super) limit_above_gtt: Option<u64>,
    /// KFD gives each page of VRAM a page structure (`kgd2kfd_init_zone_device`), which no line of meminfo shows.
    pub(super) page_structures: u64,
}

/// Whether a GTT of this size is full before TTM reaches its limit.
pub(crate) fn is_below_ttms_limit(gtt: u64, limit: u64) -> bool {
    gtt < limit && !near(gtt, limit)
}

impl RamRule {
    pub fn new(host: &Host, smallest_gtt: Option<u64>, all_vram: u64) -> Self {
        Self {
            page_structures: all_vram / 64,
            ram: host_total(host).unwrap_or(u64::MAX),
            numa_nodes: host.numa_nodes.len().max(1) as u64,
            numa_total: numa_total(host),
            limit_above_gtt: host
                .ttm_limit
                .filter(|&limit| smallest_gtt.is_some_and(|gtt| is_below_ttms_limit(gtt, limit))),
        }
    }

    /// The zones have the watermarks, which a file without `MemAvailable` needs, and the size of the CMA blocks. A
    /// kernel that can have such blocks shows `CmaTotal`, so a whole file without that line needs neither.
    pub fn wants_zones(meminfo: &Meminfo) -> bool {
        let is_whole = meminfo.available.is_some() && meminfo.unaccounted.is_some();
        !is_whole || meminfo.cma_total.is_some() || meminfo.cma_free > 0
    }

    /// Every driver holds a few pages that no line of meminfo shows.
    pub(super) fn noise(&self) -> u64 {
        (self.ram / 64).max(64 * MIB)
    }

    /// Whether TTM can hold pages that no card's GTT counter shows.
    pub fn has_pages_outside_gtt(&self) -> bool {
        self.limit_above_gtt.is_some()
    }
}
