//! `amdmem compare`: raw figures beside corrected ones.

use amdmem::{Comparison, Device};
use serde_json::{Value, json};

use crate::{
    arguments::{Choice, Global},
    outcome::Outcome,
    output::merge,
    page::{BOLD, Cell, GOOD, Page, cell, size},
    source::Source,
    survey::report,
};

pub fn run(global: &Global, choice: &Choice) -> Outcome {
    report(global, &Source::open(global, true)?, choice, Device::compare, keys, |page, comparison| {
        table(page, comparison);
        findings(page, comparison);
    })
}

pub fn keys(comparison: &Comparison) -> Value {
    let mut raw = json!({ "hip": null });
    for figures in &comparison.raw {
        raw[figures.source] = json!({ "total": figures.total, "free": figures.free });
    }
    merge(json!(comparison.memory), json!({ "raw": raw }))
}

pub fn raw_rows(comparison: &Comparison) -> Vec<Vec<Cell>> {
    comparison
        .raw
        .iter()
        .map(|figures| vec![cell(figures.label()), size(figures.total), size(figures.free)])
        .collect()
}

fn table(page: &mut Page, comparison: &Comparison) {
    let memory = &comparison.memory;
    let mut rows = raw_rows(comparison);
    rows.push(vec![
        Cell("amdmem".into(), BOLD),
        Cell(size(Some(memory.total())).0, BOLD),
        Cell(size(Some(memory.free())).0, GOOD),
    ]);
    page.table(&["SOURCE", ">TOTAL", ">FREE"], rows);
    page.paragraph(cell(""), &other_figures(comparison));
}

pub fn other_figures(Comparison { memory, .. }: &Comparison) -> String {
    let largest = memory
        .largest_allocation()
        .map(|largest| format!(", largest single allocation {}", amdmem::Size(largest)));
    format!(
        "Usable {}, obtainable {}{}; free is limited by {}.",
        amdmem::Size(memory.usable()),
        amdmem::Size(memory.obtainable()),
        largest.unwrap_or_default(),
        memory.limited_by()
    )
}

pub fn findings(page: &mut Page, comparison: &Comparison) {
    page.gap();
    let findings = comparison.memory.findings();
    findings.iter().for_each(|finding| page.finding(finding));
    if findings.is_empty() {
        page.paragraph(cell(""), "Nothing needed correcting.");
    }
}
