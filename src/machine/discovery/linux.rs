//! Finds the GPUs of Linux's amdgpu driver.

use std::sync::Arc;

use super::{found::Listed, identity::Identity};
use crate::{
    amdgpu::{
        cards,
        facts::Driver,
        kfd_lock::bar_if_locked,
        machine_limits::MachineLimits,
        placement::{choose_placement, is_apu_chip},
        poller::AmdgpuDevice,
        profile::AmdgpuProfile,
        topology::{self, Gpu},
    },
    files::Files,
    host::facts::Host,
    machine::driver::DriverDevice,
    rocm::answers::RuntimeAnswers,
};

pub(super) fn list(files: &Files, driver: &Driver, host: &Host, runtime: &RuntimeAnswers) -> Vec<Listed> {
    let mut gpus = topology::join(driver);
    bar_if_locked(&mut gpus, files, driver, runtime);
    let limits = MachineLimits::new(&gpus, &driver.cards, host);
    let in_ram = gpus.iter().filter(|gpu| choose_placement(gpu, host).draws_on_host());
    let nodes_in_ram: Arc<[u32]> = in_ram.filter_map(|gpu| gpu.gpu_id().ok()).collect();
    let listed = |gpu: &Gpu| {
        let profile = AmdgpuProfile::new(gpu, &limits, host);
        let identity = Identity {
            pci: gpu.pci,
            integrated: profile.as_ref().map_or(is_apu_chip(gpu) == Some(true), |profile| profile.integrated),
            device_id: gpu.device_id(),
            unique_id: match (&gpu.node, &gpu.card) {
                (None, Some(card)) => cards::read_unique_id(files, card),
                _ => gpu.properties().and_then(|node| node.unique_id),
            },
            gfx_version: gpu.gfx_target().or_else(|| gpu.apu_target_of_core()),
            sysfs_folder: gpu.card.as_ref().map(|card| card.dir.clone()),
            ..Identity::default()
        };
        let device = profile.map(|profile| AmdgpuDevice {
            other_nodes: profile.other_nodes(&gpus),
            nodes_in_ram: Arc::clone(&nodes_in_ram),
            generation: driver.generation,
            gpu: gpu.clone(),
            profile,
        });
        let device = device.map(|device| DriverDevice::Amdgpu(Box::new(device)));
        Listed {
            identity,
            candidate: gpu.candidate(),
            access: gpu.access,
            render_access: gpu.render_access(),
            device,
        }
    };
    gpus.iter().map(listed).collect()
}
