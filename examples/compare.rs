//! Raw figures beside corrected ones, and why they differ: `cargo run --example compare`.

mod support;

use amdmem::{Comparison, Device};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for (title, machine) in support::machines()? {
        println!("\n== {title} ==");
        for device in machine.devices() {
            match device.compare() {
                Ok(comparison) => show(&device, &comparison),
                Err(error) => println!("{}: {error}", device.name().escape_debug()),
            }
        }
    }
    Ok(())
}

fn show(device: &Device, Comparison { memory, raw, .. }: &Comparison) {
    let mib = |bytes: Option<u64>| bytes.map_or("-".to_owned(), |bytes| (bytes >> 20).to_string());
    let row = |label: &str, total, free| println!("  {label:<28}{:>10}{:>10}", mib(total), mib(free));

    println!("{:<30}{:>10}{:>10}", device.name().escape_debug().to_string(), "total MiB", "free MiB");
    for figures in raw {
        row(figures.label(), figures.total, figures.free);
    }
    row("amdmem", Some(memory.total()), Some(memory.free()));
    row("amdmem: usable, obtainable", Some(memory.usable()), Some(memory.obtainable()));
    if let Some(largest) = memory.largest_allocation() {
        println!("  largest single allocation: {} MiB", largest >> 20);
    }
    for finding in memory.findings() {
        print_wrapped(&format!("{}: {finding}", finding.severity().as_str()));
    }
}

fn print_wrapped(text: &str) {
    let mut line = String::from(" ");
    for word in text.split(' ') {
        if line.len() + word.len() >= 90 {
            println!("{}", std::mem::replace(&mut line, "   ".to_owned()));
        }
        line.extend([" ", word]);
    }
    println!("{line}");
}
