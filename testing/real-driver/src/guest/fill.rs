//! Allocates until the caller is stopped, and watches what that does to everyone else.

use std::fs;

use anyhow::{Result, ensure};

use super::{
    counters::{self, Evictions, number_after},
    process::Allocator,
};
use crate::{
    judge::Figures,
    recording::Event,
    scenes::{Caller, Kind, Machine},
};

/// Page tables and other small things move the counters by less than this many bytes.
const NOISE: u64 = 4 << 20;

const PAGE: u64 = 4096;

/// The MiB that were held before an event.
pub struct Reached {
    pub first: (u64, Event),
    pub last: (u64, Event),
    pub failed_buffer: Option<u64>,
}

/// `allocators` has one process for each part of the caller's plan, or none if the GPU cannot be opened.
pub fn run(
    machine: &Machine,
    caller: &Caller,
    allocators: &mut [Allocator],
    neighbours: &[Allocator],
    promised: Figures,
) -> Result<Reached> {
    let Some((filler, earlier)) = allocators.split_last_mut() else {
        return Ok(Reached { first: (0, Event::NoGpu), last: (0, Event::NoGpu), failed_buffer: None });
    };
    let mut watch = Watch::new(machine, caller.gpu, neighbours)?;
    for (allocator, part) in earlier.iter_mut().zip(&caller.first) {
        let step = part.kind.buffer_size();
        for _ in 0..part.mib / step {
            let event = watch.take(allocator, step)?;
            ensure!(event.is_none(), "the plan's {} part does not fit: {event:?}", part.kind);
        }
    }

    let step = filler.kind.buffer_size();
    let (mut held, mut first, mut failed_buffer) = (0, None, None);
    if let Some(mib) = Some(promised.free).filter(|&mib| caller.one_buffer && mib > 0) {
        let event = watch.take(filler, mib)?;
        failed_buffer = event.map(|_| mib);
        match event {
            None => held = mib,
            Some(Event::Refusal) => {}
            Some(Event::Kill) => {
                return Ok(Reached { first: (mib, Event::Kill), last: (mib, Event::Kill), failed_buffer });
            }
            Some(event) => (held, first) = (mib, Some((mib, event))),
        }
    }
    let last_event = loop {
        // Going on may end the guest, and then only this line shows that the figures had held.
        if promised.obtainable.is_some_and(|mib| (mib..mib + step).contains(&held)) {
            let free = promised.free;
            println!(
                "obtainable was granted; free {free}, first event {first:?}, failed buffer {failed_buffer:?}"
            );
        }
        match watch.take(filler, step)? {
            Some(event @ (Event::Refusal | Event::FailedSubmission | Event::Kill)) => break event,
            Some(event) => first = first.or(Some((held, event))),
            None => {}
        }
        held += step;
    };
    if last_event == Event::Refusal && first.is_none() {
        // Smaller buffers find the exact limit.
        for size in [step / 2, step / 4] {
            if watch.take(filler, size)?.is_none() {
                held += size;
            }
        }
    }
    Ok(Reached { first: first.unwrap_or((held, last_event)), last: (held, last_event), failed_buffer })
}

/// Compares the counters with what they were before the caller allocated.
struct Watch {
    gpu: usize,
    is_card: bool,
    evictions: Evictions,
    file_mappers: Vec<u32>,
    before: Sample,
    /// The bytes of VRAM and GTT that the caller has been granted.
    on_gpu: u64,
}

#[derive(Default)]
struct Sample {
    kills: u64,
    evictions: u64,
    vram: u64,
    gtt: u64,
    shmem: u64,
    swapped: u64,
    mapped: u64,
}

impl Watch {
    fn new(machine: &Machine, gpu: usize, neighbours: &[Allocator]) -> Result<Self> {
        let file_mappers = neighbours
            .iter()
            .filter(|neighbour| matches!(neighbour.kind, Kind::MappedFile | Kind::Registered));
        let mut watch = Self {
            gpu,
            is_card: !machine.gpus[gpu].apu,
            evictions: Evictions::open(gpu)?,
            file_mappers: file_mappers.map(Allocator::id).collect(),
            before: Sample::default(),
            on_gpu: 0,
        };
        watch.before = watch.sample()?;
        Ok(watch)
    }

    /// Allocates one buffer, and gives the worst that has happened so far.
    fn take(&mut self, allocator: &mut Allocator, mib: u64) -> Result<Option<Event>> {
        let answer = allocator.take(mib)?;
        if answer.is_ok() && (allocator.kind.is_hips() || allocator.kind == Kind::Vulkan) {
            self.on_gpu += mib << 20;
        }
        let (before, now) = (&self.before, self.sample()?);
        // The driver does not count a buffer that it only unbinds from GTT, but the sum falls short.
        let displaced = now.vram + now.gtt + NOISE < before.vram + before.gtt + self.on_gpu;
        Ok(if now.kills > before.kills {
            Some(Event::Kill)
        } else if let Err(event) = answer {
            Some(event)
        } else if now.shmem > before.shmem + NOISE || now.swapped > before.swapped {
            Some(Event::Swap)
        } else if now.evictions > before.evictions || displaced {
            Some(Event::Eviction)
        } else if self.is_card && now.gtt > before.gtt + NOISE {
            Some(Event::Spill)
        } else if now.mapped + NOISE < before.mapped {
            Some(Event::Reclaim)
        } else {
            None
        })
    }

    fn sample(&self) -> Result<Sample> {
        let vmstat = fs::read_to_string("/proc/vmstat")?;
        let mapped: Result<u64> = self.file_mappers.iter().map(|&id| counters::mapped_pages(id)).sum();
        Ok(Sample {
            kills: number_after("\noom_kill ", &vmstat)?,
            evictions: self.evictions.read()?,
            vram: counters::used(self.gpu, "vram")?,
            gtt: counters::used(self.gpu, "gtt")?,
            shmem: number_after("\nnr_shmem ", &vmstat)? * PAGE,
            swapped: number_after("\npswpout ", &vmstat)? * PAGE,
            mapped: mapped? * PAGE,
        })
    }
}
