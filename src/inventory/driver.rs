//! Reads KFD's nodes and amdgpu's cards: all of them, or only what opening one ordinal needs.

use crate::{
    facts::{
        Fault,
        amdgpu::{Card, Driver, Node},
    },
    rules::chips,
    sources::{
        amdgpu::{self, Probes},
        files::Files,
        host,
        kfd::{self, Kind},
    },
};

/// Which cards to look for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Scope {
    #[default]
    All,
    /// Only those that can have a HIP ordinal, which as a rule takes fewer reads.
    InKfd,
}

pub(super) fn read(files: &Files, page_size: u64, scope: Scope) -> Driver {
    let found = if scope == Scope::InKfd { whole_cards_in_kfd(files) } else { None };
    let (Topology { nodes, ram }, cards, topology, generation) = match found {
        Some((topology, cards)) => (topology, cards, Ok(()), Err(Fault::NotRead)),
        None => {
            // First, so that a change during the rest is noticed later.
            let generation = files.number(kfd::GENERATION);
            let mut topology = Topology::default();
            let listing = kfd::nodes(files).map(|nodes| nodes.for_each(|node| topology.add(node)));
            let cards = amdgpu::read_cards(files, &topology.nodes);
            (topology, cards, listing, generation)
        }
    };
    Driver {
        cards,
        nodes,
        topology,
        generation,
        kfd_access: files.device_access("/dev/kfd"),
        host: host::read_size(files, ram, page_size),
    }
}

#[derive(Default)]
struct Topology {
    nodes: Vec<Node>,
    ram: Option<u64>,
}

impl Topology {
    fn add(&mut self, node: Kind) {
        match node {
            Kind::Gpu(node) => self.nodes.push(node),
            Kind::Cpu(Ok(bank)) => self.ram = Some(bank.saturating_add(self.ram.unwrap_or(0))),
            Kind::Cpu(Err(_)) => {}
        }
    }
}

/// `None` unless every GPU node is a card that cannot be partitioned. Their generation needs no watching.
fn whole_cards_in_kfd(files: &Files) -> Option<(Topology, Vec<Card>)> {
    let (mut topology, mut cards) = (Topology::default(), Vec::new());
    for node in kfd::nodes(files).ok()? {
        if let Kind::Gpu(node) = &node {
            cards.push(whole_card(files, node)?);
        }
        topology.add(node);
    }
    (!cards.is_empty()).then_some((topology, cards))
}

fn whole_card(files: &Files, node: &Node) -> Option<Card> {
    let node =
        node.properties.as_ref().ok().filter(|node| !node.gfx_target.is_some_and(chips::can_partition))?;
    // The driver gives an APU no `board_info`, and a partition mode only to chips that can have one.
    let is_apu = node.gfx_target.and_then(chips::target_is_apu);
    let probes = Probes { board_info: is_apu != Some(true), partition: is_apu.is_none() };
    amdgpu::read_card_of(files, node, probes).filter(|card| card.compute_partition.is_none())
}
