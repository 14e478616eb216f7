//! What runs inside the guest: it stages each scene, takes the snapshots, and lets the caller allocate.

mod counters;
mod fill;
mod process;
mod stage;

use std::{fs, io, process::Stdio, time::Instant};

use amdmem::Selector;
use anyhow::{Context, Result, ensure};

use self::{
    process::{Allocator, command},
    stage::Stage,
};
use crate::{
    judge::{Figures, allocator},
    recording::{Outcome, Snapshots, View},
    scenes::{Caller, Kind, Machine, Scene, pci_address},
};

const SCRIPT: &str = "/run/work/script";

/// Records the scenes of the machine that was booted, or runs a script in each.
pub fn run() -> Result<()> {
    // What follows drops caches, changes swap and unbinds drivers.
    ensure!(fs::exists("/sys/module/nullgpu")?, "this command is only for the guest");
    stay_in_ram()?;
    let machine: Machine = serde_json::from_slice(&fs::read("/run/work/machine.json")?)?;
    let has_script = fs::exists(SCRIPT)?;
    for (index, scene) in machine.scenes.iter().enumerate() {
        let is_last = index + 1 == machine.scenes.len();
        let name = format!("{}/{}", machine.name, scene.name);
        if has_script {
            staged(scene, is_last, |_| run_script(scene))?;
            continue;
        }
        let started = Instant::now();
        let (outcome, snapshots) = staged(scene, is_last, |stage| record(&machine, &scene.caller, stage))
            .with_context(|| name.clone())?;
        fs::write(format!("/run/out/{}", scene.name), serde_json::to_vec(&(&outcome, snapshots))?)?;
        let Outcome { gentle, first_event, granted, last_event, .. } = outcome;
        let seconds = started.elapsed().as_secs();
        println!("{name}: {first_event} after {gentle} MiB, {last_event} after {granted} ({seconds} s)");
    }
    Ok(fs::write("/run/out/done", "")?)
}

/// A scene is over only when it has been cleared, so that what it leaves behind is not blamed on the next.
fn staged<T>(scene: &Scene, is_last: bool, work: impl FnOnce(&mut Stage) -> Result<T>) -> Result<T> {
    let mut stage = Stage::set(scene)?;
    let result = work(&mut stage)?;
    if is_last {
        // The guest ends here, and Linux 7.3 hangs if a compute process is killed after an unbind.
        std::mem::forget(stage);
    } else {
        stage.clear()?;
    }
    Ok(result)
}

/// A scene ends with no RAM left, and reading our own code back in would then take minutes.
#[allow(unsafe_code)]
fn stay_in_ram() -> Result<()> {
    // SAFETY: The call takes no pointer, and changes nothing that this program can see.
    ensure!(unsafe { libc::mlockall(libc::MCL_CURRENT) } == 0, "mlockall: {}", io::Error::last_os_error());
    Ok(())
}

fn run_script(scene: &Scene) -> Result<()> {
    let mut shell = command("/bin/busybox", &scene.caller);
    let status = shell.args(["sh", SCRIPT]).env("PATH", "/run/work:/usr/bin").status()?;
    ensure!(status.success(), "{}: {status}", scene.name);
    Ok(())
}

fn record(machine: &Machine, caller: &Caller, stage: &mut Stage) -> Result<(Outcome, Snapshots)> {
    // A runtime's own start is not part of the figures, so it comes before the snapshots.
    let mut allocators = Vec::new();
    let kinds: Vec<_> = caller.first.iter().map(|part| part.kind).chain([caller.fills]).collect();
    let start = |kind| Allocator::start(kind, caller.gpu, caller);
    if !matches!(kinds[..], [Kind::Compute | Kind::ComputeMapped]) {
        allocators = kinds.iter().map(|&kind| start(kind)).collect::<Result<_>>()?;
    }

    let runtime = snapshot(caller, &["--start-runtime", "--runtime-timeout", "200s"])?;
    counters::wait_until_steady();
    let snapshots = Snapshots { runtime, files: snapshot(caller, &[])? };
    let pooled = counters::pooled_pages()? >> 8;

    let promised = promised(caller, &snapshots)?;
    // Bare ioctls have no start to speak of, and the files should also be seen with no compute process.
    if allocators.is_empty() {
        allocators.extend(start(caller.fills).ok());
    }
    let reached = fill::run(machine, caller, &mut allocators, &stage.neighbours, promised)?;

    let mut killed = stage.killed_neighbours();
    if allocators.iter_mut().any(Allocator::was_killed) {
        killed.push("caller".into());
    }

    let linux = fs::read_to_string("/proc/sys/kernel/osrelease")?.trim().into();
    let ((gentle, first_event), (granted, last_event)) = (reached.first, reached.last);
    Ok((
        Outcome {
            linux,
            pooled,
            gentle,
            first_event,
            granted,
            last_event,
            failed_buffer: reached.failed_buffer,
            killed,
        },
        snapshots,
    ))
}

/// The larger of the two readings' figures. A GPU that amdmem does not offer has none.
fn promised(caller: &Caller, snapshots: &Snapshots) -> Result<Figures> {
    let (selector, allocator) = (pci_address(caller.gpu).parse::<Selector>()?, allocator(caller.fills)?);
    let mut most = Figures { free: 0, obtainable: None };
    for view in View::BOTH {
        let device = snapshots.parse(view)?.replay().and_then(|machine| machine.device(selector.clone()));
        if let Ok(memory) = device.and_then(|device| device.memory_for(allocator)) {
            most.free = most.free.max(memory.free() >> 20);
            most.obtainable = most.obtainable.max(Some(memory.obtainable() >> 20));
        }
    }
    Ok(most)
}

fn snapshot(caller: &Caller, options: &[&str]) -> Result<String> {
    let mut amdmem = command("/run/work/amdmem", caller);
    // The exit status is no guide, as a machine with no GPU has a snapshot too.
    let output = amdmem.arg("snapshot").args(options).stderr(Stdio::inherit()).output()?;
    let snapshot: serde_json::Value = serde_json::from_slice(&output.stdout).context("no snapshot")?;
    Ok(snapshot.to_string())
}
