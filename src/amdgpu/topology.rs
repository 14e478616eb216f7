//! Joins KFD's nodes to amdgpu's cards.

use std::collections::BTreeMap;

use super::{
    chips,
    facts::{Card, Driver, Node, NodeProperties},
};
use crate::{
    error::Result,
    fact::{Fact, Fault},
    pci::PciAddress,
    rocm::{access::HipAccess, ordinals::Candidate},
    selector::only,
};

/// One device: a card, a node, or as a rule both.
#[derive(Debug, Clone)]
pub(crate) struct Gpu {
    pub pci: Option<PciAddress>,
    pub card: Option<Card>,
    pub node: Option<Node>,
    /// How many visible nodes its card has, itself included.
    pub siblings: usize,
    pub access: HipAccess,
}

impl Gpu {
    pub fn properties(&self) -> Option<&NodeProperties> {
        self.node.as_ref()?.properties.as_ref().ok()
    }

    pub fn device_id(&self) -> Option<u32> {
        self.properties().and_then(|node| node.device_id).or_else(|| self.card.as_ref()?.device_id)
    }

    pub fn gfx_target(&self) -> Option<u32> {
        self.properties()?.gfx_target
    }

    /// An APU's target by its graphics core, for chips that KFD does not list.
    pub fn apu_target_of_core(&self) -> Option<u32> {
        chips::apu_target_of_core(self.card.as_ref()?.graphics_core?)
    }

    pub fn gpu_id(&self) -> Result<u32, Fault> {
        self.node.as_ref().map_or(Err(Fault::Missing), |node| node.gpu_id)
    }

    pub fn can_partition(&self) -> bool {
        self.siblings > 1
            || self.gfx_target().is_some_and(chips::can_partition)
            || self.card.as_ref().is_some_and(|card| card.compute_partition.is_some())
    }

    /// Whether this process could open the render node, which is all that Vulkan needs.
    pub fn render_access(&self) -> Fact<()> {
        let access = match (&self.node, &self.card) {
            (Some(node), _) => node.render_access,
            (None, Some(card)) => card.render_access,
            (None, None) => Ok(()),
        };
        match access {
            Err(Fault::NotRead | Fault::NotRecorded) if self.access == HipAccess::NodeForbidden => {
                Err(Fault::Forbidden)
            }
            // A copied tree has no device nodes to ask.
            Err(Fault::NotRead | Fault::NotRecorded) => Ok(()),
            access => access,
        }
    }

    pub fn candidate(&self) -> Candidate {
        Candidate {
            pci: self.pci,
            gpu_id: self.gpu_id().ok(),
            unique_id: self.properties().and_then(|node| node.unique_id),
            reachable: self.access == HipAccess::Open,
            doubtful: self.properties().is_none() || self.gfx_target().is_some_and(chips::hip_may_drop),
            ..Default::default()
        }
    }
}

/// Some drivers give all partitions of a card one address. They then get their places as functions.
pub(crate) fn number_partitions(nodes: &mut [Node]) {
    let mut seen = BTreeMap::<PciAddress, u8>::new();
    for node in nodes.iter_mut().filter_map(|node| node.properties.as_mut().ok()) {
        let place = seen.entry(node.pci).and_modify(|place| *place = place.saturating_add(1)).or_default();
        if *place > 0 {
            node.pci = PciAddress::new(node.pci.domain(), node.pci.bus(), node.pci.device(), *place)
                .unwrap_or(node.pci);
        }
    }
}

/// KFD's nodes in its order, then the cards that it does not list.
pub(crate) fn join(driver: &Driver) -> Vec<Gpu> {
    let forbidden = |node: &Node| matches!(node.properties, Err(Fault::Forbidden));
    let nodes = || driver.nodes.iter().filter(|node| !forbidden(node));
    let card_at = |pci: PciAddress| driver.cards.iter().find(|card| card.pci == Some(pci));
    // A virtual function has a card of its own; a partition only borrows a function number.
    let owner = |pci: PciAddress| if card_at(pci).is_some() { pci } else { pci.slot() };
    let owners: Vec<_> = nodes().map(|node| Some(owner(node.properties.ok()?.pci))).collect();
    let unclaimed = || driver.cards.iter().filter(|card| card.pci.is_none() || !owners.contains(&card.pci));

    // One node and one card left over, either without an address, can only be each other.
    let lone_card = only(owners.iter().filter(|owner| owner.and_then(card_at).is_none()))
        .and_then(|owner| only(unclaimed()).filter(|card| owner.is_none() || card.pci.is_none()));

    let barred = match driver.kfd_access {
        Err(fault) if fault != Fault::NotRead => Some(HipAccess::Kfd(fault)),
        // A render node that gives EACCES fails the runtime's start, and so takes every device with it.
        _ => nodes().filter(|node| node.render_access == Err(Fault::Denied)).find_map(render_fault),
    };
    let mut gpus = Vec::with_capacity(owners.len());
    for (node, owner) in nodes().zip(&owners) {
        let card = owner.and_then(card_at).or(lone_card);
        gpus.push(Gpu {
            pci: node.properties.ok().map(|properties| properties.pci).or_else(|| card?.pci),
            card: card.cloned(),
            node: Some(node.clone()),
            siblings: owner.map_or(1, |_| owners.iter().filter(|other| *other == owner).count()),
            access: barred.or_else(|| render_fault(node)).unwrap_or(HipAccess::Open),
        });
    }
    let access = match driver.topology {
        Err(fault) => HipAccess::NoTopology(fault),
        Ok(()) if driver.nodes.iter().any(forbidden) => HipAccess::NodeForbidden,
        Ok(()) => HipAccess::NotInKfd,
    };
    for card in unclaimed().filter(|_| lone_card.is_none()) {
        gpus.push(Gpu { pci: card.pci, card: Some(card.clone()), node: None, siblings: 1, access });
    }
    gpus
}

fn render_fault(node: &Node) -> Option<HipAccess> {
    let fault = node.render_access.err().filter(|&fault| fault != Fault::NotRead)?;
    Some(HipAccess::RenderNode(node.properties.ok()?.render_minor?, fault))
}
