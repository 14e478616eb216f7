//! The host's RAM, seen through whatever a container puts in the way.

use super::near;
use crate::{
    facts::{
        Fact, Fault,
        amdgpu::{Host, HostSample, NodeMemory, Watermarks},
    },
    size::GIB,
};

fn numa_total(host: &Host) -> Option<u64> {
    host.numa_nodes.iter().map(|&(_, total)| total).reduce(u64::saturating_add)
}

/// Whether KFD saw the same RAM, so that no further witness is needed.
pub(crate) fn meminfo_is_confirmed(host: &Host) -> bool {
    host.meminfo_total.ok().zip(host.kfd_ram).is_some_and(|(shown, by_kfd)| near(shown, by_kfd))
}

/// Whether `/proc/meminfo` is a container's: every other witness of the host's RAM shows more.
pub(crate) fn meminfo_is_smaller(host: &Host) -> bool {
    let Ok(shown) = host.meminfo_total else { return false };
    let mut witnesses = [numa_total(host), host.kfd_ram].into_iter().flatten().peekable();
    witnesses.peek().is_some() && witnesses.all(|total| total > shown.saturating_add(shown / 50))
}

pub(crate) fn ram(host: &Host) -> Fact<u64> {
    let elsewhere = || numa_total(host).or(host.kfd_ram).filter(|&total| total > 0);
    match host.meminfo_total {
        Ok(0) => elsewhere().ok_or(Fault::Implausible),
        Ok(total) if !meminfo_is_smaller(host) => Ok(total),
        shown => elsewhere().map_or(shown, Ok),
    }
}

/// Where to read the host's available RAM.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum View {
    Meminfo,
    /// `/proc/meminfo` is a container's, so the NUMA nodes are summed.
    Nodes,
}

/// The watermarks count only if they describe the same RAM.
pub(crate) fn trusted_watermarks(host: &Host, watermarks: Option<Watermarks>) -> Watermarks {
    watermarks
        .filter(|marks| numa_total(host).is_some_and(|total| near(marks.managed, total)))
        .unwrap_or_default()
}

/// One node's part of the watermarks, which the kernel spreads by size.
pub(crate) fn watermarks_per_node(host: &Host, marks: Watermarks) -> Watermarks {
    let nodes = host.numa_nodes.len().max(1) as u64;
    Watermarks { managed: marks.managed / nodes, reserve: marks.reserve / nodes, low: marks.low / nodes }
}

#[inline]
pub(crate) fn available(sample: HostSample, marks: &Watermarks) -> u64 {
    match sample {
        HostSample::Available(bytes) => bytes,
        HostSample::Nodes(memory) => node_available(memory, marks),
    }
}

/// The kernel's `si_mem_available`.
pub(crate) fn node_available(memory: NodeMemory, marks: &Watermarks) -> u64 {
    let yielded = |cache: u64| cache - (cache / 2).min(marks.low);
    memory
        .free
        .saturating_add(yielded(memory.page_cache))
        .saturating_add(yielded(memory.reclaimable))
        .saturating_sub(marks.reserve)
}

/// Whether TTM's limit comes before KFD's, which then does not matter.
pub(crate) fn ttm_limit_binds(host: &Host) -> bool {
    host.ttm_limit.zip(ram(host).ok()).is_some_and(|(limit, ram)| limit <= system_limit(ram))
}

/// KFD's limit on all the RAM that it hands out (`amdgpu_amdkfd_gpuvm_init_mem_limits`).
pub(crate) fn system_limit(ram: u64) -> u64 {
    let most = ram - ram / 64;
    if most < 3 * GIB { most / 2 } else { most - 3 * GIB / 2 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(meminfo: u64, numa: Option<u64>, kfd_ram: Option<u64>) -> Host {
        let numa_nodes = numa.map(|total| (0, total)).into_iter().collect();
        Host {
            meminfo_total: Ok(meminfo),
            numa_nodes,
            kfd_ram,
            ttm_limit: None,
            page_size: 4096,
            packaged: false,
            no_system_limit: false,
        }
    }

    #[test]
    fn a_container_is_seen_through_but_a_balloon_is_believed() {
        assert_eq!(ram(&host(8 * GIB, Some(128 * GIB), Some(128 * GIB))), Ok(128 * GIB));
        assert_eq!(ram(&host(8 * GIB, None, Some(128 * GIB))), Ok(128 * GIB));
        assert_eq!(ram(&host(8 * GIB, Some(8 * GIB), Some(128 * GIB))), Ok(8 * GIB));
    }

    #[test]
    fn caches_yield_all_but_the_low_watermark() {
        let memory = NodeMemory { free: 1000, page_cache: 500, reclaimable: 40 };
        assert_eq!(
            node_available(memory, &Watermarks { managed: 0, reserve: 200, low: 100 }),
            1000 + 400 + 20 - 200
        );
    }
}
