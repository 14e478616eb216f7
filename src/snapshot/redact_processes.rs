//! Reduces a recording's processes to what they hold of a GPU and of RAM. Their names and other files stay behind.

use std::collections::{BTreeMap, BTreeSet};

use super::document::Contents;
use crate::{
    error::Result,
    fact::Fault,
    files::this_process::is_kernel_thread,
    host::resident::{MAPPING_LINES, data_file_size},
    rocm::kfd_processes::PROCESSES,
};

pub(super) fn redact(files: &mut Contents) {
    let listed =
        files.get(&format!("{PROCESSES}/")).and_then(|listing| listing.as_deref().ok()).unwrap_or_default();
    let is_compute = |pid: u32| listed.lines().any(|line| line.parse() == Ok(pid));
    let mut descriptors = BTreeMap::<u32, BTreeSet<String>>::new();
    for (path, content) in files.iter() {
        let Some((pid, file)) = in_process(path) else { continue };
        let is_kernels =
            || matches!(files.get(&format!("/proc/{pid}/stat")), Some(Ok(stat)) if is_kernel_thread(stat));
        match (file.split_once('/'), content) {
            (Some(("fdinfo", fd)), Ok(text)) if text.contains("amdgpu") => {
                descriptors.entry(pid).or_default().insert(fd.to_owned());
            }
            (Some(("fd", fd)), Ok(target)) if target == "/dev/kfd" => {
                descriptors.entry(pid).or_default().insert(fd.to_owned());
            }
            (Some(("fdinfo", fd)), Err(Fault::Denied | Fault::Forbidden)) if !is_kernels() => {
                descriptors.entry(pid).or_default().insert(fd.to_owned());
            }
            // A process's RAM counts if it is a compute process, or has much mapped.
            (None, _) if file == "status" || (file == "statm" && is_compute(pid)) => {
                descriptors.entry(pid).or_default();
            }
            _ => {}
        }
    }
    drop_empty_accounts(files);
    files.retain(|path, content| {
        let Some((pid, file)) = in_process(path) else { return true };
        let Some(kept) = descriptors.get(&pid) else { return false };
        match (file.split_once('/'), content) {
            (Some(("fdinfo", "")), Ok(listing)) => {
                *listing = kept.iter().map(|fd| format!("{fd}\n")).collect()
            }
            (Some((_, fd)), _) if !fd.is_empty() && !kept.contains(fd) => return false,
            (Some(("fdinfo", _)), Ok(text)) => {
                *text = text.split_inclusive('\n').filter(is_usage_line).collect()
            }
            (Some(_), _) => {}
            (None, Ok(text)) if file == "status" => {
                let is_kept = |line: &&str| MAPPING_LINES.iter().any(|key| line.starts_with(key));
                *text = text.split_inclusive('\n').filter(is_kept).collect()
            }
            // The paths and addresses are private, and only the sum counts.
            (None, Ok(text)) if file == "maps" => {
                let size = text.lines().filter_map(data_file_size).fold(0, u64::saturating_add);
                *text = format!("0-{size:x} /files\n")
            }
            (None, _) => return file == "statm" || file == "maps",
        }
        true
    });
    if let Some(Ok(listing)) = files.get_mut("/proc/") {
        let listed: BTreeSet<_> = listing.lines().filter_map(|pid| pid.parse::<u32>().ok()).collect();
        *listing =
            descriptors.keys().filter(|pid| listed.contains(pid)).map(|pid| format!("{pid}\n")).collect();
    }
}

/// Splits `/proc/12/fdinfo/3` into 12 and `fdinfo/3`.
fn in_process(path: &str) -> Option<(u32, &str)> {
    let (pid, file) = path.strip_prefix("/proc/")?.split_once('/')?;
    Some((pid.parse().ok()?, file))
}

/// A client may give itself a name.
fn is_usage_line(line: &&str) -> bool {
    ["drm-", "amd-", "pasid:"].iter().any(|key| line.starts_with(key))
        && !["drm-client-name", "drm-engine"].iter().any(|key| line.starts_with(key))
}

/// Every process has a file for every GPU, and nearly all of them hold 0. A replay takes those as read.
fn drop_empty_accounts(files: &mut Contents) {
    let in_a_process = |path: &str| path.strip_prefix(PROCESSES).is_some_and(|rest| rest.len() > 1);
    let is_empty = |content: &Result<String, Fault>| match content {
        Ok(text) => matches!(text.trim(), "0" | ""),
        Err(fault) => *fault == Fault::Missing,
    };
    files.retain(|path, content| !(in_a_process(path) && is_empty(content)));
    let kept: BTreeSet<_> = files.keys().filter(|path| in_a_process(path)).cloned().collect();
    files.retain(|path, content| match content {
        Ok(listing) if in_a_process(path) && path.ends_with('/') => {
            let is_kept =
                |name: &&str| name.starts_with("context_") || kept.contains(&format!("{path}{name}"));
            *listing = listing.lines().filter(is_kept).map(|name| format!("{name}\n")).collect();
            !listing.is_empty()
        }
        _ => true,
    });
}
