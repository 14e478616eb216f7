//! Reads a device, and lowers the budgets that its driver has given.

use std::{
    collections::BTreeSet,
    sync::{Mutex, Once, PoisonError},
};

use amdmem::{
    __run::{Allowance, allowance},
    Allocator, Machine, Options, PciAddress, Runtime, Size,
};
use amdmem_common::settings::{Settings, say};

use crate::{
    budget::{self, Heap},
    vk,
};

const AMD: u32 = 0x1002;

/// A physical device, as its driver identifies it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gpu {
    pub vendor: u32,
    pub pci: Option<PciAddress>,
}

/// One Vulkan instance's view of the machine.
pub struct Corrector {
    settings: Settings,
    /// Opened when an AMD device's budget is first asked for, and again after a failure.
    machine: Mutex<Option<Machine>>,
    /// For `--verbose`, which reports each device's first correction and its first failure.
    reported: Mutex<BTreeSet<(Gpu, bool)>>,
}

impl Corrector {
    pub fn new() -> Self {
        static ADOPT_CLAIM: Once = Once::new();
        ADOPT_CLAIM.call_once(amdmem::__run::adopt);
        let settings = Settings::from_environment();
        settings.report_errors();
        Self { settings, machine: Mutex::default(), reported: Mutex::default() }
    }

    pub fn correct(&self, gpu: &Gpu, properties: &vk::MemoryProperties2, budgets: &mut vk::MemoryBudget) {
        let outcome = self.read(gpu).map(|allowance| {
            lower(properties, budgets, allowance.is_integrated, self.settings.reported_free(&allowance))
        });
        let key = (*gpu, outcome.is_ok());
        if self.settings.verbose && self.reported.lock().unwrap_or_else(PoisonError::into_inner).insert(key) {
            let name =
                gpu.pci.map_or_else(|| format!("of vendor {:#06x}", gpu.vendor), |pci| pci.to_string());
            match outcome {
                Ok((before, after)) => {
                    say(format_args!("Vulkan device {name}: free {} -> {}", Size(before), Size(after)))
                }
                Err(cause) => say(format_args!("Vulkan device {name}: not corrected: {cause}")),
            }
        }
    }

    fn read(&self, gpu: &Gpu) -> Result<Allowance, String> {
        if gpu.vendor != AMD {
            return Err("it is not AMD's".to_owned());
        }
        let pci = gpu.pci.ok_or("its driver gives no PCI address")?;
        let mut kept = self.machine.lock().unwrap_or_else(PoisonError::into_inner);
        let machine = match kept.take() {
            Some(machine) => machine,
            None => Options::new().runtime(Runtime::Ignore).open().map_err(|error| error.to_string())?,
        };
        let allowance = allowance(&machine, pci, Allocator::Vulkan).map_err(|error| error.to_string())?;
        *kept = Some(machine);
        allowance
    }
}

/// Returns the headroom before and after. `free` covers all heaps of an APU, which RADV cuts from one total, and
/// the device-local heaps of a card.
fn lower(
    properties: &vk::MemoryProperties2,
    budgets: &mut vk::MemoryBudget,
    integrated: bool,
    free: u64,
) -> (u64, u64) {
    let all = properties.heaps.iter().take(properties.heap_count as usize).enumerate();
    let covered: Vec<_> = all
        .filter(|(_, heap)| integrated || heap.flags & vk::HEAP_DEVICE_LOCAL != 0)
        .map(|(index, _)| index)
        .collect();
    let mut heaps: Vec<_> = covered
        .iter()
        .map(|&index| Heap { budget: budgets.budget[index], usage: budgets.usage[index] })
        .collect();
    let before = budget::headroom(&heaps);
    budget::lower(&mut heaps, free);
    for (&index, heap) in covered.iter().zip(&heaps) {
        budgets.budget[index] = heap.budget;
    }
    (before, budget::headroom(&heaps))
}
