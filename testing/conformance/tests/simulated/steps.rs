//! The means by which these tests enter a simulated machine.

use std::{env, fs, path::Path};

use crate::support::*;

#[test]
fn a_step_leaves_no_temporary_folder_behind() {
    let note = tempfile::NamedTempFile::new().unwrap();
    inside(&Sim::new(&desktop()).env("NOTE", note.path()), || {
        let made = tempfile::tempdir().unwrap().keep();
        fs::write(env::var_os("NOTE").unwrap(), made.to_str().unwrap()).unwrap();
    });
    let made = fs::read_to_string(note).unwrap();
    assert!(!made.is_empty() && !Path::new(&made).exists(), "{made:?}");
}
