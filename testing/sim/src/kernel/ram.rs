//! Who holds the host's RAM, and what gives way when more is asked for.

use super::{Kernel, PAGE};

/// The host's RAM at one moment.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Ram {
    /// `MemAvailable`.
    pub available: u64,
    /// The parts of that which lie in CMA blocks.
    pub cma_free: u64,
    pub cma_cache: u64,
    /// The part of it that other programs have mapped.
    pub mapped: u64,
    pub newer_cache: u64,
    /// These two give way under pressure, but are not in `MemAvailable`.
    pub ttm_pool: u64,
    pub spare_arc: u64,
}

impl Ram {
    /// What programs can have before the OOM killer strikes.
    pub fn for_programs(&self) -> u64 {
        self.available + self.ttm_pool + self.spare_arc
    }

    /// TTM's pages cannot be moved, so the kernel keeps them out of CMA blocks.
    pub fn for_ttm(&self) -> u64 {
        self.for_programs() - self.cma_free - self.cma_cache
    }
}

impl Kernel {
    /// RAM in TTM's buffers: in GTT, or swapped out of it to shared memory.
    pub(crate) fn ram_in_ttm(&self) -> u64 {
        self.cards.iter().map(|card| self.gtt_demand(card)).sum()
    }

    /// RAM taken since the machine was described, which is negative if more was given back.
    pub(super) fn ram_taken(&self) -> i128 {
        i128::from(self.ram_in_ttm() + self.movable_taken()) - i128::from(self.ttm_at_start)
    }

    fn movable_taken(&self) -> u64 {
        self.host_taken + self.user_pointers
    }

    /// TTM's pool gives way first, then ZFS's cache, then what is available: free pages, and then the oldest files.
    /// Before Linux 7.1 the pool shrinks so slowly that mapped files go first, and ZFS's cache always does.
    pub(crate) fn ram(&self) -> Ram {
        let machine = &self.description;
        let at_start = machine.true_memory().mem_available + (-self.ram_taken()).max(0) as u64;
        let mut wanted = self.ram_taken().max(0) as u64;
        let mut take = |source: &mut u64| {
            let given = wanted.min(*source);
            wanted -= given;
            *source -= given;
        };
        let cma = machine.cma.unwrap_or_default();
        let in_cma = (cma.free + cma.cache).min(at_start);
        let (mut ttm_pool, mut outside_cma, mut inside_cma) = (machine.ttm_pool, at_start - in_cma, in_cma);
        let mut spare_arc = machine.zfs.map_or(0, |arc| arc.size - arc.min);
        if machine.kernel_version() >= (7, 1) {
            take(&mut ttm_pool);
        }
        if machine.mapped_files > 0 {
            take(&mut outside_cma);
        }
        [&mut ttm_pool, &mut spare_arc, &mut outside_cma, &mut inside_cma].into_iter().for_each(take);
        let available = outside_cma + inside_cma;

        let placed = placed_in_cma(self.movable_taken().min(at_start - available), in_cma, at_start - in_cma);
        let left_in_cma = (in_cma - placed).min(available);
        let cma_cache = cma.cache.min(left_in_cma);
        let newer_cache = machine.newer_cache.min(available - left_in_cma);
        let mapped = machine.mapped_files.min(available - left_in_cma - newer_cache);
        Ram {
            available,
            cma_free: left_in_cma - cma_cache,
            cma_cache,
            mapped,
            newer_cache,
            ttm_pool,
            spare_arc,
        }
    }

    /// The low watermark. The kernel's own memory is sized from it too, so that it fits in what is not available.
    pub(super) fn choose_low_watermark(&self) -> u64 {
        let machine = &self.description;
        let described = machine.true_memory().mem_available
            + self.ram_in_ttm()
            + machine.ttm_pool
            + machine.zram
            + machine.pinned_host
            + machine.zfs.map_or(0, |arc| arc.size);
        let step = 2 * PAGE * self.numa_nodes as u64;
        (self.mem_total.saturating_sub(described) / 16).min(self.mem_total / 2048) / step * step
    }
}

/// How much of so many movable bytes goes to CMA blocks. `__rmqueue` takes from whichever side has more left.
fn placed_in_cma(bytes: u64, inside: u64, outside: u64) -> u64 {
    ((bytes + inside).saturating_sub(outside) / 2).min(bytes).min(inside)
}
