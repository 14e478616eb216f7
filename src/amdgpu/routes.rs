//! Which limits bind which allocator. This table is the only place that says so.

use super::{
    placement::Placement,
    profile::AmdgpuProfile,
    rows::{self, Row},
    sample::{AmdgpuFacts, AmdgpuSample},
    way::{Way, way},
};
use crate::{
    allocator::Allocator,
    fact::Fact,
    host::facts::{CgroupMemory, RamParts},
    limit::{account::Stage, route::Route},
    size::{GIB, MIB},
};

/// RADV's `maxMemoryAllocationSize`.
const LARGEST_RADV_BUFFER: u64 = 4 * GIB - 4;

/// A route's rows by stage. Each stage begins with its pool, and a row may depend on those before it.
type Layout = &'static [(Stage, &'static [Row])];

pub(crate) fn layout(facts: &AmdgpuFacts) -> Layout {
    use {Row::*, Stage::*};
    match (way(facts), facts.profile.placement) {
        (Way::Kfd, Placement::Vram) => &[(All, &[Vram, KfdDevice, RamForEvicted, Dmem, GttForSubmissions])],
        (Way::Kfd, Placement::Partition) => {
            &[(All, &[KfdDevice, MemoryPartition, Vram, RamForEvicted, Dmem, GttForSubmissions])]
        }
        (Way::Kfd, Placement::Gtt) => {
            &[(All, &[Gtt, Ttm, KfdDevice, RamForSwapped, Ram, RamOutsideCma, KfdRam])]
        }
        (Way::Kfd, Placement::Either) => {
            &[(All, &[Vram, Gtt, Ttm, KfdDevice, RamForSwapped, Ram, RamOutsideCma, KfdRam])]
        }
        (Way::Kfd, Placement::Unified) => {
            &[(All, &[KfdDevice, Gtt, Ttm, Ram, RamOutsideCma, KfdRam, NumaNode])]
        }
        // A buffer takes VRAM if it fits there whole, and otherwise GTT (`radv_amdgpu_winsys_bo_create`). On an APU
        // both are the same RAM, so both count. On a card GTT is a slow spill.
        (Way::Radv, _) if facts.profile.integrated => &[
            (First, &[Vram, Dmem]),
            (Overflow, &[Gtt, Ttm, RamForSwapped, Ram, RamOutsideCma]),
            (All, &[GttForSubmissions]),
        ],
        (Way::Radv, _) => &[(All, &[Vram, Dmem, GttForSubmissions])],
        // KFD charges them to its limit on RAM alone (`amdgpu_amdkfd_reserve_mem_limit`), so all GPUs share them.
        (Way::OwnPages, _) => &[(All, &[KfdRam, Ram, MemoryCgroup, GttForSubmissions])],
    }
}

/// Fills an empty route. `read` is called before each row, to fetch its inputs, with the rows so far.
pub(crate) fn build_route(
    route: &mut Route,
    facts: &mut AmdgpuFacts,
    mut read: impl FnMut(Row, Stage, &Route, &mut AmdgpuFacts),
) {
    route.total = total(facts);
    for &(stage, rows) in layout(facts) {
        for &row in rows {
            read(row, stage, route, facts);
            rows::add_row(route, stage, row, facts);
        }
    }
}

/// The route by the facts that have been read.
pub(crate) fn route_of(facts: &AmdgpuFacts) -> Route {
    let mut route = Route::new(0);
    build_route(&mut route, &mut { *facts }, |_, _, _, _| {});
    route
}

fn total(facts: &AmdgpuFacts) -> u64 {
    let profile = &facts.profile;
    match way(facts) {
        Way::Kfd => profile.total(),
        Way::Radv if profile.integrated => profile.vram.unwrap_or(0) + rows::gtt_size(facts),
        Way::Radv => profile.vram.unwrap_or(0),
        Way::OwnPages => profile.machine.ram.unwrap_or(0),
    }
}

pub(crate) fn takes_ram(facts: &AmdgpuFacts) -> bool {
    layout(facts).iter().any(|(_, rows)| rows.contains(&Row::Ram))
}

/// `usable` on an idle machine with these fixed facts, before the user's caps.
pub(crate) fn idle_usable(profile: &AmdgpuProfile, pinned: Fact<u64>, allocator: Allocator) -> u64 {
    let sample = AmdgpuSample {
        pinned: Ok(pinned.unwrap_or(0)),
        ram: Ok(RamParts { cma_size: profile.settings.cma, ..RamParts::default() }),
        dmem: profile.settings.dmem_cgroup.map(|limit| CgroupMemory { limit: Some(limit), free: Ok(limit) }),
        ..AmdgpuSample::UNREAD
    };
    route_of(&AmdgpuFacts { profile: *profile, sample, allocator }).figures().usable
}

/// The largest buffer of an allocator other than `hipMalloc`, whose limit is HIP's own.
pub(crate) fn largest_buffer(facts: &AmdgpuFacts) -> Option<u64> {
    if facts.allocator.takes_process_memory() {
        return Some(route_of(facts).pool().free);
    }
    // A buffer must be smaller than GTT even if VRAM has room for it (`amdgpu_bo_validate_size`).
    Some(facts.profile.gtt.ok()?.saturating_sub(2 * MIB).min(LARGEST_RADV_BUFFER))
}
