//! Inputs that are too slow to read at every poll.

use std::{
    sync::RwLock,
    time::{Duration, Instant},
};

use crate::fact::Fact;

/// A value that is reused up to an age, while its key stays the same. A failure is never kept.
///
/// Nobody waits for its lock: whoever cannot get it reads the value afresh. So a fork at any moment leaves the child
/// able to poll.
#[derive(Debug)]
pub(crate) struct Recent<T, Key = ()> {
    max_age: Option<Duration>,
    /// With the time at which it becomes too old.
    last: RwLock<Option<(Option<Instant>, Key, T)>>,
}

impl<T: Copy, Key: PartialEq> Recent<T, Key> {
    pub fn up_to(max_age: Duration) -> Self {
        Self { max_age: Some(max_age), last: RwLock::new(None) }
    }

    pub fn for_good() -> Self {
        Self { max_age: None, last: RwLock::new(None) }
    }

    pub fn get(&self, key: Key, read: impl FnOnce() -> Fact<T>) -> Fact<T> {
        if let Ok(Some((end, last_key, value))) = self.last.try_read().as_deref()
            && *last_key == key
            && end.is_none_or(|end| Instant::now() < end)
        {
            return Ok(*value);
        }
        let end = self.max_age.map(|max_age| Instant::now() + max_age);
        let value = read()?;
        if let Ok(mut last) = self.last.try_write() {
            *last = Some((end, key, value));
        }
        Ok(value)
    }
}
