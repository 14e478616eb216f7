//! Free RAM that lies in small blocks.
//!
//! TTM asks for the kernel's largest blocks (`ttm_pool_alloc`), and so does memory in huge pages. When those run out the
//! kernel starts to reclaim, however many small ones are free.

use super::facts::Meminfo;
use crate::{
    fact::{Fact, Fault},
    files::{Files, parse},
};

pub(crate) const BUDDYINFO: &str = "/proc/buddyinfo";

/// Each zone has a line such as `Node 0, zone Normal 7 3 1`, which counts its free blocks of 1, 2, 4 and more pages.
pub(super) fn read_fragments(files: &Files, page_size: u64) -> Fact<u64> {
    let mut sum = Err(Fault::Malformed);
    files.each_line(format_args!("{BUDDYINFO}"), |line| {
        let mut counts = line.split_ascii_whitespace().skip(4).peekable();
        let mut block = page_size;
        while let (Some(count), Some(_larger)) = (counts.next(), counts.peek()) {
            sum = Ok(parse::number(count)?.saturating_mul(block).saturating_add(sum.unwrap_or(0)));
            block = block.saturating_mul(2);
        }
        Ok(())
    })?;
    sum
}

/// The part of `available` that is such fragments. They can serve as the reserve, which is not in it to begin with. But
/// each zone keeps its own, and about half of it lies in the low zones, which may have no fragments.
pub(super) fn fragmented(meminfo: &Meminfo, available: u64, fragments: Fact<u64>) -> u64 {
    let fragments = match fragments {
        Ok(fragments) => fragments.min(meminfo.free),
        Err(Fault::NotRead) => meminfo.free,
        Err(_) => 0,
    };
    let reserve = meminfo.free.saturating_add(meminfo.page_cache.unwrap_or(0)).saturating_sub(available);
    fragments.saturating_sub(reserve / 2)
}

/// Why the fragments are unknown. To take all free RAM for them would refuse every load, so the reading is incomplete instead.
pub(super) fn fault(fragments: Fact<u64>) -> Option<Fault> {
    // A copy of a machine may lack the file.
    fragments.err().filter(|fault| !matches!(fault, Fault::NotRead | Fault::Missing | Fault::NotRecorded))
}
