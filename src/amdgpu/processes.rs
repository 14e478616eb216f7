//! What a poll must look into processes for: memory that no counter tells apart.

use super::{
    fdinfo::{self, Client, ClientUse, Counted},
    kfd_use,
    sample::{KfdRamUse, MovedOut, UnlistedUse},
};
use crate::{
    fact::{Fact, Fault},
    files::Files,
    host::{facts::Visibility, poller::HostPoller, resident::read_resident},
    pci::PciAddress,
    rocm::kfd_processes::each_process,
};

pub(crate) fn process_name(files: &Files, pid: u32) -> Option<String> {
    let text = files.text(&format!("/proc/{pid}/comm")).ok()?;
    Some(text.strip_suffix('\n').unwrap_or(&text).to_owned())
}

/// Compares each compute process's fdinfo with what KFD lists for it on one node. `in_gtt` says that the node's
/// buffers lie in GTT.
pub(crate) fn read_unlisted(
    files: &Files,
    visibility: Visibility,
    (card, gpu_id): (PciAddress, u32),
    in_gtt: bool,
) -> Fact<UnlistedUse> {
    let (mut unlisted, mut counted) = (UnlistedUse::default(), Counted::new());
    each_process(files, |pid| {
        let (mut vram, mut gtt, mut away) = (0u64, 0u64, 0u64);
        let mut add = |client: Client| {
            let in_vram = if client.card == card { client.vram } else { ClientUse::default() };
            let in_pool = if in_gtt { client.gtt } else { in_vram };
            vram = vram.saturating_add(in_vram.requested);
            gtt = gtt.saturating_add(client.gtt.requested);
            away = away.saturating_add(in_pool.requested.saturating_sub(in_pool.resident));
        };
        let read = || {
            fdinfo::each_client(files, pid, |client| {
                if counted.is_new(&client) {
                    add(client);
                }
            })
        };
        in_compute_process(visibility, read)?;
        let listed = kfd_use::held_by(files, pid, &[gpu_id])?;
        let in_pool = if in_gtt { gtt } else { vram };
        unlisted.in_pool = unlisted.in_pool.saturating_add(in_pool.saturating_sub(listed));
        unlisted.all_gtt = unlisted.all_gtt.saturating_add(gtt);
        unlisted.away = unlisted.away.saturating_add(away);
        Ok(())
    })?;
    Ok(unlisted)
}

/// Compute processes' buffers on the nodes `in_ram`, and apart from those their own pages.
pub(crate) fn read_kfd_ram_use(host: &HostPoller, in_ram: &[u32]) -> Fact<KfdRamUse> {
    let mut all = KfdRamUse { buffers: 0, anonymous: Ok(0), files: 0 };
    each_process(&host.files, |pid| {
        all.buffers = all.buffers.saturating_add(kfd_use::held_by(&host.files, pid, in_ram)?);
        let resident =
            in_compute_process(host.visibility, || read_resident(&host.files, pid, host.page_size));
        all.anonymous = all.anonymous.and_then(|sum| Ok(sum.saturating_add(resident?.anonymous)));
        // No file tells a registered file from code, and a buffer that is one page too large is refused.
        all.files = all.files.saturating_add(resident.map_or(0, |it| it.shared));
        Ok(())
    })?;
    Ok(all)
}

/// Reads from `/proc` about a process that KFD lists. One that is not there has left, if `/proc` hides nobody.
fn in_compute_process<T: Default>(visibility: Visibility, read: impl FnOnce() -> Fact<T>) -> Fact<T> {
    if visibility == Visibility::Container {
        return Err(Fault::Denied);
    }
    match read() {
        Err(Fault::Missing) if visibility == Visibility::All => Ok(T::default()),
        Err(Fault::Missing) => Err(Fault::Denied),
        result => result,
    }
}

/// Walks all of `/proc`, so it is only for a card that sleeps.
pub(crate) fn read_moved_out(files: &Files, visibility: Visibility, card: PciAddress) -> MovedOut {
    let (mut bytes, mut counted) = (0u64, Counted::new());
    let mut is_partial = visibility != Visibility::All;
    let walk = files.each_number(format_args!("/proc"), "", |pid| {
        let read = fdinfo::each_client(files, pid, |client| {
            if client.card == card && counted.is_new(&client) {
                bytes = bytes.saturating_add(client.evicted.unwrap_or(client.gtt.resident));
            }
        });
        is_partial = is_partial || read.is_err_and(|fault| fdinfo::may_hide_clients(files, pid, fault));
        Ok(())
    });
    MovedOut { bytes, is_partial: is_partial || walk.is_err() }
}
