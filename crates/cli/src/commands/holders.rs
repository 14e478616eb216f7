//! `amdmem holders`.

use amdmem::{Device, Holder, Holders};
use serde_json::json;

use crate::{
    arguments::{Choice, Global},
    outcome::Outcome,
    page::{Cell, DIM, Page, cell, size},
    source::Source,
    survey::report,
};

pub fn run(global: &Global, choice: &Choice) -> Outcome {
    super::refuse("holders", &[("--start-runtime", global.start_runtime)])?;
    report(global, &Source::open(global, false)?, choice, Device::holders, |holders| json!(holders), block)
}

fn block(page: &mut Page, holders: &Holders) {
    let row = |holder: &Holder| {
        vec![
            cell(holder.pid),
            cell(holder.name.as_deref().unwrap_or("?")),
            cell(if holder.compute { "compute" } else { "graphics" }),
            size(Some(holder.bytes)),
            if holder.shared > 0 { size(Some(holder.shared)) } else { cell("") },
        ]
    };
    let mut rows: Vec<_> = holders.processes.iter().map(row).collect();
    rows.push(vec![
        cell(""),
        Cell("(driver, shared, unseen)".into(), DIM),
        cell(""),
        size(holders.unattributed),
        cell(""),
    ]);
    page.table(&[">PID", "NAME", "KIND", ">HOLDS", ">SHARES"], rows);
    for spot in &holders.blind_spots {
        page.paragraph(Cell("note:    ".into(), DIM), spot);
    }
}
