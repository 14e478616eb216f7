//! Raw figures beside corrected ones, and why they differ: `cargo run --example compare`.

mod exit;
mod support;

use std::{
    error::Error,
    io::{self, Write},
    process::ExitCode,
};

use amdmem::{Comparison, Device};

fn main() -> ExitCode {
    exit::status(compare(&mut io::stdout()))
}

fn compare(out: &mut impl Write) -> Result<(), Box<dyn Error>> {
    for (title, machine) in support::machines(out)? {
        writeln!(out, "\n== {title} ==")?;
        for device in machine.devices() {
            match device.compare() {
                Ok(comparison) => show(out, &device, &comparison)?,
                Err(error) => writeln!(out, "{}: {error}", device.name().escape_debug())?,
            }
        }
    }
    Ok(())
}

fn show(
    out: &mut impl Write,
    device: &Device,
    Comparison { memory, raw, .. }: &Comparison,
) -> io::Result<()> {
    writeln!(out, "{:<30}{:>10}{:>10}", device.name().escape_debug().to_string(), "total MiB", "free MiB")?;
    let mib = |bytes: Option<u64>| bytes.map_or("-".to_owned(), |bytes| (bytes >> 20).to_string());
    let mut row =
        |label: &str, total, free| writeln!(out, "  {label:<28}{:>10}{:>10}", mib(total), mib(free));
    for figures in raw {
        row(figures.label(), figures.total, figures.free)?;
    }
    row("amdmem", Some(memory.total()), Some(memory.free()))?;
    row("amdmem: usable, obtainable", Some(memory.usable()), Some(memory.obtainable()))?;
    if let Some(largest) = memory.largest_allocation() {
        writeln!(out, "  largest single allocation: {} MiB", largest >> 20)?;
    }
    for finding in memory.findings() {
        write_wrapped(out, &format!("{}: {finding}", finding.severity().as_str()))?;
    }
    Ok(())
}

fn write_wrapped(out: &mut impl Write, text: &str) -> io::Result<()> {
    let mut line = String::from(" ");
    for word in text.split(' ') {
        if line.len() + word.len() >= 90 {
            writeln!(out, "{line}")?;
            line = String::from("   ");
        }
        line.extend([" ", word]);
    }
    writeln!(out, "{line}")
}
