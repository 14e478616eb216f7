//! The figures that replace HIP's.

use std::{cell::Cell, env, ffi::c_int, panic::catch_unwind};

use amdmem::{DeviceMemory, Size};

use crate::{SUCCESS, Status, real::Real};

pub struct Figures {
    pub free: u64,
    pub usable: u64,
}

thread_local!(static INSIDE: Cell<bool> = const { Cell::new(false) });

/// Makes HIP's own call and then, if it succeeded, reads the device; `None` is the thread's current one.
/// HIP calls some of these functions itself, and those calls get its own figures.
pub fn correct(device: Option<c_int>, real: impl FnOnce() -> Status) -> (Status, Option<Figures>) {
    if INSIDE.replace(true) {
        return (real(), None);
    }
    let status = real();
    let figures = (status == SUCCESS).then(|| catch_unwind(|| figures(device)).ok().flatten()).flatten();
    INSIDE.set(false);
    (status, figures)
}

fn figures(device: Option<c_int>) -> Option<Figures> {
    let ordinal = device.or_else(current_device)?.try_into().ok()?;
    let memory = DeviceMemory::query_hip_device(ordinal).ok().filter(DeviceMemory::is_complete)?;
    let margin = env::var("AMDMEM_MARGIN").map_or(Some(Size(0)), |margin| margin.parse().ok())?;
    let single_buffer = env::var_os("AMDMEM_SINGLE_BUFFER").is_some_and(|value| value == "1");
    let largest = memory.largest_allocation().filter(|_| single_buffer).unwrap_or(u64::MAX);
    Some(Figures { free: memory.free().saturating_sub(margin.0).min(largest), usable: memory.usable() })
}

fn current_device() -> Option<c_int> {
    static GET_DEVICE: Real<unsafe extern "C" fn(*mut c_int) -> Status> = Real::new(c"hipGetDevice");
    let mut device = 0;
    // SAFETY: it writes one int.
    (GET_DEVICE.call(|get| unsafe { get(&mut device) }) == SUCCESS).then_some(device)
}
