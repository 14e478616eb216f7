//! `amdmem snapshot`.

use std::path::Path;

use amdmem::{Runtime, Snapshot};

use crate::{
    arguments::Global,
    outcome::{Outcome, Status},
    output::{complain, print},
};

pub fn run(global: &Global, output: Option<&Path>) -> Outcome {
    let snapshot = match global.saved_snapshot()? {
        Some(saved) => saved,
        None if global.in_child => Snapshot::record(&global.options().runtime(Runtime::Start))?,
        None if global.start_runtime => global.snapshot_with_runtime().or_else(|cause| {
            complain(&format!("warning: the snapshot lacks HIP's figures, since {cause}"));
            Snapshot::record(&global.options())
        })?,
        None => Snapshot::record(&global.options())?,
    };
    match output {
        Some(path) => snapshot.save(path)?,
        // The line break parts ours from whatever the runtime has printed.
        None => drop(print(&format!("{}{}", if global.in_child { "\n" } else { "" }, snapshot.to_json()))?),
    }
    // The snapshot is still worth having: it shows why no GPU was found.
    Ok(snapshot
        .replay()
        .inspect_err(|error| complain(&error.to_string()))
        .map_or(Status::NoGpu, |_| Status::Success))
}
