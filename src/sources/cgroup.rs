//! This process's memory and device-memory (dmem) cgroups.

use super::{
    files::{Files, Gauge},
    parse,
};
use crate::{
    PciAddress,
    facts::{CgroupMemory, Fact, Fault},
};

pub(crate) const MEMBERSHIP: &str = "/proc/self/cgroup";
pub(crate) const MOUNT: &str = "/sys/fs/cgroup";

/// Version 1 writes "no limit" as a number near 2⁶³.
const UNLIMITED: u64 = 1 << 62;

/// A cgroup's folder and those of its ancestors. An empty `controller` is version 2.
fn ancestors(membership: &str, controller: &str) -> Vec<String> {
    let path = membership.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        controllers.split(',').any(|name| name == controller).then_some(path)
    });
    let mut dir = if controller.is_empty() { MOUNT.to_owned() } else { format!("{MOUNT}/{controller}") };
    let mut dirs = vec![dir.clone()];
    // `..` leads out of this cgroup namespace, where nothing is mounted.
    for name in path
        .unwrap_or_default()
        .split('/')
        .filter(|name| !name.is_empty())
        .take_while(|&name| name != "..")
        .take(64)
    {
        dir = format!("{dir}/{name}");
        dirs.push(dir.clone());
    }
    dirs
}

fn tightest(levels: impl Iterator<Item = CgroupMemory>) -> Option<CgroupMemory> {
    levels.reduce(|a, b| CgroupMemory {
        limit: a.limit.min(b.limit),
        room: a.room.and_then(|room| Ok(room.min(b.room?))),
    })
}

/// `None` where no memory cgroup sets a limit.
pub(crate) fn read_memory(files: &Files) -> Option<CgroupMemory> {
    let membership = files.text(MEMBERSHIP).unwrap_or_default();
    let versions = [("", "max", "current", ""), ("memory", "limit_in_bytes", "usage_in_bytes", "total_")];
    tightest(versions.into_iter().flat_map(|(controller, limit, usage, scope)| {
        ancestors(&membership, controller).into_iter().filter_map(move |dir| {
            let limit = match files.text(&format!("{dir}/memory.{limit}")) {
                Err(Fault::Missing) => return None,
                Ok(text) if text.trim() == "max" => return None,
                text => text.and_then(|text| parse::number(text.as_bytes())),
            };
            if limit.is_ok_and(|limit| limit >= UNLIMITED) {
                return None;
            }
            // The page cache counts as use, yet gives way.
            let stat = files.text(&format!("{dir}/memory.stat")).unwrap_or_default();
            let cached = |list: &str| parse::property(&stat, &format!("{scope}{list}_file")).unwrap_or(0);
            let held = files.number(&format!("{dir}/memory.{usage}"));
            let held =
                held.map(|held| held.saturating_sub(cached("active")).saturating_sub(cached("inactive")));
            Some(level(limit, held))
        })
    }))
}

fn level(limit: Fact<u64>, held: Fact<u64>) -> CgroupMemory {
    CgroupMemory {
        limit: limit.unwrap_or(u64::MAX),
        room: limit.and_then(|limit| Ok(limit.saturating_sub(held?))),
    }
}

/// The dmem files of those ancestors that limited one card's VRAM when it was opened.
#[derive(Debug, Default)]
pub(crate) struct DmemGauge {
    region: String,
    levels: Vec<[Gauge; 2]>,
}

impl DmemGauge {
    pub fn open(files: &Files, card: PciAddress) -> Self {
        let region = format!("drm/{card}/vram ");
        let open = |dir: String| {
            let max = files.gauge(&format!("{dir}/dmem.max"));
            let limits = !matches!(region_value(&max, &region), Ok(None) | Err(Fault::Missing));
            limits.then(|| [max, files.gauge(&format!("{dir}/dmem.current"))])
        };
        let membership = files.text(MEMBERSHIP).unwrap_or_default();
        Self { levels: ancestors(&membership, "").into_iter().filter_map(open).collect(), region }
    }

    #[inline]
    pub fn read(&self) -> Option<CgroupMemory> {
        if self.levels.is_empty() { None } else { self.read_levels() }
    }

    fn read_levels(&self) -> Option<CgroupMemory> {
        tightest(self.levels.iter().filter_map(|[max, current]| {
            let limit = region_value(max, &self.region).transpose()?;
            Some(level(
                limit,
                region_value(current, &self.region).and_then(|held| held.ok_or(Fault::Malformed)),
            ))
        }))
    }
}

/// `None` if the region is not listed, or has no limit.
fn region_value(file: &Gauge, region: &str) -> Fact<Option<u64>> {
    let value = file.read::<4096, _>(|text| {
        let value = text.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(region.as_bytes()));
        value.filter(|value| value.trim_ascii() != b"max").map(parse::number).transpose()
    });
    // A removed cgroup gives ENODEV too, but the GPU is still there.
    value.map_err(|fault| if fault == Fault::Gone { Fault::Missing } else { fault })
}
