//! What `amdmem run` does alike on Linux and on Windows.

use std::{
    env,
    ffi::{OsStr, OsString},
    fmt::Display,
    path::PathBuf,
    process::Command,
};

use amdmem_common::settings::{MARGIN, QUIET, REPORT, SINGLE_BUFFER, Settings, VERBOSE};

use crate::{
    arguments::RunArguments,
    outcome::{Failure, Outcome},
};

/// The program's name, and its arguments.
pub fn program(arguments: &RunArguments) -> Outcome<(&OsString, &[OsString])> {
    arguments.program.split_first().ok_or_else(|| Failure::bad_input("run needs a program"))
}

pub fn cannot_run(name: &OsStr, cause: impl Display) -> Failure {
    Failure::bad_input(format!("cannot run {}: {cause}", name.display()))
}

pub fn own_path() -> Outcome<PathBuf> {
    env::current_exe()
        .map_err(|error| Failure::bad_input(format!("cannot find this command's own folder: {error}")))
}

/// Turns the flags into variables, and checks those that the program would inherit.
pub fn pass_settings(command: &mut Command, arguments: &RunArguments) -> Outcome<Settings> {
    if let Some(margin) = arguments.margin {
        command.env(MARGIN, format!("{}B", margin.0));
    }
    if let Some(figure) = &arguments.report {
        command.env(REPORT, figure);
    }
    if arguments.single_buffer {
        command.env(SINGLE_BUFFER, "1");
    }
    if arguments.quiet {
        command.env(QUIET, "1").env_remove(VERBOSE);
    }
    if arguments.verbose {
        command.env(VERBOSE, "1").env_remove(QUIET);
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
