//! `amdmem run`, with programs that do not use the GPU.

use std::{fs, os::unix::process::ExitStatusExt, process::Command};

use amdmem_conformance::support::*;

use crate::compile_fixture;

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
fn the_help_has_only_the_options_that_apply() {
    let help = amdmem_here(["run", "--help"]).ending(0).stdout;
    let options: Vec<_> = help
        .lines()
        .filter(|line| line.starts_with("  -") || line.starts_with("      --"))
        .filter_map(|line| line.split_whitespace().find_map(|word| word.strip_prefix("--")))
        .collect();
    let expected = "claim for timeout report margin single-buffer dlsym no-dlsym quiet verbose help";
    assert_eq!(options.join(" "), expected, "{help}");
    amdmem_here(["run", "--root", "/", "true"]).ending(2).saying("run cannot be used with --root");
    amdmem_here(["--for", "pinned", "run", "true"]).ending(2).saying("choose hip, vulkan or managed");
}

#[test]
fn a_static_program_is_named() {
    let sim = Sim::new(&desktop());
    compile_fixture("with_capability.c", &sim.path("static"), &["-static"]);
    let run = |flags: &str| amdmem(&sim, &format!("run {flags} {}", sim.path("static").display())).ending(0);
    run("").saying("static is linked statically");
    assert_eq!(run("--quiet").stderr, "");
    assert_eq!(amdmem(&sim, "run true").ending(0).stderr, "");
    if cfg!(target_arch = "x86_64") {
        std::os::unix::fs::symlink("/lib64/ld-linux-x86-64.so.2", sim.path("loader")).unwrap();
        assert_eq!(
            amdmem(&sim, &format!("run {} /bin/true", sim.path("loader").display())).ending(0).stderr,
            ""
        );
    }
}

#[test]
fn a_program_with_file_capabilities_is_named() {
    let sim = Sim::new(&desktop());
    let (grant, program) = (sim.path("grant"), sim.path("program"));
    for output in [&grant, &program] {
        compile_fixture("with_capability.c", output, &[]);
    }
    let as_a_user = Run::of(sim.command(&grant).arg(&program).arg(built("amdmem")).arg("run").arg(&program));
    as_a_user.ending(0).saying("program cannot be corrected: it has file capabilities");
    // Root gains nothing by them, so the loader does preload.
    assert_eq!(amdmem(&sim, &format!("run {}", program.display())).ending(0).stderr, "");
}

#[test]
#[ignore = "needs scripts/test rocm"]
fn the_library_is_idle_without_hip_and_missed_when_absent() {
    let sim = Sim::new(&desktop());
    let traced = Run::of(sim.command(built("amdmem")).args(["run", "strace", "-f", "true"]))
        .ending(0)
        .saying("libamdmem_preload.so");
    assert!(!["/sys/", "clone(", "clone3("].iter().any(|call| traced.stderr.contains(call)), "{traced}");

    // A link, since a copy that is open for writing while another test forks could not be run.
    let alone = tempfile::tempdir_in(built("")).unwrap();
    fs::hard_link(built("amdmem"), alone.path().join("amdmem")).unwrap();
    Run::of(Command::new(alone.path().join("amdmem")).args(["run", "true"]))
        .ending(2)
        .saying("scripts/install");
}
