//! What a `tracing` subscriber is told when a device is opened.

use super::Device;
use crate::{Severity, memory::Basis};

impl Device {
    #[cold]
    pub(super) fn trace(&self) {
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
