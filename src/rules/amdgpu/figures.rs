//! `hipMalloc`'s four figures from one poll.
//!
//! Two accounts bound an allocation. KFD admits it by its own accounting, which knows nothing of graphics or of free
//! RAM: that gives `obtainable`. It disturbs nobody only if the pool has the room: that gives `free`.

use super::{pool::Pool, reading::Reading};
use crate::{
    facts::Fault,
    rules::bounds::Bounds,
    types::{Limit, MIB},
};

/// KFD's accounting differs from the pool's by rounding and pinned buffers; less than this is not a limit of its own.
const ACCOUNTING_SLACK: u64 = 256 * MIB;

impl Reading {
    /// What KFD would still admit (`amdgpu_amdkfd_reserve_mem_limit`).
    fn kfd_available(&self) -> Option<u64> {
        if let Some(available) = self.runtime_available() {
            return Some(available);
        }
        let held = self.sample.kfd_use.ok()?.on_device.saturating_add(self.unlisted_use());
        let on_device = self.kfd_idle_available().saturating_sub(held);
        let with_peers = if self.profile.pool == Pool::Unified { self.peers_free()? } else { u64::MAX };
        Some(on_device.min(with_peers))
    }

    /// What is left of KFD's limit on RAM, at the least.
    pub(super) fn kfd_ram_free(&self) -> Option<u64> {
        let in_gtt = self.sample.unlisted.map_or(0, |unlisted| unlisted.gtt);
        Some(
            self.profile.machine.kfd_ram.saturating_sub(self.sample.kfd_ram_use.ok()?).saturating_sub(in_gtt),
        )
    }

    /// The size of the memory that this node shares with its peers.
    pub(super) fn peers_limit(&self) -> u64 {
        let machine = &self.profile.machine;
        if self.profile.pool == Pool::Unified {
            machine.kfd_ram.min(machine.ttm)
        } else {
            self.profile.kfd_limit
        }
    }

    /// All that MI300As allocate is GTT, so their cards' counters show it without a look at each process.
    pub(super) fn peers_free(&self) -> Option<u64> {
        let used = if self.profile.pool == Pool::Unified {
            self.gtt_used().ok()?.saturating_add(self.other_cards_gtt().ok()?)
        } else {
            let kfd_use = self.sample.kfd_use.ok().filter(|_| self.profile.peer_group.is_some())?;
            kfd_use.on_device.saturating_add(kfd_use.on_peers)
        };
        Some(self.peers_limit().saturating_sub(used))
    }

    /// The room in the pool itself, whoever holds the rest.
    pub(super) fn pool_free(&self) -> Option<u64> {
        let profile = &self.profile;
        let in_vram =
            |size: u64| Some(size.saturating_sub(self.vram_used().ok()?).saturating_sub(profile.reserve));
        let in_gtt = || Some(profile.gtt_limit.saturating_sub(self.gtt_used().ok()?).min(self.ttm_free()?));
        match profile.pool {
            Pool::Vram => in_vram(profile.size),
            Pool::Gtt => in_gtt(),
            Pool::Either => least(in_vram(profile.size), in_gtt()),
            // These counters cover the whole card. Without KFD's accounting, all of its use may be this node's.
            Pool::Partition if self.kfd_available().is_none() => in_vram(profile.size),
            Pool::Unified if self.kfd_available().is_none() => {
                Some(profile.kfd_limit.saturating_sub(self.gtt_used().ok()?))
            }
            Pool::Partition => least(profile.vram.ok().and_then(in_vram), self.peers_free()),
            Pool::Unified => in_gtt(),
        }
    }

    /// Whether any account of the pool's use could be read.
    pub fn use_is_known(&self) -> bool {
        self.kfd_available().is_some() || self.pool_free().is_some()
    }

    /// The figures by the pool and KFD alone.
    pub fn pool_bounds(&self) -> Bounds {
        let profile = &self.profile;
        let pool_limit = match profile.pool {
            Pool::Vram | Pool::Either => Limit::Vram,
            Pool::Partition | Pool::Unified => Limit::Partition,
            Pool::Gtt => Limit::Gtt,
        };
        let most = profile.kfd_limit.min(profile.gtt_limit).min(profile.total);
        let idle = self.kfd_idle_available();
        let pool_free = self.pool_free().unwrap_or(u64::MAX).min(most);
        let (obtainable, limit) = match self.kfd_available() {
            Some(available) => {
                // KFD does not know that GTT may be smaller than its own limit.
                let in_gtt = profile.gtt_limit.saturating_sub(self.compute_use().unwrap_or(0));
                let kfd_binds =
                    pool_limit != Limit::Partition && available.saturating_add(ACCOUNTING_SLACK) < pool_free;
                (available.min(in_gtt).min(most), if kfd_binds { Limit::KfdLimit } else { pool_limit })
            }
            None => (pool_free.min(idle), pool_limit),
        };
        let usable = idle.min(most).max(obtainable);
        Bounds { total: profile.total, usable, obtainable, free: pool_free.min(obtainable), limit }
    }

    pub(super) fn hip_bounds(&self) -> Bounds {
        self.beyond_pool(self.pool_bounds())
    }

    /// Lowers the pool's figures to what the host's RAM and a dmem cgroup allow.
    pub fn beyond_pool(&self, mut bounds: Bounds) -> Bounds {
        if self.profile.pool.draws_on_host() {
            self.cap_by_ram(&mut bounds);
        } else {
            bounds.obtainable = bounds.obtainable.min(bounds.free.saturating_add(self.room_for_evicted()));
        }
        if let Some(dmem) = self.sample.dmem.filter(|_| !self.profile.pool.draws_on_host()) {
            bounds.cap_usable(dmem.limit, Limit::DmemCgroup);
            bounds.cap_free(dmem.free.unwrap_or(u64::MAX), Limit::DmemCgroup);
            // The driver evicts within the group to make room, but never the caller's own buffers.
            let in_group = dmem.limit.saturating_sub(dmem.free.unwrap_or(0));
            let at_most = if self.sample.runtime.is_some() { self.compute_use() } else { Some(0) };
            let own = self.sample.kfd_use.ok().and_then(|kfd_use| kfd_use.by_caller).or(at_most);
            bounds.cap_obtainable(dmem.limit - own.unwrap_or(u64::MAX).min(in_group), Limit::DmemCgroup);
        }
        bounds
    }

    pub(super) fn cap_by_available_ram(&self, bounds: &mut Bounds) {
        if let Ok(ram) = self.sample.ram {
            bounds.cap_free(ram.free_for_gtt(), Limit::HostMemory);
            bounds.cap_obtainable(ram.obtainable_for_gtt(), Limit::HostMemory);
            bounds.cap_usable(self.ram_outside_cma(), Limit::HostMemory);
        }
    }

    fn cap_by_ram(&self, bounds: &mut Bounds) {
        self.cap_by_available_ram(bounds);
        if let Some(free) = self.kfd_ram_free().filter(|_| self.runtime_available().is_none()) {
            bounds.cap_obtainable(free, Limit::KfdLimit);
        }
        if let Ok(available) = self.sample.local_node {
            bounds.cap_free(available, Limit::NumaNode);
        }
    }

    pub(super) fn ram_outside_cma(&self) -> u64 {
        let cma = self.sample.ram.map_or(0, |ram| ram.cma_size);
        self.profile.machine.ram.map_or(u64::MAX, |ram| ram.saturating_sub(cma))
    }

    /// Evicted buffers go to the host's RAM (`amdgpu_evict_flags`), and if that runs out someone is killed. A
    /// sleeping card's are there already.
    pub(super) fn room_for_evicted(&self) -> u64 {
        match self.sample.ram {
            Ok(ram) => ram.obtainable_for_gtt().saturating_add(self.moved_out()),
            Err(Fault::NotRead | Fault::NotRecorded) => u64::MAX,
            Err(_) => 0,
        }
    }

    /// The part of `total` that `hipMalloc` never draws on.
    pub(super) fn stranded(&self) -> u64 {
        let profile = &self.profile;
        let beyond_gtt = profile.total.saturating_sub(profile.kfd_limit.min(profile.gtt_limit));
        if profile.pool == Pool::Gtt { profile.vram.unwrap_or(0).min(beyond_gtt) } else { 0 }
    }
}

fn least(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.zip(b).map(|(a, b)| a.min(b)).or(a).or(b)
}
