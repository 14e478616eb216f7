//! The host's RAM on Linux: where to read it, seen through any container.

use crate::{
    facts::{HostMemory, amdgpu},
    rules::{self, amdgpu::profile::HostSide, host::View},
    sources::{self, cgroup, files::Files, host::HostGauge},
};

#[derive(Debug)]
pub(crate) struct Host {
    pub facts: amdgpu::Host,
    pub side: HostSide,
}

impl Host {
    pub(super) fn read(files: &Files, size: &amdgpu::Host) -> Self {
        let facts = sources::host::read_rest(files, size);
        let contained = rules::host::meminfo_is_smaller(&facts) || sources::host::meminfo_is_fuse(files);
        let reads_nodes = contained || facts.numa_nodes.len() > 1;
        let marks = reads_nodes.then(|| sources::host::read_watermarks(files, facts.page_size)).flatten();
        let side = HostSide {
            view: if contained { View::Nodes } else { View::Meminfo },
            watermarks: rules::host::trusted_watermarks(&facts, marks),
            local_node: None,
            cgroup_limit: cgroup::read_memory(files)
                .map(|cgroup| cgroup.limit)
                .filter(|&limit| limit < u64::MAX),
        };
        Self { facts, side }
    }

    pub fn gauge(&self, files: &Files) -> HostGauge {
        match self.side.view {
            View::Meminfo => HostGauge::meminfo(files),
            View::Nodes => HostGauge::nodes(files, &self.facts),
        }
    }

    pub(super) fn memory(&self, files: &Files) -> HostMemory {
        HostMemory {
            total: rules::host::ram(&self.facts),
            available: self
                .gauge(files)
                .read()
                .map(|sample| rules::host::available(sample, &self.side.watermarks)),
            cgroup: cgroup::read_memory(files),
        }
    }
}
