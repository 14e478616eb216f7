//! C programs against the shared library, on simulated machines.
#![cfg(target_os = "linux")]

use amdmem_conformance::{
    c_call,
    hip::{Hip, Loaded},
    support::*,
};

/// Compiles a fixture, and runs it on a Strix Halo with 40 GiB of host RAM left.
fn run_fixture(name: &str) {
    run_fixture_under(&["env"], name);
}

fn run_fixture_under(wrapper: &[&str], name: &str) {
    let sim = Sim::new(&strix_halo(40 * GIB));
    let (here, program, libraries) = (env!("CARGO_MANIFEST_DIR"), sim.path("program"), built(""));
    let include = format!("-I{here}/include");
    let search = format!("-L{}", libraries.display());
    let rpath = format!("-Wl,-rpath,{}", libraries.display());
    let flags = ["-g", "-Wall", "-Wextra", "-Werror", "-pthread", &include, &search, &rpath, "-lamdmem"];
    compile(&format!("{here}/tests/fixtures/{name}"), &program, &flags);
    Run::of(sim.command(wrapper[0]).args(&wrapper[1..]).arg(program)).ending(0);
}

#[test]
fn a_cancelled_thread_ends_after_the_call_returns() {
    run_fixture("cancel.c");
}

#[test]
fn structs_have_no_padding_and_say_how_much_was_filled() {
    run_fixture("structs.c");
}

#[test]
fn a_held_reading_keeps_its_figures_and_findings() {
    run_fixture("reading.c");
}

#[test]
fn a_planner_can_fit_and_wait_on_a_made_up_machine() {
    run_fixture("planner.c");
}

#[test]
fn each_allocator_can_be_read_and_planned_for() {
    run_fixture("allocators.c");
}

#[test]
fn a_claim_binds_other_processes_until_it_is_released() {
    run_fixture("claim.c");
}

#[test]
fn devices_findings_and_plans_can_be_used_and_bad_arguments_are_refused() {
    run_fixture("c_api.c");
}

#[test]
#[ignore = "needs scripts/test rocm"]
fn the_c_interface_is_clean_under_valgrind() {
    let valgrind =
        ["valgrind", "--error-exitcode=9", "--leak-check=full", "--errors-for-leak-kinds=definite,indirect"];
    run_fixture_under(&valgrind, "c_api.c");
}

#[test]
fn the_stand_in_for_hip_mem_get_info_follows_the_current_device() {
    on(&machine(64 * GIB, [card(), Gpu { vram_total: 8 * GIB, vram_used: 3 * GIB, ..card() }]), || {
        let (library, hip) = (Loaded::open(built("libamdmem.so")), Hip::start());
        for (ordinal, expected) in [(1, (5112, 8084)), (0, (24452, 24452))] {
            let (mut free, mut total) = (0, 0);
            hip.set_device(ordinal);
            assert_eq!(
                c_call!(library, amdmem_hip_mem_get_info(&mut free => &mut u64, &mut total => &mut u64)),
                0
            );
            assert_eq!((free / MIB, total / MIB), expected);
        }
    });
}
