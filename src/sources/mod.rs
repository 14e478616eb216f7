//! Sources read raw facts and decide nothing. All I/O and all `unsafe` live here.

pub(crate) mod amdgpu;
pub(crate) mod cgroup;
pub(crate) mod environment;
pub(crate) mod files;
pub(crate) mod fork;
pub(crate) mod hip;
pub(crate) mod host;
pub(crate) mod hsa;
pub(crate) mod kfd;
pub(crate) mod ledger;
pub(crate) mod loader;
pub(crate) mod names;
pub(crate) mod os;
pub(crate) mod parse;
pub(crate) mod processes;
pub(crate) mod wddm;
