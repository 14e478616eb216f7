//! What the conformance tests, the benchmarks and the score table share.

pub mod allocations;
#[cfg(target_os = "linux")]
pub mod cases;
#[cfg(target_os = "linux")]
pub mod fake_rocm;
#[cfg(target_os = "linux")]
pub mod hip;
#[cfg(target_os = "linux")]
pub mod process;
#[cfg(target_os = "linux")]
pub mod root;
#[cfg(target_os = "linux")]
mod run;
#[cfg(target_os = "linux")]
pub mod sim;
#[cfg(target_os = "linux")]
pub mod smi;
#[cfg(target_os = "linux")]
mod steps;
#[cfg(target_os = "linux")]
pub mod support;
