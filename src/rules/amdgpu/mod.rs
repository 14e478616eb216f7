//! The rules for Linux's amdgpu driver: the APU correction and the KFD cross-check.

pub(crate) mod figures;
pub(crate) mod findings;
pub(crate) mod inputs;
pub(crate) mod pool;
pub(crate) mod profile;
pub(crate) mod remedies;
pub(crate) mod topology;
