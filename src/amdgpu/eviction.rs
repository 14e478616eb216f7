//! The rows that come of pushing others' buffers out.

use super::{
    counters::{NEGLIGIBLE, all_gtt_used, moved_out, noteworthy_use},
    sample::AmdgpuFacts,
};
use crate::{
    fact::Fault,
    limit::{
        account::{Account, Gap},
        figures::Figures,
        resource::{Limit, Owner, Resource, Scope},
        route::Route,
    },
    size::{GIB, MIB},
};

pub(crate) const RAM_FOR_EVICTED: Resource =
    Resource::new(Limit::HostMemory, "RAM for evicted buffers", Scope::Host);

/// The GTT that a runtime takes for itself as it works: page tables, signals and command buffers.
pub(super) const RUNTIME_NEEDS: u64 = 32 * MIB;

/// How much an allocation could evict from the rows so far, if that is enough to matter.
pub(crate) fn could_be_evicted(route: &Route) -> Option<u64> {
    let Figures { obtainable, free, .. } = route.figures();
    Some(obtainable - free).filter(|&bytes| bytes > NEGLIGIBLE / 2)
}

/// Evicted buffers go to the host's RAM (`amdgpu_evict_flags`), and if that runs out someone is killed. A sleeping
/// card's are there already. So this row is the pool again, with only as much evictable as RAM can take.
pub(super) fn ram_for_evicted(
    facts: &AmdgpuFacts,
    route: &Route,
    ram_input: &'static str,
) -> Option<Account> {
    let (evictable, ram) = (could_be_evicted(route)?, facts.sample.ram);
    let room = match ram {
        Ok(ram) => ram.obtainable_for_gtt().saturating_add(moved_out(facts)),
        Err(Fault::NotRecorded) => return None,
        Err(_) => 0,
    };
    let Figures { usable, free, .. } = route.figures();
    let effect = "obtainable leaves out what would have to be evicted, and may be too low";
    let gap = Gap::bridged(ram, ram_input, None, effect).filter(|_| evictable > noteworthy_use(facts));
    let owner = Owner::Gpu(facts.profile.pci);
    let obtainable = free + evictable_into(room, evictable, facts);
    Some(Account::by_room(&RAM_FOR_EVICTED, owner, usable, obtainable, free).lacking(gap))
}

/// The largest buffer that TTM could swap out at its limit, if that is enough to matter.
fn largest_swapped(facts: &AmdgpuFacts, ttm: &Account) -> Option<u64> {
    // It takes the oldest buffer, even a compute process's. KFD does not stop short of that, since it counts only its own.
    let used = ttm.held() + ttm.evictable();
    (used > NEGLIGIBLE / 2).then(|| largest_evicted(used, facts))
}

/// The RAM with which TTM's limit can be reached and passed in safety. `None` if nothing would be swapped.
pub(crate) fn ram_to_swap(facts: &AmdgpuFacts, ttm: &Account) -> Option<u64> {
    let copy = largest_swapped(facts, ttm)?;
    Some(ttm.obtainable().max(ttm.free().saturating_add(copy)))
}

/// At its limit TTM copies a whole buffer to shared memory before it frees its pages (`ttm_tt_swapout`), and if RAM
/// cannot take the copy someone is killed. So this row is TTM's again, with only as much evictable as RAM can take.
pub(super) fn ram_for_swapped(facts: &AmdgpuFacts, ttm: &Account) -> Option<Account> {
    let ram = facts.sample.ram.ok()?.obtainable_for_gtt();
    if ram >= ram_to_swap(facts, ttm)? {
        return None;
    }
    let beside_copy = ram.saturating_sub(largest_swapped(facts, ttm)?);
    // Where the first page past the limit kills, the runtime's own buffers must not be that page.
    let free = if beside_copy < ttm.free() { ttm.free().saturating_sub(RUNTIME_NEEDS) } else { ttm.free() };
    Some(Account::by_room(&RAM_FOR_EVICTED, Owner::Machine, ttm.size(), beside_copy.max(free), free))
}

/// TTM evicts whole buffers, and no file shows their sizes. So unless there is room for them all, the last one to go
/// may be as large as any can be.
fn evictable_into(room: u64, evictable: u64, facts: &AmdgpuFacts) -> u64 {
    if room >= ram_to_evict(evictable, facts) {
        return evictable;
    }
    let largest = largest_evicted(evictable, facts);
    // Past TTM's limit, RAM must also take a copy of such a buffer.
    let below_limit = facts.profile.machine.ttm.saturating_sub(all_gtt_used(facts));
    let can_move = room.min(below_limit).max(room.saturating_sub(largest));
    can_move.saturating_sub(largest).min(evictable)
}

/// Past its limit TTM copies buffers on to shared memory, and for a moment holds one twice (`ttm_tt_swapout`).
pub(crate) fn ram_to_evict(evictable: u64, facts: &AmdgpuFacts) -> u64 {
    let is_copied = evictable.saturating_add(all_gtt_used(facts)) > facts.profile.machine.ttm;
    evictable.saturating_add(if is_copied { largest_evicted(evictable, facts) } else { 0 })
}

/// A graphics buffer is smaller than GTT (`amdgpu_bo_validate_size`), and Mesa makes none above 4 GiB.
pub(super) fn largest_evicted(evictable: u64, facts: &AmdgpuFacts) -> u64 {
    evictable.min(facts.profile.gtt.unwrap_or(u64::MAX)).min(4 * GIB)
}
