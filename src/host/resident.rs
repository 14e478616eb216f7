//! What processes have in RAM.

use super::{facts::LargestMapping, meminfo, read::OWN_FOLDER};
use crate::{
    fact::{Fact, Fault},
    files::{Files, parse},
    rocm::kfd_processes::each_process,
    size::MIB,
};

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Resident {
    pub anonymous: u64,
    /// Mapped files and shared memory.
    pub shared: u64,
}

/// `statm` has the resident pages second, and the shared part of them third.
pub(crate) fn read_resident(files: &Files, pid: u32, page_size: u64) -> Fact<Resident> {
    files.read(format_args!("/proc/{pid}/statm"), |statm| {
        let mut fields = statm.split_ascii_whitespace().skip(1).map(parse::number);
        let mut next = || Ok(fields.next().ok_or(Fault::Malformed)??.saturating_mul(page_size));
        let (all, shared): (u64, u64) = (next()?, next()?);
        Ok(Resident { anonymous: all.saturating_sub(shared), shared })
    })
}

/// The lines of a process's `status` with its mapped files in RAM, and with the size of its code, in RAM or not.
pub(crate) const MAPPING_LINES: [&str; 3] = ["RssFile", "VmExe", "VmLib"];

/// Any process maps a few small files that are no code.
const STRAY_FILES: u64 = 32 * MIB;

/// It walks all of `/proc`, and passes over processes that have no more than `least` mapped.
pub(crate) fn read_largest_mapping(files: &Files, page_size: u64, least: u64) -> Fact<LargestMapping> {
    let caller = files.link(format_args!("{OWN_FOLDER}"), parse::number)??;
    let of_process = |pid: u32| {
        // Only `status` tells files from shared memory, but the kernel takes longer to write it.
        let has_much = u64::from(pid) != caller && read_resident(files, pid, page_size).ok()?.shared > least;
        has_much.then(|| read_mapping(files, pid).ok())?
    };
    let mut largest = LargestMapping::default();
    files.each_number(format_args!("/proc"), "", |pid| {
        if let Some(mapping) = of_process(pid) {
            largest.files = largest.files.max(mapping.files);
            largest.data = largest.data.max(mapping.data);
        }
        Ok(())
    })?;
    // A runtime's libraries are large and mostly not in RAM, so their size hides a file that was given to the GPU. A
    // machine without KFD's list has no such process.
    let _ = each_process(files, |pid| {
        if let Some(mapping) = of_process(pid).filter(|_| may_map_data(files, pid)) {
            largest.data = largest.data.max(mapping.files);
        }
        Ok(())
    });
    Ok(largest)
}

fn read_mapping(files: &Files, pid: u32) -> Fact<LargestMapping> {
    files.read(format_args!("/proc/{pid}/status"), |status| {
        let [mapped, program, libraries] = MAPPING_LINES.map(|key| meminfo::line(status, key));
        let code = program.and_then(|program| Ok(program.saturating_add(libraries?)));
        Ok(LargestMapping { files: mapped?, data: mapped?.saturating_sub(code.unwrap_or(u64::MAX)) })
    })
}

/// Only the process's own user may read its `maps`.
fn may_map_data(files: &Files, pid: u32) -> bool {
    let mut size = 0u64;
    let read = files.each_line(format_args!("/proc/{pid}/maps"), |line| {
        size = size.saturating_add(data_file_size(line).unwrap_or(0));
        Ok(())
    });
    match read {
        Ok(()) => size > STRAY_FILES,
        Err(fault) => !matches!(fault, Fault::Missing | Fault::NotRecorded),
    }
}

/// The size in a line of `maps`, if that is about a file which is no library, device, shared memory or part of the system.
pub(crate) fn data_file_size(line: &str) -> Option<u64> {
    let path = line.get(line.find('/')?..)?;
    let is_other = ["/usr/", "/opt/rocm", "/dev/", "/dmabuf:", "/memfd:", "/SYSV"]
        .iter()
        .any(|start| path.starts_with(start));
    if is_other || path.contains(".so") {
        return None;
    }
    let (start, end) = line.split(' ').next()?.split_once('-')?;
    parse::hexadecimal(end)?.checked_sub(parse::hexadecimal(start)?)
}
