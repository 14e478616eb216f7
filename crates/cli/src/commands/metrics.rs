//! `amdmem metrics`: Prometheus text, for a node exporter's textfile collector.

use std::path::Path;

use amdmem::{Device, Machine};

use crate::{
    arguments::Global,
    outcome::{Failure, Outcome, Status},
    output::print,
    source::Source,
    survey::Survey,
};

pub fn run(global: &Global, output: Option<&Path>) -> Outcome {
    if global.json {
        return super::list::run(global);
    }
    let write = |text: &str| match output {
        Some(path) if path != Path::new("-") => amdmem::__save(path, text.as_bytes())
            .map_err(|error| Failure::bad_input(format!("cannot write {}: {error}", path.display()))),
        _ => print(text).map(drop),
    };
    match Source::open(global) {
        Ok(source) => {
            write(&source.machine.__metrics_as_copy_of(source.live_machine()))?;
            let devices = source.machine.devices();
            if devices.iter().any(|device| device.memory().is_ok()) {
                return Ok(Status::Success);
            }
            Ok(Survey::of(&devices, Device::memory).status())
        }
        // Otherwise a GPU that has vanished would leave its last healthy scrape behind.
        Err(failure) if failure.status == Status::NoGpu => {
            write(&Machine::metrics_without_devices()).and(Err(failure))
        }
        Err(failure) => Err(failure),
    }
}
