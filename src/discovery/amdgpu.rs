//! Finds the GPUs of Linux's amdgpu driver.

use std::sync::Arc;

use super::{
    found::{AmdgpuDevice, DriverDevice, Listed},
    identity::Identity,
};
use crate::{
    facts::{amdgpu::Driver, host::Host},
    rules::amdgpu::{
        limits::MachineLimits,
        pool::{choose_pool, is_apu_chip},
        profile::Profile,
        topology::{self, Gpu},
    },
    sources::{
        files::Files,
        linux::{
            amdgpu,
            kfd::{self, Kind},
            parse,
        },
    },
};

pub(super) fn read_driver(files: &Files) -> Driver {
    // First, so that a change during the rest is noticed later.
    let generation = files.read_word(format_args!("{}", kfd::GENERATION), parse::decimal);
    let listing = kfd::read_nodes(files);
    let topology = listing.as_ref().map(drop).map_err(|&fault| fault);
    let (mut nodes, mut kfd_ram) = (Vec::new(), None);
    for node in listing.unwrap_or_default() {
        match node {
            Kind::Gpu(node) => nodes.push(node),
            Kind::Cpu(Ok(bank)) => kfd_ram = Some(bank.saturating_add(kfd_ram.unwrap_or(0))),
            Kind::Cpu(Err(_)) => {}
        }
    }
    topology::number_partitions(&mut nodes);
    let (cards, unbound) = amdgpu::read_cards(files, &nodes);
    nodes.retain(|node| !node.properties.is_ok_and(|node| unbound.contains(&node.pci.slot())));
    Driver {
        cards,
        nodes,
        unbound,
        kfd_ram,
        topology,
        generation,
        kfd_access: files.device_access("/dev/kfd"),
    }
}

pub(super) fn list(files: &Files, driver: &Driver, host: &Host) -> Vec<Listed> {
    let gpus = topology::join(driver);
    let limits = MachineLimits::new(&gpus, &driver.cards, host);
    let in_ram = gpus.iter().filter(|gpu| choose_pool(gpu, host).draws_on_host());
    let nodes_in_ram: Arc<[u32]> = in_ram.filter_map(|gpu| gpu.gpu_id().ok()).collect();
    let listed = |gpu: &Gpu| {
        let profile = Profile::new(gpu, &limits, host);
        let identity = Identity {
            pci: gpu.pci,
            integrated: profile.as_ref().map_or(is_apu_chip(gpu) == Some(true), |profile| profile.integrated),
            device_id: gpu.device_id(),
            unique_id: match (&gpu.node, &gpu.card) {
                (None, Some(card)) => amdgpu::read_unique_id(files, card),
                _ => gpu.properties().and_then(|node| node.unique_id),
            },
            gfx_version: gpu.gfx_target().or_else(|| gpu.apu_target_of_core()),
            sysfs_folder: gpu.card.as_ref().map(|card| card.dir.clone()),
            ..Identity::default()
        };
        let device = profile.map(|profile| AmdgpuDevice {
            peers: profile.peers(&gpus),
            nodes_in_ram: Arc::clone(&nodes_in_ram),
            gpu: gpu.clone(),
            profile,
        });
        let device = device.map(|device| DriverDevice::Amdgpu(Box::new(device)));
        Listed { identity, candidate: gpu.candidate(), access: gpu.access, device }
    };
    gpus.iter().map(listed).collect()
}
