//! The error for a machine with no AMD GPU.

use super::Inventory;
use crate::{
    Error, ErrorKind,
    facts::{Fault, Platform},
    sources,
};

pub(crate) const OS_RELEASE: &str = "/proc/sys/kernel/osrelease";

impl Inventory {
    /// Says what was looked for, and the likeliest reason that it was not there.
    pub fn no_gpu(&self) -> Error {
        if self.answers.platform != Platform::Linux {
            return Error::new(
                ErrorKind::NoGpu,
                "no AMD GPU found: WDDM lists no hardware adapter of vendor 0x1002; install the AMD display driver in Windows",
            );
        }
        let listings = [
            (sources::amdgpu::DRM, self.files.numbered(sources::amdgpu::DRM, "card").map(drop)),
            (sources::kfd::NODES, self.driver.topology),
        ];
        if let Some((path, Err(fault))) =
            listings.into_iter().find(|(_, listing)| !matches!(listing, Ok(()) | Err(Fault::Missing)))
        {
            return Error::unreadable(format_args!("{path} to look for AMD GPUs"), fault);
        }
        if !self.driver.nodes.is_empty() {
            return Error::new(
                ErrorKind::PermissionDenied,
                "no AMD GPU can be read: a device cgroup denies every KFD node; in a container, add --device /dev/kfd --device /dev/dri",
            );
        }
        let in_wsl =
            self.files.text(OS_RELEASE).is_ok_and(|release| release.to_lowercase().contains("microsoft"));
        let hint = if in_wsl {
            "; this is WSL2, so a container needs --device /dev/dxg and /usr/lib/wsl/lib mounted"
        } else {
            ""
        };
        let message = format!(
            "no AMD GPU found: no amdgpu card in /sys/class/drm, no GPU node in /sys/class/kfd/kfd/topology, and no /dev/dxg (WSL2){hint}"
        );
        Error::new(ErrorKind::NoGpu, message)
    }
}
