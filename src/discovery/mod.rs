//! The one way to find a machine's devices, whether it is this machine, a copied tree or a recording.

mod absence;
mod amdgpu;
mod found;
mod identity;
mod runtimes;
mod select;
mod wddm;

use self::found::found;
pub(crate) use self::{
    found::{AmdgpuDevice, DriverDevice, Found, WddmDevice},
    identity::Identity,
    runtimes::HipThread,
    select::select,
    wddm::forked_under_wsl,
};
use crate::{
    facts::{Answers, Platform, amdgpu::Driver, host::Host},
    rules::{self, hip::ordinals},
    sources::{files::Files, linux, os, rocm::environment},
    types::{Error, Result, Runtime},
};

/// Where the inputs that are not files come from.
pub(crate) enum Origin {
    ThisMachine(Runtime, HipThread),
    /// A copy of `/sys` and `/proc`, seen with this process's environment.
    Tree,
    Recording(Answers),
}

pub(crate) struct Discovery {
    pub files: Files,
    pub answers: Answers,
    /// How polls may use a runtime. `None` where they repeat `answers`.
    pub live: Option<Runtime>,
    /// The runtime that gave the ordinals: see `hsa_watch::generation`.
    pub runtime_generation: u64,
    pub driver: Driver,
    pub host: Host,
    pub gpus: Vec<Found>,
}

impl Discovery {
    pub fn of_this_machine(runtime: Runtime, thread: HipThread) -> Result<Self> {
        Self::run(Files::on_disk(None), Origin::ThisMachine(runtime, thread))
    }

    /// A machine with no AMD GPU is no error here: see [`no_gpu`](Self::no_gpu).
    pub fn run(files: Files, origin: Origin) -> Result<Self> {
        let discovery = files.unless_exhausted(|| Self::read(files.clone(), origin));
        discovery.map_err(|fault| fault.error("the machine's files"))?
    }

    fn read(files: Files, origin: Origin) -> Result<Self> {
        let driver = amdgpu::read_driver(&files);
        let (mut handles, mut runtime_generation) = (Vec::new(), 0);
        let (answers, live) = match origin {
            Origin::Recording(answers) => (answers, None),
            Origin::Tree => (Answers { environment: environment::read(), ..Answers::of_files_alone() }, None),
            Origin::ThisMachine(runtime, hip_thread) => {
                let has_amdgpu = !(driver.cards.is_empty() && driver.nodes.is_empty());
                let mut answers = Answers {
                    platform: platform(&files, has_amdgpu),
                    page_size: os::page_size(),
                    windows_memory: os::windows_memory(),
                    ..Answers::of_files_alone()
                };
                if answers.platform != Platform::Linux {
                    (answers.adapters, handles) = wddm::open_adapters(&files, answers.platform)?;
                }
                if has_amdgpu || !answers.adapters.is_empty() {
                    (answers.runtime, runtime_generation) =
                        runtimes::ask(&files, runtime, answers.platform, hip_thread);
                }
                let hip_has_started = answers.runtime.hip().is_some();
                answers.environment =
                    if hip_has_started { environment::read_once() } else { environment::read() };
                (answers, Some(runtime))
            }
        };
        let host = read_host(&files, &driver, answers.page_size);
        let listed = match answers.platform {
            Platform::Linux => amdgpu::list(&files, &driver, &host),
            Platform::Wsl | Platform::Windows => wddm::list(&answers, handles),
        };
        let candidates: Vec<_> = listed.iter().map(|gpu| gpu.candidate).collect();
        let ordinals =
            ordinals::assign(answers.platform, &candidates, &answers.environment, &answers.runtime);
        let any_is_open = ordinals.iter().any(|ordinal| ordinal.hip.is_some());
        let gpus: Vec<_> = listed
            .into_iter()
            .zip(ordinals)
            .map(|(gpu, ordinal)| found(gpu, ordinal, any_is_open, &answers))
            .collect();
        let has_hsa = answers.runtime.agents().is_some();
        tracing::debug!(platform = ?answers.platform, gpus = gpus.len(), hsa = has_hsa, "discovered the machine");
        Ok(Self { files, answers, live, runtime_generation, driver, host, gpus })
    }

    /// Says what was looked for, and the likeliest reason that it was not there.
    pub fn no_gpu(&self) -> Error {
        absence::explain(&self.files, self.answers.platform, &self.driver, self.live.is_some())
    }
}

fn read_host(files: &Files, driver: &Driver, page_size: u64) -> Host {
    let mut host = linux::host::read(files, driver.kfd_ram, page_size);
    if rules::host::needs_numa_nodes(&host, &driver.cards) {
        host.numa_nodes = linux::host::read_numa_nodes(files);
    }
    let are_all_discrete = !driver.cards.is_empty() && driver.cards.iter().all(|card| card.has_board_info);
    host.sets_gtt_size = !are_all_discrete && linux::boot::sets_gtt_size(files);
    host
}

fn platform(files: &Files, has_amdgpu: bool) -> Platform {
    if cfg!(windows) {
        Platform::Windows
    } else if !has_amdgpu && files.exists("/dev/dxg") {
        Platform::Wsl
    } else {
        Platform::Linux
    }
}
