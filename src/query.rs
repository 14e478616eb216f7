//! The one-call queries, and the process-wide cache of devices behind them.

use std::sync::{
    RwLock,
    atomic::{AtomicUsize, Ordering},
};

use crate::{
    Device, DeviceMemory, Error, ErrorKind, Machine, Options, Result, Runtime,
    inventory::{Asking, Inventory},
    sources::{files::Files, fork, hip::Hip, hsa},
};

/// Higher ordinals are opened anew each time.
const CACHED_ORDINALS: usize = 256;

/// Nobody ever waits for these locks: whoever fails to get one opens the device afresh. So a fork at any
/// moment leaves the child able to query.
struct Cache([[Slot; COPIES]; CACHED_ORDINALS]);

/// Even a read lock is a write, so threads get a copy each, on cache lines of their own.
#[repr(align(64))]
struct Slot(RwLock<Option<(Device, Epoch)>>);

const COPIES: usize = 8;

#[inline]
fn copy_for_thread() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static COPY: usize = THREADS.fetch_add(1, Ordering::Relaxed) % COPIES);
    COPY.try_with(|copy| *copy).unwrap_or(0)
}

/// A runtime that starts later, and a forked child, may have other masks. The device is then opened again.
///
/// It is one number so that an empty slot is all zeros, which keeps the caches out of the program's file.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Epoch(usize);

impl Epoch {
    #[inline]
    fn new(runtime_seen: bool) -> Self {
        Self(fork::depth() << 1 | usize::from(runtime_seen))
    }

    #[inline]
    fn now() -> Self {
        Self::new(hsa::was_seen() && !fork::in_child())
    }
}

static BY_MASKS: Cache = Cache::new();
static BY_HIP: Cache = Cache::new();

impl Cache {
    const fn new() -> Self {
        Self([const { [const { Slot(RwLock::new(None)) }; COPIES] }; CACHED_ORDINALS])
    }

    #[inline]
    fn poll(&self, ordinal: usize, open: fn(usize) -> Result<Device>) -> Result<DeviceMemory> {
        if let Some(Ok(slot)) =
            self.0.get(ordinal).and_then(|slots| slots.get(copy_for_thread())).map(|slot| slot.0.try_read())
            && let Some((device, epoch)) = &*slot
        {
            let memory = device.memory();
            if *epoch == Epoch::now() {
                drop(slot);
                if memory.is_err() {
                    self.store(ordinal, None);
                }
                return memory;
            }
        }
        self.open_and_poll(ordinal, open)
    }

    #[cold]
    fn open_and_poll(&self, ordinal: usize, open: fn(usize) -> Result<Device>) -> Result<DeviceMemory> {
        let device = open(ordinal).inspect_err(|_| self.store(ordinal, None))?;
        let memory = device.memory();
        let runtime_seen = device.inventory().answers.runtime.hsa.is_some();
        self.store(ordinal, memory.is_ok().then(|| (device, Epoch::new(runtime_seen))));
        memory
    }

    #[cold]
    fn store(&self, ordinal: usize, slot: Option<(Device, Epoch)>) {
        // Readers stay for microseconds, so a few tries nearly always find a gap.
        let try_write = |lock| RwLock::try_write(lock).inspect_err(|_| std::thread::yield_now()).ok();
        for Slot(lock) in self.0.get(ordinal).into_iter().flatten() {
            if let Some(mut guard) = (0..64).find_map(|_| try_write(lock)) {
                guard.clone_from(&slot);
            }
        }
    }
}

impl DeviceMemory {
    /// Reads HIP's device 0, after the masks; not the thread's current device.
    ///
    /// The first call finds the device, and later ones only poll it. After an error the next call looks
    /// again, so it finds a new topology. With no AMD GPU, the error says what was looked for.
    #[inline]
    pub fn query() -> Result<Self> {
        Self::query_device(0)
    }

    /// Like [`query`](Self::query), for HIP's device `ordinal`.
    #[inline]
    pub fn query_device(ordinal: usize) -> Result<Self> {
        BY_MASKS.poll(ordinal, Device::open)
    }

    /// Reads the calling thread's current HIP device, as `hipMemGetInfo` does.
    ///
    /// Once HIP has started, this calls it on this thread, which like `hipMemGetInfo` may reset the thread's
    /// last error. Before that, the current device is 0, and nothing is started. A forked child does not ask
    /// HIP, so there it fails if there are several devices.
    pub fn query_current() -> Result<Self> {
        let unknown = |cause| Error::new(ErrorKind::Runtime, cause);
        match started_hip() {
            Some(hip) => Self::query_hip_device(hip.current_device().map_err(unknown)?),
            None if fork::in_child() && has_several_devices() => Err(unknown(
                "a forked child cannot ask HIP for its current device; name the device".to_owned(),
            )),
            None => Self::query(),
        }
    }

    /// Like [`query_current`](Self::query_current), for HIP's device `ordinal`. HIP itself says which device
    /// that is, and gives the [`largest_allocation`](Self::largest_allocation).
    pub fn query_hip_device(ordinal: usize) -> Result<Self> {
        if started_hip().is_none() {
            return Self::query_device(ordinal);
        }
        BY_HIP.poll(ordinal, |ordinal| {
            let inventory = Inventory::discover(
                Files::on_disk(None),
                &Options::new().runtime(Runtime::AskHip),
                Asking::ThisThread,
            )?;
            if let Some(Err(cause)) = &inventory.answers.runtime.hip {
                return Err(Error::new(ErrorKind::Runtime, cause.as_str()));
            }
            Machine::new(inventory)?.device(ordinal)
        })
    }
}

/// Looking for a device that is not there is slow, so a child that found none remembers it.
fn has_several_devices() -> bool {
    static ALONE_AT_DEPTH: AtomicUsize = AtomicUsize::new(0);
    if ALONE_AT_DEPTH.load(Ordering::Relaxed) == fork::depth() {
        return false;
    }
    let absent = DeviceMemory::query_device(1).is_err_and(|error| error.kind() != ErrorKind::Unreadable);
    if absent {
        ALONE_AT_DEPTH.store(fork::depth(), Ordering::Relaxed);
    }
    !absent
}

/// Windows has no HSA to ask, so there a loaded HIP counts as started.
fn started_hip() -> Option<&'static Hip> {
    if cfg!(windows) || hsa::started_for_certain().is_some() { Hip::loaded() } else { None }
}
