//! Finds the device that a selector names.

use std::collections::BTreeMap;

use super::device::Device;
use crate::{
    error::{Error, Result},
    rocm::{access::no_such_device, environment::Environment},
    selector::{Selector, only},
};

/// A machine's devices, in the driver's order.
#[derive(Debug)]
pub(super) struct Devices {
    pub all: Vec<Device>,
    /// Each HIP ordinal's place, so that a query costs the same however many devices there are.
    places: BTreeMap<usize, usize>,
}

impl Devices {
    pub fn new(all: Vec<Device>) -> Self {
        let places =
            all.iter().enumerate().filter_map(|(place, device)| Some((device.hip_ordinal()?, place)));
        Self { places: places.collect(), all }
    }

    /// The one device that `selector` names, and its place.
    pub fn select(&self, selector: &Selector, environment: &Environment) -> Result<(usize, &Device)> {
        let named = || self.all.iter().enumerate().filter(|(_, device)| is_named(device, selector));
        let found = match selector {
            Selector::Ordinal(ordinal) => {
                self.places.get(ordinal).and_then(|&place| Some((place, self.all.get(place)?)))
            }
            _ => only(named()),
        };
        found.ok_or_else(|| {
            let named: Vec<_> = named().map(describe).collect();
            if named.is_empty() {
                let all: Vec<_> =
                    self.all.iter().enumerate().map(|it| (describe(it), it.1.access())).collect();
                return no_such_device(selector, &all, environment);
            }
            let named = named.join(", ");
            Error::invalid(format!("{selector} names several devices or partitions; choose one of: {named}"))
        })
    }
}

fn is_named(device: &Device, selector: &Selector) -> bool {
    match selector {
        Selector::Ordinal(ordinal) => device.hip_ordinal() == Some(*ordinal),
        Selector::Pci(address) => device.pci() == Some(*address),
        Selector::Uuid(start) => {
            let starts = |uuid: String| uuid.to_ascii_lowercase().starts_with(&start.to_ascii_lowercase());
            !start.is_empty() && device.uuid().is_some_and(starts)
        }
    }
}

fn describe((place, device): (usize, &Device)) -> String {
    let name = device.pci().map_or_else(|| format!("GPU {place}"), |address| address.to_string());
    match device.hip_ordinal() {
        Some(ordinal) => format!("{name} (HIP device {ordinal})"),
        None => name,
    }
}
