//! Polls the host's RAM on Linux, seen through any container.

use super::recent::{ReadOnce, Recent};
use crate::{
    facts::{
        Fact, Fault,
        amdgpu::Card,
        host::{CgroupMemory, HiddenHolders, Host, HostRam, Meminfo, RamDetails, RamParts, Zones},
    },
    rules::{self, ram::RamRule},
    sources::{
        files::{Files, PolledFile},
        linux::{cgroup, host, meminfo, parse},
    },
};

#[derive(Debug)]
pub(crate) struct HostPoller {
    files: Files,
    rule: RamRule,
    ram: Fact<u64>,
    page_size: u64,
    packaged: bool,
    /// `None` where it is a container's.
    meminfo: Option<PolledFile>,
    nodes: Vec<(u32, PolledFile)>,
    /// Each card's folder, and its `mem_info_gtt_used`.
    gtt_counters: Vec<(String, PolledFile)>,
    zones: ReadOnce<Fact<Zones>>,
    holders: ReadOnce<HiddenHolders>,
    cgroup: Recent<Option<CgroupMemory>>,
}

impl HostPoller {
    pub fn new(files: &Files, host: &Host, cards: &[Card]) -> Self {
        let node = |&(node, _): &(u32, u64)| (node, PolledFile::new(files, host::node_path(node)));
        let counter = |card: &Card| {
            (card.dir.clone(), PolledFile::new(files, format!("{}/mem_info_gtt_used", card.dir)))
        };
        Self {
            files: files.clone(),
            rule: RamRule::new(host),
            ram: rules::host::ram(host),
            page_size: host.page_size,
            packaged: host.packaged,
            meminfo: (!rules::host::is_in_container(host))
                .then(|| PolledFile::new(files, host::MEMINFO.to_owned())),
            nodes: host.numa_nodes.iter().map(node).collect(),
            gtt_counters: cards.iter().map(counter).collect(),
            zones: ReadOnce::new(),
            holders: ReadOnce::new(),
            cgroup: Recent::default(),
        }
    }

    /// The other files are read only if meminfo alone does not show that `needed` bytes are free.
    #[inline(never)]
    pub fn ram_parts(&self, needed: u64) -> Fact<RamParts> {
        let meminfo = self.meminfo()?;
        let details = RamDetails::of_zones_alone(self.zones(&meminfo)?);
        let at_least = self.rule.parts(&meminfo, &details)?;
        if at_least.free_for_gtt() >= needed { Ok(at_least) } else { self.all_ram_parts(meminfo, details) }
    }

    fn all_ram_parts(&self, meminfo: Meminfo, mut details: RamDetails) -> Fact<RamParts> {
        let holders = self
            .holders
            .get(&self.files, |files| host::read_hidden_holders(files, self.packaged, self.page_size))?;
        details.holders = holders;
        if self.rule.wants_own_mapped(&meminfo) {
            details.own_mapped = host::read_line(&self.files, host::OWN_STATUS, "RssFile");
        }
        if holders.has_zfs {
            details.zfs = host::read_zfs(&self.files);
        }
        if !self.rule.wants_ttm_pool(&meminfo, &holders, 0) {
            return self.rule.parts(&meminfo, &details);
        }
        // A buffer made or freed between the two reads would look like pooled pages, so GTT is read on both sides of
        // meminfo, and the larger counts.
        let before = self.gtt_used(None);
        if !before.is_ok_and(|gtt_used| self.rule.wants_ttm_pool(&meminfo, &holders, gtt_used)) {
            return self.rule.parts(&meminfo, &details);
        }
        details.compressed = host::read_zones(&self.files, self.page_size).map(|zones| zones.compressed);
        let meminfo = self.meminfo()?;
        details.gtt_used = before.and_then(|before| Ok(before.max(self.gtt_used(None)?)));
        self.rule.parts(&meminfo, &details)
    }

    #[inline(always)]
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
        self.zones.get(&self.files, |files| host::read_zones(files, self.page_size))
    }

    pub fn node_available(&self, node: u32) -> Fact<u64> {
        let (_, file) = self.nodes.iter().find(|(number, _)| *number == node).ok_or(Fault::Missing)?;
        let meminfo = file.read(meminfo::of_node)?;
        Ok(self.rule.of_node(&meminfo, self.zones(&meminfo)?))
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

    /// For a finding only, since the memory cgroup bears on none of `hipMalloc`'s figures.
    pub fn recent_cgroup(&self) -> Option<CgroupMemory> {
        self.cgroup.get((), || cgroup::read_memory(&self.files))
    }

    pub fn ram(&self) -> HostRam {
        HostRam {
            total: self.ram,
            available: self.ram_parts(u64::MAX).map(|ram| ram.free_for_programs()),
            cgroup: cgroup::read_memory(&self.files),
        }
    }
}
