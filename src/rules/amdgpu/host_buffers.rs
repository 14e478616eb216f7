//! The figures for pinned and managed memory. Both are the process's own RAM, handed to KFD, which charges them to
//! its limit on RAM alone (`amdgpu_amdkfd_reserve_mem_limit`). So all GPUs share them, and neither takes VRAM or GTT.

use super::reading::Reading;
use crate::{
    rules::bounds::Bounds,
    types::{Allocator, Finding, Limit, Size, codes},
};

impl Reading {
    /// By KFD's limit, whatever RAM is available.
    pub(super) fn host_pool_bounds(&self) -> Bounds {
        let total = self.profile.machine.ram.unwrap_or(0);
        let usable = self.profile.machine.kfd_ram.min(total);
        let free = self.kfd_ram_free().unwrap_or(u64::MAX).min(usable);
        Bounds { total, usable, obtainable: free, free, limit: Limit::KfdLimit }
    }

    pub(super) fn host_bounds(&self) -> Bounds {
        let mut bounds = self.host_pool_bounds();
        if let Ok(ram) = self.sample.ram {
            bounds.cap_free(ram.free_for_programs(), Limit::HostMemory);
            bounds.cap_obtainable(ram.obtainable_for_programs(), Limit::HostMemory);
        }
        bounds.cap_by_cgroup(self.sample.memory_cgroup, Limit::MemoryCgroup);
        bounds
    }

    pub(super) fn host_buffer_findings(&self, findings: &mut Vec<Finding>) {
        let (pool, bounds) = (self.host_pool_bounds(), self.host_bounds());
        self.ram_findings(&pool, &bounds, findings);
        let listed = self.sample.kfd_use.map_or(0, |kfd_use| kfd_use.on_device);
        let in_gtt = if self.profile.pool.draws_on_host() { listed } else { 0 };
        let most = self
            .sample
            .ram
            .map_or(u64::MAX, |ram| ram.free_for_programs())
            .min(pool.usable.saturating_sub(in_gtt));
        findings.extend(self.pinned_unseen(most, &bounds));
        if self.allocator == Allocator::Managed && self.profile.may_have_xnack {
            let message = format!(
                "With XNACK on, this GPU may also move managed memory into VRAM; that was never measured, so only the {} of host RAM count.",
                Size(bounds.usable)
            );
            findings.push(Finding::info(codes::ALLOCATOR_UNVERIFIED, message));
        }
    }
}
