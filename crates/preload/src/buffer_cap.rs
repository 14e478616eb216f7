//! Explains a refusal that the corrected figures would make baffling: a HIP whose total is too low also refuses
//! any one buffer above that total, however much memory is free.

use std::sync::atomic::{AtomicBool, Ordering};

use amdmem::{Allocator, Size};
use amdmem_common::settings::say;

use crate::{
    nesting::{is_nested, nested},
    reading,
    real::{OUT_OF_MEMORY, Status},
    settings::SETTINGS,
};

/// No runtime's cap is this low, so smaller buffers skip the reading.
const SMALL: u64 = 256 << 20;

static EXPLAINED: AtomicBool = AtomicBool::new(false);

/// Makes HIP's own allocation, and says once if the cap was why it failed.
pub fn allocate(bytes: u64, real: impl FnOnce() -> Status) -> Status {
    if bytes <= SMALL
        || SETTINGS.allocator != Allocator::Hip
        || is_nested()
        || EXPLAINED.load(Ordering::Relaxed)
    {
        return real();
    }
    // The reading comes first, since its HIP calls would reset the last error that a refusal sets.
    let cap = nested(|| cap_below(bytes));
    let status = real();
    if let Some(cap) = cap
        && status == OUT_OF_MEMORY
        && !EXPLAINED.swap(true, Ordering::Relaxed)
    {
        nested(|| {
            say(format_args!(
                "HIP refused one buffer of {} because this runtime caps a single buffer at {}. The device has \
                 the memory: use smaller buffers, or amdmem run --single-buffer",
                Size(bytes),
                Size(cap)
            ))
        });
    }
    status
}

/// The cap, if it alone stands in the way of such a buffer.
fn cap_below(bytes: u64) -> Option<u64> {
    let allowance = reading::read(reading::current_device()?).ok()?;
    allowance.largest_allocation.filter(|&cap| cap < bytes && bytes <= allowance.figures.obtainable())
}
