//! Readings.

use std::ffi::c_char;

use amdmem::__run::{mem_get_info, why_incomplete};
use amdmem::DeviceMemory;

use crate::boundary::{AMDMEM_UNKNOWN, Failure, amdmem_status, fill, guard, not_null, put};

/// One reading: total >= usable >= obtainable >= free. free is what can be loaded now, and usable the most
/// that could be on an idle machine.
#[repr(C)]
pub struct amdmem_memory {
    pub struct_size: usize,
    /// How much memory the device has.
    pub total: u64,
    /// How much could be held on an otherwise idle machine.
    pub usable: u64,
    /// How much more the driver would grant now, pushing other programs out.
    pub obtainable: u64,
    /// How much more can be allocated now, disturbing nobody.
    pub free: u64,
    /// usable - free.
    pub used: u64,
    /// The largest single buffer, or AMDMEM_UNKNOWN. For hipMalloc on Linux it is known only if HIP was asked.
    pub largest_allocation: u64,
    /// What the runtime's start will take, or 0 if it has started.
    pub startup_estimate: u64,
    /// The limit that sets free, such as "host-memory".
    pub limited_by: [c_char; 30],
    pub runtime_started: bool,
    /// Every input that bounds free was read.
    pub complete: bool,
}

impl From<&DeviceMemory> for amdmem_memory {
    fn from(memory: &DeviceMemory) -> Self {
        let mut limited_by = [0; 30];
        limited_by
            .iter_mut()
            .take(29)
            .zip(memory.limited_by().as_str().bytes())
            .for_each(|(slot, byte)| *slot = byte as c_char);
        Self {
            struct_size: size_of::<Self>(),
            total: memory.total(),
            usable: memory.usable(),
            obtainable: memory.obtainable(),
            free: memory.free(),
            used: memory.used(),
            largest_allocation: memory.largest_allocation().unwrap_or(AMDMEM_UNKNOWN),
            startup_estimate: memory.startup_estimate().unwrap_or(0),
            limited_by,
            runtime_started: memory.runtime_started(),
            complete: memory.is_complete(),
        }
    }
}

/// Reads HIP's device `ordinal`. The first call finds it, and later ones only poll. It starts no runtime.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn amdmem_query(ordinal: u32, out: *mut amdmem_memory) -> amdmem_status {
    // SAFETY: `out` is the caller's struct.
    unsafe { fill(out, || Ok((&DeviceMemory::query_device(ordinal as usize)?).into())) }
}

/// Like amdmem_query, but a HIP that the process has started says which device `ordinal` is. On Windows, where
/// HIP's order cannot be predicted, a loaded HIP is asked. This may start HIP, and reset the thread's last HIP error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn amdmem_query_hip_device(ordinal: u32, out: *mut amdmem_memory) -> amdmem_status {
    // SAFETY: `out` is the caller's struct.
    unsafe { fill(out, || Ok((&DeviceMemory::query_hip_device(ordinal as usize)?).into())) }
}

/// Stands in for hipMemGetInfo: what claims leave of free and usable on the thread's current HIP device. If the
/// process has started HSA and loaded HIP, HIP is asked for that device, which starts HIP and may reset the thread's
/// last HIP error. On any failure the outputs are untouched, so fall back to hipMemGetInfo.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn amdmem_hip_mem_get_info(
    free_bytes: *mut usize,
    total_bytes: *mut usize,
) -> amdmem_status {
    guard(|| {
        not_null(free_bytes, "free_bytes")?;
        not_null(total_bytes, "total_bytes")?;
        let allowance = mem_get_info(None)?;
        if let Some(cause) = why_incomplete(&allowance) {
            return Err(Failure(amdmem_status::AMDMEM_UNREADABLE, cause));
        }
        let narrow = |bytes: u64| Ok(usize::try_from(bytes).unwrap_or(usize::MAX));
        // SAFETY: each pointer has room for a size_t.
        unsafe {
            put(free_bytes, || narrow(allowance.figures.free()))
                .and_then(|()| put(total_bytes, || narrow(allowance.figures.usable())))
        }
    })
}
