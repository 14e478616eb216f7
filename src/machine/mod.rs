//! The handles, which find a machine's devices and join the back ends' reading to their rules.

pub(crate) mod answers;
mod cache;
pub(crate) mod cached;
pub(crate) mod claim_location;
pub(crate) mod device;
pub(crate) mod discovery;
pub(crate) mod driver;
pub(crate) mod handle;
pub(crate) mod memory;
pub(crate) mod options;
pub(crate) mod query;
mod select;
pub(crate) mod shared;
