//! Records a machine's raw inputs, and replays them through the same parsers and rules.

mod decode;
mod scrub;
mod serials;
mod store;

use std::{fs::File, io::Read, path::Path};

use serde::{Deserialize, Serialize};

use crate::{
    Error, ErrorKind, Machine, Options, Result, Runtime,
    inventory::{Answers, Asking, Inventory, OS_RELEASE},
    rules::Depth,
    sources::{
        files::{Files, Recorded},
        host,
        ledger::PROCESSES,
    },
};

const FORMAT: u64 = 1;

/// A machine's raw inputs at one moment: file contents and foreign answers, never results. So a later
/// release may correct an old snapshot better, and every later release opens it.
///
/// It holds no host name, user name, process name or unrelated environment variable, and serial numbers
/// are replaced by pseudonyms.
///
/// ```
/// let snapshot = amdmem::Snapshot::parse(include_bytes!("../../examples/snapshots/rx7900xtx-windows.json"))?;
/// assert_eq!(snapshot.replay()?.device(0)?.memory()?.free(), 21191 << 20);
/// # Ok::<(), amdmem::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Snapshot(Document);

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Document {
    amdmem_snapshot: u64,
    recorded_by: String,
    note: Option<String>,
    answers: Answers,
    files: Recorded,
}

impl Snapshot {
    /// The most bytes that a snapshot may have: 16 MiB. JSON in it may nest 128 deep.
    pub const MAX_SIZE: usize = 16 << 20;

    /// Records the machine as `options` would read it. A machine with no AMD GPU can be recorded too.
    pub fn record(options: &Options) -> Result<Self> {
        // A runtime's start takes memory, so it comes before any file is recorded.
        if options.runtime >= Runtime::AskHip {
            let _ = options.open();
        }
        let mut inventory =
            Inventory::discover(Files::recording(options.root.clone()), options, Asking::OwnThread)?;
        // From here on, devices poll the answers just given, as a replay will.
        inventory.live = None;
        if inventory.candidates.is_empty() {
            inventory.no_gpu();
        }
        let machine = Machine { inventory: inventory.into() };
        let inventory = &machine.inventory;
        // Reading is recording: ask everything that a replay may ask, and some that a bug report needs.
        let read_all = || {
            for device in machine.devices() {
                let _ = (device.poll(Depth::Everything), device.name(), device.uuid());
            }
            let _ = (
                inventory.host_memory(),
                host::read_numa_nodes(&inventory.files),
                inventory.files.numbered(PROCESSES, ""),
            );
            for path in [OS_RELEASE, "/sys/module/amdgpu/version", "/sys/module/amdgpu/parameters/gttsize"] {
                let _ = inventory.files.text(path);
            }
        };
        inventory
            .files
            .unless_exhausted(read_all)
            .map_err(|fault| Error::unreadable("the machine's files", fault))?;

        let (mut answers, mut files) = (inventory.answers.clone(), inventory.files.recorded());
        let device_ids: Vec<_> = inventory
            .gpus
            .iter()
            .filter_map(|gpu| gpu.device_id())
            .chain(inventory.candidates.iter().filter_map(|c| c.device_id))
            .collect();
        scrub::scrub(&mut answers, &mut files, &device_ids);
        let recorded_by = concat!("amdmem ", env!("CARGO_PKG_VERSION")).to_owned();
        Ok(Self(Document { amdmem_snapshot: FORMAT, recorded_by, note: None, answers, files }))
    }

    /// Reads a snapshot as people save and paste it: UTF-8 or UTF-16, with any line ends, bare or inside a
    /// Markdown report.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        decode::document(bytes)
            .map(Self)
            .map_err(|cause| Error::invalid(format!("not a usable snapshot: {cause}")))
    }

    /// Like [`parse`](Self::parse), from a stream. It reads no more than [`MAX_SIZE`](Self::MAX_SIZE).
    pub fn read(reader: impl Read) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = reader.take(Self::MAX_SIZE as u64 + 1).read_to_end(&mut bytes);
        read.map_err(|error| Error::invalid(format!("cannot read the snapshot: {error}")))?;
        Self::parse(&bytes)
    }

    /// Like [`parse`](Self::parse), from a file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let named =
            |cause: &dyn std::fmt::Display| Error::invalid(format!("{}: {cause}", path.as_ref().display()));
        Self::read(File::open(&path).map_err(|error| named(&error))?).map_err(|error| named(&error))
    }

    /// The snapshot as JSON text, in ASCII so that no editor or shell can damage it.
    pub fn to_json(&self) -> String {
        let json = serde_json::to_string_pretty(&self.0).unwrap_or_default();
        let mut text = String::with_capacity(json.len() + 1);
        for c in json.chars().chain(['\n']) {
            match c {
                '\n' | ' '..='~' => text.push(c),
                _ => c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| text += &format!("\\u{unit:04x}")),
            }
        }
        text
    }

    /// Writes the snapshot to a file atomically: on any failure, what was there stays.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        store::replace(path, self.to_json().as_bytes())
            .map_err(|error| Error::new(ErrorKind::Io, format!("cannot write {}: {error}", path.display())))
    }

    /// The recorded machine. Its polls always give the recorded moment.
    pub fn replay(&self) -> Result<Machine> {
        Machine::new(Inventory::replay(Files::replaying(self.0.files.clone()), self.0.answers.clone()))
    }

    /// A remark that was written into the snapshot, such as where it came from.
    pub fn note(&self) -> Option<&str> {
        self.0.note.as_deref()
    }
}
