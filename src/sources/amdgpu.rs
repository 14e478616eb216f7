//! amdgpu's sysfs files for each card.

use std::collections::BTreeSet;

use super::{
    files::{Files, within},
    parse::{hexadecimal, line_after},
};
use crate::{
    PciAddress,
    facts::{
        Fault,
        amdgpu::{Card, Details, Node, NodeProperties},
    },
    size::{GIB, MIB},
};

pub(crate) const DRM: &str = "/sys/class/drm";
const PCI: &str = "/sys/bus/pci/devices";

/// Which of the files that only some cards have are looked for.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Probes {
    pub board_info: bool,
    pub partition: bool,
}

impl Probes {
    const ALL: Self = Self { board_info: true, partition: true };
}

pub(crate) fn dir_at(pci: PciAddress) -> String {
    within(PCI, &pci.name())
}

/// The card at a node's very address, if there is one.
pub(crate) fn read_card_of(files: &Files, node: &NodeProperties, probes: Probes) -> Option<Card> {
    Some(read_card(files, dir_at(node.pci), Some(node.pci), node.device_id, probes))
        .filter(|card| card.vram_total.is_ok())
}

/// Every card that amdgpu drives.
pub(crate) fn read_cards(files: &Files, nodes: &[Node]) -> Vec<Card> {
    let mut cards = Vec::new();
    let mut nameless = Vec::new();
    for number in files.numbered(DRM, "card").unwrap_or_default() {
        let dir = format!("{DRM}/card{number}/device");
        let uevent = files.text(&within(&dir, "uevent")).unwrap_or_default();
        let pci = line_after(&uevent, "PCI_SLOT_NAME=").and_then(|name| name.parse().ok());
        let device_id =
            line_after(&uevent, "PCI_ID=").and_then(|id| hexadecimal(id.split_once(':')?.1)?.try_into().ok());
        match (line_after(&uevent, "DRIVER="), pci) {
            (Some("amdgpu"), Some(_)) => cards.push(read_card(files, dir, pci, device_id, Probes::ALL)),
            (Some("amdgpu") | None, _) if has_counters(files, &dir) => {
                nameless.push(read_card(files, dir, pci, device_id, Probes::ALL))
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
            let mut dirs = [dir_at(slot)].into_iter().chain(by_minor);
            cards.extend(
                dirs.find(|dir| has_counters(files, dir))
                    .map(|dir| read_card(files, dir, Some(slot), node.device_id, Probes::ALL)),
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

fn read_card(
    files: &Files,
    dir: String,
    pci: Option<PciAddress>,
    device_id: Option<u32>,
    probes: Probes,
) -> Card {
    let device_id =
        device_id.or_else(|| hexadecimal(&files.text(&within(&dir, "device")).ok()?)?.try_into().ok());
    let has_board_info = probes.board_info && files.exists(&within(&dir, "board_info"));
    Card {
        pci,
        device_id,
        vram_total: files.number(&within(&dir, "mem_info_vram_total")),
        gtt_total: if has_board_info {
            Err(Fault::NotRead)
        } else {
            files.number(&within(&dir, "mem_info_gtt_total"))
        },
        has_board_info,
        compute_partition: probes
            .partition
            .then(|| files.word(&within(&dir, "current_compute_partition")))
            .flatten(),
        dir,
    }
}

/// With `has_target`, KFD has already named the chip.
pub(crate) fn read_details(files: &Files, card: &Card, has_target: bool, is_known_apu: bool) -> Details {
    let dir = &card.dir;
    let mode = || files.word(&within(dir, "compute_partition_mem_alloc_mode"));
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
    // The options also prove a chip an APU. Failing that need, they can wait if the address leads back to them.
    let options_deferred = is_known_apu && files.is_native() && dir.starts_with(PCI);
    Details {
        graphics_core,
        carveout_options: if options_deferred { Vec::new() } else { read_carveout_options(files, dir) },
        options_deferred,
        numa_node: card.compute_partition.as_ref().and_then(|_| small_number(within(dir, "numa_node"))),
        shares_partition_memory,
    }
}

pub(crate) fn read_carveout_options(files: &Files, dir: &str) -> Vec<u64> {
    let options = files.text(&within(dir, "uma/carveout_options")).unwrap_or_default();
    options.lines().filter_map(carveout_option).collect()
}

/// Reads `2: Medium (32 GB)`.
fn carveout_option(line: &str) -> Option<u64> {
    let (count, unit) = line.trim().strip_suffix(')')?.rsplit_once('(')?.1.split_once(' ')?;
    let unit = [("MB", MIB), ("GB", GIB)].into_iter().find(|(name, _)| *name == unit)?.1;
    count.parse::<u64>().ok()?.checked_mul(unit)
}

/// The serial number of a card that KFD does not list.
pub(crate) fn read_unique_id(files: &Files, card: &Card) -> Option<u64> {
    hexadecimal(&files.text(&within(&card.dir, "unique_id")).ok()?).filter(|&id| id != 0)
}

#[cfg(test)]
#[test]
fn carveout_options_may_have_no_name() {
    assert_eq!(carveout_option("0: Minimum (512 MB)"), Some(512 * MIB));
    assert_eq!(carveout_option("4:  (8 GB)"), Some(8 * GIB));
    assert_eq!(carveout_option("5: Auto"), None);
}
