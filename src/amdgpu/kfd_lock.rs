//! Removing a GPU locks KFD against new processes (`kgd2kfd_suspend`), and older drivers never unlock it. No file shows
//! the lock, and every file looks healthy.

use std::ops::Range;

use super::{facts::Driver, topology::Gpu};
use crate::{
    files::Files,
    host::parameters::driver_version,
    rocm::{access::HipAccess, answers::RuntimeAnswers},
};

/// From the driver that let a GPU be unplugged, to the one that unlocks KFD in `kgd2kfd_device_exit`.
const LOCKING_DRIVERS: Range<(u32, u32)> = (5, 14)..(7, 0);

/// Takes the GPUs out of HIP's reach if KFD may be locked. Vendors backport fixes, so a runtime's answer comes first.
pub(crate) fn bar_if_locked(gpus: &mut [Gpu], files: &Files, driver: &Driver, runtime: &RuntimeAnswers) {
    if !has_lost_a_gpu(gpus, driver) || runtime.has_started() {
        return;
    }
    if runtime.did_not_start() || driver_version(files).is_some_and(|it| LOCKING_DRIVERS.contains(&it)) {
        for gpu in gpus.iter_mut().filter(|gpu| gpu.access == HipAccess::Open) {
            gpu.access = HipAccess::KfdLocked;
        }
    }
}

/// The topology's generation starts at 1, and rises with each node that comes or goes. Repartitioning does that too.
fn has_lost_a_gpu(gpus: &[Gpu], driver: &Driver) -> bool {
    let generation = driver.generation.ok().and_then(|generation| u32::try_from(generation).ok());
    generation.is_some_and(|generation| generation as usize > driver.nodes.len() + 1)
        && !gpus.iter().any(Gpu::can_partition)
        && driver.cards.iter().all(|card| card.compute_partition.is_none())
}
