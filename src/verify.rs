//! Is it true? Allocates for real, and watches the counters.

use std::time::Duration;

use crate::{
    Device, Error, ErrorKind, Result,
    facts::Platform,
    rules::{
        Depth,
        verdict::{Observation, Stop, Trial},
    },
    size::{GIB, MIB},
    sources::{
        hip::{Buffer, Hip},
        host,
    },
};

/// ROCr rounds every buffer up to this.
const GRANULE: u64 = 2 * MIB;

/// How far [`Device::verify`] goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct VerifyOptions {
    /// The available host RAM that is never taken. The default is 2 GiB.
    pub host_reserve: u64,
    /// Go on to `obtainable`, which pushes other programs' buffers out. The default is no.
    pub past_free: bool,
}

impl Default for VerifyOptions {
    fn default() -> Self {
        Self { host_reserve: 2 * GIB, past_free: false }
    }
}

/// How far a verification has come, in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What it holds.
    pub allocated: u64,
    /// What it aims for.
    pub target: u64,
}

/// What allocating showed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Verification {
    /// Whether every check passed.
    pub passed: bool,
    /// `free` before the first allocation.
    pub free: u64,
    /// The most that was held.
    pub allocated: u64,
    /// Why it stopped: `done`, `host-reserve`, `refused`, `eviction` or `swapping`.
    pub stopped_by: &'static str,
    /// Each thing that was checked.
    pub checks: Vec<Check>,
}

/// One thing that a [`Verification`] checked.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Check {
    /// `files`, `free`, `obtainable`, `counters`, `residency` or `release`.
    pub name: &'static str,
    /// Whether it held.
    pub passed: bool,
    /// One sentence with the figures.
    pub detail: String,
}

impl Device {
    /// Allocates `free` with the real `hipMalloc`, checks that the counters move as predicted, and releases it
    /// all. It stops at the first sign of eviction or swapping.
    ///
    /// The device must have been opened with [`Runtime::Start`](crate::Runtime::Start). The work, and
    /// `progress`, run on a thread that is joined. A broken runtime can crash, so a tool should call this in a
    /// child process, as `amdmem verify` does.
    pub fn verify(
        &self,
        options: VerifyOptions,
        mut progress: impl FnMut(Progress) + Send,
    ) -> Result<Verification> {
        let failed = |cause: String| Error::new(ErrorKind::Runtime, format!("cannot verify: {cause}"));
        let inventory = self.inventory();
        if let Some(Err(cause)) = &inventory.answers.runtime.hip {
            return Err(failed(cause.clone()));
        }
        let started =
            Hip::loaded().filter(|_| inventory.live.is_some() && inventory.answers.runtime.hip.is_some());
        let hip = started
            .ok_or_else(|| Error::invalid("cannot verify: open this machine's device with Runtime::Start"))?;
        let ordinal = self.hip_ordinal().ok_or_else(|| failed("HIP does not list this device".to_owned()))?;
        Hip::on_own_thread(|| {
            hip.set_device(ordinal).map_err(failed)?;
            self.run_trial(hip, options, &mut progress)
        })
        .map_err(failed)?
    }

    fn run_trial(
        &self,
        hip: &'static Hip,
        options: VerifyOptions,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Verification> {
        // Under WDDM an allocation is only a promise until the GPU uses it.
        let must_touch = self.inventory().answers.platform != Platform::Linux;
        let allocate = |bytes| {
            hip.allocate(bytes)
                .and_then(|buffer| if must_touch { buffer.touch().map(|()| buffer) } else { Ok(buffer) })
        };
        if must_touch {
            // The first use makes a queue, whose memory is the runtime's and not part of the trial.
            drop(allocate(GRANULE));
        }

        let mut trial = Trial::new(self.observe()?, options);
        let mut buffers = Vec::<Buffer>::new();
        let largest = trial.before.memory.largest_allocation().unwrap_or(u64::MAX);
        let mut step = (trial.target() / 64).clamp(32 * MIB, GIB).min(largest);
        let stop = loop {
            let bytes = match trial.next_step(step, GRANULE) {
                Ok(bytes) => bytes,
                Err(stop) => break stop,
            };
            match allocate(bytes) {
                Ok(buffer) => buffers.push(buffer),
                Err(_) if bytes > GRANULE => {
                    step = bytes / 2;
                    continue;
                }
                Err(cause) => break Stop::Refused(cause),
            }
            let sign = trial.record(bytes, self.observe()?);
            progress(Progress { allocated: trial.allocated, target: trial.target() });
            if let Some(stop) = sign {
                break stop;
            }
        };

        drop(buffers);
        // amdgpu's counter lags while freed VRAM is wiped.
        let mut after = self.observe()?;
        for _ in 0..100 {
            if trial.is_released(&after) {
                break;
            }
            std::thread::sleep(Duration::from_millis(50));
            after = self.observe()?;
        }
        Ok(trial.verdict(&stop, &after))
    }

    fn observe(&self) -> Result<Observation> {
        let inventory = self.inventory();
        // An APU under WSL2 spends Windows' RAM, of which the guest knows nothing.
        let sees_host = inventory.answers.platform != Platform::Wsl || !self.is_integrated();
        Ok(Observation {
            memory: self.poll(Depth::Everything)?,
            host_available: inventory.host_memory().available.ok().filter(|_| sees_host),
            swap_free: host::read_swap_free(&inventory.files).ok(),
        })
    }
}
