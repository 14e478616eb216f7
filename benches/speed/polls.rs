//! What a poll and a plan cost.
#![allow(unsafe_code)]

use std::hint::black_box;

use amdmem::{Device, DeviceMemory, Machine, Plan};
use amdmem_conformance::{hip::Hip, smi::Smi};

use crate::{
    bare,
    timing::{Goal::*, compare, compare_less},
};

pub fn beside_bare_calls() {
    let machine = Machine::open().unwrap();
    let is_integrated = machine.device(0).unwrap().is_integrated();
    let (kind, files) = (if is_integrated { "APU" } else { "card" }, bare::Files::open(is_integrated));
    polls_and_plans(&machine, &format!("{kind}, files"), || {
        files.read_counters();
        files.read_power_state();
        files.scan_processes();
    });

    let available = bare::hsa_available(Hip::start().hsa());
    assert!(DeviceMemory::query().unwrap().runtime_started());
    let bare_poll = || {
        files.read_counters();
        black_box(available());
    };
    polls_and_plans(&machine, &format!("{kind}, runtime"), bare_poll);
    let checked = || (files.check_counters(), bare_poll());
    compare(
        &format!("{kind}, runtime: the bare reads with a check of each descriptor"),
        Shown,
        checked,
        bare_poll,
    );
}

fn polls_and_plans(machine: &Machine, scene: &str, bare_poll: impl Fn()) {
    let query = || assert!(DeviceMemory::query().unwrap().is_complete());
    compare(&format!("{scene}: `query()`, beside its bare reads"), AtMost(1.35), query, &bare_poll);
    // The least of a few, since a poll now and then looks for a new dmem limit.
    let reads = (0..3).map(|_| bare::reads_in(query)).min();
    assert_eq!(reads, Some(bare::reads_in(&bare_poll)), "{scene}: the bare reads are not those of a poll");

    let plan = Plan::new().device(0, 1 << 30);
    let mut look = bare::look_for_claims;
    let name = |call: &str| format!("{scene}: `{call}` less the look for claims, beside a poll");
    compare_less(&name("fit"), AtMost(2.0), || machine.fit(&plan).unwrap(), &mut look, query);
    compare_less(&name("room_for"), AtMost(2.0), || machine.room_for(0, &plan).unwrap(), &mut look, query);
}

pub fn beside_peers() {
    let device = Device::open(0).unwrap();
    // SAFETY: this is the function's signature.
    let smi_usage = unsafe {
        Smi::start().0.function::<extern "C" fn(u32, u32, &mut u64) -> i32>("rsmi_dev_memory_usage_get")
    };
    compare(
        "idle card, files: `free()`, beside `rsmi_dev_memory_usage_get`",
        Faster(3.0),
        || device.free().unwrap(),
        || assert_eq!(smi_usage(0, 0, &mut 0), 0),
    );

    // SAFETY: likewise.
    let hip_info =
        unsafe { Hip::start().0.function::<extern "C" fn(&mut u64, &mut u64) -> i32>("hipMemGetInfo") };
    compare(
        "card, runtime: `query()`, beside `hipMemGetInfo`",
        Shown,
        || DeviceMemory::query().unwrap(),
        || assert_eq!(hip_info(&mut 0, &mut 0), 0),
    );
}
