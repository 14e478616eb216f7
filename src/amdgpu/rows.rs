//! Each of the driver's limits, as a row: its size, and what is held and evictable of it.
//!
//! Two kinds of account bound an allocation. KFD admits it by its own accounting, which knows nothing of graphics or
//! of free RAM. It disturbs nobody only if the memory itself has the room, which amdgpu's counters show.

use super::{
    counters::{
        NEGLIGIBLE, all_gtt_used, compute_gtt, compute_use, gtt_used, in_or_past_gtt, kfd_idle_available,
        listed_use, moved_out, noteworthy_use, other_cards_gtt, pinned_is_unknown, pool_counter,
        runtime_available, vram_counter, vram_used,
    },
    eviction::{ram_for_evicted, ram_for_swapped},
    placement::Placement,
    profile::AmdgpuProfile,
    sample::{AmdgpuFacts, KfdRamUse, KfdUse},
    submissions::gtt_for_submissions,
    way::{Way, way},
};
use crate::{
    fact::Fault,
    host::{
        fragments::BUDDYINFO,
        rows::{memory_cgroup_row, outside_cma_row, ram_row},
    },
    limit::{
        account::{Account, Gap, Stage},
        resource::{Limit, Owner, Resource, Scope},
        route::Route,
    },
    size::{GRANULE, MIB},
};

pub(crate) const VRAM: Resource = Resource::new(Limit::Vram, "VRAM", Scope::Pool);
const GTT: Resource = Resource::new(Limit::Gtt, "GTT", Scope::Pool);
pub(crate) const TTM: Resource = Resource::new(Limit::Gtt, "the kernel's limit on GTT", Scope::Pool);
const KFD_DEVICE: Resource = Resource::new(Limit::KfdLimit, "KFD's limit on the GPU", Scope::Pool);
const PARTITION: Resource = Resource::new(Limit::Partition, "partition", Scope::Pool);
const MEMORY_PARTITION: Resource = Resource::new(Limit::Partition, "memory partition", Scope::Pool);
pub(crate) const KFD_RAM: Resource = Resource::new(Limit::KfdLimit, "KFD's limit on RAM", Scope::Host);
const NUMA_NODE: Resource = Resource::new(Limit::NumaNode, "NUMA node", Scope::Host);
const DMEM: Resource = Resource::new(Limit::DmemCgroup, "dmem cgroup", Scope::Process);

const KFD_FILES: &str = "/sys/class/kfd/kfd/proc/*/vram_*";
const NUMA_FILES: &str = "/sys/devices/system/node/node*/meminfo";

/// Only page tables may take the last of VRAM (`amdgpu_vram_mgr_new`).
pub(super) const PAGE_TABLE_RESERVE: u64 = 8 * MIB;

/// KFD's accounting differs from the pool's by rounding and pinned buffers. Less than this is the pool's own use, and
/// not a limit of its own.
const ACCOUNTING_SLACK: u64 = 256 * MIB;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Row {
    /// A card's VRAM, or an APU's carve-out.
    Vram,
    Gtt,
    /// TTM's limit, which is on all cards' GTT together.
    Ttm,
    /// What KFD admits on one GPU or partition.
    KfdDevice,
    /// Memory that several partitions draw on undivided.
    MemoryPartition,
    /// KFD's limit on all the RAM that it hands out.
    KfdRam,
    Ram,
    RamOutsideCma,
    RamForEvicted,
    RamForSwapped,
    GttForSubmissions,
    NumaNode,
    Dmem,
    MemoryCgroup,
}

/// Adds a row, unless this machine has no such limit.
pub(crate) fn add_row(route: &mut Route, stage: Stage, row: Row, facts: &AmdgpuFacts) {
    let AmdgpuFacts { profile, sample, .. } = facts;
    let ram_size = profile.machine.ram.unwrap_or(route.total);
    let account = match row {
        Row::Vram => vram(facts),
        Row::Gtt => Some(gtt(facts)),
        Row::Ttm => ttm(facts),
        Row::KfdDevice => {
            let account = kfd_device(facts);
            route.take_up_slack(account.free(), ACCOUNTING_SLACK);
            Some(account)
        }
        Row::MemoryPartition => memory_partition(facts),
        Row::KfdRam => kfd_ram(facts),
        Row::Ram => Some(ram(facts, ram_size)),
        Row::RamOutsideCma => sample.ram.ok().and_then(|ram| outside_cma_row(ram_size, &ram)),
        Row::RamForEvicted => ram_for_evicted(facts, route, ram_input(profile)),
        Row::RamForSwapped => route.row(&TTM).and_then(|ttm| ram_for_swapped(facts, ttm)),
        Row::GttForSubmissions => gtt_for_submissions(facts, route.total),
        Row::NumaNode => numa_node(facts, ram_size),
        Row::Dmem => dmem(facts),
        Row::MemoryCgroup => sample.memory_cgroup.map(|cgroup| memory_cgroup_row(cgroup, ram_size)),
    };
    route.push(stage, account.map(|account| account.rounded_down(GRANULE)));
}

/// A row for memory of which a counter shows the use. KFD evicts all but compute processes' buffers for a new one.
fn counted(
    facts: &AmdgpuFacts,
    resource: &'static Resource,
    owner: Owner,
    size: u64,
    used: Option<u64>,
) -> Account {
    let compute = compute_use(facts);
    let used = used.or(compute).unwrap_or(0);
    let held = compute.filter(|_| way(facts) == Way::Kfd).map_or(used, |compute| compute.min(used));
    Account::by_use(resource, owner, size, held, used)
}

fn vram(facts: &AmdgpuFacts) -> Option<Account> {
    let profile = &facts.profile;
    let size = match (way(facts), profile.placement) {
        (Way::Radv, _) => profile.vram.ok()?.saturating_sub(PAGE_TABLE_RESERVE),
        // A container may be shown a partition without its card.
        (_, Placement::Partition) => profile.vram.ok()?.saturating_sub(profile.reserve),
        _ => profile.size.saturating_sub(profile.reserve),
    };
    let used = vram_used(facts);
    let effect = "the card is taken to be asleep, and free may be too low";
    let power = Gap::bridged(facts.sample.power, "power/runtime_status", profile.pci, effect);
    let row = counted(facts, &VRAM, Owner::Gpu(profile.card), size, used.ok());
    // Nothing shows whose buffers a cgroup protects, so they count beside the others that stay.
    let row = match facts.sample.protected {
        0 => row,
        protected => row.holding(protected.saturating_add(facts.sample.pinned.unwrap_or(0))),
    };
    Some(
        row.lacking(Gap::of(used, "mem_info_vram_used", profile.pci))
            .lacking(power.filter(|_| moved_out(facts) > 0)),
    )
}

pub(crate) fn gtt_size(facts: &AmdgpuFacts) -> u64 {
    let profile = &facts.profile;
    let unknown = if way(facts) == Way::Kfd { profile.size } else { 0 };
    profile.gtt.unwrap_or(unknown).min(profile.machine.ram.unwrap_or(u64::MAX))
}

/// KFD does not know that GTT may be smaller than its own limit, so then the runtime's figure does not serve.
pub(crate) fn gtt_is_below_kfds_limit(facts: &AmdgpuFacts) -> bool {
    way(facts) == Way::Kfd && gtt_size(facts) < facts.profile.kfd_limit()
}

fn gtt(facts: &AmdgpuFacts) -> Account {
    let (profile, used) = (&facts.profile, gtt_used(facts));
    let (owner, size) = (Owner::Gpu(profile.card), gtt_size(facts));
    let row = match listed_use(facts).filter(|_| gtt_is_below_kfds_limit(facts)) {
        // This includes buffers that were pushed out of the full GTT.
        Some(held) => Account::by_use(&GTT, owner, size, held, used.unwrap_or(held)),
        None => counted(facts, &GTT, owner, size, used.ok()),
    };
    row.lacking(Gap::of(used, "mem_info_gtt_used", profile.pci)).lacking(Gap::of(
        profile.gtt,
        "mem_info_gtt_total",
        profile.pci,
    ))
}

/// Past this limit, TTM swaps other buffers out (`ttm_tt_populate`).
fn ttm(facts: &AmdgpuFacts) -> Option<Account> {
    let profile = &facts.profile;
    // Where the parameter cannot be read, a redirected APU's bank has its value.
    let size = match profile.machine.ttm {
        u64::MAX if profile.placement == Placement::Gtt => profile.size,
        u64::MAX => return None,
        limit => limit,
    };
    let used = all_gtt_used(facts).max(facts.sample.ram.map_or(0, |ram| ram.in_ttm));
    let row = match profile.placement {
        // All that MI300As allocate is GTT, and all of it is compute processes'.
        Placement::Unified => Account::by_use(&TTM, Owner::Machine, size, used, used),
        _ => counted(facts, &TTM, Owner::Machine, size, Some(used)),
    };
    // So little is the driver's own, which stays. TTM would swap out the caller's buffers instead, and KFD fetch them back.
    let row = if row.evictable() <= NEGLIGIBLE / 2 { row.holding(u64::MAX) } else { row };
    Some(row.lacking(Gap::of(other_cards_gtt(facts), "another card's mem_info_gtt_used", None)))
}

/// After `amdgpu_amdkfd_reserve_mem_limit`. The runtime's figure is the least of this and KFD's limits on RAM, and
/// does not say which.
fn kfd_device(facts: &AmdgpuFacts) -> Account {
    let profile = &facts.profile;
    let resource = if matches!(profile.placement, Placement::Partition | Placement::Unified) {
        &PARTITION
    } else {
        &KFD_DEVICE
    };
    let available = runtime_available(facts).unwrap_or(0).min(profile.kfd_limit());
    let (owner, size) = (Owner::Gpu(profile.pci), kfd_idle_available(facts).max(available));
    if let Some(held) = compute_use(facts) {
        if runtime_available(facts).is_some() || !pinned_is_unknown(facts) {
            return Account::by_use(resource, owner, size, held, held);
        }
        let in_vram = if profile.placement.draws_on_host() { 0 } else { held };
        let may_be_pinned = vram_counter(facts).unwrap_or(0).saturating_sub(in_vram);
        let effect = "nothing in VRAM counts as evictable, and obtainable may be too low";
        let gap = Gap::bridged(facts.sample.pinned, "the render node's pinned VRAM", profile.pci, effect);
        let held = held.saturating_add(may_be_pinned);
        return Account::by_use(resource, owner, size, held, held)
            .lacking(gap.filter(|_| may_be_pinned > noteworthy_use(facts)));
    }
    // All of the pool's use may then be compute processes'. But only a counter of this GPU alone covers them for sure.
    let (used, files) = (pool_counter(facts).unwrap_or(0), facts.sample.kfd_use);
    let gap = match profile.placement {
        Placement::Vram | Placement::Gtt => {
            Gap::bridged(files, KFD_FILES, None, "obtainable equals free and may be too low")
        }
        Placement::Partition | Placement::Unified | Placement::Either => Gap::of(files, KFD_FILES, None),
    };
    Account::by_use(resource, owner, size, used, used).lacking(gap.filter(|_| profile.in_kfd))
}

fn memory_partition(facts: &AmdgpuFacts) -> Option<Account> {
    let AmdgpuFacts { profile, sample, .. } = facts;
    let owner = Owner::MemoryPartition(profile.card, profile.peer_group?);
    let KfdUse { on_device, on_peers, .. } = sample.kfd_use.unwrap_or_default();
    let used = on_device.saturating_add(on_peers);
    let row = Account::by_use(&MEMORY_PARTITION, owner, profile.kfd_limit(), on_device, used);
    Some(row.lacking(Gap::of(sample.kfd_use, KFD_FILES, None)))
}

pub(crate) fn kfd_ram(facts: &AmdgpuFacts) -> Option<Account> {
    let AmdgpuFacts { profile, sample, .. } = facts;
    let (machine, by_kfd) = (&profile.machine, way(facts) == Way::Kfd);
    if by_kfd && machine.ram.is_err() {
        return None;
    }
    let size = machine.kfd_ram.min(machine.ram.unwrap_or(0));
    let mut held = kfd_ram_held(facts);
    let gap = Gap::bridged(
        sample.kfd_ram_use,
        KFD_FILES,
        None,
        "all programs' RAM counts as pinned, and free may be too low",
    );
    // The device's own row names missing files.
    let gap = gap.filter(|_| profile.in_kfd && !by_kfd);
    // The runtime's figure for a device in RAM is within this limit.
    if by_kfd || matches!(profile.placement, Placement::Gtt | Placement::Unified) {
        held = held.min(size.saturating_sub(runtime_available(facts).unwrap_or(0)));
    }
    let row = Account::by_use(&KFD_RAM, Owner::Machine, size, held, held).lacking(gap);
    Some(row.lacking(Gap::of(machine.ram, "MemTotal in /proc/meminfo", None)))
}

/// The most that can have been charged to KFD's limit on RAM.
fn kfd_ram_held(facts: &AmdgpuFacts) -> u64 {
    let AmdgpuFacts { profile, sample, .. } = facts;
    // All programs' anonymous memory bounds that of compute processes, whose sum counts a page twice if a fork shares
    // it. It also stands in where they cannot be looked into.
    let of_all = sample.ram.ok().and_then(|ram| ram.anonymous);
    let all_files = sample.ram.map_or(0, |ram| ram.all_mapped);
    let (buffers, anonymous) = match sample.kfd_ram_use {
        Ok(KfdRamUse { buffers, anonymous, files }) => match anonymous {
            Ok(sum) => (buffers, sum.min(of_all.unwrap_or(u64::MAX)).saturating_add(files)),
            Err(Fault::NotRecorded) => (buffers, 0),
            Err(_) => (buffers, of_all.unwrap_or(0).saturating_add(all_files)),
        },
        Err(_) if !profile.in_kfd => return 0,
        Err(_) => {
            let unavailable = || Some(profile.machine.ram.ok()?.saturating_sub(sample.ram.ok()?.available));
            let listed = listed_use(facts).filter(|_| profile.placement.draws_on_host()).unwrap_or(0);
            let anonymous = of_all.or_else(unavailable).unwrap_or(0);
            return in_or_past_gtt(facts).max(listed).saturating_add(anonymous).saturating_add(all_files);
        }
    };
    let in_gtt =
        if profile.placement == Placement::Unified { all_gtt_used(facts) } else { compute_gtt(facts) };
    buffers.max(in_gtt).saturating_add(anonymous)
}

fn ram_input(profile: &AmdgpuProfile) -> &'static str {
    if profile.reads_numa_nodes { NUMA_FILES } else { "MemAvailable in /proc/meminfo" }
}

fn ram(facts: &AmdgpuFacts, size: u64) -> Account {
    let room = facts.sample.ram.map(|ram| (ram.obtainable_for_programs(), ram.free_for_programs()));
    let fragments = facts.sample.ram.ok().and_then(|ram| ram.fragments_fault).map_or(Ok(()), Err);
    ram_row(size, room, ram_input(&facts.profile)).lacking(Gap::of(fragments, BUDDYINFO, None))
}

/// Past its own node's RAM, an MI300A spills to a neighbour's, so the rest of the host's RAM is only obtainable.
fn numa_node(AmdgpuFacts { profile, sample, .. }: &AmdgpuFacts, size: u64) -> Option<Account> {
    let owner = Owner::NumaNode(profile.local_node?);
    let row = Account::by_room(&NUMA_NODE, owner, size, size, sample.local_node.unwrap_or(size));
    Some(row.lacking(Gap::of(sample.local_node, NUMA_FILES, None)))
}

fn dmem(facts: &AmdgpuFacts) -> Option<Account> {
    let AmdgpuFacts { profile, sample, .. } = facts;
    let cgroup = sample.dmem?;
    let size = cgroup.limit.unwrap_or(profile.total());
    // The driver evicts within the group to make room, but never the caller's own buffers.
    let at_most = if sample.runtime.is_some() { listed_use(facts).or(compute_use(facts)) } else { Some(0) };
    let own = sample.kfd_use.ok().and_then(|kfd_use| kfd_use.by_caller).or(at_most);
    let used = cgroup.free.map_or(own.unwrap_or(0), |free| size.saturating_sub(free));
    let held = own.filter(|_| way(facts) == Way::Kfd).map_or(used, |own| own.min(used));
    let gap = Gap::of(cgroup.free, "the cgroup's dmem.max and dmem.current", None);
    Some(Account::by_use(&DMEM, Owner::Gpu(profile.card), size, held, used).lacking(gap))
}
