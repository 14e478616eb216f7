//! How HIP sees the machine: which devices, in which order, and under which caps.

pub(crate) mod access;
pub(crate) mod caps;
pub(crate) mod context;
pub(crate) mod masks;
pub(crate) mod ordinals;
