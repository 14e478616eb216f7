//! The HSA runtime that the host process has started. This module never loads or starts one.
#![allow(unsafe_code)]

use std::{
    ffi::c_void,
    mem::ManuallyDrop,
    path::PathBuf,
    sync::{
        Mutex, MutexGuard, TryLockError,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use once_cell::race::OnceBox;

use super::{
    fork,
    loader::{self, c_text, function},
    os,
};
use crate::{
    PciAddress,
    facts::{Fact, Fault, runtime::HsaAgent},
    sys::hsa_sys::*,
};

/// Set once, and never released: its handles are sound only while we hold an `hsa_init` reference.
static STARTED: OnceBox<Started> = OnceBox::new();
static WATCH: Mutex<Watch> = Mutex::new(Watch { loads: None, libraries: Vec::new() });

/// A runtime that has started, or why it cannot be used.
pub(crate) type Started = Result<Runtime, String>;

/// The process's started runtime. It never waits: a poll that finds another thread looking goes without.
#[inline]
pub(crate) fn started() -> Option<&'static Started> {
    if fork::in_child() {
        return None;
    }
    STARTED.get().or_else(try_look)
}

/// Apart from [`started`], so that the rest of that is inlined.
#[inline(never)]
fn try_look() -> Option<&'static Started> {
    try_watch()?.look()
}

/// Like [`started`], but after finding none it does not look again within the same tick of the kernel's clock.
/// A look takes the dynamic loader's lock, which shows beside a single read.
#[inline]
pub(crate) fn started_by_last_tick() -> Option<&'static Started> {
    static NONE_AT: AtomicU64 = AtomicU64::new(0);
    if was_seen() {
        return started();
    }
    let Some(tick) = os::coarse_clock().map(|time| time.as_nanos() as u64) else { return started() };
    if NONE_AT.load(Ordering::Relaxed) == tick {
        return None;
    }
    NONE_AT.store(tick, Ordering::Relaxed);
    started()
}

/// Like [`started`], for opening a device, where the answer is worth a short wait.
pub(crate) fn started_for_certain() -> Option<&'static Started> {
    if fork::in_child() {
        return None;
    }
    STARTED.get().or_else(|| wait_for_watch()?.look())
}

/// Whether an earlier look found the runtime.
#[inline]
pub(crate) fn was_seen() -> bool {
    STARTED.get().is_some()
}

#[cfg(target_os = "linux")]
pub(super) fn wait_until_out_of_loader() {
    drop(wait_for_watch());
}

#[inline]
fn try_watch() -> Option<MutexGuard<'static, Watch>> {
    match WATCH.try_lock() {
        Ok(watch) => Some(watch),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

/// Bounded, since the holder may itself be waiting for a lock of the caller's, such as the loader's.
fn wait_for_watch() -> Option<MutexGuard<'static, Watch>> {
    let start = Instant::now();
    loop {
        match try_watch() {
            None if start.elapsed() < Duration::from_secs(2) => std::thread::sleep(Duration::from_micros(20)),
            watch => return watch,
        }
    }
}

/// The copies of HSA that were loaded when the loader's count last changed.
struct Watch {
    loads: Option<u64>,
    libraries: Vec<(PathBuf, ManuallyDrop<Hsa>)>,
}

impl Watch {
    #[inline]
    fn look(&mut self) -> Option<&'static Started> {
        if !fork::is_under_way() {
            let loads = Some(loader::loads());
            if self.loads != loads {
                self.loads = loads;
                self.find_libraries();
            }
        }
        let (_, library) = self.libraries.iter().find(|(_, library)| has_started(library))?;
        Some(STARTED.get_or_init(|| Box::new(Runtime::attach(library))))
    }

    #[cold]
    fn find_libraries(&mut self) {
        for path in loader::loaded_paths("libhsa-runtime64") {
            if self.libraries.iter().all(|(known, _)| *known != path) {
                // SAFETY: the library is HSA, so its symbols have the bound signatures.
                let library =
                    loader::open_loaded(&path).and_then(|library| unsafe { Hsa::from_library(library) }.ok());
                self.libraries.extend(library.map(|library| (path, ManuallyDrop::new(library))));
            }
        }
    }
}

/// A library that cannot be asked counts as started, so that the missing symbol is reported.
fn has_started(library: &Hsa) -> bool {
    let mut major = 0u16;
    // SAFETY: this attribute is a u16. The call starts nothing.
    let ask = |get: &unsafe extern "C" fn(_, _) -> _| unsafe {
        get(HSA_SYSTEM_INFO_VERSION_MAJOR, (&raw mut major).cast())
    };
    library.hsa_system_get_info.as_ref().ok().map(ask).is_none_or(|status| status == HSA_STATUS_SUCCESS)
}

type AgentInfo = unsafe extern "C" fn(hsa_agent_t, hsa_agent_info_t, *mut c_void) -> hsa_status_t;
type PoolInfo =
    unsafe extern "C" fn(hsa_amd_memory_pool_t, hsa_amd_memory_pool_info_t, *mut c_void) -> hsa_status_t;

#[derive(Debug)]
pub(crate) struct Runtime {
    /// In the runtime's order, after `ROCR_VISIBLE_DEVICES`.
    pub gpus: Vec<Gpu>,
}

/// One GPU's cached handles.
#[derive(Debug)]
pub(crate) struct Gpu {
    agent: hsa_agent_t,
    agent_info: AgentInfo,
    pool: Fact<(hsa_amd_memory_pool_t, PoolInfo)>,
    domain: u32,
    bdf: u32,
    /// The host shut the runtime down more often than it started it, which freed the handles.
    shut_down: AtomicBool,
}

fn checked(status: hsa_status_t) -> Fact<()> {
    if status == HSA_STATUS_SUCCESS { Ok(()) } else { Err(Fault::Status(status)) }
}

unsafe extern "C" fn collect<T>(handle: T, handles: *mut c_void) -> hsa_status_t {
    // SAFETY: both callers pass a Vec<T> that outlives the iteration.
    unsafe { &mut *handles.cast::<Vec<T>>() }.push(handle);
    HSA_STATUS_SUCCESS
}

/// Room for any attribute that is asked for here: the longest is a name of 64 bytes.
#[repr(align(8))]
struct Value([u8; 64]);

impl Value {
    #[inline]
    fn read(call: impl FnOnce(*mut c_void) -> hsa_status_t) -> Fact<Self> {
        let mut value = Self([0; 64]);
        checked(call(value.0.as_mut_ptr().cast())).map(|()| value)
    }

    fn u32(self) -> u32 {
        let [a, b, c, d, ..] = self.0;
        u32::from_ne_bytes([a, b, c, d])
    }

    #[inline]
    fn u64(self) -> u64 {
        self.0.first_chunk().copied().map_or(0, u64::from_ne_bytes)
    }
}

impl Runtime {
    #[cold]
    fn attach(library: &Hsa) -> Started {
        function(&library.hsa_system_get_info, "hsa_system_get_info")?;
        let init = function(&library.hsa_init, "hsa_init")?;
        let iterate = function(&library.hsa_iterate_agents, "hsa_iterate_agents")?;
        let agent_info = function(&library.hsa_agent_get_info, "hsa_agent_get_info")?;
        // SAFETY: it takes no argument. It also waits for a start that another thread has under way.
        checked(unsafe { init() }).map_err(|fault| format!("hsa_init: {fault}"))?;

        let mut agents = Vec::<hsa_agent_t>::new();
        // SAFETY: `collect` gets the vector that it expects.
        checked(unsafe { iterate(Some(collect), (&raw mut agents).cast()) })
            .map_err(|fault| format!("hsa_iterate_agents: {fault}"))?;

        let mut gpus = Vec::new();
        for agent in agents {
            let shut_down = AtomicBool::new(false);
            let gpu = Gpu { agent, agent_info, pool: Err(Fault::NotRead), domain: 0, bdf: 0, shut_down };
            let number = |attribute| {
                gpu.info(attribute).map(Value::u32).map_err(|fault| format!("hsa_agent_get_info: {fault}"))
            };
            if number(HSA_AGENT_INFO_DEVICE)? == HSA_DEVICE_TYPE_GPU {
                let (domain, bdf) = (number(HSA_AMD_AGENT_INFO_DOMAIN)?, number(HSA_AMD_AGENT_INFO_BDFID)?);
                gpus.push(Gpu { pool: device_pool(library, agent), domain, bdf, ..gpu });
            }
        }
        tracing::debug!(gpus = gpus.len(), "joined the process's HSA runtime");
        Ok(Self { gpus })
    }
}

/// The coarse-grained global pool, which `hipMalloc` draws on. A GPU's other global pools alias it.
fn device_pool(library: &Hsa, agent: hsa_agent_t) -> Fact<(hsa_amd_memory_pool_t, PoolInfo)> {
    let iterate = *library.hsa_amd_agent_iterate_memory_pools.as_ref().map_err(|_| Fault::Missing)?;
    let pool_info = *library.hsa_amd_memory_pool_get_info.as_ref().map_err(|_| Fault::Missing)?;
    let mut pools = Vec::<hsa_amd_memory_pool_t>::new();
    // SAFETY: the agent is the runtime's own, and `collect` gets the vector that it expects.
    checked(unsafe { iterate(agent, Some(collect), (&raw mut pools).cast()) })?;
    for pool in pools {
        // SAFETY: the pool is the runtime's own, and `Value` has room for both attributes.
        let number =
            |attribute| Value::read(|value| unsafe { pool_info(pool, attribute, value) }).map(Value::u32);
        if number(HSA_AMD_MEMORY_POOL_INFO_SEGMENT)? == HSA_AMD_SEGMENT_GLOBAL
            && number(HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS)? & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED
                != 0
        {
            return Ok((pool, pool_info));
        }
    }
    Err(Fault::Missing)
}

impl Gpu {
    #[inline]
    fn ask(&self, call: impl FnOnce(*mut c_void) -> hsa_status_t) -> Fact<Value> {
        const SHUT_DOWN: Fault = Fault::Status(HSA_STATUS_ERROR_NOT_INITIALIZED);
        if self.shut_down.load(Ordering::Relaxed) {
            return Err(SHUT_DOWN);
        }
        Value::read(call).inspect_err(|&fault| {
            if fault == SHUT_DOWN {
                self.shut_down.store(true, Ordering::Relaxed);
            }
        })
    }

    #[inline]
    fn info(&self, attribute: hsa_agent_info_t) -> Fact<Value> {
        // SAFETY: our `hsa_init` reference keeps the agent alive, and `Value` has room for the attribute.
        self.ask(|value| unsafe { (self.agent_info)(self.agent, attribute, value) })
    }

    pub fn pci(&self) -> PciAddress {
        PciAddress::from_location(self.domain, self.bdf as u16)
    }

    /// One ioctl. Runtimes before 5.3 lack the attribute.
    #[inline]
    pub fn available(&self) -> Fact<u64> {
        self.info(HSA_AMD_AGENT_INFO_MEMORY_AVAIL).map(Value::u64)
    }

    pub fn pool_size(&self) -> Fact<u64> {
        let (pool, pool_info) = self.pool?;
        // SAFETY: our `hsa_init` reference keeps the pool alive, and its size is a size_t.
        self.ask(|value| unsafe { pool_info(pool, HSA_AMD_MEMORY_POOL_INFO_SIZE, value) }).map(Value::u64)
    }

    pub fn answers(&self) -> HsaAgent {
        let text = |attribute| c_text(&self.info(attribute).ok()?.0);
        HsaAgent {
            domain: self.domain,
            bdf: self.bdf,
            chip_id: self.info(HSA_AMD_AGENT_INFO_CHIP_ID).map(Value::u32).ok(),
            target: text(HSA_AGENT_INFO_NAME),
            product: text(HSA_AMD_AGENT_INFO_PRODUCT_NAME),
            uuid: text(HSA_AMD_AGENT_INFO_UUID),
            pool_size: self.pool_size(),
            available: self.available(),
        }
    }
}
