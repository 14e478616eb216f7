//! Discovery: gathers what is read once about a machine, and joins it.

mod absence;
mod adapters;
mod driver;
mod host;

use once_cell::race::OnceBox;

#[cfg(feature = "serde")]
pub(crate) use self::absence::OS_RELEASE;
pub(crate) use self::driver::Scope;
use self::{adapters::open_adapters, host::Host};
use crate::{
    Error, Options, Result, Runtime,
    facts::{
        Environment, Fact, Fault, HostMemory, Note, Platform,
        amdgpu::{Details, Driver},
        runtime::{HsaAgent, RuntimeAnswers},
        wddm::{Adapter, WindowsMemory},
    },
    rules::{
        self,
        amdgpu::topology::{self, Gpu},
        chips,
        ordinals::{self, Candidate, Place},
        reach::Reach,
        runtime::{Caps, Context, HipFigures},
    },
    sources::{self, files::Files, hip::Hip, hsa, os, wddm},
};

/// The inputs that are not files. A snapshot holds them as they are.
#[derive(Debug, Clone)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Answers {
    pub platform: Platform,
    #[cfg_attr(not(feature = "serde"), allow(dead_code, reason = "only a replay needs it"))]
    pub page_size: u64,
    pub environment: Environment,
    pub runtime: RuntimeAnswers,
    /// AMD's adapters only.
    pub adapters: Vec<Adapter>,
    pub windows_memory: Fact<WindowsMemory>,
}

/// Where HIP is asked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Asking {
    OwnThread,
    /// For callers that stand in for a HIP call, and may hold locks that a new thread would need.
    ThisThread,
}

#[derive(Debug)]
pub(crate) struct Inventory {
    pub files: Files,
    pub answers: Answers,
    pub driver: Driver,
    /// Empty under WDDM, where the devices are the adapters.
    pub gpus: Vec<Gpu>,
    pub candidates: Vec<Candidate>,
    pub places: Vec<Place>,
    /// `None` in a replay, where polls reread the answers.
    pub live: Option<Live>,
    host: OnceBox<Host>,
}

#[derive(Debug)]
pub(crate) struct Live {
    pub runtime: Runtime,
    /// One for each adapter.
    pub handles: Vec<wddm::Handle>,
}

impl Inventory {
    pub fn discover(files: Files, options: &Options, asking: Asking) -> Result<Self> {
        let native = options.root.is_none();
        if let Some(root) = options.root.as_ref().filter(|root| !root.is_dir()) {
            return Err(Error::invalid(format!("the root {} is not a folder", root.display())));
        }
        let page_size = if native { os::page_size() } else { 4096 };
        let driver = files.unless_exhausted(|| driver::read(&files, page_size, options.scope));
        let driver = driver.map_err(|fault| Error::unreadable("sysfs", fault))?;
        let platform = match native {
            true if cfg!(windows) => Platform::Windows,
            true if driver.cards.is_empty() && driver.nodes.is_empty() && files.exists("/dev/dxg") => {
                Platform::Wsl
            }
            _ => Platform::Linux,
        };
        let (adapters, handles) =
            if platform == Platform::Linux { Default::default() } else { open_adapters(&files, platform)? };

        let has_gpus = !(adapters.is_empty() && driver.cards.is_empty() && driver.nodes.is_empty());
        let runtime = if native && has_gpus { options.runtime } else { Runtime::Ignore };
        let answers = Answers {
            platform,
            page_size,
            environment: sources::environment::read(),
            runtime: ask_runtimes(runtime, platform, asking),
            adapters,
            windows_memory: if native { os::windows_memory() } else { Err(Fault::NotRead) },
        };
        Ok(Self::new(files, answers, driver, Some(Live { runtime, handles })))
    }

    #[cfg(feature = "serde")]
    pub fn replay(files: Files, answers: Answers) -> Self {
        let driver = driver::read(&files, answers.page_size, Scope::All);
        Self::new(files, answers, driver, None)
    }

    fn new(files: Files, answers: Answers, driver: Driver, live: Option<Live>) -> Self {
        let gpus = if answers.platform == Platform::Linux { topology::join(&driver) } else { Vec::new() };
        let candidates: Vec<_> = match answers.platform {
            Platform::Linux => gpus.iter().map(Gpu::candidate).collect(),
            _ => answers.adapters.iter().map(rules::wddm::candidate).collect(),
        };
        // HIP that sees nothing says nothing of the order, so a failure leaves the prediction standing.
        let places = ordinals::assign(answers.platform, &candidates, &answers.environment, &answers.runtime);
        tracing::debug!(platform = ?answers.platform, gpus = candidates.len(), hsa = answers.runtime.agents().is_some(), "discovered the machine");
        Self { files, answers, driver, gpus, candidates, places, live, host: OnceBox::new() }
    }

    pub fn place(&self, index: usize) -> Place {
        self.places.get(index).copied().unwrap_or_default()
    }

    pub fn agent(&self, index: usize) -> Option<&HsaAgent> {
        self.answers.runtime.agents()?.get(self.place(index).agent?)
    }

    pub fn unique_id(&self, index: usize) -> Option<u64> {
        match self.gpus.get(index)? {
            Gpu { node: None, card: Some(card), .. } => sources::amdgpu::read_unique_id(&self.files, card),
            gpu => gpu.properties()?.unique_id,
        }
    }

    pub fn details(&self, gpu: &Gpu) -> Details {
        let Some(card) = &gpu.card else { return Details::default() };
        let target = gpu.gfx_target();
        let is_known_apu = target.and_then(chips::target_is_apu) == Some(true);
        sources::amdgpu::read_details(&self.files, card, target.is_some(), is_known_apu)
    }

    pub fn reach(&self, index: usize) -> Reach {
        match (self.place(index).ordinal, self.gpus.get(index).map(|gpu| gpu.reach)) {
            (Some(_), _) => Reach::Open,
            (None, Some(Reach::Open) | None) => Reach::Hidden,
            (None, Some(barred)) => barred,
        }
    }

    pub fn context(&self, index: usize) -> Context {
        let Answers { platform, environment, runtime, .. } = &self.answers;
        let place = self.place(index);
        let hip = runtime.hip().zip(place.ordinal).and_then(|(hip, ordinal)| {
            let device = hip.devices.get(ordinal)?;
            Some(HipFigures { total: device.total.ok()?, free: device.free.ok() })
        });
        Context {
            platform: *platform,
            caps: Caps::new(environment),
            hip,
            reach: self.reach(index),
            ordinal_uncertain: place.uncertain,
            failure: runtime.failure().map(Note::new),
            lacks_dxg_detection: *platform == Platform::Wsl
                && environment.get("HSA_ENABLE_DXG_DETECTION").is_none_or(|value| value != "1"),
        }
    }

    /// Read on first use: a discrete card never needs it.
    pub fn host(&self) -> Result<&Host> {
        let has_instinct = || self.gpus.iter().any(Gpu::can_partition);
        let read = || {
            self.files
                .unless_exhausted(|| Box::new(Host::read(&self.files, &self.driver.host, has_instinct())))
        };
        self.host.get_or_try_init(read).map_err(|fault| Error::unreadable("the host's memory files", fault))
    }

    pub fn windows_memory(&self) -> Fact<WindowsMemory> {
        if self.live.is_some() { os::windows_memory() } else { self.answers.windows_memory }
    }

    pub fn host_memory(&self) -> HostMemory {
        if self.answers.platform == Platform::Windows {
            let memory = self.windows_memory();
            return HostMemory {
                total: memory.map(|memory| memory.total),
                available: memory.map(|memory| memory.available),
                cgroup: None,
            };
        }
        self.host().map_or(
            HostMemory { total: Err(Fault::Exhausted), available: Err(Fault::Exhausted), cgroup: None },
            |host| host.memory(&self.files),
        )
    }
}

fn ask_runtimes(runtime: Runtime, platform: Platform, asking: Asking) -> RuntimeAnswers {
    let library = match runtime {
        Runtime::Ignore => return RuntimeAnswers::default(),
        Runtime::IfStarted => None,
        Runtime::AskHip => Hip::loaded().map(Ok),
        Runtime::Start => Some(Hip::load()),
    };
    let luids = platform == Platform::Windows;
    // HIP goes first, since asking it starts HSA.
    let hip = library.map(|hip| match (hip?, asking) {
        (hip, Asking::OwnThread) => Hip::on_own_thread(|| hip.answers(true, luids))?,
        (hip, Asking::ThisThread) => hip.answers(false, luids),
    });
    let agents = |runtime: &hsa::Runtime| runtime.gpus.iter().map(hsa::Gpu::answers).collect();
    RuntimeAnswers {
        hip,
        hsa: hsa::started_for_certain().map(|started| started.as_ref().map(agents).map_err(String::clone)),
    }
}
