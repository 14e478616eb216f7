//! A small HSA and HIP for tests that run without ROCm, or that need a runtime to misbehave.
#![allow(unsafe_code)]

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{LazyLock, atomic::AtomicI32},
};

use crate::{hip::Loaded, run::Run, sim};

/// A `ROCM_PATH` that holds the two libraries.
pub fn root() -> &'static Path {
    static ROOT: LazyLock<PathBuf> = LazyLock::new(|| {
        let root = sim::built("fake-rocm");
        install(&root, &[]);
        root
    });
    &ROOT
}

/// Compiles both libraries into `root/lib`. The flag `-Dname=other` leaves a symbol out.
pub fn install(root: &Path, flags: &[&str]) {
    if sim::is_inside() {
        return;
    }
    let (sources, lib) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("fake-rocm"), root.join("lib"));
    fs::create_dir_all(&lib).unwrap();
    for (source, name, needs) in [
        ("hsa.c", "libhsa-runtime64.so.1", None),
        ("hip.c", "libamdhip64.so.6", Some(lib.join("libhsa-runtime64.so.1"))),
    ] {
        // Another test process may be loading the library, so it is replaced in one step.
        let draft = tempfile::NamedTempFile::new_in(&lib).unwrap().into_temp_path();
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-pthread", "-Wall", "-Werror"]).args(flags);
        cc.arg(format!("-Wl,-soname,{name},-rpath,$ORIGIN")).arg(sources.join(source)).args(needs);
        Run::of(cc.arg("-o").arg(&draft)).ending(0);
        draft.persist(lib.join(name)).unwrap();
    }
}

/// One of the `atomic_int`s that the loaded fake offers to tests, such as `fake_misuses`.
pub fn variable(name: &str) -> &'static AtomicI32 {
    // SAFETY: the symbol's address is that of an atomic_int, in a library that stays loaded.
    unsafe { Loaded::open("libamdhip64.so.6").function(name) }
}
