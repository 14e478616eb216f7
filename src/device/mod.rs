//! The handle that joins sources to rules.

mod amdgpu;
mod wddm;

use std::{fmt, sync::Arc};

use once_cell::race::OnceBox;

pub(crate) use self::wddm::forked_under_wsl;
use crate::{
    DeviceMemory, Error, Options, PciAddress, Result, Severity,
    facts::{amdgpu::Details, runtime::HsaAgent},
    identity,
    inventory::Inventory,
    memory::Basis,
    rules::{self, Depth, amdgpu::topology::Gpu, chips, runtime::Context},
    sources::{self, amdgpu::Scope},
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

#[allow(clippy::large_enum_variant, reason = "there is one for each device")]
enum Poller {
    Amdgpu(amdgpu::Poller),
    Wddm(wddm::Poller),
}

impl Device {
    /// Opens HIP's device `ordinal`, as the masks in the environment now make it. To open by PCI address or
    /// UUID, or with other options, see [`Machine::device`](crate::Machine::device).
    pub fn open(ordinal: usize) -> Result<Self> {
        // An error should speak of every card, so it is worth the whole search.
        let open = |scope| Options { scope, ..Options::new() }.open()?.device(ordinal);
        open(Scope::InKfd).or_else(|_| open(Scope::All))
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
    /// evicted from VRAM, as [`memory`](Self::memory) does.
    #[inline]
    pub fn free(&self) -> Result<u64> {
        let Inner { inventory, context, poller, .. } = &*self.0;
        match poller.as_ref().map_err(Error::clone)? {
            Poller::Amdgpu(poller) => poller.free(context),
            Poller::Wddm(poller) => poller.free(inventory, context),
        }
    }

    /// The product's name, from the machine's tables where they know it.
    pub fn name(&self) -> &str {
        self.0.name.get_or_init(|| Box::new(self.look_up_name()))
    }

    /// The PCI address, unless the driver does not give it.
    pub fn pci(&self) -> Option<PciAddress> {
        self.inventory().candidates.get(self.0.index)?.pci
    }

    /// The UUID that the masks accept, such as `GPU-4c1d…`. APUs have none, and partitions share their card's.
    pub fn uuid(&self) -> Option<String> {
        self.inventory().unique_id(self.0.index).map(identity::uuid)
    }

    /// The compiler's name for the chip, such as `gfx1151`.
    pub fn gfx_target(&self) -> Option<String> {
        let target = self
            .gpu()
            .and_then(Gpu::gfx_target)
            .or_else(|| chips::apu_target_of_core(self.0.details.graphics_core?));
        target.map(chips::target_name).or_else(|| self.hsa_agent()?.target.clone())
    }

    /// HIP's number for this device, or `None` if a mask hides it or HIP cannot reach it.
    pub fn hip_ordinal(&self) -> Option<usize> {
        self.inventory().place(self.0.index).ordinal
    }

    /// Whether this is an APU.
    pub fn is_integrated(&self) -> bool {
        match (&self.0.poller, self.gpu()) {
            (Ok(Poller::Amdgpu(poller)), _) => poller.profile.integrated,
            (_, Some(gpu)) => rules::amdgpu::pool::is_apu_chip(gpu, &self.0.details) == Some(true),
            (_, None) => {
                self.inventory().answers.adapters.get(self.0.index).is_some_and(rules::wddm::is_integrated)
            }
        }
    }

    pub(crate) fn new(inventory: &Arc<Inventory>, index: usize) -> Self {
        let gpu = inventory.gpus.get(index);
        let opened = inventory.files.unless_exhausted(|| {
            let card = gpu.and_then(|gpu| gpu.card.as_ref());
            let has_target = gpu.and_then(Gpu::gfx_target).is_some();
            let details = card
                .map(|card| sources::amdgpu::read_details(&inventory.files, card, has_target))
                .unwrap_or_default();
            let poller = match gpu {
                Some(gpu) => amdgpu::Poller::open(inventory, index, gpu, &details).map(Poller::Amdgpu),
                None => wddm::Poller::open(inventory, index).map(Poller::Wddm),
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

    fn look_up_name(&self) -> String {
        let Inventory { files, answers, .. } = self.inventory();
        let adapter = answers.adapters.get(self.0.index);
        let device_id = self.gpu().and_then(Gpu::device_id).or_else(|| Some(adapter?.ids.ok()?.device));
        let from_runtime = self.hsa_agent().and_then(|agent| agent.product.clone());
        let from_windows =
            adapter.and_then(|adapter| adapter.name.clone().ok()).filter(|name| !name.is_empty());
        let card = self.gpu().and_then(|gpu| gpu.card.as_ref());
        let from_tables =
            sources::names::candidates(files, &answers.environment, card, device_id, from_runtime);
        from_windows.into_iter().chain(from_tables).find(|name| !chips::is_generic_name(name)).unwrap_or_else(
            || {
                let chip = self.gfx_target().or_else(|| device_id.map(|id| format!("{id:#06x}")));
                chip.map_or_else(|| "AMD GPU".to_owned(), |chip| format!("AMD GPU {chip}"))
            },
        )
    }

    fn trace(&self) {
        let pci = self.pci().map(tracing::field::display);
        let memory = match self.memory() {
            Ok(memory) => memory,
            Err(error) => return tracing::warn!(pci, %error, "cannot read the device"),
        };
        let pool = match memory.basis {
            Basis::Amdgpu(profile, _) => Some(tracing::field::debug(profile.pool)),
            Basis::Wddm(..) => None,
        };
        tracing::debug!(pci, hip_ordinal = self.hip_ordinal(), pool, ?memory, "opened the device");
        for finding in memory.findings() {
            let (code, raw, corrected) = (finding.code(), finding.raw(), finding.corrected());
            match finding.severity() {
                Severity::Warning => tracing::warn!(pci, code, raw, corrected, "{finding}"),
                Severity::Info => tracing::info!(pci, code, raw, corrected, "{finding}"),
            }
        }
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

/// Serializes the device's identity, not its figures.
#[cfg(feature = "serde")]
impl serde::Serialize for Device {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeStruct;

        let mut fields = serializer.serialize_struct("Device", 6)?;
        fields.serialize_field("pci", &self.pci().map(|pci| pci.to_string()))?;
        fields.serialize_field("name", self.name())?;
        fields.serialize_field("hip_ordinal", &self.hip_ordinal())?;
        fields.serialize_field("integrated", &self.is_integrated())?;
        fields.serialize_field("gfx_target", &self.gfx_target())?;
        fields.serialize_field("uuid", &self.uuid())?;
        fields.end()
    }
}
