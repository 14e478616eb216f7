//! Not part of the API: what `amdmem run`, the libraries that it loads into a program, and the Python package need.

use std::ffi::OsString;

use super::{
    claims::{Claim, Claims, Whose},
    plan::Plan,
    weigh::ResolvedPlan,
};
use crate::{
    device::{DeviceMemory, Machine, with_hips_device},
    sources::claims::{HeldFile, Location},
    types::{Allocator, Error, ErrorKind, Figures, Result, Selector},
};

pub use crate::device::with_machine;

/// Keeps a claim for the program that this process is about to `exec`, which must be given these variables.
pub fn hand_over(claim: Claim) -> Result<Vec<(&'static str, OsString)>> {
    claim.0.hand_over().map_err(|error| {
        Error::new(ErrorKind::Io, format!("cannot keep the claim: {error}")).caused_by(error)
    })
}

/// Called when that program starts, so that other containers see its claim even if it closes every descriptor.
pub fn adopt() {
    if let Err(error) = HeldFile::adopt(&Location::from_environment()) {
        tracing::debug!(%error, "cannot lock the inherited claim");
    }
}

/// A device's reading, and the figures to show a program: those of its claim, or else less others' claims.
pub fn allowance(
    machine: &Machine,
    device: impl Into<Selector>,
    allocator: Allocator,
) -> Result<(DeviceMemory, Figures)> {
    let (index, device) = machine.select(&device.into())?;
    let claims = Claims::read(machine.shared());
    if let Some((size, left)) = claims.inherited(device, allocator) {
        let memory = device.memory_for(allocator)?;
        let (obtainable, free) = (memory.obtainable().min(left), memory.free().min(left));
        return Ok((memory, Figures { total: size, usable: size, obtainable, free }));
    }
    let claimed = claims.amounts(machine, Whose::Others);
    let memory = device.memory_for(allocator)?;
    let mut figures = memory.figures();
    if claimed.host > 0 || !claimed.devices.is_empty() {
        let nothing = Plan::new().margin(0);
        let mut plan = ResolvedPlan::new(machine, &nothing)?;
        plan.amounts.add((index, allocator), 0);
        let taken = figures.free.saturating_sub(plan.weigh(&claimed)?.room_for((index, allocator))?);
        // A claim that is larger than what is free would evict too, so all of it comes off `obtainable`.
        let on_device = claimed.devices.get(&(index, allocator)).copied().unwrap_or(0);
        figures.free -= taken;
        figures.obtainable = figures.obtainable.saturating_sub(taken.max(on_device)).max(figures.free);
    }
    Ok((memory, figures))
}

/// Like [`allowance`], for the device that a started HIP calls `ordinal`.
pub fn hip_allowance(ordinal: usize, allocator: Allocator) -> Result<(DeviceMemory, Figures)> {
    with_hips_device(ordinal, |machine| allowance(machine, ordinal, allocator))
}
