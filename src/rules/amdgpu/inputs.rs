//! Which inputs a poll needs, and what it means when one cannot be read.

use std::fmt;

use super::{pool::Pool, profile::Profile};
use crate::{
    Finding, PciAddress,
    facts::{Fault, amdgpu::Sample},
    rules::{Depth, host::View},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Input {
    VramTotal,
    GttTotal,
    Bank,
    Ram,
    VramUsed,
    GttUsed,
    HostAvailable(View),
    LocalNode,
    Ledger,
    Dmem,
}

/// An input that the figures had to do without.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Gap {
    input: Input,
    pci: Option<PciAddress>,
    pub fault: Fault,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, of_device) = match self.input {
            Input::VramTotal => ("mem_info_vram_total", true),
            Input::GttTotal => ("mem_info_gtt_total", true),
            Input::VramUsed => ("mem_info_vram_used", true),
            Input::GttUsed => ("mem_info_gtt_used", true),
            Input::Bank => ("KFD's properties and mem_banks/0/properties", true),
            Input::Ram => ("MemTotal in /proc/meminfo", false),
            Input::HostAvailable(View::Meminfo) => ("MemAvailable in /proc/meminfo", false),
            Input::HostAvailable(View::Nodes) | Input::LocalNode => {
                ("/sys/devices/system/node/node*/meminfo", false)
            }
            Input::Ledger => ("/sys/class/kfd/kfd/proc/*/vram_*", false),
            Input::Dmem => ("the cgroup's dmem.max and dmem.current", false),
        };
        f.write_str(name)?;
        self.pci.iter().filter(|_| of_device).try_for_each(|pci| write!(f, " of {pci}"))
    }
}

impl Gap {
    pub fn finding(&self, consequence: &str) -> Finding {
        Finding::warning(
            "input-unreadable",
            format!("Cannot read {self} ({}), so {consequence}.", self.fault),
        )
    }
}

impl Profile {
    #[inline]
    pub fn needs_vram_used(&self, depth: Depth) -> bool {
        depth == Depth::Everything || matches!(self.pool, Pool::Vram | Pool::Partition | Pool::Either)
    }

    #[inline]
    pub fn needs_gtt_used(&self, depth: Depth) -> bool {
        depth == Depth::Everything || self.pool.draws_on_host()
    }

    /// The scan of KFD's processes is the one costly input. A runtime's figure replaces it.
    #[inline]
    pub fn needs_ledger(&self, depth: Depth, sample: &Sample) -> bool {
        let wanted = depth == Depth::Figures || self.free_needs_books();
        // The runtime's figure knows nothing of a GTT that is smaller than KFD's limit.
        let gtt_binds = depth == Depth::Figures && self.resident < self.admitted;
        self.in_kfd
            && (depth == Depth::Everything
                || self.peer_group.is_some()
                || gtt_binds
                || (wanted && self.runtime_grant(sample).is_none()))
    }

    /// As a rule the pool's counter covers all that KFD's books do. Not where the counter is a whole card's,
    /// where the pool is in doubt, or where KFD's limit on RAM comes before GTT's.
    #[inline]
    fn free_needs_books(&self) -> bool {
        match self.pool {
            Pool::Vram => false,
            Pool::Partition | Pool::Unified | Pool::Either => true,
            Pool::Gtt => self.machine_limit < self.resident,
        }
    }

    fn gap(&self, input: Input, fault: Option<Fault>) -> Option<Gap> {
        fault.filter(|&fault| fault != Fault::NotRead).map(|fault| Gap { input, pci: self.pci, fault })
    }

    /// The inputs whose lack may leave `free` too high.
    fn gaps_in_free(&self, sample: &Sample) -> impl Iterator<Item = Gap> {
        let on_host = self.pool.draws_on_host();
        let lacks_books =
            self.free_needs_books() && (self.peer_group.is_some() || self.runtime_grant(sample).is_none());
        let own_vram = matches!(self.pool, Pool::Vram | Pool::Either);
        let own_gtt = matches!(self.pool, Pool::Gtt | Pool::Either);
        [
            self.gap(Input::VramUsed, self.vram_used(sample).err().filter(|_| own_vram)),
            self.gap(Input::GttUsed, self.gtt_used(sample).err().filter(|_| own_gtt)),
            self.gap(Input::Ledger, sample.ledger.err().filter(|_| lacks_books)),
            self.gap(
                Input::HostAvailable(self.host.view),
                self.host_available(sample).err().filter(|_| on_host),
            ),
            self.gap(Input::LocalNode, sample.local_node.err()),
            self.gap(Input::Dmem, sample.dmem.and_then(|dmem| dmem.room.err())),
            self.gap(Input::GttTotal, self.gtt.err().filter(|_| own_gtt)),
        ]
        .into_iter()
        .flatten()
    }

    #[inline(always)]
    pub fn gap_in_free(&self, sample: &Sample) -> Option<Gap> {
        let plainly_whole = sample.dmem.is_none()
            && match self.pool {
                Pool::Vram => self.vram_used(sample).is_ok(),
                Pool::Gtt => {
                    self.gtt.is_ok()
                        && !self.free_needs_books()
                        && self.gtt_used(sample).is_ok()
                        && self.host_available(sample).is_ok()
                }
                _ => false,
            };
        if plainly_whole { None } else { self.first_gap_in_free(sample) }
    }

    #[inline(never)]
    fn first_gap_in_free(&self, sample: &Sample) -> Option<Gap> {
        self.gaps_in_free(sample).next()
    }

    /// Every missing input, with the way that the figures may err.
    pub fn gap_findings(&self, sample: &Sample) -> Vec<Finding> {
        let only = |wanted: bool, fault: Option<Fault>| fault.filter(|_| wanted);
        let partition = self.pool == Pool::Partition;
        let books_for_obtainable = !self.free_needs_books() && self.runtime_grant(sample).is_none();
        let others = [
            (
                Input::VramTotal,
                only(!partition && self.pool != Pool::Unified, self.vram.err()),
                "KFD's bank stands in and total may be too low",
            ),
            (
                Input::Bank,
                self.bank.err(),
                "VRAM's size stands in and the figures may be too low, or too high on a partitioned card",
            ),
            (Input::Ram, only(self.pool.draws_on_host(), self.ram.err()), "usable may be too high"),
            (
                Input::VramUsed,
                only(partition && self.vram.is_ok(), self.vram_used(sample).err()),
                "graphics use is unseen and free may be too high",
            ),
            (
                Input::GttUsed,
                only(self.pool == Pool::Unified, self.gtt_used(sample).err()),
                "host buffers are unseen and free may be too high",
            ),
            (
                Input::Ledger,
                only(books_for_obtainable, sample.ledger.err()),
                "obtainable equals free and may be too low",
            ),
        ];
        let in_free = self.gaps_in_free(sample).map(|gap| gap.finding("free and obtainable may be too high"));
        in_free
            .chain(
                others.into_iter().filter_map(|(input, fault, consequence)| {
                    Some(self.gap(input, fault)?.finding(consequence))
                }),
            )
            .collect()
    }
}
