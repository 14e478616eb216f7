//! One poll's facts, and all that follows from them. This is where the figures choose between amdgpu and WDDM.

use std::cmp::Reverse;

use super::{amdgpu, bounds::Bounds, driver::DriverReading, hip::context::Context, wddm};
use crate::facts::amdgpu::Power;
use crate::types::{Allocator, Finding, Limit, MIB, RawFigures, Share, ShareKind};

/// An idle GPU still holds up to about this much for the driver: firmware, rings and the console.
const DRIVERS_OWN_USE: u64 = 256 * MIB;

/// It keeps its facts, so that sentences are made only when they are asked for.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Reading {
    pub bounds: Bounds,
    pub facts: DriverFacts,
    pub context: Context,
}

#[derive(Debug, Clone, Copy)]
#[allow(clippy::large_enum_variant, reason = "a poll may not allocate")]
pub(crate) enum DriverFacts {
    Amdgpu(amdgpu::Reading),
    Wddm(wddm::Reading),
}

impl DriverFacts {
    fn driver(&self) -> &dyn DriverReading {
        match self {
            Self::Amdgpu(reading) => reading,
            Self::Wddm(reading) => reading,
        }
    }
}

impl Reading {
    /// A reading whose facts are still to be polled.
    pub fn unread(facts: DriverFacts, context: &Context) -> Self {
        let bounds = Bounds { total: 0, usable: 0, obtainable: 0, free: 0, limit: Limit::Vram };
        Self { bounds, facts, context: *context }
    }

    /// Works out the figures, once the facts are in. `hip` has the driver's figures for `hipMalloc`.
    #[inline(always)]
    pub fn conclude(&mut self, allocator: Allocator, hip: Bounds) {
        self.bounds = hip;
        if allocator != Allocator::Hip {
            match &mut self.facts {
                DriverFacts::Amdgpu(reading) => reading.allocator = allocator,
                DriverFacts::Wddm(reading) => reading.allocator = allocator,
            }
            self.context.drop_what_is_hips(allocator);
            self.bounds = self.driver().bounds();
        } else if self.context.caps.lower_figures() {
            self.bounds = self.context.caps.apply(hip, self.driver().pool_size());
        }
    }

    pub fn driver(&self) -> &dyn DriverReading {
        self.facts.driver()
    }

    pub fn is_asleep(&self) -> bool {
        matches!(&self.facts, DriverFacts::Amdgpu(reading) if reading.sample.power == Ok(Power::Asleep))
    }

    pub fn largest_allocation(&self) -> Option<u64> {
        match self.driver().allocator() {
            Allocator::Hip => self.context.largest_allocation(self.bounds.usable),
            _ => self.driver().largest_buffer().map(|largest| largest.min(self.bounds.usable)),
        }
    }

    /// The warnings come first.
    pub fn findings(&self) -> Vec<Finding> {
        let driver = self.driver();
        let mut findings = driver.findings(&self.context);
        findings.extend(self.context.findings(driver.runtime_started()));
        findings.extend(self.context.caps.findings(&driver.bounds(), driver.pool_size()));
        findings.sort_by_key(|finding| Reverse(finding.severity()));
        findings
    }

    /// The findings that may make a yes to a plan wrong.
    pub fn doubts(&self) -> Vec<Finding> {
        let mut doubts = self.driver().doubts();
        doubts.extend(self.context.doubts());
        doubts
    }

    /// The most that `free` can become when other programs leave. It is less than `usable`, since the driver's
    /// own buffers stay. Beside larger holders those cannot be told apart, and count as leaving too.
    pub fn free_when_idle(&self) -> u64 {
        let others = self.driver().holdings().others;
        let is_drivers = others <= DRIVERS_OWN_USE.max(self.bounds.total / 256);
        let stays = self.context.caps.hidden.saturating_add(if is_drivers { others } else { 0 });
        self.bounds.usable.saturating_sub(stays).max(self.bounds.free)
    }

    pub fn breakdown(&self) -> Vec<Share> {
        let Bounds { total, usable, free, limit, .. } = self.bounds;
        let holdings = self.driver().holdings();
        let unusable = [
            (ShareKind::Stranded, holdings.stranded),
            (ShareKind::CmaUnusable, holdings.beyond_cma),
            (ShareKind::Capped, holdings.uncapped.saturating_sub(usable)),
            (ShareKind::Reserved, u64::MAX),
        ];
        let mut used = vec![holdings.known, (ShareKind::OtherPrograms, holdings.others)];
        if limit == Limit::HostMemory {
            used.extend(holdings.in_ram);
        }
        let is_ram = matches!(limit, Limit::HostMemory | Limit::NumaNode);
        used.push((if is_ram { ShareKind::HostPressure } else { ShareKind::Withheld }, u64::MAX));
        let mut shares = divide(total - usable, unusable);
        shares.extend(divide(usable - free, used));
        shares.push(Share { kind: ShareKind::Free, bytes: free });
        shares
    }

    /// The parts of `free` that Linux does not call available.
    pub fn reclaimable(&self) -> Vec<Share> {
        let holdings = self.driver().holdings();
        let plain =
            holdings.reclaimed.iter().fold(holdings.ram_free, |left, (_, bytes)| left.saturating_sub(*bytes));
        divide(self.bounds.free.saturating_sub(plain), holdings.reclaimed)
    }

    /// The sources that answered.
    pub fn raw_figures(&self) -> Vec<RawFigures> {
        let hip = self.context.hip.map(|hip| RawFigures::new(RawFigures::HIP, Some(hip.total), hip.free));
        let rows = hip.into_iter().chain(self.driver().raw_figures(&self.context));
        rows.filter(|row| row.total.is_some() || row.free.is_some()).collect()
    }
}

/// Gives each kind in turn its bytes, until none are `left`.
fn divide(mut left: u64, parts: impl IntoIterator<Item = (ShareKind, u64)>) -> Vec<Share> {
    let mut shares = Vec::new();
    for (kind, bytes) in parts {
        let bytes = bytes.min(left);
        left -= bytes;
        if bytes > 0 {
            shares.push(Share { kind, bytes });
        }
    }
    shares
}
