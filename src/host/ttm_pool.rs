//! TTM keeps freed pages in a pool for the next buffer, and gives them up under pressure (`ttm_pool_shrink`).
//! `MemAvailable` leaves them out.

use super::{
    facts::{HiddenHolders, Meminfo, RamDetails},
    ram_rule::RamRule,
};
use crate::{fact::Fault, size::MIB};

/// The pool by the kernel's own counter. Where TTM takes its pages from the DMA API, `ttm_pool_free_page` never lowers
/// that counter, and `GPUActive` stays at 0 although the driver always has some GTT in use.
pub(super) fn counted(meminfo: &Meminfo) -> Option<u64> {
    let pool = meminfo.gpu_reclaim.filter(|&pool| pool == 0 || meminfo.gpu_active != Some(0))?;
    let most = meminfo.unaccounted.map(|all| all.saturating_sub(meminfo.gpu_active.unwrap_or(0)));
    // The lines are not of one moment, and some overlap.
    Some(pool).filter(|&pool| most.is_none_or(|most| pool <= most.saturating_add(128 * MIB)))
}

/// Whether an estimate's inputs are worth reading.
pub(super) fn wants_estimate(
    rule: &RamRule,
    meminfo: &Meminfo,
    holders: &HiddenHolders,
    gtt_used: u64,
) -> bool {
    counted(meminfo).is_none()
        && (holders.ttm_pool_limit.is_some() || meminfo.gpu_reclaim.is_some())
        && meminfo.unaccounted.is_some_and(|unaccounted| unaccounted.saturating_sub(gtt_used) > rule.noise())
}

/// The RAM that nothing accounts for, where no counter shows the pool.
pub(super) fn unaccounted(rule: &RamRule, meminfo: &Meminfo, details: &RamDetails) -> Option<u64> {
    let compressed = match details.compressed {
        Err(Fault::Missing) if !details.holders.has_zram && !meminfo.has_swap => 0,
        compressed => compressed.ok()?,
    };
    let zfs = if details.holders.has_zfs { details.zfs.ok()?.size } else { 0 };
    let buffers = details.kernel_buffers.unwrap_or(0);
    let held = [details.gtt_used.ok()?, compressed, zfs, buffers, rule.page_structures, rule.noise()];
    let left = held.into_iter().fold(meminfo.unaccounted?, u64::saturating_sub);
    Some(left).filter(|_| counted(meminfo).is_none())
}

/// The most that TTM has in use. A buffer that is pushed out of a full GTT keeps its pages, until TTM's own limit is
/// reached. It is 0 where GTT is not below that limit, since the cards' counters then show it all.
pub(super) fn in_use(rule: &RamRule, meminfo: &Meminfo, unaccounted: u64, details: &RamDetails) -> u64 {
    let Some(limit) = rule.limit_above_gtt else { return 0 };
    let counted = meminfo.gpu_active.filter(|&active| active > 0);
    counted.unwrap_or(unaccounted.saturating_add(details.gtt_used.unwrap_or(0))).min(limit)
}

/// Without a counter of the pages that TTM has in use, they may be all the RAM that nothing accounts for.
pub(super) fn at_most_active(rule: &RamRule, meminfo: &Meminfo) -> u64 {
    let unaccounted = meminfo.unaccounted.filter(|_| meminfo.gpu_active.unwrap_or(0) == 0);
    unaccounted.unwrap_or(0).saturating_sub(rule.page_structures)
}

/// The pool is the RAM that nothing accounts for, unless something else may hold that.
pub(super) fn estimate(rule: &RamRule, meminfo: &Meminfo, unaccounted: u64, details: &RamDetails) -> u64 {
    let pushed_out =
        in_use(rule, meminfo, unaccounted, details).saturating_sub(details.gtt_used.unwrap_or(0));
    // A counter that only ever rises still bounds the pool. Kernels that have it show the default limit as 0.
    let most = meminfo.gpu_reclaim.or(details.holders.ttm_pool_limit).unwrap_or(0);
    let estimate = unaccounted.saturating_sub(pushed_out).min(most);
    // Buffers that no cgroup counts can add up to this much. Only a counter shows that there was a pool.
    let may_be_anything = estimate < rule.ram / 8 && meminfo.gpu_reclaim.is_none();
    if details.holders.has_others || may_be_anything { 0 } else { estimate }
}

#[cfg(test)]
#[test]
fn the_counter_is_believed_only_where_it_can_be_true() {
    let pool = |gpu_active: u64, unaccounted: u64| {
        let [gpu_reclaim, gpu_active, unaccounted] =
            [1000, gpu_active, unaccounted].map(|mib| Some(mib * MIB));
        counted(&Meminfo { gpu_reclaim, gpu_active, unaccounted, ..Meminfo::default() })
    };
    assert_eq!([pool(8, 1010), pool(0, 1010), pool(8, 400)], [Some(1000 * MIB), None, None]);
}
