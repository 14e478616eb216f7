//! The library against the simulator's files and accounts. These tests need no ROCm.
#![cfg(target_os = "linux")]

mod advice;
mod advice_steps;
mod allocators;
mod docs;
mod file_faults;
mod findings;
mod fit;
mod holders;
mod host_memory;
mod layout;
mod machines;
mod properties;
mod snapshots;
mod support;
