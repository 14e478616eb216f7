//! `amdmem run`, with programs that do not use the GPU.

use std::{fs, os::unix::process::ExitStatusExt, process::Command};

use amdmem_conformance::support::*;

#[test]
fn the_program_keeps_its_status_signals_and_preloads() {
    let run = |script: &str| {
        Command::new(built("amdmem"))
            .args(["run", "sh", "-c", script])
            .env("LD_PRELOAD", "libm.so.6")
            .output()
            .unwrap()
    };
    assert_eq!(run("exit 42").status.code(), Some(42));
    assert_eq!(run("kill -TERM $$").status.signal(), Some(libc::SIGTERM));
    assert!(run("printf %s \"$LD_PRELOAD\"").stdout.ends_with(b"/libamdmem_preload.so:libm.so.6"));
    for traps in ["", "trap '' PIPE INT;"] {
        let ignored = |wrapper: &str| {
            Run::of(
                Command::new("sh").args(["-c", &format!("{traps} {wrapper} grep SigIgn /proc/self/status")]),
            )
            .ending(0)
            .stdout
        };
        assert_eq!(ignored(&format!("{} run", built("amdmem").display())), ignored(""));
    }
    amdmem_here(["run", "no-such-program"]).ending(2).saying("no-such-program");
}

#[test]
#[ignore = "needs scripts/test rocm"]
fn the_library_is_idle_without_hip_and_missed_when_absent() {
    let sim = Sim::new(&desktop());
    let traced = Run::of(sim.command(built("amdmem")).args(["run", "strace", "-f", "true"]))
        .ending(0)
        .saying("libamdmem_preload.so");
    assert!(!traced.stderr.contains("/sys/") && !traced.stderr.contains("clone"), "{traced}");

    // A link, since a copy that is open for writing while another test forks could not be run.
    let alone = tempfile::tempdir_in(built("")).unwrap();
    fs::hard_link(built("amdmem"), alone.path().join("amdmem")).unwrap();
    Run::of(Command::new(alone.path().join("amdmem")).args(["run", "true"]))
        .ending(2)
        .saying("scripts/install");
}
