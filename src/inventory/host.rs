//! The host's RAM on Linux: where to read it, seen through any container.

use std::sync::Arc;

use crate::{
    facts::{HostMemory, amdgpu},
    rules::{self, amdgpu::profile::HostSide, host::View},
    sources::{self, cgroup::MemoryCgroups, files::Files, host::HostGauge},
};

#[derive(Debug)]
pub(crate) struct Host {
    pub facts: amdgpu::Host,
    pub side: HostSide,
    pub gauge: Arc<HostGauge>,
    cgroups: MemoryCgroups,
}

impl Host {
    pub(super) fn read(files: &Files, size: &amdgpu::Host, has_instinct: bool) -> Self {
        let mut facts = sources::host::read_rest(files, size);
        let is_fuse = sources::host::meminfo_is_fuse(files);
        if is_fuse || has_instinct || !rules::host::meminfo_is_confirmed(&facts) {
            facts.numa_nodes = sources::host::read_numa_nodes(files);
        }
        let contained = is_fuse || rules::host::meminfo_is_smaller(&facts);
        let reads_nodes = contained || facts.numa_nodes.len() > 1;
        let marks = reads_nodes.then(|| sources::host::read_watermarks(files, facts.page_size)).flatten();
        let cgroups = MemoryCgroups::find(files);
        let side = HostSide {
            view: if contained { View::Nodes } else { View::Meminfo },
            watermarks: rules::host::trusted_watermarks(&facts, marks),
            local_node: None,
            cgroup_limit: cgroups.read(files).map(|cgroup| cgroup.limit).filter(|&limit| limit < u64::MAX),
        };
        let gauge = if contained { HostGauge::nodes(files, &facts) } else { HostGauge::meminfo(files) };
        Self { facts, side, gauge: Arc::new(gauge), cgroups }
    }

    pub(super) fn memory(&self, files: &Files) -> HostMemory {
        HostMemory {
            total: rules::host::ram(&self.facts),
            available: self.gauge.read().map(|sample| rules::host::available(sample, &self.side.watermarks)),
            cgroup: self.cgroups.read(files),
        }
    }
}
