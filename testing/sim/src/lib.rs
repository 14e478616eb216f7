//! A simulated amdgpu and KFD driver, on which AMD's unmodified HIP and ROCr run with no GPU.
//!
//! A [`Description`] becomes a [`Kernel`], which keeps KFD's accounts and renders sysfs. The `amdsim` command
//! mounts those files in a private namespace and serves allocations over a socket. Memory is only counted.
//!
//! The GPU's queues finish each packet at once. There is no fragmentation, eviction is instant, and processes cannot
//! share memory. A capped runtime is imitated by changing the pool size that HSA tells HIP. ZFS's statistics and other
//! programs' `fdinfo` appear only in a tree of files for `--root`.
#![cfg(target_os = "linux")]

mod control;
mod description;
pub mod judge;
mod kernel;
pub mod machines;
mod meminfo;
mod namespace;
mod remedy;
mod server;
mod sysfs;
mod tree;

pub use {
    control::Control,
    description::{Cma, Description, Gpu, HostMemory, PartitionAddress, Power, Redirect, Reported, ZfsArc},
    kernel::{Kernel, Kind},
    server::{Peaks, run},
    tree::Tree,
};
