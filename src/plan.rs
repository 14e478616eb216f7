//! Does it fit?

use std::collections::BTreeMap;

use crate::{
    Device, Machine, Result, Selector,
    rules::{
        self, Depth,
        fit::{Accounts, Demand},
    },
};

/// How much a program means to allocate on each device and on the host.
///
/// ```
/// # let machine = amdmem::Snapshot::parse(include_bytes!("../examples/snapshots/strix-halo.json"))?.replay()?;
/// const GIB: u64 = 1 << 30;
/// // This APU allocates host RAM, of which 106 GiB are available, so both parts spend the same memory.
/// let plan = amdmem::Plan::new().device(0, 90 * GIB).host(30 * GIB);
/// assert!(!machine.fit(&plan)?.fits);
/// assert_eq!(machine.room_for(0, &amdmem::Plan::new().host(30 * GIB).margin(0))?, 76 * GIB);
/// # Ok::<(), amdmem::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Plan {
    /// Each with its amount and its largest buffer.
    devices: Vec<(Selector, u64, u64)>,
    host: Option<u64>,
    margin: u64,
}

impl Default for Plan {
    fn default() -> Self {
        Self { devices: Vec::new(), host: None, margin: Self::DEFAULT_MARGIN }
    }
}

impl Plan {
    /// Enough for the runtime's start-up: 140 MiB of scratch, and some hundreds for code and workspaces.
    pub const DEFAULT_MARGIN: u64 = rules::runtime::STARTUP_ESTIMATE;

    /// An empty plan, with the default margin.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `bytes` of `hipMalloc` on a device.
    #[must_use]
    pub fn device(mut self, device: impl Into<Selector>, bytes: u64) -> Self {
        self.devices.push((device.into(), bytes, 0));
        self
    }

    /// Names the largest single buffer among a device's bytes. It is checked where the limit is known: see
    /// [`largest_allocation`](crate::DeviceMemory::largest_allocation).
    #[must_use]
    pub fn largest_buffer(mut self, device: impl Into<Selector>, bytes: u64) -> Self {
        self.devices.push((device.into(), 0, bytes));
        self
    }

    /// Adds `bytes` of ordinary host memory.
    #[must_use]
    pub fn host(self, bytes: u64) -> Self {
        Self { host: Some(self.host.unwrap_or(0).saturating_add(bytes)), ..self }
    }

    /// Sets how much is kept spare in each pool.
    #[must_use]
    pub fn margin(self, margin: u64) -> Self {
        Self { margin, ..self }
    }
}

/// The answer to a [`Plan`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Fit {
    /// Whether no pool falls short.
    pub fits: bool,
    /// What was kept spare in each pool.
    pub margin: u64,
    /// Every pool that the plan draws on. One request may draw on several.
    pub pools: Vec<PoolFit>,
    /// What could not be checked, and which figures are in doubt.
    pub caveats: Vec<String>,
}

/// How a plan fares in one pool. All amounts are bytes.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct PoolFit {
    /// `device`, `host`, `cgroup`, `shared` (by several devices) or `largest-buffer`.
    pub kind: &'static str,
    /// A name for a person.
    pub name: String,
    /// What the plan asks of this pool, without the margin.
    pub requested: u64,
    /// What the pool has free.
    pub available: u64,
    /// What would be left beyond the margin.
    pub room: u64,
    /// What is missing, margin included.
    pub shortfall: u64,
    /// Whether the request would fit if nothing else ran.
    pub possible: bool,
}

/// A plan whose devices are open.
pub(crate) struct OpenPlan<'a> {
    machine: &'a Machine,
    plan: &'a Plan,
    /// By index in the machine, each with its amount and its largest buffer.
    devices: BTreeMap<usize, (Device, u64, u64)>,
}

impl<'a> OpenPlan<'a> {
    pub fn new(machine: &'a Machine, plan: &'a Plan) -> Result<Self> {
        let mut devices = BTreeMap::new();
        for (selector, bytes, buffer) in &plan.devices {
            let index = machine.index_of(selector)?;
            let (_, sum, largest) =
                devices.entry(index).or_insert_with(|| (Device::new(&machine.inventory, index), 0u64, 0));
            (*sum, *largest) = (sum.saturating_add(*bytes), *buffer.max(largest));
        }
        Ok(Self { machine, plan, devices })
    }

    pub fn weigh(&self, depth: Depth) -> Result<Accounts> {
        let demand = |(&index, (device, bytes, largest)): (&usize, &(Device, u64, u64))| {
            let name = device
                .hip_ordinal()
                .map(|ordinal| ordinal.to_string())
                .or_else(|| Some(device.pci()?.to_string()));
            let name = format!("device {}", name.unwrap_or_default());
            // A buffer is part of the device's bytes, whatever the plan says those are.
            Ok(Demand {
                index,
                name,
                memory: device.poll(depth)?,
                bytes: *bytes.max(largest),
                largest: *largest,
            })
        };
        let demands: Vec<_> = self.devices.iter().map(demand).collect::<Result<_>>()?;
        Accounts::new(&demands, self.plan.host, self.plan.margin, || self.machine.inventory.host_memory())
    }
}

impl Machine {
    /// Whether a plan fits now, evicting nobody. Memory that several parts draw on is spent once.
    pub fn fit(&self, plan: &Plan) -> Result<Fit> {
        Ok(OpenPlan::new(self, plan)?.weigh(Depth::Figures)?.fit())
    }

    /// How many more bytes one device could take, beside everything in `rest` and its margin.
    pub fn room_for(&self, device: impl Into<Selector>, rest: &Plan) -> Result<u64> {
        let selector = device.into();
        let plan = rest.clone().device(selector.clone(), 0);
        Ok(OpenPlan::new(self, &plan)?.weigh(Depth::Figures)?.room_for(self.index_of(&selector)?))
    }
}
