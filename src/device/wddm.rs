//! Polls an adapter under WSL2 or Windows.

use crate::{
    DeviceMemory, Error, ErrorKind, Result, Runtime,
    facts::{
        Fact, Fault,
        wddm::{Adapter, Budget, Sample},
    },
    inventory::Inventory,
    memory::Basis,
    rules::{
        Depth,
        runtime::Context,
        wddm::{Profile, ids},
    },
    sources::{fork, hsa, wddm::Handle},
};

pub(super) struct Poller {
    profile: Profile,
    index: usize,
}

/// An adapter that is asked now, or the answers that it once gave.
#[derive(Clone, Copy)]
enum Source<'a> {
    Live(&'a Handle),
    Recorded(&'a Adapter),
}

impl Source<'_> {
    fn budget(self, group: u32) -> Fact<Budget> {
        match self {
            Self::Live(handle) => handle.budget(group),
            Self::Recorded(adapter) => {
                adapter.budgets.get(group as usize).copied().unwrap_or(Err(Fault::Missing))
            }
        }
    }

    fn group_usage(self) -> Fact<u64> {
        match self {
            Self::Live(handle) => handle.group_usage(),
            Self::Recorded(adapter) => adapter.group_usage,
        }
    }

    fn resident(self, segments: Fact<u64>) -> Fact<u64> {
        ids(segments?).try_fold(0, |sum: u64, id| {
            let segment = match self {
                Self::Live(handle) => handle.segment(id)?,
                Self::Recorded(adapter) => {
                    *adapter.segments.iter().flatten().nth(id as usize).ok_or(Fault::Missing)?
                }
            };
            if segment.commit_limit == 0 {
                Err(Fault::Blank)
            } else {
                Ok(sum.saturating_add(segment.resident))
            }
        })
    }
}

#[cold]
pub(crate) fn forked_under_wsl() -> Error {
    Error::new(
        ErrorKind::Unreadable,
        "WDDM cannot be asked from a forked child under WSL2; query in the parent, or after exec",
    )
}

impl Poller {
    pub fn open(inventory: &Inventory, index: usize) -> Result<Self> {
        let answers = &inventory.answers;
        let adapter =
            answers.adapters.get(index).ok_or_else(|| Error::unreadable("the adapter", Fault::Missing))?;
        Ok(Self { profile: Profile::new(adapter, answers.platform, answers.windows_memory)?, index })
    }

    pub fn poll(&self, inventory: &Inventory, depth: Depth, context: &Context) -> Result<DeviceMemory> {
        let sample = self.sample(inventory, depth)?;
        let figures = self.profile.figures(&sample);
        Ok(DeviceMemory {
            figures: context.caps.apply(figures, figures.total),
            basis: Basis::Wddm(self.profile, sample),
            context: *context,
        })
    }

    pub fn free(&self, inventory: &Inventory, context: &Context) -> Result<u64> {
        let sample = self.sample(inventory, Depth::Free)?;
        if let Some((call, fault)) = self.profile.gap_in_free(&sample) {
            return Err(Error::unreadable(call, fault));
        }
        let figures = self.profile.figures(&sample);
        Ok(context.caps.apply(figures, figures.total).free)
    }

    fn sample(&self, inventory: &Inventory, depth: Depth) -> Result<Sample> {
        let Self { profile, index } = self;
        let (source, runtime_started) = match &inventory.live {
            Some(_) if fork::in_child() => return Err(forked_under_wsl()),
            Some(live) => (
                live.handles.get(*index).map(Source::Live),
                live.runtime != Runtime::Ignore && hsa::started().is_some(),
            ),
            None => (
                inventory.answers.adapters.get(*index).map(Source::Recorded),
                inventory.answers.runtime.agents().is_some(),
            ),
        };
        let source = source.ok_or_else(|| Error::unreadable("the adapter", Fault::Gone))?;
        let by_group = if profile.has_groups { source.group_usage() } else { Err(Fault::NotRead) };
        let mut sample = Sample {
            budgets: [source.budget(0), Err(Fault::NotRead)],
            resident: [by_group.or_else(|_| source.resident(profile.segments[0])), Err(Fault::NotRead)],
            host_available: Err(Fault::NotRead),
            runtime_started,
        };
        if profile.integrated || depth == Depth::Everything {
            sample.budgets[1] = source.budget(1);
            sample.resident[1] = source.resident(profile.segments[1]);
            sample.host_available = inventory.windows_memory().map(|memory| memory.available);
        }
        profile.check(&sample).map(|()| sample)
    }
}
