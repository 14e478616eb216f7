//! amdgpu's sysfs files and KFD's topology.

use std::collections::BTreeSet;

use super::{
    files::Files,
    host,
    parse::{hexadecimal, line_after, property},
};
use crate::{
    PciAddress,
    facts::{
        Fact, Fault,
        amdgpu::{Card, Details, Driver, Node, NodeProperties},
    },
    size::{GIB, MIB},
};

pub(crate) const DRM: &str = "/sys/class/drm";
const PCI: &str = "/sys/bus/pci/devices";
pub(crate) const NODES: &str = "/sys/class/kfd/kfd/topology/nodes";
pub(crate) const GENERATION: &str = "/sys/class/kfd/kfd/topology/generation_id";

/// Which cards to look for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Scope {
    #[default]
    All,
    /// Only those that can have a HIP ordinal, which takes fewer reads.
    InKfd,
}

pub(crate) fn read_driver(files: &Files, page_size: u64, scope: Scope) -> Driver {
    // First, so that a change during the rest is noticed later.
    let generation = files.number(GENERATION);
    let numbers = files.numbered(NODES, "");
    let mut nodes = Vec::new();
    let mut kfd_ram = None;
    for number in numbers.iter().flatten() {
        match read_node(files, format!("{NODES}/{number}")) {
            Kind::Gpu(node) => nodes.push(node),
            Kind::Cpu(Ok(bank)) => kfd_ram = Some(bank.saturating_add(kfd_ram.unwrap_or(0))),
            Kind::Cpu(Err(_)) => {}
        }
    }
    Driver {
        cards: (scope == Scope::InKfd)
            .then(|| cards_of_nodes(files, &nodes))
            .flatten()
            .unwrap_or_else(|| read_cards(files, &nodes)),
        nodes,
        topology: numbers.map(drop),
        generation,
        kfd_access: files.device_access("/dev/kfd"),
        host: host::read_size(files, kfd_ram, page_size),
    }
}

enum Kind {
    Cpu(Fact<u64>),
    Gpu(Node),
}

fn read_node(files: &Files, dir: String) -> Kind {
    let gpu_id =
        files.number(&format!("{dir}/gpu_id")).and_then(|id| id.try_into().map_err(|_| Fault::Malformed));
    let bank = files
        .text(&format!("{dir}/mem_banks/0/properties"))
        .and_then(|text| property(&text, "size_in_bytes").map_err(|_| Fault::Malformed));
    if gpu_id == Ok(0) {
        return Kind::Cpu(bank);
    }
    let text = files.text(&format!("{dir}/properties"));
    let simds = text.as_deref().ok().and_then(|text| property(text, "simd_count").ok());

    // A key that is absent counts as 0 for the runtime too, so a node with cores and no handle is a CPU.
    let has_cores =
        text.as_deref().is_ok_and(|text| property(text, "cpu_cores_count").is_ok_and(|cores| cores > 0));
    if simds.map_or(has_cores && gpu_id.is_err(), |simds| simds == 0) {
        return Kind::Cpu(bank);
    }
    let properties = text.and_then(|text| node_properties(&text, has_cores).ok_or(Fault::Malformed));
    let render_access = match properties.map(|properties| properties.render_minor) {
        Ok(Some(minor)) => files.device_access(&format!("/dev/dri/renderD{minor}")),
        _ => Err(Fault::NotRead),
    };
    Kind::Gpu(Node { dir, gpu_id, properties, bank, render_access })
}

fn node_properties(text: &str, has_cpu_cores: bool) -> Option<NodeProperties> {
    let nonzero = |key| property(text, key).ok().filter(|&value| value != 0);
    let domain = match property(text, "domain") {
        Err(Fault::Missing) => 0,
        domain => domain.ok()?.try_into().ok()?,
    };
    Some(NodeProperties {
        pci: PciAddress::from_location(domain, property(text, "location_id").ok()?.try_into().ok()?),
        render_minor: nonzero("drm_render_minor"),
        device_id: nonzero("device_id").and_then(|id| id.try_into().ok()),
        gfx_target: nonzero("gfx_target_version").and_then(|target| target.try_into().ok()),
        unique_id: nonzero("unique_id"),
        has_cpu_cores,
    })
}

/// `None` unless every node has a card at its very address.
fn cards_of_nodes(files: &Files, nodes: &[Node]) -> Option<Vec<Card>> {
    let card = |node: &Node| {
        let NodeProperties { pci, device_id, .. } = node.properties.ok()?;
        Some(read_card(files, format!("{PCI}/{pci}"), Some(pci), device_id))
            .filter(|card| card.vram_total.is_ok())
    };
    nodes.iter().map(card).collect::<Option<Vec<_>>>().filter(|cards| !cards.is_empty())
}

fn read_cards(files: &Files, nodes: &[Node]) -> Vec<Card> {
    let mut cards = Vec::new();
    let mut nameless = Vec::new();
    for number in files.numbered(DRM, "card").unwrap_or_default() {
        let dir = format!("{DRM}/card{number}/device");
        let uevent = files.text(&format!("{dir}/uevent")).unwrap_or_default();
        let pci = line_after(&uevent, "PCI_SLOT_NAME=").and_then(|name| name.parse().ok());
        let device_id =
            line_after(&uevent, "PCI_ID=").and_then(|id| hexadecimal(id.split_once(':')?.1)?.try_into().ok());
        match (line_after(&uevent, "DRIVER="), pci) {
            (Some("amdgpu"), Some(_)) => cards.push(read_card(files, dir, pci, device_id)),
            (Some("amdgpu") | None, _) if has_counters(files, &dir) => {
                nameless.push(read_card(files, dir, pci, device_id))
            }
            _ => {}
        }
    }

    // Where /sys/class/drm is hidden or damaged, KFD still says where its cards are.
    let mut slots: BTreeSet<_> = cards.iter().filter_map(|card| Some(card.pci?.slot())).collect();
    let listed = cards.len();
    for node in nodes.iter().filter_map(|node| node.properties.ok()) {
        let slot = node.pci.slot();
        if slots.insert(slot) {
            let by_minor = node.render_minor.map(|minor| format!("{DRM}/renderD{minor}/device"));
            let mut dirs = [format!("{PCI}/{slot}")].into_iter().chain(by_minor);
            cards.extend(
                dirs.find(|dir| has_counters(files, dir))
                    .map(|dir| read_card(files, dir, Some(slot), node.device_id)),
            );
        }
    }
    if cards.len() == listed {
        cards.append(&mut nameless);
    }
    cards
}

fn has_counters(files: &Files, dir: &str) -> bool {
    ["vram", "gtt"]
        .iter()
        .any(|pool| files.text(&format!("{dir}/mem_info_{pool}_total")) != Err(Fault::Missing))
}

fn read_card(files: &Files, dir: String, pci: Option<PciAddress>, device_id: Option<u32>) -> Card {
    let device_id =
        device_id.or_else(|| hexadecimal(&files.text(&format!("{dir}/device")).ok()?)?.try_into().ok());
    let has_board_info = files.exists(&format!("{dir}/board_info"));
    Card {
        pci,
        device_id,
        vram_total: files.number(&format!("{dir}/mem_info_vram_total")),
        gtt_total: if has_board_info {
            Err(Fault::NotRead)
        } else {
            files.number(&format!("{dir}/mem_info_gtt_total"))
        },
        has_board_info,
        compute_partition: word(files, &format!("{dir}/current_compute_partition")),
        dir,
    }
}

/// A file's text, trimmed, unless that leaves nothing.
pub(crate) fn word(files: &Files, path: &str) -> Option<String> {
    files.text(path).ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// With `has_target`, KFD has already named the chip.
pub(crate) fn read_details(files: &Files, card: &Card, has_target: bool) -> Details {
    let dir = &card.dir;
    let mode = || word(files, &format!("{dir}/compute_partition_mem_alloc_mode"));
    let shares_partition_memory = card.compute_partition.is_some() && mode().as_deref() == Some("ALL");
    // The rest concerns APUs.
    if card.has_board_info {
        return Details { shares_partition_memory, ..Details::default() };
    }
    let small_number = |path: String| u32::try_from(files.number(&path).ok()?).ok();
    // `GC` is a link to the block's hardware id, and copies of the tree lose links.
    let graphics_core = ["GC", "11"].into_iter().filter(|_| !has_target).find_map(|block| {
        let part = |name: &str| small_number(format!("{dir}/ip_discovery/die/0/{block}/0/{name}"));
        Some([part("major")?, part("minor")?, part("revision")?])
    });
    let options = files.text(&format!("{dir}/uma/carveout_options")).unwrap_or_default();
    Details {
        graphics_core,
        carveout_options: options.lines().filter_map(carveout_option).collect(),
        numa_node: card.compute_partition.as_ref().and_then(|_| small_number(format!("{dir}/numa_node"))),
        shares_partition_memory,
    }
}

/// Reads `2: Medium (32 GB)`.
fn carveout_option(line: &str) -> Option<u64> {
    let (count, unit) = line.trim().strip_suffix(')')?.rsplit_once('(')?.1.split_once(' ')?;
    let unit = [("MB", MIB), ("GB", GIB)].into_iter().find(|(name, _)| *name == unit)?.1;
    count.parse::<u64>().ok()?.checked_mul(unit)
}

/// The serial number of a card that KFD does not list.
pub(crate) fn read_unique_id(files: &Files, card: &Card) -> Option<u64> {
    hexadecimal(&files.text(&format!("{}/unique_id", card.dir)).ok()?).filter(|&id| id != 0)
}

#[cfg(test)]
#[test]
fn carveout_options_may_have_no_name() {
    assert_eq!(carveout_option("0: Minimum (512 MB)"), Some(512 * MIB));
    assert_eq!(carveout_option("4:  (8 GB)"), Some(8 * GIB));
    assert_eq!(carveout_option("5: Auto"), None);
}
