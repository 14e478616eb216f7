//! An engine that polls before it admits each request: `cargo run --example poll`.

mod exit;

use std::{
    error::Error,
    io::{self, Write},
    process::ExitCode,
    thread,
    time::Duration,
};

use amdmem::{Device, Size};

const REQUEST: u64 = 2 << 30;

fn main() -> ExitCode {
    exit::status(serve(&mut io::stdout()))
}

fn serve(out: &mut impl Write) -> Result<(), Box<dyn Error>> {
    // Open once. Findings allocate, so log them here and not in the loop.
    let device = Device::open(0)?;
    let memory = device.memory()?;
    for finding in memory.findings() {
        writeln!(out, "{}: {finding}", finding.severity().as_str())?;
    }
    // No figure hides a margin: the runtime's own start is the caller's to allow for.
    let margin = memory.startup_estimate().unwrap_or(0);

    for request in 1..=5 {
        let free = device.free()?;
        let verdict = if free >= REQUEST + margin { "admitted" } else { "queued" };
        writeln!(out, "request {request}: {} free, {verdict}", Size(free))?;
        thread::sleep(Duration::from_millis(200));
    }
    Ok(())
}
