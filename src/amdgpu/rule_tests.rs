//! The rules for rows, on facts that are written out here, with no files. Sizes are MiB.

use super::{
    machine_limits::MachineLimits,
    placement::Placement,
    profile::AmdgpuProfile,
    routes::route_of,
    sample::{AmdgpuFacts, AmdgpuSample, KfdRamUse, KfdUse, Power, RuntimeSample, UnlistedUse},
    settings::Settings,
};
use crate::{
    allocator::Allocator,
    fact::Fault,
    host::facts::{Host, RamParts, Visibility},
    limit::resource::Limit,
    size::MIB,
};

const RAM: u64 = 32_000 * MIB;
const GTT: u64 = 16_000 * MIB;

/// An idle device in a host with all of its RAM available.
fn idle(placement: Placement, vram: u64) -> AmdgpuFacts {
    let (vram, integrated) = (vram * MIB, placement == Placement::Gtt);
    let size = if integrated { GTT } else { vram };
    let host = Host {
        meminfo_total: Ok(RAM),
        meminfo_is_fuse: false,
        numa_nodes: Vec::new(),
        kfd_ram: None,
        ttm_limit: Some(GTT),
        page_size: 4096,
        ttm_module: "ttm",
        no_system_limit: false,
        visibility: Visibility::All,
    };
    let mut settings = Settings::new(None, &host, size, Ok(vram), Ok(RAM));
    settings.driver_version = Some((7, 0));
    let profile = AmdgpuProfile {
        placement,
        pci: None,
        card: None,
        gpu_id: Ok(1),
        integrated,
        in_kfd: true,
        may_sleep: false,
        visible_vram: None,
        may_have_xnack: false,
        size,
        reserve: 8 * MIB,
        machine: MachineLimits { ram: Ok(RAM), page_tables: 8 * MIB, kfd_ram: 30_000 * MIB, ttm: GTT },
        vram: Ok(vram),
        gtt: Ok(GTT),
        bank: Ok(size),
        peer_group: None,
        reads_numa_nodes: false,
        local_node: None,
        settings,
    };
    let sample = AmdgpuSample {
        vram_used: Ok(0),
        gtt_used: Ok(0),
        other_cards_gtt: Ok(0),
        pinned: Ok(0),
        ram: Ok(RamParts { available: RAM, ..RamParts::default() }),
        kfd_use: Ok(KfdUse::default()),
        kfd_ram_use: Ok(KfdRamUse { buffers: 0, anonymous: Ok(0), files: 0 }),
        power: Ok(Power::Awake),
        ..AmdgpuSample::UNREAD
    };
    AmdgpuFacts { profile, sample, allocator: Allocator::Hip }
}

/// A card of 8008 on which a desktop holds 3000, and compute processes 1000.
fn busy_card() -> AmdgpuFacts {
    let mut facts = idle(Placement::Vram, 8008);
    facts.sample.vram_used = Ok(4000 * MIB);
    facts.sample.kfd_use = Ok(KfdUse { on_device: 1000 * MIB, ..KfdUse::default() });
    facts
}

fn with_ram(mut facts: AmdgpuFacts, available: u64) -> AmdgpuFacts {
    facts.sample.ram = Ok(RamParts { available: available * MIB, ..RamParts::default() });
    facts
}

/// `usable`, `obtainable` and `free`.
fn figures(facts: &AmdgpuFacts) -> [u64; 3] {
    let figures = route_of(facts).figures();
    [figures.usable, figures.obtainable, figures.free].map(|bytes| bytes / MIB)
}

#[test]
fn compute_use_is_held_and_the_desktops_is_evictable() {
    assert_eq!(figures(&busy_card()), [8000, 7000, 4000]);
}

#[test]
fn the_runtimes_figure_takes_the_place_of_kfds_files() {
    let mut facts = busy_card();
    facts.sample.runtime = Some(RuntimeSample { available: Ok(6000 * MIB), pool_size: None });
    assert_eq!(figures(&facts), [8000, 6000, 4000]);
}

#[test]
fn pinned_vram_is_never_usable_and_in_doubt_all_may_be_pinned() {
    let mut facts = busy_card();
    facts.sample.pinned = Ok(200 * MIB);
    assert_eq!(figures(&facts), [7800, 6800, 4000]);
    facts.sample.pinned = Err(Fault::Denied);
    assert_eq!(figures(&facts), [8000, 4000, 4000]);
}

#[test]
fn buffers_that_kfds_files_leave_out_are_held_and_in_doubt_all_are() {
    let mut facts = busy_card();
    facts.sample.unlisted = Ok(UnlistedUse { in_pool: 2000 * MIB, ..UnlistedUse::default() });
    assert_eq!(figures(&facts), [8000, 5000, 4000]);
    facts.sample.unlisted = Err(Fault::Denied);
    assert_eq!(figures(&facts), [8000, 4000, 4000]);
}

#[test]
fn a_card_evicts_only_if_ram_can_take_the_largest_buffer() {
    assert_eq!([3000, 2998].map(|ram| figures(&with_ram(busy_card(), ram))[1]), [7000, 4000]);
}

#[test]
fn a_partial_eviction_past_ttms_limit_keeps_ram_for_a_buffer_and_its_copy() {
    let evicted_with_limit = |limit: u64| {
        let mut facts = with_ram(idle(Placement::Vram, 24_008), 10_000);
        (facts.sample.vram_used, facts.profile.machine.ttm) = (Ok(20_000 * MIB), limit * MIB);
        figures(&facts)[1] - figures(&facts)[2]
    };
    assert_eq!([16_000, 7000, 2000].map(evicted_with_limit), [10_000 - 4096, 7000 - 4096, 10_000 - 2 * 4096]);
}

#[test]
fn figures_come_in_whole_granules() {
    let mut facts = idle(Placement::Vram, 8008);
    facts.sample.vram_used = Ok(1);
    assert_eq!(figures(&facts), [8000, 8000, 7998]);
}

#[test]
fn a_redirected_apu_is_bound_by_every_cards_gtt_and_by_ram() {
    let mut facts = idle(Placement::Gtt, 512);
    facts.sample.other_cards_gtt = Ok(6000 * MIB);
    assert_eq!(figures(&facts), [16_000, 16_000, 10_000]);
    let pressed = with_ram(facts, 5000);
    assert_eq!(
        (figures(&pressed), route_of(&pressed).limited_by()),
        ([16_000, 5000, 5000], Limit::HostMemory)
    );
}

#[test]
fn past_ttms_limit_ram_must_take_a_copy_of_the_largest_buffer() {
    let mut facts = idle(Placement::Gtt, 512);
    facts.sample.gtt_used = Ok(3000 * MIB);
    assert_eq!([16_000, 15_000].map(|ram| figures(&with_ram(facts, ram))[1]), [16_000, 12_968]);
    let vulkan = AmdgpuFacts { allocator: Allocator::Vulkan, ..facts };
    assert_eq!([16_000, 15_000].map(|ram| figures(&with_ram(vulkan, ram))[2]), [13_504, 13_472]);
}

#[test]
fn the_drivers_own_gtt_is_not_obtainable() {
    let mut facts = idle(Placement::Gtt, 512);
    facts.sample.gtt_used = Ok(8 * MIB);
    assert_eq!(figures(&facts), [16_000, 15_992, 15_992]);
}

#[test]
fn older_kernels_take_pinned_vram_off_an_apus_gtt() {
    let mut facts = idle(Placement::Gtt, 512);
    facts.sample.pinned = Ok(200 * MIB);
    assert_eq!(figures(&facts)[0], 16_000);
    facts.profile.settings.driver_version = Some((6, 12));
    assert_eq!(figures(&facts)[0], 15_792);
}

#[test]
fn vulkan_adds_an_apus_two_pools_and_pinned_memory_takes_neither() {
    let apu = with_ram(idle(Placement::Gtt, 520), 20_000);
    assert_eq!(figures(&AmdgpuFacts { allocator: Allocator::Vulkan, ..apu }), [16_512; 3]);
    assert_eq!(figures(&AmdgpuFacts { allocator: Allocator::Pinned, ..apu }), [30_000, 20_000, 20_000]);
}

#[test]
fn nothing_is_free_for_vulkan_where_compute_processes_fill_gtt() {
    let with_compute_gtt = |mib: u64| {
        let mut facts = AmdgpuFacts { allocator: Allocator::Vulkan, ..idle(Placement::Vram, 8008) };
        facts.sample.gtt_used = Ok(15_000 * MIB);
        facts.sample.unlisted = Ok(UnlistedUse { all_gtt: mib * MIB, ..UnlistedUse::default() });
        figures(&facts)
    };
    assert_eq!([15_000, 16_000].map(with_compute_gtt), [[8000; 3], [8000, 8000, 0]]);
}

#[test]
fn compute_processes_crowd_out_hip_where_gtt_is_cut_or_one_has_been_evicted() {
    for allocator in [Allocator::Hip, Allocator::Pinned, Allocator::Managed] {
        let has_room = |gtt: u64, was_evicted: bool| {
            let mut facts = AmdgpuFacts { allocator, ..idle(Placement::Vram, 8008) };
            (facts.profile.gtt, facts.sample.gtt_used) = (Ok(gtt), Ok(gtt - 100 * MIB));
            facts.sample.unlisted = Ok(UnlistedUse { all_gtt: gtt, ..UnlistedUse::default() });
            facts.sample.was_evicted = Ok(was_evicted);
            figures(&facts)[2] > 0
        };
        assert!(!has_room(GTT / 2, false) && !has_room(GTT, true) && has_room(GTT, false), "{allocator}");
    }
}

#[test]
fn a_full_apu_does_not_crowd_hip_out_of_the_card_beside_it() {
    let mut facts = idle(Placement::Vram, 8008);
    (facts.sample.other_cards_gtt, facts.sample.unlisted) = (Ok(GTT), Err(Fault::Denied));
    facts.sample.was_evicted = Ok(true);
    assert_eq!(figures(&facts)[2], 8000);
}

#[test]
fn shared_memory_may_hide_only_one_buffer_of_those_that_fill_gtt() {
    let free = |gtt_used: u64| {
        let mut facts = AmdgpuFacts { allocator: Allocator::Vulkan, ..idle(Placement::Vram, 8008) };
        (facts.sample.gtt_used, facts.sample.unlisted) = (Ok(gtt_used * MIB), Err(Fault::Denied));
        facts.sample.ram = Ok(RamParts { shared: 12_000 * MIB, ..RamParts::default() });
        figures(&facts)[2]
    };
    assert_eq!([11_000, 12_000].map(free), [8000, 0]);
}

#[test]
fn an_apus_runtime_shows_that_unseen_processes_have_not_filled_gtt() {
    let mut facts = AmdgpuFacts { allocator: Allocator::Pinned, ..idle(Placement::Gtt, 512) };
    (facts.sample.gtt_used, facts.sample.unlisted) = (Ok(15_000 * MIB), Err(Fault::Denied));
    facts.sample.ram = Ok(RamParts { available: 9000 * MIB, shared: 2000 * MIB, ..RamParts::default() });
    facts.sample.was_evicted = Ok(true);
    assert_eq!(figures(&facts)[2], 0);
    facts.sample.runtime = Some(RuntimeSample { available: Ok(1000 * MIB), pool_size: None });
    assert_eq!(figures(&facts)[2], 9000);
}

#[test]
fn an_apus_runtime_bounds_what_unseen_processes_have_pinned() {
    let mut facts = AmdgpuFacts { allocator: Allocator::Pinned, ..idle(Placement::Gtt, 512) };
    facts.sample.kfd_ram_use = Ok(KfdRamUse { buffers: 0, anonymous: Ok(25_000 * MIB), files: 0 });
    assert_eq!(figures(&facts)[2], 5000);
    facts.sample.runtime = Some(RuntimeSample { available: Ok(16_000 * MIB), pool_size: None });
    assert_eq!(figures(&facts)[2], 16_000);
}

#[test]
fn a_hidden_processs_buffer_on_its_way_back_still_fills_gtt() {
    let free_beside = |ram: RamParts| {
        let mut facts = AmdgpuFacts { allocator: Allocator::Vulkan, ..idle(Placement::Gtt, 512) };
        (facts.sample.gtt_used, facts.sample.unlisted) = (Ok(GTT - 2000 * MIB), Err(Fault::Denied));
        facts.sample.ram = Ok(RamParts { available: RAM - GTT, ..ram });
        figures(&facts)[2]
    };
    let counted = |gpu_active| free_beside(RamParts { gpu_active, ..RamParts::default() });
    let uncounted = |maybe_gpu_active| free_beside(RamParts { maybe_gpu_active, ..RamParts::default() });
    assert_eq!([GTT - 2000 * MIB, GTT].map(counted), [2504, 0]);
    assert_eq!([GTT - 2000 * MIB, GTT].map(uncounted), [2504, 0]);
}
