//! What would make a plan fit: who holds the memory, or a remedy.

use super::Advice;
use crate::{
    allocator::Allocator,
    error::Result,
    finding::codes,
    host::rows::COMMIT,
    limit::{resource::Limit, share::ShareKind},
    machine::{device::Device, driver::DriverFacts, handle::Machine},
    plan::{
        answer::{Fit, PoolFit},
        ledger::Payer,
        request::Plan,
        weigh::ResolvedPlan,
    },
    report::holders::holder::Holders,
    size::Size,
    wddm::findings::COST_OF_OBTAINING,
};

const HOLDERS_NAMED: usize = 3;

/// Findings that matter to a plan, even to one that fits.
const ABOUT_LOADING: [&str; 3] = [codes::IGPU_IS_FIRST, codes::MODEL_EXCEEDS_RAM, codes::WDDM_SPILL];

impl Machine {
    /// Sentences for a person on what would make a plan fit: who holds the memory, which other GPU has the room, or a
    /// remedy. `fit` is the plan's answer. One that fits gets only warnings about loading. It is not for polling.
    ///
    /// # Errors
    /// Those of [`fit`](Self::fit).
    pub fn hints(&self, plan: &Plan, fit: &Fit) -> Result<Vec<String>> {
        let plan = ResolvedPlan::new(self, plan)?;
        let mut hints = Vec::new();
        for (&(place, allocator), &bytes) in &plan.devices {
            let Some(device) = self.all().get(place).filter(|_| allocator != Allocator::Pinned) else {
                continue;
            };
            let needed = if fit.fits { bytes } else { bytes.saturating_add(fit.margin) };
            let Ok(advice) = self.advice_on(device, allocator, Some(needed)) else { continue };
            if !fit.fits {
                let elsewhere = self.on_other_gpus(&plan, (place, allocator), bytes);
                hints.extend(for_device(device, &advice, needed, fit, elsewhere.is_some()));
                hints.extend(elsewhere);
            }
            let about_loading =
                advice.findings.iter().filter(|finding| ABOUT_LOADING.contains(&finding.code()));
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

    /// Names the GPUs outside the plan that have room for one of its parts, each alone or else together.
    fn on_other_gpus(
        &self,
        plan: &ResolvedPlan<'_>,
        payer @ (_, allocator): Payer,
        bytes: u64,
    ) -> Option<String> {
        let mut rest = plan.clone();
        rest.devices.remove(&payer);
        let room =
            |rest: &ResolvedPlan<'_>, place| self.room_beside(rest.clone(), (place, allocator)).unwrap_or(0);
        let own_room = room(&rest, payer.0);
        if own_room >= bytes || allocator.takes_process_memory() {
            return None;
        }
        let others = || {
            self.all()
                .iter()
                .enumerate()
                .filter(|&(place, _)| !plan.devices.contains_key(&(place, allocator)))
        };
        let alone: Vec<_> = others()
            .filter(|&(place, _)| room(&rest, place) >= bytes)
            .map(|(_, it)| it.label().word())
            .collect();
        match alone.as_slice() {
            [] => {}
            [one] => return Some(format!("Device {one} has room for it now.")),
            several => {
                return Some(format!("Each of the devices {} has room for it now.", several.join(", ")));
            }
        }
        // GPUs may share memory, so each one's room is taken beside what those before it were given.
        let (mut sum, mut used) = (own_room, Vec::new());
        rest.add(payer, own_room).ok()?;
        for (place, device) in others() {
            let more = room(&rest, place);
            if sum < bytes && more > 0 {
                rest.add((place, allocator), more).ok()?;
                sum = sum.saturating_add(more);
                used.push(device.label().word());
            }
        }
        let name = self.all().get(payer.0)?.label();
        (sum >= bytes).then(|| {
            format!("No one GPU has room for it, but {name} and {} have {} together. Split the model between them.", used.join(", "), Size(sum))
        })
    }
}

fn for_short_pool(pool: &PoolFit) -> Option<String> {
    let short = Size(pool.shortfall);
    match pool.kind {
        PoolFit::HOST if pool.possible => {
            Some(format!("Close programs until {short} more of RAM are available."))
        }
        PoolFit::CGROUP => Some(format!("Raise the memory limit of this container or service by {short}.")),
        PoolFit::SHARED if pool.name == COMMIT.name => {
            Some(format!("Make Windows' page file {short} larger."))
        }
        PoolFit::LARGEST_BUFFER => Some(format!("Make the largest buffer {short} smaller, or split it.")),
        _ => None,
    }
}

fn for_device(device: &Device, advice: &Advice, needed: u64, fit: &Fit, fits_elsewhere: bool) -> Vec<String> {
    let (memory, name, selector) = (&advice.memory, device.label().to_string(), device.label().word());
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
    if needed > memory.usable() && memory.limited_by() != Limit::CommitLimit {
        let or_else =
            if fits_elsewhere { "" } else { " Use a smaller model, or put less of it on this device." };
        return vec![format!(
            "Even when idle, {name} holds only {}, and no advisable setting gives enough.{or_else}",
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
    let causes = [
        codes::MEMORY_UNHELD,
        codes::CMA,
        codes::MAPPED_FILES,
        codes::SWAPS_FIRST,
        codes::RAM_FRAGMENTED,
        codes::COMMIT_LIMIT,
        codes::USER_CAP,
        codes::DMEM_CGROUP,
    ];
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
    if let Some(remedy) = advice.remedies.iter().find(|remedy| remedy.code == codes::WDDM_GAP) {
        hints.push(format!("{} {}.", remedy.summary, remedy.costs.join("; ")));
    } else if (memory.free() + 1..=memory.obtainable()).contains(&needed) {
        hints.push(match memory.facts {
            DriverFacts::Amdgpu(_) => {
                "The driver would grant it even now, by pushing other programs' buffers out, which slows them.".to_owned()
            }
            DriverFacts::Wddm(_) => format!("It may be granted even now, but {COST_OF_OBTAINING}."),
        });
    }
    hints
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
