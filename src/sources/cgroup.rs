//! This process's memory and device-memory (dmem) cgroups.

use once_cell::race::OnceBox;

use super::{
    files::{Files, Gauge, within},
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

/// The names that one version of the memory controller uses.
#[derive(Debug)]
struct Version {
    controller: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// The counts in `memory.stat` that include descendants.
    page_cache: [&'static str; 2],
}

static VERSIONS: [Version; 2] = [
    Version { controller: "", limit: "max", usage: "current", page_cache: ["active_file", "inactive_file"] },
    Version {
        controller: "memory",
        limit: "limit_in_bytes",
        usage: "usage_in_bytes",
        page_cache: ["total_active_file", "total_inactive_file"],
    },
];

impl Version {
    /// `None` where the cgroup sets no limit.
    fn limit(&self, files: &Files, dir: &str) -> Option<Fact<u64>> {
        match files.text(&format!("{dir}/memory.{}", self.limit)) {
            Err(Fault::Missing) => None,
            Ok(text) if text.trim() == "max" => None,
            text => Some(text.and_then(|text| parse::number(text.as_bytes())))
                .filter(|limit| !limit.is_ok_and(|limit| limit >= UNLIMITED)),
        }
    }

    /// The page cache counts as use, yet gives way.
    fn held(&self, files: &Files, dir: &str) -> Fact<u64> {
        let stat = files.text(&format!("{dir}/memory.stat")).unwrap_or_default();
        let usage = files.number(&format!("{dir}/memory.{}", self.usage))?;
        Ok(parse::properties(&stat, self.page_cache).into_iter().flatten().fold(usage, u64::saturating_sub))
    }
}

/// The memory cgroups above this process that had a limit when they were looked for.
#[derive(Debug)]
pub(crate) struct MemoryCgroups(Vec<(&'static Version, String)>);

impl MemoryCgroups {
    pub fn find(files: &Files) -> Self {
        let membership = files.text(MEMBERSHIP).unwrap_or_default();
        let all = VERSIONS.iter().flat_map(|version| {
            ancestors(&membership, version.controller).into_iter().map(move |dir| (version, dir))
        });
        Self(all.filter(|(version, dir)| version.limit(files, dir).is_some()).collect())
    }

    pub fn limit(&self, files: &Files) -> Option<u64> {
        self.0.iter().filter_map(|(version, dir)| version.limit(files, dir)?.ok()).min()
    }

    pub fn read(&self, files: &Files) -> Option<CgroupMemory> {
        tightest(
            self.0.iter().filter_map(|(version, dir)| {
                Some(level(version.limit(files, dir)?, version.held(files, dir)))
            }),
        )
    }
}

/// This process's limit, read once.
pub(crate) fn own_memory_limit() -> Fact<Option<u64>> {
    static LIMIT: OnceBox<Option<u64>> = OnceBox::new();
    let files = Files::on_disk(None);
    LIMIT
        .get_or_try_init(|| files.unless_exhausted(|| Box::new(MemoryCgroups::find(&files).limit(&files))))
        .copied()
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
        // Where the controller is in use at all, the top of the mount has one of these. A copied tree may not.
        if files.is_native()
            && !["dmem.capacity", "dmem.max"].iter().any(|name| files.exists(&within(MOUNT, name)))
        {
            return Self::default();
        }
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
