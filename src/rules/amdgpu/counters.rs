//! A poll's counters, checked for sense, and the amounts that follow directly from them.

use super::{pool::Pool, reading::Reading};
use crate::{
    facts::{Fact, Fault, amdgpu::Power},
    types::MIB,
};

/// About what a driver pins on a desktop card.
const USUAL_PINNED: u64 = 256 * MIB;

impl Reading {
    /// The kernel adds a buffer to the counter before it tests whether it fits (`amdgpu_vram_mgr_new`), so a little
    /// more than the size means a full card. More than twice the size makes no sense.
    pub(super) fn vram_counter(&self) -> Fact<u64> {
        let profile = &self.profile;
        let size =
            profile.vram.unwrap_or(if profile.pool == Pool::Partition { u64::MAX } else { profile.size });
        self.sample
            .vram_used
            .and_then(|used| if used / 2 <= size { Ok(used.min(size)) } else { Err(Fault::Implausible) })
    }

    /// A sleeping card's buffers count too, since they come back when it wakes.
    pub(super) fn vram_used(&self) -> Fact<u64> {
        Ok(self.vram_counter()?.saturating_add(self.moved_out()))
    }

    /// What the kernel moved from VRAM to RAM to switch the card off.
    pub(super) fn moved_out(&self) -> u64 {
        let Some(moved) = self.sample.moved_out else { return 0 };
        if !moved.is_partial || self.sample.power != Ok(Power::Asleep) {
            return moved.bytes.min(self.profile.size);
        }
        // Unseen processes' buffers went to GTT, and once that was full to where no counter shows them.
        let in_gtt =
            self.gtt_used().ok().filter(|&used| self.profile.gtt.is_ok_and(|gtt| used < gtt - gtt / 16));
        in_gtt.map_or(u64::MAX, |in_gtt| in_gtt.max(moved.bytes)).min(self.profile.size)
    }

    /// Buffers on the move may take GTT past its size, but never past RAM's.
    pub(super) fn gtt_used(&self) -> Fact<u64> {
        self.within_ram(self.sample.gtt_used)
    }

    pub(super) fn other_cards_gtt(&self) -> Fact<u64> {
        self.within_ram(self.sample.other_cards_gtt)
    }

    fn within_ram(&self, counter: Fact<u64>) -> Fact<u64> {
        let most = self.profile.machine.ram.unwrap_or(self.profile.size.saturating_mul(4));
        counter.and_then(|used| if used <= most { Ok(used) } else { Err(Fault::Implausible) })
    }

    /// What is left of TTM's limit. Past it, TTM swaps other buffers out (`ttm_tt_populate`).
    pub(super) fn ttm_free(&self) -> Option<u64> {
        let used = self.gtt_used().ok()?.saturating_add(self.other_cards_gtt().unwrap_or(0));
        Some(self.profile.machine.ttm.saturating_sub(used))
    }

    /// What the runtime says KFD would still admit, unless that is more than the pool.
    pub(super) fn runtime_available(&self) -> Option<u64> {
        self.sample.runtime?.available.ok().filter(|&available| available <= self.profile.size)
    }

    /// What KFD admits on an idle machine.
    pub(super) fn kfd_idle_available(&self) -> u64 {
        self.profile.kfd_limit.saturating_sub(self.sample.runtime.map_or(0, |runtime| runtime.pinned))
    }

    /// What compute processes hold.
    pub(super) fn compute_use(&self) -> Option<u64> {
        match self.sample.kfd_use {
            Ok(kfd_use) => Some(kfd_use.on_device.saturating_add(self.unlisted_use())),
            Err(_) => Some(self.kfd_idle_available().saturating_sub(self.runtime_available()?)),
        }
    }

    /// What is in the pool beyond KFD's per-process files: as a rule, graphics programs' and the driver's own.
    pub fn outside_kfd_files(&self) -> u64 {
        let listed = self.sample.kfd_use.map_or(0, |kfd_use| kfd_use.on_device);
        let used = match self.profile.pool {
            Pool::Vram => self.vram_counter().unwrap_or(0),
            Pool::Gtt => self.gtt_used().unwrap_or(0).saturating_add(self.other_cards_gtt().unwrap_or(0)),
            Pool::Either | Pool::Partition | Pool::Unified => 0,
        };
        used.saturating_sub(listed)
    }

    /// The part of that which compute processes hold. Where they cannot be looked into, all of it may be theirs.
    pub(super) fn unlisted_use(&self) -> u64 {
        let unlisted = match self.sample.unlisted {
            Ok(unlisted) if self.profile.pool == Pool::Gtt => unlisted.gtt,
            Ok(unlisted) => unlisted.vram,
            Err(Fault::NotRead | Fault::NotRecorded) => 0,
            Err(_) => u64::MAX,
        };
        unlisted.min(self.outside_kfd_files())
    }

    /// All programs' anonymous memory bounds that of compute processes, whose sum counts a page twice if a fork shares
    /// it. It also stands in where they cannot be looked into.
    pub fn kfd_ram_use(&self, buffers: u64, anonymous: Fact<u64>) -> u64 {
        let of_all = self.sample.ram.ok().and_then(|ram| ram.anonymous);
        buffers.saturating_add(match anonymous {
            Ok(sum) => sum.min(of_all.unwrap_or(u64::MAX)),
            Err(Fault::NotRecorded) => 0,
            Err(_) => of_all.unwrap_or(0),
        })
    }

    /// The counter that an allocation in this pool moves.
    pub(super) fn pool_use(&self) -> Option<u64> {
        match self.profile.pool {
            Pool::Vram => self.vram_used().ok(),
            Pool::Gtt => self.gtt_used().ok(),
            Pool::Either => Some(self.vram_used().ok()?.saturating_add(self.gtt_used().ok()?)),
            Pool::Partition | Pool::Unified => self.sample.kfd_use.ok().map(|kfd_use| kfd_use.on_device),
        }
    }

    /// Pinned VRAM is what the runtime's figure lacks once KFD's per-process files are taken off. No file shows it,
    /// but it is VRAM in use that no compute process holds.
    pub fn measure_pinned(&self) -> Option<u64> {
        let profile = &self.profile;
        let held = self.sample.kfd_use.ok()?.on_device;
        let missing = profile.kfd_limit.saturating_sub(held).saturating_sub(self.runtime_available()?);
        let in_vram = if profile.pool.draws_on_host() { 0 } else { held };
        let possible = self.vram_counter().ok()?.saturating_sub(in_vram);
        // Only some kernels take pinned VRAM off GTT, and they take the page tables off too. A gap of any other size
        // is host buffers.
        let is_host_buffers =
            missing < profile.reserve || missing > possible.saturating_add(2 * profile.reserve);
        if profile.pool == Pool::Gtt && is_host_buffers {
            return Some(0);
        }
        let pinned = missing.min(possible);
        Some(if pinned <= profile.most_pinned() { pinned } else { USUAL_PINNED })
    }

    /// Pinned memory is never more than all that KFD has counted.
    pub fn most_pinned_now(&self) -> Option<u64> {
        Some(self.profile.kfd_limit.saturating_sub(self.runtime_available()?))
    }
}
