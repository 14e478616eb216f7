//! The library's lines on standard error. Each is said once, since a program that polls would flood its own log.

use std::{
    ffi::CStr,
    fmt::Display,
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
};

use amdmem::{Allocator, Size};
use amdmem_common::{
    say,
    shown::{Shown, change, changes, remarks},
};

use crate::{
    SETTINGS,
    cap::Cap,
    correction::Correction,
    hip::{self, Device},
    program,
    real::Status,
};

/// A set of devices that needs no lock.
pub struct Devices([AtomicU64; 16]);

impl Devices {
    pub const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; 16])
    }

    /// Returns whether the device is new to the set.
    fn insert(&self, device: Device) -> bool {
        let (word, bit) = (&self.0[device as usize / 64 % self.0.len()], 1 << (device as usize % 64));
        word.load(Ordering::Relaxed) & bit == 0 && word.fetch_or(bit, Ordering::Relaxed) & bit == 0
    }
}

static HAS_ASKED: AtomicBool = AtomicBool::new(false);
static HAS_ALLOCATED: AtomicBool = AtomicBool::new(false);

fn is_first_time(flag: &AtomicBool) -> bool {
    !flag.load(Ordering::Relaxed) && !flag.swap(true, Ordering::Relaxed)
}

/// Notes that the program has asked for a figure.
pub fn asked() {
    if is_first_time(&HAS_ASKED) {
        SETTINGS.report_errors();
    }
}

/// Notes that the program has asked for a buffer.
pub fn allocated() {
    is_first_time(&HAS_ALLOCATED);
}

/// The line for a device. A figure that may be too high is reported even with `--quiet`, and even after a good one.
pub fn device(device: Device, correction: &amdmem::Result<Correction>) {
    static CORRECTED: Devices = Devices::new();
    static IN_DOUBT: Devices = Devices::new();
    let is_sound = correction.as_ref().is_ok_and(|correction| correction.allowance.is_complete());
    let is_due = if is_sound { !SETTINGS.quiet && CORRECTED.insert(device) } else { IN_DOUBT.insert(device) };
    if !is_due {
        return;
    }
    match correction {
        Ok(correction) => say(format_args!("HIP device {device}: {}", describe(device, correction))),
        Err(cause) => {
            say(format_args!("HIP device {device}: not corrected, so free may be too high: {cause}"))
        }
    }
}

fn describe(device: Device, Correction { shown, allowance, cap }: &Correction) -> String {
    let mut text = match hip::leaving_no_error(|| hip::figures(device)) {
        Ok(hips) if allowance.memory.is_complete() => changes(hips, *shown),
        Ok(hips) => changes(hips, shown.min(hips)),
        Err(_) => format!("free {}, total {}", Size(shown.free), Size(shown.total)),
    };
    if allowance.memory.allocator() == Allocator::Managed {
        text += ", for managed memory";
    }
    text += ".";
    match *cap {
        Some(Cap { size, obstacle: None }) => {
            text += &format!(" Buffers above HIP's cap of {} are served as mapped memory.", Size(size));
        }
        Some(Cap { size, obstacle: Some(obstacle) }) => {
            text += &format!(" HIP's cap of {} on one buffer stays, since {obstacle}.", Size(size));
        }
        None => {}
    }
    text + &remarks(allowance, &SETTINGS, shown.free)
}

/// For `--verbose`: a function's first correction on each device. `said` is that function's own set.
pub fn call(function: &CStr, said: &Devices, device: Device, hips: Shown, ours: Shown) {
    if SETTINGS.verbose && said.insert(device) {
        let text =
            if hips.free == u64::MAX { change("total", hips.total, ours.total) } else { changes(hips, ours) };
        say(format_args!("{}, device {device}: {text}", function.to_string_lossy()));
    }
}

/// For `--verbose`: the first call for a figure that HIP itself failed.
pub fn failed_call(function: &CStr, status: Status) {
    static SAID: AtomicBool = AtomicBool::new(false);
    if SETTINGS.verbose && is_first_time(&SAID) {
        say(format_args!("{}: HIP failed with error {status}", function.to_string_lossy()));
    }
}

/// Explains a refusal that would be baffling on a device that has the memory.
pub fn refused_buffer(size: u64, cap: u64, cause: impl Display) {
    static SAID: AtomicBool = AtomicBool::new(false);
    if !SETTINGS.quiet && is_first_time(&SAID) {
        say(format_args!(
            "HIP caps a single buffer at {}, and one of {} was not mapped in its place, since {cause}.",
            Size(cap),
            Size(size)
        ));
    }
}

/// Merely loading HIP is common in a program's helper processes, so only `--verbose` reports that.
pub fn if_never_asked() {
    if HAS_ASKED.load(Ordering::Relaxed) {
        return;
    }
    if HAS_ALLOCATED.load(Ordering::Relaxed) && !SETTINGS.quiet {
        say(
            "nothing was corrected: the program allocated GPU memory, but never asked HIP how much there is.",
        );
    } else if SETTINGS.verbose && program::has_loaded("libamdhip64") {
        say(
            "nothing was corrected: the program loaded HIP, but no call for its memory figures came through amdmem. \
             If it looks HIP's functions up itself, leave out --no-dlsym.",
        );
    }
}
