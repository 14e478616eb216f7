//! What discovery knows of one GPU or partition.

use std::sync::Arc;

use super::identity::Identity;
use crate::{
    facts::{Answers, Platform, ShortText, wddm::Adapter},
    rules::{
        amdgpu::{self, topology::Gpu},
        hip::{
            access::HipAccess,
            caps::Caps,
            context::{Context, HipFigures, MANAGED_VARIABLE},
            masks,
            ordinals::{Candidate, Ordinal},
        },
        wddm,
    },
    sources::wddm::Handle,
    types::Result,
};

pub(crate) struct Found {
    pub identity: Identity,
    pub context: Context,
    /// Why it cannot be read, if so.
    pub device: Result<DriverDevice>,
}

pub(crate) enum DriverDevice {
    Amdgpu(Box<AmdgpuDevice>),
    Wddm(Box<WddmDevice>),
}

pub(crate) struct AmdgpuDevice {
    pub profile: amdgpu::profile::Profile,
    pub gpu: Gpu,
    /// KFD's handles for the other nodes that draw on the same memory.
    pub peers: Vec<u32>,
    /// KFD's handles for all nodes whose buffers lie in RAM.
    pub nodes_in_ram: Arc<[u32]>,
}

pub(crate) struct WddmDevice {
    pub profile: wddm::profile::Profile,
    /// What it answered when it was found.
    pub adapter: Adapter,
    /// `None` in a recording.
    pub handle: Option<Handle>,
}

/// What one driver knows of a GPU, before HIP's view is added.
pub(super) struct Listed {
    pub identity: Identity,
    pub candidate: Candidate,
    pub access: HipAccess,
    pub device: Result<DriverDevice>,
}

/// Adds what the runtimes and the environment say of a GPU.
pub(super) fn found(listed: Listed, ordinal: Ordinal, others_are_open: bool, answers: &Answers) -> Found {
    let Answers { platform, environment, runtime, .. } = answers;
    let agent = runtime.agents().zip(ordinal.agent).and_then(|(agents, index)| agents.get(index));
    let hip = runtime.hip().zip(ordinal.hip).and_then(|(hip, ordinal)| hip.devices.get(ordinal));
    let context = Context {
        platform: *platform,
        on_pal: masks::runs_on_pal(*platform, environment),
        caps: Caps::new(environment),
        hip: hip.and_then(|hip| Some(HipFigures { total: hip.total.ok()?, free: hip.free.ok() })),
        hsa: agent.map(|agent| (agent.pool_size.ok(), agent.available.ok())),
        access: match (ordinal.hip, listed.access) {
            (Some(_), _) => HipAccess::Open,
            (None, HipAccess::Open) => HipAccess::Hidden,
            (None, barred) => barred,
        },
        is_left_out: others_are_open && listed.access.is_withheld(),
        ordinal_uncertain: ordinal.uncertain,
        failure: runtime.hip_failure().or(runtime.hsa_failure()).map(ShortText::new),
        failure_is_hsas: runtime.hip_failure().is_none(),
        llama_uses_managed: environment.contains_key(MANAGED_VARIABLE),
        lacks_dxg_detection: *platform == Platform::Wsl
            && environment.get("HSA_ENABLE_DXG_DETECTION").is_none_or(|value| value != "1"),
    };
    let identity = Identity { hip_ordinal: ordinal.hip, agent: agent.cloned(), ..listed.identity };
    Found { identity, context, device: listed.device }
}
