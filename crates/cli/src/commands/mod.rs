//! One module for each command.

mod compare;
mod explain;
mod fit;
mod holders;
mod list;
mod manual;
mod metrics;
#[cfg(target_os = "linux")]
mod run;
#[cfg(windows)]
mod run_python;
#[cfg(any(target_os = "linux", windows))]
mod run_shared;
mod snapshot;
mod verify;
mod wait;
mod watch;

use crate::{
    arguments::{Arguments, Command},
    conflicts,
    outcome::Outcome,
};

pub fn dispatch(arguments: Arguments) -> Outcome {
    conflicts::refuse(&arguments)?;
    let Arguments { command, global } = arguments;
    match command {
        None => list::run(&global),
        Some(Command::Explain(arguments)) => explain::run(&global, &arguments),
        Some(Command::Compare(choice)) => compare::run(&global, &choice),
        Some(Command::Fit(arguments)) => fit::run(&global, &arguments),
        Some(Command::Wait(arguments)) => wait::run(&global, &arguments),
        Some(Command::Holders(choice)) => holders::run(&global, &choice),
        Some(Command::Watch(arguments)) => watch::run(&global, &arguments),
        Some(Command::Verify(arguments)) => verify::run(&global, &arguments),
        Some(Command::Metrics { output }) => metrics::run(&global, output.as_deref()),
        Some(Command::Snapshot { output }) => snapshot::run(&global, output.as_deref()),
        #[cfg(target_os = "linux")]
        Some(Command::Run(arguments)) => run::run(&global, &arguments),
        #[cfg(windows)]
        Some(Command::Run(arguments)) => run_python::run(&global, &arguments),
        #[cfg(not(any(target_os = "linux", windows)))]
        Some(Command::Run(_)) => Err(crate::outcome::Failure::bad_input("run needs Linux or Windows")),
        Some(Command::Completions { shell }) => manual::completions(shell),
        Some(Command::ManPages { folder }) => manual::man_pages(&folder),
    }
}
