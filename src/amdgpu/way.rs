//! How an allocator gets its memory from the kernel.

use super::{placement::Placement, sample::AmdgpuFacts};
use crate::allocator::Allocator;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Way {
    Kfd,
    /// Mesa's Vulkan driver, which evicts nobody and which KFD's limits do not bind.
    Radv,
    /// The process's own pages, handed to KFD: pinned and managed memory.
    OwnPages,
}

pub(crate) fn way(AmdgpuFacts { profile, allocator, .. }: &AmdgpuFacts) -> Way {
    // RADV does not drive Instinct partitions, so nothing is known of Vulkan there.
    let has_radv =
        !matches!(profile.placement, Placement::Partition | Placement::Unified) && profile.vram.is_ok();
    match allocator {
        Allocator::Pinned | Allocator::Managed => Way::OwnPages,
        Allocator::Vulkan if has_radv => Way::Radv,
        Allocator::Hip | Allocator::Vulkan => Way::Kfd,
    }
}
