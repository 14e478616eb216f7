//! What a person could do to get more memory, or right figures. This file gathers what that needs beyond a poll.

pub(crate) mod boot;
mod carveouts;
mod choose;
mod hints;
mod not_in_effect;
mod observations;
mod programs;
pub(crate) mod remedy;
mod situation;
mod steps;

use std::ops::Deref;

use self::{
    boot::{read::read_boot, state::Boot},
    carveouts::{CarveoutMenu, read_carveout_menu},
    choose::advise,
    remedy::Remedy,
    situation::Situation,
};
use crate::{
    allocator::Allocator,
    claim::{claimed::Claimed, reading::Claims},
    error::Result,
    finding::Finding,
    limit::route::Inputs,
    machine::{device::Device, handle::Machine, memory::DeviceMemory},
    platform::Platform,
    report::{
        compare::{RawFigures, raw_figures},
        holders::{all_processes, walk::Processes},
    },
    rocm::masks,
    selector::Selector,
};

/// A reading, and what a person could do about it.
///
/// ```
/// let machine = amdmem::Snapshot::load("examples/snapshots/rx9060xt.json")?.replay()?;
/// // This card's HIP reports half of its memory.
/// let advice = machine.advice_for(0, amdmem::Allocator::Hip, None)?;
/// assert!(advice.remedies[0].summary.contains("amdmem run"));
/// # Ok::<(), amdmem::Error>(())
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Advice {
    /// The corrected figures.
    pub memory: DeviceMemory,
    /// Each source's own figures, from the same moment.
    pub raw: Vec<RawFigures>,
    /// The reading's findings, and those that need the boot settings, the processes or the other devices.
    pub findings: Vec<Finding>,
    /// The recommended one comes first. A healthy device has none.
    pub remedies: Vec<Remedy>,
    /// The claims on the device, which the figures do not count, or why they cannot be read.
    pub claims: Result<Vec<Claimed>>,
}

/// Who asks, and for what.
#[derive(Clone, Copy)]
struct Question {
    allocator: Allocator,
    names_the_device: bool,
    model: Option<u64>,
    /// HIP's number for the first discrete card.
    card_ordinal: Option<usize>,
}

impl Machine {
    /// Advice for each of [`devices`](Self::devices). An integrated GPU beside a card gets none on its size. It reads
    /// the boot settings and may walk `/proc`, so it is not for polling. It changes nothing.
    ///
    /// # Errors
    /// Each device has its own result, with the errors of [`Device::memory`].
    pub fn advice(&self, allocator: Allocator) -> Vec<Result<Advice>> {
        let (boot, processes) = (self.boot(), all_processes(self.shared()));
        let question =
            Question { allocator, names_the_device: false, model: None, card_ordinal: self.card_ordinal() };
        let claims = Claims::read(self.shared());
        self.all().iter().map(|device| self.advise(device, question, &boot, &processes, &claims)).collect()
    }

    /// Advice for one device. Given the size of a `model`, it proposes only settings that would make that fit, and
    /// recommends the one that is the least trouble.
    ///
    /// # Errors
    /// Those of [`device`](Self::device) and [`Device::memory`].
    pub fn advice_for(
        &self,
        device: impl Into<Selector>,
        allocator: Allocator,
        model: Option<u64>,
    ) -> Result<Advice> {
        self.advice_on(self.select(&device.into())?.1, allocator, model)
    }

    fn advice_on(&self, device: &Device, allocator: Allocator, model: Option<u64>) -> Result<Advice> {
        let question =
            Question { allocator, names_the_device: true, model, card_ordinal: self.card_ordinal() };
        self.advise(
            device,
            question,
            &self.boot(),
            &all_processes(self.shared()),
            &Claims::read(self.shared()),
        )
    }

    fn card_ordinal(&self) -> Option<usize> {
        self.all().iter().filter(|device| !device.is_integrated()).filter_map(Device::hip_ordinal).min()
    }

    fn boot(&self) -> Boot {
        let shared = self.shared();
        if shared.answers.platform == Platform::Linux { read_boot(&shared.host.files) } else { Boot::none() }
    }

    fn advise(
        &self,
        device: &Device,
        question: Question,
        boot: &Boot,
        processes: &dyn Deref<Target = Processes>,
        claims: &Result<Claims<'_>>,
    ) -> Result<Advice> {
        let shared = self.shared();
        let memory = device.poll(question.allocator, Inputs::All)?;
        let carveouts = match &device.identity().sysfs_folder {
            Some(card) if device.is_integrated() => read_carveout_menu(&shared.host.files, card),
            _ => CarveoutMenu::default(),
        };
        let (findings, remedies) = advise(&Situation {
            memory: &memory,
            boot,
            carveouts: &carveouts,
            processes,
            hip_ordinal: device.hip_ordinal(),
            render_access: device.render_access(),
            gfx_target: device.gfx_target(),
            card_ordinal: question.card_ordinal,
            has_mask: [masks::HIP, masks::CUDA]
                .iter()
                .any(|&name| shared.answers.environment.contains_key(name)),
            is_asked_about: question.names_the_device,
            model: question.model,
        });
        let claims = claims.as_ref().map(|claims| claims.on_device(device)).map_err(Clone::clone);
        Ok(Advice { memory, raw: raw_figures(&memory), findings, remedies, claims })
    }
}
