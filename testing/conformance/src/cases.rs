//! Machines from public reports, in the `cases` and `reports` folders.

use std::{
    fs,
    path::{Path, PathBuf},
};

use amdmem_sim::Description;
use serde_json::Value;

/// The machines that the score is taken on.
pub const CASES: &str = "cases";
/// Harder ones, with less certain truths.
pub const REPORTS: &str = "reports";

/// This case lacks the per-node memory that would decide its truth.
pub const UNDECIDED: &str = "mi300a-numa-spill";

pub fn folder(set: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(set)
}

/// A set's machines of the given platforms, by name.
pub fn load(set: &str, platforms: &[&str]) -> Vec<Value> {
    let folder = folder(set);
    let entries = fs::read_dir(&folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut paths: Vec<_> = entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|end| end == "json"))
        .collect();
    paths.sort();
    let cases = paths.iter().map(|path| read(path));
    let cases: Vec<_> =
        cases.filter(|case| platforms.iter().any(|platform| case["platform"] == *platform)).collect();
    assert!(!cases.is_empty(), "{set} has no machine for {platforms:?}");
    cases
}

/// The machine of that name in [`REPORTS`].
pub fn report(name: &str) -> Value {
    read(&folder(REPORTS).join(format!("{name}.json")))
}

fn read(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

pub fn description(case: &Value) -> Description {
    let mut description: Description = serde_json::from_value(case.clone()).unwrap();
    // HIP 6.3.3 is older than gfx950, and takes it for its predecessor when told to.
    if description.gpus.iter().any(|gpu| gpu.gfx == "gfx950") {
        description.env.insert("HSA_OVERRIDE_GFX_VERSION".into(), "9.4.2".into());
    }
    description
}

/// A case's truth is model-labelled and often rests on one bound, so it is good to 2% or 128 MiB.
pub fn agrees(figure: u64, truth: u64) -> bool {
    figure.abs_diff(truth) <= (truth / 50).max(128 << 20)
}

/// For [`REPORTS`]: 5% or 128 MiB.
pub fn roughly_agrees(figure: u64, truth: u64) -> bool {
    figure.abs_diff(truth) <= (truth / 20).max(128 << 20)
}
