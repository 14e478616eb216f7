//! The figures for Vulkan's device-local buffers, as Mesa's RADV allocates them.
//!
//! Such a buffer takes VRAM if it fits there whole, and otherwise GTT, evicting nobody
//! (`radv_amdgpu_winsys_bo_create`). On a card GTT is a slow spill, so it does not count. On an APU both are the same
//! RAM, so both count. KFD's limits do not apply.

use super::{pool::Pool, reading::Reading};
use crate::{
    rules::{bounds::Bounds, is_clearly_more},
    types::{Finding, GIB, Limit, MIB, Size, codes},
};

/// Only page tables may take the last of VRAM (`amdgpu_vram_mgr_new`).
const PAGE_TABLE_RESERVE: u64 = 8 * MIB;

/// RADV's `maxMemoryAllocationSize`.
const LARGEST_BUFFER: u64 = 4 * GIB - 4;

impl Reading {
    /// RADV does not drive Instinct partitions, so nothing is known of Vulkan there.
    pub(super) fn has_vulkan_rule(&self) -> bool {
        !matches!(self.profile.pool, Pool::Partition | Pool::Unified) && self.profile.vram.is_ok()
    }

    pub(super) fn vulkan_uses_gtt(&self) -> bool {
        self.has_vulkan_rule() && self.profile.integrated
    }

    pub(super) fn vulkan_vram(&self) -> Bounds {
        let total = self.profile.vram.unwrap_or(0);
        let usable = total.saturating_sub(PAGE_TABLE_RESERVE);
        let free = usable.saturating_sub(self.vram_used().unwrap_or(0));
        let mut bounds = Bounds { total, usable, obtainable: free, free, limit: Limit::Vram };
        bounds.cap_by_cgroup(self.sample.dmem, Limit::DmemCgroup);
        bounds
    }

    /// By GTT's own limits, whatever RAM is available.
    pub(super) fn vulkan_gtt_pool(&self) -> Bounds {
        let (gtt, machine) = (self.profile.gtt.unwrap_or(0), &self.profile.machine);
        let total = gtt.min(machine.ram.unwrap_or(u64::MAX));
        let usable = total.min(machine.ttm);
        let free = gtt
            .saturating_sub(self.gtt_used().unwrap_or(0))
            .min(self.ttm_free().unwrap_or(u64::MAX))
            .min(usable);
        Bounds { total, usable, obtainable: free, free, limit: Limit::Gtt }
    }

    fn vulkan_gtt(&self) -> Bounds {
        let mut bounds = self.vulkan_gtt_pool();
        self.cap_by_available_ram(&mut bounds);
        bounds
    }

    /// With `gtt` as the part beyond VRAM, where that counts.
    fn vulkan_with(&self, gtt: fn(&Self) -> Bounds) -> Bounds {
        let vram = self.vulkan_vram();
        if !self.profile.integrated {
            return vram;
        }
        let gtt = gtt(self);
        Bounds {
            total: vram.total + gtt.total,
            usable: vram.usable + gtt.usable,
            obtainable: vram.obtainable + gtt.obtainable,
            free: vram.free + gtt.free,
            limit: gtt.limit,
        }
    }

    pub(super) fn vulkan_pool_bounds(&self) -> Bounds {
        if self.has_vulkan_rule() { self.vulkan_with(Self::vulkan_gtt_pool) } else { self.pool_bounds() }
    }

    pub(super) fn vulkan_bounds(&self) -> Bounds {
        if self.has_vulkan_rule() { self.vulkan_with(Self::vulkan_gtt) } else { self.hip_bounds() }
    }

    /// A buffer must be smaller than GTT even if VRAM has room for it (`amdgpu_bo_validate_size`).
    pub(super) fn vulkan_largest_buffer(&self) -> Option<u64> {
        Some(self.profile.gtt.ok()?.saturating_sub(2 * MIB).min(LARGEST_BUFFER))
    }

    pub(super) fn vulkan_findings(&self, findings: &mut Vec<Finding>) {
        if !self.has_vulkan_rule() {
            let message = "Nothing is known of Vulkan on this device, so hipMalloc's figures are given.";
            return findings.push(Finding::info(codes::ALLOCATOR_UNVERIFIED, message));
        }
        if self.profile.integrated {
            let (vram, pool) = (self.vulkan_vram(), self.vulkan_gtt_pool());
            let message = format!(
                "Vulkan fills the {} carve-out and goes on in {} of GTT, so both count; no single buffer spans the two.",
                Size(vram.total),
                Size(pool.usable)
            );
            findings.push(
                Finding::info(codes::APU_GTT_ADDED, message).values(vram.total, vram.total + pool.total),
            );
            self.ram_findings(&pool, &self.vulkan_gtt(), findings);
        } else {
            self.sleep_findings(&self.vulkan_vram(), findings);
        }
    }

    /// For `hipMalloc`'s reading.
    pub(super) fn vulkan_gets_more(&self, hip: &Bounds) -> Option<Finding> {
        let vulkan = self.vulkan_uses_gtt().then(|| self.vulkan_bounds())?.usable;
        let message = format!(
            "Vulkan reaches both the carve-out and GTT, so it can use {} where HIP has {}; see amdmem --for vulkan.",
            Size(vulkan),
            Size(hip.usable)
        );
        is_clearly_more(vulkan, hip.usable)
            .then(|| Finding::info(codes::VULKAN_GETS_MORE, message).values(hip.usable, vulkan))
    }
}
