//! Polls a device under Linux's amdgpu driver.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use once_cell::race::OnceBox;

use super::{recent::Recent, shared::Shared};
use crate::{
    discovery::AmdgpuDevice,
    facts::{
        Fact, Fault,
        amdgpu::{KfdUse, Power, RuntimeSample, Sample, UnlistedUse},
        host::{CgroupMemory, RamParts},
        processes::Visibility,
        runtime::HsaAgent,
    },
    rules::{
        amdgpu::{Reading, profile::Profile},
        bounds::Bounds,
        driver::Inputs,
    },
    sources::{
        files::PolledFile,
        linux::{amdgpu, cgroup, kfd::GENERATION, kfd_use, parse, processes},
        rocm::{
            hsa::{self, Agent, AgentKey},
            hsa_watch::{self, Status},
        },
    },
    types::{Allocator, Error, ErrorKind, MIB, Result},
};

pub(super) struct Poller {
    profile: Profile,
    folder: Option<String>,
    peers: Vec<u32>,
    nodes_in_ram: Arc<[u32]>,
    vram_used: Option<PolledFile>,
    gtt_used: Option<PolledFile>,
    power: Option<PolledFile>,
    /// Only for a device that can be repartitioned.
    topology_generation: Option<PolledFile>,
    has_dmem_limit: Recent<bool>,
    power_beside_runtime: Recent<Fact<Power>>,
    ram_for_evicted: Recent<Fact<RamParts>>,
    /// By KFD's list of processes, and by how much is in use beyond their files.
    unlisted: Recent<Fact<UnlistedUse>, (u64, u64)>,
    /// What HSA answered, where polls repeat that.
    recorded_runtime: Option<RuntimeSample>,
    /// Whether the quick check would have shown, at the last poll, that KFD lists no process.
    was_idle: AtomicBool,
    agent_handle: AtomicU64,
    first_sight: OnceBox<FirstSight>,
}

/// What is worked out when the runtime is first seen.
struct FirstSight {
    pool_size: Option<u64>,
    /// It may have included some process's memory, so it shrinks when KFD's count does.
    pinned: AtomicU64,
}

impl Poller {
    pub fn new(shared: &Shared, device: AmdgpuDevice, agent: Option<&HsaAgent>) -> Self {
        let AmdgpuDevice { profile, gpu, peers, nodes_in_ram } = device;
        let (files, folder) = (&shared.files, gpu.card.as_ref().map(|card| card.dir.clone()));
        let of_card = |name: &str| Some(PolledFile::of_device(files, format!("{}/{name}", folder.as_ref()?)));
        // AMD's packaged driver repeats the card's counter beside the bank.
        let beside_bank = || {
            let node = gpu.node.as_ref().filter(|_| !profile.pool.draws_on_host())?;
            Some(PolledFile::of_device(files, format!("{}/mem_banks/0/used_memory", node.dir)))
        };
        let can_repartition = gpu.can_partition() && shared.topology_generation.is_ok();
        let mut poller = Self {
            profile,
            peers,
            nodes_in_ram,
            vram_used: of_card("mem_info_vram_used").or_else(beside_bank),
            gtt_used: of_card("mem_info_gtt_used"),
            power: of_card("power/runtime_status"),
            folder,
            topology_generation: can_repartition.then(|| PolledFile::new(files, GENERATION.to_owned())),
            has_dmem_limit: Recent::default(),
            power_beside_runtime: Recent::default(),
            ram_for_evicted: Recent::default(),
            // Reading fdinfo can stall the process that is looked into.
            unlisted: Recent::up_to(Duration::from_secs(1)),
            recorded_runtime: None,
            was_idle: AtomicBool::new(false),
            agent_handle: AtomicU64::new(0),
            first_sight: OnceBox::new(),
        };
        if let Some(agent) = agent.filter(|_| shared.live.is_none()) {
            poller.recorded_runtime = Some(poller.with_pinned(shared, agent.available, agent.pool_size.ok()));
        }
        poller
    }

    pub fn unread(&self) -> Reading {
        Reading { profile: self.profile, sample: Sample::EMPTY, allocator: Allocator::Hip }
    }

    /// Fills an [`unread`](Self::unread) reading, and gives `hipMalloc`'s figures.
    #[inline(always)]
    pub fn poll(&self, shared: &Shared, inputs: Inputs, reading: &mut Reading) -> Result<Bounds> {
        let mut joined = hsa_watch::joined().filter(|_| shared.watches_runtime());
        loop {
            reading.sample.runtime = match joined {
                Some(runtime) => self.ask(shared, runtime),
                None => self.recorded_runtime,
            };
            self.read_pools(shared, inputs, reading);
            if joined.is_some() || !shared.watches_runtime() || !self.profile.in_kfd {
                break;
            }
            // A runtime that has just started shows in KFD's list, and then the poll begins again beside it.
            let listed = reading.sample.kfd_use.map(|all| all.processes);
            let Status::Started(runtime) = hsa_watch::look_if_listed(listed) else { break };
            (joined, reading.sample) = (Some(runtime), Sample::EMPTY);
        }
        self.check(shared, reading)?;
        self.read_holders(shared, reading);
        let pool = reading.pool_bounds();
        self.read_ram(shared, inputs, &pool, reading);
        if let Some((first, most)) = self.first_sight.get().zip(reading.most_pinned_now())
            && most < first.pinned.load(Ordering::Relaxed)
        {
            first.pinned.store(most, Ordering::Relaxed);
        }
        Ok(reading.beyond_pool(pool))
    }

    /// What a process of this PID namespace holds. Reading fdinfo can stall it, so another process's is read only
    /// where KFD's files do not serve.
    pub fn use_by(&self, shared: &Shared, pid: u32, is_own: bool, allocator: Allocator) -> Option<u64> {
        let has_list = shared.visibility != Visibility::Container && shared.files.exists(kfd_use::PROCESSES);
        let gpu_id = self.profile.gpu_id.ok().filter(|_| has_list);
        let listed = gpu_id.and_then(|gpu_id| kfd_use::held_by(&shared.files, pid, &[gpu_id]).ok());
        let needs_fdinfo = is_own || listed.is_none() || allocator == Allocator::Vulkan;
        let process = needs_fdinfo.then(|| processes::read_one(&shared.files, pid).ok()).flatten();
        self.profile.use_of(allocator, listed, process.as_ref())
    }

    #[inline(always)]
    fn read_pools(&self, shared: &Shared, inputs: Inputs, reading: &mut Reading) {
        let profile = &self.profile;
        if reading.needs_vram_used(inputs) {
            reading.sample.vram_used = read_counter(&self.vram_used);
        }
        if let Some(file) = self.power.as_ref().filter(|_| reading.needs_power()) {
            // A started runtime as a rule keeps its cards awake (`kfd_bind_process_to_device`).
            let read = || file.read_word(amdgpu::power);
            let has_runtime = reading.sample.runtime.is_some();
            reading.sample.power = if has_runtime { self.power_beside_runtime.get((), read) } else { read() };
        }
        if reading.needs_gtt_used(inputs) {
            reading.sample.gtt_used = read_counter(&self.gtt_used);
        }
        if inputs == Inputs::All || profile.pool.draws_on_host() {
            reading.sample.other_cards_gtt =
                shared.host.gtt_used(Some(self.folder.as_deref().unwrap_or_default()));
        }
        if !profile.pool.draws_on_host() || inputs == Inputs::All {
            reading.sample.dmem = self.dmem(shared);
        }
        if reading.needs_kfd_use(inputs) {
            reading.sample.kfd_use = profile.gpu_id.and_then(|gpu_id| self.read_kfd_use(shared, gpu_id));
        }
    }

    #[inline(never)]
    fn read_kfd_use(&self, shared: &Shared, gpu_id: u32) -> Fact<KfdUse> {
        // Checking for an empty list is cheaper than reading it, but is wasted on one that has processes.
        if self.was_idle.load(Ordering::Relaxed) && shared.kfd_processes.is_empty() {
            return Ok(KfdUse::default());
        }
        let kfd_use = kfd_use::read(&shared.files, gpu_id, &self.peers, shared.caller());
        let is_idle = kfd_use.is_ok_and(|all| all.processes.count == 0) && shared.kfd_processes.is_empty();
        self.was_idle.store(is_idle, Ordering::Relaxed);
        kfd_use
    }

    fn read_holders(&self, shared: &Shared, reading: &mut Reading) {
        let Shared { files, visibility, .. } = shared;
        let (profile, on_host) = (&self.profile, self.profile.pool.draws_on_host());
        if let Some(card) = profile.card.filter(|_| reading.needs_moved_out()) {
            reading.sample.moved_out = Some(processes::read_moved_out(files, *visibility, card));
        }
        if let Some(node) = profile.card.zip(profile.gpu_id.ok()).filter(|_| reading.needs_unlisted_use()) {
            let listed = reading.sample.kfd_use.map_or(0, |kfd_use| kfd_use.processes.checksum);
            let key = (listed, reading.outside_kfd_files() / (64 * MIB));
            reading.sample.unlisted =
                self.unlisted.get(key, || processes::read_unlisted(files, *visibility, node, on_host));
        }
    }

    #[inline(always)]
    fn read_ram(&self, shared: &Shared, inputs: Inputs, pool: &Bounds, reading: &mut Reading) {
        let Shared { files, host, visibility, answers, .. } = shared;
        let (profile, on_host) = (&self.profile, self.profile.pool.draws_on_host());
        if let Some(needed) = reading.ram_needed(inputs, pool) {
            let read = || host.ram_parts(needed);
            reading.sample.ram =
                if on_host || inputs == Inputs::All { read() } else { self.ram_for_evicted.get((), read) };
        }
        if reading.needs_kfd_ram_use(inputs, pool) {
            let by_process =
                processes::read_kfd_ram_use(files, *visibility, &self.nodes_in_ram, answers.page_size);
            reading.sample.kfd_ram_use =
                by_process.map(|(buffers, anonymous)| reading.kfd_ram_use(buffers, anonymous));
        }
        if let Some(node) = profile.local_node {
            reading.sample.local_node = host.node_available(node);
        }
        if inputs == Inputs::All {
            reading.sample.memory_cgroup = cgroup::read_memory(files);
        } else if on_host {
            reading.sample.memory_cgroup = host.recent_cgroup();
        }
    }

    /// Few machines have such a limit, so the others look for a new one only now and then.
    fn dmem(&self, shared: &Shared) -> Option<CgroupMemory> {
        let read = || cgroup::read_dmem(&shared.files, self.profile.card?);
        if self.has_dmem_limit.get((), || read().is_some()) { read() } else { None }
    }

    /// `None` if the runtime does not list this device, or has been shut down.
    #[inline(always)]
    fn ask(&self, shared: &Shared, runtime: &hsa::Runtime) -> Option<RuntimeSample> {
        let key = AgentKey { gpu_id: self.profile.gpu_id.ok(), pci: self.profile.pci };
        let agent = runtime.agent(key, &self.agent_handle).ok()??;
        let first = self.first_sight.get_or_init(|| Box::new(self.measure(shared, agent)));
        let pinned = first.pinned.load(Ordering::Relaxed);
        Some(RuntimeSample { available: agent.available(), pool_size: first.pool_size, pinned })
    }

    #[cold]
    fn measure(&self, shared: &Shared, agent: Agent<'_>) -> FirstSight {
        let pool_size = agent.pool_size().ok();
        // The runtime's figure and the files must be of one moment, so try again if it moved meanwhile.
        let mut tries = (0..4).map(|_| self.with_pinned(shared, agent.available(), pool_size));
        let pinned =
            tries.find(|runtime| runtime.available == agent.available()).map_or(0, |runtime| runtime.pinned);
        let pci = self.profile.pci.map(tracing::field::display);
        tracing::debug!(pci, pool_size, pinned, "polling through the cached HSA agent");
        FirstSight { pool_size, pinned: AtomicU64::new(pinned) }
    }

    fn with_pinned(&self, shared: &Shared, available: Fact<u64>, pool_size: Option<u64>) -> RuntimeSample {
        let runtime = RuntimeSample { available, pool_size, pinned: 0 };
        let mut reading = self.unread();
        reading.sample.runtime = Some(runtime);
        self.read_pools(shared, Inputs::All, &mut reading);
        RuntimeSample { pinned: reading.measure_pinned().unwrap_or(0), ..runtime }
    }

    fn check(&self, shared: &Shared, reading: &Reading) -> Result<()> {
        let sample = &reading.sample;
        if sample.vram_used == Err(Fault::Gone) || sample.gtt_used == Err(Fault::Gone) {
            return Err(self.gone("was unplugged"));
        }
        if let Some(file) = &self.topology_generation {
            let generation = file.read_word(parse::decimal).map_err(|fault| fault.error(GENERATION))?;
            if shared.topology_generation != Ok(generation) {
                return Err(self.gone("may have been repartitioned: KFD's topology has changed"));
            }
        }
        // A tree with no counters at all still shows sizes; a card whose counter is broken shows nothing sound.
        if self.profile.vram.is_ok()
            && !reading.use_is_known()
            && let Some(input) = reading.missing_for_free()
        {
            return Err(input.fault.error(input));
        }
        Ok(())
    }

    #[cold]
    fn gone(&self, what: &str) -> Error {
        let name = self.profile.pci.map_or_else(|| "the GPU".to_owned(), |pci| format!("GPU {pci}"));
        Error::new(ErrorKind::DeviceGone, format!("{name} {what}; open the device again"))
    }
}

#[inline(always)]
fn read_counter(file: &Option<PolledFile>) -> Fact<u64> {
    file.as_ref().ok_or(Fault::Missing)?.read_word(parse::decimal)
}
