//! The four figures while they are being worked out.

use crate::{
    facts::host::CgroupMemory,
    types::{Figures, Limit},
};

/// Each limit lowers one figure and those below it, so they stay in order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Bounds {
    pub total: u64,
    pub usable: u64,
    pub obtainable: u64,
    pub free: u64,
    /// The limit that sets `free`.
    pub limit: Limit,
}

impl Bounds {
    pub fn cap_free(&mut self, bytes: u64, limit: Limit) {
        if bytes < self.free {
            (self.free, self.limit) = (bytes, limit);
        }
    }

    pub fn cap_obtainable(&mut self, bytes: u64, limit: Limit) {
        self.obtainable = self.obtainable.min(bytes);
        self.cap_free(bytes, limit);
    }

    pub fn cap_usable(&mut self, bytes: u64, limit: Limit) {
        self.usable = self.usable.min(bytes);
        self.cap_obtainable(bytes, limit);
    }

    /// For a cgroup that refuses what goes past its limit. Where its use is unknown, the reading is incomplete.
    pub fn cap_by_cgroup(&mut self, cgroup: Option<CgroupMemory>, limit: Limit) {
        if let Some(cgroup) = cgroup {
            self.cap_usable(cgroup.limit, limit);
            self.cap_obtainable(cgroup.free.unwrap_or(u64::MAX), limit);
        }
    }

    pub fn figures(&self) -> Figures {
        let Self { total, usable, obtainable, free, .. } = *self;
        Figures { total, usable, obtainable, free }
    }
}
