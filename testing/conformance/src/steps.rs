//! Steps: the parts of a test that run on a simulated machine, each in a process of its own.

use std::{cell::Cell, env, thread};

use amdmem_sim::Description;

use crate::{run::Run, sim::Sim};

const STEP: &str = "AMDMEM_TEST_STEP";
const DONE: &str = "the step ran to its end";

thread_local!(static STEPS: Cell<usize> = const { Cell::new(0) });

/// Runs `step` in a new process on a simulated machine: the test starts itself again there, and skips to it.
pub fn inside(sim: &Sim, step: impl FnOnce()) {
    inside_under(sim, &["env"], step);
}

/// Like [`inside`], where the description says all.
pub fn on(description: &Description, step: impl FnOnce()) {
    inside(&Sim::new(description), step);
}

/// Like [`inside`], under a program such as strace. Outside, it returns `true`.
pub fn inside_under(sim: &Sim, wrapper: &[&str], step: impl FnOnce()) -> bool {
    let number = STEPS.replace(STEPS.get() + 1).to_string();
    if let Ok(wanted) = env::var(STEP) {
        if wanted == number {
            step();
            println!("{DONE}");
            std::process::exit(0);
        }
        return false;
    }
    let mut command = sim.command("timeout");
    command.arg("300").args(wrapper).arg(env::current_exe().unwrap()).args([
        "--exact",
        thread::current().name().unwrap(),
        "--nocapture",
        "--include-ignored",
    ]);
    // A step exits without running destructors, so its temporary files go where the outer test removes them.
    let run = Run::of(command.env(STEP, &number).env("TMPDIR", sim.folder.path()));
    assert!(
        run.status == 0 && run.stdout.contains(DONE),
        "step {number} failed with {run}\nits machine: {}",
        std::fs::read_to_string(sim.description()).unwrap()
    );
    true
}
