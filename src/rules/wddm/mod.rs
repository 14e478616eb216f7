//! The DXG correction: WSL2 and Windows, where WDDM's memory manager has the only true account.

pub(crate) mod findings;

use super::{Figures, chips, near, ordinals::Candidate};
use crate::{
    Error, Limit, PciAddress, Result,
    facts::{
        Fact, Fault, Platform,
        wddm::{Adapter, Budget, Sample, Segment, WindowsMemory},
    },
    size::MIB,
};

pub(crate) const AMD: u32 = 0x1002;

const SOFTWARE: u32 = 1 << 2;
const HYBRID_DISCRETE: u32 = 1 << 4;
const HYBRID_INTEGRATED: u32 = 1 << 5;
const INDIRECT_DISPLAY: u32 = 1 << 6;

const SYSTEM_MEMORY: u64 = 1;
const FIRMWARE_RESERVED: u64 = 2;

const STATUS_DEVICE_REMOVED: u32 = 0xc000_02b6;

/// A remote or virtual display may borrow the ids of the GPU that renders for it.
pub(crate) fn is_amd_gpu(adapter: &Adapter) -> bool {
    adapter.ids.is_ok_and(|ids| ids.vendor == AMD)
        && adapter.kind.unwrap_or(0) & (SOFTWARE | INDIRECT_DISPLAY) == 0
}

pub(crate) fn is_integrated(adapter: &Adapter) -> bool {
    let kind = adapter.kind.unwrap_or(0);
    let reserved_ram =
        adapter.segments.iter().flatten().any(|segment| segment.properties & FIRMWARE_RESERVED != 0);
    let hinted = kind & HYBRID_DISCRETE == 0 && (kind & HYBRID_INTEGRATED != 0 || reserved_ram);
    adapter.ids.is_ok_and(|ids| chips::device_is_apu(ids.device)) || hinted
}

/// ROCm skips models that it does not support, so any adapter may shift the ordinals.
pub(crate) fn candidate(adapter: &Adapter) -> Candidate {
    Candidate {
        pci: adapter
            .address
            .ok()
            .and_then(|[bus, device, function]| PciAddress::from_parts(0, bus, device, function)),
        luid: Some(adapter.luid).filter(|&luid| luid != 0),
        device_id: adapter.ids.ok().map(|ids| ids.device),
        unique_id: None,
        reachable: true,
        doubtful: true,
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Profile {
    pub platform: Platform,
    pub integrated: bool,
    pub dedicated: u64,
    /// 0 for a discrete card, where shared memory is a spill.
    pub shared: u64,
    /// One call gives the use of dedicated memory. An APU's local group may hold shared memory too.
    pub has_groups: bool,
    /// The ids of the dedicated segments and of the shared ones, as bits.
    pub segments: [Fact<u64>; 2],
    /// A small part of VRAM is a segment of its own: the card has no resizable BAR.
    pub small_bar: bool,
}

/// The figures for dedicated or shared memory alone.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Part {
    pub total: u64,
    pub obtainable: u64,
    pub free: u64,
    /// What the whole adapter leaves, if known.
    pub room: Option<u64>,
}

impl Profile {
    pub fn new(adapter: &Adapter, platform: Platform, memory: Fact<WindowsMemory>) -> Result<Self> {
        let integrated = is_integrated(adapter);
        let sizes = adapter.sizes.and_then(|sizes| {
            match (sizes.dedicated, if integrated { sizes.shared } else { 0 }) {
                (0, 0) => Err(Fault::Blank),
                (dedicated, shared) if dedicated.max(shared) >= 1 << 56 => Err(Fault::Implausible),
                _ => Ok(sizes),
            }
        });
        let sizes = sizes
            .map_err(|fault| unreadable("the adapter's segment sizes from D3DKMTQueryAdapterInfo", fault))?;
        let segments = adapter.segments.as_deref().map_err(|&fault| fault);
        let sets = segments.map(|segments| sort_segments(segments, sizes.dedicated, sizes.shared));
        let set = |pick: fn([u64; 2]) -> u64| {
            sets.map(pick).and_then(|set| if set == 0 { Err(Fault::Blank) } else { Ok(set) })
        };
        let dedicated_set = set(|[dedicated, _]| dedicated);
        let limits: Vec<_> = ids(dedicated_set.unwrap_or(0))
            .filter_map(|id| Some(segments.ok()?.get(id as usize)?.commit_limit))
            .collect();
        Ok(Self {
            platform,
            integrated,
            dedicated: sizes.dedicated,
            shared: if integrated {
                sizes.shared.min(memory.map_or(u64::MAX, |memory| memory.total))
            } else {
                0
            },
            has_groups: !integrated && adapter.group_usage.is_ok(),
            segments: [dedicated_set, set(|[_, shared]| shared)],
            small_bar: !integrated && limits.len() > 1 && limits.iter().any(|&limit| limit <= 512 * MIB),
        })
    }

    /// A budget of 0 for dedicated memory is a call that wrote nothing.
    pub fn budget(&self, sample: &Sample) -> Fact<Budget> {
        sample.budgets[0].and_then(|budget| if budget.budget == 0 { Err(Fault::Blank) } else { Ok(budget) })
    }

    /// On an APU, the local group's budget may cover shared memory as well.
    fn has_one_budget(&self, sample: &Sample) -> bool {
        self.integrated
            && self.budget(sample).is_ok_and(|local| {
                sample.budgets[1].map_or(local.budget > self.dedicated, |other| other.budget == 0)
            })
    }

    /// Dedicated memory, then shared.
    #[inline]
    pub fn parts(&self, sample: &Sample) -> [Part; 2] {
        let budgets = match (self.budget(sample).ok(), self.has_one_budget(sample)) {
            // Dedicated memory is spent first.
            (Some(Budget { budget, usage }), true) => [
                Some(Budget { budget, usage: usage.min(self.dedicated) }),
                Some(Budget {
                    budget: budget.saturating_sub(self.dedicated),
                    usage: usage.saturating_sub(self.dedicated),
                }),
            ],
            (local, _) => [local, sample.budgets[1].ok()],
        };
        let mut shared = part(self.shared, budgets[1], sample.resident[1].ok());
        let host = sample.host_available.unwrap_or(u64::MAX);
        (shared.obtainable, shared.free) = (shared.obtainable.min(host), shared.free.min(host));
        [part(self.dedicated, budgets[0], sample.resident[0].ok()), shared]
    }

    #[inline]
    pub fn figures(&self, sample: &Sample) -> Figures {
        let [dedicated, shared] = self.parts(sample);
        let last = if self.shared > 0 { shared } else { dedicated };
        let limit = match last.room {
            _ if self.shared > 0 && sample.host_available == Ok(shared.free) => Limit::HostMemory,
            Some(room) if room <= last.free && self.shared > 0 => Limit::SharedMemory,
            Some(room) if room <= last.free => Limit::Vram,
            _ => Limit::Budget,
        };
        let total = self.dedicated + self.shared;
        Figures {
            total,
            usable: total,
            obtainable: dedicated.obtainable + shared.obtainable,
            free: dedicated.free + shared.free,
            limit,
        }
    }

    /// With neither the budget nor the statistics, nothing is known of the use.
    #[inline]
    pub fn check(&self, sample: &Sample) -> Result<()> {
        match (self.budget(sample), sample.resident[0]) {
            (Err(fault @ Fault::Status(STATUS_DEVICE_REMOVED)), _) | (Err(fault), Err(_)) => Err(unreadable(
                "the adapter's use from D3DKMTQueryStatistics, nor from D3DKMTQueryVideoMemoryInfo",
                fault,
            )),
            _ => Ok(()),
        }
    }

    /// The call whose failure may leave `free` too high.
    #[inline]
    pub fn gap_in_free(&self, sample: &Sample) -> Option<(&'static str, Fault)> {
        let of_shared = |fault: Option<Fault>| fault.filter(|_| self.shared > 0);
        let statistics =
            sample.resident[0].err().filter(|_| self.dedicated > 0).or(of_shared(sample.resident[1].err()));
        let budget = self
            .budget(sample)
            .err()
            .or(of_shared(sample.budgets[1].err().filter(|_| !self.has_one_budget(sample))));
        let host = of_shared(sample.host_available.err().filter(|_| self.platform == Platform::Windows));
        let calls = [
            ("other programs' use from D3DKMTQueryStatistics", statistics),
            ("the budget from D3DKMTQueryVideoMemoryInfo", budget),
            ("the host's available RAM", host),
        ];
        calls.into_iter().find_map(|(call, fault)| Some((call, fault?)))
    }
}

#[inline]
fn part(total: u64, budget: Option<Budget>, resident: Option<u64>) -> Part {
    let room = resident.map(|resident| total.saturating_sub(resident));
    let granted = budget.map(|budget| budget.budget.min(total).saturating_sub(budget.usage));
    let obtainable = granted.or(room).unwrap_or(0);
    Part { total, obtainable, free: obtainable.min(room.unwrap_or(u64::MAX)), room }
}

#[cold]
fn unreadable(what: &str, fault: Fault) -> Error {
    match fault {
        Fault::Status(STATUS_DEVICE_REMOVED) => Error::unreadable(what, Fault::Gone),
        fault => Error::new(
            crate::ErrorKind::Unreadable,
            format!("cannot read {what}: {fault}; update the AMD display driver"),
        ),
    }
}

pub(crate) fn ids(set: u64) -> impl Iterator<Item = u32> {
    (0..u64::BITS - set.leading_zeros()).filter(move |id| set >> id & 1 == 1)
}

/// Windows 10 may give a segment no type at all; the shared one then shows by its size.
fn sort_segments(segments: &[Segment], dedicated: u64, shared: u64) -> [u64; 2] {
    let is_system = |segment: &Segment| {
        segment.aperture || segment.properties & (SYSTEM_MEMORY | FIRMWARE_RESERVED) == SYSTEM_MEMORY
    };
    let set = |test: &dyn Fn(&Segment) -> bool| {
        let sized = segments
            .iter()
            .zip(0..u64::BITS)
            .filter(|(segment, _)| segment.commit_limit > 0 && test(segment));
        sized.fold(0, |set, (_, id)| set | 1 << id)
    };
    if segments.iter().any(is_system) {
        return [set(&|segment| !is_system(segment)), set(&is_system)];
    }
    let all = set(&|_| true);
    let limits = segments.iter().fold(0, |sum: u64, segment| sum.saturating_add(segment.commit_limit));
    let by_size =
        ids(set(&|segment| near(segment.commit_limit, shared))).last().filter(|_| !near(limits, dedicated));
    let shared_set = by_size.map_or(0, |id| 1 << id);
    [all & !shared_set, shared_set]
}
