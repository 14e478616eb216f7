//! Where the claims are, and which of them this process was started under.

use std::{
    ffi::OsString,
    path::{self, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

const DEFAULT_FOLDER: &str = "/dev/shm/amdmem";

pub(super) const FOLDER_VARIABLE: &str = "AMDMEM_CLAIMS";
/// `amdmem run --claim` tells its program the name of the claim's file in this.
pub(super) const CLAIM_VARIABLE: &str = "AMDMEM_CLAIM";

/// How long a reader trusts that the folder was empty, so that a program that asks in a loop does not pay for a look
/// at each call. A claim is granted only this long after its file is written, so no reader misses a granted one.
pub(crate) const NOTICE: Duration = Duration::from_micros(250);

#[derive(Debug)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has claims"))]
pub(crate) struct Location {
    pub path: PathBuf,
    /// The user chose it. Anyone could have put a link in the default folder's place, so only then may it be one.
    pub(super) is_chosen: bool,
    pub inherited: Option<String>,
    made_at: Instant,
    /// Until when the folder counts as empty, in nanoseconds since `made_at`.
    empty_until: AtomicU64,
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has claims"))]
impl Location {
    pub fn is_current(&self) -> bool {
        let now = Self::from_environment();
        now.path == self.path && now.inherited == self.inherited
    }

    pub(super) fn was_just_empty(&self, now: Instant) -> bool {
        now.duration_since(self.made_at) < Duration::from_nanos(self.empty_until.load(Ordering::Relaxed))
    }

    /// `looked_at` is from before the look.
    pub(super) fn note_empty(&self, looked_at: Instant) {
        let until = looked_at.duration_since(self.made_at) + NOTICE;
        self.empty_until.store(until.as_nanos() as u64, Ordering::Relaxed);
    }

    pub fn from_environment() -> Self {
        let variable = |name| std::env::var_os(name).filter(|value: &OsString| !value.is_empty());
        let chosen = variable(FOLDER_VARIABLE).and_then(|folder| path::absolute(folder).ok());
        Self {
            is_chosen: chosen.is_some(),
            path: chosen.unwrap_or_else(|| DEFAULT_FOLDER.into()),
            inherited: variable(CLAIM_VARIABLE).and_then(|name| name.into_string().ok()),
            made_at: Instant::now(),
            empty_until: AtomicU64::new(0),
        }
    }
}
