//! What may hold RAM that no line of `/proc/meminfo` shows.

use super::{
    facts::{HiddenHolders, ZfsCache},
    parameters::read_parameter,
};
use crate::{
    fact::{Fact, Fault},
    files::{
        Files,
        parse::{self, line_after},
    },
};

pub(crate) const ZFS_STATISTICS: &str = "/proc/spl/kstat/zfs/arcstats";

/// Drivers that hold RAM which no line of `/proc/meminfo` shows.
const OTHER_HOLDERS: [&str; 9] = [
    "nvidia",
    "nouveau",
    "xe",
    "radeon",
    "vboxdrv",
    "virtio_balloon",
    "vmw_balloon",
    "hv_balloon",
    "xen_balloon",
];

/// A balloon that is built into the kernel has no module, but its driver's folder lists the device.
const VIRTIO_BALLOONS: &str = "/sys/bus/virtio/drivers/virtio_balloon";

pub(crate) const DRM: &str = "/sys/class/drm";

/// Display-only drivers, which keep no large buffers in RAM.
const DISPLAY_DRIVERS: [&str; 8] =
    ["ast", "bochs", "bochs-drm", "evdi", "mgag200", "simple-framebuffer", "udl", "vkms"];

/// A driver can be loaded at any time, so this is never kept. It allocates nothing.
pub(crate) fn read_hidden_holders(files: &Files, ttm_module: &str, page_size: u64) -> HiddenHolders {
    let has_module = |name: &str| files.exists(format_args!("/sys/module/{name}"));
    let pool_pages = read_parameter(files, ttm_module, "page_pool_size");
    let mut has_balloon = false;
    let _ = files.each_number(format_args!("{VIRTIO_BALLOONS}"), "virtio", |_| {
        has_balloon = true;
        Ok(())
    });
    HiddenHolders {
        ttm_pool_limit: pool_pages.ok().map(|pages| pages.saturating_mul(page_size)),
        has_zfs: has_module("zfs") || files.exists("/proc/spl") || read_zfs(files).is_ok(),
        has_zram: has_module("zram"),
        has_others: OTHER_HOLDERS.into_iter().any(has_module) || has_balloon || has_other_vendors_gpu(files),
    }
}

/// Reads lines such as `size  4  1024`, whose middle field is a type.
pub(crate) fn read_zfs(files: &Files) -> Fact<ZfsCache> {
    let (mut size, mut minimum) = (Err(Fault::Malformed), Err(Fault::Malformed));
    files.each_line(format_args!("{ZFS_STATISTICS}"), |line| {
        let mut fields = line.split_ascii_whitespace();
        match (fields.next(), fields.nth(1)) {
            (Some("size"), Some(value)) => size = parse::number(value),
            (Some("c_min"), Some(value)) => minimum = parse::number(value),
            _ => {}
        }
        Ok(())
    })?;
    Ok(ZfsCache { size: size?, minimum: minimum? })
}

fn has_other_vendors_gpu(files: &Files) -> bool {
    let is_other_driver = |driver: &str| driver != "amdgpu" && !DISPLAY_DRIVERS.contains(&driver);
    let mut found = false;
    let _ = files.each_number(format_args!("{DRM}"), "card", |number| {
        let by_driver = files.read(format_args!("{DRM}/card{number}/device/uevent"), |uevent| {
            line_after(uevent, "DRIVER=").map(is_other_driver).ok_or(Fault::Missing)
        });
        let by_vendor = |_| {
            files.read(format_args!("{DRM}/card{number}/device/vendor"), |id| {
                Ok(!["", "0x1002"].contains(&id.trim()))
            })
        };
        found |= by_driver.or_else(by_vendor) == Ok(true);
        Ok(())
    });
    found
}
