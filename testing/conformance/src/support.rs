//! What tests on a simulated machine are written with.

use std::{ffi::OsStr, path::Path, process::Command};

use amdmem::{DeviceMemory, Severity};
pub use amdmem_sim::{Control, Description, Gpu, machines::*};
use serde_json::Value;

use crate::cases;
pub use crate::{
    process::*,
    root::Root,
    run::Run,
    sim::{Sim, built, cache, checkout, rocm},
    steps::{inside, inside_under, on},
};

/// The `free` of [`desktop`]: its card, less the desktop's use and KFD's reserve for page tables.
pub const DESKTOP_FREE: u64 = (24560 - 3072 - 8) * MIB;

pub fn amdmem(sim: &Sim, words: &str) -> Run {
    Run::of(sim.command(built("amdmem")).args(words.split_whitespace()))
}

/// The command where this process is, which may be a simulated machine.
pub fn amdmem_here<S: AsRef<OsStr>>(arguments: impl IntoIterator<Item = S>) -> Run {
    Run::of(Command::new(built("amdmem")).args(arguments))
}

/// The command on one of the trees of files in [`cases::REPORTS`].
pub fn amdmem_on_report(name: &str, words: &str) -> Run {
    let root = cases::folder(cases::REPORTS).join(name);
    amdmem_here(["--root", root.to_str().unwrap()].into_iter().chain(words.split_whitespace()))
}

pub fn mib(bytes: &Value) -> u64 {
    bytes.as_u64().unwrap_or_else(|| panic!("{bytes} is not a size")) / MIB
}

/// The codes of a device's warnings, from its JSON.
pub fn warnings(device: &Value) -> Vec<String> {
    let findings = device["findings"].as_array().unwrap_or_else(|| panic!("no findings in {device}"));
    findings
        .iter()
        .filter(|finding| finding["severity"] == "warning")
        .map(|finding| finding["code"].as_str().unwrap().to_owned())
        .collect()
}

/// The codes of a reading's warnings.
pub fn warnings_of(memory: &DeviceMemory) -> Vec<&'static str> {
    let warnings = memory.findings().into_iter().filter(|finding| finding.severity() == Severity::Warning);
    warnings.map(|finding| finding.code()).collect()
}

pub fn with_env(mut description: Description, variables: &[(&str, &str)]) -> Description {
    description.env.extend(variables.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
    description
}

pub fn compile(source: &str, output: &Path, flags: &[&str]) {
    std::fs::create_dir_all(output.parent().unwrap()).unwrap();
    Run::of(Command::new("cc").arg(source).arg("-o").arg(output).args(flags)).ending(0);
}
