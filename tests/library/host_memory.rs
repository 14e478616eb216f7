//! The RAM that a GPU can have: `MemAvailable`, corrected in both directions.

use std::{fs, os::unix::fs::symlink};

use amdmem::{DeviceMemory, Plan};
use amdmem_sim::{Cma, Description, Gpu, Kernel, Kind, Power, ZfsArc, machines::*};
use proptest::{option, prelude::*, sample::select};

use crate::{
    file_faults::DAMAGES,
    machines::part,
    support::{Root, assert_consistent, for_all, judge_obtainable, replay, warnings_of},
};

/// Judges device 0, from files and beside a runtime, and gives the reading from files.
#[track_caller]
fn judged(description: &Description) -> DeviceMemory {
    let root = Root::new(description);
    let amounts = Kernel::new(description).fill(0, Kind::Device);
    let [by_files, _] = [root.with_render_nodes(), root.with_runtime()].map(|machine| {
        let memory = machine.devices()[0].memory().unwrap();
        assert_consistent(&memory);
        // Real machines have RAM that nothing accounts for, so an estimated pool leaves that much out. This one has none.
        let is_estimate = description.ttm_pool > 0 && description.kernel_version() < (7, 1);
        let noise = if is_estimate { description.mem_total / 64 } else { 0 };
        let is_free = memory.findings().iter().any(|finding| finding.message().contains("An estimated"));
        let verdict = amounts
            .judge_free(memory.free() + if is_free { noise } else { 0 })
            .and(judge_obtainable(amounts, &memory, noise));
        assert_eq!(verdict, Ok(()), "{memory:?}");
        memory
    });
    by_files
}

fn on_linux(release: &str, description: Description) -> Description {
    Description { kernel: Some(release.into()), ..description }
}

fn with_cma(free: u64, hidden: bool) -> Description {
    Description {
        cma: Some(Cma { size: 12 * GIB, free, cache: 12 * GIB - free, hidden }),
        ..strix_halo(40 * GIB)
    }
}

fn with_zfs() -> Description {
    Description { zfs: Some(ZfsArc { size: 60 * GIB, min: 4 * GIB }), ..strix_halo(10 * GIB) }
}

fn card_that_is(power: Power) -> Description {
    machine(64 * GIB, [Gpu { vram_used: 20 * GIB, power, ..card() }])
}

fn write_meminfo(root: &Root, gib_by_line: &[(&str, u64)]) {
    let lines: Vec<_> = gib_by_line.iter().map(|(key, gib)| format!("{key}: {} kB\n", gib << 20)).collect();
    root.write("proc/meminfo", lines.concat());
}

#[test]
fn cma_is_not_for_the_gpu_whether_empty_or_full_of_page_cache() {
    for (free, hidden) in [(12 * GIB, false), (12 * GIB, true), (0, false), (0, true)] {
        assert_eq!(judged(&with_cma(free, hidden)).free(), 28 * GIB);
    }
}

#[test]
fn cma_still_serves_the_hosts_part_of_a_plan() {
    let root = Root::new(&with_cma(12 * GIB, true));
    let fits = |device, host| {
        root.open().fit(&Plan::new().margin(0).device(0, device * GIB).host(host * GIB)).unwrap().fits
    };
    assert_eq!([fits(28, 12), fits(29, 0), fits(20, 21)], [true, false, false]);
}

#[test]
fn ttms_pool_is_free_with_and_without_gpu_reclaim() {
    for release in ["6.12.0", "7.3.0"] {
        assert!(
            judged(&on_linux(release, Description { ttm_pool: 60 * GIB, ..strix_halo(20 * GIB) })).free()
                > 77 * GIB
        );
    }
}

#[test]
fn full_zram_and_zfs_are_not_taken_for_ttms_pool() {
    let zfs = Some(ZfsArc { size: 16 * GIB, min: 16 * GIB });
    for description in
        [Description { zram: 30 * GIB, ..strix_halo(5 * GIB) }, Description { zfs, ..strix_halo(5 * GIB) }]
    {
        assert_eq!(judged(&description).free(), 5 * GIB);
    }
}

#[test]
fn a_neighbours_mapped_file_is_obtainable_and_not_free() {
    let memory = judged(&Description { mapped_files: 68 * GIB, ..strix_halo(80 * GIB) });
    assert_eq!((memory.free(), memory.obtainable()), (12 * GIB, 80 * GIB));
}

#[test]
fn the_zfs_cache_is_free_down_to_its_minimum() {
    assert_eq!(judged(&with_zfs()).free(), 66 * GIB);
}

#[test]
fn a_cards_obtainable_holds_however_large_the_evicted_buffers_are() {
    for (available, buffer) in [(2, 1), (2, 4), (7, 1), (7, 4), (19, 4), (40, 4)] {
        let gpu = Gpu { vram_used: 20 * GIB, graphics_buffer: Some(buffer * GIB), ..card() };
        let memory =
            judged(&Description { mem_available: Some(available * GIB), ..machine(64 * GIB, [gpu]) });
        assert!(memory.obtainable() - memory.free() >= (available.saturating_sub(4) * GIB).min(19 * GIB));
    }
}

#[test]
fn cache_that_is_newer_than_a_neighbours_mapped_file_is_not_free() {
    let memory =
        judged(&Description { mapped_files: 20 * GIB, newer_cache: 30 * GIB, ..strix_halo(80 * GIB) });
    assert_eq!((memory.free(), memory.obtainable()), (30 * GIB, 80 * GIB));
}

#[test]
fn kfds_charge_for_a_cards_vram_lowers_the_limit_of_an_apu_beside_it() {
    let gpus = vec![apu(512 * MIB), Gpu { vram_total: 96 * GIB, ..card() }];
    let beside = |svm| Description {
        svm,
        mem_available: Some(31 * GIB),
        ttm_pages_limit: Some(31 * GIB / 4096),
        ..machine(32 * GIB, gpus.clone())
    };
    assert_eq!(judged(&beside(false)).free() - judged(&beside(true)).free(), 96 * GIB / 64);
}

#[test]
fn a_runtime_shows_the_pinned_memory_that_no_file_does() {
    let description = Description {
        pinned_host: 512 * MIB,
        mem_available: Some(31 * GIB),
        ttm_pages_limit: Some(31 * GIB / 4096),
        ..machine(32 * GIB, [apu(512 * MIB)])
    };
    let amounts = Kernel::new(&description).fill(0, Kind::Device);
    let memory = Root::new(&description).with_runtime().devices()[0].memory().unwrap();
    assert_eq!(amounts.judge_free(memory.free()), Ok(()));
}

#[test]
fn a_sleeping_card_has_the_figures_that_it_will_wake_with() {
    assert_eq!(judged(&card_that_is(Power::Asleep)).free(), judged(&card_that_is(Power::MaySleep)).free());
}

#[test]
fn a_card_that_may_sleep_warns_only_if_its_buffers_would_not_fit_in_ram() {
    for (power, available, warned) in
        [(Power::MaySleep, 8, true), (Power::MaySleep, 40, false), (Power::AlwaysOn, 8, false)]
    {
        let root = Root::new(&Description { mem_available: Some(available * GIB), ..card_that_is(power) });
        let findings = root.open().device(0).unwrap().memory().unwrap().findings();
        let names_the_remedy = findings
            .iter()
            .any(|finding| finding.remedy().is_some_and(|remedy| remedy.contains("power/control")));
        assert_eq!(names_the_remedy, warned, "{power:?} with {available} GiB: {findings:?}");
    }
}

prop_compose! {
    /// Pools and mapped files are either absent or large, since the rules take small ones for noise.
    fn busy_apu()(
        release in select(&["6.12.0", "6.18.0", "7.3.0"][..]),
        available_gib in 40..60u64,
        cma in option::of((2..14u64, part(), any::<bool>())),
        [mapped_gib, pool_gib, arc_gib] in [option::of(8..20u64), option::of(18..24u64), option::of(4..24u64)],
        zram in part(),
    ) -> Description {
        let cma = cma.map(|(gib, free, hidden)| {
            let (size, free) = (gib * GIB, free.of(gib * GIB));
            Cma { size, free, cache: size - free, hidden }
        });
        on_linux(release, Description {
            cma,
            mapped_files: mapped_gib.unwrap_or(0) * GIB,
            ttm_pool: pool_gib.unwrap_or(0) * GIB,
            zfs: arc_gib.map(|gib| ZfsArc { size: gib * GIB, min: 4 * GIB }),
            zram: zram.of(8 * GIB),
            ..strix_halo(available_gib * GIB)
        })
    }
}

#[test]
fn drawn_mixes_of_cma_pool_zram_zfs_and_mapped_files_can_allocate_their_figures() {
    for_all(150, busy_apu(), |description| _ = judged(&description));
}

#[test]
fn damaged_zoneinfo_zfs_and_power_files_never_raise_free() {
    const POWER: &str = "sys/class/drm/card0/device/power";
    let zram = Description { zram: 30 * GIB, ..strix_halo(5 * GIB) };
    for (description, path) in [
        (with_cma(0, false), "proc/zoneinfo"),
        (with_cma(12 * GIB, true), "proc/zoneinfo"),
        (zram, "proc/zoneinfo"),
        (with_zfs(), "proc/spl/kstat/zfs/arcstats"),
        (
            Description { zfs: Some(ZfsArc { size: 16 * GIB, min: 16 * GIB }), ..with_zfs() },
            "proc/spl/kstat/zfs/arcstats",
        ),
        (card_that_is(Power::Asleep), &format!("{POWER}/runtime_status")),
        (card_that_is(Power::Asleep), &format!("{POWER}/control")),
    ] {
        let root = Root::new(&description);
        let sound = root.open().device(0).unwrap().memory().unwrap();
        let (path, mut raised) = (root.path(path), Vec::new());
        let text = fs::read_to_string(&path).unwrap();
        for (name, damage) in DAMAGES {
            let _ = fs::remove_dir(&path).or_else(|_| fs::remove_file(&path));
            damage(&path, &text);
            let memory = root.open().device(0).unwrap().memory().unwrap();
            if memory.free() > sound.free() {
                raised.push(format!("{name}: {} MiB, with {:?}", memory.free() / MIB, warnings_of(&memory)));
            }
        }
        assert!(
            raised.is_empty(),
            "{} raised free from {} MiB: {raised:#?}",
            path.display(),
            sound.free() / MIB
        );
    }
}

#[test]
fn a_cgroups_throttling_limit_bounds_the_hosts_part_of_a_plan() {
    let root = Root::new(&Description { cgroup_memory_max: Some(32 * GIB), ..strix_halo(100 * GIB) });
    root.write("sys/fs/cgroup/memory.high", format!("{}\n", 8 * GIB));
    let fits = |host| root.open().fit(&Plan::new().margin(0).host(host)).unwrap().fits;
    assert_eq!([fits(8 * GIB), fits(9 * GIB)], [true, false]);
}

#[test]
fn a_cgroup_limit_set_after_opening_bounds_the_hosts_part_of_a_plan() {
    let root = Root::new(&strix_halo(100 * GIB));
    root.write("sys/fs/cgroup/memory.max", "max\n");
    let machine = root.open();
    let fits = || machine.fit(&Plan::new().device(0, GIB).host(20 * GIB)).unwrap().fits;
    assert!(fits());
    root.write("sys/fs/cgroup/memory.max", format!("{}\n", 8 * GIB));
    assert!(!fits());
}

#[test]
fn a_driver_that_holds_ram_and_loads_later_ends_the_estimate_of_ttms_pool() {
    for module in ["nvidia", "vboxdrv"] {
        let root = Root::new(&on_linux("6.12.0", Description { ttm_pool: 60 * GIB, ..strix_halo(20 * GIB) }));
        let device = root.open().device(0).unwrap();
        assert!(device.free().unwrap() > 77 * GIB);
        root.write(&format!("sys/module/{module}/version"), "1\n");
        assert_eq!(device.free(), Ok(20 * GIB));
    }
}

#[test]
fn the_numa_nodes_stand_in_for_a_proc_that_shows_only_processes() {
    let root = Root::new(&strix_halo(40 * GIB));
    for hidden in ["proc/meminfo", "proc/zoneinfo"] {
        fs::remove_file(root.path(hidden)).unwrap();
    }
    let free = root.open().device(0).unwrap().free().unwrap();
    assert!((39 * GIB..=40 * GIB).contains(&free), "{}", free / MIB);

    fs::remove_dir_all(root.path("sys/devices/system/node")).unwrap();
    let metrics = root.open().metrics();
    assert!(
        metrics.contains("amdmem_up{gpu=\"0\",pci=\"0000:03:00.0\"} 0") && !metrics.contains("free_bytes"),
        "{metrics}"
    );
}

#[test]
fn while_swap_has_room_cache_that_is_dirty_or_was_used_lately_is_only_obtainable() {
    let root = Root::new(&strix_halo(40 * GIB));
    let figures = |area: &str, used_gib: u64| {
        let lines = [
            ("MemTotal", 125),
            ("MemFree", 10),
            ("MemAvailable", 40),
            ("Active(file)", 20),
            ("Inactive(file)", 10),
            ("Dirty", 10),
            ("Active(anon)", 80),
            ("SwapTotal", 8),
        ];
        write_meminfo(&root, &lines);
        root.write(
            "proc/swaps",
            format!("Filename Type Size Used Priority\n{area} partition {} {} -2\n", 8 << 20, used_gib << 20),
        );
        let memory = root.open().devices()[0].memory().unwrap();
        let says_why = memory.findings().iter().any(|finding| finding.code() == "swaps-first");
        (memory.free() / MIB, memory.obtainable() / GIB, says_why)
    };
    assert_eq!(figures("/dev/sda2", 0), (10240 - 64, 46, true));
    assert_eq!(figures("/dev/zram0", 0), (10240 - 64, 40, true));
    assert_eq!(figures("/dev/sda2", 8), (40960, 40, false));
}

#[test]
fn while_swap_has_room_free_ram_in_small_blocks_is_only_obtainable() {
    let root = Root::new(&strix_halo(40 * GIB));
    let lines =
        [("MemTotal", 125), ("MemFree", 41), ("MemAvailable", 40), ("Inactive(file)", 0), ("SwapTotal", 8)];
    write_meminfo(&root, &lines);
    let figures = |buddyinfo: &str, swap_used: u64| {
        root.write("proc/buddyinfo", buddyinfo);
        root.write(
            "proc/swaps",
            format!("Filename Type Size Used Priority\n/dev/zram0 partition 8 {swap_used} -2\n"),
        );
        let memory = root.open().devices()[0].memory().unwrap();
        let says_why = memory.findings().iter().any(|finding| finding.code() == "ram-fragmented");
        (memory.free() / MIB, memory.obtainable() / GIB, says_why)
    };
    // 1 GiB in single pages, 10 in blocks of 2 MiB, and 30 in the largest blocks, which hold half of the reserve of 1.
    let zones = "Node 0, zone  DMA32  262144 0 0 0 0 0 0 0 0 0 0 \nNode 0, zone Normal 0 0 0 0 0 0 0 0 0 5120 7680 \n";
    assert_eq!(figures(zones, 0), (30 * 1024 - 512 - 64, 40, true));
    assert_eq!(figures(zones, 8), (40 * 1024, 40, false));
}

#[test]
fn unknown_fragments_make_a_reading_incomplete_only_where_they_could_disturb() {
    let root = Root::new(&strix_halo(40 * GIB));
    root.write("proc/buddyinfo", "Node 0, zone Normal many 0\n");
    root.write("proc/swaps", "Filename Type Size Used Priority\n/dev/sda2 partition 8 0 -2\n");
    let device_with_swap = |gib: u64| {
        let lines = [("MemFree", 41), ("MemAvailable", 40), ("Inactive(file)", 0), ("SwapTotal", gib)];
        write_meminfo(&root, &[&[("MemTotal", 125)], &lines[..]].concat());
        root.open().device(0).unwrap()
    };
    assert_eq!(device_with_swap(0).free().unwrap(), 40 * GIB);

    let device = device_with_swap(8);
    let memory = device.memory().unwrap();
    assert_eq!((memory.free(), memory.is_complete()), (40 * GIB - 64 * MIB, false));
    assert!(memory.findings().iter().any(|finding| finding.to_string().contains("/proc/buddyinfo")));
    assert!(device.free().unwrap_err().to_string().contains("/proc/buddyinfo"));
}

#[test]
fn small_blocks_are_free_beside_mapped_code_only_if_other_cache_can_go_first() {
    let root = Root::new(&on_linux("6.12.0", strix_halo(40 * GIB)));
    // 11 GiB in blocks of 2 MiB, and 30 in the largest blocks.
    root.write("proc/buddyinfo", "Node 0, zone Normal 0 0 0 0 0 0 0 0 0 5632 7680\n");
    let free_gib = |cache: u64, mapped: u64| {
        let lines = [
            ("MemTotal", 125),
            ("MemFree", 41),
            ("MemAvailable", 40 + cache),
            ("Inactive(file)", cache),
            ("Cached", cache),
            ("Mapped", mapped),
        ];
        write_meminfo(&root, &lines);
        root.open().device(0).unwrap().free().unwrap() / GIB
    };
    assert_eq!([free_gib(3, 0), free_gib(3, 1), free_gib(12, 1)], [43, 29, 51]);
}

#[test]
fn a_compute_processs_libraries_hide_no_mapped_file() {
    let root = Root::new(&on_linux("6.12.0", machine(32 * GIB, [apu(512 * MIB)])));
    let lines = [
        ("MemTotal", 32),
        ("MemFree", 4),
        ("MemAvailable", 14),
        ("Inactive(file)", 10),
        ("Cached", 10),
        ("Mapped", 1),
    ];
    write_meminfo(&root, &lines);
    let _ = fs::rename(root.path("proc/self"), root.path("proc/5"));
    symlink("5", root.path("proc/self")).unwrap();
    root.write("sys/class/kfd/kfd/proc/77/pasid", "1\n");
    root.write("proc/77/statm", "900000 262144 262144\n");
    root.write("proc/77/status", "RssFile:\t1048576 kB\nVmExe:\t64 kB\nVmLib:\t2097152 kB\n");
    let free_beside = |path: &str| {
        root.write("proc/77/maps", format!("7f0000000000-7f0020000000 r--s 00000000 08:02 12    {path}\n"));
        let snapshot = root.snapshot();
        assert!(!snapshot.to_string().contains(path) && !snapshot.to_string().contains("7f002"));
        let free = root.open().devices()[0].memory().unwrap().free();
        assert_eq!(replay(&snapshot).devices()[0].memory().unwrap().free(), free);
        free / GIB
    };
    let paths =
        ["/home/a b/model.gguf", "/venv/libtorch_hip.so", "/usr/lib/locale/locale-archive", "/dev/shm/x"];
    assert_eq!(paths.map(free_beside), [4, 13, 13, 13]);
}

#[test]
fn buffers_that_another_cgroup_protects_are_not_obtainable() {
    let root = Root::new(&desktop());
    let obtainable = || root.open().devices()[0].memory().unwrap().obtainable();
    let before = obtainable();
    for (file, bytes) in
        [("dmem.capacity", 24 * GIB), ("game/dmem.min", 8 * GIB), ("game/dmem.current", 2 * GIB)]
    {
        root.write(&format!("sys/fs/cgroup/{file}"), format!("drm/0000:03:00.0/vram {bytes}\n"));
    }
    assert_eq!(obtainable(), before - 2 * GIB);
}
