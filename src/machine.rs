//! All of a machine's AMD GPUs.

use std::sync::Arc;

use crate::{Device, Error, Options, Result, Selector, identity, inventory::Inventory, rules::reach};

/// The AMD GPUs that were present when it was opened. Clones are cheap.
///
/// ```
/// # let machine = amdmem::Snapshot::parse(include_bytes!("../examples/snapshots/rx9060xt.json"))?.replay()?;
/// // let machine = amdmem::Machine::open()?;
/// for device in machine.devices() {
///     println!("{}: {} bytes free", device.name(), device.memory()?.free());
/// }
/// let by_address = machine.device("0000:03:00.0".parse::<amdmem::Selector>()?)?;
/// assert_eq!(by_address.hip_ordinal(), Some(0));
/// # Ok::<(), amdmem::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Machine {
    pub(crate) inventory: Arc<Inventory>,
}

impl Machine {
    /// Finds this machine's AMD GPUs, with the default [`Options`]. With none, the error says what was
    /// looked for.
    pub fn open() -> Result<Self> {
        Options::new().open()
    }

    /// Every AMD GPU in the driver's order, also those that HIP cannot see. A device that cannot be read is
    /// listed all the same, and gives its error when polled.
    pub fn devices(&self) -> Vec<Device> {
        (0..self.inventory.candidates.len()).map(|index| Device::new(&self.inventory, index)).collect()
    }

    /// Opens one device by HIP ordinal, PCI address or UUID. A UUID that several partitions share gives an
    /// error that lists them.
    pub fn device(&self, selector: impl Into<Selector>) -> Result<Device> {
        Device::new(&self.inventory, self.index_of(&selector.into())?).readable()
    }

    pub(crate) fn new(inventory: Inventory) -> Result<Self> {
        if inventory.candidates.is_empty() {
            return Err(inventory.no_gpu());
        }
        Ok(Self { inventory: Arc::new(inventory) })
    }

    pub(crate) fn index_of(&self, selector: &Selector) -> Result<usize> {
        let inventory = &self.inventory;
        let all = || inventory.candidates.iter().enumerate();
        let uuid =
            |index| inventory.unique_id(index).map(identity::uuid).unwrap_or_default().to_ascii_lowercase();
        let matches: Vec<_> = all()
            .filter(|&(index, candidate)| match selector {
                Selector::Ordinal(ordinal) => inventory.place(index).ordinal == Some(*ordinal),
                Selector::Pci(address) => candidate.pci == Some(*address),
                Selector::Uuid(start) => {
                    !start.is_empty() && uuid(index).starts_with(&start.to_ascii_lowercase())
                }
            })
            .map(|(index, _)| index)
            .collect();
        let name = |index: usize| {
            let address = inventory.candidates.get(index).and_then(|candidate| candidate.pci);
            let ordinal = inventory.place(index).ordinal.map(|ordinal| format!(" (HIP device {ordinal})"));
            address.map_or_else(|| format!("GPU {index}"), |address| address.to_string())
                + &ordinal.unwrap_or_default()
        };
        match *matches.as_slice() {
            [index] => Ok(index),
            [] => {
                let devices: Vec<_> = all().map(|(index, _)| (name(index), inventory.reach(index))).collect();
                Err(reach::no_such_device(selector, &devices, &inventory.answers.environment))
            }
            _ => {
                let names: Vec<_> = matches.into_iter().map(name).collect();
                Err(Error::invalid(format!(
                    "{selector} names several devices or partitions; choose one of: {}",
                    names.join(", ")
                )))
            }
        }
    }
}
