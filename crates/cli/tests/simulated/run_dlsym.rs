//! `amdmem run`, with a program that looks HIP's functions up itself.
#![cfg(target_arch = "x86_64")]

use amdmem_conformance::support::*;

use crate::compile_fixture;

/// Free and total on the desktop, in MiB.
const HIPS_OWN: &str = "24452 24560\n";
const CORRECTED: &str = "21480 24452\n";

/// Runs a shell command in which `$amdmem` is the command, and `$program $hip` the fixture.
fn shell(script: &str) -> Run {
    let sim = Sim::new(&desktop());
    let (program, other) = (sim.path("program"), sim.path("other.so"));
    compile_fixture("looks_up.c", &program, &["-ldl"]);
    compile_fixture("other_wrapper.c", &other, &["-shared", "-fPIC", "-ldl"]);
    let hip = rocm().join("lib/libamdhip64.so.6");
    let paths = [("amdmem", built("amdmem")), ("program", program), ("other", other), ("hip", hip)];
    Run::of(sim.command("sh").args(["-c", script]).envs(paths)).ending(0)
}

#[test]
fn a_look_up_on_hips_handle_is_corrected_unless_that_is_refused() {
    for flags in ["", "--dlsym", "--no-dlsym --dlsym"] {
        assert_eq!(shell(&format!("$amdmem run {flags} $program $hip")).stdout, CORRECTED);
    }
    assert_eq!(shell("$amdmem run --no-dlsym $program $hip").stdout, HIPS_OWN);
}

#[test]
#[ignore = "needs scripts/test rocm"]
fn hip_get_proc_address_is_corrected() {
    let script = "LD_LIBRARY_PATH=${hip%/*} $amdmem run $program $hip by-proc-address";
    assert_eq!(shell(script).stdout, CORRECTED);
}

#[test]
fn another_librarys_look_ups_are_left_as_they_were() {
    assert_eq!(shell("LD_PRELOAD=$other:$LD_PRELOAD $amdmem run $program $hip").stdout, HIPS_OWN);
}

#[test]
fn an_inner_run_can_refuse_what_an_outer_one_has_wrapped() {
    assert!(!shell("$amdmem run $amdmem run --no-dlsym printenv LD_PRELOAD").stdout.contains("dlsym"));
}

#[test]
fn verbose_suggests_the_flag_to_a_program_that_was_not_reached() {
    shell("$amdmem run --verbose --no-dlsym $program $hip")
        .saying("nothing was corrected")
        .saying("leave out --no-dlsym");
    assert!(!shell("$amdmem run --verbose $program $hip").stderr.contains("nothing was corrected"));
}

#[test]
fn a_second_amdmem_sees_hips_own_total() {
    let words = format!("run {} compare --json", built("amdmem").display());
    let device = &amdmem(&Sim::new(&capped_card()).with_fake_rocm(), &words).ending(0).json()["devices"][0];
    assert_eq!([&device["raw"]["hip"]["total"], &device["largest_allocation"]].map(mib), [7915, 7915]);
    assert_eq!(warnings(device), ["runtime-total-low"]);
}
