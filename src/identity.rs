//! The ways to name a device.

use std::{fmt, str::FromStr};

use crate::{Error, Result};

/// A PCI address as HIP prints it, such as `0000:c5:00.0`. A partition's index stands as its function.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PciAddress {
    domain: u32,
    /// KFD's `location_id`: bus, device and function in 8, 5 and 3 bits.
    location: u16,
}

impl PciAddress {
    pub(crate) fn from_location(domain: u32, location: u16) -> Self {
        Self { domain, location }
    }

    pub(crate) fn from_parts(domain: u32, bus: u32, device: u32, function: u32) -> Option<Self> {
        (bus < 256 && device < 32 && function < 8)
            .then_some(Self { domain, location: (bus << 8 | device << 3 | function) as u16 })
    }

    /// The address of function 0, which all partitions of a card share.
    pub(crate) fn slot(self) -> Self {
        Self { location: self.location & !7, ..self }
    }

    pub(crate) fn function(self) -> u16 {
        self.location & 7
    }

    /// Its name in sysfs.
    pub(crate) fn name(self) -> String {
        let location = u32::from(self.location);
        let mut name = String::with_capacity(16);
        for (field, digits, end) in [
            (self.domain, 4, ":"),
            (location >> 8, 2, ":"),
            (location >> 3 & 31, 2, "."),
            (self.function().into(), 1, ""),
        ] {
            push_hexadecimal(&mut name, field.into(), digits);
            name += end;
        }
        name
    }

    /// WDDM's addresses have no domain.
    pub(crate) fn same_bus_and_device(self, other: Self) -> bool {
        self.slot().location == other.slot().location
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name())
    }
}

impl FromStr for PciAddress {
    type Err = Error;

    /// Reads `0000:c5:00.0`, or `c5:00.0` as `lspci` prints it.
    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (slot, function) = text.trim().split_once('.')?;
            let mut fields = slot.rsplitn(3, ':').map(hexadecimal);
            let (device, bus) = (fields.next()??, fields.next()??);
            Self::from_parts(fields.next().unwrap_or(Some(0))?, bus, device, hexadecimal(function)?)
        };
        parse().ok_or_else(|| Error::invalid(format!("{text:?} is not a PCI address such as 0000:c5:00.0")))
    }
}

fn hexadecimal(field: &str) -> Option<u32> {
    u32::from_str_radix(field, 16).ok().filter(|_| !field.starts_with('+'))
}

/// Names one device. It converts from an ordinal or an address, and parses from text.
///
/// ```
/// use amdmem::Selector;
///
/// assert_eq!("1".parse::<Selector>()?, Selector::Ordinal(1));
/// assert!(matches!("0000:c5:00.0".parse()?, Selector::Pci(_)));
/// assert!(matches!("GPU-4c1d".parse()?, Selector::Uuid(_)));
/// # Ok::<(), amdmem::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Selector {
    /// HIP's device number, after the `*_VISIBLE_DEVICES` masks.
    Ordinal(usize),
    /// A PCI address. It reaches devices that the masks hide.
    Pci(PciAddress),
    /// `GPU-` and the 16 hexadecimal digits of the UUID, or as many as make it unique.
    Uuid(String),
}

impl From<usize> for Selector {
    fn from(ordinal: usize) -> Self {
        Self::Ordinal(ordinal)
    }
}

impl From<PciAddress> for Selector {
    fn from(address: PciAddress) -> Self {
        Self::Pci(address)
    }
}

impl FromStr for Selector {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        let text = word.trim().to_ascii_lowercase();
        let selector = match text.strip_prefix("gpu-") {
            Some(digits) => ((1..=16).contains(&digits.len())
                && digits.bytes().all(|b| b.is_ascii_hexdigit()))
            .then(|| Self::Uuid(format!("GPU-{digits}"))),
            None => text.parse().map(Self::Ordinal).ok().or_else(|| text.parse().map(Self::Pci).ok()),
        };
        selector.ok_or_else(|| {
            Error::invalid(format!(
                "{word:?} names no device: give a HIP ordinal (0), a PCI address (0000:c5:00.0) or a UUID (GPU-4c1d…)"
            ))
        })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ordinal(ordinal) => ordinal.fmt(f),
            Self::Pci(address) => address.fmt(f),
            Self::Uuid(uuid) => uuid.fmt(f),
        }
    }
}

/// The UUID that ROCr makes from KFD's `unique_id`.
pub(crate) fn uuid(unique_id: u64) -> String {
    let mut uuid = "GPU-".to_owned();
    push_hexadecimal(&mut uuid, unique_id, 16);
    uuid
}

/// Writes at least `digits` digits. A first reading is measurably sooner for never entering `format!`.
fn push_hexadecimal(text: &mut String, value: u64, digits: u32) {
    let digits = digits.max((u64::BITS - value.leading_zeros()).div_ceil(4));
    text.extend(
        (0..digits).rev().filter_map(|place| char::from_digit((value >> (4 * place)) as u32 & 15, 16)),
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_round_trip() {
        for (typed, printed) in [("C5:00.0", "0000:c5:00.0"), ("10002:02:1f.7", "10002:02:1f.7")] {
            assert_eq!(typed.parse::<PciAddress>().unwrap().to_string(), printed);
        }
    }

    #[test]
    fn nonsense_selects_nothing() {
        for word in ["", "-1", "c5:00", "0:0:c5:00.0", "c5:20.0", "c5:00.8", "GPU-", "GPU-XX", "cuda:0"] {
            assert!(word.parse::<Selector>().is_err(), "{word}");
        }
    }
}
