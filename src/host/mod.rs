//! The host's RAM, seen through whatever a container puts in the way.

pub(crate) mod cgroup;
pub(crate) mod facts;
pub(crate) mod fragments;
pub(crate) mod hidden;
pub(crate) mod meminfo;
mod page_cache;
#[cfg(any(windows, test))]
mod page_files;
pub(crate) mod parameters;
pub(crate) mod poller;
pub(crate) mod ram;
pub(crate) mod ram_rule;
pub(crate) mod ram_size;
pub(crate) mod read;
pub(crate) mod resident;
pub(crate) mod rows;
pub(crate) mod swap;
mod ttm_pool;
#[cfg(windows)]
pub(crate) mod windows;
#[cfg(not(windows))]
pub(crate) mod windows {
    pub(crate) fn windows_memory() -> crate::fact::Fact<super::facts::WindowsMemory> {
        Err(crate::fact::Fault::NotRead)
    }
}
pub(crate) mod zones;
