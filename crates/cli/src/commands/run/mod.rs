//! `amdmem run`: execs the program with the correcting libraries injected, so the program keeps our process id,
//! and its exit status and signals reach the caller directly.

mod claim;
mod installed;
mod preload;
mod sigpipe;
mod vulkan;

use std::{env, os::unix::process::CommandExt, process::Command};

use amdmem::Allocator;
use amdmem_common::settings::{ALLOCATOR, MARGIN, REPORT, SINGLE_BUFFER, Settings, VERBOSE};

use crate::{
    arguments::{Global, RunArguments},
    outcome::{Failure, Outcome},
    output::print_error,
};

pub fn run(global: &Global, arguments: &RunArguments) -> Outcome {
    let (program, rest) =
        arguments.program.split_first().ok_or_else(|| Failure::bad_input("run needs a program"))?;
    let mut command = Command::new(program);
    command.args(rest);

    let injected = match global.allocator() {
        Allocator::Hip | Allocator::Managed => {
            command.envs(global.allocator.map(|allocator| (ALLOCATOR, allocator.as_str())));
            preload::inject(&mut command, arguments.dlsym)?
        }
        Allocator::Vulkan => vulkan::inject(&mut command)?,
        other => {
            return Err(Failure::bad_input(format!(
                "run cannot be used with --for {other}, which has no call that reports its memory; \
                 choose hip, vulkan or managed"
            )));
        }
    };
    let settings = pass_settings(&mut command, arguments)?;
    if !arguments.claim.is_empty() {
        claim::take(
            &mut command,
            &arguments.claim,
            global.allocator.unwrap_or(settings.allocator),
            arguments.timeout,
        )?;
    }
    if settings.verbose {
        print_error(&format!(
            "running {} with {injected}. If no correction is reported, the program never asked for a figure, \
             or cannot be reached",
            program.display()
        ));
    }
    sigpipe::keep(&mut command);
    Err(Failure::bad_input(format!("cannot run {}: {}", program.display(), command.exec())))
}

/// Turns the flags into variables, and checks those that the program would inherit.
fn pass_settings(command: &mut Command, arguments: &RunArguments) -> Outcome<Settings> {
    if let Some(margin) = arguments.margin {
        command.env(MARGIN, format!("{}B", margin.0));
    }
    if let Some(figure) = &arguments.report {
        command.env(REPORT, figure);
    }
    if arguments.single_buffer {
        command.env(SINGLE_BUFFER, "1");
    }
    if arguments.verbose {
        command.env(VERBOSE, "1");
    }
    let settings = Settings::read(|name| match command.get_envs().find(|(set, _)| *set == name) {
        Some((_, value)) => value.map(Into::into),
        None => env::var_os(name),
    });
    match settings.errors.first() {
        Some(error) => Err(Failure::bad_input(error)),
        None => Ok(settings),
    }
}
