//! Sources read raw facts and decide nothing. All access to the machine lives here, with its `unsafe`.

pub(crate) mod claims;
pub(crate) mod files;
pub(crate) mod fork;
pub(crate) mod linux;
pub(crate) mod loader;
pub(crate) mod os;
pub(crate) mod rocm;
pub(crate) mod wddm;
