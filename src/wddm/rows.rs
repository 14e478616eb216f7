//! WDDM's limits as rows, and which of them bind which allocator. WDDM gives each process a budget, and spills what
//! goes past it.

use super::{facts::Budget, profile::WddmProfile, usage::in_use};
use crate::{
    allocator::Allocator,
    error::Result,
    fact::{Fact, Fault},
    host::{
        facts::HostRam,
        rows::{add_host_rows, commit_row, ram_row},
    },
    limit::{
        account::{Account, Gap, Stage},
        breakdown::Holdings,
        figures::{Figures, Portion},
        resource::{Limit, Owner, Resource, Scope},
        route::Route,
        share::{Share, ShareKind},
    },
    platform::Platform,
};

const DEDICATED: Resource = Resource::new(Limit::Vram, "dedicated memory", Scope::Pool);
pub(super) const SHARED: Resource = Resource::new(Limit::SharedMemory, "shared memory", Scope::Pool);
const LOCAL_BUDGET: Resource = Resource::new(Limit::Budget, "budget for dedicated memory", Scope::Process);
const SHARED_BUDGET: Resource = Resource::new(Limit::Budget, "budget for shared memory", Scope::Process);
const VULKAN_BUDGET: Resource = Resource::new(Limit::Budget, "Vulkan's budget", Scope::Process);
pub(super) const HIP_TOTAL: Resource = Resource::new(Limit::SharedMemory, "HIP's total", Scope::Process);

/// All that the rules know of one adapter at one moment. Each pair is dedicated memory, then shared.
#[derive(Debug, Clone, Copy)]
pub(crate) struct WddmFacts {
    pub profile: WddmProfile,
    pub allocator: Allocator,
    pub budgets: [Fact<Budget>; 2],
    /// The whole adapter's use.
    pub resident: [Fact<u64>; 2],
    /// The same by segment group, where `resident` does not come from that already.
    pub allocated: [Fact<u64>; 2],
    /// The RAM of the system that the process runs in, which under WSL2 is the guest.
    pub ram: Option<HostRam>,
    pub runtime_started: bool,
}

impl WddmFacts {
    fn used(&self) -> [Fact<u64>; 2] {
        in_use(self.profile.dedicated, self.resident, self.allocated)
    }
}

/// Whether the allocator's route has shared memory.
pub(crate) fn takes_shared(profile: &WddmProfile, allocator: Allocator) -> bool {
    profile.integrated || allocator.takes_process_memory()
}

/// Whether it has a row of the process's own system. Under WSL2 a GPU's memory is charged to Windows instead.
pub(super) fn has_host_rows(profile: &WddmProfile, allocator: Allocator) -> bool {
    allocator.takes_process_memory() || profile.platform == Platform::Windows
}

pub(crate) fn wddm_route(facts: &WddmFacts) -> Route {
    let (profile, owner) = (&facts.profile, Owner::Adapter(facts.profile.luid));
    if facts.allocator.takes_process_memory() {
        return own_pages_route(facts);
    }
    let mut route = Route::new(profile.dedicated + profile.shared);
    let [local, non_local] = budgets_by_memory(facts);
    // An APU may have no dedicated memory, and then no segment to ask about.
    let [used, shared_used] = facts.used();
    let used = if profile.dedicated == 0 { Ok(0) } else { used };
    let stage = if profile.integrated { Stage::First } else { Stage::All };
    add_memory(&mut route, stage, [&DEDICATED, &LOCAL_BUDGET], owner, profile.dedicated, local, used);
    if profile.shared > 0 {
        let shared = [&SHARED, &SHARED_BUDGET];
        add_memory(&mut route, Stage::Overflow, shared, owner, profile.shared, non_local, shared_used);
    }
    if let Some(ram) = facts.ram.filter(|_| profile.shared > 0) {
        let room = ram.available.map(|available| (available, available));
        route.push(
            Stage::Overflow,
            ram_row(ram.total.unwrap_or(route.total), room, "the host's available RAM"),
        );
    }
    if facts.allocator == Allocator::Vulkan && profile.integrated {
        // On an APU, AMD's Vulkan driver offers 95% of each heap (xgl's `GetMemoryBudgetProperties`).
        let Figures { total, usable, obtainable, free } = route.figures();
        let [size, obtainable, free] =
            [usable, obtainable, free].map(|bytes| bytes.saturating_sub(total / 20));
        route.push(Stage::All, Account::by_room(&VULKAN_BUDGET, owner, size, obtainable, free));
    }
    // Windows must be able to page any buffer out, even one in dedicated memory.
    route.push(Stage::All, facts.ram.and_then(|ram| ram.commit).map(commit_row));
    if let Some(limit) = profile.hip_limit.filter(|_| facts.allocator == Allocator::Hip) {
        let own = own_use(facts).unwrap_or(0);
        route.push(Stage::All, Account::by_use(&HIP_TOTAL, owner, limit, own, own));
    }
    route
}

/// Pinned and managed memory are the process's RAM, and are mapped for the adapter as shared memory.
fn own_pages_route(facts: &WddmFacts) -> Route {
    let WddmProfile { mappable, luid, .. } = facts.profile;
    let mut route = Route::new(facts.ram.and_then(|ram| ram.total.ok()).unwrap_or(mappable));
    let budget = facts.budgets[1].ok().filter(|budget| budget.budget > 0).map(Ok);
    let shared = [&SHARED, &SHARED_BUDGET];
    add_memory(&mut route, Stage::All, shared, Owner::Adapter(luid), mappable, budget, facts.used()[1]);
    facts.ram.iter().for_each(|ram| add_host_rows(&mut route, ram));
    route
}

/// One memory and its budget, if it has one. Windows grants a budget by moving buffers to RAM, as a rule others'.
fn add_memory(
    route: &mut Route,
    stage: Stage,
    [memory, of_budget]: [&'static Resource; 2],
    owner: Owner,
    size: u64,
    budget: Option<Fact<Budget>>,
    by_all: Fact<u64>,
) {
    let own = budget.and_then(Result::ok).map(|budget| budget.usage);
    let used = by_all.ok().or(own).unwrap_or(size);
    let gap = Gap::of(by_all, "other programs' use from D3DKMTQueryStatistics", None);
    route.push(stage, Account::by_use(memory, owner, size, own.unwrap_or(used).min(used), used).lacking(gap));
    if let Some(budget) = budget {
        // A budget changes with other programs' use, so it does not lower `usable`.
        let room = budget.map_or(size, |budget| budget.budget.min(size).saturating_sub(budget.usage));
        let gap = Gap::of(budget, "the budget from D3DKMTQueryVideoMemoryInfo", None);
        route.push(stage, Account::by_room(of_budget, owner, size, room, room).lacking(gap));
    }
}

/// A budget of 0 for dedicated memory is a call that wrote nothing.
pub(crate) fn local_budget(facts: &WddmFacts) -> Fact<Budget> {
    facts.budgets[0].and_then(|budget| if budget.budget == 0 { Err(Fault::Blank) } else { Ok(budget) })
}

/// On an APU, the local group's budget may cover shared memory as well: one public printout has both less 768 MiB.
/// Dedicated memory is then spent first.
fn budgets_by_memory(facts: &WddmFacts) -> [Option<Fact<Budget>>; 2] {
    let WddmProfile { integrated, dedicated, .. } = facts.profile;
    match (local_budget(facts), facts.budgets[1]) {
        (Ok(Budget { budget, usage }), other)
            if integrated && other.map_or(budget > dedicated, |it| it.budget == 0) =>
        {
            let beyond =
                Budget { budget: budget.saturating_sub(dedicated), usage: usage.saturating_sub(dedicated) };
            [Some(Ok(Budget { budget, usage: usage.min(dedicated) })), Some(Ok(beyond))]
        }
        (local, other) => [Some(local), Some(other)],
    }
}

/// Dedicated memory's amount, and on an APU shared memory's too.
fn with_shared(facts: &WddmFacts, dedicated: u64, shared: Option<u64>) -> u64 {
    dedicated.saturating_add(shared.filter(|_| facts.profile.shared > 0).unwrap_or(0))
}

/// What this process holds.
pub(crate) fn own_use(facts: &WddmFacts) -> Option<u64> {
    Some(with_shared(
        facts,
        local_budget(facts).ok()?.usage,
        facts.budgets[1].ok().map(|budget| budget.usage),
    ))
}

/// What all other programs hold.
pub(crate) fn others_use(facts: &WddmFacts) -> Option<u64> {
    let [dedicated, shared] = facts.used();
    let all = with_shared(facts, dedicated.ok()?, shared.ok());
    Some(all.saturating_sub(own_use(facts).unwrap_or(0)))
}

/// An APU's dedicated and shared memory.
pub(crate) fn portions(facts: &WddmFacts, route: &Route) -> Option<[Portion; 2]> {
    let first = Portion { total: facts.profile.dedicated, free: route.least(Stage::First, Account::free)? };
    let free = route.least(Stage::Overflow, Account::free).unwrap_or(0);
    Some([first, Portion { total: facts.profile.shared, free }])
}

pub(crate) fn wddm_holdings(facts: &WddmFacts) -> Holdings {
    let own = match facts.allocator.takes_process_memory() {
        true => facts.budgets[1].ok().map(|budget| budget.usage),
        false => own_use(facts),
    };
    Holdings { known: own.map(|own| Share::new(ShareKind::ThisProcess, own)), ..Holdings::default() }
}
