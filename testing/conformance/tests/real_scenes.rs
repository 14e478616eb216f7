//! Holds the simulator to what Linux's real driver did in the recorded scenes. amdmem takes no part.
//!
//! The simulator gets each scene's machine and steps, and from the recording only the state of the host's RAM,
//! which it has no means to predict. Its counters, its ioctl and its grants must then be the driver's.
#![cfg(target_os = "linux")]

use std::{collections::BTreeSet, fs};

use amdmem_real_driver::{
    recording::{self, Recording, View},
    scenes::{self, Step, pci_address},
};
use amdmem_sim::{Cma, Description, Gpu, Kernel, Kind, Redirect, Tree, judge, machines::*};
use serde_json::Value;

const PAGE: u64 = 4096;
const CALLER: u32 = 1;
const NEIGHBOUR: u32 = 2;

/// The driver's own small buffers, page tables, and the steps in which the guest allocates.
const DRIVER_NOISE: u64 = 32 * MIB;
/// The size of a neighbour's buffers. The driver moves whole ones out of a full card, and the simulator single pages.
const BUFFER: u64 = 64 * MIB;
/// The simulator stops at `MemAvailable`, and the kernel goes on into the reserve that this figure leaves out.
const RAM_RESERVE: u64 = 256 * MIB;

/// The sum of the numbers that follow `key` at the start of a line.
fn sum_after(key: &str, text: &str) -> u64 {
    let number =
        |line: &str| line.trim_start().strip_prefix(key)?.split_whitespace().next()?.parse::<u64>().ok();
    text.lines().filter_map(number).sum()
}

struct Recorded(Value);

impl Recorded {
    fn new(recording: &Recording, view: View) -> Self {
        Self(serde_json::from_str(recording.snapshots.text(view)).unwrap())
    }

    fn text(&self, path: &str) -> &str {
        self.0["files"][path]["Ok"].as_str().unwrap_or_else(|| panic!("{path} was not recorded"))
    }

    fn meminfo(&self, key: &str) -> u64 {
        sum_after(&format!("{key}:"), self.text("/proc/meminfo")) * 1024
    }
}

fn kfd_kind(kind: scenes::Kind) -> Option<Kind> {
    match kind {
        _ if kind.is_hips() => Some(Kind::Device),
        scenes::Kind::ComputeHost => Some(Kind::HostGtt),
        scenes::Kind::Pinned | scenes::Kind::Managed | scenes::Kind::Registered => Some(Kind::UserPointer),
        _ => None,
    }
}

/// The last value wins, and -1 is the default.
fn parameter(machine: &scenes::Machine, name: &str) -> Option<u64> {
    machine.parameters.iter().rev().find_map(|word| word.strip_prefix(name))?.parse().ok()
}

/// The simulator has no Vulkan, no swap on a disk, and no driver that is unbound or whose limit changes while it runs.
/// Nor does it have dirty files or fragments, refuse a neighbour, overfill GTT, give a desktop buffers of several sizes, or
/// keep buffers where a program that has left has pushed them.
fn can_be_simulated(Recording { machine, scene, .. }: &Recording) -> bool {
    let in_gtt = |step: &Step| match *step {
        Step::Hold { kind: scenes::Kind::ComputeHost, mib, .. } => mib,
        _ => 0,
    };
    let desktop_buffer = |step: &Step| match *step {
        Step::Hold { kind: scenes::Kind::GraphicsVram, buffer, .. } => Some(buffer),
        _ => None,
    };
    if scene.drawn
        || scene.steps.iter().filter_map(desktop_buffer).collect::<BTreeSet<_>>().len() > 1
        || parameter(machine, "amdgpu.gttsize=")
            .is_some_and(|gtt| scene.steps.iter().map(in_gtt).sum::<u64>() > gtt)
    {
        return false;
    }
    let kinds = scene.caller.first.iter().map(|part| part.kind).chain([scene.caller.fills]);
    let is_beyond_it = |step: &Step| match step {
        Step::Unbind | Step::Bind | Step::PagesLimit { .. } | Step::Swap { .. } => true,
        Step::Hold { kind, .. } => matches!(kind, scenes::Kind::DirtyFile | scenes::Kind::ScatteredRam),
        Step::Release { kind, .. } => matches!(kind, scenes::Kind::GraphicsVram | scenes::Kind::GraphicsGtt),
        _ => false,
    };
    kinds.map(kfd_kind).all(|kind| kind.is_some()) && !scene.steps.iter().any(is_beyond_it)
}

fn describe(
    Recording { machine, scene, outcome, kernel, .. }: &Recording,
    recorded: &Recorded,
) -> Description {
    let parameter = |name| parameter(machine, name);
    let held = |wanted: &[scenes::Kind], on: usize| -> u64 {
        let size = |step: &Step| match *step {
            Step::Hold { kind, mib, gpu, .. } if wanted.contains(&kind) && gpu == on => mib * MIB,
            _ => 0,
        };
        scene.steps.iter().map(size).sum()
    };
    let gpu = |(index, gpu): (usize, &scenes::Gpu)| Gpu {
        pci: Some(pci_address(index)),
        vram_total: gpu.vram * MIB,
        pinned: Some(gpu.pinned * MIB),
        vram_used: gpu.pinned * MIB + held(&[scenes::Kind::GraphicsVram], index),
        gtt_used: held(&[scenes::Kind::GraphicsGtt, scenes::Kind::GraphicsUncached], index),
        graphics_buffer: scene.steps.iter().find_map(|step| match *step {
            Step::Hold { kind: scenes::Kind::GraphicsVram | scenes::Kind::GraphicsGtt, buffer, .. } => {
                Some(buffer? * MIB)
            }
            _ => None,
        }),
        gtt_total: parameter("amdgpu.gttsize=").map(|mib| mib * MIB),
        ..if gpu.apu { apu(0) } else { card() }
    };
    let page_cache = recorded.meminfo("Active(file)") + recorded.meminfo("Inactive(file)");
    let (size, free) =
        (sum_after("cma ", recorded.text("/proc/zoneinfo")) * PAGE, recorded.meminfo("CmaFree"));
    let is_stable = *kernel == scenes::Kernel::Stable;
    Description {
        kernel: Some(outcome.linux.clone()),
        redirect: Some(if is_stable { Redirect::Always } else { Redirect::IfLarger }),
        svm: !is_stable,
        mem_total: recorded.meminfo("MemTotal"),
        mem_available: Some(recorded.meminfo("MemAvailable")),
        mapped_files: held(&[scenes::Kind::MappedFile], 0),
        // The newest kernel takes such cache before any mapped file, as it does older cache.
        newer_cache: scene.steps.last().map_or(0, |step| match *step {
            Step::Release { kind: scenes::Kind::MappedFile, mib, .. } if is_stable => mib * MIB,
            _ => 0,
        }),
        ttm_pool: outcome.pooled * MIB,
        // No file says how much of the page cache is in CMA blocks. It is most, wherever there is much.
        cma: Some(Cma { size, free, cache: page_cache.min(size - free), hidden: false }),
        ttm_pages_limit: parameter("ttm.pages_limit="),
        cgroup_memory_max: scene.caller.memory_max.map(|mib| mib * MIB),
        gpus: machine.gpus.iter().enumerate().map(gpu).collect(),
        ..Default::default()
    }
}

/// Boots the machine, and lets the scene's compute processes allocate.
fn stage(description: &Description, scene: &scenes::Scene) -> Kernel {
    let mut kernel = Kernel::new(description);
    for &step in &scene.steps {
        if let Step::Hold { kind, mib, buffer, gpu } = step
            && let Some(kind) = kfd_kind(kind)
        {
            let buffer = buffer.unwrap_or(BUFFER / MIB);
            for held in (0..mib).step_by(buffer as usize) {
                kernel.allocate(NEIGHBOUR, gpu, kind, buffer.min(mib - held) * MIB).unwrap();
            }
        }
    }
    kernel
}

fn fill(kernel: &mut Kernel, scenes::Scene { caller, .. }: &scenes::Scene) -> judge::Amounts {
    for part in &caller.first {
        kernel.allocate(CALLER, caller.gpu, kfd_kind(part.kind).unwrap(), part.mib * MIB).unwrap();
    }
    kernel.fill(caller.gpu, kfd_kind(caller.fills).unwrap())
}

fn simulated_file(kernel: &Kernel, path: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    Tree::create(folder.path(), kernel).unwrap();
    fs::read_to_string(folder.path().join(&path[1..])).unwrap()
}

fn differences(recording: &Recording) -> Vec<String> {
    let Recording { scene, outcome, .. } = recording;
    let (recorded, node) = (Recorded::new(recording, View::Files), scene.caller.gpu);
    let mut description = describe(recording, &recorded);
    // The recorded RAM is what the neighbours left, so a trial shows how much to give them.
    let plenty = Description { mem_available: Some(description.mem_total), ..description.clone() };
    let left = sum_after("MemAvailable:", &simulated_file(&stage(&plenty, scene), "/proc/meminfo")) * 1024;
    description.mem_available = Some(recorded.meminfo("MemAvailable") + description.mem_total - left);
    let mut kernel = stage(&description, scene);

    let mut differences = Vec::new();
    let mut compare = |what: &str, simulated: u64, real: u64, [most_below, most_above]: [u64; 2]| {
        if simulated > real + most_above || simulated + most_below < real {
            differences.push(format!(
                "{}: {what} is {} MiB, not {}",
                recording.name(),
                simulated / MIB,
                real / MIB
            ));
        }
    };
    let card = |name| (format!("/sys/class/drm/card{node}/device/mem_info_{name}"), "");
    let bank =
        (format!("/sys/class/kfd/kfd/topology/nodes/{}/mem_banks/0/properties", node + 1), "size_in_bytes");
    for (path, key) in [card("gtt_total"), card("vram_used"), card("gtt_used"), bank] {
        compare(
            &path,
            sum_after(key, &simulated_file(&kernel, &path)),
            sum_after(key, recorded.text(&path)),
            [BUFFER; 2],
        );
    }
    let agents = &Recorded::new(recording, View::Runtime).0["answers"]["runtime"]["hsa"]["Ok"];
    compare(
        "the ioctl's figure",
        kernel.available(node),
        agents[node]["available"]["Ok"].as_u64().unwrap(),
        [DRIVER_NOISE; 2],
    );

    let (amounts, with_plenty) = (fill(&mut kernel, scene), fill(&mut stage(&plenty, scene), scene));
    for (what, simulated, unhindered, real) in [
        ("the first displacement", amounts.undisturbed, with_plenty.undisturbed, outcome.gentle),
        ("the last grant", amounts.in_all, with_plenty.in_all, outcome.granted),
    ] {
        let most_below = if simulated < unhindered { RAM_RESERVE } else { DRIVER_NOISE };
        compare(what, simulated, real * MIB, [most_below, DRIVER_NOISE]);
    }
    differences
}

#[test]
fn the_simulator_does_what_the_real_driver_did() {
    let mut recordings = recording::committed().unwrap();
    recordings.retain(can_be_simulated);
    assert!(!recordings.is_empty());
    let differences: Vec<_> = recordings.iter().flat_map(differences).collect();
    assert!(differences.is_empty(), "in {} recordings: {differences:#?}", recordings.len());
}
