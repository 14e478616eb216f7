//! Commands and signals lie in GTT, and KFD always brings its own buffers back there
//! (`amdgpu_amdkfd_gpuvm_restore_process_bos`). So where compute processes fill GTT, any other work on the GPU evicts
//! them without end, and nothing is free however much VRAM or RAM is.

use super::{
    counters::{gtt_may_have_overflowed, listed_use, ttm_pages},
    eviction::{RUNTIME_NEEDS, largest_evicted},
    placement::Placement,
    profile::AmdgpuProfile,
    sample::AmdgpuFacts,
    way::{Way, way},
};
use crate::{
    fact::Fault,
    host::ram_rule::is_below_ttms_limit,
    limit::{
        account::Account,
        resource::{Limit, Owner, Resource, Scope},
    },
};

pub(crate) const GTT_FOR_SUBMISSIONS: Resource =
    Resource::new(Limit::Gtt, "GTT for submissions", Scope::Pool);

/// KFD keeps its own processes within TTM's limit, so only a smaller GTT lets them push each other out.
pub(super) fn needs_room_in_gtt(facts: &AmdgpuFacts) -> bool {
    way(facts) == Way::Radv || gtt_is_cut(&facts.profile)
}

fn gtt_is_cut(profile: &AmdgpuProfile) -> bool {
    let limit = profile.machine.ttm;
    limit != u64::MAX && profile.gtt.is_ok_and(|gtt| is_below_ttms_limit(gtt, limit))
}

/// `None` unless GTT may be filled.
pub(super) fn gtt_for_submissions(facts: &AmdgpuFacts, total: u64) -> Option<Account> {
    if !needs_room_in_gtt(facts) || !gtt_may_have_overflowed(facts) {
        return None;
    }
    let profile = &facts.profile;
    let in_pool = listed_use(facts).filter(|_| profile.placement == Placement::Gtt).unwrap_or(0);
    // A buffer on its way out or back is in no counter, so what the processes ask for comes first.
    let wanted = match facts.sample.unlisted {
        Ok(unlisted) => unlisted.all_gtt,
        Err(Fault::NotRead | Fault::NotRecorded) => 0,
        Err(_) => at_most_wanted(facts),
    };
    let is_filled = wanted.max(in_pool).saturating_add(RUNTIME_NEEDS) > profile.gtt_capacity();
    is_filled.then(|| Account::by_room(&GTT_FOR_SUBMISSIONS, Owner::Gpu(profile.card), total, total, 0))
}

/// Where compute processes cannot be looked into, all of TTM's pages may be theirs.
fn at_most_wanted(facts: &AmdgpuFacts) -> u64 {
    let ram = facts.sample.ram.unwrap_or_default();
    let counted = ttm_pages(facts);
    let in_flight = largest_evicted(ram.maybe_gpu_active.saturating_sub(counted), facts);
    // Buffers go on to shared memory only at TTM's limit, and a smaller GTT is full long before that.
    let swapped = if gtt_is_cut(&facts.profile) { 0 } else { ram.shared };
    counted.saturating_add(in_flight).saturating_add(swapped)
}
