//! KFD's per-process books: `proc/<pid>/vram_<gpu_id>`.

use std::path::PathBuf;

use super::{
    files::{Files, with_number},
    os, parse,
};
use crate::facts::{Fact, Fault, amdgpu::Ledger};

pub(crate) const PROCESSES: &str = "/sys/class/kfd/kfd/proc";

#[derive(Debug)]
pub(crate) enum LedgerGauge {
    /// File names: this node's, then its peers'.
    Folder {
        folder: PathBuf,
        names: Vec<String>,
    },
    Fixed(Fact<Ledger>),
}

impl LedgerGauge {
    pub fn open(files: &Files, gpu_id: u32, peers: &[u32]) -> Self {
        let names: Vec<_> = [gpu_id].iter().chain(peers).map(|&id| with_number("vram_", id.into())).collect();
        match files.disk_path(PROCESSES) {
            Some(folder) => Self::Folder { folder, names },
            None => Self::Fixed(files.numbered(PROCESSES, "").and_then(|pids| {
                let mut ledger = Ledger::default();
                for pid in pids {
                    add_process(&mut ledger, &names, |name| {
                        files.number(&format!("{PROCESSES}/{pid}/{name}"))
                    })?;
                }
                Ok(ledger)
            })),
        }
    }

    pub fn read(&self) -> Fact<Ledger> {
        match self {
            Self::Fixed(ledger) => *ledger,
            Self::Folder { folder, names } => {
                let mut ledger = Ledger::default();
                os::walk(folder, |process| {
                    add_process(&mut ledger, names, |name| {
                        os::read_at::<64, _>(&process.open(name)?, 0, parse::number)
                    })
                })?;
                Ok(ledger)
            }
        }
    }
}

fn add_process(ledger: &mut Ledger, names: &[String], read: impl Fn(&str) -> Fact<u64>) -> Fact<()> {
    for (index, name) in names.iter().enumerate() {
        let sum = if index == 0 { &mut ledger.own } else { &mut ledger.peers };
        *sum = sum.saturating_add(entry(read(name))?);
    }
    Ok(())
}

/// What one `vram_<gpu_id>` file adds to the books.
pub(crate) fn entry(value: Fact<u64>) -> Fact<u64> {
    match value {
        // The process has left, or does not use this GPU.
        Err(Fault::Missing | Fault::Gone) => Ok(0),
        // On some APU kernels the count falls below zero.
        Ok(bytes) if bytes > i64::MAX as u64 => Ok(0),
        value => value,
    }
}
