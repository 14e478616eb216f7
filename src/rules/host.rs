//! The host's RAM, seen through whatever a container puts in the way.

use crate::{
    facts::{
        Fact, Fault,
        amdgpu::Card,
        host::{CgroupMemory, Host, HostRam},
    },
    types::{GIB, HostMemory, Result},
};

pub(super) fn numa_total(host: &Host) -> Option<u64> {
    host.numa_nodes.iter().map(|&(_, total)| total).reduce(u64::saturating_add)
}

/// Whether `/proc/meminfo` is a container's: every other witness of the host's RAM shows more.
fn meminfo_is_smaller(host: &Host) -> bool {
    let Ok(shown) = host.meminfo_total else { return false };
    let mut witnesses = [numa_total(host), host.kfd_ram].into_iter().flatten().peekable();
    witnesses.peek().is_some() && witnesses.all(|total| is_more(total, shown))
}

fn is_more(witness: u64, shown: u64) -> bool {
    witness > shown.saturating_add(shown / 50)
}

/// The nodes stand in for a `/proc/meminfo` that is in doubt, and an MI300A allocates from one of them.
pub(crate) fn needs_numa_nodes(host: &Host, cards: &[Card]) -> bool {
    let kfd_agrees = host
        .meminfo_total
        .is_ok_and(|shown| shown > 0 && host.kfd_ram.is_some_and(|ram| !is_more(ram, shown)));
    host.meminfo_is_fuse || !kfd_agrees || cards.iter().any(|card| card.numa_node.is_some())
}

pub(crate) fn ram(host: &Host) -> Fact<u64> {
    let elsewhere = || numa_total(host).or(host.kfd_ram).filter(|&total| total > 0);
    match host.meminfo_total {
        Ok(0) => elsewhere().ok_or(Fault::Implausible),
        Ok(total) if !meminfo_is_smaller(host) => Ok(total),
        shown => elsewhere().map_or(shown, Ok),
    }
}

/// Whether `/proc/meminfo` is a container's, so that the NUMA nodes' files must be summed in its place.
pub(crate) fn is_in_container(host: &Host) -> bool {
    host.meminfo_is_fuse || meminfo_is_smaller(host)
}

impl HostRam {
    pub fn require_available(&self) -> Result<u64> {
        self.available.map_err(|fault| fault.error("the host's available RAM (/proc/meminfo)"))
    }
}

impl CgroupMemory {
    pub fn require_free(&self) -> Result<u64> {
        self.free.map_err(|fault| fault.error("the memory cgroup's limit and use"))
    }
}

/// What a program in this process's cgroup can take.
pub(crate) fn memory(ram: HostRam) -> Result<HostMemory> {
    let available = ram.require_available()?;
    let total = ram.total.map_err(|fault| fault.error("the host's RAM (/proc/meminfo)"))?;
    let in_cgroup = ram.cgroup.map_or(Ok(u64::MAX), |cgroup| cgroup.require_free())?;
    Ok(HostMemory {
        total,
        available,
        free: available.min(in_cgroup),
        cgroup_limit: ram.cgroup.map(|cgroup| cgroup.limit),
    })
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
            meminfo_is_fuse: false,
            hides_processes: false,
            numa_nodes,
            kfd_ram,
            ttm_limit: None,
            page_size: 4096,
            packaged: false,
            no_system_limit: false,
            sets_gtt_size: false,
        }
    }

    #[test]
    fn a_container_is_seen_through_but_a_balloon_is_believed() {
        assert_eq!(ram(&host(8 * GIB, Some(128 * GIB), Some(128 * GIB))), Ok(128 * GIB));
        assert_eq!(ram(&host(8 * GIB, None, Some(128 * GIB))), Ok(128 * GIB));
        assert_eq!(ram(&host(8 * GIB, Some(8 * GIB), Some(128 * GIB))), Ok(8 * GIB));
    }
}
