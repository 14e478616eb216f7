//! `amdmem fit`.

use amdmem::{Allocator, Fit, PoolFit, Size};
use serde_json::json;

use crate::{
    arguments::{FitArguments, Global},
    outcome::{Outcome, Status},
    output::{merge, print_json},
    page::{BAD, Cell, GOOD, Page, allocator_in_words, cell, size, size_if_any},
    request,
    source::{AsksHip, Source},
};

pub fn run(global: &Global, arguments: &FitArguments) -> Outcome {
    let requests = request::parse(&arguments.requests)?;
    let buffers =
        arguments.largest.iter().map(|word| request::largest_buffer(word)).collect::<Outcome<Vec<_>>>()?;
    let allocator = global.allocator();
    // Only HIP has to be asked for its limit on one buffer.
    let asks_hip = !buffers.is_empty() && allocator == Allocator::Hip;
    let source = Source::open(global, if asks_hip { AsksHip::Yes } else { AsksHip::No })?;
    let mut plan = request::plan(requests, allocator, arguments.margin);
    for (device, bytes) in buffers {
        plan = match device {
            Some(device) => plan.largest_buffer(device, bytes),
            None => plan.largest_buffer_on_each(bytes),
        };
    }
    let fit = source.machine.fit(&plan)?;
    let hints = source.machine.hints(&plan, &fit)?;
    if global.json {
        print_json(merge(json!({ "allocator": allocator.as_str(), "hints": hints }), json!(fit)))?;
    } else {
        show(&fit, &hints, allocator, if fit.fits { "Yes, it fits" } else { "No, it does not fit" })?;
    }
    Ok(Status::answer(fit.fits))
}

pub fn show(fit: &Fit, hints: &[String], allocator: Allocator, verdict: &str) -> Outcome<bool> {
    let mut page = Page::new();
    page.paragraph(
        Cell(verdict.to_owned(), if fit.fits { GOOD } else { BAD }),
        &format!(", with a margin of {} in each pool.", Size(fit.margin)),
    );
    if fit.pools.iter().any(|pool| pool.kind == PoolFit::DEVICE) {
        page.aside(&format!("Device requests are for {}.", allocator_in_words(allocator)));
    }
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
