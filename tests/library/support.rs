//! What the library's tests are written with.

use amdmem::DeviceMemory;
pub use amdmem_conformance::{
    root::{Root, replay},
    support::{after_remedy, assert_one_answer, promises, warnings_of},
};
use amdmem_sim::judge::Amounts;
use proptest::{
    strategy::Strategy,
    test_runner::{Config, RngSeed, TestRunner, contextualize_config},
};

pub fn assert_consistent(memory: &DeviceMemory) {
    assert!([memory.free(), memory.obtainable(), memory.usable(), memory.total()].is_sorted(), "{memory:?}");
    assert!(
        memory.is_complete() || warnings_of(memory).contains(&"input-unreadable"),
        "{:?}",
        memory.findings()
    );
    assert_eq!(memory.breakdown().iter().map(|share| share.bytes).sum::<u64>(), memory.total());
}

/// Checks so many drawn values, the same ones in every run. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` change them.
#[track_caller]
pub fn for_all<S: Strategy>(cases: u32, values: S, check: impl Fn(S::Value)) {
    let config =
        Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(contextualize_config(config)).run(&values, |value| {
        check(value);
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
}

/// Where RAM cannot take all that is evictable, the figure keeps room for the largest buffer that may be among it, and
/// for TTM's copy of that.
pub fn judge_obtainable(amounts: Amounts, memory: &DeviceMemory, noise: u64) -> Result<(), String> {
    let obtainable = memory.obtainable() + noise;
    let is_short_of_ram = memory.findings().iter().any(|finding| finding.code() == "eviction-needs-ram");
    let doubt =
        if is_short_of_ram { amounts.in_all.saturating_sub(obtainable).min(2 * (4 << 30)) } else { 0 };
    amounts.judge_grant("obtainable", obtainable + doubt)
}
