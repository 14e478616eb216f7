//! Chooses a context length from `free`, beside the choice from HIP's raw figure:
//! `cargo run --example planner [WEIGHTS [BYTES_PER_TOKEN]]`.

mod support;

use amdmem::{Plan, Size};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let machines = support::machines()?;
    let mut arguments = std::env::args().skip(1);
    let mut size_or = |default: &str| arguments.next().as_deref().unwrap_or(default).parse::<Size>();
    let (weights, per_token) = (size_or("9GiB")?, size_or("160KiB")?);
    let tokens = |room: u64| room / per_token.0.max(1) / 256 * 256;

    println!("\nContext length for {weights} of weights and {per_token} of cache a token:\n");
    println!("{:<56}{:>10}{:>13}", "", "from HIP", "from amdmem");
    for (title, machine) in machines {
        let raw = machine.device(0)?.compare()?.raw;
        // An engine believes neither HIP's free nor its total beyond the other.
        let hip = raw
            .iter()
            .find(|figures| figures.source == "hip")
            .and_then(|hip| Some(hip.free?.min(hip.total?)));
        let by_hip = hip.map(|free| tokens(free.saturating_sub(weights.0 + Plan::DEFAULT_MARGIN)));
        let by_amdmem = tokens(machine.room_for(0, &Plan::new().device(0, weights.0))?);
        println!(
            "{title:<56}{:>10}{by_amdmem:>13}",
            by_hip.map_or("-".to_owned(), |tokens| tokens.to_string())
        );
    }
    Ok(())
}
