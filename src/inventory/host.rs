//! The host's RAM on Linux: where to read it, seen through any container.

use std::sync::Arc;

use once_cell::race::OnceBox;

use crate::{
    facts::{CgroupMemory, Fault, HostMemory, amdgpu},
    rules::{self, amdgpu::profile::HostSide, host::View},
    sources::{self, cgroup::MemoryCgroups, files::Files, host::HostGauge},
};

#[derive(Debug)]
pub(crate) struct Host {
    pub facts: amdgpu::Host,
    pub side: HostSide,
    pub gauge: Arc<HostGauge>,
    cgroups: OnceBox<MemoryCgroups>,
}

impl Host {
    pub(super) fn read(files: &Files, size: &amdgpu::Host, has_instinct: bool) -> Self {
        let (mut facts, meminfo) = sources::host::read_rest(files, size);
        let is_fuse = sources::host::meminfo_is_fuse(files, &meminfo);
        if is_fuse || has_instinct || !rules::host::meminfo_is_confirmed(&facts) {
            facts.numa_nodes = sources::host::read_numa_nodes(files);
        }
        if !rules::host::ttm_limit_binds(&facts) {
            facts.no_system_limit = sources::host::system_limit_is_waived(files);
        }
        let contained = is_fuse || rules::host::meminfo_is_smaller(&facts);
        let reads_nodes = contained || facts.numa_nodes.len() > 1;
        let marks = reads_nodes.then(|| sources::host::read_watermarks(files, facts.page_size)).flatten();

        let side = HostSide {
            view: if contained { View::Nodes } else { View::Meminfo },
            watermarks: rules::host::trusted_watermarks(&facts, marks),
            local_node: None,
            cgroup_limit: if files.is_native() {
                Err(Fault::NotRead)
            } else {
                Ok(MemoryCgroups::find(files).limit(files))
            },
        };
        let gauge = if contained { HostGauge::nodes(files, &facts) } else { meminfo };
        Self { facts, side, gauge: Arc::new(gauge), cgroups: OnceBox::new() }
    }

    pub(super) fn memory(&self, files: &Files) -> HostMemory {
        let cgroups =
            self.cgroups.get_or_try_init(|| files.unless_exhausted(|| Box::new(MemoryCgroups::find(files))));
        HostMemory {
            total: rules::host::ram(&self.facts),
            available: self.gauge.read().map(|sample| rules::host::available(sample, &self.side.watermarks)),
            cgroup: cgroups.map_or_else(
                |fault| Some(CgroupMemory { limit: u64::MAX, room: Err(fault) }),
                |cgroups| cgroups.read(files),
            ),
        }
    }
}
