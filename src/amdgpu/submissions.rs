//! Commands and signals lie in GTT, and KFD always brings its own buffers back there
//! (`amdgpu_amdkfd_gpuvm_restore_process_bos`). So where compute processes fill GTT, any other work on the GPU evicts
//! them without end, and nothing is free however much VRAM or RAM is.

use super::{
    counters::{all_gtt_used, gtt_used, may_have_overflowed, runtime_available, ttm_pages},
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

/// Vulkan takes GTT as it allocates, and KFD admits more than a cut GTT can hold.
pub(super) fn needs_room_in_gtt(facts: &AmdgpuFacts) -> bool {
    way(facts) == Way::Radv || gtt_is_cut(&facts.profile)
}

fn gtt_is_cut(profile: &AmdgpuProfile) -> bool {
    let limit = profile.machine.ttm;
    limit != u64::MAX && profile.gtt.is_ok_and(|gtt| is_below_ttms_limit(gtt, limit))
}

/// Whether it is worth looking at who holds GTT.
pub(super) fn may_be_filled(facts: &AmdgpuFacts) -> bool {
    if needs_room_in_gtt(facts) {
        return may_have_overflowed(all_gtt_used(facts), &facts.profile);
    }
    // Otherwise only the last few MiB below TTM's limit are a danger, since KFD leaves none for the driver's own buffers.
    // A mere doubt must not refuse a load that works, so there must be a sign of it on this very GPU.
    may_have_overflowed(gtt_used(facts).unwrap_or(0), &facts.profile) && facts.sample.was_evicted != Ok(false)
}

/// `None` unless GTT may be filled.
pub(super) fn gtt_for_submissions(facts: &AmdgpuFacts, total: u64) -> Option<Account> {
    if !may_be_filled(facts) {
        return None;
    }
    let profile = &facts.profile;
    let kfd_use = facts.sample.kfd_use.ok().filter(|_| profile.placement == Placement::Gtt);
    let listed = kfd_use.map_or(0, |kfd_use| kfd_use.on_device);
    // A buffer on its way out or back is in no counter, so what the processes ask for comes first.
    let wanted = match facts.sample.unlisted {
        Ok(unlisted) => unlisted.all_gtt,
        Err(Fault::NotRead | Fault::NotRecorded) => 0,
        Err(_) => at_most_wanted(facts),
    };
    let is_filled = wanted.max(listed).saturating_add(RUNTIME_NEEDS) > profile.gtt_capacity();
    is_filled.then(|| Account::by_room(&GTT_FOR_SUBMISSIONS, Owner::Gpu(profile.card), total, total, 0))
}

/// Where compute processes cannot be looked into, all of TTM's pages may be theirs.
fn at_most_wanted(facts: &AmdgpuFacts) -> u64 {
    let ram = facts.sample.ram.unwrap_or_default();
    let counted = ttm_pages(facts);
    let in_flight = ram.maybe_gpu_active.saturating_sub(counted);
    // Buffers go on to shared memory only at TTM's limit, and a smaller GTT is full long before that.
    let swapped = if gtt_is_cut(&facts.profile) { 0 } else { ram.shared };
    // TTM makes room for one buffer at a time, so processes that keep evicting each other leave no more than that empty.
    let most = counted.saturating_add(largest_evicted(in_flight.saturating_add(swapped), facts));
    // On an APU that allocates from GTT, the runtime's figure is within what KFD has left of TTM's limit.
    let left = runtime_available(facts).filter(|_| facts.profile.placement == Placement::Gtt);
    left.map_or(most, |left| most.min(facts.profile.size - left))
}
