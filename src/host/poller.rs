//! Polls the host's RAM on Linux, seen through any container.

use std::time::Duration;

use super::{
    cgroup,
    facts::{Host, HostRam, LargestMapping, Meminfo, RamDetails, RamParts, Visibility, Zones},
    fragments::read_fragments,
    hidden::{read_hidden_holders, read_zfs},
    meminfo,
    page_cache::{mapped_by_others, small_files},
    ram::{of_node, ram_parts, usual_watermarks, wants_fragments},
    ram_rule::RamRule,
    ram_size::{host_total, meminfo_is_replaced},
    read::{MEMINFO, OWN_STATUS, node_path, read_line},
    resident::read_largest_mapping,
    swap::read_swap_room,
    ttm_pool::wants_estimate,
    zones::read_zones,
};
use crate::{
    fact::{Fact, Fault},
    files::{Files, PolledFile, parse, recent::Recent},
    size::MIB,
};

/// Walking `/proc` takes milliseconds, and counting free blocks locks the page allocator.
const SLOW_CHECK: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct HostPoller {
    pub files: Files,
    pub page_size: u64,
    pub visibility: Visibility,
    pub rule: RamRule,
    ram: Fact<u64>,
    ttm_module: &'static str,
    /// `None` where the NUMA nodes stand in for it.
    meminfo: Option<PolledFile>,
    nodes: Vec<(u32, PolledFile)>,
    /// Each card's folder, and its `mem_info_gtt_used`.
    gtt_counters: Vec<(String, PolledFile)>,
    /// The kernel takes long to write them, and what is used of them is set at boot.
    zones: Recent<Zones>,
    /// By how much is mapped in all.
    largest_mapping: Recent<LargestMapping, u64>,
    /// By how much is free in all.
    fragments: Recent<u64, u64>,
}

impl HostPoller {
    /// `cards` are the sysfs folders of the GPUs, whose GTT is host RAM.
    pub fn new<'a>(files: &Files, host: &Host, cards: impl Iterator<Item = &'a str>, rule: RamRule) -> Self {
        let node = |&(node, _): &(u32, u64)| (node, PolledFile::new(files, node_path(node)));
        let counter =
            |card: &str| (card.to_owned(), PolledFile::new(files, format!("{card}/mem_info_gtt_used")));
        Self {
            files: files.clone(),
            rule,
            ram: host_total(host),
            page_size: host.page_size,
            visibility: host.visibility,
            ttm_module: host.ttm_module,
            meminfo: (!meminfo_is_replaced(host)).then(|| PolledFile::new(files, MEMINFO.to_owned())),
            nodes: host.numa_nodes.iter().map(node).collect(),
            gtt_counters: cards.map(counter).collect(),
            zones: Recent::for_good(),
            largest_mapping: Recent::up_to(SLOW_CHECK),
            fragments: Recent::up_to(SLOW_CHECK),
        }
    }

    /// The other files are read only if meminfo alone does not show that `needed` bytes are free.
    pub fn ram_parts(&self, needed: u64) -> Fact<RamParts> {
        let meminfo = self.meminfo()?;
        let mut details = RamDetails::of_zones_alone(self.zones(&meminfo)?);
        self.add_fragments(&meminfo, &mut details);
        let at_least = ram_parts(&self.rule, &meminfo, &details)?;
        if at_least.free_for_gtt() >= needed && !self.rule.has_pages_outside_gtt() {
            return Ok(at_least);
        }
        match self.all_ram_parts(meminfo, details) {
            // With no descriptor left for the other files, the lower bound still holds.
            Err(Fault::Exhausted) => Ok(at_least),
            parts => parts,
        }
    }

    fn all_ram_parts(&self, meminfo: Meminfo, mut details: RamDetails) -> Fact<RamParts> {
        let holders = self
            .files
            .unless_exhausted(|| read_hidden_holders(&self.files, self.ttm_module, self.page_size))?;
        details.holders = holders;
        if mapped_by_others(&meminfo, details.own_mapped) > usual_watermarks(self.rule.ram).low {
            details.own_mapped = read_line(&self.files, OWN_STATUS, "RssFile");
        }
        if mapped_by_others(&meminfo, details.own_mapped) > small_files(self.rule.ram) {
            details.largest_mapping = self.largest_mapping(&meminfo);
        }
        if meminfo.has_swap {
            details.swap = read_swap_room(&self.files);
        }
        if holders.has_zfs {
            details.zfs = read_zfs(&self.files);
        }
        if !wants_estimate(&self.rule, &meminfo, &holders, 0) {
            return ram_parts(&self.rule, &meminfo, &details);
        }
        // A buffer made or freed between the two reads would look like pooled pages, so GTT is read on both sides of
        // meminfo, and the larger counts.
        let before = self.gtt_used(None);
        if !before.is_ok_and(|gtt_used| wants_estimate(&self.rule, &meminfo, &holders, gtt_used)) {
            return ram_parts(&self.rule, &meminfo, &details);
        }
        details.compressed = read_zones(&self.files, self.page_size).map(|zones| zones.compressed);
        details.kernel_buffers = cgroup::read_kernel_buffers(&self.files);
        let meminfo = self.meminfo()?;
        details.gtt_used = before.and_then(|before| Ok(before.max(self.gtt_used(None)?)));
        self.add_fragments(&meminfo, &mut details);
        ram_parts(&self.rule, &meminfo, &details)
    }

    fn add_fragments(&self, meminfo: &Meminfo, details: &mut RamDetails) {
        if wants_fragments(&self.rule, meminfo, details) {
            let read = || read_fragments(&self.files, self.page_size);
            details.fragments = self.fragments.get(meminfo.free / (32 * MIB), read);
        }
    }

    fn largest_mapping(&self, meminfo: &Meminfo) -> Fact<LargestMapping> {
        if self.visibility != Visibility::All {
            return Err(Fault::Denied);
        }
        let least = small_files(self.rule.ram);
        let read = || read_largest_mapping(&self.files, self.page_size, least);
        self.largest_mapping.get(meminfo.mapped / (least / 2).max(1), read)
    }

    fn meminfo(&self) -> Fact<Meminfo> {
        if let Some(file) = &self.meminfo {
            return file.read(meminfo::of_host);
        }
        let nodes = self.nodes.iter().map(|(_, file)| file.read(meminfo::of_node));
        nodes.reduce(|a, b| Ok(a?.plus(b?))).unwrap_or(Err(Fault::Missing))
    }

    /// The outer fault is a passing one, and the inner is the file's.
    fn zones(&self, meminfo: &Meminfo) -> Fact<Fact<Zones>> {
        if !RamRule::wants_zones(meminfo) {
            return Ok(Err(Fault::NotRead));
        }
        match self.zones.get((), || read_zones(&self.files, self.page_size)) {
            Err(Fault::Exhausted) => Err(Fault::Exhausted),
            zones => Ok(zones),
        }
    }

    pub fn node_available(&self, node: u32) -> Fact<u64> {
        let (_, file) = self.nodes.iter().find(|(number, _)| *number == node).ok_or(Fault::Missing)?;
        let meminfo = file.read(meminfo::of_node)?;
        Ok(of_node(&self.rule, &meminfo, self.zones(&meminfo)?))
    }

    /// The GTT of all cards, or of all but the one with the folder `except`.
    pub fn gtt_used(&self, except: Option<&str>) -> Fact<u64> {
        let mut sum = 0u64;
        for (_, file) in self.gtt_counters.iter().filter(|(folder, _)| Some(folder.as_str()) != except) {
            match file.read_word(parse::decimal) {
                Err(Fault::Gone | Fault::Missing) if except.is_some() => {}
                used => sum = sum.saturating_add(used?),
            }
        }
        Ok(sum)
    }

    pub fn ram(&self) -> HostRam {
        HostRam {
            total: self.ram,
            available: self.ram_parts(u64::MAX).map(|ram| ram.free_for_programs()),
            cgroup: cgroup::read_memory(&self.files),
            commit: None,
        }
    }
}
