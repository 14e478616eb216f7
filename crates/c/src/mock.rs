//! Made-up machines, for a planner's unit tests.

use amdmem::MockMachine;

use crate::{
    boundary::{amdmem_status, create, guard, required},
    device::amdmem_machine,
};

/// The description of a made-up machine. Its GPUs get HIP ordinals in the order in which they are added.
pub struct amdmem_mock(MockMachine);

fn change(mock: Option<&mut amdmem_mock>, with: impl FnOnce(MockMachine) -> MockMachine) -> amdmem_status {
    guard(|| {
        let mock = &mut required(mock, "the mock")?.0;
        *mock = with(mock.clone());
        Ok(())
    })
}

/// A description with no GPU yet.
#[unsafe(no_mangle)]
pub extern "C" fn amdmem_mock_new() -> Box<amdmem_mock> {
    Box::new(amdmem_mock(MockMachine::new()))
}

/// Sets the host's RAM, and how much of it is available.
#[unsafe(no_mangle)]
pub extern "C" fn amdmem_mock_set_ram(
    mock: Option<&mut amdmem_mock>,
    total: u64,
    available: u64,
) -> amdmem_status {
    change(mock, |mock| mock.ram(total, available))
}

/// Adds a discrete card with `total` bytes of VRAM.
#[unsafe(no_mangle)]
pub extern "C" fn amdmem_mock_add_card(
    mock: Option<&mut amdmem_mock>,
    total: u64,
    used: u64,
) -> amdmem_status {
    change(mock, |mock| mock.card(total, used))
}

/// Adds an APU that may allocate up to `gtt` bytes of the host's RAM.
#[unsafe(no_mangle)]
pub extern "C" fn amdmem_mock_add_apu(mock: Option<&mut amdmem_mock>, gtt: u64, used: u64) -> amdmem_status {
    change(mock, |mock| mock.apu(gtt, used))
}

/// Opens the machine that is described, which then works like any other, except that it cannot be claimed. It may
/// outlive the description.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn amdmem_mock_open(
    mock: Option<&amdmem_mock>,
    out: *mut *mut amdmem_machine,
) -> amdmem_status {
    // SAFETY: `out` is the caller's place for a handle.
    unsafe { create(out, || Ok(required(mock, "the mock")?.0.clone().open()?.into())) }
}

#[unsafe(no_mangle)]
pub extern "C" fn amdmem_mock_close(mock: Option<Box<amdmem_mock>>) {
    drop(mock);
}
