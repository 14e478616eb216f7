//! `amdmem run`: execs the program with the correcting libraries injected, so the program keeps our process id,
//! and its exit status and signals reach the caller directly.

mod alias;
mod claim;
mod empty_library;
mod installed;
mod preload;
mod program;
mod sigpipe;
mod vulkan;

use std::{os::unix::process::CommandExt, process::Command};

use amdmem::Allocator;
use amdmem_common::settings::ALLOCATOR;

use super::run_shared::{self, cannot_run, pass_settings};
use crate::{
    arguments::{Global, RunArguments},
    outcome::{Failure, Outcome},
    output::print_error,
};

pub fn run(global: &Global, arguments: &RunArguments) -> Outcome {
    let (name, rest) = run_shared::program(arguments)?;
    let mut command = Command::new(name);
    command.args(rest);

    let injected = inject(&mut command, global.allocator, arguments)?;
    let settings = pass_settings(&mut command, arguments)?;
    // This comes before the claim, which may wait for hours.
    let executable = program::executable(name).map_err(|error| cannot_run(name, error))?;
    if !settings.quiet
        && let Some(why) = program::why_unreachable(&executable, global.allocator == Some(Allocator::Vulkan))
    {
        print_error(&why);
    }
    if !arguments.claim.is_empty() {
        let allocator = global.allocator.or(settings.allocator).unwrap_or_default();
        claim::take(&mut command, &arguments.claim, allocator, arguments.timeout, settings.quiet)?;
    }
    if settings.verbose {
        print_error(&format!(
            "running {} with {injected}. If no correction is reported, the program never asked for a figure, \
             or cannot be reached",
            name.display()
        ));
    }
    sigpipe::keep(&mut command);
    Err(cannot_run(name, command.exec()))
}

/// Returns what was injected, for `--verbose`.
fn inject(command: &mut Command, only: Option<Allocator>, arguments: &RunArguments) -> Outcome<String> {
    match only {
        None => Ok(format!("{} and {}", preload::inject(command, arguments)?, vulkan::inject(command)?)),
        Some(allocator @ (Allocator::Hip | Allocator::Managed)) => {
            command.env(ALLOCATOR, allocator.as_str());
            preload::inject(command, arguments)
        }
        Some(Allocator::Vulkan) => vulkan::inject(command),
        Some(other) => Err(Failure::bad_input(format!(
            "run cannot be used with --for {other}, which has no call that reports its memory; \
             choose hip, vulkan or managed"
        ))),
    }
}
