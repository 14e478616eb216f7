//! The order in which claims are granted, and many programs at once.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    thread,
    time::{Duration, Instant},
};

use amdmem_conformance::support::*;
use fastrand::Rng;

use crate::claimant::*;

fn waiter(claims: &str, words: &str) -> Claimant {
    let mut waiter = Claimant::spawn(&format!("exec $amdmem run --claim {claims} $claimant"));
    waiter.await_saying(words);
    waiter
}

#[test]
fn a_large_claim_goes_before_later_small_ones_that_compete_with_it() {
    with_claimants(&two_cards(), || {
        let job = Claimant::under("6G");
        let mut large = waiter("18G", "waiting for memory; device 0 is");
        let earlier = format!("an earlier claim by \"amdmem\" (process {})", -large.group());
        sh("$amdmem run --claim 6G --timeout 0s true").ending(1).saying(&earlier);
        let mut small = waiter("6G", &format!("waiting for {earlier}"));
        for beside in ["1=4G", "host=1G"] {
            sh(&format!("$amdmem run --claim {beside} --timeout 0s true")).ending(0);
        }
        drop(job);
        large.pid = large.answer().parse().ok();
        small.await_saying("waiting for memory");
        drop(large);
        small.answer();
    });
}

#[test]
fn a_holder_does_not_queue_behind_one_who_waits_for_it() {
    with_claimants(&desktop(), || {
        let (mut run, mut library) = (Claimant::under("6G"), Claimant::start("exec $claimant"));
        library.tell("claim 2048");
        let _large = waiter("20G", "waiting for memory");
        library.tell("claim 2048");
        assert_eq!(run.ask("shell $amdmem run --claim 6G --timeout 0s true"), "0");
    });
}

#[test]
fn a_waiter_that_is_stopped_at_any_point_holds_nobody_up() {
    with_claimants(&desktop(), || {
        let _holder = Claimant::under("14G");
        let waiters: Vec<_> =
            (0..4).map(|_| Claimant::spawn("exec $amdmem run --claim 8G $claimant")).collect();
        for round in 0..100 {
            waiters.iter().for_each(|waiter| signal(waiter.group(), libc::SIGCONT));
            thread::sleep(Duration::from_micros(round * 50));
            waiters.iter().for_each(|waiter| signal(waiter.group(), libc::SIGSTOP));
            sh("$amdmem run --claim host=1M --timeout 0s true").ending(0);
        }
        sh("$amdmem run --claim 6G --timeout 30s true").ending(0);
    });
}

#[test]
fn waiters_outlive_a_folder_that_is_removed_as_they_write() {
    with_claimants(&desktop(), || {
        let holder = Claimant::under("18G");
        let mut waiters: Vec<_> = (0..4).map(|_| waiter("5G", "waiting for")).collect();
        let start = Instant::now();
        while start.elapsed() < Duration::from_secs(2) {
            let _ = fs::remove_dir_all(FOLDER);
        }
        for waiter in &mut waiters {
            assert!(waiter.answer_if_any().is_none() && !waiter.said.contains("cannot"), "{}", waiter.said);
        }
        drop(holder);
        for waiter in &mut waiters {
            waiter.answer();
        }
    });
}

/// The test's own books. A claim enters them after it is granted, and leaves them before it ends.
struct Program {
    claimant: Claimant,
    is_run: bool,
    size: u64,
    is_waiting: bool,
    has_claim: bool,
    is_stopped: bool,
    buffers: Vec<u64>,
    workers: Vec<u64>,
}

impl Program {
    fn start(dice: &mut Rng, places: &[String]) -> Self {
        let (place, size) = (&places[dice.u64(..places.len() as u64) as usize], 1024 + 2 * dice.u64(..5000));
        let is_run = dice.u64(..3) > 0;
        let claimant = if is_run {
            Claimant::spawn(&format!("exec {place} $amdmem run --claim {size}M $claimant"))
        } else {
            let mut claimant = Claimant::start(&format!("exec {place} $claimant"));
            claimant.send(&format!("claim {size}"));
            claimant
        };
        let (buffers, workers) = Default::default();
        Self {
            claimant,
            is_run,
            size,
            is_waiting: true,
            has_claim: false,
            is_stopped: false,
            buffers,
            workers,
        }
    }

    fn notice_grant(&mut self) {
        let Some(answer) = self.claimant.answer_if_any() else { return };
        assert!(self.is_waiting && (self.is_run || answer == "0"), "{answer}");
        self.claimant.pid = self.claimant.pid.or(Some(answer.parse().unwrap()));
        (self.is_waiting, self.has_claim) = (false, true);
    }

    fn held(&self) -> u64 {
        self.buffers.iter().chain(&self.workers).sum()
    }

    /// What is in use, and what is outstanding.
    fn taken(&self) -> u64 {
        if self.has_claim { self.size } else { self.held() }
    }

    fn set_stopped(&mut self, is_stopped: bool) {
        self.is_stopped = is_stopped;
        let number = if is_stopped { libc::SIGSTOP } else { libc::SIGCONT };
        self.claimant.pid.into_iter().chain([self.claimant.group()]).for_each(|id| signal(id, number));
    }

    fn act(&mut self, dice: &mut Rng) {
        let left = self.taken() - self.held();
        let amount = (left / (1 + dice.u64(..3))) & !1;
        let obeys = !self.is_waiting && self.claimant.pid.is_some();
        match dice.u64(..12) {
            _ if self.is_stopped => self.set_stopped(false),
            0 => self.set_stopped(true),
            1 if self.workers.pop().is_some() => self.claimant.kill_worker(),
            _ if !obeys => {}
            2..6 if amount > 0 => {
                self.claimant.tell(&format!("take {amount}"));
                self.buffers.push(amount);
            }
            6 if amount > 0 => {
                self.claimant.tell(&format!("worker {amount}"));
                self.workers.push(amount);
            }
            7 | 8 if self.buffers.pop().is_some() => self.claimant.tell("give"),
            end @ 9.. => {
                self.buffers.clear();
                self.has_claim &= self.is_run;
                match end {
                    9 => self.claimant.tell("exec"),
                    10 => self.claimant.tell("exec, daemon"),
                    _ => self.claimant.kill(),
                }
            }
            _ => {}
        }
        self.has_claim &= self.claimant.pid.is_some() || !self.workers.is_empty();
    }
}

fn check(programs: &mut [Program], seed: u64) {
    programs.iter_mut().for_each(Program::notice_grant);
    let taken: u64 = programs.iter().map(Program::taken).sum();
    assert!(
        taken <= FREE && room() <= FREE - taken,
        "seed {seed}: {taken} are taken, beside a room of {}",
        room()
    );
    assert_eq!(Control::connect().unwrap().displaced().unwrap(), 0, "seed {seed}");
}

/// `places` are the commands that programs are started through.
fn play(seed: u64, places: &[String]) {
    let (mut dice, mut programs) = (Rng::with_seed(seed), Vec::new());
    for _ in 0..200 {
        if programs.len() < 7 {
            programs.push(Program::start(&mut dice, places));
        }
        let chosen = dice.u64(..programs.len() as u64) as usize;
        match dice.u64(..30) {
            0 => drop(fs::remove_dir_all(FOLDER)),
            1 | 2 => drop(programs.remove(chosen)),
            _ => programs[chosen].act(&mut dice),
        }
        programs.retain(|program| program.is_waiting || program.taken() > 0);
        check(&mut programs, seed);
    }
    programs.iter_mut().for_each(|program| program.set_stopped(false));
    eventually(|| {
        check(&mut programs, seed);
        programs.retain(|program| program.is_waiting);
        programs.is_empty()
    });
    eventually(|| room() == FREE);
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("AMDMEM_TEST_SEEDS").map_or(2, |count| count.parse().unwrap())
}

#[test]
fn programs_that_do_as_they_please_never_exceed_the_device_and_are_all_granted() {
    for seed in seeds() {
        with_claimants(&desktop(), || play(seed, &[String::new(), CONTAINER.to_owned()]));
    }
}

#[test]
#[ignore = "needs root"]
fn as_root_the_same_holds_among_other_users() {
    // They may read any file, since the build may lie in root's home.
    let user = |id| {
        format!(
            "setpriv --reuid {id} --regid {id} --clear-groups --securebits +no_setuid_fixup \
             --inh-caps +dac_read_search --ambient-caps +dac_read_search"
        )
    };
    for seed in seeds() {
        with_claimants(&desktop(), || {
            for path in ["/dev/shm", "/dev/amdsim", "/dev/kfd", "/dev/dri/renderD128"] {
                fs::set_permissions(path, fs::Permissions::from_mode(0o1777)).unwrap();
            }
            play(1000 + seed, &[String::new(), CONTAINER.to_owned(), user(1234), user(5678)]);
        });
    }
}
