//! Pure rules: facts in, figures and findings out. No I/O, clock, environment or `cfg`.
//!
//! `docs/figures.md` gives the driver's logic behind each.

pub(crate) mod amdgpu;
pub(crate) mod chips;
pub(crate) mod fit;
pub(crate) mod holders;
pub(crate) mod host;
pub(crate) mod masks;
pub(crate) mod ordinals;
pub(crate) mod reach;
pub(crate) mod runtime;
pub(crate) mod verdict;
pub(crate) mod wddm;

use crate::Limit;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Figures {
    pub total: u64,
    pub usable: u64,
    pub obtainable: u64,
    pub free: u64,
    pub limit: Limit,
}

impl Figures {
    #[inline]
    pub fn cap_free(&mut self, bytes: u64, limit: Limit) {
        if bytes < self.free {
            (self.free, self.limit) = (bytes, limit);
        }
    }

    #[inline]
    pub fn cap_obtainable(&mut self, bytes: u64, limit: Limit) {
        self.obtainable = self.obtainable.min(bytes);
        self.cap_free(bytes, limit);
    }

    #[inline]
    pub fn cap_usable(&mut self, bytes: u64, limit: Limit) {
        self.usable = self.usable.min(bytes);
        self.cap_obtainable(bytes, limit);
    }
}

/// How much of a poll is wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    /// Only `free` and `usable` need be right.
    Free,
    Figures,
    /// Also the counters that do not bear on the figures.
    Everything,
}

/// Whether `a` is within 1% of `b`.
pub(crate) fn near(a: u64, b: u64) -> bool {
    a.abs_diff(b) <= b / 100
}

/// The one item, if there is exactly one.
pub(crate) fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
