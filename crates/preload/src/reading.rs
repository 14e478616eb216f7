//! Reads the device that a HIP call is about.

use std::{ffi::c_int, panic::catch_unwind};

use amdmem::__run::{Allowance, hip_allowance};

use crate::{
    real::{Real, SUCCESS, Status},
    settings::SETTINGS,
};

pub fn current_device() -> Option<c_int> {
    static GET_DEVICE: Real<unsafe extern "C" fn(*mut c_int) -> Status> = Real::new(c"hipGetDevice");
    let mut device = 0;
    // SAFETY: it writes one int.
    (GET_DEVICE.call(|get| unsafe { get(&mut device) }) == SUCCESS).then_some(device)
}

/// The figures that claims leave to this program, or why there are none.
pub fn read(device: c_int) -> Result<Allowance, String> {
    let reading = catch_unwind(|| hip_allowance(device as usize, SETTINGS.allocator));
    reading.map_err(|_| "amdmem has a bug")?.map_err(|error| error.to_string())?
}
