//! The four figures from one poll.
//!
//! Two accounts bound an allocation. KFD admits it by its own books, which know nothing of graphics or of
//! free RAM: that gives `obtainable`. It disturbs nobody only if the pool has the room: that gives `free`.

use super::{pool::Pool, profile::Profile};
use crate::{
    Limit,
    facts::{Fact, Fault, amdgpu::Sample},
    rules::{Figures, host},
    size::MIB,
};

/// KFD's books differ from the pool's by rounding and pinned buffers; less than this is not a limit of its own.
const BOOKKEEPING: u64 = 256 * MIB;

impl Profile {
    /// A counter above its pool's size makes no sense.
    #[inline]
    pub fn vram_used(&self, sample: &Sample) -> Fact<u64> {
        let most = self.vram.unwrap_or(if self.pool == Pool::Partition { u64::MAX } else { self.size });
        sample.vram_used.and_then(|used| if used <= most { Ok(used) } else { Err(Fault::Implausible) })
    }

    /// Buffers on the move may take GTT past its size, but never past RAM's.
    #[inline]
    pub fn gtt_used(&self, sample: &Sample) -> Fact<u64> {
        let most = self.ram.unwrap_or(self.size.saturating_mul(4));
        sample.gtt_used.and_then(|used| if used <= most { Ok(used) } else { Err(Fault::Implausible) })
    }

    #[inline]
    pub fn host_available(&self, sample: &Sample) -> Fact<u64> {
        let available = host::available(sample.host?, &self.host.watermarks);
        if available <= self.ram.unwrap_or(u64::MAX) { Ok(available) } else { Err(Fault::Implausible) }
    }

    #[inline]
    pub fn local_available(&self, sample: &Sample) -> Option<u64> {
        Some(host::node_available(sample.local_node.ok()?, &self.host.local_node?.1))
    }

    /// What the runtime says KFD would still admit, unless that is more than the pool.
    #[inline]
    pub fn runtime_grant(&self, sample: &Sample) -> Option<u64> {
        sample.runtime?.available.ok().filter(|&available| available <= self.size)
    }

    /// What KFD admits on an idle machine.
    #[inline]
    fn idle_grant(&self, sample: &Sample) -> u64 {
        self.admitted.saturating_sub(sample.runtime.map_or(0, |runtime| runtime.pinned))
    }

    #[inline]
    fn grant(&self, sample: &Sample) -> Option<u64> {
        self.runtime_grant(sample).or_else(|| {
            let own = self.idle_grant(sample).saturating_sub(sample.ledger.ok()?.own);
            Some(if self.pool == Pool::Unified { own.min(self.joint_room(sample)?) } else { own })
        })
    }

    /// What compute processes hold.
    #[inline]
    pub fn compute_use(&self, sample: &Sample) -> Option<u64> {
        let by_runtime = || Some(self.idle_grant(sample).saturating_sub(self.runtime_grant(sample)?));
        sample.ledger.ok().map(|ledger| ledger.own).or_else(by_runtime)
    }

    /// The counter that an allocation in this pool moves.
    pub fn pool_use(&self, sample: &Sample) -> Option<u64> {
        match self.pool {
            Pool::Vram => self.vram_used(sample).ok(),
            Pool::Gtt => self.gtt_used(sample).ok(),
            Pool::Either => Some(self.vram_used(sample).ok()?.saturating_add(self.gtt_used(sample).ok()?)),
            Pool::Partition | Pool::Unified => sample.ledger.ok().map(|ledger| ledger.own),
        }
    }

    /// The size of the memory that this node shares with its peers.
    pub fn joint_size(&self) -> u64 {
        if self.pool == Pool::Unified { self.machine_limit } else { self.admitted }
    }

    #[inline]
    pub fn joint_room(&self, sample: &Sample) -> Option<u64> {
        let ledger = sample.ledger.ok()?;
        Some(self.joint_size().saturating_sub(ledger.own).saturating_sub(ledger.peers))
    }

    /// The room in the pool itself, whoever holds the rest.
    #[inline(always)]
    pub fn room(&self, sample: &Sample) -> Option<u64> {
        let in_vram =
            |size: u64| Some(size.saturating_sub(self.vram_used(sample).ok()?).saturating_sub(self.reserve));
        let in_gtt = || Some(self.resident.saturating_sub(self.gtt_used(sample).ok()?));
        match self.pool {
            Pool::Vram => in_vram(self.size),
            Pool::Gtt => in_gtt(),
            Pool::Either => least(in_vram(self.size), in_gtt()),
            // These counters cover the whole card. Without KFD's books, all of its use may be this node's.
            Pool::Partition if self.grant(sample).is_none() => in_vram(self.size),
            Pool::Unified if self.grant(sample).is_none() => {
                Some(self.admitted.saturating_sub(self.gtt_used(sample).ok()?))
            }
            Pool::Partition => {
                least(self.vram.ok().and_then(in_vram), self.peer_group.and_then(|_| self.joint_room(sample)))
            }
            Pool::Unified => in_gtt(),
        }
    }

    /// Whether any account of the pool's use could be read.
    #[inline(always)]
    pub fn use_is_known(&self, sample: &Sample) -> bool {
        self.room(sample).is_some() || self.grant(sample).is_some()
    }

    /// The figures by the pool and KFD alone.
    #[inline(always)]
    pub fn pool_figures(&self, sample: &Sample) -> Figures {
        let own_limit = match self.pool {
            Pool::Vram | Pool::Either => Limit::Vram,
            Pool::Partition | Pool::Unified => Limit::Partition,
            Pool::Gtt => Limit::Gtt,
        };
        let most = self.admitted.min(self.resident).min(self.total);
        let idle = self.idle_grant(sample);
        let room = self.room(sample).unwrap_or(u64::MAX).min(most);
        let (obtainable, limit) = match self.grant(sample) {
            // KFD does not know that GTT may be smaller than its own limit.
            Some(grant) => (
                grant.min(self.resident.saturating_sub(self.compute_use(sample).unwrap_or(0))).min(most),
                if own_limit != Limit::Partition && grant.saturating_add(BOOKKEEPING) < room {
                    Limit::KfdLimit
                } else {
                    own_limit
                },
            ),
            None => (room.min(idle), own_limit),
        };
        // Pinned memory was measured once, and may have shrunk since.
        Figures {
            total: self.total,
            usable: idle.min(most).max(obtainable),
            obtainable,
            free: room.min(obtainable),
            limit,
        }
    }

    #[inline(always)]
    pub fn figures(&self, sample: &Sample) -> Figures {
        let mut figures = self.pool_figures(sample);
        if self.pool.draws_on_host() {
            if let Ok(available) = self.host_available(sample) {
                figures.cap_obtainable(available, Limit::HostMemory);
            }
            if let Some(available) = self.local_available(sample) {
                figures.cap_free(available, Limit::NumaNode);
            }
        }
        if let Some(dmem) = sample.dmem {
            figures.cap_usable(dmem.limit, Limit::DmemCgroup);
            figures.cap_obtainable(dmem.room.unwrap_or(u64::MAX), Limit::DmemCgroup);
        }
        figures
    }

    /// Pinned VRAM is what the runtime's figure lacks once KFD's books are taken off. Files do not show it,
    /// but they bound it: it is VRAM in use that no compute process holds.
    pub fn pinned(&self, sample: &Sample) -> Option<u64> {
        let held = sample.ledger.ok()?.own;
        let missing = self.admitted.saturating_sub(held).saturating_sub(self.runtime_grant(sample)?);
        // Kernels that hold GTT to the VRAM test take the page tables off too. Less is just host buffers.
        if self.pool == Pool::Gtt && missing < self.reserve {
            return Some(0);
        }
        let in_vram = if self.pool.draws_on_host() { 0 } else { held };
        Some(missing.min(self.vram_used(sample).ok()?.saturating_sub(in_vram)))
    }

    /// The part of `total` that `hipMalloc` never draws on.
    pub fn stranded(&self) -> u64 {
        match self.pool {
            Pool::Gtt => {
                self.vram.unwrap_or(0).min(self.total.saturating_sub(self.admitted.min(self.resident)))
            }
            _ => 0,
        }
    }
}

#[inline]
fn least(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.zip(b).map(|(a, b)| a.min(b)).or(a).or(b)
}
