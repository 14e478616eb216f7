//! Chooses a context length from `free`, beside the choice from HIP's raw figure:
//! `cargo run --example planner [WEIGHTS [BYTES_PER_TOKEN]]`.

mod exit;
mod support;

use std::{
    env,
    error::Error,
    io::{self, Write},
    process::ExitCode,
};

use amdmem::{Device, Plan, RawFigures, Size};

fn main() -> ExitCode {
    exit::status(plan(&mut io::stdout()))
}

fn plan(out: &mut impl Write) -> Result<(), Box<dyn Error>> {
    let machines = support::machines(out)?;
    let mut arguments = env::args().skip(1);
    let mut size_or = |default: &str| arguments.next().as_deref().unwrap_or(default).parse::<Size>();
    let (weights, per_token) = (size_or("9GiB")?, size_or("160KiB")?);
    let tokens = |room: u64| room / per_token.0.max(1) / 256 * 256;

    writeln!(out, "\nContext length for {weights} of weights and {per_token} of cache a token:\n")?;
    writeln!(out, "{:<56}{:>10}{:>13}", "", "from HIP", "from amdmem")?;
    for (title, machine) in machines {
        let by_hip = match free_by_hip(&machine.device(0)?)? {
            Some(free) => {
                tokens(free.saturating_sub(weights.0).saturating_sub(Plan::DEFAULT_MARGIN)).to_string()
            }
            None => "-".to_owned(),
        };
        let by_amdmem = tokens(machine.room_for(0, &Plan::new().device(0, weights.0))?);
        writeln!(out, "{title:<56}{by_hip:>10}{by_amdmem:>13}")?;
    }
    Ok(())
}

/// Where HIP's free is above its total, an engine takes the total.
fn free_by_hip(device: &Device) -> amdmem::Result<Option<u64>> {
    let hip = device.compare()?.raw.into_iter().find(|figures| figures.source == RawFigures::HIP);
    Ok(hip.and_then(|hip| Some(hip.free?.min(hip.total?))))
}
