//! Arguments as people type them.

use amdmem_conformance::support::*;

#[test]
fn a_dash_sends_the_snapshot_to_standard_output() {
    let sim = Sim::new(&desktop());
    let run = Run::of(sim.command(built("amdmem")).args(["snapshot", "-o", "-"]).current_dir(sim.path("")));
    assert!(run.ending(0).json()["amdmem_snapshot"].is_number());
    assert!(!sim.path("-").exists());
}

#[test]
fn a_time_may_have_a_capital_unit() {
    amdmem(&Sim::new(&desktop()), "wait 0=22G --timeout 50MS").ending(1).saying("Timed out");
}

#[test]
fn options_that_conflict_are_named() {
    for (words, message) in [
        ("--start-runtime explain --no-runtime", "--start-runtime and --no-runtime cannot be used together"),
        ("--from a explain --root b", "--from and --root cannot be used together"),
        ("--from a --start-runtime", "--from and --start-runtime cannot be used together"),
        ("--root a --start-runtime", "--root and --start-runtime cannot be used together"),
        ("wait 1G --start-runtime", "wait cannot be used with --start-runtime"),
        ("holders --start-runtime", "holders cannot be used with --start-runtime"),
        ("watch --start-runtime", "watch cannot be used with --start-runtime"),
        ("verify --no-runtime", "verify cannot be used with --no-runtime"),
        ("verify --from a", "verify cannot be used with --from"),
        ("metrics -o a --json", "metrics -o cannot be used with --json"),
        ("run --root a true", "run cannot be used with --root"),
    ] {
        amdmem_here(words.split(' ')).ending(2).saying(message);
    }
}
