//! What processes hold of the GPUs' memory: by DRM fdinfo, and by KFD's per-process accounting.

use std::collections::BTreeMap;

use super::{
    fdinfo::{self, Counted},
    kfd,
    kfd_use::{self, PROCESSES},
    parse, this_process,
};
use crate::{
    facts::{
        Fact, Fault,
        amdgpu::{MovedOut, UnlistedUse},
        host::Host,
        processes::{ComputeProcess, Process, Processes, Visibility},
    },
    sources::files::Files,
    types::PciAddress,
};

pub(crate) fn visibility(files: &Files, host: &Host) -> Visibility {
    match (this_process::in_pid_namespace(files), host.hides_processes) {
        (true, _) => Visibility::Container,
        (false, true) => Visibility::OwnUser,
        (false, false) => Visibility::All,
    }
}

/// Every process with a GPU open, in one walk of `/proc`.
pub(crate) fn read_all(files: &Files, visibility: Visibility) -> Processes {
    let mut denied = 0;
    let local = files.numbered("/proc", "").map(|pids| {
        let mut processes = Vec::new();
        for pid in pids {
            let mut clients = Vec::new();
            match fdinfo::each_client(files, pid, |client| clients.push(client)) {
                Ok(_) if clients.is_empty() => {}
                Ok(has_kfd_open) => {
                    processes.push(Process { pid, name: name(files, pid), clients, has_kfd_open })
                }
                Err(fault) => denied += usize::from(fdinfo::may_hide_clients(files, pid, fault)),
            }
        }
        processes
    });
    Processes { local, denied, compute: read_compute(files), visibility }
}

pub(crate) fn name(files: &Files, pid: u32) -> Option<String> {
    let text = files.text(&format!("/proc/{pid}/comm")).ok()?;
    Some(text.strip_suffix('\n').unwrap_or(&text).to_owned())
}

fn read_compute(files: &Files) -> Fact<Vec<ComputeProcess>> {
    let gpu_ids = kfd::read_gpu_ids(files);
    let mut processes = Vec::new();
    for pid in files.numbered(PROCESSES, "")? {
        let mut bytes = BTreeMap::<u32, u64>::new();
        kfd_use::each_count(files, pid, &gpu_ids, |gpu_id, held| {
            if held > 0 {
                let sum = bytes.entry(gpu_id).or_default();
                *sum = sum.saturating_add(held);
            }
        })?;
        let pasid = files
            .read_word(format_args!("{PROCESSES}/{pid}/pasid"), parse::decimal)
            .ok()
            .filter(|&pasid| pasid != 0);
        processes.push(ComputeProcess { pid, name: name(files, pid), pasid, bytes });
    }
    Ok(processes)
}

/// Compares each compute process's fdinfo with what KFD lists for it on one node. `in_gtt` says that the node's
/// buffers lie in GTT.
#[inline(never)]
pub(crate) fn read_unlisted(
    files: &Files,
    visibility: Visibility,
    (card, gpu_id): (PciAddress, u32),
    in_gtt: bool,
) -> Fact<UnlistedUse> {
    let (mut unlisted, mut counted) = (UnlistedUse::default(), Counted::new());
    kfd_use::each_process(files, |pid| {
        let (mut vram, mut gtt) = (0u64, 0u64);
        let read = || {
            fdinfo::each_client(files, pid, |client| {
                if counted.is_new(&client) {
                    vram = vram.saturating_add(if client.card == card { client.vram.resident } else { 0 });
                    gtt = gtt.saturating_add(client.gtt.resident);
                }
            })
        };
        in_compute_process(visibility, read)?;
        let listed = kfd_use::held_by(files, pid, &[gpu_id])?;
        let pool = if in_gtt { &mut gtt } else { &mut vram };
        *pool = pool.saturating_sub(listed);
        unlisted =
            UnlistedUse { vram: unlisted.vram.saturating_add(vram), gtt: unlisted.gtt.saturating_add(gtt) };
        Ok(())
    })?;
    Ok(unlisted)
}

/// Compute processes' buffers on the nodes `in_ram`, and apart from that their anonymous memory.
#[inline(never)]
pub(crate) fn read_kfd_ram_use(
    files: &Files,
    visibility: Visibility,
    in_ram: &[u32],
    page_size: u64,
) -> Fact<(u64, Fact<u64>)> {
    let (mut buffers, mut anonymous) = (0u64, Ok(0u64));
    kfd_use::each_process(files, |pid| {
        buffers = buffers.saturating_add(kfd_use::held_by(files, pid, in_ram)?);
        let pages = in_compute_process(visibility, || read_anonymous_pages(files, pid));
        anonymous = anonymous.and_then(|sum| Ok(sum.saturating_add(pages?.saturating_mul(page_size))));
        Ok(())
    })?;
    Ok((buffers, anonymous))
}

pub(crate) fn read_anonymous_pages(files: &Files, pid: u32) -> Fact<u64> {
    files.read(format_args!("/proc/{pid}/statm"), anonymous_pages)
}

/// One process's clients, each once.
pub(crate) fn read_one(files: &Files, pid: u32) -> Fact<Process> {
    let (mut clients, mut counted) = (Vec::new(), Counted::new());
    let has_kfd_open =
        fdinfo::each_client(files, pid, |client| clients.extend(counted.is_new(&client).then_some(client)))?;
    Ok(Process { pid, name: None, clients, has_kfd_open })
}

/// `statm` has the resident pages second, and the files' part of them third.
fn anonymous_pages(statm: &str) -> Fact<u64> {
    let mut fields = statm.split_ascii_whitespace().skip(1).map(parse::number);
    let mut next = || fields.next().unwrap_or(Err(Fault::Malformed));
    Ok(next()?.saturating_sub(next()?))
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
#[inline(never)]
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
