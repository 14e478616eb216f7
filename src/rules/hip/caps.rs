//! The limits that a user sets on purpose, through HIP's environment variables.

use super::masks::atol;
use crate::{
    facts::Environment,
    rules::bounds::Bounds,
    types::{Finding, Limit, MIB, Size, codes},
};

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Caps {
    pub heap_percent: Option<u8>,
    pub single_percent: Option<u8>,
    pub hidden: u64,
    pub resource_cache_mib: Option<u32>,
}

impl Caps {
    pub fn new(environment: &Environment) -> Self {
        let number = |name: &str| environment.get(name).map(|value| atol(value));
        // HIP keeps these in unsigned variables, so a negative value is a huge one.
        let percent = |name| number(name).map(|value| (value as u32).min(100) as u8);
        Self {
            heap_percent: percent("GPU_MAX_HEAP_SIZE").filter(|&percent| percent < 100),
            single_percent: percent("GPU_SINGLE_ALLOC_PERCENT"),
            resource_cache_mib: number("GPU_RESOURCE_CACHE_SIZE").map(|mib| mib as u32),
            hidden: number("HIP_HIDDEN_FREE_MEM").map_or(0, |mib| (mib as u64).saturating_mul(MIB)),
        }
    }

    pub fn lower_figures(&self) -> bool {
        self.hidden > 0 || self.heap_percent.is_some()
    }

    /// `pool` is the size that HIP's total is a percentage of.
    pub fn apply(&self, mut figures: Bounds, pool: u64) -> Bounds {
        if self.hidden > 0 {
            figures.obtainable = figures.obtainable.saturating_sub(self.hidden);
            figures.cap_free(figures.free.saturating_sub(self.hidden), Limit::UserCap);
        }
        if let Some(percent) = self.heap_percent {
            figures.cap_usable(percent_of(pool, percent), Limit::UserCap);
        }
        figures
    }

    pub fn findings(&self, uncapped: &Bounds, pool: u64) -> Vec<Finding> {
        let mut findings = Vec::new();
        if let Some(percent) = self.heap_percent {
            let cap = percent_of(pool, percent);
            let message = format!(
                "GPU_MAX_HEAP_SIZE={percent} holds usable to {}, though hipMalloc would go past it.",
                Size(cap)
            );
            findings.push(
                Finding::info(codes::USER_CAP, message).values(uncapped.usable, uncapped.usable.min(cap)),
            );
        }
        if self.hidden > 0 {
            let message = format!(
                "HIP_HIDDEN_FREE_MEM hides {} of obtainable and free, though hipMalloc would use it.",
                Size(self.hidden)
            );
            findings.push(
                Finding::info(codes::USER_CAP, message)
                    .values(uncapped.free, uncapped.free.saturating_sub(self.hidden)),
            );
        }
        findings
    }
}

pub(super) fn percent_of(bytes: u64, percent: u8) -> u64 {
    (u128::from(bytes) * u128::from(percent) / 100) as u64
}
