//! Is it true? Allocates for real, and watches the counters.

use std::time::Duration;

use crate::{
    device::Device,
    facts::Platform,
    rules::{
        driver::Inputs,
        verify::{Observation, Stop, Trial},
    },
    sources::{
        linux::host,
        rocm::hip::{Buffer, Hip},
    },
    types::{Allocator, Error, ErrorKind, GIB, MIB, Progress, Result, Verification, VerifyOptions},
};

/// ROCr rounds every buffer up to this.
const GRANULE: u64 = 2 * MIB;

pub(super) fn run(
    device: &Device,
    options: VerifyOptions,
    progress: &mut (dyn FnMut(Progress) + Send),
) -> Result<Verification> {
    let failed = |cause: String| Error::new(ErrorKind::Runtime, format!("cannot verify: {cause}"));
    let shared = device.shared();
    if let Some(cause) = shared.answers.runtime.hip_failure() {
        return Err(failed(cause.to_owned()));
    }
    let started = Hip::loaded().filter(|_| shared.live.is_some() && shared.answers.runtime.hip.is_some());
    let hip = started
        .ok_or_else(|| Error::invalid("cannot verify: open this machine's device with Runtime::Start"))?;
    let ordinal = device.hip_ordinal().ok_or_else(|| failed("HIP does not list this device".to_owned()))?;
    Hip::on_own_thread(|| {
        hip.set_device(ordinal).map_err(failed)?;
        run_trial(device, hip, options, progress)
    })
    .map_err(failed)?
}

fn run_trial(
    device: &Device,
    hip: &'static Hip,
    options: VerifyOptions,
    progress: &mut dyn FnMut(Progress),
) -> Result<Verification> {
    // Under WDDM an allocation is only a promise until the GPU uses it.
    let must_touch = device.shared().answers.platform != Platform::Linux;
    let allocate = |bytes| {
        hip.allocate(bytes)
            .and_then(|buffer| if must_touch { buffer.touch().map(|()| buffer) } else { Ok(buffer) })
    };
    if must_touch {
        // The first use makes a queue, whose memory is the runtime's and not part of the trial.
        drop(allocate(GRANULE));
    }

    let mut trial = Trial::new(observe(device)?, options);
    let mut buffers = Vec::<Buffer>::new();
    let largest = trial.before.reading.largest_allocation().unwrap_or(u64::MAX);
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
        let sign = trial.record(bytes, observe(device)?);
        progress(Progress { allocated: trial.allocated, target: trial.target() });
        if let Some(stop) = sign {
            break stop;
        }
    };

    drop(buffers);
    // amdgpu's counter lags while freed VRAM is wiped.
    let mut after = observe(device)?;
    for _ in 0..100 {
        if trial.is_released(&after) {
            break;
        }
        std::thread::sleep(Duration::from_millis(50));
        after = observe(device)?;
    }
    Ok(trial.verdict(&stop, &after))
}

fn observe(device: &Device) -> Result<Observation> {
    let shared = device.shared();
    // An APU under WSL2 spends Windows' RAM, of which the guest knows nothing.
    let sees_host = shared.answers.platform != Platform::Wsl || !device.is_integrated();
    Ok(Observation {
        reading: device.poll(Allocator::Hip, Inputs::All)?.0,
        host_available: shared.host_ram().available.ok().filter(|_| sees_host),
        swap_free: host::read_line(&shared.files, host::MEMINFO, "SwapFree").ok(),
    })
}
