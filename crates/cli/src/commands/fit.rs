//! `amdmem fit` and `amdmem wait`.

use std::time::{Duration, Instant};

use amdmem::{Allocator, Fit, Machine, Plan, PoolFit, Selector, Size, WaitOutcome, Waited};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use super::hints;
use crate::{
    arguments::{FitArguments, Global, WaitArguments},
    outcome::{Failure, Outcome, Status},
    output::{merge, print_json},
    page::{BAD, Cell, GOOD, Page, allocator_in_words, cell, size, size_if_any},
    request::{self, Target},
    source::Source,
};

pub fn fit(global: &Global, arguments: &FitArguments) -> Outcome {
    let requests = request::parse(&arguments.requests)?;
    let buffers = arguments.largest.iter().map(|word| buffer(word)).collect::<Outcome<Vec<_>>>()?;
    let allocator = global.allocator();
    // Only HIP has to be asked for its limit on one buffer.
    let asks_hip = !buffers.is_empty() && allocator == Allocator::Hip;
    let source = if asks_hip { Source::open_asking_hip(global) } else { Source::open(global) }?;
    let mut plan = plan(&source, &requests, allocator, arguments.margin)?;
    for (device, largest) in buffers {
        match device {
            Some(device) => plan = plan.largest_buffer(source.resolve(&device)?, largest),
            None => {
                for (target, bytes) in &requests {
                    if let Target::Device(device) = target {
                        plan = plan.largest_buffer(source.resolve(device)?, largest.min(*bytes));
                    }
                }
            }
        }
    }
    let fit = source.machine.fit(&plan)?;
    let hints = hints::for_plan(&source, &requests, allocator, &fit)?;
    if global.json {
        print_json(merge(json!({ "allocator": allocator.as_str(), "hints": hints }), json!(fit)))?;
    } else {
        show(&fit, &hints, allocator, if fit.fits { "Yes, it fits" } else { "No, it does not fit" })?;
    }
    Ok(Status::answer(fit.fits))
}

pub fn wait(global: &Global, arguments: &WaitArguments) -> Outcome {
    let requests = request::parse(&arguments.requests)?;
    let source = Source::open(global)?;
    // A snapshot never changes, so waiting on one would be pointless.
    let timeout = if global.from.is_some() { Some(Duration::ZERO) } else { arguments.timeout };
    let allocator = global.allocator();
    let waited =
        wait_in_view(&source.machine, &plan(&source, &requests, allocator, arguments.margin)?, timeout)?;
    // Whoever waited wants to start at once.
    let hints = if waited.fit.fits {
        Vec::new()
    } else {
        hints::for_plan(&source, &requests, allocator, &waited.fit)?
    };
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
        show(&waited.fit, &hints, allocator, &verdict)?;
    }
    Ok(Status::answer(waited.outcome == WaitOutcome::Ready))
}

/// On a terminal, one line says what is still missing.
fn wait_in_view(machine: &Machine, plan: &Plan, timeout: Option<Duration>) -> amdmem::Result<Waited> {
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

fn buffer(word: &str) -> Outcome<(Option<Selector>, u64)> {
    let (device, size) = word.split_once('=').map_or((None, word), |(device, size)| (Some(device), size));
    let in_word = |error: amdmem::Error| Failure::bad_input(format!("in --largest {word:?}: {error}"));
    Ok((device.map(str::parse).transpose().map_err(in_word)?, size.parse::<Size>().map_err(in_word)?.0))
}

fn plan(source: &Source, requests: &[(Target, u64)], allocator: Allocator, margin: Size) -> Outcome<Plan> {
    requests.iter().try_fold(Plan::new().margin(margin.0), |plan, (target, bytes)| {
        Ok(match target {
            Target::Host => plan.host(*bytes),
            Target::Pinned => plan.pinned(*bytes),
            Target::Device(device) => plan.device_for(source.resolve(device)?, allocator, *bytes),
        })
    })
}

fn show(fit: &Fit, hints: &[String], allocator: Allocator, verdict: &str) -> Outcome<bool> {
    let mut page = Page::new();
    page.paragraph(
        Cell(verdict.to_owned(), if fit.fits { GOOD } else { BAD }),
        &format!(", with a margin of {} in each pool.", Size(fit.margin)),
    );
    page.aside(&format!("Device requests are for {}.", allocator_in_words(allocator)));
    page.gap();
    let row = |pool: &PoolFit| {
        let result = match pool.shortfall {
            0 => Cell(format!("{} left", Size(pool.room)), GOOD),
            shortfall => Cell(format!("{} short", Size(shortfall)), BAD),
        };
        vec![
            cell(&pool.name),
            size(Some(pool.requested)),
            size(Some(pool.available)),
            size_if_any(pool.claimed),
            result,
        ]
    };
    page.compact_table(
        &["POOL", ">REQUESTED", ">AVAILABLE", ">CLAIMED", ">RESULT"],
        fit.pools.iter().map(row).collect(),
    );
    if !hints.is_empty() || !fit.caveats.is_empty() {
        page.gap();
    }
    for caveat in &fit.caveats {
        page.warning(caveat);
    }
    for hint in hints {
        page.advice(hint);
    }
    page.print()
}
