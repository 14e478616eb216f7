//! Plans, and whether they fit.

use std::ffi::{CString, c_char};

use amdmem::{Fit, Plan};

use crate::{
    boundary::{
        Outcome, allocator, amdmem_status, c_string, create, fill, guard, item, put, required, selector,
    },
    device::amdmem_machine,
};

/// How much a program means to allocate on each device and on the host.
pub struct amdmem_plan(pub(crate) Plan);

/// The answer to a plan.
pub struct amdmem_fit {
    fit: Fit,
    /// Each pool's kind and name.
    labels: Vec<[CString; 2]>,
    caveats: CString,
}

impl From<Fit> for amdmem_fit {
    fn from(fit: Fit) -> Self {
        let labels = fit.pools.iter().map(|pool| [c_string(pool.kind), c_string(&pool.name)]).collect();
        Self { labels, caveats: c_string(&fit.caveats.join("\n")), fit }
    }
}

/// The summary of an amdmem_fit.
#[repr(C)]
pub struct amdmem_verdict {
    pub struct_size: usize,
    /// What was kept spare in each pool.
    pub margin: u64,
    pub pool_count: usize,
    /// What could not be checked, a line each, or "".
    pub caveats: *const c_char,
    pub fits: bool,
    /// Always zero.
    pub reserved: [u8; 7],
}

/// How a plan fares in one pool.
#[repr(C)]
pub struct amdmem_pool {
    pub struct_size: usize,
    /// "device", "host", "cgroup", "shared", "largest-buffer" or "claim".
    pub kind: *const c_char,
    pub name: *const c_char,
    pub requested: u64,
    pub available: u64,
    /// What would be left beyond the margin.
    pub room: u64,
    /// What is missing, margin included.
    pub shortfall: u64,
    /// It would fit if nothing else ran.
    pub possible: bool,
    /// Always zero.
    pub reserved: [u8; 7],
    /// The part of `available` that other programs have claimed, and not yet allocated.
    pub claimed: u64,
}

fn change(plan: Option<&mut amdmem_plan>, with: impl FnOnce(Plan) -> Outcome<Plan>) -> amdmem_status {
    guard(|| {
        let plan = &mut required(plan, "the plan")?.0;
        *plan = with(plan.clone())?;
        Ok(())
    })
}

/// An empty plan, whose margin covers the runtime's start-up.
#[unsafe(no_mangle)]
pub extern "C" fn amdmem_plan_new() -> Box<amdmem_plan> {
    Box::new(amdmem_plan(Plan::new()))
}

/// Adds hipMalloc bytes on a device, which is named as for amdmem_machine_device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn amdmem_plan_add_device(
    plan: Option<&mut amdmem_plan>,
    device: *const c_char,
    bytes: u64,
) -> amdmem_status {
    // SAFETY: `device` is the caller's string.
    change(plan, |plan| Ok(plan.device(unsafe { selector(device) }?, bytes)))
}

/// Like amdmem_plan_add_device, for an allocator that is named as for amdmem_device_memory_for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn amdmem_plan_add_device_for(
    plan: Option<&mut amdmem_plan>,
    device: *const c_char,
    name: *const c_char,
    bytes: u64,
) -> amdmem_status {
    // SAFETY: `device` and `name` are the caller's strings.
    change(plan, |plan| unsafe { Ok(plan.device_for(selector(device)?, allocator(name)?, bytes)) })
}

/// Adds bytes of an allocator on each device that supports it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn amdmem_plan_add_each_device(
    plan: Option<&mut amdmem_plan>,
    name: *const c_char,
    bytes: u64,
) -> amdmem_status {
    // SAFETY: `name` is the caller's string.
    change(plan, |plan| Ok(plan.each_device(unsafe { allocator(name) }?, bytes)))
}

/// Adds pinned host memory: hipHostMalloc or hipHostRegister.
#[unsafe(no_mangle)]
pub extern "C" fn amdmem_plan_add_pinned(plan: Option<&mut amdmem_plan>, bytes: u64) -> amdmem_status {
    change(plan, |plan| Ok(plan.pinned(bytes)))
}

/// Names the largest single buffer among a device's bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn amdmem_plan_set_largest_buffer(
    plan: Option<&mut amdmem_plan>,
    device: *const c_char,
    bytes: u64,
) -> amdmem_status {
    // SAFETY: `device` is the caller's string.
    change(plan, |plan| Ok(plan.largest_buffer(unsafe { selector(device) }?, bytes)))
}

/// Adds ordinary host memory.
#[unsafe(no_mangle)]
pub extern "C" fn amdmem_plan_add_host(plan: Option<&mut amdmem_plan>, bytes: u64) -> amdmem_status {
    change(plan, |plan| Ok(plan.host(bytes)))
}

/// Sets how much is kept spare in each pool.
#[unsafe(no_mangle)]
pub extern "C" fn amdmem_plan_set_margin(plan: Option<&mut amdmem_plan>, bytes: u64) -> amdmem_status {
    change(plan, |plan| Ok(plan.margin(bytes)))
}

#[unsafe(no_mangle)]
pub extern "C" fn amdmem_plan_close(plan: Option<Box<amdmem_plan>>) {
    drop(plan);
}

/// Says whether a plan fits now. Memory that several parts draw on is spent once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn amdmem_machine_fit(
    machine: Option<&amdmem_machine>,
    plan: Option<&amdmem_plan>,
    out: *mut *mut amdmem_fit,
) -> amdmem_status {
    let fit = || Ok(required(machine, "the machine")?.machine.fit(&required(plan, "the plan")?.0)?.into());
    // SAFETY: `out` is the caller's place for a handle.
    unsafe { create(out, fit) }
}

/// How many more bytes one device could take, beside everything in `rest` and its margin.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn amdmem_machine_room_for(
    machine: Option<&amdmem_machine>,
    device: *const c_char,
    rest: Option<&amdmem_plan>,
    out: *mut u64,
) -> amdmem_status {
    // SAFETY: `device` is the caller's string, and `out` has room for a uint64_t.
    guard(|| unsafe {
        put(out, || {
            Ok(required(machine, "the machine")?
                .machine
                .room_for(selector(device)?, &required(rest, "the plan")?.0)?)
        })
    })
}

/// Like amdmem_machine_room_for, for an allocator that is named as for amdmem_device_memory_for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn amdmem_machine_room_for_allocator(
    machine: Option<&amdmem_machine>,
    device: *const c_char,
    name: *const c_char,
    rest: Option<&amdmem_plan>,
    out: *mut u64,
) -> amdmem_status {
    // SAFETY: `device` and `name` are the caller's strings, and `out` has room for a uint64_t.
    guard(|| unsafe {
        let (machine, rest) = (&required(machine, "the machine")?.machine, &required(rest, "the plan")?.0);
        put(out, || Ok(machine.room_for_allocator(selector(device)?, allocator(name)?, rest)?))
    })
}

/// How many more bytes of ordinary memory the host could take, beside everything in `rest` and its margin.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn amdmem_machine_room_for_host(
    machine: Option<&amdmem_machine>,
    rest: Option<&amdmem_plan>,
    out: *mut u64,
) -> amdmem_status {
    let room =
        || Ok(required(machine, "the machine")?.machine.room_for_host(&required(rest, "the plan")?.0)?);
    // SAFETY: `out` has room for a uint64_t.
    guard(|| unsafe { put(out, room) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn amdmem_fit_verdict(
    fit: Option<&amdmem_fit>,
    out: *mut amdmem_verdict,
) -> amdmem_status {
    let verdict = || {
        let amdmem_fit { fit, caveats, .. } = required(fit, "the fit")?;
        Ok(amdmem_verdict {
            struct_size: size_of::<amdmem_verdict>(),
            margin: fit.margin,
            pool_count: fit.pools.len(),
            caveats: caveats.as_ptr(),
            fits: fit.fits,
            reserved: [0; 7],
        })
    };
    // SAFETY: `out` is the caller's struct.
    unsafe { fill(out, verdict) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn amdmem_fit_pool(
    fit: Option<&amdmem_fit>,
    index: usize,
    out: *mut amdmem_pool,
) -> amdmem_status {
    let pool = || {
        let amdmem_fit { fit, labels, .. } = required(fit, "the fit")?;
        let (pool, [kind, name]) = (item(&fit.pools, index)?, item(labels, index)?);
        Ok(amdmem_pool {
            struct_size: size_of::<amdmem_pool>(),
            kind: kind.as_ptr(),
            name: name.as_ptr(),
            requested: pool.requested,
            available: pool.available,
            room: pool.room,
            shortfall: pool.shortfall,
            possible: pool.possible,
            reserved: [0; 7],
            claimed: pool.claimed,
        })
    };
    // SAFETY: `out` is the caller's struct.
    unsafe { fill(out, pool) }
}

#[unsafe(no_mangle)]
pub extern "C" fn amdmem_fit_close(fit: Option<Box<amdmem_fit>>) {
    drop(fit);
}
