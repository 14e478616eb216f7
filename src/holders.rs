//! Who holds the memory?

use crate::{Device, Result, memory::Basis, rules, sources};

/// The processes that hold memory in a device's pool.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Holders {
    /// The largest first. Their `bytes` count nothing twice.
    pub processes: Vec<Holder>,
    /// What is in use beyond their `bytes`: the driver's, shared buffers, and processes that were not seen.
    pub unattributed: Option<u64>,
    /// What could not be seen, one sentence each.
    pub blind_spots: Vec<String>,
}

/// One process.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Holder {
    /// Its id. Inside a container, a process with no name has the host's id.
    pub pid: u32,
    /// Its name, which the process chooses: escape it before it reaches a terminal.
    pub name: Option<String>,
    /// What it alone holds.
    pub bytes: u64,
    /// What it holds together with other processes, beyond `bytes`.
    pub shared: u64,
    /// Whether it holds memory through ROCm.
    pub compute: bool,
}

impl Device {
    /// Lists who holds this device's memory. It walks `/proc` and can briefly stall other GPU clients, so it
    /// is not for polling.
    pub fn holders(&self) -> Result<Holders> {
        Ok(match self.poll(rules::Depth::Everything)?.basis {
            Basis::Amdgpu(profile, sample) => {
                let gpu_id = self.gpu().map_or(Err(crate::facts::Fault::Missing), |gpu| gpu.gpu_id());
                let card = self.gpu().and_then(|gpu| gpu.card.as_ref()?.pci).or(profile.pci);
                rules::holders::attribute(&profile, &sample, sources::processes::read(&self.inventory().files, card, gpu_id))
            }
            Basis::Wddm(profile, sample) => Holders {
                processes: Vec::new(),
                unattributed: match profile.holdings(&sample) {
                    (own, Some(others)) => Some(others.saturating_add(own.unwrap_or(0))),
                    _ => None,
                },
                blind_spots: vec!["WDDM does not tell one process what the others hold; Windows' Task Manager does, under Details.".to_owned()],
            },
        })
    }
}
