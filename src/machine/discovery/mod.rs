//! The one way to find a machine's devices, whether it is this machine, a copied tree or a recording.

mod absence;
pub(crate) mod found;
pub(crate) mod identity;
mod linux;
mod windows;

use self::found::Found;
use crate::{
    amdgpu::{driver::read_driver, facts::Driver},
    error::{Error, Result},
    files::{Files, os},
    host::{facts::Host, read::read_host, windows::windows_memory},
    machine::answers::Answers,
    platform::Platform,
    rocm::{
        answers::RuntimeAnswers,
        ask::{HipThread, ask_runtimes},
        environment,
        runtime::{Liveness, Runtime},
    },
};

/// Where the inputs that are not files come from.
pub(crate) enum Origin {
    ThisMachine(Runtime, HipThread),
    /// This machine, whose runtime another process has asked.
    Answered(RuntimeAnswers),
    /// A copy of `/sys` and `/proc`, seen with this process's environment.
    Tree,
    Recording(Answers),
}

pub(crate) struct Discovery {
    pub files: Files,
    pub answers: Answers,
    pub liveness: Liveness,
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
        let driver = read_driver(&files);
        let liveness = Liveness {
            is_this_machine: matches!(origin, Origin::ThisMachine(..) | Origin::Answered(_)),
            watches_runtime: matches!(origin, Origin::ThisMachine(runtime, _) if runtime != Runtime::Ignore),
        };
        let has_amdgpu = !(driver.cards.is_empty() && driver.nodes.is_empty());
        let (mut answers, mut handles) = (Answers::of_files_alone(), Vec::new());
        if liveness.is_this_machine {
            answers.platform = platform(&files, has_amdgpu);
            if answers.platform != Platform::Linux {
                (answers.adapters, handles) = windows::open_amd_adapters(&files, answers.platform)?;
            }
            (answers.page_size, answers.windows_memory) = (os::page_size(), windows_memory());
        }
        let mut runtime_generation = 0;
        match origin {
            Origin::Recording(recorded) => answers = recorded,
            Origin::Tree => answers.environment = environment::read(),
            Origin::Answered(runtime) => {
                (answers.runtime, answers.environment) = (runtime, environment::read())
            }
            Origin::ThisMachine(runtime, thread) => {
                if has_amdgpu || !answers.adapters.is_empty() {
                    (answers.runtime, runtime_generation) =
                        ask_runtimes(&files, runtime, answers.platform, thread);
                }
                let hip_has_started = answers.runtime.hip().is_some();
                answers.environment =
                    if hip_has_started { environment::read_once() } else { environment::read() };
            }
        }
        let has_local_gpu = driver.cards.iter().any(|card| card.numa_node.is_some());
        let host = read_host(&files, driver.kfd_ram, has_local_gpu, answers.page_size);
        let listed = match answers.platform {
            Platform::Linux => linux::list(&files, &driver, &host, &answers.runtime),
            Platform::Wsl | Platform::Windows => windows::list(&answers, handles),
        };
        let gpus = found::with_hips_view(listed, &answers);
        let has_hsa = answers.runtime.agents().is_some();
        tracing::debug!(platform = ?answers.platform, gpus = gpus.len(), hsa = has_hsa, "discovered the machine");
        Ok(Self { files, answers, liveness, runtime_generation, driver, host, gpus })
    }

    /// Says what was looked for, and the likeliest reason that it was not there.
    pub fn no_gpu(&self) -> Error {
        absence::explain(&self.files, self.answers.platform, &self.driver, self.liveness.is_this_machine)
    }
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
