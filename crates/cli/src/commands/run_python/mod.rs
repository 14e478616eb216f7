//! `amdmem run` on Windows, which has no way to preload a library. A Python program is started with a hook that
//! patches PyTorch once it is imported, and no code is put into any other process.

mod reach;

use std::{
    env, fs,
    path::PathBuf,
    process::{self, Command},
};

use amdmem::Allocator;

use super::run_shared::{self, cannot_run, own_path, pass_settings};
use crate::{
    arguments::{Global, RunArguments},
    outcome::{Failure, Outcome},
    output::print_error,
};
use reach::Reach;

/// Where the hook is, seen from the command's folder: in an environment, in the user's own folder for packages, and
/// after `pip install --target`.
const PLACES: [&str; 3] = [r"Lib\site-packages\amdmem\_hook", r"site-packages\amdmem\_hook", r"amdmem\_hook"];
const HOOK: &str = "sitecustomize.py";

/// Names a file that the hook writes to once a figure has been asked for.
const RECEIPT: &str = "AMDMEM_RECEIPT";

pub fn run(global: &Global, arguments: &RunArguments) -> Outcome {
    if !arguments.claim.is_empty() || arguments.dlsym || global.allocator() != Allocator::Hip {
        return Err(Failure::bad_input(
            "on Windows, run corrects only PyTorch's figures; --claim, --dlsym and --for need Linux or WSL2",
        ));
    }
    let (name, rest) = run_shared::program(arguments)?;
    let program = which::which(name).map_err(|error| cannot_run(name, error))?;
    let (reach, folder) = (reach::of(&program, rest).map_err(Failure::bad_input)?, hook_folder()?);

    let mut command = Command::new(&program);
    match reach {
        Reach::ByPath => command.args(rest),
        Reach::AsScript(place) => command.args(&rest[..place]).arg(folder.join(HOOK)).args(&rest[place..]),
    };
    let users = env::var_os("PYTHONPATH").filter(|path| !path.is_empty());
    let path = env::join_paths([folder].into_iter().chain(users.iter().flat_map(env::split_paths)));
    let receipt = tempfile::NamedTempFile::new().map_err(|error| cannot_run(name, error))?.into_temp_path();
    command.env("PYTHONPATH", path.map_err(|error| cannot_run(name, error))?).env(RECEIPT, &receipt);
    let settings = pass_settings(&mut command, arguments)?;

    // Ctrl-C reaches the program too, which decides whether to end.
    ctrlc::set_handler(|| {}).map_err(|error| cannot_run(name, error))?;
    let status = command.status().map_err(|error| cannot_run(name, error))?;
    if !settings.quiet && fs::read(&receipt).is_ok_and(|text| text.is_empty()) {
        print_error(
            "nothing was corrected: no Python that amdmem could reach asked PyTorch on HIP how much memory there is.",
        );
    }
    drop(receipt);
    process::exit(status.code().unwrap_or(1))
}

fn hook_folder() -> Outcome<PathBuf> {
    let command = own_path()?;
    let prefix = command.ancestors().nth(2).unwrap_or(&command);
    PLACES.iter().map(|place| prefix.join(place)).find(|folder| folder.join(HOOK).is_file()).ok_or_else(
        || {
            Failure::bad_input(
                "on Windows, run needs amdmem's Python package beside the command; install amdmem with pip",
            )
        },
    )
}
