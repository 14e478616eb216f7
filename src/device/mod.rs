//! The handle that joins sources to rules.

mod amdgpu;
mod identity;
mod trace;
mod wddm;

use std::{fmt, sync::Arc};

use once_cell::race::OnceBox;

pub(crate) use self::{amdgpu::with_deferred_facts, wddm::forked_under_wsl};
use crate::{
    DeviceMemory, Error, Machine, Options, Result,
    facts::{amdgpu::Details, runtime::HsaAgent},
    inventory::{Inventory, Scope},
    rules::{Depth, amdgpu::topology::Gpu, runtime::Context},
};

/// One AMD GPU, or one partition of one. It keeps its files and runtime handles open, so that a poll rereads
/// only what changes. It is `Send + Sync`, and clones share the handles.
///
/// ```
/// # let device = amdmem::Snapshot::parse(include_bytes!("../../examples/snapshots/rx9060xt.json"))?.replay()?.device(0)?;
/// // let device = amdmem::Device::open(0)?;
/// let memory = device.memory()?;
/// assert_eq!(device.name(), "AMD Radeon RX 9060 XT");
/// assert_eq!(memory.total(), 16304 << 20); // This machine's HIP says 7915 MiB.
/// assert_eq!(device.free()?, memory.free());
/// # Ok::<(), amdmem::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(Arc<Inner>);

struct Inner {
    inventory: Arc<Inventory>,
    index: usize,
    details: Details,
    context: Context,
    poller: Result<Poller>,
    name: OnceBox<String>,
}

enum Poller {
    Amdgpu(Box<amdgpu::Poller>),
    Wddm(Box<wddm::Poller>),
}

impl Device {
    /// Opens HIP's device `ordinal`, as the masks in the environment now make it. To open by PCI address or
    /// UUID, or with other options, see [`Machine::device`].
    pub fn open(ordinal: usize) -> Result<Self> {
        let machine = Options { scope: Scope::InKfd, ..Options::new() }.open()?;
        // An error should speak of every card, so it is worth the whole search.
        machine.device(ordinal).or_else(|_| Machine::open()?.device(ordinal))
    }

    /// Reads the figures now. It allocates nothing and waits for no lock.
    ///
    /// If an input is missing, the others still give figures, and a finding says which way they may err.
    /// After [`DeviceGone`](crate::ErrorKind::DeviceGone), open the device again.
    #[inline]
    #[doc(alias = "hipMemGetInfo")]
    pub fn memory(&self) -> Result<DeviceMemory> {
        self.poll(Depth::Figures)
    }

    /// [`DeviceMemory::free`] alone, which is cheaper: from files, one system call for a discrete card.
    ///
    /// Having no findings to warn with, it fails where a reading would be
    /// [incomplete](DeviceMemory::is_complete). From files it does not see compute processes that have been
    /// evicted from VRAM, as [`memory`](Self::memory) does, and it notices a runtime's start up to one clock tick
    /// (1 to 10 ms) late.
    #[inline]
    pub fn free(&self) -> Result<u64> {
        let Inner { inventory, context, poller, .. } = &*self.0;
        match poller.as_ref().map_err(Error::clone)? {
            Poller::Amdgpu(poller) => poller.free(context),
            Poller::Wddm(poller) => poller.free(inventory, context),
        }
    }

    pub(crate) fn new(inventory: &Arc<Inventory>, index: usize) -> Self {
        let gpu = inventory.gpus.get(index);
        let opened = inventory.files.unless_exhausted(|| {
            let details = gpu.map(|gpu| inventory.details(gpu)).unwrap_or_default();
            let poller = match gpu {
                Some(gpu) => amdgpu::Poller::open(inventory, index, gpu, &details).map(Poller::Amdgpu),
                None => wddm::Poller::open(inventory, index).map(Box::new).map(Poller::Wddm),
            };
            (details, poller)
        });
        let (details, poller) = opened.unwrap_or_else(|fault| {
            (Details::default(), Err(Error::unreadable("the device's files", fault)))
        });
        let context = inventory.context(index);
        let device = Self(Arc::new(Inner {
            inventory: Arc::clone(inventory),
            index,
            details,
            context,
            poller,
            name: OnceBox::new(),
        }));
        if tracing::enabled!(tracing::Level::WARN) {
            device.trace();
        }
        device
    }

    pub(crate) fn readable(self) -> Result<Self> {
        self.0.poller.as_ref().map_err(Error::clone)?;
        Ok(self)
    }

    #[inline]
    pub(crate) fn poll(&self, depth: Depth) -> Result<DeviceMemory> {
        let Inner { inventory, context, poller, .. } = &*self.0;
        match poller.as_ref().map_err(Error::clone)? {
            Poller::Amdgpu(poller) => poller.poll(depth, context),
            Poller::Wddm(poller) => poller.poll(inventory, depth, context),
        }
    }

    pub(crate) fn inventory(&self) -> &Inventory {
        &self.0.inventory
    }

    pub(crate) fn gpu(&self) -> Option<&Gpu> {
        self.inventory().gpus.get(self.0.index)
    }

    pub(crate) fn hsa_agent(&self) -> Option<&HsaAgent> {
        self.inventory().agent(self.0.index)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Device")
            .field("pci", &self.pci())
            .field("hip_ordinal", &self.hip_ordinal())
            .finish_non_exhaustive()
    }
}
