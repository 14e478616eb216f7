//! The sentences for each part of the host's RAM.

use crate::{
    amdgpu::{
        counters::{moved_out, moves_out_in_sleep},
        eviction::RAM_FOR_EVICTED,
        holdings::ram_for_allocator,
        sample::{AmdgpuFacts, Power},
    },
    finding::{Finding, codes},
    host::{facts::RamParts, rows::beyond_cma},
    limit::{resource::Limit, route::Route},
    size::{GIB, MIB, Size},
};

/// A part that moves `free` by less than this needs no sentence.
const NOTEWORTHY: u64 = 128 * MIB;

/// For a route of one stage, whose pool RAM must back.
pub(super) fn ram_findings(facts: &AmdgpuFacts, route: &Route, findings: &mut Vec<Finding>) {
    let (pool, figures) = (route.pool(), route.figures());
    let Some(ram) = ram_for_allocator(facts) else { return };
    // What `free` would be if a part were overlooked.
    let with_ram = |ram_free: u64| pool.free.min(ram_free);
    let counted = ram.free_for_gtt();
    let moves_free = |raw: u64| raw.abs_diff(with_ram(counted)) >= NOTEWORTHY;

    let raw = with_ram(counted + ram.in_cma);
    if moves_free(raw) || beyond_cma(route) >= NOTEWORTHY {
        findings.push(cma_finding(&ram).values(raw, figures.free));
    }
    let mut name_part = |code, ram_free: u64, message: String, remedy: &str| {
        let raw = with_ram(ram_free);
        if moves_free(raw) {
            findings.push(Finding::new(code, message).values(raw, figures.free).with_remedy(remedy));
        }
    };

    let mapped = ram.kept_for_mappings();
    let message = format!(
        "Other programs have files mapped, such as a model's weights; Linux calls {} of page cache available, but taking any of it may stall them.",
        Size(mapped)
    );
    let remedy = "Stop those programs, or plan with obtainable if they may be slowed down.";
    name_part(codes::MAPPED_FILES, counted + mapped, message, remedy);

    let behind_swap = ram.kept_cache - mapped + ram.slow_caches;
    let message = format!(
        "The kernel's caches hold {} of RAM that it gives up only while it swaps programs out or takes their mapped files, so that is obtainable and not free.",
        Size(behind_swap)
    );
    let remedy = "Plan with obtainable if other programs may be slowed down, or empty the caches with: echo 3 | sudo tee /proc/sys/vm/drop_caches";
    name_part(codes::SWAPS_FIRST, counted + behind_swap, message, remedy);

    let message = format!(
        "Up to {} of free RAM lie in small blocks; the kernel swaps programs out or takes their mapped files before it gives those to a GPU, so they are obtainable and not free.",
        Size(ram.fragmented)
    );
    let remedy = "Plan with obtainable if other programs may be slowed down, or join the blocks with: echo 1 | sudo tee /proc/sys/vm/compact_memory";
    name_part(codes::RAM_FRAGMENTED, counted + ram.fragmented, message, remedy);

    let about = if ram.ttm_pool_is_estimate { "An estimated " } else { "" };
    let message = format!(
        "{about}{} of RAM are freed GPU pages that the kernel keeps for the next buffer; other tools show them as used, but they are free.",
        Size(ram.ttm_pool)
    );
    let remedy = format!(
        "Nothing is needed. To keep that pool small, boot with {}.page_pool_size=262144.",
        facts.profile.settings.ttm_module
    );
    name_part(codes::TTM_POOL, counted.saturating_sub(ram.ttm_pool), message, &remedy);

    let message = format!(
        "Nothing accounts for {} of RAM; the kernel may be keeping freed GPU pages there, or something else may hold it, so it does not count.",
        Size(ram.maybe_ttm_pool)
    );
    let remedy = "Give such pages back with: echo 2 | sudo tee /proc/sys/vm/drop_caches";
    name_part(codes::TTM_POOL, counted + ram.maybe_ttm_pool, message, remedy);

    let message =
        format!("ZFS's cache holds {} of RAM that it gives up on demand, so they are free.", Size(ram.zfs));
    let remedy = "If a load outruns the cache's shrinking, lower the zfs module's zfs_arc_max.";
    name_part(codes::ZFS_CACHE, counted.saturating_sub(ram.zfs), message, remedy);

    let pressure = |whose: &str| {
        let (free, room) = (Size(figures.free), Size(pool.free));
        format!(
            "This device allocates host RAM, and {whose} has only {free} available, though the pool has room for {room}."
        )
    };
    let is_short_of_a_copy = route.binding().is_some_and(|row| *row.resource == RAM_FOR_EVICTED);
    let finding = match route.limited_by() {
        Limit::HostMemory if !is_short_of_a_copy => {
            Some(Finding::new(codes::HOST_PRESSURE, pressure("the host")))
        }
        Limit::NumaNode => Some(Finding::new(codes::NUMA_PRESSURE, pressure("its own NUMA node"))),
        _ => None,
    };
    findings.extend(finding.map(|finding| finding.values(pool.free, figures.free)));
}

pub(super) fn eviction_finding(facts: &AmdgpuFacts, route: &Route) -> Option<Finding> {
    let without = route.only(|row| *row.resource != RAM_FOR_EVICTED).figures().obtainable;
    let with = route.row(&RAM_FOR_EVICTED)?.obtainable();
    let message = format!(
        "Evicted buffers go to the host's RAM, which has only {} for them; allocating past obtainable gets a program killed.",
        Size(facts.sample.ram.ok()?.obtainable_for_gtt())
    );
    (without.saturating_sub(with) >= NOTEWORTHY)
        .then(|| Finding::new(codes::EVICTION_NEEDS_RAM, message).values(without, with))
}

pub(super) fn sleep_findings(facts: &AmdgpuFacts, route: &Route, findings: &mut Vec<Finding>) {
    let pool = route.pool();
    let is_asleep = facts.sample.power == Ok(Power::Asleep);
    if is_asleep && moved_out(facts) >= NOTEWORTHY {
        let about = if facts.sample.moved_out.is_some_and(|moved| moved.is_partial) { "up to " } else { "" };
        let message = format!(
            "The card is asleep, and {about}{} of programs' buffers wait in RAM; they come back when it wakes, so they count as used.",
            Size(moved_out(facts))
        );
        let raw = pool.free.saturating_add(moved_out(facts)).min(pool.usable);
        findings.push(Finding::new(codes::CARD_ASLEEP, message).values(raw, pool.free));
    }
    let (Some(in_vram), Ok(ram)) = (moves_out_in_sleep(facts), facts.sample.ram) else { return };
    let available = Size(ram.obtainable_for_gtt());
    if in_vram > available.0 {
        let message = format!(
            "The card may go to sleep when it is idle, which moves the {} in its VRAM to RAM; the host has only {available} available, and would run out.",
            Size(in_vram)
        );
        let card = facts.profile.card.map_or_else(|| "ADDRESS".to_owned(), |card| card.to_string());
        let remedy = format!("Keep it awake: echo on | sudo tee /sys/bus/pci/devices/{card}/power/control");
        findings.push(
            Finding::new(codes::SLEEP_NEEDS_RAM, message).values(in_vram, available.0).with_remedy(remedy),
        );
    }
}

fn cma_finding(ram: &RamParts) -> Finding {
    let size = if ram.cma_fault.is_some() { "at least " } else { "" };
    let message = format!(
        "The kernel has set aside {size}{} of RAM as CMA blocks; Linux counts them as available, but a GPU's buffers cannot lie there.",
        Size(ram.cma_size)
    );
    Finding::new(codes::CMA, message).warning_if(ram.cma_size > GIB).with_remedy(
        "Boot with kho=off, which ends kexec handover's reserve, and without any cma= parameter.",
    )
}
