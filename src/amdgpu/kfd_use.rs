//! KFD's per-process accounting: `proc/<pid>/vram_<gpu_id>`, and the files beside it.

use std::fmt::Arguments;

use super::sample::KfdUse;
use crate::{
    fact::{Fact, Fault},
    files::{Files, parse},
    rocm::kfd_processes::{PROCESSES, each_process},
};

/// KFD's handles for the nodes around a partition.
#[derive(Debug, Default)]
pub(crate) struct OtherNodes {
    /// Those that draw on the same memory.
    pub peers: Vec<u32>,
    /// Those of other cards. `None` for a device that is no partition.
    pub of_other_cards: Option<Vec<u32>>,
}

/// What all processes hold on one node, and around it. `caller` is the calling process's id in the list.
pub(crate) fn read(files: &Files, gpu_id: u32, others: &OtherNodes, caller: Option<u32>) -> Fact<KfdUse> {
    let mut all = KfdUse { by_caller: caller.map(|_| 0), ..KfdUse::default() };
    let processes = each_process(files, |pid| {
        let held = held_by(files, pid, &[gpu_id])?;
        all.on_device = all.on_device.saturating_add(held);
        all.on_peers = all.on_peers.saturating_add(held_by(files, pid, &others.peers)?);
        if let Some(elsewhere) = &others.of_other_cards {
            all.on_card = all.on_card.saturating_add(held_except(files, pid, elsewhere)?);
        }
        if caller == Some(pid) {
            all.by_caller = Some(held);
        }
        Ok(())
    })?;
    Ok(KfdUse { processes, ..all })
}

/// What one process holds on some nodes.
pub(crate) fn held_by(files: &Files, pid: u32, gpu_ids: &[u32]) -> Fact<u64> {
    let mut held = 0u64;
    if !gpu_ids.is_empty() {
        each_count(files, pid, gpu_ids, |_, bytes| held = held.saturating_add(bytes))?;
    }
    Ok(held)
}

/// What one process holds on all nodes but some. Its folder also names the nodes that a container is not shown.
pub(crate) fn held_except(files: &Files, pid: u32, gpu_ids: &[u32]) -> Fact<u64> {
    let mut held = 0u64;
    unless_it_left(files.each_number(format_args!("{PROCESSES}/{pid}"), "vram_", |gpu_id| {
        if !gpu_ids.contains(&gpu_id) {
            held = held.saturating_add(held_by(files, pid, &[gpu_id])?);
        }
        Ok(())
    }))?;
    Ok(held)
}

/// Visits what a process holds on each node, in each of its contexts. Since Linux 7.2 it may have several.
pub(crate) fn each_count(
    files: &Files,
    pid: u32,
    gpu_ids: &[u32],
    mut visit: impl FnMut(u32, u64),
) -> Fact<()> {
    let mut in_folder = |path: Arguments<'_>| {
        let folder = files.folder(path)?;
        for &gpu_id in gpu_ids {
            visit(gpu_id, count(folder.read_word(format_args!("vram_{gpu_id}"), parse::decimal))?);
        }
        folder.each_number("context_", |context| {
            for &gpu_id in gpu_ids {
                let file = folder.read_word(format_args!("context_{context}/vram_{gpu_id}"), parse::decimal);
                visit(gpu_id, count(file)?);
            }
            Ok(())
        })
    };
    unless_it_left(in_folder(format_args!("{PROCESSES}/{pid}")))
}

/// Whether any process has spent time evicted from one node. Unlike fdinfo, every user may read that.
pub(crate) fn was_evicted(files: &Files, gpu_id: u32) -> Fact<bool> {
    let mut found = false;
    each_process(files, |pid| {
        let read =
            || files.read_word(format_args!("{PROCESSES}/{pid}/stats_{gpu_id}/evicted_ms"), parse::decimal);
        found = found || count(read())? > 0;
        Ok(())
    })?;
    Ok(found)
}

fn unless_it_left(in_its_folder: Fact<()>) -> Fact<()> {
    match in_its_folder {
        Err(Fault::Missing | Fault::Gone | Fault::NotRecorded) => Ok(()),
        result => result,
    }
}

fn count(file: Fact<u64>) -> Fact<u64> {
    match file {
        // The process has left, or does not use this GPU. Snapshots leave out the files that hold 0.
        Err(Fault::Missing | Fault::Gone | Fault::NotRecorded) => Ok(0),
        // On some APU kernels the count falls below zero.
        Ok(bytes) if bytes > i64::MAX as u64 => Ok(0),
        value => value,
    }
}
