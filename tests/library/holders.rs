//! Holders, from fdinfo and KFD's per-process accounting.

use std::os::unix::fs::symlink;

use amdmem::Holders;
use amdmem_sim::{Kind, machines::*};

use crate::support::Root;

fn client(root: &Root, pid: u32, fd: u32, name: &str, id: u32, usage: &str) {
    root.write(&format!("proc/{pid}/comm"), format!("{name}\n"));
    let header = format!(
        "pos:\t0\npasid:\t{}\ndrm-driver:\tamdgpu\ndrm-client-id:\t{id}\ndrm-pdev:\t0000:03:00.0\n",
        32768 + id
    );
    root.write(&format!("proc/{pid}/fdinfo/{fd}"), header + usage);
}

/// A compositor, and an engine with 4 GiB whose forked worker has the same client open.
fn busy() -> Root {
    let mut root = Root::new(&desktop());
    root.kernel.allocate(300, 0, Kind::Device, 4 * GIB).unwrap();
    root.tree.update(&root.kernel, &[300]).unwrap();
    for fd in [3, 4] {
        client(
            &root,
            100,
            fd,
            "compositor",
            1,
            "drm-memory-vram:\t2097152 KiB\ndrm-shared-vram: \t524288 KiB\n",
        );
    }
    client(&root, 200, 5, "worker", 2, "drm-resident-vram:\t3072 MiB\n");
    client(&root, 300, 5, "engine", 2, "drm-resident-vram:\t3072 MiB\n");
    root.write(
        "proc/400/fdinfo/3",
        "drm-driver:\tamdgpu\ndrm-pdev:\t0000:09:00.0\ndrm-memory-vram:\t9 KiB\n",
    );
    root
}

fn rows(holders: &Holders) -> Vec<(u32, Option<&str>, u64, u64, bool)> {
    holders
        .processes
        .iter()
        .map(|holder| (holder.pid, holder.name.as_deref(), holder.bytes, holder.shared, holder.compute))
        .collect()
}

#[test]
fn no_holders_memory_is_counted_twice() {
    let root = busy();
    let holders = root.open().device(0).unwrap().holders().unwrap();
    assert_eq!(
        rows(&holders),
        [(300, Some("engine"), 4 * GIB, 0, true), (100, Some("compositor"), 1536 * MIB, 512 * MIB, false)]
    );
    assert_eq!((holders.unattributed, holders.blind_spots.len()), (Some(1536 * MIB), 0));
}

#[test]
fn a_container_does_not_take_the_hosts_ids_for_its_own() {
    let root = busy();
    root.write("proc/self/ns/net", "");
    root.write("proc/200/fd/0", "");
    root.write("proc/200/fdinfo/9", "");
    symlink("pid:[4026532999]", root.path("proc/self/ns/pid")).unwrap();
    symlink("/dev/kfd", root.path("proc/200/fd/9")).unwrap();
    let holders = root.open().device(0).unwrap().holders().unwrap();
    assert_eq!(rows(&holders)[0], (200, Some("worker"), 3 * GIB, 0, true));
    assert_eq!((holders.processes.len(), holders.blind_spots.len()), (2, 2));

    root.write("sys/class/kfd/kfd/proc/300/pasid", "32770\n");
    assert_eq!(root.open().device(0).unwrap().holders().unwrap().processes[0].bytes, 4 * GIB);
}
