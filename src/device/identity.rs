//! Which device this is.

use super::{Device, Poller};
use crate::{
    PciAddress, identity,
    inventory::Inventory,
    rules::{self, amdgpu::topology::Gpu, chips},
    sources,
};

impl Device {
    /// The product's name, from the machine's tables where they know it.
    pub fn name(&self) -> &str {
        self.0.name.get_or_init(|| Box::new(self.look_up_name()))
    }

    /// The PCI address, unless the driver does not give it.
    pub fn pci(&self) -> Option<PciAddress> {
        self.inventory().candidates.get(self.0.index)?.pci
    }

    /// The UUID that the masks accept, such as `GPU-4c1d…`. APUs have none, and partitions share their card's.
    pub fn uuid(&self) -> Option<String> {
        self.inventory().unique_id(self.0.index).map(identity::uuid)
    }

    /// The compiler's name for the chip, such as `gfx1151`.
    pub fn gfx_target(&self) -> Option<String> {
        let target = self
            .gpu()
            .and_then(Gpu::gfx_target)
            .or_else(|| chips::apu_target_of_core(self.0.details.graphics_core?));
        target.map(chips::target_name).or_else(|| self.hsa_agent()?.target.clone())
    }

    /// HIP's number for this device, or `None` if a mask hides it or HIP cannot reach it.
    pub fn hip_ordinal(&self) -> Option<usize> {
        self.inventory().place(self.0.index).ordinal
    }

    /// Whether this is an APU.
    pub fn is_integrated(&self) -> bool {
        match (&self.0.poller, self.gpu()) {
            (Ok(Poller::Amdgpu(poller)), _) => poller.profile.integrated,
            (_, Some(gpu)) => rules::amdgpu::pool::is_apu_chip(gpu, &self.0.details) == Some(true),
            (_, None) => {
                self.inventory().answers.adapters.get(self.0.index).is_some_and(rules::wddm::is_integrated)
            }
        }
    }

    fn look_up_name(&self) -> String {
        let Inventory { files, answers, .. } = self.inventory();
        let adapter = answers.adapters.get(self.0.index);
        let device_id = self.gpu().and_then(Gpu::device_id).or_else(|| Some(adapter?.ids.ok()?.device));
        let from_runtime = self.hsa_agent().and_then(|agent| agent.product.clone());
        let from_windows =
            adapter.and_then(|adapter| adapter.name.clone().ok()).filter(|name| !name.is_empty());
        let card = self.gpu().and_then(|gpu| gpu.card.as_ref());
        let from_tables =
            sources::names::candidates(files, &answers.environment, card, device_id, from_runtime);
        from_windows.into_iter().chain(from_tables).find(|name| !chips::is_generic_name(name)).unwrap_or_else(
            || {
                let chip = self.gfx_target().or_else(|| device_id.map(|id| format!("{id:#06x}")));
                chip.map_or_else(|| "AMD GPU".to_owned(), |chip| format!("AMD GPU {chip}"))
            },
        )
    }
}

/// Serializes the device's identity, not its figures.
#[cfg(feature = "serde")]
impl serde::Serialize for Device {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeStruct;

        let mut fields = serializer.serialize_struct("Device", 6)?;
        fields.serialize_field("pci", &self.pci().map(|pci| pci.to_string()))?;
        fields.serialize_field("name", self.name())?;
        fields.serialize_field("hip_ordinal", &self.hip_ordinal())?;
        fields.serialize_field("integrated", &self.is_integrated())?;
        fields.serialize_field("gfx_target", &self.gfx_target())?;
        fields.serialize_field("uuid", &self.uuid())?;
        fields.end()
    }
}
