//! Finds the files that are installed with the command.

use std::path::PathBuf;

use crate::{
    commands::run_shared::own_path,
    outcome::{Failure, Outcome},
};

/// Where they may be, seen from the command's folder: in a build folder, under a prefix, and in the Python package.
/// `pip install --target` keeps only the last.
const PLACES: [&str; 3] = [".", "../lib", "../amdmem/lib"];

/// The folder that holds all of `names`.
pub fn folder_with(names: &[&str]) -> Outcome<PathBuf> {
    let command = own_path()?;
    let own = command.parent().unwrap_or(&command);
    let mut folders = PLACES.iter().filter_map(|place| own.join(place).canonicalize().ok());
    folders.find(|folder| names.iter().all(|name| folder.join(name).exists())).ok_or_else(|| {
        Failure::bad_input(format!(
            "cannot find {0} in {1} or in {1}/../lib. cargo install leaves libraries out: install amdmem with pip, or \
             in a checkout run scripts/install {2}",
            names.join(" and "),
            own.display(),
            own.parent().unwrap_or(own).display()
        ))
    })
}
