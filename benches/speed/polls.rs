//! What a poll and a plan cost.
#![allow(unsafe_code)]

use std::{
    hint::black_box,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use amdmem::{Device, DeviceMemory, Machine, Plan};
use amdmem_conformance::{hip::Hip, smi::Smi};

use crate::{
    bare,
    timing::{Goal::*, compare, report, typical},
};

type MemGetInfo = extern "C" fn(&mut u64, &mut u64) -> i32;

pub fn beside_bare_calls() {
    let machine = Machine::open().unwrap();
    let device = machine.device(0).unwrap();
    let kind = if device.is_integrated() { "APU" } else { "card" };
    let (files, plan) = (bare::Files::open(device.is_integrated()), Plan::new().device(0, 1 << 30));
    let all = |mode: &str, most: f64, bare_poll: &dyn Fn()| {
        let memory = DeviceMemory::query().unwrap();
        assert!(
            memory.is_complete() && memory.runtime_started() == (mode == "runtime"),
            "{:?}",
            memory.findings()
        );
        let name = |call: &str| format!("{kind}, {mode}: `{call}`, beside bare calls");
        compare(&name("memory()"), AtMost(most), || device.memory(), bare_poll);
        compare(&name("query()"), AtMost(most), DeviceMemory::query, bare_poll);
        compare(&name("fit()"), AtMost(2.0), || machine.fit(&plan).unwrap(), bare_poll);
        compare(&name("room_for()"), AtMost(2.0), || machine.room_for(0, &plan).unwrap(), bare_poll);
    };
    all("files", 1.15, &|| {
        files.read_counters();
        files.read_power_state();
        files.scan_processes();
    });

    let available = bare::hsa_available(Hip::start().hsa());
    all("runtime", 1.1, &|| {
        files.read_counters();
        black_box(available());
    });
}

pub fn under_run() {
    // SAFETY: both symbols have this signature, and `amdmem run` has preloaded the second.
    let (hips, ours) = unsafe {
        let hips = Hip::start().0.function::<MemGetInfo>("hipMemGetInfo");
        let preloaded = libc::dlsym(libc::RTLD_DEFAULT, c"hipMemGetInfo".as_ptr());
        (hips, std::mem::transmute::<*mut libc::c_void, Option<MemGetInfo>>(preloaded).unwrap())
    };
    let device = Device::open(0).unwrap();
    compare(
        "`hipMemGetInfo` under `amdmem run`, beside HIP's own and a poll",
        AtMost(1.2),
        || assert_eq!(ours(&mut 0, &mut 0), 0),
        || (hips(&mut 0, &mut 0), device.memory()),
    );
}

pub fn beside_peers() {
    let device = Device::open(0).unwrap();
    // SAFETY: these are the functions' signatures.
    let smi_usage = unsafe {
        Smi::start().0.function::<extern "C" fn(u32, u32, &mut u64) -> i32>("rsmi_dev_memory_usage_get")
    };
    compare(
        "idle card, files: `free()`, beside `rsmi_dev_memory_usage_get`",
        Faster(4.0),
        || device.free(),
        || assert_eq!(smi_usage(0, 0, &mut 0), 0),
    );

    // SAFETY: likewise.
    let hip_info = unsafe { Hip::start().0.function::<MemGetInfo>("hipMemGetInfo") };
    let hip = || assert_eq!(hip_info(&mut 0, &mut 0), 0);
    compare("card, runtime: `memory()`, beside `hipMemGetInfo`", Shown, || device.memory(), hip);
    let mut cached = device.cached(Duration::from_millis(100));
    compare(
        "with a maximum age of 100 ms, beside `hipMemGetInfo`",
        Faster(20.0),
        || cached.memory().map(DeviceMemory::free),
        hip,
    );

    // Threads share the open file and the runtime, so the bare calls get a rival too.
    let (files, available) = (bare::Files::open(false), bare::hsa_available(Hip::load().hsa()));
    let bare_poll = || {
        files.read_counters();
        available()
    };
    let [ours, theirs] =
        [&(|| drop(black_box(DeviceMemory::query()))) as &(dyn Fn() + Sync), &|| _ = bare_poll()].map(
            |work| {
                let stop = AtomicBool::new(false);
                thread::scope(|scope| {
                    scope.spawn(|| {
                        while !stop.load(Ordering::Relaxed) {
                            work();
                        }
                    });
                    let nanoseconds = typical(work);
                    stop.store(true, Ordering::Relaxed);
                    nanoseconds
                })
            },
        );
    report("card, runtime: `query()` on two threads, beside bare calls on two", Shown, ours, theirs);
}
