//! Inputs that are too slow to read at every poll.
//!
//! Nobody waits for a lock here: whoever cannot get one reads the value afresh. So a fork at any moment leaves the
//! child able to poll.

use std::{sync::RwLock, time::Duration};

use crate::{
    facts::Fact,
    sources::{files::Files, os},
};

/// A value that is reused up to an age, while its key stays the same.
#[derive(Debug)]
pub(super) struct Recent<T, Key = ()> {
    max_age: Duration,
    last: RwLock<Option<Entry<T, Key>>>,
}

#[derive(Debug)]
struct Entry<T, Key> {
    expires_at: Duration,
    key: Key,
    value: T,
}

impl<T, Key> Default for Recent<T, Key> {
    fn default() -> Self {
        // With one tick of the clock, that makes the 100 ms that the manual gives.
        Self::up_to(Duration::from_millis(90))
    }
}

impl<T, Key> Recent<T, Key> {
    pub fn up_to(max_age: Duration) -> Self {
        Self { max_age, last: RwLock::new(None) }
    }
}

impl<T: Copy, Key: PartialEq> Recent<T, Key> {
    #[inline(always)]
    pub fn get(&self, key: Key, read: impl FnOnce() -> T) -> T {
        let now = os::coarse_clock();
        if let Ok(Some(last)) = self.last.try_read().as_deref()
            && last.key == key
            && now < last.expires_at
        {
            return last.value;
        }
        self.renew(now, key, read)
    }

    #[cold]
    fn renew(&self, now: Duration, key: Key, read: impl FnOnce() -> T) -> T {
        let value = read();
        if let Ok(mut last) = self.last.try_write() {
            *last = Some(Entry { expires_at: now.saturating_add(self.max_age), key, value });
        }
        value
    }
}

/// A value that is read when it is first needed, and then kept.
#[derive(Debug)]
pub(super) struct ReadOnce<T>(RwLock<Option<T>>);

impl<T: Copy> ReadOnce<T> {
    pub fn new() -> Self {
        Self(RwLock::new(None))
    }

    /// It fails, and keeps nothing, if the process runs out of descriptors meanwhile.
    pub fn get(&self, files: &Files, read: impl FnOnce(&Files) -> T) -> Fact<T> {
        if let Ok(Some(value)) = self.0.try_read().as_deref() {
            return Ok(*value);
        }
        let value = files.unless_exhausted(|| read(files))?;
        if let Ok(mut kept) = self.0.try_write() {
            *kept = Some(value);
        }
        Ok(value)
    }
}
