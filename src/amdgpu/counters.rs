//! A poll's counters, checked for sense, and the amounts that follow directly from them.

use super::{
    placement::Placement,
    profile::AmdgpuProfile,
    sample::{AmdgpuFacts, Power},
};
use crate::{
    fact::{Fact, Fault},
    size::MIB,
};

/// About what a driver pins on a desktop card.
const USUAL_PINNED: u64 = 256 * MIB;

/// A doubt about less than this is within the figures' accuracy.
pub(crate) const NEGLIGIBLE: u64 = 128 * MIB;

/// The kernel adds a buffer to the counter before it tests whether it fits (`amdgpu_vram_mgr_new`), so a little more
/// than the size means a full card. More than twice the size makes no sense.
pub(crate) fn vram_counter(AmdgpuFacts { profile, sample, .. }: &AmdgpuFacts) -> Fact<u64> {
    let size = profile.vram.unwrap_or(if profile.placement == Placement::Partition {
        u64::MAX
    } else {
        profile.size
    });
    sample
        .vram_used
        .and_then(|used| if used / 2 <= size { Ok(used.min(size)) } else { Err(Fault::Implausible) })
}

/// A sleeping card's buffers count too, since they come back when it wakes.
pub(crate) fn vram_used(facts: &AmdgpuFacts) -> Fact<u64> {
    Ok(vram_counter(facts)?.saturating_add(moved_out(facts)))
}

/// What the kernel moved from VRAM to RAM to switch the card off.
pub(crate) fn moved_out(facts: &AmdgpuFacts) -> u64 {
    let AmdgpuFacts { profile, sample, .. } = facts;
    let Some(moved) = sample.moved_out else { return 0 };
    if !moved.is_partial || sample.power != Ok(Power::Asleep) {
        return moved.bytes.min(profile.size);
    }
    // Unseen processes' buffers went to GTT, and once that was full to where no counter shows them.
    let in_gtt = gtt_used(facts).ok().filter(|&used| profile.gtt.is_ok_and(|gtt| used < gtt - gtt / 16));
    in_gtt.map_or(u64::MAX, |in_gtt| in_gtt.max(moved.bytes)).min(profile.size)
}

/// Where the power state is unknown, the sign of sleep is more in GTT than in VRAM.
pub(crate) fn looks_asleep(facts: &AmdgpuFacts) -> bool {
    facts.sample.power == Ok(Power::Asleep)
        || gtt_used(facts).unwrap_or(0) > vram_counter(facts).unwrap_or(0).saturating_add(NEGLIGIBLE)
}

/// What would move to RAM if the card went to sleep now. Any compute process keeps it awake.
pub(crate) fn moves_out_in_sleep(facts: &AmdgpuFacts) -> Option<u64> {
    let AmdgpuFacts { profile, sample, .. } = facts;
    let is_kept_awake = sample.runtime.is_some() || compute_use(facts).is_some_and(|held| held > 0);
    let could_sleep = profile.may_sleep && sample.power != Ok(Power::Asleep) && !is_kept_awake;
    vram_counter(facts).ok().filter(|&in_vram| could_sleep && in_vram > NEGLIGIBLE / 2)
}

pub(crate) fn gtt_used(facts: &AmdgpuFacts) -> Fact<u64> {
    within_ram(&facts.profile, facts.sample.gtt_used)
}

pub(crate) fn other_cards_gtt(facts: &AmdgpuFacts) -> Fact<u64> {
    within_ram(&facts.profile, facts.sample.other_cards_gtt)
}

/// The GTT of all cards, as far as it is known.
pub(crate) fn all_gtt_used(facts: &AmdgpuFacts) -> u64 {
    gtt_used(facts).unwrap_or(0).saturating_add(other_cards_gtt(facts).unwrap_or(0))
}

/// Buffers on the move may take GTT past its size, but never past RAM's.
fn within_ram(profile: &AmdgpuProfile, counter: Fact<u64>) -> Fact<u64> {
    let most = profile.machine.ram.unwrap_or(profile.size.saturating_mul(4));
    counter.and_then(|used| if used <= most { Ok(used) } else { Err(Fault::Implausible) })
}

/// The counter that `hipMalloc` moves. A partition's is its whole card's.
pub(crate) fn pool_counter(facts: &AmdgpuFacts) -> Fact<u64> {
    match facts.profile.placement {
        Placement::Vram | Placement::Partition => vram_used(facts),
        Placement::Gtt | Placement::Unified => gtt_used(facts),
        Placement::Either => Ok(vram_used(facts)?.max(gtt_used(facts)?)),
    }
}

/// What all programs hold of `hipMalloc`'s pool.
pub(crate) fn pool_use(facts: &AmdgpuFacts) -> Option<u64> {
    match facts.profile.placement {
        Placement::Vram | Placement::Gtt => pool_counter(facts).ok(),
        Placement::Either => Some(vram_used(facts).ok()?.saturating_add(gtt_used(facts).ok()?)),
        Placement::Partition | Placement::Unified => {
            facts.sample.kfd_use.ok().map(|kfd_use| kfd_use.on_device)
        }
    }
}

/// What the runtime says KFD would still admit, unless that is more than the pool.
pub(crate) fn runtime_available(AmdgpuFacts { profile, sample, .. }: &AmdgpuFacts) -> Option<u64> {
    sample.runtime?.available.ok().filter(|&available| available <= profile.size)
}

/// What KFD admits on an idle machine.
pub(crate) fn kfd_idle_available(facts: &AmdgpuFacts) -> u64 {
    let AmdgpuFacts { profile, sample, .. } = facts;
    let pinned = match sample.pinned {
        Ok(pinned) => pinned,
        // Nothing else stays in the VRAM of a sleeping card.
        Err(_) if sample.power == Ok(Power::Asleep) => vram_counter(facts).unwrap_or(0),
        Err(_) => 0,
    };
    let charged = match profile.placement {
        Placement::Gtt if !charges_vram_to_gtt(profile) => 0,
        Placement::Gtt if sample.pinned.is_err() => 0,
        _ => profile.reserve.saturating_add(pinned),
    };
    profile.kfd_limit().min(profile.size.min(live_limit(profile)).saturating_sub(charged))
}

/// Lowering TTM's limit acts at once on a device that allocates from GTT.
fn live_limit(profile: &AmdgpuProfile) -> u64 {
    if profile.placement == Placement::Gtt { profile.machine.ttm } else { u64::MAX }
}

/// Older kernels take pinned VRAM and the page tables off GTT too (`amdgpu_amdkfd_reserve_mem_limit`). No file tells
/// them apart, so only a kernel that is known to be newer is spared. Only older ones strand the larger pool.
fn charges_vram_to_gtt(profile: &AmdgpuProfile) -> bool {
    profile.settings.driver_version.is_none_or(|version| version < (6, 18))
        || profile.vram.unwrap_or(0) >= profile.gtt.unwrap_or(u64::MAX)
}

/// Where the render node of an awake GPU gives no answer, any VRAM that is no compute process's may be pinned. A copy
/// of a machine has no node to ask, and no program to load.
pub(crate) fn pinned_is_unknown(AmdgpuFacts { sample, .. }: &AmdgpuFacts) -> bool {
    sample.pinned.is_err_and(|fault| !matches!(fault, Fault::NotRead | Fault::NotRecorded))
}

/// What compute processes hold: by the runtime where there is one, whatever else was read.
pub(crate) fn compute_use(facts: &AmdgpuFacts) -> Option<u64> {
    match runtime_available(facts) {
        Some(available) => Some(kfd_idle_available(facts).saturating_sub(available)),
        None => listed_use(facts),
    }
}

/// The same by files alone.
pub(crate) fn listed_use(facts: &AmdgpuFacts) -> Option<u64> {
    Some(facts.sample.kfd_use.ok()?.on_device.saturating_add(unlisted_use(facts)))
}

/// What programs have in the pool that KFD's account is for.
fn in_kfds_pool(facts: &AmdgpuFacts) -> u64 {
    match facts.profile.placement {
        Placement::Vram => vram_counter(facts).unwrap_or(0).saturating_sub(facts.sample.pinned.unwrap_or(0)),
        Placement::Gtt => all_gtt_used(facts),
        Placement::Either | Placement::Partition | Placement::Unified => 0,
    }
}

/// What is in the pool beyond KFD's per-process files: as a rule, graphics programs'.
pub(crate) fn outside_kfd_files(facts: &AmdgpuFacts) -> u64 {
    in_kfds_pool(facts).saturating_sub(facts.sample.kfd_use.map_or(0, |kfd_use| kfd_use.on_device))
}

/// What compute processes hold beyond KFD's files. Where they cannot be looked into, all that is in the pool or was
/// pushed out of it may be theirs.
pub(crate) fn unlisted_use(facts: &AmdgpuFacts) -> u64 {
    let (unlisted, away) = match facts.sample.unlisted {
        _ if facts.profile.placement == Placement::Partition => return unlisted_on_card(facts),
        _ if !matches!(facts.profile.placement, Placement::Vram | Placement::Gtt) => return 0,
        Ok(unlisted) => (unlisted.in_pool, unlisted.away),
        Err(Fault::NotRead | Fault::NotRecorded) => return 0,
        Err(_) => (u64::MAX, may_be_pushed_out(facts)),
    };
    // Processes that share a buffer each list it, so the counter bounds their sum.
    let listed = facts.sample.kfd_use.map_or(0, |kfd_use| kfd_use.on_device);
    unlisted.min(in_kfds_pool(facts).saturating_add(away).saturating_sub(listed))
}

/// A card in partitions has no graphics programs, so what KFD's files leave out of its counter is compute processes'.
/// No file shows which partition that is on, so it counts on each.
fn unlisted_on_card(facts: &AmdgpuFacts) -> u64 {
    let AmdgpuFacts { profile, sample, .. } = facts;
    let drivers_own = match sample.pinned {
        // Such a snapshot also lacks the other partitions' files.
        Err(Fault::NotRecorded) => return 0,
        pinned => pinned.unwrap_or(profile.vram.unwrap_or(0) / 256),
    };
    let Some(kfd_use) = sample.kfd_use.ok().filter(|kfd_use| kfd_use.processes.count > 0) else { return 0 };
    vram_counter(facts).unwrap_or(0).saturating_sub(drivers_own).saturating_sub(kfd_use.on_card)
}

/// The most that can have been pushed out of the pool.
fn may_be_pushed_out(facts: &AmdgpuFacts) -> u64 {
    if facts.profile.placement == Placement::Gtt {
        return may_be_past_gtt(facts);
    }
    let has_overflowed = may_have_overflowed(all_gtt_used(facts), &facts.profile);
    let past_gtt = if has_overflowed { may_be_past_gtt(facts) } else { 0 };
    gtt_used(facts).unwrap_or(0).saturating_add(past_gtt)
}

/// Buffers leave GTT only when it is full, and then the newest of them stay there.
pub(crate) fn may_have_overflowed(gtt_used: u64, profile: &AmdgpuProfile) -> bool {
    gtt_used > profile.gtt_capacity() / 4
}

/// The most that can have been pushed out of GTT, to plain or to shared memory.
fn may_be_past_gtt(facts: &AmdgpuFacts) -> u64 {
    in_or_past_gtt(facts) - all_gtt_used(facts)
}

/// The most that compute processes have in GTT on any card, or want back there.
pub(crate) fn compute_gtt(facts: &AmdgpuFacts) -> u64 {
    match facts.sample.unlisted {
        Ok(unlisted) => unlisted.all_gtt.min(in_or_past_gtt(facts)),
        Err(Fault::NotRead | Fault::NotRecorded) => 0,
        Err(_) => in_or_past_gtt(facts),
    }
}

pub(crate) fn in_or_past_gtt(facts: &AmdgpuFacts) -> u64 {
    ttm_pages(facts).saturating_add(facts.sample.ram.map_or(0, |ram| ram.shared))
}

/// The pages that TTM has in use, in GTT or not, by whichever count is the highest.
pub(crate) fn ttm_pages(facts: &AmdgpuFacts) -> u64 {
    let ram = facts.sample.ram.unwrap_or_default();
    all_gtt_used(facts).max(ram.in_ttm).max(ram.gpu_active)
}

/// How much must lie outside KFD's accounting to be worth a word. The driver's own buffers are among it, unless they
/// are known.
pub(crate) fn noteworthy_use(facts: &AmdgpuFacts) -> u64 {
    if runtime_available(facts).is_some() || facts.sample.pinned.is_ok() { 64 * MIB } else { USUAL_PINNED }
}
