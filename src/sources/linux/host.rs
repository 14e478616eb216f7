//! The host's RAM, and the module parameters that bound GTT.

use std::cell::LazyCell;

use super::{amdgpu, meminfo, parse};
use crate::{
    facts::{
        Fact, Fault,
        host::{HiddenHolders, Host, ZfsCache, Zones},
    },
    sources::files::Files,
};

pub(crate) const MEMINFO: &str = "/proc/meminfo";
pub(crate) const MOUNTINFO: &str = "/proc/self/mountinfo";
pub(crate) const ZONEINFO: &str = "/proc/zoneinfo";
pub(crate) const NUMA: &str = "/sys/devices/system/node";

pub(crate) const OWN_STATUS: &str = "/proc/self/status";
pub(crate) const ZFS_STATISTICS: &str = "/proc/spl/kstat/zfs/arcstats";

/// Drivers that hold RAM which no line of `/proc/meminfo` shows.
const OTHER_HOLDERS: [&str; 8] =
    ["nvidia", "nouveau", "xe", "radeon", "virtio_balloon", "vmw_balloon", "hv_balloon", "xen_balloon"];

/// A balloon that is built into the kernel has no module, but its driver's folder lists the device.
const VIRTIO_BALLOONS: &str = "/sys/bus/virtio/drivers/virtio_balloon";

/// The NUMA nodes and `amdgpu.gttsize` are left for discovery to add, since few machines need them.
pub(crate) fn read(files: &Files, kfd_ram: Option<u64>, page_size: u64) -> Host {
    let packaged_limit = read_parameter(files, "amdttm", "pages_limit");
    let packaged = !matches!(packaged_limit, Err(Fault::Missing | Fault::NotRecorded));
    let pages_limit = if packaged { packaged_limit } else { read_parameter(files, "ttm", "pages_limit") };
    let no_system_limit = files.word("/sys/module/amdgpu/parameters/no_system_mem_limit");
    // The kernel takes long to write the list of mounts, so each use of it comes after a quicker test.
    let mounts = LazyCell::new(|| files.text(MOUNTINFO).unwrap_or_default());
    Host {
        meminfo_total: read_line(files, MEMINFO, "MemTotal"),
        meminfo_is_fuse: !files.is_procs_own(MEMINFO) && mounts.lines().any(covers_meminfo),
        numa_nodes: Vec::new(),
        kfd_ram,
        ttm_limit: pages_limit.ok().map(|pages| pages.saturating_mul(page_size)).filter(|&limit| limit > 0),
        page_size,
        packaged,
        no_system_limit: no_system_limit.as_deref() == Some("Y"),
        sets_gtt_size: false,
        // Root sees every process all the same.
        hides_processes: !files.exists("/proc/1") && mounts.lines().any(hides_processes),
    }
}

fn read_parameter(files: &Files, module: &str, name: &str) -> Fact<u64> {
    files.read_word(format_args!("/sys/module/{module}/parameters/{name}"), parse::decimal)
}

/// It allocates nothing, since a poll may be the first to need it.
pub(crate) fn read_hidden_holders(files: &Files, packaged: bool, page_size: u64) -> HiddenHolders {
    let has_module = |name: &str| files.exists(format_args!("/sys/module/{name}"));
    let pool_pages = read_parameter(files, if packaged { "amdttm" } else { "ttm" }, "page_pool_size");
    let mut has_balloon = false;
    let _ = files.each_number(format_args!("{VIRTIO_BALLOONS}"), "virtio", |_| {
        has_balloon = true;
        Ok(())
    });
    HiddenHolders {
        ttm_pool_limit: pool_pages.ok().map(|pages| pages.saturating_mul(page_size)),
        has_zfs: has_module("zfs") || files.exists("/proc/spl") || read_zfs(files).is_ok(),
        has_zram: has_module("zram"),
        has_others: OTHER_HOLDERS.into_iter().any(has_module)
            || has_balloon
            || amdgpu::has_other_vendors_gpu(files),
    }
}

/// One line of a meminfo file.
pub(crate) fn read_line(files: &Files, path: &str, key: &str) -> Fact<u64> {
    files.read(format_args!("{path}"), |text| meminfo::line(text, key))
}

/// Each NUMA node's number and size. One unreadable node would make their sum wrong, so it is all or none.
pub(crate) fn read_numa_nodes(files: &Files) -> Vec<(u32, u64)> {
    let sized = |node| Ok((node, read_line(files, &node_path(node), "MemTotal")?));
    files.numbered(NUMA, "node").and_then(|nodes| nodes.into_iter().map(sized).collect()).unwrap_or_default()
}

pub(crate) fn node_path(node: u32) -> String {
    format!("{NUMA}/node{node}/meminfo")
}

/// Whether a `mountinfo` line puts a FUSE file, such as LXC's, over `/proc/meminfo`.
pub(crate) fn covers_meminfo(line: &str) -> bool {
    line.split(' ').nth(4) == Some(MEMINFO) && line.contains(" - fuse")
}

/// Whether a `mountinfo` line mounts `/proc` so that it leaves out other users' processes.
pub(crate) fn hides_processes(line: &str) -> bool {
    let hides =
        |option: &str| option.strip_prefix("hidepid=").is_some_and(|mode| !["0", "off"].contains(&mode));
    line.split(' ').nth(4) == Some("/proc") && line.split([' ', ',']).any(hides)
}

/// The reserve is summed as the kernel does for `MemAvailable` (`calculate_totalreserve_pages`).
pub(crate) fn read_zones(files: &Files, page_size: u64) -> Fact<Zones> {
    let bytes = |pages: &str| parse::number(pages)?.checked_mul(page_size).ok_or(Fault::Implausible);
    let (mut sum, mut high, mut managed) = (Zones::default(), 0u64, 0);
    files.each_line(format_args!("{ZONEINFO}"), |line| {
        let Some((key, value)) = line.trim_ascii_start().split_once(' ') else { return Ok(()) };
        let (total, amount) = match key {
            "low" => (&mut sum.low, bytes(value)?),
            "cma" => (&mut sum.cma, bytes(value)?),
            "nr_zspages" => (&mut sum.compressed, bytes(value)?),
            "high" => return bytes(value).map(|value| high = value),
            "managed" => {
                managed = bytes(value)?;
                (&mut sum.managed, managed)
            }
            // It follows the zone's `high` and `managed`.
            "protection:" => {
                let protection = value.split(['(', ',', ')']).filter_map(|pages| bytes(pages).ok()).max();
                (&mut sum.reserve, protection.ok_or(Fault::Malformed)?.saturating_add(high).min(managed))
            }
            _ => return Ok(()),
        };
        *total = total.saturating_add(amount);
        Ok(())
    })?;
    if sum.managed == 0 { Err(Fault::Malformed) } else { Ok(sum) }
}

/// Reads lines such as `size  4  1024`, whose middle field is a type.
pub(crate) fn read_zfs(files: &Files) -> Fact<ZfsCache> {
    let (mut size, mut minimum) = (Err(Fault::Malformed), Err(Fault::Malformed));
    files.each_line(format_args!("{ZFS_STATISTICS}"), |line| {
        let mut fields = line.split_ascii_whitespace();
        match (fields.next(), fields.nth(1)) {
            (Some("size"), Some(value)) => size = parse::number(value),
            (Some("c_min"), Some(value)) => minimum = parse::number(value),
            _ => {}
        }
        Ok(())
    })?;
    Ok(ZfsCache { size: size?, minimum: minimum? })
}
