//! The folder in which processes publish their claims. Every user can write there, so nothing in it is trusted.

#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod folder;
#[cfg(target_os = "linux")]
mod format;
mod location;
#[cfg(target_os = "linux")]
mod locks;

pub(crate) use self::{
    folder::{Folder, HeldFile},
    location::{Location, NOTICE},
};
