//! GPUs that a process may not use.

use amdmem::{Allocator, DeviceMemory, ErrorKind, Machine};

use crate::{masks::predicts_hip, support::*};

const LEFT_OUT: &str = "was given other GPUs";

fn barred_first(first: Gpu) -> Description {
    machine(64 * GIB, [first, Gpu { vram_total: 8 * GIB, ..card() }])
}

#[test]
#[ignore = "needs scripts/test rocm"]
fn a_gpu_that_hip_cannot_open_gets_no_ordinal() {
    for (first, cause) in [
        (Gpu { denied: true, ..card() }, LEFT_OUT),
        (Gpu { render_errno: Some(libc::ENOENT), ..card() }, LEFT_OUT),
        (Gpu { render_errno: Some(libc::EPERM), ..card() }, LEFT_OUT),
        (Gpu { not_in_kfd: true, ..card() }, "KFD does not list it"),
    ] {
        let description = barred_first(first);
        predicts_hip(&description);
        on(&description, || {
            assert_eq!(DeviceMemory::query().unwrap().total(), 8 * GIB);
            let barred =
                Machine::open().unwrap().device("03:00.0".parse::<amdmem::Selector>().unwrap()).unwrap();
            assert_eq!(barred.hip_ordinal(), None);
            if cause != LEFT_OUT {
                return assert!(barred.memory().unwrap_err().to_string().contains(cause));
            }
            let memory = barred.memory().unwrap();
            assert_eq!(memory.total(), 24560 * MIB);
            let finding = &memory.findings()[0];
            assert!(finding.code() == "hip-unreachable" && finding.message().contains(cause));
            assert!(warnings_of(&memory).is_empty());
        });
    }
}

#[test]
#[ignore = "needs scripts/test rocm"]
fn no_permission_and_no_device_node_name_the_remedy() {
    for (description, kind, words) in [
        (
            Description { kfd_errno: Some(libc::EACCES), ..desktop() },
            ErrorKind::PermissionDenied,
            "render or video",
        ),
        (
            barred_first(Gpu { render_errno: Some(libc::EACCES), ..card() }),
            ErrorKind::PermissionDenied,
            "render or video",
        ),
        (
            Description { kfd_errno: Some(libc::ENOENT), ..desktop() },
            ErrorKind::NoSuchDevice,
            "--device /dev/kfd",
        ),
    ] {
        predicts_hip(&description);
        on(&description, || {
            let error = DeviceMemory::query().unwrap_err();
            assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
        });
    }
}

#[test]
fn a_memory_cgroup_is_reported_and_does_not_limit_gtt() {
    on(&Description { cgroup_memory_max: Some(8 * GIB), ..strix_halo(40 * GIB) }, || {
        let memory = DeviceMemory::query().unwrap();
        assert_eq!(memory.free(), 40 * GIB);
        assert!(
            memory
                .findings()
                .iter()
                .any(|finding| finding.code() == "memory-cgroup" && finding.message().contains("8.00 GiB"))
        );
    });
}

#[test]
fn one_partition_in_a_container_is_still_a_partition() {
    let mut gpus: Vec<_> = mi300x(5, 8).into_iter().map(|gpu| Gpu { denied: true, ..gpu }).collect();
    (gpus[3].denied, gpus[3].kfd_used, gpus[4].kfd_used, gpus[0].vram_used) =
        (false, 4 * GIB, 20 * GIB, 24 * GIB + 100 * MIB);
    let device = &amdmem(&Sim::new(&machine(64 * GIB, gpus)), "--json").ending(0).json()["devices"][0];
    assert_eq!(
        (&device["pci"], mib(&device["total"]), mib(&device["free"])),
        (&"0000:05:00.3".into(), 24574, 24574 - 4096 - 32 - 100)
    );
}

#[test]
fn a_gpu_that_the_container_is_denied_takes_no_plan_and_is_not_up() {
    let sim = Sim::new(&barred_first(Gpu { denied: true, ..card() }));
    for words in ["fit", "wait", "fit --for vulkan", "fit --for managed"] {
        amdmem(&sim, &format!("{words} 03:00.0=1G")).ending(3).saying("this process cannot allocate");
    }
    amdmem(&sim, "run --claim 03:00.0=1G true").ending(3).saying("this process cannot allocate");
    let pools = &amdmem(&sim, "fit all=1G --json").ending(0).json()["pools"];
    assert_eq!((pools.as_array().unwrap().len(), mib(&pools[0]["available"]) < 8192), (1, true));

    let metrics = amdmem(&sim, "metrics").ending(0).stdout;
    let of_barred =
        |name: &str| metrics.lines().find(|line| line.starts_with(name) && line.contains("03:00.0"));
    assert!(
        of_barred("amdmem_up").unwrap().ends_with(" 0") && of_barred("amdmem_free_bytes").is_none(),
        "{metrics}"
    );
}

#[test]
fn a_gpu_supports_the_allocators_whose_nodes_it_may_open() {
    let supported = |description: Description, expected: [bool; 2]| {
        on(&description, || {
            let device = Machine::open().unwrap().devices().remove(0);
            assert_eq!(
                [Allocator::Hip, Allocator::Vulkan].map(|allocator| device.supports(allocator)),
                expected
            );
        });
    };
    supported(desktop(), [true, true]);
    supported(machine(64 * GIB, [Gpu { not_in_kfd: true, ..card() }]), [false, true]);
    supported(with_env(desktop(), &[("HIP_VISIBLE_DEVICES", "-1")]), [false, true]);
    supported(machine(64 * GIB, [Gpu { render_errno: Some(libc::ENOENT), ..card() }]), [false, false]);
}
