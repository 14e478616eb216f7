//! Not part of the API: what `amdmem run`, the libraries that it loads into a program, and the Python package need.

use std::ffi::OsString;

use super::{
    claims::{Claim, Claims, Whose},
    plan::Plan,
    weigh::ResolvedPlan,
};
use crate::{
    device::{DeviceMemory, Machine, with_hips_device},
    rules::driver::Inputs,
    sources::claims::{HeldFile, Location},
    types::{Allocator, Error, ErrorKind, Figures, Result, Selector, codes},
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

/// For callers that give bare figures, with no findings to warn with: the input that could not be read, if any.
pub fn why_incomplete(memory: &DeviceMemory) -> Option<String> {
    if memory.is_complete() {
        return None;
    }
    let findings = memory.findings();
    let cause = findings.iter().find(|finding| finding.code() == codes::INPUT_UNREADABLE);
    Some(cause.map_or_else(|| "an input could not be read".to_owned(), ToString::to_string))
}

/// What a program is shown of a device.
#[derive(Debug)]
#[non_exhaustive]
pub struct Allowance {
    /// Those of the program's claim, or else the device's less others' claims.
    pub figures: Figures,
    /// See [`DeviceMemory::largest_allocation`].
    pub largest_allocation: Option<u64>,
    /// Whether the device is an APU.
    pub is_integrated: bool,
}

/// The inner error says why the reading is incomplete. Unlike the outer, it is no reason to open the machine again.
pub fn allowance(
    machine: &Machine,
    device: impl Into<Selector>,
    allocator: Allocator,
) -> Result<Result<Allowance, String>> {
    let (index, device) = machine.select(&device.into())?;
    // The claims are measured before the device, so an allocation in between counts twice rather than not at all.
    let claims = Claims::read(machine.shared());
    let inherited = claims.inherited(device, allocator);
    let claimed = (inherited.is_none() && !claims.is_empty()).then(|| claims.amounts(machine, Whose::Others));
    let memory = device.poll(allocator, Inputs::Needed)?;
    if let Some(cause) = why_incomplete(&memory) {
        return Ok(Err(cause));
    }
    let mut figures = memory.figures();
    if let Some((size, left)) = inherited {
        let (obtainable, free) = (figures.obtainable.min(left), figures.free.min(left));
        figures = Figures { total: size, usable: size, obtainable, free };
    } else if let Some(claimed) = claimed.filter(|claimed| claimed.host > 0 || !claimed.devices.is_empty()) {
        let nothing = Plan::new().margin(0);
        let mut plan = ResolvedPlan::new(machine, &nothing)?;
        plan.amounts.add((index, allocator), 0);
        let taken = figures.free.saturating_sub(plan.weigh(&claimed)?.room_for((index, allocator))?);
        // A claim that is larger than what is free would evict too, so all of it comes off `obtainable`.
        let on_device = claimed.devices.get(&(index, allocator)).copied().unwrap_or(0);
        figures.free -= taken;
        figures.obtainable = figures.obtainable.saturating_sub(taken.max(on_device)).max(figures.free);
    }
    Ok(Ok(Allowance {
        figures,
        largest_allocation: memory.largest_allocation(),
        is_integrated: device.is_integrated(),
    }))
}

/// Like [`allowance`], for the device that a started HIP calls `ordinal`.
pub fn hip_allowance(ordinal: usize, allocator: Allocator) -> Result<Result<Allowance, String>> {
    with_hips_device(ordinal, |machine| allowance(machine, ordinal, allocator))
}
