//! The sentences for a reading on Linux.

pub(crate) mod hardware;
mod in_ram;
pub(crate) mod sizes;

use crate::{
    allocator::Allocator,
    amdgpu::{
        counters::{compute_use, noteworthy_use, runtime_available, unlisted_use, vram_used},
        placement::Placement,
        remedies,
        routes::{idle_usable, takes_ram},
        rows::{KFD_RAM, VRAM},
        sample::AmdgpuFacts,
        submissions::GTT_FOR_SUBMISSIONS,
        way::{Way, way},
    },
    finding::{Finding, codes},
    limit::{
        account::{Account, Stage},
        route::Route,
    },
    rocm::{
        context::Context,
        findings::{free_finding, managed_finding, total_finding},
    },
    size::{GIB, MIB, Size, is_clearly_more},
};

/// `route` is without the user's caps.
pub(crate) fn amdgpu_findings(facts: &AmdgpuFacts, route: &Route, context: &Context) -> Vec<Finding> {
    let mut findings = amdgpu_doubts(facts, route);
    findings.extend(gtt_filled(route));
    match (facts.allocator, way(facts)) {
        (Allocator::Hip, _) => for_hip(facts, route, context, &mut findings),
        (_, Way::Radv) => for_vulkan(facts, route, &mut findings),
        (_, Way::OwnPages) => for_own_pages(facts, route, &mut findings),
        (_, Way::Kfd) => {
            let message = "Nothing is known of Vulkan on this device, so hipMalloc's figures are given.";
            findings.push(Finding::new(codes::ALLOCATOR_UNVERIFIED, message));
        }
    }
    of_containers(facts, route, &mut findings);
    findings
}

/// Every input that could not be read, with the way that the figures may err.
pub(crate) fn amdgpu_doubts(facts: &AmdgpuFacts, route: &Route) -> Vec<Finding> {
    let mut gaps = route.gaps();
    gaps.extend(sizes::size_gaps(facts));
    gaps.iter().map(Finding::of_gap).collect()
}

fn for_hip(facts: &AmdgpuFacts, route: &Route, context: &Context, findings: &mut Vec<Finding>) {
    let (figures, caps) = (route.figures(), &context.caps);
    sizes::size_findings(&facts.profile, &figures, remedies::raise_limit(facts, caps).is_some(), findings);
    findings.extend(vulkan_gets_more(facts, figures.usable));
    of_use(facts, route, findings);
    if takes_ram(facts) {
        in_ram::ram_findings(facts, route, findings);
    } else {
        in_ram::sleep_findings(facts, route, findings);
    }
    findings.extend(in_ram::eviction_finding(facts, route));
    of_runtime(facts, figures.free, context, findings);
    findings.extend(managed_finding(context, figures.free));
    let changes = remedies::changes(facts, caps, findings);
    remedies::attach(&facts.profile, &changes, findings);
}

fn gtt_filled(route: &Route) -> Option<Finding> {
    route.row(&GTT_FOR_SUBMISSIONS)?;
    let message = "Compute processes may have filled GTT, where every program keeps its commands for the GPU, so any work would evict their buffers and nothing is free.";
    let otherwise = route.only(|row| *row.resource != GTT_FOR_SUBMISSIONS).figures().free;
    let remedy = "End one of them; amdmem holders lists them.";
    Some(Finding::new(codes::GTT_FILLED, message).values(otherwise, 0).with_remedy(remedy))
}

fn for_vulkan(facts: &AmdgpuFacts, route: &Route, findings: &mut Vec<Finding>) {
    if !facts.profile.integrated {
        findings.extend(hardware::small_bar(&facts.profile));
        return in_ram::sleep_findings(facts, route, findings);
    }
    let (carveout, gtt) = (facts.profile.vram.unwrap_or(0), route.stage(Stage::Overflow));
    let message = format!(
        "Vulkan fills the {} carve-out and goes on in {} of GTT, so both count; no single buffer spans the two.",
        Size(carveout),
        Size(gtt.pool().usable)
    );
    findings.push(Finding::new(codes::APU_GTT_ADDED, message).values(carveout, route.total));
    in_ram::ram_findings(facts, &gtt, findings);
}

fn for_own_pages(facts: &AmdgpuFacts, route: &Route, findings: &mut Vec<Finding>) {
    let AmdgpuFacts { profile, sample, allocator } = facts;
    in_ram::ram_findings(facts, route, findings);
    let carveout =
        profile.vram.ok().filter(|_| profile.integrated && profile.placement != Placement::Unified);
    findings.extend(carveout.and_then(|size| hardware::carveout_out_of_reach(*allocator, size)));
    let in_gtt = sample
        .kfd_use
        .ok()
        .filter(|_| profile.placement.draws_on_host())
        .map_or(0, |kfd_use| kfd_use.on_device);
    let in_ram = sample.ram.map_or(u64::MAX, |ram| ram.free_for_programs());
    findings.extend(pinned_unseen(in_ram.min(route.pool().usable.saturating_sub(in_gtt)), route));
    if *allocator == Allocator::Managed && profile.may_have_xnack {
        let message = format!(
            "With XNACK on, this GPU may also move managed memory into VRAM; that was never measured, so only the {} of host RAM count.",
            Size(route.figures().usable)
        );
        findings.push(Finding::new(codes::ALLOCATOR_UNVERIFIED, message));
    }
}

fn vulkan_gets_more(AmdgpuFacts { profile, sample, .. }: &AmdgpuFacts, by_hip: u64) -> Option<Finding> {
    let vulkan = profile.integrated.then(|| idle_usable(profile, sample.pinned, Allocator::Vulkan))?;
    let message = format!(
        "Vulkan reaches both the carve-out and GTT, so it can use {} where HIP has {}; see amdmem --for vulkan.",
        Size(vulkan),
        Size(by_hip)
    );
    let gets_more =
        is_clearly_more(vulkan, by_hip) && vulkan > idle_usable(profile, sample.pinned, Allocator::Hip);
    gets_more.then(|| Finding::new(codes::VULKAN_GETS_MORE, message).values(by_hip, vulkan))
}

/// `most` is what `free` would be if nobody had pinned anything.
fn pinned_unseen(most: u64, route: &Route) -> Option<Finding> {
    let free = route.binding().filter(|row| *row.resource == KFD_RAM)?.free();
    let doubt = most.checked_sub(free).filter(|&doubt| doubt > 256 * MIB)?;
    let message = format!(
        "Pinned and managed memory spend KFD's limit on RAM, and no file shows them, so all of compute processes' own RAM counts; free may be up to {} too low.",
        Size(doubt)
    );
    Some(Finding::new(codes::PINNED_UNSEEN, message).values(most, free))
}

fn of_use(facts: &AmdgpuFacts, route: &Route, findings: &mut Vec<Finding>) {
    // A filled GTT leaves nothing free, though nobody may be using the pool.
    let pool = route.only(|row| *row.resource != GTT_FOR_SUBMISSIONS).pool();
    let free = route.figures().free;
    let outside_kfd = pool.obtainable - pool.free;
    if outside_kfd > noteworthy_use(facts)
        && free == pool.free
        && facts.profile.placement != Placement::Either
    {
        let message = format!(
            "{} are in use that KFD and hipMemGetInfo do not count, as a rule by the desktop or Vulkan; allocating past free would evict those.",
            Size(outside_kfd)
        );
        findings.push(Finding::new(codes::GRAPHICS_USE, message).values(pool.obtainable, pool.free));
    }
    let unlisted = unlisted_use(facts);
    if unlisted > noteworthy_use(facts) && runtime_available(facts).is_none() {
        let message = match facts.sample.unlisted {
            Ok(_) => format!(
                "Compute processes hold {} that KFD's files do not list, and that cannot be evicted.",
                Size(unlisted)
            ),
            Err(_) if facts.profile.placement == Placement::Partition => format!(
                "Compute processes hold {} of this card that KFD's files do not list, on any of its partitions; that counts as held on each, so the figures may be too low.",
                Size(unlisted)
            ),
            Err(_) => format!(
                "Compute processes cannot be looked into from here, and may hold up to {} that KFD's files do not list; that counts as held, so the figures may be too low.",
                Size(unlisted)
            ),
        };
        let raw = pool.obtainable.saturating_add(unlisted).min(pool.usable);
        findings.push(Finding::new(codes::UNLISTED_COMPUTE, message).values(raw, pool.obtainable));
    }
    findings.extend(pinned_unseen(pool.free, route));
    if let (Placement::Vram, Some(held), Ok(used)) =
        (facts.profile.placement, compute_use(facts), vram_used(facts))
        && held > used.saturating_add(GIB)
    {
        let message = format!(
            "Compute processes hold {} but only {} of VRAM is in use, so some have been evicted and run slowly.",
            Size(held),
            Size(used)
        );
        findings.push(
            Finding::new(codes::COMPUTE_EVICTED, message)
                .values(route.row(&VRAM).map_or(0, Account::free), free),
        );
    }
}

fn of_containers(facts: &AmdgpuFacts, route: &Route, findings: &mut Vec<Finding>) {
    let AmdgpuFacts { profile, sample, .. } = facts;
    if profile.reads_numa_nodes && takes_ram(facts) {
        findings.push(Finding::new(
            codes::CONTAINER_MEMINFO,
            "/proc/meminfo is hidden or describes this container, so the host's RAM is read from its NUMA nodes.",
        ));
    }
    let memory_limit = match way(facts) {
        Way::OwnPages => sample.memory_cgroup.and_then(|cgroup| cgroup.limit),
        _ => profile.settings.memory_cgroup.filter(|_| takes_ram(facts)),
    };
    if let Some(limit) = memory_limit {
        let message = format!(
            "A memory cgroup limits this process to {}, which binds pinned and managed memory but not hipMalloc or Vulkan.",
            Size(limit)
        );
        findings.push(Finding::new(codes::MEMORY_CGROUP, message));
    }
    if let Some(limit) = sample.dmem.and_then(|dmem| dmem.limit).filter(|&limit| limit < profile.total()) {
        let message = format!(
            "A dmem cgroup limits this process's VRAM to {}, which hipMemGetInfo does not show.",
            Size(limit)
        );
        findings.push(Finding::new(codes::DMEM_CGROUP, message).values(profile.size, route.figures().usable));
    }
}

fn of_runtime(facts: &AmdgpuFacts, free: u64, context: &Context, findings: &mut Vec<Finding>) {
    let (profile, runtime) = (&facts.profile, facts.sample.runtime);
    let hsa_total = runtime.and_then(|runtime| runtime.pool_size);
    findings.extend(total_finding(context, hsa_total, profile.size, profile.machine.ram));
    let reports = [runtime.and_then(|runtime| runtime.available.ok()), context.hip.and_then(|hip| hip.free)];
    findings.extend(
        reports.into_iter().flatten().find_map(|reported| free_finding(reported, profile.size, free)),
    );
    if let Some(fault) = runtime.and_then(|runtime| runtime.available.err()) {
        let message = format!("HSA gives no free figure ({fault}), so the driver's files stand in.");
        let remedy = "ROCm 5.3 on Linux 6.0, or later ones, give it.";
        findings.push(Finding::new(codes::RUNTIME_FREE_UNAVAILABLE, message).with_remedy(remedy));
    }
}
