//! Joins KFD's nodes to amdgpu's cards.

use std::collections::BTreeMap;

use crate::{
    PciAddress,
    facts::{
        Fault,
        amdgpu::{Card, Driver, Node, NodeProperties},
    },
    rules::{chips, ordinals::Candidate, reach::Reach},
};

/// One device: a card, a node, or as a rule both.
#[derive(Debug, Clone)]
pub(crate) struct Gpu {
    pub pci: Option<PciAddress>,
    pub card: Option<Card>,
    pub node: Option<Node>,
    /// How many visible nodes its card has, itself included.
    pub siblings: usize,
    pub reach: Reach,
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

    pub fn gpu_id(&self) -> Result<u32, Fault> {
        self.node.as_ref().map_or(Err(Fault::Missing), |node| node.gpu_id)
    }

    pub fn can_partition(&self) -> bool {
        self.gfx_target().is_some_and(chips::can_partition)
            || self.card.as_ref().is_some_and(|card| card.compute_partition.is_some())
    }

    pub fn candidate(&self) -> Candidate {
        Candidate {
            pci: self.pci,
            unique_id: self.properties().and_then(|node| node.unique_id),
            reachable: self.reach == Reach::Open,
            doubtful: self.properties().is_none() || self.gfx_target().is_some_and(chips::hip_may_drop),
            ..Default::default()
        }
    }
}

/// KFD's nodes in its order, then the cards that it does not list.
pub(crate) fn join(driver: &Driver) -> Vec<Gpu> {
    let forbidden = |node: &Node| matches!(node.properties, Err(Fault::Forbidden));
    let by_address: BTreeMap<_, _> =
        driver.cards.iter().enumerate().filter_map(|(index, card)| Some((card.pci?, index))).collect();
    // A virtual function has a card of its own; a partition only borrows a function number.
    let owner = |pci: PciAddress| if by_address.contains_key(&pci) { pci } else { pci.slot() };

    let nodes: Vec<_> = driver.nodes.iter().filter(|node| !forbidden(node)).collect();
    let addresses: Vec<_> =
        nodes.iter().map(|node| node.properties.ok().map(|properties| properties.pci)).collect();
    let mut cards: Vec<_> = addresses.iter().map(|pci| by_address.get(&owner((*pci)?)).copied()).collect();
    let mut siblings = BTreeMap::<_, usize>::new();
    addresses.iter().flatten().for_each(|&pci| *siblings.entry(owner(pci)).or_default() += 1);

    let mut claimed = vec![false; driver.cards.len()];
    cards
        .iter()
        .flatten()
        .for_each(|&index| claimed.get_mut(index).into_iter().for_each(|claimed| *claimed = true));
    let mut spare: Vec<_> = driver
        .cards
        .iter()
        .enumerate()
        .zip(claimed)
        .filter(|(_, claimed)| !claimed)
        .map(|(card, _)| card)
        .collect();

    // One node and one card left over, either without an address, can only be each other.
    let mut lone = cards.iter_mut().zip(&addresses).filter(|(card, _)| card.is_none());
    if let (Some((slot, address)), None, &[(index, card)]) = (lone.next(), lone.next(), spare.as_slice())
        && (address.is_none() || card.pci.is_none())
    {
        *slot = Some(index);
        spare.clear();
    }

    // A render node that gives EACCES fails the runtime's start, and so takes every device with it.
    let fatal = nodes
        .iter()
        .filter(|node| node.render_access == Err(Fault::Denied))
        .find_map(|node| render_fault(node));
    let shared = match driver.kfd_access {
        Err(fault) if fault != Fault::NotRead => Some(Reach::Kfd(fault)),
        _ => fatal,
    };
    let listed = nodes.iter().zip(addresses).zip(cards).map(|((&node, address), card)| {
        let card = card.and_then(|index| driver.cards.get(index)).cloned();
        Gpu {
            pci: address.or_else(|| card.as_ref()?.pci),
            card,
            node: Some(node.clone()),
            siblings: address.and_then(|pci| siblings.get(&owner(pci)).copied()).unwrap_or(1),
            reach: shared.or_else(|| render_fault(node)).unwrap_or(Reach::Open),
        }
    });
    let unlisted = match driver.topology {
        Err(fault) => Reach::NoTopology(fault),
        Ok(()) if driver.nodes.iter().any(forbidden) => Reach::NodeForbidden,
        Ok(()) => Reach::NotInKfd,
    };
    let spare = spare.into_iter().map(|(_, card)| Gpu {
        pci: card.pci,
        card: Some(card.clone()),
        node: None,
        siblings: 1,
        reach: unlisted,
    });
    listed.chain(spare).collect()
}

fn render_fault(node: &Node) -> Option<Reach> {
    let fault = node.render_access.err().filter(|&fault| fault != Fault::NotRead)?;
    Some(Reach::RenderNode(node.properties.ok()?.render_minor?, fault))
}
