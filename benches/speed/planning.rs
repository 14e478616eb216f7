//! What waiting and claiming cost.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use amdmem::{Machine, Plan};
use amdmem_sim::{Control, machines::*};

use crate::{
    claims::among_10_and_100,
    timing::{Goal::*, report, span},
};

pub fn waiting() {
    let (machine, mut control) = (Machine::open().unwrap(), Control::connect().unwrap());
    let plan = Plan::new().device(0, 20 * GIB).host(10 * GIB);
    let processor_time = || {
        let statistics = fs::read_to_string("/proc/thread-self/schedstat").unwrap();
        statistics.split(' ').next().unwrap().parse::<f64>().unwrap()
    };
    let (start, used_before) = (Instant::now(), processor_time());
    let delay = |round: u64| {
        control.set_host_use(30 * GIB).unwrap();
        let release = || {
            thread::sleep(Duration::from_millis(200 + round));
            control.set_host_use(0).map(|()| Instant::now()).unwrap()
        };
        thread::scope(|scope| {
            let released = scope.spawn(release);
            machine.wait(&plan, None, || false).unwrap();
            Instant::now().duration_since(released.join().unwrap()).as_nanos() as f64
        })
    };
    let longest = (0..25).map(delay).fold(0.0, f64::max);
    let share = (processor_time() - used_before) / start.elapsed().as_nanos() as f64;
    println!("| `wait`: the longest delay in 25 | {} | | | ≤ 50 ms |", span(longest));
    println!(
        "| `wait`: share of a core | {:.2}% | | | < 1%{} |",
        share * 100.0,
        if share < 0.01 { "" } else { " **missed**" }
    );
}

pub fn claims() {
    let (machine, plan) = (Machine::open().unwrap(), Plan::new().device(0, MIB));
    let [few, many] = among_10_and_100(&plan, || machine.claim(&plan, Duration::ZERO).unwrap());
    println!(
        "| a claim among 100 others | {} | | | < 5 ms{} |",
        span(many),
        if many < 5e6 { "" } else { " **missed**" }
    );
    report("a claim among 100 others, beside 10", AtMost(10.0), many, few);
}
