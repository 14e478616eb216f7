//! What claims cost a program under `amdmem run`.
#![allow(unsafe_code)]

use std::{env, fs::File, time::Duration};

use amdmem::{Machine, Plan};
use amdmem_conformance::{hip::Hip, process::Forked, sim::built};
use amdmem_sim::{Description, machines::*};

use crate::{
    scenes::{SCENE, busy_apu, busy_card, output, parse},
    timing::{Goal::AtMost, SAME, report, typical},
};

const CALLS: [&str; 3] = ["`hipMemGetInfo`", "`hipGetDeviceProperties`", "`hipMalloc` with `hipFree`"];
const DESCRIPTORS: &str = "AMDMEM_SCENE_DESCRIPTORS";

fn under_run(machine: &Description, options: &[&str], scene: &str, descriptors: usize) -> String {
    output(machine, built("amdmem"), |run| {
        run.arg("run").args(options).arg(env::current_exe().unwrap());
        run.env(SCENE, scene).env(DESCRIPTORS, descriptors.to_string())
    })
}

pub fn compare_all() {
    let crowded = Description { idle_processes: 1000, ..busy_card() };
    let claim = ["--claim", "4G"];
    let scenes = [
        (busy_card(), &[][..], 0),
        (busy_card(), &claim, 0),
        (busy_card(), &claim, 10_000),
        (crowded, &claim, 0),
    ];
    // Each scene is a process of its own, so each is measured several times in turn, and the best counts.
    let mut best = [[f64::MAX; CALLS.len()]; 4];
    for _ in 0..3 {
        for ((machine, options, descriptors), best) in scenes.iter().zip(&mut best) {
            let times = parse(&under_run(machine, options, "wrapped calls", *descriptors));
            best.iter_mut().zip(times).for_each(|(best, time)| *best = best.min(time));
        }
    }
    let [plain, claimed, descriptors, processes] = best;
    for (place, call) in CALLS.iter().enumerate() {
        report(
            &format!("{call} under a claim, beside plain `run`"),
            AtMost(10.0),
            claimed[place],
            plain[place],
        );
        report(
            "the same with 10,000 descriptors, beside none",
            AtMost(SAME),
            descriptors[place],
            claimed[place],
        );
        report("the same with 1,000 processes, beside one", AtMost(SAME), processes[place], claimed[place]);
    }
    print!("{}", under_run(&busy_apu(), &[], "others' claims", 0));
}

/// The functions are looked up as a program would, so they are `run`'s.
fn mem_get_info(hip: &Hip) -> impl Fn() + use<> {
    // SAFETY: this is the function's signature.
    let call = unsafe { hip.0.function::<extern "C" fn(&mut u64, &mut u64) -> i32>("hipMemGetInfo") };
    move || assert_eq!(call(&mut 0, &mut 0), 0)
}

/// Prints the time of each of `CALLS`. The buffer is large enough that its process must state it.
pub fn wrapped_calls() {
    let hip = Hip::start();
    // SAFETY: these are the functions' signatures, and HIP's properties fit in 4 KiB.
    let (properties, malloc, free) = unsafe {
        (
            hip.0.function::<extern "C" fn(&mut [u64; 512], i32) -> i32>("hipGetDevicePropertiesR0600"),
            hip.0.function::<extern "C" fn(&mut usize, u64) -> i32>("hipMalloc"),
            hip.0.function::<extern "C" fn(usize) -> i32>("hipFree"),
        )
    };
    let count: usize = env::var(DESCRIPTORS).unwrap().parse().unwrap();
    let _files: Vec<_> = (0..count).map(|_| File::open("/dev/null").unwrap()).collect();
    let allocate = || {
        let mut buffer = 0;
        assert_eq!((malloc(&mut buffer, 4 * MIB), free(buffer)), (0, 0));
    };
    let times = [
        typical(mem_get_info(&hip)),
        typical(|| assert_eq!(properties(&mut [0; 512], 0), 0)),
        typical(allocate),
    ];
    println!("{}", times.map(|time| time.to_string()).join(" "));
}

/// On an APU, claims on the host bind the device too.
pub fn beside_others() {
    let ask = mem_get_info(&Hip::start());
    for (kind, plan) in [("the device", Plan::new().device(0, MIB)), ("the host", Plan::new().host(MIB))] {
        let [few, many] = among_10_and_100(&plan, &ask);
        report(&format!("`hipMemGetInfo` among 100 claims on {kind}, beside 10"), AtMost(10.0), many, few);
    }
}

/// The time of `work` while 10, and then 100, other processes each hold a claim on `plan`.
pub fn among_10_and_100<T>(plan: &Plan, work: impl Fn() -> T) -> [f64; 2] {
    let mut others = Vec::new();
    [10, 100].map(|count| {
        while others.len() < count {
            let other = Forked::start(|line| {
                let _claim = Machine::open().unwrap().claim(plan, Duration::ZERO).unwrap();
                line.take_turns();
            });
            other.line.wait();
            others.push(other);
        }
        typical(&work)
    })
}
