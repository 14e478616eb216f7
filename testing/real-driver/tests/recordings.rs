//! The committed recordings are complete, and the judge can tell a wrong figure from a right one.

use std::collections::BTreeSet;

use amdmem_real_driver::{
    judge::{BELOW, FREE_ABOVE, OBTAINABLE_ABOVE},
    recording::{self, Event, Recording, View},
    scenes::{self, Kernel},
};

fn idle_card() -> Recording {
    let recordings = recording::committed().unwrap();
    recordings.into_iter().find(|recording| recording.name() == "stable/card/idle").unwrap()
}

fn misses_from_files(recording: &Recording) -> Vec<String> {
    let misses = recording.misses().unwrap();
    misses.iter().filter_map(|miss| miss.name.strip_prefix("files: ").map(str::to_owned)).collect()
}

#[test]
fn every_scene_is_recorded_on_the_newest_kernel_and_the_short_set_on_the_stable_one() {
    let recorded: BTreeSet<_> = recording::committed().unwrap().iter().map(Recording::name).collect();
    let mut missing = Vec::new();
    for machine in scenes::machines().unwrap() {
        for scene in &machine.scenes {
            let kernels = [Some(scene.only.unwrap_or(Kernel::Newest)), scene.short.then_some(Kernel::Stable)];
            let names =
                kernels.iter().flatten().map(|kernel| format!("{kernel}/{}/{}", machine.name, scene.name));
            missing.extend(names.filter(|name| !recorded.contains(name)));
        }
    }
    assert!(missing.is_empty(), "not recorded: {missing:#?}");
}

#[test]
fn hip_had_started_in_every_runtime_snapshot_of_a_working_gpu() {
    for recording in recording::committed().unwrap() {
        if recording.outcome.last_event != Event::NoGpu {
            assert!(recording.hip_free().unwrap().is_some(), "{}", recording.name());
        }
    }
}

#[test]
fn free_is_missed_just_outside_each_tolerance() {
    let mut recording = idle_card();
    let free = recording.figures(View::Files).unwrap().unwrap().free;
    for (gentle, expected) in [
        (free - FREE_ABOVE - 1, &["free high"][..]),
        (free - FREE_ABOVE, &[]),
        (free + BELOW, &[]),
        (free + BELOW + 1, &["free low"]),
    ] {
        recording.outcome.gentle = gentle;
        assert_eq!(misses_from_files(&recording), expected, "{gentle}");
    }
}

#[test]
fn obtainable_is_missed_just_outside_each_tolerance_and_may_not_reach_a_kill() {
    let mut recording = idle_card();
    let obtainable = recording.figures(View::Files).unwrap().unwrap().obtainable.unwrap();
    for (granted, last_event, expected) in [
        (obtainable - OBTAINABLE_ABOVE - 1, Event::Refusal, &["obtainable high"][..]),
        (obtainable - OBTAINABLE_ABOVE, Event::Refusal, &[]),
        (obtainable - 8, Event::Kill, &["obtainable high"]),
        (obtainable - 7, Event::Kill, &[]),
        (obtainable + BELOW, Event::Refusal, &[]),
        (obtainable + BELOW + 1, Event::Refusal, &["obtainable low"]),
    ] {
        (recording.outcome.granted, recording.outcome.last_event) = (granted, last_event);
        assert_eq!(misses_from_files(&recording), expected, "{granted} {last_event}");
    }
}
