//! `amdmem metrics`: Prometheus text, for a node exporter's textfile collector.

use amdmem::Device;

use crate::{arguments::Global, outcome::Outcome, output::print, source::Source, survey::Survey};

pub fn run(global: &Global) -> Outcome {
    if global.json {
        return super::list::run(global);
    }
    let machine = Source::open(global, false)?.machine;
    print(&machine.metrics())?;
    Ok(Survey::of(&machine.devices(), Device::memory).status())
}
