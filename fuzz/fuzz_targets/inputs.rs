//! Every file parser and both mask parsers: each part of the input replaces one file or variable of a snapshot.
#![no_main]

mod check;

use std::sync::LazyLock;

use serde_json::{Value, json};

const CARD: &str = "/sys/class/drm/card0/device";
const VARIABLES: [&str; 4] =
    ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_MAX_HEAP_SIZE", "HIP_HIDDEN_FREE_MEM"];

/// It has every line that the estimate of TTM's pool needs.
const MEMINFO: &str = "MemTotal: 131000000 kB\nMemFree: 9000000 kB\nMemAvailable: 19000000 kB\nCached: 9000000 kB\n\
    AnonPages: 800000 kB\nSlab: 70000 kB\nMapped: 6000000 kB\nActive(file): 9000000 kB\nCmaTotal: 0 kB\nCmaFree: 4 kB\n\
    SwapTotal: 900 kB\nGPUActive: 8 kB\nGPUReclaim: 4000000 kB\n";

/// A sound snapshot, with the optional files added.
static BASE: LazyLock<Value> = LazyLock::new(|| {
    let mut snapshot: Value =
        serde_json::from_str(include_str!("../../examples/snapshots/strix-halo.json")).unwrap();
    snapshot["answers"]["runtime"] = json!({});
    for (path, text) in [
        ("/proc/", "7\n"),
        ("/proc/meminfo", MEMINFO),
        ("/proc/self/status", "RssFile:\t 4096 kB\n"),
        ("/proc/self/mountinfo", "1 1 0:1 / /proc rw - proc proc rw,hidepid=0\n"),
        ("/proc/7/statm", "9000000 8000000 7000000\n"),
        ("/proc/7/stat", "7 (a) S 1 7 7 0 -1 64\n"),
        ("/sys/class/kfd/kfd/proc/", "7\n"),
        ("/sys/class/kfd/kfd/proc/7/", "context_1\n"),
        (&format!("{CARD}/power/runtime_status"), "active\n"),
        ("/proc/7/fdinfo/", "3\n"),
        ("/proc/7/fdinfo/3", "drm-driver:\tamdgpu\ndrm-pdev:\t0000:03:00.0\ndrm-memory-gtt:\t8 KiB\n"),
        ("/proc/cmdline", "ttm.pages_limit=1048576 amdgpu.gttsize=1024 cma=1G\n"),
        ("/etc/default/grub", "GRUB_CMDLINE_LINUX=\"ttm.pages_limit=2097152\"\n"),
        ("/etc/default/grub.d/", "a.cfg\n"),
        (
            "/etc/default/grub.d/a.cfg",
            "GRUB_CMDLINE_LINUX_DEFAULT=\"$GRUB_CMDLINE_LINUX_DEFAULT cma=2G -- a\"\n",
        ),
        ("/usr/sbin/update-grub", ""),
        ("/sys/firmware/efi/efivars/LoaderInfo-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f", "GRUB"),
        ("/etc/os-release", "ID=debian\n"),
        ("/etc/kernel/cmdline", "ttm.pages_limit=3145728\n"),
        ("/etc/default/limine", "KERNEL_CMDLINE[default]+=\"ttm.pages_limit=5242880\"\n"),
        ("/etc/sdboot-manage.conf", "LINUX_OPTIONS=\"cma=0\"\n"),
        ("/etc/kernelstub/configuration", "{\"user\": {\"kernel_options\": [\"kho=off\"]}}"),
        ("/etc/nixos/configuration.nix", "boot.kernelParams = [ \"amdgpu.gttsize=2048\" ];\n"),
        ("/proc/swaps", "- Type Size Used Priority\nzram partition 900 100 -2\n"),
        ("/proc/7/status", "RssFile:\t 4096000 kB\nVmExe:\t 64 kB\nVmLib:\t 2048 kB\n"),
        ("/proc/7/maps", "7f00-ffff7f00 r--s 00000000 08:02 12 /a/model\n"),
        ("/proc/buddyinfo", "Node 0, zone Normal 9000 800 70 6\n"),
        ("/dev/dri/renderD128", ""),
        ("AMDGPU_INFO_MEMORY /dev/dri/renderD128", "536870912 436870912"),
        ("/sys/fs/cgroup/", "a\n"),
        ("/sys/fs/cgroup/memory.stat", "kernel 9000000\nsock 4096\nslab 8192\nvmalloc 4096\n"),
        ("/sys/fs/cgroup/dmem.capacity", ""),
        ("/sys/fs/cgroup/a/dmem.min", "drm/0000:03:00.0/vram 1048576\n"),
        ("/etc/modprobe.d/", "ttm.conf\n"),
        ("/etc/modprobe.d/ttm.conf", "options ttm pages_limit=4194304\n"),
        ("/proc/self/cgroup", "0::/a\n"),
        ("/proc/zoneinfo", "Node 0, zone Normal\n low 1\n high 2\n managed 9\n cma 1\n protection: (0, 3)\n"),
        ("/proc/spl/kstat/zfs/arcstats", "name type data\nc_min 4 1024\nsize 4 8589934592\n"),
        ("/sys/module/ttm/parameters/page_pool_size", "16000000\n"),
        ("/sys/fs/cgroup/a/memory.high", "max\n"),
        ("/sys/fs/cgroup/a/memory.max", "8589934592\n"),
        ("/sys/fs/cgroup/a/memory.current", "1\n"),
        ("/sys/fs/cgroup/a/memory.stat", "inactive_file 4096\nactive_file 4096\n"),
        ("/sys/fs/cgroup/a/dmem.max", "drm/0000:03:00.0/vram 1073741824\n"),
        ("/sys/fs/cgroup/a/dmem.current", "drm/0000:03:00.0/vram 1\n"),
        ("/usr/share/misc/pci.ids", "1002  AMD\n\t1586  Strix Halo\n"),
        (&format!("{CARD}/uma/carveout_options"), "0: Minimum (512 MB)\n"),
        (&format!("{CARD}/current_compute_partition"), ""),
    ] {
        snapshot["files"][path] = json!({ "Ok": text });
    }
    snapshot
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut snapshot = BASE.clone();
    let paths: Vec<_> = BASE["files"].as_object().unwrap().keys().collect();
    // A part is the input's number, how much of its text to keep, and what to put after that.
    for part in bytes.split(|&byte| byte == 0xff) {
        let [number, keep, rest @ ..] = part else { continue };
        let (number, text) =
            (usize::from(*number) % (paths.len() + VARIABLES.len()), String::from_utf8_lossy(rest));
        match paths.get(number) {
            Some(&path) => {
                let kept: String = BASE["files"][path]["Ok"]
                    .as_str()
                    .unwrap_or("")
                    .chars()
                    .take(usize::from(*keep))
                    .collect();
                snapshot["files"][path] = json!({ "Ok": kept + &text });
            }
            None => snapshot["answers"]["environment"][VARIABLES[number - paths.len()]] = json!(text),
        }
    }
    check::replay(snapshot.to_string().as_bytes());
});
