//! What it means for the figures when an input cannot be read.

use std::fmt;

use super::{pool::Pool, reading::Reading};
use crate::{
    facts::Fault,
    types::{Finding, PciAddress, codes},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Input {
    VramTotal,
    GttTotal,
    Bank,
    Ram,
    VramUsed,
    GttUsed,
    HostAvailable,
    NumaNodes,
    KfdUse,
    Dmem,
    MemoryCgroup,
    OtherCards,
    Zones,
    Power,
}

/// An input that the figures had to do without.
#[derive(Debug, Clone, Copy)]
pub(crate) struct MissingInput {
    input: Input,
    pci: Option<PciAddress>,
    pub fault: Fault,
}

impl fmt::Display for MissingInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, of_device) = match self.input {
            Input::VramTotal => ("mem_info_vram_total", true),
            Input::GttTotal => ("mem_info_gtt_total", true),
            Input::VramUsed => ("mem_info_vram_used", true),
            Input::GttUsed => ("mem_info_gtt_used", true),
            Input::Bank => ("KFD's properties and mem_banks/0/properties", true),
            Input::Ram => ("MemTotal in /proc/meminfo", false),
            Input::HostAvailable => ("MemAvailable in /proc/meminfo", false),
            Input::NumaNodes => ("/sys/devices/system/node/node*/meminfo", false),
            Input::KfdUse => ("/sys/class/kfd/kfd/proc/*/vram_*", false),
            Input::MemoryCgroup => ("the memory cgroup's limit and use", false),
            Input::OtherCards => ("another card's mem_info_gtt_used", false),
            Input::Zones => ("the size of the CMA blocks in /proc/zoneinfo", false),
            Input::Power => ("power/runtime_status", true),
            Input::Dmem => ("the cgroup's dmem.max and dmem.current", false),
        };
        f.write_str(name)?;
        self.pci.iter().filter(|_| of_device).try_for_each(|pci| write!(f, " of {pci}"))
    }
}

impl MissingInput {
    pub fn finding(&self, consequence: &str) -> Finding {
        Finding::warning(
            codes::INPUT_UNREADABLE,
            format!("Cannot read {self} ({}), so {consequence}.", self.fault),
        )
    }
}

impl Reading {
    /// As a rule the pool's counter covers all that KFD's accounting does. Not where the counter is a whole card's,
    /// where the pool is in doubt, or where KFD's limit on RAM comes before GTT's.
    fn free_needs_kfd_use(&self) -> bool {
        match self.profile.pool {
            Pool::Vram => false,
            Pool::Partition | Pool::Unified | Pool::Either => true,
            Pool::Gtt => self.profile.machine.kfd_ram < self.profile.gtt_limit,
        }
    }

    fn missing(&self, input: Input, matters: bool, fault: Option<Fault>) -> Option<MissingInput> {
        let fault = fault.filter(|&fault| matters && fault != Fault::NotRead)?;
        Some(MissingInput { input, pci: self.profile.pci, fault })
    }

    fn ram_input(&self) -> Input {
        if self.profile.in_container { Input::NumaNodes } else { Input::HostAvailable }
    }

    /// The first input whose lack may leave `free` too high.
    pub fn missing_for_free(&self) -> Option<MissingInput> {
        let mut first = None;
        self.each_missing_for_free(|input| first = first.or(Some(input)));
        first
    }

    fn each_missing_for_free(&self, mut visit: impl FnMut(MissingInput)) {
        let mut check = |input, matters, fault| {
            if let Some(missing) = self.missing(input, matters, fault) {
                visit(missing);
            }
        };
        let Self { profile, sample, .. } = self;
        let by_hips_rule = self.follows_hips_rule();
        let in_process = self.allocator.takes_process_memory();
        let on_host = self.takes_ram();
        let lacks_kfd_use =
            by_hips_rule && (profile.peer_group.is_some() || self.runtime_available().is_none());
        let (in_vram, in_gtt) = match by_hips_rule {
            true => (
                matches!(profile.pool, Pool::Vram | Pool::Either),
                matches!(profile.pool, Pool::Gtt | Pool::Either),
            ),
            false => (!in_process, !in_process && on_host),
        };
        check(Input::VramUsed, in_vram, self.vram_used().err());
        check(Input::GttUsed, in_gtt, self.gtt_used().err());
        check(Input::KfdUse, lacks_kfd_use && self.free_needs_kfd_use(), sample.kfd_use.err());
        check(self.ram_input(), on_host, sample.ram.err());
        check(Input::OtherCards, on_host && !in_process, self.other_cards_gtt().err());
        check(Input::NumaNodes, by_hips_rule, sample.local_node.err());
        let is_in_vram = !(in_process || by_hips_rule && on_host);
        check(Input::Dmem, is_in_vram, sample.dmem.and_then(|dmem| dmem.free.err()));
        check(Input::GttTotal, in_gtt, profile.gtt.err());
        check(Input::Ram, in_process, profile.machine.ram.err());
        check(Input::KfdUse, in_process && profile.in_kfd, sample.kfd_ram_use.err());
        check(Input::MemoryCgroup, in_process, sample.memory_cgroup.and_then(|cgroup| cgroup.free.err()));
    }

    /// Every missing input, with the way that the figures may err.
    pub(super) fn missing_input_findings(&self) -> Vec<Finding> {
        let Self { profile, sample, .. } = self;
        let (pool, on_host, for_hip) = (profile.pool, self.takes_ram(), self.follows_hips_rule());
        let pool_bounds = self.pool_bounds();
        let could_evict =
            for_hip && !on_host && pool_bounds.obtainable - pool_bounds.free > self.noteworthy();
        let others = [
            (
                self.missing(
                    Input::VramTotal,
                    !matches!(pool, Pool::Partition | Pool::Unified),
                    profile.vram.err(),
                ),
                "KFD's bank stands in and total may be too low",
            ),
            (
                self.missing(Input::Bank, for_hip, profile.bank.err()),
                "VRAM's size stands in and the figures may be too low, or too high on a partitioned card",
            ),
            (
                self.missing(Input::Ram, for_hip && on_host, profile.machine.ram.err()),
                "usable may be too high",
            ),
            (
                self.missing(
                    Input::VramUsed,
                    pool == Pool::Partition && profile.vram.is_ok(),
                    self.vram_used().err(),
                ),
                "graphics use is unseen and free may be too high",
            ),
            (
                self.missing(Input::GttUsed, pool == Pool::Unified, self.gtt_used().err()),
                "host buffers are unseen and free may be too high",
            ),
            (
                self.missing(
                    Input::KfdUse,
                    for_hip && !self.free_needs_kfd_use() && self.runtime_available().is_none(),
                    sample.kfd_use.err(),
                ),
                "obtainable equals free and may be too low",
            ),
            (
                self.missing(self.ram_input(), could_evict && self.room_for_evicted() == 0, sample.ram.err()),
                "obtainable leaves out what would have to be evicted, and may be too low",
            ),
            (
                self.missing(
                    Input::Zones,
                    on_host && !self.allocator.takes_process_memory(),
                    sample.ram.ok().and_then(|ram| ram.cma_fault),
                ),
                "no page cache counts as free, and free may be too low",
            ),
            (
                self.missing(Input::Power, self.moved_out() > 0, sample.power.err()),
                "the card is taken to be asleep, and free may be too low",
            ),
        ];
        let mut findings = Vec::new();
        self.each_missing_for_free(|input| {
            findings.push(input.finding("free and obtainable may be too high"))
        });
        findings.extend(others.into_iter().filter_map(|(input, effect)| Some(input?.finding(effect))));
        findings
    }
}
