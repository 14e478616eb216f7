//! What processes have in RAM. Any user may read these files.

use super::{facts::LargestMapping, meminfo, read::OWN_FOLDER};
use crate::{
    fact::{Fact, Fault},
    files::{Files, parse},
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

/// It walks all of `/proc`, and passes over processes that have no more than `least` mapped.
pub(crate) fn read_largest_mapping(files: &Files, page_size: u64, least: u64) -> Fact<LargestMapping> {
    let caller = files.link(format_args!("{OWN_FOLDER}"), parse::number)??;
    let mut largest = LargestMapping::default();
    files.each_number(format_args!("/proc"), "", |pid| {
        // Only `status` tells files from shared memory, but the kernel takes longer to write it.
        if u64::from(pid) == caller || !read_resident(files, pid, page_size).is_ok_and(|it| it.shared > least)
        {
            return Ok(());
        }
        let lines = |text: &str| Ok(MAPPING_LINES.map(|key| meminfo::line(text, key)));
        if let Ok([Ok(mapped), program, libraries]) = files.read(format_args!("/proc/{pid}/status"), lines) {
            largest.files = largest.files.max(mapped);
            if let (Ok(program), Ok(libraries)) = (program, libraries) {
                largest.data = largest.data.max(mapped.saturating_sub(program).saturating_sub(libraries));
            }
        }
        Ok(())
    })?;
    Ok(largest)
}
