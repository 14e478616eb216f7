//! The snapshot decoder. Seed it with `examples/snapshots`.
#![no_main]

mod check;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| check::replay(bytes));
