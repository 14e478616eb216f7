//! Polls a device through its driver, whichever that is.

use super::{amdgpu_poller, shared::Shared, wddm_poller};
use crate::{
    discovery::DriverDevice,
    facts::runtime::HsaAgent,
    rules::{
        driver::{DriverReading, Inputs},
        hip::context::Context,
        reading::{DriverFacts, Reading},
    },
    types::{Allocator, Error, Result},
};

pub(super) struct Poller {
    /// What never changes. A reading is large, so a poll copies this once and fills the copy where it lies.
    pub unread: Reading,
    driver: Driver,
}

enum Driver {
    Amdgpu(Box<amdgpu_poller::Poller>),
    Wddm(Box<wddm_poller::Poller>),
}

impl Poller {
    pub fn new(shared: &Shared, device: DriverDevice, agent: Option<&HsaAgent>, context: &Context) -> Self {
        let (facts, driver) = match device {
            DriverDevice::Amdgpu(device) => {
                let poller = Box::new(amdgpu_poller::Poller::new(shared, *device, agent));
                (DriverFacts::Amdgpu(poller.unread()), Driver::Amdgpu(poller))
            }
            DriverDevice::Wddm(device) => {
                let poller = Box::new(wddm_poller::Poller::new(*device, context));
                (DriverFacts::Wddm(poller.unread()), Driver::Wddm(poller))
            }
        };
        Self { unread: Reading::unread(facts, context), driver }
    }

    /// `reading` is a copy of `unread`.
    pub fn fill(
        &self,
        shared: &Shared,
        allocator: Allocator,
        inputs: Inputs,
        reading: &mut Reading,
    ) -> Result<()> {
        let needs_all = allocator != Allocator::Hip || reading.context.llama_uses_managed;
        let inputs = if needs_all { Inputs::All } else { inputs };
        let hip = match (&self.driver, &mut reading.facts) {
            (Driver::Amdgpu(poller), DriverFacts::Amdgpu(facts)) => poller.poll(shared, inputs, facts)?,
            (Driver::Wddm(poller), DriverFacts::Wddm(facts)) => {
                *facts = poller.poll(shared, inputs)?;
                facts.bounds()
            }
            _ => return Err(Error::invalid("the reading is another device's")),
        };
        reading.conclude(allocator, hip);
        Ok(())
    }

    /// `pid` is in this process's `/proc`. WDDM shows only this process's use, for which `is_own` is enough.
    pub fn use_by(
        &self,
        shared: &Shared,
        pid: Option<u32>,
        is_own: bool,
        allocator: Allocator,
    ) -> Option<u64> {
        match &self.driver {
            Driver::Amdgpu(poller) => poller.use_by(shared, pid?, is_own, allocator),
            Driver::Wddm(poller) => is_own.then(|| poller.use_by(shared, pid)).flatten(),
        }
    }
}
