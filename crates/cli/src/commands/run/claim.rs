//! `run --claim`: waits for memory, claims it, and hands the claim to the program.

use std::{
    fs,
    path::Path,
    process::Command,
    slice,
    time::{Duration, Instant},
};

use amdmem::{
    __run::{Ticket, default_folder, hand_over, refusal},
    Allocator, Claim, Fit, Machine, Plan, Selector, Size, WaitOutcome,
};

use crate::{
    outcome::{Failure, Outcome, Status},
    output::print_error,
    request::{self, Target},
};

/// `all` waits for at least this much, since no program can start on less.
const LEAST_OF_ALL: u64 = Plan::DEFAULT_MARGIN;

/// How long one amount is waited for before `all` is measured again.
const STEP: Duration = Duration::from_millis(100);

/// The kernel gives the first IPC namespace this number (`PROC_IPC_INIT_INO`).
const HOST_IPC_NAMESPACE: &str = "ipc:[4026531839]";

struct Wanted {
    /// The requests that name a size.
    fixed: Plan,
    /// The devices on which everything that is free is wanted.
    all_of: Vec<Selector>,
    /// That is wanted on every GPU that the program can use.
    all_of_each: bool,
    allocator: Allocator,
}

pub fn take(
    command: &mut Command,
    words: &[String],
    allocator: Allocator,
    timeout: Option<Duration>,
    quiet: bool,
) -> Outcome<()> {
    let mut wanted = Wanted::parse(words, allocator)?;
    let machine = Machine::open()?;
    let usable = machine.devices().into_iter().filter(|device| device.supports(allocator));
    if wanted.all_of_each {
        wanted.all_of.extend(usable.filter_map(|device| {
            device.pci().map(Selector::Pci).or(device.hip_ordinal().map(Selector::Ordinal))
        }));
    } else if !quiet
        && matches!(words, [word] if word.trim().eq_ignore_ascii_case("all"))
        && usable.count() > 1
    {
        print_error("--claim all claims device 0 alone; --claim all=all claims every GPU");
    }
    if let Some(folder) = default_folder().filter(|folder| !quiet && is_containers_own(folder)) {
        print_error(&format!(
            "programs outside this container cannot see the claim, nor can it see theirs; start the container with \
             -v {0}:{0}",
            folder.display()
        ));
    }
    let claim = wait(&machine, &wanted, timeout.unwrap_or(Duration::MAX))?;
    command.envs(hand_over(claim)?);
    Ok(())
}

/// Docker, Podman and containerd mount a `/dev/shm` for each container, and call it `shm`. So do some hosts.
fn is_containers_own(folder: &Path) -> bool {
    let mounts = fs::read("/proc/self/mounts").unwrap_or_default();
    let mounts = String::from_utf8_lossy(&mounts);
    let sources = mounts.lines().filter_map(|line| {
        let mut words = line.split(' ');
        words.next().zip(words.next())
    });
    let is_own =
        sources.rev().find(|(_, point)| folder.starts_with(point)).is_some_and(|(source, _)| source == "shm");
    is_own && fs::read_link("/proc/self/ns/ipc").is_ok_and(|link| link != Path::new(HOST_IPC_NAMESPACE))
}

impl Wanted {
    fn parse(words: &[String], allocator: Allocator) -> Outcome<Self> {
        let (mut fixed, mut all_of, mut all_of_each) = (Vec::new(), Vec::new(), false);
        for word in words {
            let (device, size) = word.split_once('=').unwrap_or(("0", word));
            if size.trim().eq_ignore_ascii_case("all") {
                let in_word = |error| Failure::bad_input(format!("in --claim {word:?}: {error}"));
                if device.trim().eq_ignore_ascii_case("all") {
                    // Asking nothing of each still fails if there is none.
                    fixed.push((Target::All, 0));
                    all_of_each = true;
                } else {
                    all_of.push(device.parse().map_err(in_word)?);
                }
                continue;
            }
            for (target, bytes) in request::parse(slice::from_ref(word))? {
                if bytes == 0 && matches!(target, Target::Device(_) | Target::All) {
                    return Err(Failure::bad_input(format!(
                        "--claim {word:?} would leave the program no memory"
                    )));
                }
                fixed.push((target, bytes));
            }
        }
        Ok(Self { fixed: request::plan(fixed, allocator, Size(0)), all_of, all_of_each, allocator })
    }

    fn plan_now(&self, machine: &Machine) -> amdmem::Result<Plan> {
        let mut plan = self.fixed.clone();
        for device in &self.all_of {
            let room = machine.room_for_allocator(device.clone(), self.allocator, &plan)?;
            plan = plan.device_for(device.clone(), self.allocator, room.max(LEAST_OF_ALL));
        }
        Ok(plan)
    }
}

fn wait(machine: &Machine, wanted: &Wanted, timeout: Duration) -> Outcome<Claim> {
    let (mut ticket, start) = (Ticket::new(machine)?, Instant::now());
    let (mut step, mut announced) = (None, Vec::new());
    loop {
        let waited =
            match ticket.wait(&wanted.plan_now(machine)?, Some(step.unwrap_or_default()), || false)? {
                Ok(claim) => return Ok(claim),
                Err(waited) => waited,
            };
        // The first miss of `all` may only mean that free moved between measuring and claiming.
        if waited.outcome == WaitOutcome::Impossible || (step.is_some() && start.elapsed() >= timeout) {
            return Err(Failure { status: Status::No, message: refusal(&waited).to_string() });
        }
        let obstacle = ticket.obstacle().map(str::to_owned);
        if step.is_some() && !announced.contains(&obstacle) {
            let cause = obstacle.clone().unwrap_or_else(|| format!("memory{}", shortfalls(&waited.fit)));
            print_error(&format!("waiting for {cause}"));
            announced.push(obstacle);
        }
        step = Some(STEP.min(timeout.saturating_sub(start.elapsed())));
    }
}

fn shortfalls(fit: &Fit) -> String {
    let short = fit.pools.iter().filter(|pool| pool.shortfall > 0);
    short.map(|pool| format!("; {} is {} short", pool.name, Size(pool.shortfall))).collect()
}
