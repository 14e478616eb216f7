//! The programs that a scene starts.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
    sync::atomic::{AtomicU64, Ordering},
};

use anyhow::{Context, Result, ensure};

use crate::{
    recording::Event,
    scenes::{Caller, Kind},
};

pub const CALLER_CGROUP: &str = "/sys/fs/cgroup/caller";
const NOBODY: u32 = 65534;

/// Runs `program` with the user, cgroup and mapped file of `caller`.
pub fn command(program: &str, caller: &Caller) -> Command {
    let mut script = String::new();
    if caller.memory_max.is_some() {
        script += &format!("echo $$ >{CALLER_CGROUP}/cgroup.procs; ");
    }
    let mut command = Command::new("/bin/busybox");
    command.args(["sh", "-ec", &(script + r#"exec "$0" "$@""#), program]).env_clear();
    command.env("MODEL_FILE", "/run/work/model").env("HOME", "/run").env("ROCM_PATH", "/run/rocm");
    if program.ends_with("vulkan") {
        command.env("VK_LOADER_DRIVERS_SELECT", "radeon*");
    } else {
        command.env("LD_LIBRARY_PATH", "/run/rocm/lib");
    }
    if let Some(mib) = caller.own_file {
        command.env("LD_PRELOAD", "/allocators/own-file.so").env("OWN_FILE_MIB", mib.to_string());
    }
    if caller.unprivileged {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

/// A process that allocates on request. Dropping it ends the process.
pub struct Allocator {
    pub kind: Kind,
    process: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Allocator {
    pub fn start(kind: Kind, gpu: usize, identity: &Caller) -> Result<Self> {
        static STARTED: AtomicU64 = AtomicU64::new(0);

        let program = match kind {
            Kind::Hip | Kind::Pinned | Kind::Managed | Kind::Registered => "/allocators/hip",
            Kind::Vulkan => "/allocators/vulkan",
            Kind::Ram
            | Kind::SwappedRam
            | Kind::ScatteredRam
            | Kind::MappedFile
            | Kind::DirtyFile
            | Kind::Pipes
            | Kind::CountedPipes => "/allocators/host",
            _ => "/allocators/driver",
        };
        let mut command = command(program, identity);
        let way = if kind == Kind::CountedPipes { Kind::Pipes } else { kind };
        command.args([way.to_string(), gpu.to_string()]).stdin(Stdio::piped()).stdout(Stdio::piped());
        // No two of a scene's programs share pages of a file.
        command.env("FILE_OFFSET_GIB", (8 + STARTED.fetch_add(1, Ordering::Relaxed) % 15 * 8).to_string());
        let mut process = command.spawn()?;
        let requests = process.stdin.take().context("no input")?;
        let answers = BufReader::new(process.stdout.take().context("no output")?);
        let mut allocator = Self { kind, process, requests, answers };
        ensure!(allocator.answer() == "ready", "the {kind} allocator did not start");
        Ok(allocator)
    }

    /// Allocates one buffer.
    pub fn take(&mut self, mib: u64) -> Result<Result<(), Event>> {
        // A dead process shows in the answer.
        let _ = self.requests.write_all(format!("{mib}\n").as_bytes());
        Ok(match self.answer().as_str() {
            "granted" => Ok(()),
            "refused" => Err(Event::Refusal),
            "unusable" => Err(Event::FailedSubmission),
            _ => {
                let status = self.process.wait()?;
                ensure!(self.was_killed(), "the {} allocator crashed: {status}", self.kind);
                Err(Event::Kill)
            }
        })
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn was_killed(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(Some(status)) if status.signal() == Some(libc::SIGKILL))
    }

    fn answer(&mut self) -> String {
        let mut line = String::new();
        let _ = self.answers.read_line(&mut line);
        line.trim().into()
    }
}

impl Drop for Allocator {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
