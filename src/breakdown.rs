//! Where a device's memory is: the steps from `total` down to `free`.

use crate::{DeviceMemory, Limit, memory::Basis};

/// One part of a device's `total`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Share {
    /// Where it has gone.
    pub kind: ShareKind,
    /// How much.
    pub bytes: u64,
}

/// Where a [`Share`] has gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "kebab-case"))]
#[non_exhaustive]
pub enum ShareKind {
    /// A carve-out that `hipMalloc` never draws on.
    Stranded,
    /// Beyond the kernel's limits, or kept by the driver.
    Reserved,
    /// Beyond a limit that the user or a cgroup set.
    Capped,
    /// Held by compute processes.
    Compute,
    /// Held by the calling process, under WDDM.
    ThisProcess,
    /// Held by other programs.
    OtherPrograms,
    /// Within the pool, but the host has no RAM for it.
    HostPressure,
    /// Unused, but held back by a budget, a cgroup or `HIP_HIDDEN_FREE_MEM`.
    Withheld,
    /// [`DeviceMemory::free`].
    Free,
}

impl ShareKind {
    /// A few words for a person.
    pub fn label(self) -> &'static str {
        match self {
            Self::Stranded => "stranded carve-out",
            Self::Reserved => "driver's reserve and limits",
            Self::Capped => "beyond a cap",
            Self::Compute => "compute processes",
            Self::ThisProcess => "this process",
            Self::OtherPrograms => "other programs",
            Self::HostPressure => "RAM that the host is using",
            Self::Withheld => "withheld by a budget or cap",
            Self::Free => "free",
        }
    }

    /// Whether this is part of `total - usable`.
    pub fn is_unusable(self) -> bool {
        matches!(self, Self::Stranded | Self::Reserved | Self::Capped)
    }
}

impl DeviceMemory {
    /// The parts of `total`, which sum to it: first what is not usable, then what is used, and last `free`.
    /// Other empty parts are left out.
    pub fn breakdown(&self) -> Vec<Share> {
        use ShareKind::*;

        let (stranded, uncapped, holders) = match &self.basis {
            Basis::Amdgpu(profile, sample) => {
                let pool = profile.pool_figures(sample);
                let held = pool.usable - pool.free;
                let compute = profile.compute_use(sample).unwrap_or(0).min(held);
                (profile.stranded(), pool.usable, [(Compute, compute), (OtherPrograms, held - compute)])
            }
            Basis::Wddm(profile, sample) => {
                let (own, others) = profile.holdings(sample);
                (0, self.total(), [(ThisProcess, own.unwrap_or(0)), (OtherPrograms, others.unwrap_or(0))])
            }
        };
        let rest = if matches!(self.limited_by(), Limit::HostMemory | Limit::NumaNode) {
            HostPressure
        } else {
            Withheld
        };
        let unusable =
            [(Stranded, stranded), (Capped, uncapped.saturating_sub(self.usable())), (Reserved, u64::MAX)];
        let mut shares = spend(self.total() - self.usable(), unusable);
        shares.extend(spend(self.used(), holders.into_iter().chain([(rest, u64::MAX)])));
        shares.push(Share { kind: Free, bytes: self.free() });
        shares
    }
}

/// Hands `left` out to the claims in their order.
fn spend(mut left: u64, claims: impl IntoIterator<Item = (ShareKind, u64)>) -> Vec<Share> {
    let grant = |(kind, claim): (_, u64)| {
        let bytes = claim.min(left);
        left -= bytes;
        Share { kind, bytes }
    };
    claims.into_iter().map(grant).filter(|share| share.bytes > 0).collect()
}
