//! What HSA and HIP answered. These types are part of the snapshot format.

use crate::{error::Result, fact::Fact, pci::PciAddress};

/// How the failure starts where there is no HIP to ask.
pub(crate) const NO_LIBRARY: &str = "no HIP library was found";

/// What HIP and HSA said of the machine's GPUs at one moment.
///
/// A broken runtime can crash or hang the process that starts it. So a tool can [`ask`](Self::ask) in a child process,
/// send the answers back with the `serde` feature, and give them to
/// [`Options::runtime_answers`](crate::Options::runtime_answers).
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct RuntimeAnswers {
    /// `None` where a runtime was not asked; an error's text names the call and the cause.
    pub(crate) hsa: Option<Result<Vec<HsaAgent>, String>>,
    pub(crate) hip: Option<Result<HipAnswers, String>>,
}

impl RuntimeAnswers {
    /// Whether HIP was asked for, and is not installed.
    pub fn found_no_hip(&self) -> bool {
        self.hip_failure().is_some_and(|cause| cause.starts_with(NO_LIBRARY))
    }

    pub(crate) fn has_started(&self) -> bool {
        self.agents().is_some() || self.hip().is_some()
    }

    /// Whether HIP was loaded and found no GPU, because HSA below it did not start.
    pub(crate) fn did_not_start(&self) -> bool {
        self.hsa.is_none() && self.hip_failure().is_some_and(|cause| cause.starts_with("hipGetDeviceCount"))
    }

    pub(crate) fn agents(&self) -> Option<&[HsaAgent]> {
        self.hsa.as_ref()?.as_deref().ok()
    }

    pub(crate) fn hip(&self) -> Option<&HipAnswers> {
        self.hip.as_ref()?.as_ref().ok()
    }

    pub(crate) fn hip_failure(&self) -> Option<&str> {
        Some(self.hip.as_ref()?.as_ref().err()?)
    }

    pub(crate) fn hsa_failure(&self) -> Option<&str> {
        Some(self.hsa.as_ref()?.as_ref().err()?)
    }
}

/// A GPU agent.
#[derive(Debug, Clone)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct HsaAgent {
    pub domain: u32,
    pub bdf: u32,
    /// KFD's handle for the GPU, where the runtime gives it.
    #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "Option::is_none"))]
    pub gpu_id: Option<u32>,
    pub chip_id: Option<u32>,
    pub target: Option<String>,
    pub product: Option<String>,
    pub uuid: Option<String>,
    pub pool_size: Fact<u64>,
    pub available: Fact<u64>,
}

impl HsaAgent {
    pub fn pci(&self) -> PciAddress {
        PciAddress::from_location(self.domain, self.bdf as u16)
    }
}

#[derive(Debug, Clone)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct HipAnswers {
    /// major × 10⁷ + minor × 10⁵ + patch.
    pub version: Option<u32>,
    /// By ordinal.
    pub devices: Vec<HipDevice>,
}

#[derive(Debug, Clone)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct HipDevice {
    pub pci: Option<String>,
    pub luid: Option<u64>,
    pub total: Fact<u64>,
    pub free: Fact<u64>,
}
