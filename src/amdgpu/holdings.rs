//! Names the parts of a device's memory that its rows do not tell apart.

use super::{
    counters::compute_use,
    placement::Placement,
    routes::takes_ram,
    sample::AmdgpuFacts,
    way::{Way, way},
};
use crate::{
    allocator::Allocator,
    host::{facts::RamParts, rows::beyond_cma},
    limit::{
        breakdown::Holdings,
        route::Route,
        share::{Share, ShareKind},
    },
};

pub(crate) fn amdgpu_holdings(facts: &AmdgpuFacts, route: &Route) -> Holdings {
    let held = route.pool().used();
    let compute = if way(facts) == Way::OwnPages { held } else { compute_use(facts).unwrap_or(0).min(held) };
    let ram = ram_for_allocator(facts).unwrap_or_default();
    Holdings {
        unusable: vec![
            Share::new(ShareKind::Stranded, stranded(facts)),
            Share::new(ShareKind::CmaUnusable, beyond_cma(route)),
        ],
        known: Some(Share::new(ShareKind::Compute, compute)),
        in_ram: vec![
            Share::new(ShareKind::Cma, ram.in_cma),
            Share::new(ShareKind::MappedFiles, ram.kept_for_mappings()),
        ],
        reclaimed: vec![
            Share::new(ShareKind::TtmPool, ram.ttm_pool),
            Share::new(ShareKind::ZfsCache, ram.zfs),
        ],
    }
}

/// `None` where the allocator takes no RAM.
pub(crate) fn ram_for_allocator(facts: &AmdgpuFacts) -> Option<RamParts> {
    let ram = facts.sample.ram.ok().filter(|_| takes_ram(facts))?;
    Some(if way(facts) == Way::OwnPages { ram.for_movable_pages() } else { ram })
}

/// The part of `total` that `hipMalloc` never draws on.
fn stranded(AmdgpuFacts { profile, allocator, .. }: &AmdgpuFacts) -> u64 {
    if *allocator != Allocator::Hip || profile.placement != Placement::Gtt {
        return 0;
    }
    let beyond_gtt = profile.total().saturating_sub(profile.kfd_limit().min(profile.gtt_limit()));
    profile.vram.unwrap_or(0).min(beyond_gtt)
}
