//! What would make a plan fit: who holds the memory, or a remedy.

use amdmem::{
    Advice, Allocator, Device, Fit, Holders, Limit, Machine, PoolFit, Selector, ShareKind, Size, codes,
};

use crate::{outcome::Outcome, request::Target, source::Source};

const HOLDERS_NAMED: usize = 3;

/// Findings that matter to a plan, even to one that fits.
const ABOUT_LOADING: [&str; 3] = [codes::IGPU_IS_FIRST, codes::MODEL_EXCEEDS_RAM, codes::WDDM_SPILL];

pub fn for_plan(
    source: &Source,
    requests: &[(Target, u64)],
    allocator: Allocator,
    fit: &Fit,
) -> Outcome<Vec<String>> {
    // A child's snapshot has no names of processes.
    let machine = source.live_machine();
    let mut hints = Vec::new();
    for (device, selector, bytes) in sum_by_device(machine, requests)? {
        let needed = if fit.fits { bytes } else { bytes.saturating_add(fit.margin) };
        let Ok(advice) = machine.advice_for(selector.clone(), allocator, Some(needed)) else { continue };
        if !fit.fits {
            hints.extend(for_device(&device, selector, &advice, needed, fit));
            let names_vulkan = fit.caveats.iter().any(|caveat| caveat.contains("Vulkan"));
            if allocator == Allocator::Hip && needed > advice.memory.free() && !names_vulkan {
                hints.extend(under_vulkan(&device, needed));
            }
        }
        let about_loading = advice.findings.iter().filter(|finding| ABOUT_LOADING.contains(&finding.code()));
        hints.extend(about_loading.map(ToString::to_string));
    }
    hints.extend(fit.pools.iter().filter(|pool| pool.shortfall > 0).filter_map(for_short_pool));

    let short = fit.pools.iter().map(|pool| pool.shortfall).max().unwrap_or(0);
    if (1..=fit.margin).contains(&short) {
        hints.push(format!("It would fit with --margin {}MiB.", (fit.margin - short) >> 20));
    } else if short > 0 && hints.is_empty() {
        hints.push(format!("Ask for {} less.", Size(short)));
    }
    Ok(hints)
}

/// Each device that the requests name, with the first name that they give it, and all that they ask of it.
fn sum_by_device<'a>(
    machine: &Machine,
    requests: &'a [(Target, u64)],
) -> Outcome<Vec<(Device, &'a Selector, u64)>> {
    let mut sums = Vec::<(Device, &Selector, u64)>::new();
    for (target, bytes) in requests {
        let Target::Device(selector) = target else { continue };
        let device = machine.device(selector.clone())?;
        let is_same =
            |other: &Device| other.pci() == device.pci() && other.hip_ordinal() == device.hip_ordinal();
        match sums.iter_mut().find(|(other, ..)| is_same(other)) {
            Some((.., sum)) => *sum = sum.saturating_add(*bytes),
            None => sums.push((device, selector, *bytes)),
        }
    }
    Ok(sums)
}

fn for_short_pool(pool: &PoolFit) -> Option<String> {
    let short = Size(pool.shortfall);
    match pool.kind {
        PoolFit::HOST if pool.possible => {
            Some(format!("Close programs until {short} more of RAM are available."))
        }
        PoolFit::CGROUP => Some(format!("Raise the memory limit of this container or service by {short}.")),
        PoolFit::LARGEST_BUFFER => Some(format!("Make the largest buffer {short} smaller, or split it.")),
        _ => None,
    }
}

fn for_device(device: &Device, selector: &Selector, advice: &Advice, needed: u64, fit: &Fit) -> Vec<String> {
    let (memory, name) = (&advice.memory, format!("device {selector}"));
    if let Some(remedy) = advice.remedies.iter().find(|remedy| remedy.gain.is_some()) {
        let option = match memory.allocator() {
            Allocator::Hip => String::new(),
            other => format!(" --for {other}"),
        };
        return vec![format!(
            "{} amdmem explain {selector}{option} --all-steps gives the steps.",
            remedy.summary
        )];
    }
    if needed > memory.usable() {
        return vec![format!(
            "Even when idle, {name} holds only {}, and no advisable setting gives enough. Use a smaller model, or put less of it on this device.",
            Size(memory.usable())
        )];
    }
    let Ok(holders) = device.holders() else { return Vec::new() };
    let mut hints = Vec::from_iter(claims(&name, &holders));
    let is_short = |kind: &str| fit.pools.iter().any(|pool| pool.shortfall > 0 && pool.kind == kind);
    let shares_a_short_pool =
        memory.draws_on_host() && (is_short(PoolFit::HOST) || is_short(PoolFit::SHARED));
    if needed <= memory.free() && !shares_a_short_pool {
        return hints;
    }
    hints.extend(held_by(&name, &holders));
    let causes = [codes::MEMORY_UNHELD, codes::CMA, codes::MAPPED_FILES, codes::USER_CAP, codes::DMEM_CGROUP];
    let causes = advice.findings.iter().filter(|finding| causes.contains(&finding.code()));
    hints.extend(causes.map(ToString::to_string));
    for share in memory.breakdown() {
        let bytes = Size(share.bytes);
        match share.kind {
            ShareKind::HostPressure if memory.limited_by() == Limit::HostMemory => hints.push(format!(
                "This device allocates the host's RAM, and other programs' use of that takes {bytes} from it; close some."
            )),
            ShareKind::OtherPrograms if holders.processes.is_empty() && share.bytes >= needed.saturating_sub(memory.free()) => {
                hints.push(format!("Other programs hold {bytes} of {name}; close some. {}", holders.blind_spots.join(" ")));
            }
            _ => {}
        }
    }
    if (memory.free() + 1..=memory.obtainable()).contains(&needed) {
        hints.push(
            "The driver would grant it even now, by pushing other programs' buffers out, which slows them."
                .to_owned(),
        );
    }
    hints
}

fn under_vulkan(device: &Device, needed: u64) -> Option<String> {
    let free = device.memory_for(Allocator::Vulkan).ok()?.free();
    (device.is_integrated() && free >= needed).then(|| {
        format!(
            "An engine that uses Vulkan has {} free on this device now; check with --for vulkan.",
            Size(free)
        )
    })
}

fn held_by(name: &str, holders: &Holders) -> Option<String> {
    let largest = holders.processes.iter().filter(|holder| holder.bytes > 0).take(HOLDERS_NAMED);
    let named: Vec<_> = largest
        .map(|holder| {
            format!("{} holds {}", process(holder.name.as_deref(), Some(holder.pid)), Size(holder.bytes))
        })
        .collect();
    let rest = if holders.processes.len() > named.len() { " amdmem holders lists the rest." } else { "" };
    (!named.is_empty()).then(|| format!("On {name}, {}.{rest}", named.join(", ")))
}

fn claims(name: &str, holders: &Holders) -> Option<String> {
    let named: Vec<_> = (holders.claims.iter().filter(|claim| claim.outstanding > 0))
        .map(|claim| {
            format!("{} has claimed {}", process(claim.name.as_deref(), claim.pid), Size(claim.outstanding))
        })
        .collect();
    (!named.is_empty()).then(|| format!("On {name}, {}, beyond what is allocated.", named.join(", ")))
}

fn process(name: Option<&str>, pid: Option<u32>) -> String {
    match (name, pid) {
        (Some(name), Some(pid)) => format!("{name} (process {pid})"),
        (None, Some(pid)) => format!("process {pid}"),
        (Some(name), None) => name.to_owned(),
        (None, None) => "a process in another container".to_owned(),
    }
}
