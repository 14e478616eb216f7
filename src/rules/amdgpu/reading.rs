//! One poll of a device under amdgpu, as the other rules see it.

use std::ops::Deref;

use super::{pool::Pool, profile::Profile};
use crate::{
    facts::{amdgpu::Sample, processes::Processes},
    rules::{
        bounds::Bounds,
        driver::{Counters, DriverReading, Holdings},
        hip::context::Context,
        pools::{Draw, SharedPool},
    },
    types::{Allocator, Check, Error, Finding, Holders, Portion, RawFigures, ShareKind},
};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Reading {
    pub profile: Profile,
    pub sample: Sample,
    pub allocator: Allocator,
}

impl Reading {
    pub(super) fn follows_hips_rule(&self) -> bool {
        self.allocator == Allocator::Hip || (self.allocator == Allocator::Vulkan && !self.has_vulkan_rule())
    }

    pub(super) fn takes_ram(&self) -> bool {
        match self.allocator {
            Allocator::Pinned | Allocator::Managed => true,
            Allocator::Vulkan if self.has_vulkan_rule() => self.profile.integrated,
            _ => self.profile.pool.draws_on_host(),
        }
    }
}

impl DriverReading for Reading {
    fn allocator(&self) -> Allocator {
        self.allocator
    }

    fn bounds(&self) -> Bounds {
        match self.allocator {
            Allocator::Hip => self.hip_bounds(),
            Allocator::Vulkan => self.vulkan_bounds(),
            Allocator::Pinned | Allocator::Managed => self.host_bounds(),
        }
    }

    fn pool_size(&self) -> u64 {
        self.profile.size
    }

    fn pool_name(&self) -> String {
        format!("{:?}", self.profile.pool)
    }

    fn runtime_started(&self) -> bool {
        self.sample.runtime.is_some()
    }

    fn is_complete(&self) -> bool {
        self.missing_for_free().is_none()
    }

    fn incompleteness(&self) -> Option<Error> {
        self.missing_for_free().map(|input| input.fault.error(input))
    }

    fn findings(&self, context: &Context) -> Vec<Finding> {
        self.all_findings(context, &self.bounds())
    }

    fn doubts(&self) -> Vec<Finding> {
        self.missing_input_findings()
    }

    fn holdings(&self) -> Holdings {
        let (pool, beyond_cma) = match self.allocator {
            Allocator::Hip => {
                let pool = self.pool_bounds();
                (pool, self.beyond_cma(&pool))
            }
            Allocator::Vulkan => (self.vulkan_pool_bounds(), self.beyond_cma(&self.vulkan_gtt_pool())),
            Allocator::Pinned | Allocator::Managed => (self.host_pool_bounds(), 0),
        };
        let held = pool.usable - pool.free;
        let compute = if self.allocator.takes_process_memory() {
            held
        } else {
            self.compute_use().unwrap_or(0).min(held)
        };
        let ram = self.ram_for_allocator().unwrap_or_default();
        Holdings {
            stranded: if self.allocator == Allocator::Hip { self.stranded() } else { 0 },
            beyond_cma,
            uncapped: pool.usable.saturating_sub(beyond_cma),
            known: (ShareKind::Compute, compute),
            others: held - compute,
            in_ram: self.ram_shares(),
            reclaimed: [(ShareKind::TtmPool, ram.ttm_pool), (ShareKind::ZfsCache, ram.zfs)],
            ram_free: ram.free_for_gtt().saturating_add(self.dedicated_free().unwrap_or(0)),
        }
    }

    fn portions(&self) -> Option<[Portion; 2]> {
        None
    }

    fn draws_on_host(&self) -> bool {
        self.takes_ram()
    }

    fn draw_on_host(&self) -> Option<Draw> {
        self.takes_ram().then(|| if self.dedicated_free().is_some() { Draw::Overflow } else { Draw::All })
    }

    fn dedicated_free(&self) -> Option<u64> {
        (self.allocator == Allocator::Vulkan && self.vulkan_uses_gtt()).then(|| self.vulkan_vram().free)
    }

    fn shared_pools(&self) -> Vec<SharedPool> {
        self.pools()
    }

    fn largest_buffer(&self) -> Option<u64> {
        if self.allocator == Allocator::Vulkan {
            self.vulkan_largest_buffer()
        } else {
            Some(self.host_pool_bounds().free)
        }
    }

    fn counters(&self) -> Counters {
        let Self { profile, sample, .. } = self;
        // Only a card's own counter includes pinned memory.
        let unseen =
            if profile.pool == Pool::Vram { Some(0) } else { sample.runtime.map(|runtime| runtime.pinned) };
        let by_files = Self { sample: Sample { runtime: None, ..*sample }, ..*self }.hip_bounds().free;
        Counters {
            check: Check::COUNTERS,
            in_pool: self.pool_use(),
            spilled: sample.gtt_used.ok().filter(|_| !self.draws_on_host()),
            in_shared: None,
            files_and_runtime: unseen.map(|unseen| (by_files, self.bounds().free.saturating_add(unseen))),
        }
    }

    fn holders(&self, processes: &dyn Deref<Target = Processes>) -> Holders {
        self.attribute(processes)
    }

    fn raw_figures(&self, _: &Context) -> Vec<RawFigures> {
        let Self { profile, sample, .. } = self;
        let hsa =
            sample.runtime.map(|hsa| RawFigures::new(RawFigures::HSA, hsa.pool_size, hsa.available.ok()));
        let mut rows = Vec::from_iter(hsa);
        let kfd_use = sample.kfd_use.ok().map(|kfd_use| kfd_use.on_device);
        rows.push(RawFigures::from_use(RawFigures::KFD, profile.bank.ok(), kfd_use));
        rows.push(RawFigures::from_use(RawFigures::SYSFS, profile.vram.ok(), sample.vram_used.ok()));
        if profile.integrated {
            rows.push(RawFigures::from_use(RawFigures::GTT, profile.gtt.ok(), sample.gtt_used.ok()));
        }
        if self.draws_on_host() {
            rows.push(RawFigures::new(
                RawFigures::HOST,
                profile.machine.ram.ok(),
                sample.ram.ok().map(|ram| ram.available),
            ));
        }
        rows
    }
}
