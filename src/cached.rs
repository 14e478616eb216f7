//! Readings that may be a little old, for callers who opt in.

use std::time::{Duration, Instant};

use crate::{Device, DeviceMemory, Result, sources::os};

/// A device whose reading is reused until it reaches a maximum age. Give each thread its own.
///
/// ```
/// # let snapshot = amdmem::Snapshot::parse(include_bytes!("../examples/snapshots/rx9060xt.json"))?;
/// # let device = snapshot.replay()?.device(0)?;
/// let mut cached = device.cached(std::time::Duration::from_millis(100));
/// assert_eq!(cached.memory()?.total(), 16304 << 20);
/// # Ok::<(), amdmem::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct CachedDevice {
    device: Device,
    max_age: Duration,
    clock_lag: Option<Duration>,
    last: Option<Last>,
}

#[derive(Debug, Clone)]
struct Last {
    memory: DeviceMemory,
    taken: Instant,
    /// Until the coarse clock shows this, the reading is certainly fresh.
    fresh_until: Option<Duration>,
}

impl Device {
    /// A view of this device that polls at most once in `max_age`. Nothing else in the crate caches a figure.
    pub fn cached(&self, max_age: Duration) -> CachedDevice {
        CachedDevice { device: self.clone(), max_age, clock_lag: os::coarse_clock_lag(), last: None }
    }
}

impl CachedDevice {
    /// A reading no older than the maximum age. Errors are never cached.
    #[inline]
    pub fn memory(&mut self) -> Result<&DeviceMemory> {
        let is_fresh = |last: &Last| {
            last.fresh_until.zip(os::coarse_clock()).is_some_and(|(until, now)| now < until)
                || last.taken.elapsed() < self.max_age
        };
        if !self.last.as_ref().is_some_and(is_fresh) {
            self.last = None;
        }
        match &mut self.last {
            Some(last) => Ok(&last.memory),
            empty => Ok(&empty.insert(Last::take(&self.device, self.max_age, self.clock_lag)?).memory),
        }
    }
}

impl Last {
    fn take(device: &Device, max_age: Duration, clock_lag: Option<Duration>) -> Result<Self> {
        let certain = clock_lag.and_then(|lag| max_age.checked_sub(lag));
        let fresh_until = os::coarse_clock().zip(certain).map(|(now, certain)| now.saturating_add(certain));
        Ok(Self { taken: Instant::now(), fresh_until, memory: device.memory()? })
    }
}
