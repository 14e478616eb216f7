//! HIP's side of a reading, on every platform: whether HIP can reach the device, and HIP's own figures.

use super::{
    access::HipAccess,
    caps::{Caps, percent_of},
    environment::{Environment, MANAGED_VARIABLE},
    masks::atol,
    short_text::ShortText,
};
use crate::{allocator::Allocator, platform::Platform, size::MIB};

/// The first queue's 140 MiB of scratch, and an allowance for code objects and library workspaces.
pub(crate) const STARTUP_ESTIMATE: u64 = 512 * MIB;

/// HIP's answers when the device was opened.
#[derive(Debug, Clone, Copy)]
pub(crate) struct HipFigures {
    pub total: u64,
    pub free: Option<u64>,
    /// Major and minor.
    pub version: Option<(u32, u32)>,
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
    /// Then, how much of that is free.
    pub managed_free: Option<u64>,
}

impl Context {
    /// For another allocator. HIP's caps bear only on `hipMalloc`, and nothing of HIP's bears on Vulkan.
    pub fn drop_what_is_hips(&mut self, allocator: Allocator) {
        (self.caps, self.llama_uses_managed) = (Caps::default(), false);
        if allocator == Allocator::Vulkan {
            (self.access, self.failure) = (HipAccess::Open, None);
        }
    }

    /// PAL keeps freed buffers for reuse, by default up to an eighth of the pool (`ResourceCache`).
    pub fn freed_buffer_cache(&self, pool: u64) -> u64 {
        let size = self.caps.resource_cache_mib.map_or(pool / 8, |mib| u64::from(mib) * MIB);
        if self.on_pal { size } else { 0 }
    }

    /// The largest `hipMalloc` of a HIP that runs on ROCr and has this total.
    pub fn largest_within(&self, total: u64) -> u64 {
        let default_percent = if total <= 512 * MIB { 75 } else { 100 };
        percent_of(total, self.caps.single_percent.unwrap_or(default_percent))
    }
}

pub(crate) fn llama_uses_managed(environment: &Environment) -> bool {
    environment.get(MANAGED_VARIABLE).is_some_and(|value| turns_managed_on(value))
}

/// ggml reads its variable as a number, so 0 is off (`ggml_cuda_env_flag`).
pub fn turns_managed_on(value: &str) -> bool {
    atol(value) != 0
}
