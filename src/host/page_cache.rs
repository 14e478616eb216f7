//! The page cache that Linux calls available, but that cannot be taken without disturbing someone.

use super::facts::{Meminfo, RamDetails};
use crate::{
    fact::{Fact, Fault},
    size::GIB,
};

/// Programs' code is mapped too, and may come to this much.
pub(super) fn programs_code(ram: u64) -> u64 {
    (ram / 16).min(2 * GIB)
}

/// Most programs have some small files mapped, such as fonts and locales. They stay below this.
pub(super) fn small_files(ram: u64) -> u64 {
    (ram / 64).min(programs_code(ram))
}

/// An amount of mapped files, or 0 if it may be only code.
fn beyond_code(ram: u64, mapped: u64) -> u64 {
    if mapped > programs_code(ram) { mapped } else { 0 }
}

/// What other programs have mapped of reclaimable files and of shared memory. meminfo does not tell the two apart.
pub(super) fn mapped_by_others(meminfo: &Meminfo, own: Fact<u64>) -> u64 {
    // Locked pages are on no reclaim list, and so are not in `MemAvailable` to begin with.
    let files = meminfo.cached.saturating_sub(meminfo.shmem);
    let locked = meminfo.page_cache.map_or(0, |listed| files.saturating_sub(listed));
    // The caller's own pages may be the locked ones, so only the larger is taken off.
    meminfo.mapped.saturating_sub(own.unwrap_or(0).max(locked))
}

/// Reclaiming a mapped file stalls its owner, and stops a GPU that was given its pages. The kernel takes the oldest
/// pages, mapped or not, so beside a program with a large file no part of the page cache is sure to go first.
pub(super) fn behind_mapped_files(
    ram: u64,
    low_watermark: u64,
    fragments_reach_files: bool,
    meminfo: &Meminfo,
    details: &RamDetails,
) -> u64 {
    let mapped = mapped_by_others(meminfo, details.own_mapped);
    let cache = meminfo.page_cache.unwrap_or(mapped);
    // What may be only code keeps no other cache. `MemAvailable` leaves a little cache out in any case.
    let code = if mapped > low_watermark { mapped.min(programs_code(ram)) } else { 0 };
    let surely_files = beyond_code(ram, mapped.saturating_sub(meminfo.shmem));
    // Kernels that are new enough to count TTM's pool take other cache before all but a large file.
    let is_old_kernel = meminfo.gpu_reclaim.is_none();
    let kept = match details.largest_mapping {
        _ if is_old_kernel && fragments_reach_files => cache,
        _ if mapped <= small_files(ram) => code,
        Ok(largest) if is_old_kernel && largest.data > small_files(ram) => cache,
        Err(Fault::NotRead) => cache,
        _ if beyond_code(ram, mapped) == 0 => code,
        Ok(largest) if beyond_code(ram, largest.files) > 0 => cache,
        Ok(_) => surely_files.max(code),
        Err(_) if surely_files > 0 => cache,
        Err(_) => mapped,
    };
    kept.min(cache)
}

/// `MemAvailable` counts half of even the smallest cache. But that is all in use by running programs, and the kernel may
/// kill one sooner than give it up.
pub(super) fn working_set(low_watermark: u64, meminfo: &Meminfo) -> u64 {
    meminfo.page_cache.map(|cache| cache / 2).filter(|&half| half < low_watermark).unwrap_or(0)
}

/// Whether another program may have more than small files mapped.
pub(super) fn has_mapped_file(ram: u64, meminfo: &Meminfo, details: &RamDetails) -> bool {
    let mapped = mapped_by_others(meminfo, details.own_mapped);
    let largest = match details.largest_mapping {
        Ok(largest) => largest.files.min(mapped),
        Err(Fault::NotRead) => mapped,
        Err(_) => mapped.saturating_sub(meminfo.shmem),
    };
    largest > small_files(ram)
}

/// Whether reclaiming this much must take what other programs have mapped, for lack of other cache.
pub(super) fn reaches_mapped_pages(
    reclaimed: u64,
    low_watermark: u64,
    meminfo: &Meminfo,
    details: &RamDetails,
) -> bool {
    let mapped = mapped_by_others(meminfo, details.own_mapped);
    mapped > low_watermark && reclaimed > meminfo.page_cache.unwrap_or(0).saturating_sub(mapped)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{host::facts::LargestMapping, size::MIB};

    /// What is kept of a cache of 9000, beside so much shared memory, in 16000 of RAM. Sizes are MiB.
    fn kept(mapped: u64, shmem: u64, largest: Fact<[u64; 2]>) -> u64 {
        let (mapped, shmem, cache) = (mapped * MIB, shmem * MIB, 9000 * MIB);
        let meminfo =
            Meminfo { page_cache: Some(cache), cached: cache + shmem, shmem, mapped, ..Meminfo::default() };
        let largest_mapping =
            largest.map(|[files, data]| LargestMapping { files: files * MIB, data: data * MIB });
        let details = RamDetails { largest_mapping, ..RamDetails::of_zones_alone(Err(Fault::NotRead)) };
        behind_mapped_files(16_000 * MIB, 100 * MIB, false, &meminfo, &details) / MIB
    }

    #[test]
    fn one_large_mapping_keeps_all_of_the_cache_and_many_small_ones_only_themselves() {
        let largest = [Ok([5000, 0]), Ok([500, 0]), Err(Fault::Denied)];
        assert_eq!(largest.map(|largest| kept(6000, 4000, largest)), [9000, 2000, 9000]);
    }

    #[test]
    fn only_the_smallest_cache_is_all_in_use() {
        let in_use = |cache| working_set(70, &Meminfo { page_cache: Some(cache), ..Meminfo::default() });
        assert_eq!([110, 140].map(in_use), [55, 0]);
    }

    #[test]
    fn a_mapping_as_small_as_code_keeps_only_itself_unless_it_is_data() {
        let largest = [Ok([700, 0]), Ok([700, 600]), Err(Fault::Denied)];
        assert_eq!(largest.map(|largest| kept(800, 0, largest)), [800, 9000, 800]);
    }
}
