//! Options that cannot go with each other, or with a command. clap cannot check these, since the common options
//! may stand on either side of the command's name.

use amdmem::Allocator;

use crate::{
    arguments::{Arguments, Command},
    outcome::{Failure, Outcome},
};

pub fn refuse(Arguments { command, global }: &Arguments) -> Outcome<()> {
    let from = given("--from", global.from.is_some());
    let root = given("--root", global.root.is_some());
    let start_runtime = given("--start-runtime", global.start_runtime);
    let no_runtime = given("--no-runtime", global.no_runtime);
    for pair in [(start_runtime, no_runtime), (from, root), (from, start_runtime), (root, start_runtime)] {
        if let (Some(first), Some(second)) = pair {
            return Err(Failure::bad_input(format!("{first} and {second} cannot be used together")));
        }
    }

    let for_allocator = format!("--for {}", global.allocator());
    let not_hip = given(&for_allocator, global.allocator() != Allocator::Hip);
    let (name, useless) = match command {
        Some(Command::Compare(_)) => ("compare", not_hip),
        Some(Command::Wait(_)) => ("wait", start_runtime),
        Some(Command::Holders(_)) => ("holders", not_hip.or(start_runtime)),
        Some(Command::Watch(_)) => ("watch", start_runtime),
        Some(Command::Verify(_)) => ("verify", not_hip.or(no_runtime).or(from).or(root)),
        Some(Command::Metrics { output: Some(_) }) if global.json => ("metrics -o", Some("--json")),
        Some(Command::Metrics { .. }) => ("metrics", not_hip),
        Some(Command::Snapshot { .. }) => ("snapshot", not_hip),
        Some(Command::Run(run)) if run.dlsym && global.allocator() == Allocator::Vulkan => {
            ("run --for vulkan", Some("--dlsym"))
        }
        Some(Command::Run(_)) => ("run", from.or(root)),
        _ => return Ok(()),
    };
    match useless {
        Some(option) => Err(Failure::bad_input(format!("{name} cannot be used with {option}"))),
        None => Ok(()),
    }
}

fn given(option: &str, is_given: bool) -> Option<&str> {
    is_given.then_some(option)
}
