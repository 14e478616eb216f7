//! Finds a snapshot in whatever form it was saved or pasted.

use std::borrow::Cow;

use serde::{Deserialize, de::DeserializeOwned};

use super::{Document, FORMAT, Snapshot};
use crate::sources::{amdgpu, host, kfd, ledger};

const MARKER: &str = "\"amdmem_snapshot\"";
const MAX_DEPTH: usize = 128;
const MAX_DEVICES: usize = 256;
const MAX_VARIABLE: usize = 128 << 10;

pub(super) fn document(bytes: &[u8]) -> Result<Document, String> {
    if bytes.len() > Snapshot::MAX_SIZE {
        return Err(format!("it is larger than {} MiB", Snapshot::MAX_SIZE >> 20));
    }
    let text = text(bytes);
    let json = object(&text)?;

    #[derive(Deserialize)]
    struct Header {
        amdmem_snapshot: u64,
    }
    let document: Document = match parse::<Header>(json)?.amdmem_snapshot {
        FORMAT => parse(json)?,
        0 => return Err("there is no format 0".to_owned()),
        newer => {
            return Err(format!(
                "it has format {newer}, and this release reads up to {FORMAT}; upgrade amdmem"
            ));
        }
    };
    check_extent(&document).map(|()| document)
}

/// A small file could otherwise describe a machine that takes hours to replay.
fn check_extent(Document { answers, files, .. }: &Document) -> Result<(), String> {
    let listed = |folder: &str, prefix: &str| match files.get(&format!("{folder}/")) {
        Some(Ok(names)) => {
            names.lines().filter(|name| name.starts_with(prefix) && !name.contains('-')).count()
        }
        _ => 0,
    };
    let (runtime, nodes) = (&answers.runtime, listed(kfd::NODES, ""));
    let by_runtime =
        runtime.agents().map_or(0, <[_]>::len).max(runtime.hip().map_or(0, |hip| hip.devices.len()));
    let devices =
        [nodes, listed(amdgpu::DRM, "card"), listed(host::NUMA, "node"), answers.adapters.len(), by_runtime];
    if devices.into_iter().any(|count| count > MAX_DEVICES) {
        return Err(format!("it has more than {MAX_DEVICES} devices"));
    }
    if nodes * nodes * listed(ledger::PROCESSES, "") > 1 << 24 {
        return Err("it has too many processes for its number of devices".to_owned());
    }
    if answers.environment.values().any(|value| value.len() > MAX_VARIABLE) {
        return Err("it has a longer environment variable than Linux allows".to_owned());
    }
    Ok(())
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|error| format!("it is damaged: {error}"))
}

/// PowerShell's `>` writes UTF-16. ASCII in UTF-16 shows by its zero bytes even with no byte-order mark.
fn text(bytes: &[u8]) -> Cow<'_, str> {
    let unit: fn([u8; 2]) -> u16 = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => u16::from_be_bytes,
        _ => return String::from_utf8_lossy(bytes),
    };
    char::decode_utf16(bytes.as_chunks().0.iter().copied().map(unit))
        .map(|c| c.unwrap_or('\u{fffd}'))
        .collect()
}

/// The innermost JSON object that has the marker as a key, whatever prose, fence or report surrounds it.
fn object(text: &str) -> Result<&str, String> {
    let mut open = Vec::new();
    let mut wanted = None;
    let (mut in_string, mut escaped) = (false, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            // No JSON string spans lines, so a stray quote in prose ends there.
            b'\n' | b'\r' => (in_string, escaped) = (false, false),
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' if in_string => in_string = false,
            _ if in_string || (open.is_empty() && byte != b'{') => {}
            b'"' => {
                in_string = true;
                let is_key = || text.get(at..)?.strip_prefix(MARKER)?.trim_start().strip_prefix(':');
                if wanted.is_none() && is_key().is_some() {
                    wanted = Some(open.len());
                }
            }
            b'{' | b'[' if open.len() == MAX_DEPTH => {
                return Err(format!("it nests deeper than {MAX_DEPTH} levels"));
            }
            b'{' | b'[' => open.push(at),
            b'}' | b']' => match (wanted == Some(open.len()), open.pop()) {
                (true, Some(start)) => return Ok(text.get(start..=at).unwrap_or_default()),
                _ => continue,
            },
            _ => {}
        }
    }
    Err(match wanted {
        _ if text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}').is_empty() => {
            "it is empty".to_owned()
        }
        None if open.is_empty() => format!("it has no {MARKER} key; make one with `amdmem snapshot`"),
        _ => "it is cut short".to_owned(),
    })
}
