//! HIP's side of a reading, on every platform: whether HIP can reach the device, and HIP's own figures.

use super::{
    access::HipAccess,
    caps::{Caps, percent_of},
};
use crate::{
    facts::{Fact, Platform, ShortText},
    rules::{bounds::Bounds, near},
    types::{Allocator, Finding, MIB, Severity, Size, codes},
};

/// The first queue's 140 MiB of scratch, and an allowance for code objects and library workspaces.
pub(crate) const STARTUP_ESTIMATE: u64 = 512 * MIB;

/// The cap on HIP's total came after this release, and was taken out again.
pub(crate) const SOUND_ROCM: &str =
    "ROCm 7.2, which does not have the cap that the 7.13 nightlies of April 2026 had";

/// llama.cpp looks only at whether this is set.
pub(crate) const MANAGED_VARIABLE: &str = "GGML_CUDA_ENABLE_UNIFIED_MEMORY";

/// HIP's answers when the device was opened.
#[derive(Debug, Clone, Copy)]
pub(crate) struct HipFigures {
    pub total: u64,
    pub free: Option<u64>,
}

/// What is known of a device apart from its driver.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Context {
    pub platform: Platform,
    /// HIP runs on PAL, which counts only the caller's memory.
    pub on_pal: bool,
    pub caps: Caps,
    pub hip: Option<HipFigures>,
    /// HSA's total and free figure when the device was opened.
    pub hsa: Option<(Option<u64>, Option<u64>)>,
    pub access: HipAccess,
    /// A container was given other GPUs, and not this one.
    pub is_left_out: bool,
    pub ordinal_uncertain: bool,
    /// Why a runtime that was asked gave no answer.
    pub failure: Option<ShortText>,
    /// Only HSA failed. Polls keep trying it, so the failure holds only until one succeeds.
    pub failure_is_hsas: bool,
    /// Under WSL2, `HSA_ENABLE_DXG_DETECTION` is not 1.
    pub lacks_dxg_detection: bool,
    /// llama.cpp is told to allocate managed memory.
    pub llama_uses_managed: bool,
}

impl Context {
    /// For another allocator. HIP's caps bear only on `hipMalloc`, and nothing of HIP's bears on Vulkan.
    pub fn drop_what_is_hips(&mut self, allocator: Allocator) {
        (self.caps, self.llama_uses_managed) = (Caps::default(), false);
        if allocator == Allocator::Vulkan {
            (self.access, self.failure) = (HipAccess::Open, None);
        }
    }

    /// `managed` has the figures of managed memory.
    pub fn managed_finding(&self, hip: &Bounds, managed: impl FnOnce() -> Bounds) -> Option<Finding> {
        let managed = self.llama_uses_managed.then(managed)?.free;
        let message = format!(
            "{MANAGED_VARIABLE} is set, so llama.cpp allocates managed memory, which is host RAM; {} of that are free, whatever these figures say.",
            Size(managed)
        );
        let severity =
            if managed < hip.free && !near(managed, hip.free) { Severity::Warning } else { Severity::Info };
        let remedy =
            format!("Unset {MANAGED_VARIABLE}, since even 0 turns it on; or plan with amdmem --for managed.");
        Some(
            Finding::new(severity, codes::MANAGED_BY_VARIABLE, message)
                .values(hip.free, managed)
                .with_remedy(remedy),
        )
    }

    /// PAL keeps freed buffers for reuse, by default up to an eighth of the pool (`ResourceCache`).
    pub fn freed_buffer_cache(&self, pool: u64) -> u64 {
        let size = self.caps.resource_cache_mib.map_or(pool / 8, |mib| u64::from(mib) * MIB);
        if self.on_pal { size } else { 0 }
    }

    pub fn largest_allocation(&self, usable: u64) -> Option<u64> {
        // Windows' HIP lets a buffer spill, so its total is no limit.
        let hip = self.hip.filter(|_| self.platform != Platform::Windows)?;
        let default_percent = if hip.total <= 512 * MIB { 75 } else { 100 };
        Some(percent_of(hip.total, self.caps.single_percent.unwrap_or(default_percent)).min(usable))
    }

    pub fn doubts(&self) -> Vec<Finding> {
        let barred = match self.access.finding().filter(|_| self.access != HipAccess::Hidden) {
            Some(_) if self.is_left_out => Some(Finding::info(
                codes::HIP_UNREACHABLE,
                "This container was given other GPUs, and not this one.",
            )),
            barred => barred,
        };
        let mut findings = Vec::from_iter(barred);
        if self.ordinal_uncertain {
            let message = "This device's HIP ordinal is uncertain, since HIP skips GPUs that it does not support and not all could be matched.";
            let remedy = "Select the device by PCI address, or let HIP answer: amdmem compare.";
            findings.push(Finding::warning(codes::HIP_ORDINAL_UNCERTAIN, message).with_remedy(remedy));
        }
        findings
    }

    pub fn findings(&self, runtime_started: bool) -> Vec<Finding> {
        let mut findings = self.doubts();
        findings.extend(self.access.finding().filter(|_| self.access == HipAccess::Hidden));
        if let Some(failure) = self.failure.filter(|_| !(self.failure_is_hsas && runtime_started)) {
            let message = format!("The runtime's own figures are missing: {}.", failure.as_str());
            let finding = Finding::warning(codes::RUNTIME_UNAVAILABLE, message);
            findings.push(match self.lacks_dxg_detection && failure.as_str().contains("hipGetDeviceCount") {
                true => finding.with_remedy("Set HSA_ENABLE_DXG_DETECTION=1: before ROCm 7.13, HIP sees no GPU under WSL2 without it."),
                false => finding,
            });
        }
        findings
    }

    /// Holds the total of HIP, or failing that of HSA, against the pool's size by the driver.
    pub fn total_finding(&self, hsa_total: Option<u64>, pool: u64, ram: Fact<u64>) -> Option<Finding> {
        let (runtime, total, expected) = match self.hip {
            Some(hip) => ("HIP", hip.total, percent_of(pool, self.caps.heap_percent.unwrap_or(100))),
            None => ("HSA", hsa_total?, pool),
        };
        if total >= expected || near(total, expected) {
            return None;
        }
        let cause = if ram.is_ok_and(|ram| near(total, ram / 2)) { ", half of the host's RAM," } else { "," };
        let remedy = match self.platform {
            Platform::Windows => {
                "Upgrade the AMD driver and ROCm; until then, call amdmem.patch_torch() in Python.".to_owned()
            }
            _ => format!("Start your program with amdmem run, or install {SOUND_ROCM}."),
        };
        let message = format!(
            "{runtime} reports a total of {} MiB{cause} but the driver's pool is {} MiB; all of it can be allocated, in buffers no larger than that total.",
            total / MIB,
            pool / MIB
        );
        Some(Finding::warning(codes::RUNTIME_TOTAL_LOW, message).values(total, pool).with_remedy(remedy))
    }
}

/// A free figure above the pool: inflated, or wrapped round below zero.
pub(crate) fn free_finding(reported: u64, pool: u64, free: u64) -> Option<Finding> {
    let message = match reported {
        _ if reported <= pool => return None,
        _ if reported > i64::MAX as u64 => {
            "The runtime's free figure has wrapped round below zero, so it is ignored.".to_owned()
        }
        _ => format!(
            "The runtime reports {} free in a pool of {}, so its figure is ignored.",
            Size(reported),
            Size(pool)
        ),
    };
    Some(Finding::warning(codes::RUNTIME_FREE_INVALID, message).values(reported, free))
}
