//! Replaces the figures that a HIP call has written.

use std::{
    ffi::{CStr, c_int},
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
};

use amdmem::Size;
use amdmem_common::settings::say;

use crate::{
    nesting::{is_nested, nested},
    reading,
    real::{SUCCESS, Status},
    settings::SETTINGS,
};

/// Whether the program has called any function that gives a figure.
static CALLED: AtomicBool = AtomicBool::new(false);

/// One call of a function that gives figures.
pub struct Call {
    pub name: &'static CStr,
    /// `None` is the thread's current device.
    pub device: Option<c_int>,
    /// Where HIP writes each figure, or null.
    pub free: *mut usize,
    pub total: *mut usize,
    pub log: &'static Log,
}

impl Call {
    /// Makes HIP's own call, and corrects its outputs if it succeeds.
    ///
    /// # Safety
    /// When `real` succeeds, it must have written a `size_t` at each of `free` and `total` that is not null.
    pub unsafe fn correct(self, real: impl FnOnce() -> Status) -> Status {
        if is_nested() {
            return real();
        }
        nested(|| {
            if !CALLED.load(Ordering::Relaxed) && !CALLED.swap(true, Ordering::Relaxed) {
                SETTINGS.report_errors();
            }
            let status = real();
            if status != SUCCESS {
                self.log.note(None, || {
                    format!("{}: HIP failed with error {status}", self.name.to_string_lossy())
                });
            } else if let Some(device) = self.device.or_else(reading::current_device) {
                // SAFETY: `real` has succeeded.
                unsafe { self.replace_figures(device) };
            }
            status
        })
    }

    unsafe fn replace_figures(&self, device: c_int) {
        let subject = || format!("{}, device {device}", self.name.to_string_lossy());
        let allowance = match reading::read(device) {
            Ok(allowance) => allowance,
            Err(cause) => return self.log.note(None, || format!("{}: not corrected: {cause}", subject())),
        };
        let outputs = [
            ("free", self.free, SETTINGS.reported_free(&allowance)),
            ("total", self.total, allowance.figures.usable()),
        ];
        let changes = outputs.map(|(label, place, ours)| {
            // SAFETY: HIP has written a size_t at each place that is not null.
            (!place.is_null()).then(|| (label, unsafe { replace(place, ours) }, ours))
        });
        self.log.note(Some(device), || {
            let describe = |(label, hips, ours)| format!("{label} {} -> {}", Size(hips), Size(ours));
            format!(
                "{}: {}",
                subject(),
                changes.into_iter().flatten().map(describe).collect::<Vec<_>>().join(", ")
            )
        });
    }
}

/// Returns the figure that was there.
unsafe fn replace(place: *mut usize, bytes: u64) -> u64 {
    // SAFETY: the caller's place holds a size_t.
    unsafe {
        let before = place.read_unaligned();
        place.write_unaligned(bytes.try_into().unwrap_or(usize::MAX));
        before as u64
    }
}

/// One function's lines for `--verbose`: its first correction on each device, and its first failure. A program
/// that polls would otherwise flood its own log.
pub struct Log {
    /// A bit for each device, and the highest for a failure.
    said: AtomicU64,
}

impl Log {
    pub const fn new() -> Self {
        Self { said: AtomicU64::new(0) }
    }

    fn note(&self, corrected_device: Option<c_int>, line: impl FnOnce() -> String) {
        let bit = 1 << corrected_device.map_or(63, |device| device.clamp(0, 62));
        if SETTINGS.verbose && self.said.fetch_or(bit, Ordering::Relaxed) & bit == 0 {
            say(line());
        }
    }
}

#[used]
#[unsafe(link_section = ".fini_array")]
static EXPLAIN_AT_EXIT: extern "C" fn() = {
    extern "C" fn explain() {
        if SETTINGS.verbose && !CALLED.load(Ordering::Relaxed) && hip_is_mapped() {
            say(
                "nothing was corrected: the program loaded HIP, but no call for its memory figures came through \
                 amdmem. If it looks HIP's functions up itself, it needs amdmem run --dlsym",
            );
        }
    }
    explain
};

/// This does not ask the dynamic loader, which at exit would run a finished library's initialisers again.
fn hip_is_mapped() -> bool {
    let maps = nested(|| std::fs::read("/proc/self/maps")).unwrap_or_default();
    String::from_utf8_lossy(&maps).contains("/libamdhip64")
}
