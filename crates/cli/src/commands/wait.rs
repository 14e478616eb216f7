//! `amdmem wait`.

use std::time::{Duration, Instant};

use amdmem::{Fit, Machine, Plan, PoolFit, Size, WaitOutcome, Waited};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use super::fit;
use crate::{
    arguments::{Global, WaitArguments},
    outcome::{Outcome, Status},
    output::{merge, print_json},
    request,
    source::{AsksHip, Source},
};

pub fn run(global: &Global, arguments: &WaitArguments) -> Outcome {
    let requests = request::parse(&arguments.requests)?;
    let source = Source::open(global, AsksHip::No)?;
    // A snapshot never changes, so waiting on one would be pointless.
    let timeout = if global.from.is_some() { Some(Duration::ZERO) } else { arguments.timeout };
    let allocator = global.allocator();
    let plan = request::plan(requests, allocator, arguments.margin);
    let waited = wait_with_progress(&source.machine, &plan, timeout)?;
    // Whoever waited wants to start at once.
    let hints = if waited.fit.fits { Vec::new() } else { source.machine.hints(&plan, &waited.fit)? };
    let seconds = waited.elapsed.as_secs_f64();
    if global.json {
        print_json(merge(
            json!({ "outcome": waited.outcome, "elapsed_seconds": seconds, "allocator": allocator.as_str(), "hints": hints }),
            json!(waited.fit),
        ))?;
    } else {
        let verdict = match waited.outcome {
            WaitOutcome::Ready => format!("It fits, after {seconds:.1} s"),
            WaitOutcome::Impossible => "It can never fit, even on an idle machine".to_owned(),
            _ => format!("Timed out after {seconds:.1} s"),
        };
        fit::show(&waited.fit, &hints, allocator, &verdict)?;
    }
    Ok(Status::answer(waited.outcome == WaitOutcome::Ready))
}

/// On a terminal, one line says what is still missing.
fn wait_with_progress(machine: &Machine, plan: &Plan, timeout: Option<Duration>) -> amdmem::Result<Waited> {
    const REDRAW: Duration = Duration::from_millis(500);
    let line = ProgressBar::new_spinner();
    line.set_style(
        ProgressStyle::with_template("{elapsed:>3} {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_spinner()),
    );
    let mut drawn = None::<Instant>;
    let waited = machine.wait(plan, timeout, || {
        if !line.is_hidden() && drawn.is_none_or(|drawn| drawn.elapsed() >= REDRAW) {
            drawn = Some(Instant::now());
            line.set_message(machine.fit(plan).map(|fit| missing(&fit)).unwrap_or_default());
        }
        false
    });
    line.finish_and_clear();
    waited
}

fn missing(fit: &Fit) -> String {
    let describe = |pool: &PoolFit| {
        let claimed =
            if pool.claimed > 0 { format!(" ({} are claimed)", Size(pool.claimed)) } else { String::new() };
        format!("{} more of {}{claimed}", Size(pool.shortfall), pool.name)
    };
    let short: Vec<_> = fit.pools.iter().filter(|pool| pool.shortfall > 0).map(describe).collect();
    if short.is_empty() { String::new() } else { format!("Waiting for {}", short.join(", ")) }
}
