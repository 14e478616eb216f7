//! One module for each command.

mod compare;
mod explain;
mod fit;
mod holders;
mod list;
mod metrics;
mod run;
mod snapshot;
mod verify;
mod watch;

use amdmem::Device;
use serde_json::{Value, json};

use crate::{
    arguments::{Arguments, Choice, Command, Global},
    outcome::{Failure, Outcome, Status},
    output::{complain, print_json},
    page::{Cell, DIM, Page},
    source::Source,
};

pub fn dispatch(Arguments { command, global }: Arguments) -> Outcome {
    global.check()?;
    match command {
        None => list::run(&global),
        Some(Command::Explain(choice)) => explain::run(&global, &choice),
        Some(Command::Compare(choice)) => compare::run(&global, &choice),
        Some(Command::Fit(arguments)) => fit::fit(&global, &arguments),
        Some(Command::Wait(arguments)) => fit::wait(&global, &arguments),
        Some(Command::Holders(choice)) => holders::run(&global, &choice),
        Some(Command::Watch(arguments)) => watch::run(&global, &arguments),
        Some(Command::Verify(arguments)) => verify::run(&global, &arguments),
        Some(Command::Metrics) => metrics::run(&global),
        Some(Command::Snapshot { output }) => snapshot::run(&global, output.as_deref()),
        Some(Command::Run(arguments)) => run::run(&global, &arguments),
    }
}

/// Refuses the common options that a command has no use for.
fn refuse(command: &str, flags: &[(&str, bool)]) -> Outcome<()> {
    flags
        .iter()
        .find(|(_, given)| *given)
        .map_or(Ok(()), |(flag, _)| Err(Failure::bad_input(format!("{command} cannot be used with {flag}"))))
}

fn needs_this_machine(command: &str, global: &Global) -> Outcome<()> {
    refuse(command, &[("--from", global.from.is_some()), ("--root", global.root.is_some())])
}

/// One answer from each device. One that cannot be read does not hide the others.
struct Survey<T>(Vec<(Device, amdmem::Result<T>)>);

impl<T> Survey<T> {
    fn of(devices: &[Device], ask: impl Fn(&Device) -> amdmem::Result<T>) -> Self {
        Self(devices.iter().map(|device| (device.clone(), ask(device))).collect())
    }

    fn status(&self) -> Status {
        if self.0.iter().any(|(_, answer)| answer.is_ok()) {
            return Status::Success;
        }
        let cause = self.0.iter().find_map(|(_, answer)| answer.as_ref().err());
        complain(&format!(
            "no AMD GPU could be read: {}",
            cause.map(ToString::to_string).unwrap_or_default()
        ));
        Status::NoGpu
    }

    fn json(&self, source: &Source, keys: impl Fn(&T) -> Value) -> Value {
        let devices: Vec<_> = self
            .0
            .iter()
            .map(|(device, answer)| source.describe(device, answer.as_ref().map(&keys)))
            .collect();
        let mut object = json!({ "devices": devices });
        if let Some(cause) = &source.runtime_error {
            object["runtime_error"] = json!(cause);
        }
        object
    }

    /// A heading for each device, and then its block or its error.
    fn page(&self, source: &Source, block: impl Fn(&mut Page, &T)) -> Page {
        let mut page = new_page(source);
        for (device, answer) in &self.0 {
            page.heading(device);
            match answer {
                Ok(answer) => block(&mut page, answer),
                Err(error) => page.error(error),
            }
        }
        page
    }
}

fn new_page(source: &Source) -> Page {
    let mut page = Page::new();
    if let Some(note) = &source.note {
        page.paragraph(Cell("Snapshot: ".into(), DIM), note);
        page.gap();
    }
    page
}

/// The shape of most commands: ask the chosen devices, and print JSON or a block for each.
fn report<T>(
    global: &Global,
    source: &Source,
    choice: &Choice,
    ask: impl Fn(&Device) -> amdmem::Result<T>,
    keys: impl Fn(&T) -> Value,
    block: impl Fn(&mut Page, &T),
) -> Outcome {
    let survey = Survey::of(&source.devices(choice)?, ask);
    if global.json { print_json(survey.json(source, keys)) } else { survey.page(source, block).print() }?;
    Ok(survey.status())
}
