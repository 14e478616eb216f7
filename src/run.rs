//! Not part of the API: what `amdmem run`, the libraries that it loads into a program, and the C and Python packages need.

use std::{ffi::OsString, path::PathBuf};

use crate::{
    allocator::Allocator,
    claim::{inherited, reading::unusable},
    error::Result,
    finding::codes,
    machine::{
        claim_location::ClaimLocation,
        query::{with_current_device, with_device, with_hips_device},
    },
    pci::PciAddress,
    plan::queue::Claim,
    selector::Selector,
};

pub use crate::{
    claim::inherited::Membership,
    files::private_paths::without_folders,
    machine::query::with_machine,
    plan::{
        allowance::{Allowance, allowance},
        claiming::refusal,
        queue::Ticket,
    },
    rocm::{context::turns_managed_on, environment::MANAGED_VARIABLE, loader::hip_symbol},
};

/// Keeps a claim for the program that this process is about to `exec`, which must be given these variables.
pub fn hand_over(claim: Claim) -> Result<Vec<(&'static str, OsString)>> {
    let Claim(ticket) = &claim;
    let variables = inherited::hand_over(&ticket.location, &ticket.record)
        .map_err(|error| unusable(&ticket.location, "add to", error))?;
    std::mem::forget(claim);
    Ok(variables)
}

/// The folder for claims, unless the user has chosen one.
pub fn default_folder() -> Option<PathBuf> {
    let location = ClaimLocation::from_environment();
    (!location.is_chosen).then_some(location.path)
}

/// For callers that give bare figures, with no findings to warn with: what could not be read, if anything.
pub fn why_incomplete(Allowance { memory, claims_error, .. }: &Allowance) -> Option<String> {
    if memory.is_complete() {
        return claims_error.as_ref().map(|error| format!("Claims are not counted: {error}."));
    }
    let findings = memory.findings();
    let cause = findings.iter().find(|finding| finding.code() == codes::INPUT_UNREADABLE);
    Some(cause.map_or_else(|| "an input could not be read".to_owned(), ToString::to_string))
}

/// Like [`allowance`], for the device that a started HIP calls `ordinal`.
pub fn hip_allowance(ordinal: usize, allocator: Allocator) -> Result<Allowance> {
    with_hips_device(ordinal, |machine| allowance(machine, ordinal, allocator))
}

/// The address of the device that a started HIP calls `ordinal`.
pub fn hip_address(ordinal: usize) -> Result<Option<PciAddress>> {
    with_hips_device(ordinal, |machine| Ok(machine.select(&ordinal.into())?.1.pci()))
}

/// What stands in for `hipMemGetInfo`. `None` is the thread's current device.
pub fn mem_get_info(device: Option<Selector>) -> Result<Allowance> {
    match device {
        None => with_current_device(|machine, ordinal| allowance(machine, ordinal, Allocator::Hip)),
        Some(Selector::Ordinal(ordinal)) => {
            with_device(ordinal, |machine, ordinal| allowance(machine, ordinal, Allocator::Hip))
        }
        Some(other) => with_machine(|machine| allowance(machine, other.clone(), Allocator::Hip)),
    }
}
