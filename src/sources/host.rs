//! The host's RAM, and the module parameters that bound GTT.

use super::{
    files::{CHUNK, Files, Gauge},
    os,
    parse::{self, MeminfoField},
};
use crate::facts::{
    Fact, Fault,
    amdgpu::{Host, HostSample, NodeMemory, Watermarks},
};

pub(crate) const MEMINFO: &str = "/proc/meminfo";
pub(crate) const MOUNTINFO: &str = "/proc/self/mountinfo";
pub(crate) const ZONEINFO: &str = "/proc/zoneinfo";
pub(crate) const NUMA: &str = "/sys/devices/system/node";

fn total(files: &Files, path: &str) -> Fact<u64> {
    parse::meminfo(&files.text(path)?, "MemTotal:")
}

/// The size of RAM alone, which is all that a discrete card needs.
pub(crate) fn read_size(files: &Files, kfd_ram: Option<u64>, page_size: u64) -> Host {
    Host {
        meminfo_total: if kfd_ram.is_some() { Err(Fault::NotRead) } else { total(files, MEMINFO) },
        kfd_ram,
        page_size,
        numa_nodes: Vec::new(),
        ttm_limit: None,
        packaged: false,
        no_system_limit: false,
    }
}

/// Adds what matters where the host's RAM is spent, and keeps `/proc/meminfo` open.
pub(crate) fn read_rest(files: &Files, host: &Host) -> (Host, HostGauge) {
    let file = files.gauge(MEMINFO);
    let (meminfo_total, [_, available, gpu_reclaim]) =
        locate(&file, ["MemTotal:", "MemAvailable:", "GPUReclaim:"]);
    let packaged_limit = files.number("/sys/module/amdttm/parameters/pages_limit");
    let packaged = packaged_limit != Err(Fault::Missing);
    let pages =
        if packaged { packaged_limit } else { files.number("/sys/module/ttm/parameters/pages_limit") };
    let host = Host {
        meminfo_total,
        numa_nodes: Vec::new(),
        ttm_limit: pages.ok().filter(|&pages| pages > 0).map(|pages| pages.saturating_mul(host.page_size)),
        packaged,
        ..*host
    };
    (host, HostGauge::Meminfo { file, available, gpu_reclaim: gpu_reclaim.if_present() })
}

pub(crate) fn system_limit_is_waived(files: &Files) -> bool {
    files.word("/sys/module/amdgpu/parameters/no_system_mem_limit").as_deref() == Some("Y")
}

/// Each NUMA node's number and size. One unreadable node would make their sum wrong, so it is all or none.
pub(crate) fn read_numa_nodes(files: &Files) -> Vec<(u32, u64)> {
    let numbers = files.numbered(NUMA, "node").unwrap_or_default();
    numbers
        .into_iter()
        .map(|node| Ok((node, total(files, &node_path(node))?)))
        .collect::<Fact<_>>()
        .unwrap_or_default()
}

fn node_path(node: u32) -> String {
    format!("{NUMA}/node{node}/meminfo")
}

/// Whether a `mountinfo` line puts a FUSE file, such as LXC's, over `/proc/meminfo`.
pub(crate) fn covers_meminfo(line: &str) -> bool {
    line.split(' ').nth(4) == Some(MEMINFO) && line.contains(" - fuse")
}

pub(crate) fn meminfo_is_fuse(files: &Files, meminfo: &HostGauge) -> bool {
    // The mount table is slow to read, so the file itself is asked first, unless it is a copy.
    let is_plain = files.is_native()
        && matches!(meminfo, HostGauge::Meminfo { file: Gauge::Open(file), .. } if !os::may_be_fuse(file));
    !is_plain && files.text(MOUNTINFO).is_ok_and(|text| text.lines().any(covers_meminfo))
}

pub(crate) fn read_swap_free(files: &Files) -> Fact<u64> {
    parse::meminfo(&files.text(MEMINFO)?, "SwapFree:")
}

/// Sums the zones as the kernel does for `MemAvailable` (`calculate_totalreserve_pages`).
pub(crate) fn read_watermarks(files: &Files, page_size: u64) -> Option<Watermarks> {
    let text = files.text(ZONEINFO).ok()?;
    let mut sum = Watermarks::default();
    for zone in text.split(", zone").skip(1) {
        let line = |key: &str| zone.lines().find_map(|line| line.trim_start().strip_prefix(key));
        let bytes = |pages: &str| Some(pages.trim().parse::<u64>().ok()?.saturating_mul(page_size));
        let managed = bytes(line("managed ")?)?;
        let protection = line("protection: (")?.split([',', ')']).filter_map(bytes).max()?;
        sum.managed = sum.managed.saturating_add(managed);
        sum.low = sum.low.saturating_add(bytes(line("low ")?)?);
        sum.reserve =
            sum.reserve.saturating_add(protection.saturating_add(bytes(line("high ")?)?).min(managed));
    }
    Some(sum)
}

/// The first key's value, and where each key stands.
#[inline(never)] // Its buffer would add a page to the stack under its caller's other reads.
fn locate<const N: usize>(file: &Gauge, keys: [&'static str; N]) -> (Fact<u64>, [MeminfoField; N]) {
    let all = |text: &[u8]| keys.map(|key| MeminfoField::locate(text, key));
    let read = |text: &[u8]| {
        let fields = all(text);
        Ok((fields.first().map_or(Err(Fault::NotRead), |field| field.read(text)), fields))
    };
    file.read::<CHUNK, _>(read).unwrap_or_else(|fault| (Err(fault), all(b"")))
}

#[derive(Debug)]
pub(crate) enum HostGauge {
    Meminfo { file: Gauge, available: MeminfoField, gpu_reclaim: Option<MeminfoField> },
    Nodes(Vec<NodeGauge>),
    Unavailable(Fault),
}

impl HostGauge {
    pub fn nodes(files: &Files, host: &Host) -> Self {
        if host.numa_nodes.is_empty() {
            return Self::Unavailable(Fault::Missing);
        }
        Self::Nodes(host.numa_nodes.iter().map(|&(node, _)| NodeGauge::open(files, node)).collect())
    }

    #[inline]
    pub fn read(&self) -> Fact<HostSample> {
        match self {
            Self::Meminfo { file, available, gpu_reclaim } => file.read::<CHUNK, _>(|text| {
                let pooled = gpu_reclaim.and_then(|field| field.read(text).ok()).unwrap_or(0);
                Ok(HostSample::Available(available.read(text)?.saturating_add(pooled)))
            }),
            Self::Nodes(nodes) => nodes
                .iter()
                .try_fold(NodeMemory::default(), |sum, node| node.add_to(sum))
                .map(HostSample::Nodes),
            Self::Unavailable(fault) => Err(*fault),
        }
    }
}

#[derive(Debug)]
pub(crate) struct NodeGauge {
    file: Gauge,
    free: MeminfoField,
    /// `GPUReclaim`, the two page-cache lists, then reclaimable kernel memory.
    optional: [Option<MeminfoField>; 4],
}

impl NodeGauge {
    pub fn open(files: &Files, node: u32) -> Self {
        let file = files.gauge(&node_path(node));
        let keys =
            ["MemFree:", "GPUReclaim:", "Active(file):", "Inactive(file):", "KReclaimable:", "SReclaimable:"];
        let (_, [free, pooled, active, inactive, kernel, slab]) = locate(&file, keys);
        let reclaimable = kernel.if_present().unwrap_or(slab);
        Self { file, free, optional: [pooled, active, inactive, reclaimable].map(MeminfoField::if_present) }
    }

    pub fn read(&self) -> Fact<NodeMemory> {
        self.add_to(NodeMemory::default())
    }

    fn add_to(&self, sum: NodeMemory) -> Fact<NodeMemory> {
        self.file.read::<CHUNK, _>(|text| {
            let [pooled, active, inactive, reclaimable] =
                self.optional.map(|field| field.and_then(|field| field.read(text).ok()).unwrap_or(0));
            Ok(NodeMemory {
                free: sum.free.saturating_add(self.free.read(text)?).saturating_add(pooled),
                page_cache: sum.page_cache.saturating_add(active).saturating_add(inactive),
                reclaimable: sum.reclaimable.saturating_add(reclaimable),
            })
        })
    }
}
