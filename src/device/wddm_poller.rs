//! Polls an adapter under WSL2 or Windows.

use super::shared::Shared;
use crate::{
    discovery::{WddmDevice, forked_under_wsl},
    facts::{
        Fact, Fault,
        wddm::{Budget, Sample, Segment},
    },
    rules::{
        driver::Inputs,
        hip::context::Context,
        wddm::{Reading, profile::ids},
    },
    sources::{
        fork,
        linux::lineage,
        rocm::hsa_watch::{self, Status},
    },
    types::{Allocator, Result},
};

/// It asks the adapter, or in a recording repeats the answers that it once gave.
pub(super) struct Poller(WddmDevice);

impl Poller {
    pub fn new(device: WddmDevice, context: &Context) -> Self {
        Self(WddmDevice {
            profile: device.profile.with_hip_total(context.hip.map(|hip| hip.total)),
            ..device
        })
    }

    pub fn unread(&self) -> Reading {
        Reading { profile: self.0.profile, sample: Sample::EMPTY, allocator: Allocator::Hip }
    }

    pub fn poll(&self, shared: &Shared, inputs: Inputs) -> Result<Reading> {
        let WddmDevice { profile, handle, .. } = &self.0;
        if handle.is_some() && fork::inherited_dxcore() {
            return Err(forked_under_wsl());
        }
        let budget = self.budget(0);
        let by_group = if profile.has_groups { self.group_usage() } else { Err(Fault::NotRead) };
        let mut sample = Sample {
            budgets: [budget, Err(Fault::NotRead)],
            resident: [by_group.or_else(|_| self.resident(profile.segments[0])), Err(Fault::NotRead)],
            host_available: Err(Fault::NotRead),
            process_ram: (inputs == Inputs::All).then(|| shared.host_ram()),
            runtime_started: runtime_started(shared, budget),
        };
        if profile.integrated || inputs == Inputs::All {
            sample.budgets[1] = self.budget(1);
            sample.resident[1] = self.resident(profile.segments[1]);
            sample.host_available = shared.windows_memory().map(|memory| memory.available);
        }
        profile.check(&sample)?;
        Ok(Reading { sample, ..self.unread() })
    }

    /// Known only for this process, which `None` stands for.
    pub fn use_by(&self, shared: &Shared, pid: Option<u32>) -> Option<u64> {
        if pid.is_some_and(|pid| !lineage::own_id().is_ok_and(|own| own.pid == pid)) {
            return None;
        }
        let Reading { profile, sample, .. } = self.poll(shared, Inputs::Needed).ok()?;
        profile.holdings(&sample).0
    }

    fn budget(&self, group: u32) -> Fact<Budget> {
        match &self.0.handle {
            Some(handle) => handle.budget(group),
            None => self.0.adapter.budgets.get(group as usize).copied().unwrap_or(Err(Fault::Missing)),
        }
    }

    fn group_usage(&self) -> Fact<u64> {
        match &self.0.handle {
            Some(handle) => handle.group_usage(),
            None => self.0.adapter.group_usage,
        }
    }

    fn segment(&self, id: u32) -> Fact<Segment> {
        match &self.0.handle {
            Some(handle) => handle.segment(id),
            None => self.0.adapter.segments.iter().flatten().nth(id as usize).copied().ok_or(Fault::Missing),
        }
    }

    fn resident(&self, segments: Fact<u64>) -> Fact<u64> {
        let mut sum = 0u64;
        for id in ids(segments?) {
            let segment = self.segment(id)?;
            if segment.commit_limit == 0 {
                return Err(Fault::Blank);
            }
            sum = sum.saturating_add(segment.resident);
        }
        Ok(sum)
    }
}

/// WDDM has no list of compute processes, so the sign of a late runtime is that this process holds memory.
fn runtime_started(shared: &Shared, budget: Fact<Budget>) -> bool {
    if !shared.watches_runtime() {
        return shared.answers.runtime.agents().is_some();
    }
    let holds_memory = budget.is_ok_and(|budget| budget.usage > 0);
    hsa_watch::joined().is_some() || (holds_memory && matches!(hsa_watch::look(), Status::Started(_)))
}
