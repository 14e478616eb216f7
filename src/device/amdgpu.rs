//! Polls a device under Linux's amdgpu driver.

use std::sync::Arc;

use once_cell::race::OnceBox;

use crate::{
    DeviceMemory, Error, ErrorKind, Result, Runtime,
    facts::{
        Fault,
        amdgpu::{Details, RuntimeSample, Sample},
    },
    inventory::Inventory,
    memory::Basis,
    rules::{
        self, Depth, Figures,
        amdgpu::{
            pool::{Pool, is_apu_chip},
            profile::Profile,
            remedies::Carveouts,
            topology::Gpu,
        },
        runtime::Context,
    },
    sources::{
        amdgpu,
        cgroup::{self, DmemGauge},
        files::{Files, Gauge, within},
        host::{HostGauge, NodeGauge},
        hsa,
        kfd::GENERATION,
        ledger::LedgerGauge,
    },
};

pub(super) struct Poller {
    pub profile: Profile,
    vram_used: Gauge,
    gtt_used: Gauge,
    host: Option<Arc<HostGauge>>,
    local_node: Option<NodeGauge>,
    ledger: LedgerGauge,
    dmem: DmemGauge,
    /// The topology's generation at discovery, for a device that can be repartitioned.
    generation: Option<(Gauge, u64)>,
    link: Link,
}

enum Link {
    Fixed(Option<RuntimeSample>),
    /// Filled once the process has started ROCm; `None` if the runtime does not list this device.
    Live(OnceBox<Option<Attachment>>),
}

struct Attachment {
    gpu: &'static hsa::Gpu,
    pool_size: Option<u64>,
    pinned: u64,
}

impl Poller {
    pub fn open(inventory: &Inventory, index: usize, gpu: &Gpu, details: &Details) -> Result<Box<Self>> {
        let Inventory { files, driver, .. } = inventory;
        let is_discrete = is_apu_chip(gpu, details) == Some(false);
        let host = if is_discrete { &driver.host } else { &inventory.host()?.facts };
        let mut profile = Profile::new(gpu, details, &driver.cards, host)?;
        let spent_host = profile.pool.draws_on_host().then(|| inventory.host()).transpose()?;
        if let Some(spent) = spent_host {
            profile.host = spent.side;
            let marks = rules::host::watermarks_per_node(host, profile.host.watermarks);
            let can_spill = profile.pool == Pool::Unified && host.numa_nodes.len() > 1;
            profile.host.local_node = details.numa_node.filter(|_| can_spill).map(|node| (node, marks));
        }
        let counter = |name: &str, polled: bool| {
            let path = within(&gpu.card.as_ref()?.dir, name);
            Some(if polled { files.gauge(&path) } else { files.unopened_gauge(&path) })
        };
        // AMD's packaged driver repeats the card's counter beside the bank.
        let beside_bank = || {
            let node = gpu.node.as_ref().filter(|_| spent_host.is_none())?;
            Some(files.gauge(&within(&node.dir, "mem_banks/0/used_memory")))
        };
        let in_vram = gpu.card.as_ref().and_then(|card| card.pci).filter(|_| spent_host.is_none());
        let mut poller = Box::new(Self {
            vram_used: counter("mem_info_vram_used", profile.needs_vram_used(Depth::Figures))
                .or_else(beside_bank)
                .unwrap_or(Gauge::Failed(Fault::Missing)),
            gtt_used: counter("mem_info_gtt_used", profile.needs_gtt_used(Depth::Figures))
                .unwrap_or(Gauge::Failed(Fault::Missing)),
            host: spent_host.map(|host| Arc::clone(&host.gauge)),
            local_node: profile.host.local_node.map(|(node, _)| NodeGauge::open(files, node)),
            ledger: gpu.gpu_id().map_or_else(
                |fault| LedgerGauge::Fixed(Err(fault)),
                |gpu_id| LedgerGauge::open(files, gpu_id, &profile.peers(&inventory.gpus)),
            ),
            dmem: in_vram.map(|pci| DmemGauge::open(files, pci)).unwrap_or_default(),
            generation: driver
                .generation
                .ok()
                .filter(|_| gpu.can_partition())
                .map(|generation| (files.gauge(GENERATION), generation)),
            link: Link::Fixed(None),
            profile,
        });
        match (&inventory.live, inventory.agent(index)) {
            (Some(live), _) if live.runtime != Runtime::Ignore => {
                poller.link = Link::Live(OnceBox::new());
                // Joins a started runtime now, so that the first poll allocates nothing.
                poller.runtime(hsa::started);
            }
            (None, Some(agent)) => {
                let runtime =
                    RuntimeSample { available: agent.available, pool_size: agent.pool_size.ok(), pinned: 0 };
                poller.link = Link::Fixed(Some(RuntimeSample { pinned: poller.pinned(runtime), ..runtime }));
            }
            _ => {}
        }
        Ok(poller)
    }

    #[inline]
    pub fn poll(&self, depth: Depth, context: &Context) -> Result<DeviceMemory> {
        let sample = self.sample(depth, self.runtime(hsa::started));
        self.check(&sample)?;
        let figures = context.caps.apply(self.profile.figures(&sample), self.profile.size);
        Ok(self.reading(figures, &sample, context))
    }

    /// As calls of their own, this and `basis` write straight to the result. Inlined, each adds a copy of it.
    #[inline(never)]
    fn reading(&self, figures: Figures, sample: &Sample, context: &Context) -> DeviceMemory {
        DeviceMemory { figures, basis: self.basis(sample), context: *context }
    }

    #[inline(never)]
    fn basis(&self, sample: &Sample) -> Basis {
        Basis::Amdgpu(self.profile, *sample)
    }

    #[inline]
    pub fn free(&self, context: &Context) -> Result<u64> {
        let sample = self.sample(Depth::Free, self.runtime(hsa::started_by_last_tick));
        self.check_presence(&sample)?;
        if let Some(gap) = self.profile.gap_in_free(&sample) {
            return Err(Error::unreadable(gap, gap.fault));
        }
        Ok(context.caps.apply(self.profile.figures(&sample), self.profile.size).free)
    }

    #[inline(always)]
    fn sample(&self, depth: Depth, runtime: Option<RuntimeSample>) -> Sample {
        let profile = &self.profile;
        let mut sample = Sample { runtime, dmem: self.dmem.read(), ..Sample::EMPTY };
        if profile.needs_vram_used(depth) {
            sample.vram_used = self.vram_used.number();
        }
        if profile.needs_gtt_used(depth) {
            sample.gtt_used = self.gtt_used.number();
        }
        if let Some(host) = &self.host {
            sample.host = host.read();
        }
        if let Some(node) = &self.local_node {
            sample.local_node = node.read();
        }
        if profile.needs_ledger(depth, &sample) {
            sample.ledger = self.ledger.read();
        }
        sample
    }

    #[inline(always)]
    fn check_presence(&self, sample: &Sample) -> Result<()> {
        if sample.vram_used == Err(Fault::Gone) || sample.gtt_used == Err(Fault::Gone) {
            return Err(self.gone("was unplugged"));
        }
        match self
            .generation
            .as_ref()
            .map(|(gauge, at_discovery)| gauge.number().map(|now| now == *at_discovery))
        {
            None | Some(Ok(true)) => Ok(()),
            Some(Ok(false)) => Err(self.gone("may have been repartitioned: KFD's topology has changed")),
            Some(Err(fault)) => Err(Error::unreadable(GENERATION, fault)),
        }
    }

    #[inline(always)]
    fn check(&self, sample: &Sample) -> Result<()> {
        self.check_presence(sample)?;
        // A tree with no counters at all still shows sizes; a card whose counter is broken shows nothing sound.
        if self.profile.vram.is_ok() && !self.profile.use_is_known(sample) {
            return self
                .profile
                .gap_in_free(sample)
                .map_or(Ok(()), |gap| Err(Error::unreadable(gap, gap.fault)));
        }
        Ok(())
    }

    #[cold]
    fn gone(&self, what: &str) -> Error {
        let name = self.profile.pci.map_or_else(|| "the GPU".to_owned(), |pci| format!("GPU {pci}"));
        Error::new(ErrorKind::DeviceGone, format!("{name} {what}; open the device again"))
    }

    #[inline(always)]
    fn runtime(&self, started: impl FnOnce() -> Option<&'static hsa::Started>) -> Option<RuntimeSample> {
        let attachment = match &self.link {
            Link::Fixed(sample) => return *sample,
            Link::Live(attachment) => attachment,
        };
        let started = started()?;
        let Attachment { gpu, pool_size, pinned } =
            attachment.get().unwrap_or_else(|| self.attach(attachment, started)).as_ref()?;
        Some(RuntimeSample { available: gpu.available(), pool_size: *pool_size, pinned: *pinned })
    }

    #[cold]
    fn attach<'a>(
        &self,
        slot: &'a OnceBox<Option<Attachment>>,
        started: &'static hsa::Started,
    ) -> &'a Option<Attachment> {
        let gpu =
            started.iter().flat_map(|runtime| &runtime.gpus).find(|gpu| Some(gpu.pci()) == self.profile.pci);
        let attachment = gpu.map(|gpu| {
            let pool_size = gpu.pool_size().ok();
            // The two accounts must be of one moment, so try again if the runtime's moved meanwhile.
            let steady = (0..4).find_map(|_| {
                let available = gpu.available();
                let pinned = self.pinned(RuntimeSample { available, pool_size, pinned: 0 });
                (gpu.available() == available).then_some(pinned)
            });
            tracing::debug!(pci = %gpu.pci(), pool_size, pinned = steady, "polling through the cached HSA agent");
            Attachment { gpu, pool_size, pinned: steady.unwrap_or(0) }
        });
        slot.get_or_init(|| Box::new(attachment))
    }

    #[cold]
    fn pinned(&self, runtime: RuntimeSample) -> u64 {
        self.profile.pinned(&self.sample(Depth::Everything, Some(runtime))).unwrap_or(0)
    }
}

/// Reads what bears on no figure, and so was left out when an APU of this machine was opened.
pub(crate) fn with_deferred_facts(mut profile: Profile) -> Profile {
    profile.host.cgroup_limit = profile.host.cgroup_limit.or_else(|_| cgroup::own_memory_limit());
    if let (None, Some(pci)) = (profile.settings.carveouts, profile.pci) {
        let offered = amdgpu::read_carveout_options(&Files::on_disk(None), &amdgpu::dir_at(pci));
        profile.settings.carveouts = Some(Carveouts::among(&offered, profile.vram, profile.ram));
    }
    profile
}
