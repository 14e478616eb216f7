//! This process's memory and device-memory (dmem) cgroups. A limit on any ancestor binds it too.

use super::facts::CgroupMemory;
use crate::{
    fact::{Fact, Fault},
    files::{Files, parse},
    pci::PciAddress,
};

pub(crate) const MEMBERSHIP: &str = "/proc/self/cgroup";
pub(crate) const MOUNT: &str = "/sys/fs/cgroup";

/// Version 1 writes "no limit" as a number near 2⁶³.
const UNLIMITED: u64 = 1 << 62;

/// The names that one version of the memory controller uses.
struct Version {
    /// Empty in version 2, where all controllers share one tree.
    controller: &'static str,
    limits: &'static [&'static str],
    usage: &'static str,
    /// The counts in `memory.stat` that include descendants.
    page_cache: [&'static str; 2],
}

/// Above `memory.high` a program is not killed, but it is throttled until it hardly runs.
const VERSION_2: Version = Version {
    controller: "",
    limits: &["max", "high"],
    usage: "current",
    page_cache: ["active_file", "inactive_file"],
};

const VERSION_1: Version = Version {
    controller: "memory",
    limits: &["limit_in_bytes"],
    usage: "usage_in_bytes",
    page_cache: ["total_active_file", "total_inactive_file"],
};

/// The memory controller's limit now, and what is left under it. `None` if there is no limit.
pub(crate) fn read_memory(files: &Files) -> Option<CgroupMemory> {
    tightest(files, &[VERSION_2, VERSION_1], |version, dir| {
        let limit = |name| limit_in(files.read(format_args!("{dir}/memory.{name}"), limit_value));
        let limit = version.limits.iter().filter_map(limit).reduce(|a, b| Ok(a?.min(b?)))?;
        Some(level(limit, held(files, version, dir)))
    })
}

/// The lines of `memory.stat` that [`read_kernel_buffers`] needs. The first two are sums, and the rest are their parts
/// that meminfo shows too.
pub(crate) const KERNEL_LINES: [&str; 7] =
    ["kernel", "sock", "slab", "kernel_stack", "pagetables", "percpu", "vmalloc"];

/// The kernel's memory that is charged to cgroups and that meminfo does not show: pipes and sockets above all.
pub(crate) fn read_kernel_buffers(files: &Files) -> Fact<u64> {
    files.read(format_args!("{MOUNT}/memory.stat"), |text| {
        let [kernel, sockets, shown @ ..] = parse::properties(text, KERNEL_LINES);
        Ok(shown.into_iter().flatten().fold(kernel?, u64::saturating_sub).saturating_add(sockets?))
    })
}

/// The dmem controller's limit on one card's VRAM now, and what is left under it.
pub(crate) fn read_dmem(files: &Files, card: PciAddress) -> Option<CgroupMemory> {
    tightest(files, &[VERSION_2], |_, dir| {
        let read = |name: &str| {
            files.read(format_args!("{dir}/dmem.{name}"), |text| {
                region(text, card).map_or(Ok(None), limit_value)
            })
        };
        let limit = limit_in(read("max"))?;
        Some(level(limit, read("current").and_then(|held| held.ok_or(Fault::Malformed))))
    })
}

/// Reads `drm/0000:03:00.0/vram 1024`.
fn region(text: &str, card: PciAddress) -> Option<&str> {
    text.lines().find_map(|line| {
        let (address, value) = line.strip_prefix("drm/")?.split_once("/vram ")?;
        (address.parse() == Ok(card)).then_some(value)
    })
}

fn limit_value(text: &str) -> Fact<Option<u64>> {
    if text.trim() == "max" {
        return Ok(None);
    }
    Ok(Some(parse::number(text)?).filter(|&limit| limit < UNLIMITED))
}

/// A cgroup without the controller has no file, and one that is being removed gives `ENODEV`.
fn limit_in(file: Fact<Option<u64>>) -> Option<Fact<u64>> {
    match file {
        Err(Fault::Missing | Fault::Gone | Fault::NotRecorded) => None,
        file => file.transpose(),
    }
}

/// The page cache counts as use, yet gives way.
fn held(files: &Files, version: &Version, dir: CgroupPath<'_>) -> Fact<u64> {
    let usage = files.read_word(format_args!("{dir}/memory.{}", version.usage), parse::decimal)?;
    let stat =
        files.read(format_args!("{dir}/memory.stat"), |text| Ok(parse::properties(text, version.page_cache)));
    Ok(stat.into_iter().flatten().flatten().fold(usage, u64::saturating_sub))
}

fn level(limit: Fact<u64>, held: Fact<u64>) -> CgroupMemory {
    CgroupMemory { limit: limit.ok(), free: limit.and_then(|limit| Ok(limit.saturating_sub(held?))) }
}

/// A cgroup's folder.
#[derive(Clone, Copy)]
pub(crate) struct CgroupPath<'a> {
    controller: &'a str,
    path: &'a str,
}

impl std::fmt::Display for CgroupPath<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let separator = if self.controller.is_empty() { "" } else { "/" };
        write!(f, "{MOUNT}{separator}{}{}", self.controller, self.path)
    }
}

/// A process's cgroup in one controller's tree, by lines such as `4:cpu,memory:/a/b`. The unified tree has no name.
pub(crate) fn path_in<'a>(membership: &'a str, controller: &str) -> Option<&'a str> {
    membership.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        controllers.split(',').any(|name| name == controller).then_some(path)
    })
}

/// The folders of this process's cgroup and its ancestors.
pub(crate) fn ancestors<'a>(
    membership: &'a str,
    controller: &'a str,
) -> impl Iterator<Item = CgroupPath<'a>> {
    let path = path_in(membership, controller);
    // `..` leads out of this cgroup namespace, where nothing is mounted.
    let path = path.filter(|path| !path.split('/').any(|name| name == "..")).unwrap_or_default();
    let parent = |path: &&'a str| Some(path.rsplit_once('/')?.0);
    let paths = std::iter::successors(Some(path.trim_end_matches('/')), parent);
    paths.take(64).map(move |path| CgroupPath { controller, path })
}

fn tightest(
    files: &Files,
    versions: &[Version],
    read_level: impl Fn(&Version, CgroupPath<'_>) -> Option<CgroupMemory>,
) -> Option<CgroupMemory> {
    let along = |membership: &str| {
        let folders =
            versions.iter().flat_map(|v| ancestors(membership, v.controller).map(move |dir| (v, dir)));
        folders.filter_map(|(version, dir)| read_level(version, dir)).reduce(|a, b| CgroupMemory {
            limit: a.limit.into_iter().chain(b.limit).min(),
            free: a.free.and_then(|free| Ok(free.min(b.free?))),
        })
    };
    // Without the list, the top of the mount is still a container's own cgroup.
    files.read(format_args!("{MEMBERSHIP}"), |text| Ok(along(text))).unwrap_or_else(|_| along(""))
}

/// The VRAM of one card that cgroups keep from being evicted (`dmem_cgroup_state_evict_valuable`). A group's protection
/// is a share of its parent's, so the groups at the top bound it all.
pub(crate) fn read_dmem_protected(files: &Files, card: PciAddress) -> u64 {
    let mut protected = 0u64;
    if files.exists(format_args!("{MOUNT}/dmem.capacity")) {
        let _ = files.each_entry(format_args!("{MOUNT}"), |group| {
            let read = |name: &str| {
                let value = |text: &str| limit_value(region(text, card).ok_or(Fault::Missing)?);
                files
                    .read(format_args!("{MOUNT}/{group}/dmem.{name}"), value)
                    .map(|bytes| bytes.unwrap_or(u64::MAX))
            };
            if let Ok(least @ 1..) = read("min") {
                protected = protected.saturating_add(least.min(read("current").unwrap_or(least)));
            }
            Ok(())
        });
    }
    protected
}
