//! Programs match on the codes, so each kind of machine must give exactly its own.

use amdmem::{Allocator, Machine, Snapshot};
use amdmem_sim::{Description, Gpu, Redirect, machines::*};
use serde_json::json;

use crate::support::{Root, replay};

/// The first device's codes, in alphabetical order.
fn codes(machine: &Machine) -> Vec<&'static str> {
    let mut codes: Vec<_> =
        machine.devices()[0].memory().unwrap().findings().iter().map(|f| f.code()).collect();
    codes.sort_unstable();
    codes
}

fn codes_on(description: Description) -> Vec<&'static str> {
    codes(&Root::new(&description).open())
}

#[test]
fn each_kind_of_card_gives_its_own_codes() {
    let with = |gpu| codes_on(machine(64 * GIB, [gpu]));
    assert_eq!(with(card()), [""; 0]);
    assert_eq!(codes_on(desktop()), ["graphics-use"]);
    assert_eq!(with(Gpu { kfd_bank: Some(16 * GIB), ..card() }), ["kfd-bank-mismatch"]);
    assert_eq!(with(Gpu { dmem_max: Some(6 * GIB), ..card() }), ["dmem-cgroup"]);
    assert_eq!(codes_on(machine(1024 * GIB, mi300x(5, 8))), ["partition"]);
}

#[test]
fn evicted_compute_buffers_are_not_free() {
    let root = Root::new(&machine(64 * GIB, [Gpu { vram_used: 20 * GIB, kfd_used: 19 * GIB, ..card() }]));
    root.write("sys/class/drm/card0/device/mem_info_vram_used", format!("{}\n", 2 * GIB));
    assert_eq!(codes(&root.open()), ["compute-evicted"]);
    assert_eq!(codes(&root.with_runtime()), ["compute-evicted"]);
    let device = root.open().device(0).unwrap();
    assert_eq!([device.memory().unwrap().free(), device.free().unwrap()], [24552 * MIB - 19 * GIB; 2]);
}

#[test]
fn memory_that_no_partition_lists_is_held_on_each() {
    let mut gpus = mi300x(5, 8);
    (gpus[1].kfd_used, gpus[0].vram_used) = (4 * GIB, 14 * GIB + 100 * MIB);
    let machine = Root::new(&machine(1024 * GIB, gpus)).with_render_nodes();
    let used = [0, 1].map(|ordinal| machine.device(ordinal).unwrap().memory().unwrap().used());
    assert_eq!((used, codes(&machine)), ([10 * GIB, 14 * GIB], vec!["partition", "unlisted-compute"]));
}

#[test]
fn hip_has_no_figures_where_removing_a_gpu_may_have_locked_kfd() {
    let is_locked = |release: &str, generation: &str, hip: serde_json::Value| {
        let description = Description { kernel: Some(release.into()), ..machine(64 * GIB, [card()]) };
        let mut snapshot = Root::new(&description).snapshot();
        snapshot["files"]["/sys/class/kfd/kfd/topology/generation_id"] = json!({ "Ok": generation });
        snapshot["answers"]["runtime"]["hip"] = hip;
        let device = replay(&snapshot).devices()[0].clone();
        assert!(device.memory_for(Allocator::Vulkan).is_ok());
        let Err(error) = device.memory() else { return false };
        assert!(error.to_string().contains("unbound or unplugged"), "{error}");
        true
    };
    let failed = || json!({ "Err": "hipGetDeviceCount: HIP sees no device (error 100)" });
    let started = json!({ "Ok": { "version": null, "devices": [] } });
    assert_eq!([is_locked("7.3.0", "4", failed()), is_locked("7.3.0", "4", json!(null))], [true, false]);
    assert_eq!([is_locked("6.19.0", "4", json!(null)), is_locked("6.19.0", "4", started)], [true, false]);
    assert!(!is_locked("6.19.0", "2", failed()));
}

#[test]
fn each_kind_of_apu_gives_its_own_codes() {
    let idle = || strix_halo(120 * GIB);
    let limited = |bytes: u64| Description { ttm_pages_limit: Some(bytes / 4096), ..idle() };
    assert_eq!(codes_on(limited(112 * GIB)), ["apu-gtt-added"]);
    assert_eq!(codes_on(limited(60 * GIB)), ["apu-gtt-added", "apu-gtt-limit"]);
    assert_eq!(codes_on(limited(200 * GIB)), ["apu-gtt-added", "apu-limit-above-ram", "host-pressure"]);
    assert_eq!(
        codes_on(Description {
            gpus: vec![Gpu { gtt_total: Some(110 * GIB), ..apu(512 * MIB) }],
            ..limited(60 * GIB)
        }),
        ["apu-gtt-added", "apu-gttsize-mismatch"]
    );
    assert_eq!(
        codes_on(Description { redirect: Some(Redirect::Never), ..idle() }),
        ["apu-carveout-only", "vulkan-gets-more"]
    );
    assert_eq!(codes_on(large_carveout()), [""; 0]);

    let in_lxc = Description {
        host: Some(idle().true_memory()),
        mem_total: 8 * GIB,
        mem_available: Some(7 * GIB),
        ..limited(112 * GIB)
    };
    assert_eq!(codes_on(in_lxc), ["apu-gtt-added", "container-meminfo"]);
}

#[test]
fn an_mi300a_gives_its_own_codes() {
    let idle = || machine(500 * GIB, mi300a(4));
    assert_eq!(codes_on(idle()), ["unified-memory"]);
    let numa_available = vec![10 * GIB, 120 * GIB, 120 * GIB, 120 * GIB];
    assert_eq!(codes_on(Description { numa_available, ..idle() }), ["numa-pressure", "unified-memory"]);
}

#[test]
fn each_of_the_users_settings_gives_its_own_code() {
    let mut snapshot = Root::new(&machine(64 * GIB, [card()])).snapshot();
    for (name, value, code) in [
        ("HIP_VISIBLE_DEVICES", "-1", "hip-hidden"),
        ("GPU_MAX_HEAP_SIZE", "50", "user-cap"),
        ("HIP_HIDDEN_FREE_MEM", "1024", "user-cap"),
    ] {
        snapshot["answers"]["environment"] = json!({ name: value });
        assert_eq!(codes(&replay(&snapshot)), [code]);
    }
}

#[test]
fn windows_gives_its_own_codes() {
    let recorded = Snapshot::parse(include_bytes!("../snapshots/format-1-windows.json")).unwrap();
    assert_eq!(codes(&recorded.replay().unwrap()), ["wddm-gap", "windows-hip-blind"]);

    let mut as_apu: serde_json::Value = serde_json::from_str(&recorded.to_json()).unwrap();
    as_apu["answers"]["adapters"][0]["ids"]["Ok"]["device"] = json!(0x1586);
    assert!(codes(&replay(&as_apu)).contains(&"apu-shared-added"));
}
