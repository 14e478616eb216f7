//! Takes what is private or bulky out of a recording, without changing what it replays to.

use std::collections::HashMap;

use crate::{
    inventory::{Answers, OS_RELEASE},
    rules::masks,
    sources::{cgroup, environment::ID_TABLE_PATHS, files::Recorded, host, names, parse},
};

pub(super) fn scrub(answers: &mut Answers, files: &mut Recorded, device_ids: &[u32]) {
    rename_serial_numbers(answers, files);
    rename_cgroups(files);
    rename_id_tables(answers, files);
    for (path, text) in texts(files) {
        let is_ours = |id| device_ids.contains(&id);
        *text = match path.as_str() {
            host::MOUNTINFO if text.lines().any(host::covers_meminfo) => {
                format!("0 0 0:0 / {} rw - fuse fuse rw\n", host::MEMINFO)
            }
            host::MOUNTINFO => String::new(),
            host::ZONEINFO => keep_lines(text, |line| {
                ["Node ", "low ", "high ", "managed ", "protection:"]
                    .iter()
                    .any(|key| line.trim_start().starts_with(key))
            }),
            // A kernel that someone built may carry their name after the version.
            OS_RELEASE => kernel_version(text),
            path if path.ends_with("/amdgpu.ids") => {
                keep_lines(text, |line| names::libdrm_row(line).is_some_and(|row| is_ours(row.0)))
            }
            path if names::PCI_TABLES.contains(&path) => {
                let rows = names::pci_rows(text).filter(|row| is_ours(row.0));
                rows.fold("1002  AMD\n".to_owned(), |table, (id, name)| {
                    format!("{table}\t{id:04x}  {name}\n")
                })
            }
            path if path.ends_with("/memory.stat") => keep_lines(text, |line| line.contains("active_file ")),
            _ => continue,
        };
    }
    for answer in [
        answers.runtime.hip.as_mut().and_then(|hip| hip.as_mut().err()),
        answers.runtime.hsa.as_mut().and_then(|hsa| hsa.as_mut().err()),
    ] {
        answer.into_iter().for_each(|cause| *cause = without_folders(cause));
    }
}

fn texts(files: &mut Recorded) -> impl Iterator<Item = (&String, &mut String)> {
    files.iter_mut().filter_map(|(path, text)| Some((path, text.as_mut().ok()?)))
}

fn keep_lines(text: &str, keep: impl Fn(&str) -> bool) -> String {
    text.split_inclusive('\n').filter(|line| keep(line)).collect()
}

fn kernel_version(release: &str) -> String {
    let version: String =
        release.chars().take_while(|&c| c.is_ascii_digit() || c == '.' || c == '-').collect();
    let flavour = if release.to_lowercase().contains("microsoft") { "-microsoft" } else { "" };
    format!("{}{flavour}\n", version.trim_end_matches(['-', '.']))
}

/// The loader's errors are `path: cause`, and a path may run through a home folder.
fn without_folders(cause: &str) -> String {
    let parts: Vec<_> =
        cause.split(": ").map(|part| part.rsplit(['/', '\\']).next().unwrap_or(part)).collect();
    parts.join(": ")
}

/// Cgroups are named after users and containers.
fn rename_cgroups(files: &mut Recorded) {
    let mut aliases = HashMap::<String, usize>::new();
    let mut alias = |path: &str| -> String {
        let names = path.split('/').filter(|name| !name.is_empty());
        let mut rename = |name: &str| match name {
            ".." | "memory" => format!("/{name}"),
            _ => {
                let next = aliases.len();
                format!("/group{}", aliases.entry(name.to_owned()).or_insert(next))
            }
        };
        names.map(&mut rename).collect()
    };
    if let Some(Ok(text)) = files.get_mut(cgroup::MEMBERSHIP) {
        let fields = text.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let read = fields.filter(|(controllers, _)| {
            controllers.is_empty() || controllers.split(',').any(|name| name == "memory")
        });
        *text = read
            .map(|(controllers, path)| {
                format!("0:{}:{}/\n", if controllers.is_empty() { "" } else { "memory" }, alias(path))
            })
            .collect();
    }
    rename_paths(files, |path| {
        let (dir, file) = path.strip_prefix(cgroup::MOUNT)?.rsplit_once('/')?;
        Some(format!("{}{}/{file}", cgroup::MOUNT, alias(dir)))
    });
}

fn rename_id_tables(answers: &mut Answers, files: &mut Recorded) {
    let Some(paths) = answers.environment.get_mut(ID_TABLE_PATHS) else { return };
    let aliases: Vec<_> = paths
        .split(':')
        .enumerate()
        .map(|(index, folder)| (format!("{folder}/amdgpu.ids"), format!("/ids{index}")))
        .collect();
    rename_paths(files, |path| {
        aliases.iter().find(|(table, _)| table == path).map(|(_, alias)| format!("{alias}/amdgpu.ids"))
    });
    *paths = aliases.into_iter().map(|(_, alias)| alias).collect::<Vec<_>>().join(":");
}

fn rename_paths(files: &mut Recorded, mut rename: impl FnMut(&str) -> Option<String>) {
    *files =
        std::mem::take(files).into_iter().map(|(path, text)| (rename(&path).unwrap_or(path), text)).collect();
}

/// Masks may name a card by the start of its serial number, so pseudonyms keep which numbers share a start:
/// each digit becomes its rank among those that have followed the same digits.
#[derive(Default)]
struct Pseudonyms(HashMap<String, Vec<char>>);

impl Pseudonyms {
    fn of_digits(&mut self, digits: &str) -> String {
        let digits = digits.to_ascii_lowercase();
        let rename = |(at, digit): (usize, char)| {
            let followers = self.0.entry(digits.get(..at).unwrap_or_default().to_owned()).or_default();
            if !followers.contains(&digit) {
                followers.push(digit);
            }
            followers
                .iter()
                .zip("abcdef1234567890".chars())
                .find(|(follower, _)| **follower == digit)
                .map_or('0', |(_, alias)| alias)
        };
        digits.char_indices().map(rename).collect()
    }

    /// 0 means that there is no serial number.
    fn of_number(&mut self, serial: u64) -> u64 {
        if serial == 0 {
            0
        } else {
            parse::hexadecimal(&self.of_digits(&format!("{serial:016x}"))).unwrap_or(0)
        }
    }

    /// Renames the digits after each `GPU-`. Any other long run of digits may be a mistyped serial number.
    fn in_text(&mut self, text: &str) -> String {
        let mut renamed = String::new();
        let mut rest = text;
        while let Some(start) = rest.find(|c: char| c.is_ascii_hexdigit()) {
            let (before, tail) = rest.split_at(start);
            let (digits, tail) =
                tail.split_at(tail.find(|c: char| !c.is_ascii_hexdigit()).unwrap_or(tail.len()));
            let in_uuid = before.to_ascii_uppercase().ends_with("GPU-");
            // HIP matches case, and so matches nothing in upper case; ROCr does not care.
            let upper = in_uuid && digits.bytes().any(|digit| digit.is_ascii_uppercase());
            renamed += &if upper { before.replace("GPU-", "gpu-") } else { before.to_owned() };
            renamed += &if in_uuid || digits.len() > 10 { self.of_digits(digits) } else { digits.to_owned() };
            rest = tail;
        }
        renamed + rest
    }
}

fn rename_serial_numbers(answers: &mut Answers, files: &mut Recorded) {
    let mut pseudonyms = Pseudonyms::default();
    for (path, text) in texts(files) {
        if path.ends_with("/unique_id") {
            *text = parse::hexadecimal(text)
                .map(|serial| format!("{:016x}\n", pseudonyms.of_number(serial)))
                .unwrap_or_default();
        } else if path.ends_with("/properties") {
            let mut rename = |line: &str| match line.split_once(' ') {
                Some((key @ ("unique_id" | "hive_id"), value)) => {
                    format!("{key} {}\n", pseudonyms.of_number(value.trim().parse().unwrap_or(0)))
                }
                _ => line.to_owned(),
            };
            *text = text.split_inclusive('\n').map(&mut rename).collect();
        }
    }
    let uuids = answers.runtime.hsa.iter_mut().flatten().flatten().filter_map(|agent| agent.uuid.as_mut());
    let masks = answers
        .environment
        .iter_mut()
        .filter(|(name, _)| [masks::ROCR, masks::HIP, masks::CUDA].contains(&name.as_str()));
    for text in uuids.chain(masks.map(|(_, mask)| mask)) {
        *text = pseudonyms.in_text(text);
    }
}

#[cfg(test)]
#[test]
fn loader_errors_lose_their_folders() {
    let cause = "libamdhip64.so.6 does not load: /home/a user/rocm/lib/libamdhip64.so.6: invalid ELF header";
    assert_eq!(
        without_folders(cause),
        "libamdhip64.so.6 does not load: libamdhip64.so.6: invalid ELF header"
    );
}
