//! `amdmem fit`.

use amdmem::{Allocator, Fit, Plan, PoolFit, Size};
use serde_json::json;

use super::hints;
use crate::{
    arguments::{FitArguments, Global},
    outcome::{Outcome, Status},
    output::{merge, print_json},
    page::{BAD, Cell, GOOD, Page, allocator_in_words, cell, size, size_if_any},
    request::{self, Target},
    source::Source,
};

pub fn run(global: &Global, arguments: &FitArguments) -> Outcome {
    let requests = request::parse(&arguments.requests)?;
    let buffers =
        arguments.largest.iter().map(|word| request::largest_buffer(word)).collect::<Outcome<Vec<_>>>()?;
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
    let mut fit = source.machine.fit(&plan)?;
    if let Some(live) = &source.live {
        add_claims(&mut fit, live.fit(&plan)?);
    }
    let hints = hints::for_plan(&source, &requests, allocator, &fit)?;
    if global.json {
        print_json(merge(json!({ "allocator": allocator.as_str(), "hints": hints }), json!(fit)))?;
    } else {
        show(&fit, &hints, allocator, if fit.fits { "Yes, it fits" } else { "No, it does not fit" })?;
    }
    Ok(Status::answer(fit.fits))
}

/// A child's snapshot has HIP's figures but no claims, so each claimed pool comes from the machine itself.
fn add_claims(fit: &mut Fit, live: Fit) {
    for claimed in live.pools.into_iter().filter(|pool| pool.claimed > 0) {
        match fit.pools.iter_mut().find(|pool| pool.name == claimed.name) {
            Some(pool) if pool.shortfall > claimed.shortfall => {}
            Some(pool) => *pool = claimed,
            None => fit.pools.push(claimed),
        }
    }
    fit.fits = fit.pools.iter().all(|pool| pool.shortfall == 0);
}

pub fn plan(
    source: &Source,
    requests: &[(Target, u64)],
    allocator: Allocator,
    margin: Size,
) -> Outcome<Plan> {
    let mut plan = Plan::new().margin(margin.0);
    for (target, bytes) in requests {
        plan = match target {
            Target::Host => plan.host(*bytes),
            Target::Pinned => plan.pinned(*bytes),
            Target::Device(device) => plan.device_for(source.resolve(device)?, allocator, *bytes),
        };
    }
    Ok(plan)
}

pub fn show(fit: &Fit, hints: &[String], allocator: Allocator, verdict: &str) -> Outcome<bool> {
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
