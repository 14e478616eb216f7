//! Where the figures come from: this machine, a copied tree, a snapshot, or a child that starts HIP.

use std::{io, path::Path};

use amdmem::{Device, Machine, Options, Selector, Snapshot};
use serde_json::{Value, json};

use crate::{
    arguments::{Choice, Global},
    child::{self, Message},
    outcome::Outcome,
    output::print_error,
};

pub struct Source {
    pub machine: Machine,
    /// Set when `machine` replays a child's snapshot. A snapshot has no claims and no names of processes, and its
    /// UUIDs are pseudonyms, so those come from here.
    pub live: Option<Machine>,
    /// Why the child that was to start HIP gave nothing.
    pub runtime_error: Option<String>,
    pub note: Option<String>,
}

impl Global {
    pub fn options(&self) -> Options {
        match &self.root {
            Some(root) => Options::new().root(root),
            None => Options::new(),
        }
    }

    pub fn saved_snapshot(&self) -> Outcome<Option<Snapshot>> {
        let load = |path: &Path| {
            if path == Path::new("-") { Snapshot::read(io::stdin()) } else { Snapshot::load(path) }
        };
        Ok(self.from.as_deref().map(load).transpose()?)
    }

    /// A broken runtime can crash or hang, so a child starts it and sends back a snapshot.
    pub fn snapshot_with_runtime(&self) -> Result<Snapshot, String> {
        let mut answer = None;
        let ending = child::run(&["snapshot".into()], self.runtime_timeout, |message| match message {
            Message::Snapshot(json) => {
                answer = Some(Snapshot::parse(json.as_bytes()).map_err(|error| error.to_string()))
            }
            Message::Failed(cause) => answer = Some(Err(cause)),
            Message::Progress { .. } | Message::Verified(_) => {}
        });
        // An answer counts even if the runtime then crashed on its way out.
        answer.unwrap_or_else(|| Err(child::why_no_answer(ending)))
    }
}

impl Source {
    /// HIP is asked only with `--start-runtime`.
    pub fn open(global: &Global) -> Outcome<Self> {
        let plain = |machine| Self { machine, live: None, runtime_error: None, note: None };
        if let Some(snapshot) = global.saved_snapshot()? {
            return Ok(Self { note: snapshot.note().map(str::to_owned), ..plain(snapshot.replay()?) });
        }
        let source = plain(global.options().open()?);
        if global.start_runtime { source.with_runtime(global) } else { Ok(source) }
    }

    /// HIP is asked if this is the machine itself, unless `--no-runtime` forbids it.
    pub fn open_asking_hip(global: &Global) -> Outcome<Self> {
        let source = Self::open(global)?;
        let is_this_machine = global.from.is_none() && global.root.is_none();
        if is_this_machine && !global.start_runtime && !global.no_runtime {
            source.with_runtime(global)
        } else {
            Ok(source)
        }
    }

    /// The same machine as a child sees it that has started HIP.
    pub fn with_runtime(self, global: &Global) -> Outcome<Self> {
        Ok(match global.snapshot_with_runtime() {
            Ok(snapshot) => Self { machine: snapshot.replay()?, live: Some(self.machine), ..self },
            Err(cause) => {
                print_error(&format!("warning: HIP's figures are missing, since {cause}"));
                Self { runtime_error: Some(cause), ..self }
            }
        })
    }

    /// The machine itself, where `machine` replays a child's snapshot of it.
    pub fn live_machine(&self) -> &Machine {
        self.live.as_ref().unwrap_or(&self.machine)
    }

    /// Turns a real UUID into a PCI address, where `machine` knows only pseudonyms.
    pub fn resolve(&self, selector: &Selector) -> Outcome<Selector> {
        Ok(match (&self.live, selector) {
            (Some(machine), Selector::Uuid(_)) => {
                machine.device(selector.clone())?.pci().map_or_else(|| selector.clone(), Selector::Pci)
            }
            _ => selector.clone(),
        })
    }

    pub fn devices(&self, choice: &Choice) -> Outcome<Vec<Device>> {
        Ok(match &choice.device {
            Some(selector) => vec![self.machine.device(self.resolve(selector)?)?],
            None => self.machine.devices(),
        })
    }

    /// A device's identity as JSON, followed by the keys of `rest` or by `error`.
    pub fn describe(&self, device: &Device, rest: Result<Value, &amdmem::Error>) -> Value {
        let mut object = json!(device);
        if let Some((machine, pci)) = self.live.as_ref().zip(device.pci()) {
            object["uuid"] = json!(machine.device(pci).ok().and_then(|device| device.uuid()));
        }
        crate::output::merge(object, rest.unwrap_or_else(|error| json!({ "error": error.to_string() })))
    }
}
