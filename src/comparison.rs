//! The uncorrected figures, beside the corrected ones.

use crate::{Device, DeviceMemory, Result, facts::Fact, memory::Basis, rules::Depth};

/// What one source reports, uncorrected. `None` is unknown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct RawFigures {
    /// `hip`, `hsa`, `kfd`, `sysfs` (VRAM), `gtt`, `host`, `wddm`, `wddm_budget` or `wddm_shared`.
    pub source: &'static str,
    /// Its total.
    pub total: Option<u64>,
    /// Its free figure, or its total less its use.
    pub free: Option<u64>,
}

impl RawFigures {
    /// A few words on the source, for a person.
    pub fn label(&self) -> &'static str {
        match self.source {
            "hip" => "HIP (hipMemGetInfo)",
            "hsa" => "HSA pool",
            "kfd" => "KFD bank",
            "sysfs" => "sysfs VRAM",
            "gtt" => "sysfs GTT",
            "host" => "host RAM",
            "wddm" => "WDDM dedicated",
            "wddm_budget" => "WDDM budget",
            "wddm_shared" => "WDDM shared",
            other => other,
        }
    }
}

/// A reading, and each source's figures from the same moment. HIP's are from when the device was opened.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Comparison {
    /// The corrected figures.
    pub memory: DeviceMemory,
    /// The sources that answered.
    pub raw: Vec<RawFigures>,
}

impl Device {
    /// Reads every source, also those that do not bear on the figures.
    pub fn compare(&self) -> Result<Comparison> {
        let memory = self.poll(Depth::Everything)?;
        let row = |source, total, free| RawFigures { source, total, free };
        let less = |source, total: Fact<u64>, used: Fact<u64>| {
            row(source, total.ok(), total.and_then(|total| Ok(total.saturating_sub(used?))).ok())
        };
        let hip = memory.context.hip;
        let mut raw = vec![row("hip", hip.map(|hip| hip.total), hip.and_then(|hip| hip.free))];
        match memory.basis {
            Basis::Amdgpu(profile, sample) => {
                raw.extend(
                    sample.runtime.map(|runtime| row("hsa", runtime.pool_size, runtime.available.ok())),
                );
                raw.push(less("kfd", profile.bank, sample.ledger.map(|ledger| ledger.own)));
                raw.push(less("sysfs", profile.vram, sample.vram_used));
                if profile.integrated {
                    raw.push(less("gtt", profile.gtt, sample.gtt_used));
                }
                if profile.pool.draws_on_host() {
                    raw.push(row("host", profile.ram.ok(), profile.host_available(&sample).ok()));
                }
            }
            Basis::Wddm(profile, sample) => {
                raw.extend(
                    self.hsa_agent().map(|agent| row("hsa", agent.pool_size.ok(), agent.available.ok())),
                );
                raw.push(less("wddm", Ok(profile.dedicated), sample.resident[0]));
                let budget = profile.budget(&sample);
                raw.push(less(
                    "wddm_budget",
                    budget.map(|budget| budget.budget),
                    budget.map(|budget| budget.usage),
                ));
                if profile.integrated {
                    raw.push(less("wddm_shared", Ok(profile.shared), sample.resident[1]));
                }
            }
        }
        raw.retain(|row| row.total.is_some() || row.free.is_some());
        Ok(Comparison { memory, raw })
    }
}
