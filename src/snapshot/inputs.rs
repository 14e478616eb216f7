//! The inputs that a snapshot records, whether or not today's rules want them. Discovery has already recorded
//! what it read; reading a file here is what records it.

use crate::{
    amdgpu::{
        cards,
        facts::{Card, Node, NodeProperties},
        kfd_use, render_node,
    },
    files::Files,
    host::{
        cgroup,
        facts::{TTM_MODULES, Visibility},
        fragments::BUDDYINFO,
        hidden::{ZFS_STATISTICS, read_hidden_holders},
        parameters::{COMMAND_LINE, OS_RELEASE},
        read::{MEMINFO, MOUNTINFO, OWN_STATUS, read_numa_nodes},
        resident::read_largest_mapping,
        swap::SWAPS,
        zones::ZONEINFO,
    },
    machine::discovery::Discovery,
    pci::PciAddress,
    report::{advice::boot::read::read_boot, holders::walk::read_processes},
    rocm::kfd_processes::each_process,
    size::MIB,
};

const HOST_FILES: [&str; 11] = [
    MEMINFO,
    SWAPS,
    BUDDYINFO,
    ZONEINFO,
    MOUNTINFO,
    OS_RELEASE,
    cgroup::MEMBERSHIP,
    COMMAND_LINE,
    ZFS_STATISTICS,
    OWN_STATUS,
    "/sys/module/amdgpu/version",
];

/// A process that has less mapped than this is of no account to any rule.
const LARGE_MAPPING: u64 = 32 * MIB;

const TTM_PARAMETERS: &[&str] = &["pages_limit", "page_pool_size"];
const AMDGPU_PARAMETERS: &[&str] =
    &["gttsize", "no_system_mem_limit", "noretry", "ras_enable", "runpm", "vramlimit"];

const CARD_FILES: [&str; 13] = [
    "mem_info_vram_used",
    "mem_info_gtt_used",
    "mem_info_vis_vram_used",
    "device",
    "numa_node",
    "revision",
    "product_name",
    "current_memory_partition",
    "power/control",
    "power/runtime_status",
    "ras/features",
    "uma/carveout",
    "uma/carveout_options",
];

const CGROUP_FILES: [&str; 6] =
    ["memory.max", "memory.high", "memory.current", "memory.stat", "dmem.max", "dmem.current"];
const CGROUP_1_FILES: [&str; 3] = ["memory.limit_in_bytes", "memory.usage_in_bytes", "memory.stat"];

pub(super) fn record(discovery: &Discovery) {
    let Discovery { files, driver, answers, gpus, host, .. } = discovery;
    let read = |path: &str| drop(files.text(path));
    HOST_FILES.into_iter().for_each(read);
    for (module, parameters) in
        TTM_MODULES.map(|name| (name, TTM_PARAMETERS)).into_iter().chain([("amdgpu", AMDGPU_PARAMETERS)])
    {
        parameters.iter().for_each(|name| read(&format!("/sys/module/{module}/parameters/{name}")));
    }
    for card in &driver.cards {
        CARD_FILES.iter().for_each(|name| read(&format!("{}/{name}", card.dir)));
        cards::read_graphics_core(files, &card.dir);
        card.pci.map(|card| cgroup::read_dmem_protected(files, card));
    }
    for node in &driver.nodes {
        read(&format!("{}/mem_banks/0/used_memory", node.dir));
        record_pinned(files, node, &driver.cards);
        let _ = node.gpu_id.and_then(|gpu_id| kfd_use::was_evicted(files, gpu_id));
    }
    for gpu in gpus {
        gpu.identity.look_up_name(files, &answers.environment);
    }
    if gpus.is_empty() {
        discovery.no_gpu();
    }
    read_numa_nodes(files);
    read_hidden_holders(files, host.ttm_module, host.page_size);
    read_boot(files);
    record_cgroups(files);
    record_processes(files, host.visibility);
    let _ = read_largest_mapping(files, host.page_size, LARGE_MAPPING);
}

fn record_pinned(files: &Files, node: &Node, cards: &[Card]) {
    let Ok(NodeProperties { pci, render_minor: Some(minor), .. }) = node.properties else { return };
    let card = cards.iter().find(|card| card.pci.map(PciAddress::slot) == Some(pci.slot()));
    let power =
        card.map(|card| files.read_word(format_args!("{}/power/runtime_status", card.dir), cards::power));
    if node.render_access.is_ok() && render_node::may_be_asked(power) {
        let _ = render_node::read_pinned(files, minor);
    }
}

fn record_cgroups(files: &Files) {
    let membership = files.text(cgroup::MEMBERSHIP).unwrap_or_default();
    for (controller, names) in [("", &CGROUP_FILES[..]), ("memory", &CGROUP_1_FILES)] {
        for folder in cgroup::ancestors(&membership, controller) {
            names.iter().for_each(|name| drop(files.text(&format!("{folder}/{name}"))));
        }
    }
}

fn record_processes(files: &Files, visibility: Visibility) {
    read_processes(files, visibility);
    let _ = each_process(files, |pid| {
        let _ = kfd_use::held_except(files, pid, &[]);
        let _ =
            (files.text(&format!("/proc/{pid}/statm")), files.numbered(&format!("/proc/{pid}/fdinfo"), ""));
        Ok(())
    });
}
