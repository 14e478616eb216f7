//! Reads the inputs of a route's rows.

use std::{sync::Arc, time::Duration};

use super::{
    agent::AgentPoller,
    cards,
    counters::{
        compute_use, looks_asleep, may_have_overflowed, moves_out_in_sleep, outside_kfd_files,
        pinned_is_unknown, pool_counter, runtime_available,
    },
    eviction::{could_be_evicted, ram_to_evict, ram_to_swap},
    kfd::GENERATION,
    kfd_use::{self, OtherNodes},
    placement::Placement,
    processes::{read_kfd_ram_use, read_moved_out, read_unlisted},
    profile::AmdgpuProfile,
    render_node,
    routes::build_route,
    rows::{Row, TTM, gtt_is_below_kfds_limit, kfd_ram},
    sample::{AmdgpuFacts, AmdgpuSample, KfdRamUse, KfdUse, Power, RuntimeSample, UnlistedUse},
    submissions::{may_be_filled, needs_room_in_gtt},
    topology::Gpu,
};
use crate::{
    allocator::Allocator,
    error::{Error, ErrorKind, Result},
    fact::{Fact, Fault},
    files::{PolledFile, parse, recent::Recent, this_process},
    host::{
        cgroup,
        facts::Visibility,
        parameters::{driver_version, sets_gtt_size},
        poller::HostPoller,
    },
    limit::{
        account::Account,
        route::{Inputs, Route},
    },
    rocm::{
        answers::HsaAgent,
        hsa_watch::{self, Status},
        runtime::Liveness,
    },
    size::MIB,
};

/// A new dmem limit is noticed this late. Few machines have one, so the others look for it only now and then.
const DMEM_CHECK: Duration = Duration::from_millis(100);

/// Most of GTT cannot fill this quickly, so a card's poll need not read its counter each time to rule that out.
const GTT_CHECK: Duration = Duration::from_millis(100);

/// Reading fdinfo can stall the process that is looked into.
const FDINFO_CHECK: Duration = Duration::from_secs(1);

/// What discovery knows of one device.
pub(crate) struct AmdgpuDevice {
    pub profile: AmdgpuProfile,
    pub gpu: Gpu,
    pub other_nodes: OtherNodes,
    /// KFD's handles for all nodes whose buffers lie in RAM.
    pub nodes_in_ram: Arc<[u32]>,
    /// KFD's topology at discovery.
    pub generation: Fact<u64>,
}

pub(crate) struct AmdgpuPoller {
    profile: AmdgpuProfile,
    host: Arc<HostPoller>,
    liveness: Liveness,
    folder: Option<String>,
    other_nodes: OtherNodes,
    nodes_in_ram: Arc<[u32]>,
    vram_used: Option<PolledFile>,
    gtt_used: Option<PolledFile>,
    recent_gtt_used: Recent<u64>,
    power: Option<PolledFile>,
    /// Only for a device that can be repartitioned: KFD's topology, and what it was at discovery.
    generation: Option<(PolledFile, u64)>,
    render_minor: Fact<u64>,
    /// The inner fault is the driver's last word.
    pinned: Recent<Fact<u64>>,
    /// Whether a dmem cgroup limits this process, and what such groups protect.
    dmem_settings: Recent<(bool, u64)>,
    /// By KFD's list of processes, and by how much is in use beyond their files.
    unlisted: Recent<UnlistedUse, (u64, u64)>,
    agent: AgentPoller,
    /// What HSA answered, where polls repeat that.
    recorded_runtime: Option<RuntimeSample>,
}

impl AmdgpuPoller {
    pub fn new(
        device: AmdgpuDevice,
        host: &Arc<HostPoller>,
        liveness: Liveness,
        agent: Option<&HsaAgent>,
    ) -> Self {
        let AmdgpuDevice { mut profile, gpu, other_nodes, nodes_in_ram, generation } = device;
        let (files, folder) = (&host.files, gpu.card.as_ref().map(|card| card.dir.clone()));
        if profile.integrated {
            read_settings(&mut profile, host);
        }
        let of_card = |name: &str| Some(PolledFile::of_device(files, format!("{}/{name}", folder.as_ref()?)));
        // AMD's packaged driver repeats the card's counter beside the bank.
        let beside_bank = || {
            let node = gpu.node.as_ref().filter(|_| !profile.placement.draws_on_host())?;
            Some(PolledFile::of_device(files, format!("{}/mem_banks/0/used_memory", node.dir)))
        };
        let generation = generation.ok().filter(|_| gpu.can_partition());
        let render_minor = gpu.properties().and_then(|node| node.render_minor);
        let agent = agent.filter(|_| !liveness.watches_runtime);
        Self {
            profile,
            host: Arc::clone(host),
            liveness,
            other_nodes,
            nodes_in_ram,
            vram_used: of_card("mem_info_vram_used").or_else(beside_bank),
            gtt_used: of_card("mem_info_gtt_used"),
            recent_gtt_used: Recent::up_to(GTT_CHECK),
            power: of_card("power/runtime_status"),
            folder,
            generation: generation.map(|first| (PolledFile::new(files, GENERATION.to_owned()), first)),
            dmem_settings: Recent::up_to(DMEM_CHECK),
            unlisted: Recent::up_to(FDINFO_CHECK),
            agent: AgentPoller::new(&profile),
            recorded_runtime: agent
                .map(|agent| RuntimeSample { available: agent.available, pool_size: agent.pool_size.ok() }),
            render_minor: gpu.render_access().and(render_minor.ok_or(Fault::NotRead)),
            pinned: Recent::for_good(),
        }
    }

    pub fn profile(&self) -> &AmdgpuProfile {
        &self.profile
    }

    fn unread(&self, allocator: Allocator) -> AmdgpuFacts {
        AmdgpuFacts { profile: self.profile, sample: AmdgpuSample::UNREAD, allocator }
    }

    pub fn poll(&self, allocator: Allocator, inputs: Inputs, route: &mut Route) -> Result<AmdgpuFacts> {
        let mut facts = self.unread(allocator);
        self.read_use(&mut facts);
        if inputs == Inputs::All {
            self.read_all_counters(&mut facts);
        }
        build_route(route, &mut facts, |row, stage, route, facts| {
            // A row that is sure to have this much room cannot bind, so its costly inputs are not needed.
            let enough = route.least(stage, Account::obtainable).filter(|_| inputs == Inputs::Needed);
            self.read_row(row, enough.unwrap_or(u64::MAX), route, facts);
        });
        self.check(&facts, route)?;
        Ok(facts)
    }

    /// Every route needs to know what compute processes hold: from the runtime, or else from KFD's files.
    fn read_use(&self, facts: &mut AmdgpuFacts) {
        let AmdgpuProfile { placement, in_kfd, .. } = self.profile;
        let ask = |runtime| self.agent.ask(runtime);
        let joined = hsa_watch::joined().filter(|_| self.liveness.watches_runtime);
        facts.sample.runtime = joined.map_or(self.recorded_runtime, ask);
        if !matches!(placement, Placement::Gtt | Placement::Unified) {
            fill(&mut facts.sample.vram_used, || read_counter(&self.vram_used));
        }
        if placement.draws_on_host() {
            self.read_gtt(facts);
        }
        facts.sample.pinned = self.read_pinned();
        if runtime_available(facts).is_some() {
            return;
        }
        self.read_kfd_use(facts);
        // A runtime that has just started shows in KFD's list.
        if joined.is_none() && self.liveness.watches_runtime && in_kfd {
            let listed = facts.sample.kfd_use.map(|all| all.processes);
            if let Status::Started(runtime) = hsa_watch::look_if_listed(listed) {
                facts.sample.runtime = ask(runtime);
            }
        }
        if runtime_available(facts).is_none() && matches!(placement, Placement::Vram | Placement::Gtt) {
            self.read_unlisted(facts);
        }
    }

    fn read_unlisted(&self, facts: &mut AmdgpuFacts) {
        self.read_kfd_use(facts);
        let AmdgpuProfile { card, gpu_id, placement, .. } = self.profile;
        let (Some(card), Ok(gpu_id), Ok(KfdUse { processes, .. })) = (card, gpu_id, facts.sample.kfd_use)
        else {
            return;
        };
        if processes.count == 0 || !matches!(facts.sample.unlisted, Err(Fault::NotRead)) {
            return;
        }
        let (files, visibility) = (&self.host.files, self.host.visibility);
        let read = || read_unlisted(files, visibility, (card, gpu_id), placement.draws_on_host());
        facts.sample.unlisted =
            self.unlisted.get((processes.checksum, outside_kfd_files(facts) / (64 * MIB)), read);
        if facts.sample.unlisted.is_err() {
            self.read_gtt(facts);
            fill(&mut facts.sample.ram, || self.host.ram_parts(u64::MAX));
        }
    }

    /// The node is asked once, at the first poll that finds the GPU awake.
    fn read_pinned(&self) -> Fact<u64> {
        let minor = self.render_minor?;
        self.pinned.get((), || {
            if !render_node::may_be_asked(self.power.as_ref().map(|file| file.read_word(cards::power))) {
                return Err(Fault::NotRead);
            }
            match render_node::read_pinned(&self.host.files, minor) {
                Err(Fault::Exhausted) => Err(Fault::Exhausted),
                pinned => Ok(pinned),
            }
        })?
    }

    fn read_row(&self, row: Row, enough: u64, route: &Route, facts: &mut AmdgpuFacts) {
        let (profile, host) = (&self.profile, &self.host);
        let read_ram =
            |facts: &mut AmdgpuFacts, enough| fill(&mut facts.sample.ram, || host.ram_parts(enough));
        match row {
            Row::Vram => {
                fill(&mut facts.sample.vram_used, || read_counter(&self.vram_used));
                self.read_sleep(facts);
                self.read_dmem(facts);
                if let Some(bytes) = moves_out_in_sleep(facts) {
                    read_ram(facts, bytes);
                }
            }
            Row::Gtt | Row::Ttm => {
                self.read_gtt(facts);
                if gtt_is_below_kfds_limit(facts) {
                    self.read_unlisted(facts);
                }
                if host.rule.has_pages_outside_gtt() {
                    read_ram(facts, u64::MAX);
                }
            }
            Row::KfdDevice if pinned_is_unknown(facts) => {
                fill(&mut facts.sample.vram_used, || read_counter(&self.vram_used));
            }
            Row::KfdDevice => {}
            Row::MemoryPartition if profile.peer_group.is_none() => {}
            Row::MemoryPartition => self.read_kfd_use(facts),
            Row::KfdRam => {
                read_ram(facts, enough);
                if kfd_ram(facts).is_some_and(|at_worst| at_worst.free() < enough) {
                    self.read_kfd_ram_use(facts);
                }
            }
            Row::Ram | Row::RamOutsideCma => read_ram(facts, enough),
            Row::RamForEvicted => {
                if let Some(evictable) = could_be_evicted(route) {
                    self.read_gtt(facts);
                    read_ram(facts, ram_to_evict(evictable, facts));
                }
            }
            Row::RamForSwapped => {
                if let Some(needed) = route.row(&TTM).and_then(|ttm| ram_to_swap(facts, ttm)) {
                    read_ram(facts, needed);
                }
            }
            Row::GttForSubmissions => self.read_gtt_holders(facts),
            Row::NumaNode => {
                facts.sample.local_node =
                    profile.local_node.map_or(Err(Fault::NotRead), |node| host.node_available(node));
            }
            Row::Dmem if facts.sample.dmem.is_some() => self.read_kfd_use(facts),
            Row::Dmem => {}
            Row::MemoryCgroup => facts.sample.memory_cgroup = cgroup::read_memory(&host.files),
        }
    }

    fn read_all_counters(&self, facts: &mut AmdgpuFacts) {
        fill(&mut facts.sample.vram_used, || read_counter(&self.vram_used));
        self.read_gtt(facts);
        self.read_kfd_use(facts);
    }

    fn read_gtt(&self, facts: &mut AmdgpuFacts) {
        fill(&mut facts.sample.gtt_used, || read_counter(&self.gtt_used));
        let own = self.folder.as_deref().unwrap_or_default();
        fill(&mut facts.sample.other_cards_gtt, || self.host.gtt_used(Some(own)));
    }

    /// Each input is read only if those before it leave a doubt.
    fn read_gtt_holders(&self, facts: &mut AmdgpuFacts) {
        if needs_room_in_gtt(facts) {
            self.read_gtt(facts);
        } else if self.much_gtt_is_used(facts) {
            fill(&mut facts.sample.gtt_used, || read_counter(&self.gtt_used));
            facts.sample.was_evicted =
                self.profile.gpu_id.and_then(|gpu_id| kfd_use::was_evicted(&self.host.files, gpu_id));
        }
        if may_be_filled(facts) {
            self.read_gtt(facts);
            self.read_unlisted(facts);
            fill(&mut facts.sample.ram, || self.host.ram_parts(0));
        }
    }

    fn much_gtt_is_used(&self, facts: &AmdgpuFacts) -> bool {
        let used = match facts.sample.gtt_used {
            Err(Fault::NotRead) => self.recent_gtt_used.get((), || read_counter(&self.gtt_used)),
            used => used,
        };
        used.is_ok_and(|used| may_have_overflowed(used, &self.profile))
    }

    fn read_kfd_use(&self, facts: &mut AmdgpuFacts) {
        // Inside a container, the list has this process under another id.
        let is_listed_as_itself =
            self.liveness.is_this_machine && self.host.visibility != Visibility::Container;
        let caller = is_listed_as_itself.then(|| this_process::get().pid);
        if self.profile.in_kfd {
            fill(&mut facts.sample.kfd_use, || {
                kfd_use::read(&self.host.files, self.profile.gpu_id?, &self.other_nodes, caller)
            });
        }
    }

    fn read_kfd_ram_use(&self, facts: &mut AmdgpuFacts) {
        self.read_unlisted(facts);
        self.read_gtt(facts);
        facts.sample.kfd_ram_use = match facts.sample.kfd_use {
            Ok(kfd_use) if kfd_use.processes.count == 0 => {
                Ok(KfdRamUse { buffers: 0, anonymous: Ok(0), files: 0 })
            }
            _ => read_kfd_ram_use(&self.host, &self.nodes_in_ram),
        };
    }

    /// dmem cgroups bear only on VRAM.
    fn read_dmem(&self, facts: &mut AmdgpuFacts) {
        let (files, Some(card)) = (&self.host.files, self.profile.card) else { return };
        let read =
            || Ok((cgroup::read_dmem(files, card).is_some(), cgroup::read_dmem_protected(files, card)));
        let (has_limit, protected) = self.dmem_settings.get((), read).unwrap_or_default();
        facts.sample.protected = protected;
        if has_limit {
            facts.sample.dmem = cgroup::read_dmem(files, card);
        }
    }

    fn read_sleep(&self, facts: &mut AmdgpuFacts) {
        let profile = &self.profile;
        // A started runtime as a rule keeps its cards awake (`kfd_bind_process_to_device`).
        let is_card = profile.placement == Placement::Vram && !profile.integrated;
        let may_be_asleep = is_card && (profile.may_sleep || facts.sample.runtime.is_none());
        let Some(file) = self.power.as_ref().filter(|_| may_be_asleep) else { return };
        facts.sample.power = file.read_word(cards::power);
        if matches!(facts.sample.power, Ok(Power::Awake) | Err(Fault::NotRecorded)) {
            return;
        }
        fill(&mut facts.sample.gtt_used, || read_counter(&self.gtt_used));
        if let Some(card) = profile.card.filter(|_| looks_asleep(facts)) {
            facts.sample.moved_out = Some(read_moved_out(&self.host.files, self.host.visibility, card));
        }
    }

    fn check(&self, facts: &AmdgpuFacts, route: &Route) -> Result<()> {
        if [facts.sample.vram_used, facts.sample.gtt_used].contains(&Err(Fault::Gone)) {
            return Err(self.gone("was unplugged"));
        }
        if let Some((file, first)) = &self.generation
            && file.read_word(parse::decimal).map_err(|fault| fault.error(GENERATION))? != *first
        {
            return Err(self.gone("may have been repartitioned: KFD's topology has changed"));
        }
        // A tree with no counters at all still shows sizes; a card whose counter is broken shows nothing sound.
        let use_is_known = pool_counter(facts).is_ok() || compute_use(facts).is_some();
        match route.unsafe_gap() {
            Some(gap) if self.profile.vram.is_ok() && !use_is_known => Err(gap.error()),
            _ => Ok(()),
        }
    }

    fn gone(&self, what: &str) -> Error {
        let name = self.profile.pci.map_or_else(|| "the GPU".to_owned(), |pci| format!("GPU {pci}"));
        Error::new(ErrorKind::DeviceGone, format!("{name} {what}; open the device again"))
    }
}

/// What an APU's findings and remedies must know, and none of its rows needs.
fn read_settings(profile: &mut AmdgpuProfile, host: &HostPoller) {
    let (settings, files) = (&mut profile.settings, &host.files);
    settings.sets_gtt_size = sets_gtt_size(files);
    settings.driver_version = driver_version(files);
    settings.cma = host.ram_parts(0).map_or(0, |ram| ram.cma_size);
    settings.memory_cgroup = cgroup::read_memory(files).and_then(|cgroup| cgroup.limit);
    settings.dmem_cgroup = profile.card.and_then(|card| cgroup::read_dmem(files, card)?.limit);
}

/// Reads an input, unless an earlier row has.
fn fill<T>(input: &mut Fact<T>, read: impl FnOnce() -> Fact<T>) {
    if matches!(input, Err(Fault::NotRead)) {
        *input = read();
    }
}

fn read_counter(file: &Option<PolledFile>) -> Fact<u64> {
    file.as_ref().ok_or(Fault::Missing)?.read_word(parse::decimal)
}
