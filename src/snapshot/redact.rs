//! Takes what is private or bulky out of a recording, without changing what it replays to.

use std::collections::HashMap;

use super::{
    document::{Contents, texts},
    redact_boot, redact_processes, serials,
};
use crate::{
    amdgpu::names,
    files::private_paths::without_folders,
    host::{
        cgroup,
        hidden::ZFS_STATISTICS,
        parameters::OS_RELEASE,
        read::{MEMINFO, MOUNTINFO, OWN_STATUS, covers_meminfo, hides_processes},
        swap::{SWAPS, is_zram},
        zones::ZONEINFO,
    },
    machine::answers::Answers,
    rocm::{
        context::llama_uses_managed,
        environment::{ID_TABLE_PATHS, MANAGED_VARIABLE},
    },
};

const ZONE_KEYS: [&str; 7] = ["Node ", "low ", "high ", "managed ", "cma ", "protection:", "nr_zspages "];
const ZFS_KEYS: [&str; 4] = ["size ", "c_min ", "c_max ", "arc_sys_free "];

pub(super) fn redact(answers: &mut Answers, files: &mut Contents, device_ids: &[u32]) {
    serials::rename(answers, files);
    redact_processes::redact(files);
    redact_boot::redact(files);
    let is_managed = llama_uses_managed(&answers.environment);
    if let Some(value) = answers.environment.get_mut(MANAGED_VARIABLE) {
        *value = u8::from(is_managed).to_string();
    }
    rename_cgroups(files);
    rename_id_tables(answers, files);
    for (path, text) in texts(files) {
        let is_ours = |id| device_ids.contains(&id);
        *text = match path.as_str() {
            MOUNTINFO => mounts_that_matter(text),
            SWAPS => nameless_swaps(text),
            ZONEINFO => keep_keys(text, &ZONE_KEYS),
            ZFS_STATISTICS => keep_keys(text, &ZFS_KEYS),
            OWN_STATUS => keep_keys(text, &["RssFile:"]),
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
            path if path.ends_with("/memory.stat") => keep_lines(text, |line| {
                let key = line.split(' ').next().unwrap_or_default();
                key.ends_with("active_file") || cgroup::KERNEL_LINES.contains(&key)
            }),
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

fn mounts_that_matter(mountinfo: &str) -> String {
    let mut mounts = String::new();
    if mountinfo.lines().any(covers_meminfo) {
        mounts += &format!("0 0 0:0 / {} rw - fuse fuse rw\n", MEMINFO);
    }
    if mountinfo.lines().any(hides_processes) {
        mounts += "0 0 0:0 / /proc rw - proc proc rw,hidepid=invisible\n";
    }
    mounts
}

/// A swap file's path may name a user.
fn nameless_swaps(swaps: &str) -> String {
    let rename = |line: &str| {
        let rest = line.split_once([' ', '\t']).map_or("", |(_, rest)| rest.trim_start());
        format!("{} {rest}\n", if is_zram(line) { "zram" } else { "-" })
    };
    swaps.lines().map(rename).collect()
}

fn keep_keys(text: &str, keys: &[&str]) -> String {
    keep_lines(text, |line| keys.iter().any(|key| line.trim_start().starts_with(key)))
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

/// Cgroups are named after users and containers.
fn rename_cgroups(files: &mut Contents) {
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
        let line =
            |controller| Some(format!("0:{controller}:{}/\n", alias(cgroup::path_in(text, controller)?)));
        *text = ["memory", ""].into_iter().filter_map(line).collect();
    }
    if let Some(Ok(groups)) = files.get_mut(&format!("{}/", cgroup::MOUNT)) {
        *groups = groups.lines().map(|group| alias(group).replace('/', "") + "\n").collect();
    }
    rename_paths(files, |path| {
        let (dir, file) = path.strip_prefix(cgroup::MOUNT)?.rsplit_once('/')?;
        Some(format!("{}{}/{file}", cgroup::MOUNT, alias(dir)))
    });
}

fn rename_id_tables(answers: &mut Answers, files: &mut Contents) {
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

fn rename_paths(files: &mut Contents, mut rename: impl FnMut(&str) -> Option<String>) {
    *files =
        std::mem::take(files).into_iter().map(|(path, text)| (rename(&path).unwrap_or(path), text)).collect();
}
