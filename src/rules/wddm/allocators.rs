//! Vulkan, pinned and managed memory under WDDM. These rules were read and never measured, so they are cautious.

use super::{figures::part, reading::Reading};
use crate::{
    facts::Fault,
    rules::bounds::Bounds,
    types::{Finding, Limit, codes},
};

impl Reading {
    /// On an APU, AMD's Vulkan driver offers 95% of each heap (xgl's `GetMemoryBudgetProperties`).
    pub(super) fn vulkan_bounds(&self) -> Bounds {
        let bounds = self.profile.figures(&self.sample);
        let withheld = if self.profile.integrated { bounds.total / 20 } else { 0 };
        let [usable, obtainable, free] =
            [bounds.usable, bounds.obtainable, bounds.free].map(|bytes| bytes.saturating_sub(withheld));
        Bounds { usable, obtainable, free, ..bounds }
    }

    /// Host buffers are the process's RAM, and are mapped for the adapter as shared memory.
    pub(super) fn host_bounds(&self) -> Bounds {
        let budget = self.sample.budgets[1].ok().filter(|budget| budget.budget > 0);
        let shared = part(self.profile.mappable, budget, self.sample.resident[1].ok());
        let ram = self.sample.process_ram;
        let total = ram.and_then(|ram| ram.total.ok()).unwrap_or(shared.total);
        let mut bounds =
            Bounds { total, usable: total, obtainable: total, free: total, limit: Limit::SharedMemory };
        bounds.cap_usable(shared.total, Limit::SharedMemory);
        bounds.cap_obtainable(shared.obtainable, Limit::SharedMemory);
        bounds.cap_free(shared.free, Limit::SharedMemory);
        bounds.cap_obtainable(ram.and_then(|ram| ram.available.ok()).unwrap_or(u64::MAX), Limit::HostMemory);
        bounds.cap_by_cgroup(ram.and_then(|ram| ram.cgroup), Limit::MemoryCgroup);
        bounds
    }

    /// The call whose failure may leave `free` too high.
    pub(super) fn missing_for_free(&self) -> Option<(&'static str, Fault)> {
        if !self.allocator.takes_process_memory() {
            return self.profile.missing_for_free(&self.sample);
        }
        let ram = self.sample.process_ram?;
        let inputs = [
            ("the use of shared memory from D3DKMTQueryStatistics", self.sample.resident[1].err()),
            ("the host's available RAM", ram.available.err()),
            ("the memory cgroup's limit and use", ram.cgroup.and_then(|cgroup| cgroup.free.err())),
        ];
        inputs.into_iter().find_map(|(input, fault)| Some((input, fault?)))
    }

    pub(super) fn unverified(&self) -> Finding {
        let message = format!(
            "Under WDDM the rule for {} memory was read from drivers' source and never measured, so the cautious figure is given.",
            self.allocator
        );
        Finding::info(codes::ALLOCATOR_UNVERIFIED, message)
    }
}
