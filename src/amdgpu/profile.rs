//! A device's fixed facts. Worked out once, when a device is found.

use super::{
    chips,
    kfd_use::OtherNodes,
    machine_limits::MachineLimits,
    placement::{Placement, bank_of, choose_placement, is_apu_chip, plausible, sizes_of},
    settings::Settings,
    topology::Gpu,
};
use crate::{
    error::{Error, Result},
    fact::{Fact, Fault},
    host::{facts::Host, ram_size::meminfo_is_replaced},
    pci::PciAddress,
    size::MIB,
};

#[derive(Debug, Clone, Copy)]
pub(crate) struct AmdgpuProfile {
    pub placement: Placement,
    pub pci: Option<PciAddress>,
    /// The card's address, which for a partition differs from its own.
    pub card: Option<PciAddress>,
    /// KFD's handle.
    pub gpu_id: Fact<u32>,
    pub integrated: bool,
    pub in_kfd: bool,
    pub may_sleep: bool,
    /// How much of a card's VRAM the processor can reach.
    pub visible_vram: Option<u64>,
    pub may_have_xnack: bool,
    /// The pool's size as a healthy runtime reports it.
    pub size: u64,
    /// What KFD keeps back for page tables and failed pages.
    pub reserve: u64,
    pub machine: MachineLimits,
    pub vram: Fact<u64>,
    pub gtt: Fact<u64>,
    pub bank: Fact<u64>,
    /// Other partitions draw on the same memory; they have the same number here.
    pub peer_group: Option<u8>,
    /// The NUMA nodes stand in for `/proc/meminfo`.
    pub reads_numa_nodes: bool,
    /// An MI300A's own NUMA node, beyond which allocations spill to a neighbour.
    pub local_node: Option<u32>,
    pub settings: Settings,
}

impl AmdgpuProfile {
    pub fn new(gpu: &Gpu, machine: &MachineLimits, host: &Host) -> Result<Self> {
        let (card, [vram, gtt, bank]) = (gpu.card.as_ref(), sizes_of(gpu));
        let placement = choose_placement(gpu, host);
        let size = match (placement, bank, vram) {
            (Placement::Vram, Ok(bank), Ok(vram)) => Ok(bank.min(vram)),
            (Placement::Vram | Placement::Either, ..) => bank.or(vram),
            _ => bank,
        };
        let size = size.map_err(|fault| no_size(gpu, fault, vram))?;

        let integrated = is_apu_chip(gpu) == Some(true) || placement.draws_on_host();
        let can_spill = placement == Placement::Unified && host.numa_nodes.len() > 1;
        Ok(Self {
            placement,
            pci: gpu.pci,
            card: card.and_then(|card| card.pci).or(gpu.pci),
            gpu_id: gpu.gpu_id(),
            integrated,
            in_kfd: gpu.node.is_some(),
            may_sleep: !integrated && card.is_some_and(|card| card.may_sleep),
            visible_vram: card.filter(|_| !integrated).and_then(|card| card.visible_vram.ok()),
            may_have_xnack: gpu.gfx_target().is_some_and(chips::may_have_xnack),
            size,
            reserve: machine.page_tables + ras_reserve(gpu, placement),
            machine: *machine,
            vram,
            gtt,
            bank,
            peer_group: peer_group(gpu).filter(|_| placement == Placement::Partition),
            reads_numa_nodes: meminfo_is_replaced(host),
            local_node: card.and_then(|card| card.numa_node).filter(|_| can_spill),
            settings: Settings::new(card, host, size, vram, machine.ram),
        })
    }

    /// The memory that people would say the device has. On a redirected APU that is both pools.
    pub fn total(&self) -> u64 {
        match (self.placement, self.vram) {
            (Placement::Gtt, Ok(vram)) => match self.gtt.unwrap_or(self.size) {
                gtt if gtt > vram => vram + gtt.min(self.machine.ram.unwrap_or(u64::MAX)),
                _ => vram,
            },
            (Placement::Vram, Ok(vram)) => vram,
            _ => self.size,
        }
    }

    /// The most that KFD admits, pinned memory aside.
    pub fn kfd_limit(&self) -> u64 {
        // The bank was fixed at probe, but lowering `pages_limit` acts at once.
        let in_ram = self.machine.kfd_ram.min(self.machine.ttm);
        match self.placement {
            Placement::Vram | Placement::Partition => self.size.saturating_sub(self.reserve),
            Placement::Gtt => self.size.min(in_ram),
            Placement::Either | Placement::Unified => self.size.saturating_sub(self.reserve).min(in_ram),
        }
    }

    /// The most that stays in GTT.
    pub fn gtt_capacity(&self) -> u64 {
        self.gtt.unwrap_or(u64::MAX).min(self.machine.ttm)
    }

    /// The part of that which `hipMalloc` can have on a redirected APU.
    pub fn gtt_limit(&self) -> u64 {
        self.gtt_capacity().min(self.size)
    }

    pub fn other_nodes(&self, gpus: &[Gpu]) -> OtherNodes {
        if self.placement != Placement::Partition {
            return OtherNodes::default();
        }
        let is_on_card = |other: &Gpu| other.pci.map(PciAddress::slot) == self.pci.map(PciAddress::slot);
        let is_peer = |other: &Gpu| {
            let is_in_group = self.peer_group.is_some() && peer_group(other) == self.peer_group;
            other.pci != self.pci && is_on_card(other) && is_in_group
        };
        let ids = |wanted: &dyn Fn(&Gpu) -> bool| {
            gpus.iter().filter(|gpu| wanted(gpu)).filter_map(|gpu| gpu.gpu_id().ok()).collect()
        };
        OtherNodes { peers: ids(&is_peer), of_other_cards: Some(ids(&|other| !is_on_card(other))) }
    }
}

/// Which memory partition a compute partition is on, if it shares that undivided.
fn peer_group(gpu: &Gpu) -> Option<u8> {
    let card = gpu.card.as_ref().filter(|card| card.shares_partition_memory)?;
    let memory_partitions =
        (card.vram_total.ok()? as f64 / bank_of(gpu).ok()? as f64).round().max(1.0) as usize;
    Some(gpu.pci?.function() / (gpu.siblings / memory_partitions).clamp(1, 8) as u8)
}

fn ras_reserve(gpu: &Gpu, placement: Placement) -> u64 {
    if placement != Placement::Unified && gpu.gfx_target().is_some_and(chips::has_ras_reserve) {
        16 * MIB
    } else {
        0
    }
}

fn no_size(gpu: &Gpu, fault: Fault, vram: Fact<u64>) -> Error {
    let node = gpu.node.as_ref().map(|node| match (node.properties, node.bank) {
        (Err(fault), _) => (format!("{}/properties", node.dir), fault),
        (_, bank) => (format!("{}/mem_banks/0/properties", node.dir), plausible(bank).err().unwrap_or(fault)),
    });
    let card = gpu
        .card
        .as_ref()
        .zip(vram.err())
        .map(|(card, fault)| (format!("{}/mem_info_vram_total", card.dir), fault));
    match (node, card) {
        (Some((first, its_fault)), Some((path, fault))) => {
            fault.error(format_args!("{first} ({its_fault}), nor {path}"))
        }
        (Some((path, fault)), None) | (None, Some((path, fault))) => fault.error(path),
        (None, None) => fault.error("the device's size"),
    }
}
