//! The host loads, starts and stops its runtime when it likes, and polls follow without disturbing it.

use std::{
    ffi::c_int,
    io::{Read, Write},
    os::{fd::AsRawFd, unix::net::UnixStream},
    sync::atomic::Ordering::Relaxed,
    thread,
};

use amdmem::{Device, DeviceMemory, Options, Runtime};
use amdmem_conformance::{
    c_call, fake_rocm,
    hip::{Hip, Loaded},
    sim,
};

use crate::support::*;

fn on_fake(step: impl FnOnce()) {
    inside(&Sim::new(&desktop()).with_fake_rocm(), step);
}

fn fake(variable: &str) -> i32 {
    fake_rocm::variable(variable).load(Relaxed)
}

#[track_caller]
fn assert_sound(memory: amdmem::Result<DeviceMemory>, runtime_started: bool) {
    let memory = memory.unwrap();
    assert_eq!(
        (memory.free(), memory.runtime_started(), warnings_of(&memory)),
        (DESKTOP_FREE, runtime_started, vec![])
    );
}

#[test]
fn a_late_runtime_is_noticed_and_its_state_is_kept() {
    on(&two_cards(), || {
        let device = Device::open(1).unwrap();
        let files_only = Options::new().runtime(Runtime::Ignore).open().unwrap().device(1).unwrap();
        assert!(device.memory().unwrap().startup_estimate().is_some());
        let hip = Hip::start();
        hip.set_device(1);
        let before = device.memory().unwrap();
        assert!(before.runtime_started() && !files_only.memory().unwrap().runtime_started());
        assert_eq!(before.obtainable(), hip.mem_get_info().0);
        assert_eq!(DeviceMemory::query_current().unwrap().total(), 8 * GIB);
        hip.malloc(GIB).unwrap();

        assert!(hip.malloc(1 << 50).is_none());
        let threads = entries("/proc/self/task");
        let asked = Options::new().runtime(Runtime::AskHip).open().unwrap().device(0).unwrap();
        assert!(asked.memory().unwrap().largest_allocation().is_some() && DeviceMemory::query().is_ok());
        assert_eq!(device.memory().unwrap().free(), before.free() - GIB);
        assert_eq!(c_call!(hip.0, hipPeekAtLastError()), 2);
        let mut current = 0;
        c_call!(hip.0, hipGetDevice(&mut current => &mut c_int));
        assert_eq!(current, 1);
        // A joined thread stays in /proc for a moment.
        assert!((0..500).any(|_| entries("/proc/self/task") <= threads || {
            thread::sleep(std::time::Duration::from_millis(10));
            false
        }));
    });
}

#[test]
fn free_notices_a_late_runtime() {
    // This driver offers the runtime 20 GiB less than its files show.
    on(&machine(64 * GIB, [Gpu { available_error: -20 << 30, ..card() }]), || {
        let device = Device::open(0).unwrap();
        assert!(device.free().unwrap() > 20 * GIB);
        let granted = Hip::start().mem_get_info().0;
        assert!(granted < 4 * GIB);
        assert_eq!(device.free(), Ok(granted));
    });
}

#[test]
fn a_started_runtimes_masks_count_and_the_environments_no_longer_do() {
    on(&two_cards(), || {
        assert_eq!(DeviceMemory::query().unwrap().total(), 24560 * MIB);
        set_env("ROCR_VISIBLE_DEVICES", "1");
        Hip::start();
        set_env("ROCR_VISIBLE_DEVICES", "0");
        assert_eq!(DeviceMemory::query().unwrap().total(), 8 * GIB);
    });
}

#[test]
fn neither_a_poll_nor_a_fork_waits_for_another_threads_dlopen() {
    let sim = Sim::new(&desktop()).with_fake_rocm();
    let (library, hsa) = (sim.path("slow.so"), fake_rocm::root().join("lib/libhsa-runtime64.so.1"));
    if !sim::is_inside() {
        let search = format!("-Wl,--no-as-needed,-rpath,{}", hsa.parent().unwrap().display());
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/slow_library.c");
        compile(source, &library, &["-shared", "-fPIC", &search, hsa.to_str().unwrap()]);
    }
    let sim = sim.env("SLOW_LIBRARY", library);
    for started in [false, true] {
        inside(&sim, || {
            let (mut gate, far_end) = UnixStream::pair().unwrap();
            set_env("GATE", &far_end.as_raw_fd().to_string());
            if started {
                Hip::start();
            }
            let device = Device::open(0).unwrap();
            let poll =
                || [device.memory(), DeviceMemory::query()].map(|memory| assert_sound(memory, started));
            poll();
            let loader = thread::spawn(|| Loaded::open(std::env::var_os("SLOW_LIBRARY").unwrap()));
            gate.read_exact(&mut [0]).unwrap();
            poll();
            in_child(|| {});
            gate.write_all(b"!").unwrap();
            loader.join().unwrap();
            gate.set_nonblocking(true).unwrap();
            assert!(gate.read(&mut [0]).is_err(), "they waited until the library gave up");
        });
    }
}

#[test]
fn a_poll_does_not_take_over_a_start_that_fails_and_joins_the_next() {
    on_fake(|| {
        let (hsa, device) = (Hip::load().hsa(), Device::open(0).unwrap());
        DeviceMemory::query().unwrap();
        fake_rocm::variable("fake_failing_loads").store(2, Relaxed);
        fake_rocm::variable("fake_load_milliseconds").store(300, Relaxed);
        let start = thread::spawn(move || c_call!(hsa, hsa_init()));
        while !start.is_finished() {
            assert_eq!(
                (device.free(), DeviceMemory::query().unwrap().free()),
                (Ok(DESKTOP_FREE), DESKTOP_FREE)
            );
        }
        assert_ne!(start.join().unwrap(), 0);
        assert_eq!((fake("fake_loads"), fake("fake_references")), (1, 0), "a poll started HSA");

        fake_rocm::variable("fake_failing_loads").store(0, Relaxed);
        assert_eq!(c_call!(hsa, hsa_init()), 0);
        assert_sound(device.memory(), true);
        assert_sound(DeviceMemory::query(), true);
    });
}

#[test]
fn beside_a_started_hsa_only_the_queries_that_ask_hip_start_it() {
    on_fake(|| {
        let hsa = Hip::load().hsa();
        assert_sound(DeviceMemory::query_current(), false);
        assert_eq!(fake("fake_loads"), 0);
        assert_eq!(c_call!(hsa, hsa_init()), 0);
        assert_sound(DeviceMemory::query(), true);
        assert_sound(Device::open(0).unwrap().memory(), true);
        assert_eq!(fake("fake_hip_started"), 0);
        assert_sound(DeviceMemory::query_current(), true);
        assert_eq!(fake("fake_hip_started"), 1);
    });
}

/// Takes amdmem's reference too, which frees the handles that it has cached.
fn shut_down_entirely(hsa: Loaded) {
    assert!((0..10).any(|_| c_call!(hsa, hsa_shut_down()) != 0));
}

#[test]
fn polls_outlive_the_hosts_shutdown() {
    on(&desktop(), || {
        let hsa = Hip::load().hsa();
        assert_eq!(c_call!(hsa, hsa_init()), 0);
        let device = Device::open(0).unwrap();
        assert_sound(device.memory(), true);
        assert_eq!(c_call!(hsa, hsa_shut_down()), 0);
        assert_sound(device.memory(), true);
        shut_down_entirely(hsa);
        assert_sound(device.memory(), false);
        assert_eq!(c_call!(hsa, hsa_init()), 0);
        assert_sound(device.memory(), true);
    });
}

#[test]
fn a_restart_between_two_polls_leaves_no_freed_handle_in_use() {
    on_fake(|| {
        let hsa = Hip::load().hsa();
        assert_eq!(c_call!(hsa, hsa_init()), 0);
        let device = Device::open(0).unwrap();
        for _ in 0..3 {
            let polls = [device.memory(), DeviceMemory::query(), Device::open(0).unwrap().memory()];
            assert_eq!(fake("fake_misuses"), 0);
            polls.into_iter().for_each(|memory| assert_sound(memory, true));
            shut_down_entirely(hsa);
            assert_eq!(c_call!(hsa, hsa_init()), 0);
        }
    });
}
