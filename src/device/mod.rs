//! The handles, which join sources to rules.

mod amdgpu_poller;
mod cache;
mod cached;
mod handle;
mod host;
mod machine;
mod memory;
mod options;
mod poller;
mod query;
mod recent;
mod shared;
mod wddm_poller;

pub use self::{
    cached::CachedDevice, handle::Device, machine::Machine, memory::DeviceMemory, options::Options,
    query::with_machine,
};
pub(crate) use self::{query::with_hips_device, shared::Shared};
