//! The sentences on a pool's size, which do not depend on who uses it.

use crate::{
    amdgpu::{
        placement::Placement,
        profile::AmdgpuProfile,
        routes::takes_ram,
        sample::AmdgpuFacts,
        setup::{DEFAULT_CARVEOUT, gtt_size_differs, never_redirects},
        way::{Way, way},
    },
    fact::Fault,
    finding::{Finding, codes},
    limit::{account::Gap, figures::Figures},
    size::{Size, near},
};

/// `can_rise` says that a higher limit on GTT would be worth a reboot.
pub(super) fn size_findings(
    profile: &AmdgpuProfile,
    figures: &Figures,
    can_rise: bool,
    findings: &mut Vec<Finding>,
) {
    let size = Size(profile.size);
    match (profile.placement, profile.vram, profile.bank) {
        (Placement::Gtt, ..) => redirect_findings(profile, figures, can_rise, findings),
        (Placement::Either, ..) => findings.push(Finding::new(
            codes::APU_POOL_AMBIGUOUS,
            "The files do not show whether hipMalloc draws on the carve-out or on GTT, so the smaller figures are given and may be too low.",
        )),
        (Placement::Partition, vram, _) => {
            let message = format!("This is a partition with {size} of its card's memory; amdgpu's counters cover the whole card.");
            findings.push(Finding::new(codes::PARTITION, message).values(vram.unwrap_or(profile.size), profile.size));
        }
        (Placement::Unified, ..) => {
            let message = format!("This device has no VRAM: its {size} are a share of host RAM, which the host and its peers spend too.");
            findings.push(Finding::new(codes::UNIFIED_MEMORY, message));
        }
        (Placement::Vram, Ok(vram), Ok(bank)) if !near(bank, vram) => {
            let message = format!("KFD's bank is {} but amdgpu's VRAM is {}; the smaller counts, and may be too low.", Size(bank), Size(vram));
            findings.push(Finding::new(codes::KFD_BANK_MISMATCH, message).values(bank, profile.size));
        }
        (Placement::Vram, _, Ok(_)) if profile.integrated && never_redirects(profile) => {
            let message = format!(
                "This kernel keeps hipMalloc within the {size} carve-out, whatever RAM is free; Linux 6.10 and later use GTT instead."
            );
            findings.push(Finding::new(codes::APU_CARVEOUT_ONLY, message));
        }
        (Placement::Vram, ..) => {}
    }
}

fn redirect_findings(
    profile: &AmdgpuProfile,
    figures: &Figures,
    can_rise: bool,
    findings: &mut Vec<Finding>,
) {
    let vram = profile.vram.unwrap_or(0);
    let usable = Size(figures.usable);
    if profile.total() > vram && vram > 0 {
        let message = format!(
            "The kernel sends hipMalloc to GTT, so total is the {} carve-out plus {} of GTT, and only GTT is usable.",
            Size(vram),
            Size(profile.total() - vram)
        );
        findings.push(Finding::new(codes::APU_GTT_ADDED, message).values(vram, profile.total()));
    }
    if vram > profile.settings.carveouts.smallest {
        let message = format!(
            "The {} carve-out is stranded for HIP: this kernel sends hipMalloc to GTT, where {usable} are usable.",
            Size(vram)
        );
        let finding = Finding::new(codes::APU_CARVEOUT_STRANDED, message)
            .warning_if(vram > DEFAULT_CARVEOUT)
            .values(profile.total(), figures.usable);
        findings.push(finding);
    }

    let ttm = profile.machine.ttm;
    if ttm != u64::MAX && ttm > profile.size && !near(ttm, profile.size) {
        let message = format!(
            "The limit on GTT (pages_limit) is {} now, but was {} when amdgpu loaded; it must be set at boot.",
            Size(ttm),
            Size(profile.size)
        );
        findings.push(Finding::new(codes::SETTING_NOT_IN_EFFECT, message).values(ttm, profile.size));
    } else if can_rise {
        findings.extend(limit_finding(profile));
    } else if let Ok(ram) = profile.machine.ram
        && profile.machine.kfd_ram < profile.gtt_limit()
    {
        // The owner chose this limit, and the kernel's own keeps it from doing harm. So there is no remedy.
        let message = format!(
            "The limit on GTT is {}, but of {} of RAM the driver gives HIP at most {}.",
            Size(profile.size),
            Size(ram),
            Size(profile.machine.kfd_ram)
        );
        findings.push(Finding::new(codes::APU_LIMIT_ABOVE_RAM, message).values(profile.size, figures.usable));
    }
}

/// Says which setting holds GTT down.
pub(crate) fn limit_finding(profile: &AmdgpuProfile) -> Option<Finding> {
    if let Some(gtt) = profile.gtt.ok().filter(|_| gtt_size_differs(profile)) {
        let message = format!(
            "amdgpu.gttsize makes GTT {} but the kernel's pages_limit is {}, and programs get the smaller.",
            Size(gtt),
            Size(profile.size)
        );
        return Some(
            Finding::new(codes::APU_GTTSIZE_MISMATCH, message)
                .values(gtt.max(profile.size), profile.gtt_limit()),
        );
    }
    let (limit, ram) = (Size(profile.gtt_limit()), Size(profile.machine.ram.ok()?));
    let message = format!("The kernel's pages_limit holds GTT to {limit} of the host's {ram}.");
    Some(Finding::new(codes::APU_GTT_LIMIT, message))
}

/// The sizes that could not be read, and for which another stands in.
pub(super) fn size_gaps(facts: &AmdgpuFacts) -> impl Iterator<Item = Gap> {
    let profile = &facts.profile;
    let (by_kfd, has_vram) =
        (way(facts) == Way::Kfd, !matches!(profile.placement, Placement::Partition | Placement::Unified));
    let vram = Gap::bridged(
        profile.vram,
        "mem_info_vram_total",
        profile.pci,
        "KFD's bank stands in and total may be too low",
    );
    let effect = "VRAM's size stands in and the figures may be too low, or too high on a partitioned card";
    let bank = Gap::bridged(profile.bank, "KFD's properties and mem_banks/0/properties", profile.pci, effect);
    let ram = Gap::bridged(profile.machine.ram, "MemTotal in /proc/meminfo", None, "usable may be too high");
    let has_bank = profile.bank != Err(Fault::NotRead);
    [
        vram.filter(|_| has_vram),
        bank.filter(|_| by_kfd && has_bank),
        ram.filter(|_| by_kfd && takes_ram(facts)),
    ]
    .into_iter()
    .flatten()
}
