//! Brings the idle machine into a scene's state, and back.

use std::{
    fs,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

use super::{
    counters,
    process::{Allocator, CALLER_CGROUP},
};
use crate::scenes::{Caller, Kind, Scene, Step, pci_address};

const PAGES_LIMIT: &str = "/sys/module/ttm/parameters/pages_limit";
const HUGE_PAGES: &str = "/proc/sys/vm/nr_hugepages";
const NEIGHBOUR_CGROUP: &str = "/sys/fs/cgroup/neighbour";
const USUAL_BUFFER: u64 = 64;

pub struct Stage {
    pub neighbours: Vec<Allocator>,
    _last_victim: Allocator,
    /// Who the neighbours are.
    identity: Caller,
    is_drawn: bool,
    /// Shell commands that take back what the steps did.
    undo: Vec<String>,
}

impl Stage {
    pub fn set(scene: &Scene) -> Result<Self> {
        empty_caches()?;
        let mut stage = Self {
            neighbours: Vec::new(),
            _last_victim: last_victim()?,
            identity: Caller { unprivileged: scene.caller.owns_neighbours, ..Caller::default() },
            is_drawn: scene.drawn,
            undo: Vec::new(),
        };
        shell("chmod a+rw /dev/kfd /dev/dri/renderD* /dev/vdb 2>/dev/null || true")?;
        for &step in &scene.steps {
            stage.take(step).with_context(|| format!("{step:?}"))?;
        }
        if let Some(mib) = scene.caller.memory_max {
            make_cgroup(CALLER_CGROUP)?;
            fs::write(format!("{CALLER_CGROUP}/memory.max"), format!("{mib}M"))?;
        }
        Ok(stage)
    }

    fn take(&mut self, step: Step) -> Result<()> {
        match step {
            Step::Hold { kind, mib, buffer, gpu } => {
                self.neighbours.push(self.hold(kind, gpu, mib, buffer.unwrap_or(USUAL_BUFFER))?);
            }
            Step::Release { kind, mib, gpu } => {
                drop(self.hold(kind, gpu, mib, USUAL_BUFFER)?);
                counters::wait_until_steady();
            }
            Step::Zram { mib } => {
                fs::write("/sys/block/zram0/disksize", format!("{mib}M"))?;
                shell("mkswap /dev/zram0 >/dev/null; swapon /dev/zram0")?;
                self.undo.push("swapoff /dev/zram0; echo 1 >/sys/block/zram0/reset".into());
            }
            Step::Swap { mib } => {
                shell(&format!("mkswap /dev/vda {} >/dev/null; swapon /dev/vda", mib << 10))?;
                self.undo.push("swapoff /dev/vda".into());
            }
            Step::Tmpfs { mib } => {
                let file = format!("/dev/shm/{}", self.undo.len());
                shell(&format!("mount -o remount,size=100% /dev/shm; fallocate -l {} {file}", mib << 20))?;
                self.undo.insert(0, format!("rm {file}"));
            }
            Step::HugePages { mib } => {
                fs::write(HUGE_PAGES, (mib / 2).to_string())?;
                self.undo.insert(0, format!("echo 0 >{HUGE_PAGES}"));
            }
            Step::PagesLimit { mib } => {
                self.undo.push(format!("echo {} >{PAGES_LIMIT}", fs::read_to_string(PAGES_LIMIT)?.trim()));
                fs::write(PAGES_LIMIT, (mib << 8).to_string())?;
            }
            Step::Unbind => unbind()?,
            Step::Bind => fs::write("/sys/bus/pci/drivers/amdgpu/bind", pci_address(0))?,
        }
        Ok(())
    }

    fn hold(&self, kind: Kind, gpu: usize, mib: u64, buffer: u64) -> Result<Allocator> {
        let mut allocator = Allocator::start(kind, gpu, &self.identity)?;
        if kind == Kind::CountedPipes {
            make_cgroup(NEIGHBOUR_CGROUP)?;
            fs::write(format!("{NEIGHBOUR_CGROUP}/cgroup.procs"), allocator.id().to_string())?;
        }
        for held in (0..mib).step_by(buffer as usize) {
            let answer = allocator.take(buffer.min(mib - held))?;
            if answer.is_err() {
                ensure!(self.is_drawn, "{answer:?} after {held} MiB");
                break;
            }
        }
        Ok(allocator)
    }

    pub fn killed_neighbours(&mut self) -> Vec<String> {
        // A victim takes a moment to die.
        counters::wait_until_steady();
        let killed = |neighbour: &mut Allocator| neighbour.was_killed().then(|| neighbour.kind.to_string());
        self.neighbours.iter_mut().filter_map(killed).collect()
    }

    pub fn clear(mut self) -> Result<()> {
        self.neighbours.clear();
        counters::wait_until_steady();
        self.undo.iter().try_for_each(|command| shell(command))
    }
}

fn make_cgroup(path: &str) -> Result<()> {
    fs::write("/sys/fs/cgroup/cgroup.subtree_control", "+memory")?;
    Ok(fs::create_dir_all(path)?)
}

/// Killing a GPU process frees its memory only later, and Linux panics if it runs out of processes to kill.
/// This one is killed last, and frees enough at once.
fn last_victim() -> Result<Allocator> {
    let mut victim = Allocator::start(Kind::Ram, 0, &Caller::default())?;
    ensure!(victim.take(USUAL_BUFFER)?.is_ok(), "no RAM is left for the last victim");
    fs::write(format!("/proc/{}/oom_score_adj", victim.id()), "-999")?;
    Ok(victim)
}

/// Empties the page cache and TTM's pool, so that no scene depends on the one before it.
fn empty_caches() -> Result<()> {
    loop {
        fs::write("/proc/sys/vm/drop_caches", "3")?;
        if counters::pooled_pages()? == 0 {
            return Ok(());
        }
    }
}

/// On newer kernels this write does not return while a compute process lives. A thread that waited in it would keep the
/// guest from ending, so another process makes it.
fn unbind() -> Result<()> {
    let script = format!("echo {} >/sys/bus/pci/drivers/amdgpu/unbind", pci_address(0));
    let mut writer = Command::new("/bin/busybox").args(["sh", "-c", &script]).spawn()?;
    let deadline = Instant::now() + Duration::from_secs(10);
    while writer.try_wait()?.is_none() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}

fn shell(script: &str) -> Result<()> {
    ensure!(Command::new("/bin/busybox").args(["sh", "-ec", script]).status()?.success(), "{script} failed");
    Ok(())
}
