//! Turns a plan into demands on a machine's devices, and polls those.

use std::collections::BTreeMap;

use super::plan::Plan;
use crate::{
    device::{Device, Machine},
    rules::{
        driver::Inputs,
        fit::{Accounts, Demand, DeviceName, HostDemand, Payer},
    },
    types::{Allocator, Result},
};

/// Bytes by who pays them.
#[derive(Debug, Default)]
pub(super) struct Amounts {
    pub devices: BTreeMap<Payer, u64>,
    pub host: u64,
}

impl Amounts {
    pub fn add(&mut self, payer: Payer, bytes: u64) {
        let sum = self.devices.entry(payer).or_default();
        *sum = sum.saturating_add(bytes);
    }
}

/// A plan whose devices have been found.
pub(super) struct ResolvedPlan<'a> {
    machine: &'a Machine,
    plan: &'a Plan,
    pub amounts: Amounts,
    largest_buffers: BTreeMap<Payer, u64>,
}

impl<'a> ResolvedPlan<'a> {
    pub fn new(machine: &'a Machine, plan: &'a Plan) -> Result<Self> {
        let mut amounts = Amounts { host: plan.host.unwrap_or(0), ..Amounts::default() };
        for request in &plan.requests {
            let index = match &request.device {
                Some(selector) => machine.select(selector)?.0,
                None => machine.first_for_hip(),
            };
            amounts.add((index, request.allocator), request.bytes);
        }
        let mut largest_buffers = BTreeMap::<Payer, u64>::new();
        for (selector, buffer) in &plan.largest_buffers {
            let (index, _) = machine.select(selector)?;
            let on_device = amounts
                .devices
                .iter()
                .filter(|((device, allocator), _)| *device == index && *allocator != Allocator::Pinned);
            let on_device: Vec<_> = on_device.map(|(&payer, &bytes)| (payer, bytes)).collect();
            let largest_part = on_device
                .iter()
                .max_by_key(|(_, bytes)| *bytes)
                .map_or((index, Allocator::Hip), |&(payer, _)| payer);
            // The buffer is part of the device's bytes, whatever the plan says those are.
            let bytes = amounts.devices.entry(largest_part).or_default();
            *bytes = (*buffer).max(*bytes);
            for (payer, bytes) in on_device.into_iter().chain([(largest_part, *buffer)]) {
                let largest = largest_buffers.entry(payer).or_default();
                *largest = bytes.min(*buffer).max(*largest);
            }
        }
        Ok(Self { machine, plan, amounts, largest_buffers })
    }

    /// `claimed` is what others have claimed and not yet allocated.
    pub fn weigh(&self, claimed: &Amounts) -> Result<Accounts> {
        let mut payers: Vec<_> = self.amounts.devices.keys().chain(claimed.devices.keys()).copied().collect();
        payers.sort_unstable();
        payers.dedup();
        let mixes = payers.iter().any(|(_, allocator)| *allocator != Allocator::Hip);
        let mut demands = Vec::with_capacity(payers.len());
        for payer @ (index, allocator) in payers.iter().copied() {
            let Some(device) = self.machine.all().get(index) else { continue };
            let bytes = self.amounts.devices.get(&payer).copied();
            // The limits that devices share are read only where a second part could draw on them.
            let inputs = if mixes || (payers.len() > 1 && device.is_integrated()) {
                Inputs::All
            } else {
                Inputs::Needed
            };
            let reading = match device.poll(allocator, inputs) {
                Err(_) if bytes.is_none() => continue,
                memory => memory?.0,
            };
            demands.push(Demand {
                payer,
                device: name(device),
                reading,
                bytes,
                largest_buffer: self.largest_buffers.get(&payer).copied().unwrap_or(0),
                claimed: claimed.devices.get(&payer).copied().unwrap_or(0),
            });
        }
        let host = HostDemand { bytes: self.plan.host, claimed: claimed.host };
        Accounts::new(&demands, host, self.plan.margin, || self.machine.shared().host_ram())
    }
}

pub(super) fn name(device: &Device) -> DeviceName {
    DeviceName { hip_ordinal: device.hip_ordinal(), pci: device.pci() }
}
