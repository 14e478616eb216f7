//! The back end for Linux's amdgpu driver, with KFD, which is its interface for compute: the APU correction and the
//! KFD cross-check. `docs/figures.md` gives the driver's logic behind each rule.

// These read.
mod agent;
pub(crate) mod cards;
pub(crate) mod driver;
pub(crate) mod fdinfo;
pub(crate) mod kfd;
pub(crate) mod kfd_lock;
pub(crate) mod kfd_use;
pub(crate) mod names;
pub(crate) mod poller;
pub(crate) mod processes;
pub(crate) mod render_node;

// These are pure.
pub(crate) mod change;
pub(crate) mod chips;
pub(crate) mod counters;
pub(crate) mod eviction;
pub(crate) mod facts;
pub(crate) mod findings;
pub(crate) mod holdings;
pub(crate) mod machine_limits;
pub(crate) mod placement;
pub(crate) mod profile;
pub(crate) mod remedies;
pub(crate) mod routes;
pub(crate) mod rows;
pub(crate) mod sample;
pub(crate) mod settings;
pub(crate) mod setup;
mod submissions;
pub(crate) mod topology;
pub(crate) mod way;

#[cfg(test)]
mod rule_tests;
