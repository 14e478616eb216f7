//! The boot settings that bear on a GPU's memory, wherever people write them, and the tools that change them.

use super::{amdgpu::carveout_option, parse};
use crate::{
    facts::boot::{Boot, CarveoutMenu, GRUB_DROP_IN, Place, Setting},
    sources::files::Files,
};

pub(crate) const COMMAND_LINE: &str = "/proc/cmdline";
pub(crate) const OS_RELEASE: &str = "/proc/sys/kernel/osrelease";
pub(crate) const MODPROBE: &str = "/etc/modprobe.d";
pub(crate) const GRUB_FILES: [&str; 2] = ["/etc/default/grub", GRUB_DROP_IN];

const PACKAGED_VERSION: &str = "/sys/module/amdgpu/version";

/// How the parameters that bear on a GPU's memory start. Others may name disks and hosts.
const GPU_PARAMETERS: [&str; 6] = ["amdgpu.", "ttm.", "amdttm.", "amd_ttm.", "cma=", "kho="];

pub(crate) fn read(files: &Files) -> Boot {
    let command_line = files.text(COMMAND_LINE);
    let mut settings = Vec::new();
    let mut add = |parameters: Vec<String>, place: Place| {
        for (name, value) in parameters.iter().filter_map(|parameter| parameter.split_once('=')) {
            settings.push(Setting { name: name.to_owned(), value: value.to_owned(), place: place.clone() });
        }
    };
    add(in_command_line(command_line.as_deref().unwrap_or_default()), Place::CommandLine);
    for path in modprobe_files(files) {
        add(in_modprobe_file(&files.text(&path).unwrap_or_default()), Place::Modprobe(path));
    }
    for path in GRUB_FILES {
        add(in_grub_file(&files.text(path).unwrap_or_default()), Place::Grub(path.to_owned()));
    }
    let has_tool = |name: &str| {
        ["/usr/sbin", "/usr/bin", "/usr/local/bin"]
            .iter()
            .any(|folder| files.exists(format_args!("{folder}/{name}")))
    };
    Boot {
        settings,
        has_command_line: command_line.is_ok(),
        has_init: files.exists("/proc/1"),
        driver_version: [PACKAGED_VERSION, OS_RELEASE].iter().find_map(|path| version(&files.word(path)?)),
        has_update_grub: has_tool("update-grub"),
        has_grubby: has_tool("grubby"),
        has_amd_ttm: has_tool("amd-ttm"),
    }
}

/// Whether `amdgpu.gttsize` is set, where -1 is the default. Only root may read the parameter itself.
pub(crate) fn sets_gtt_size(files: &Files) -> bool {
    let from_command_line = || {
        let parameters = in_command_line(&files.text(COMMAND_LINE).ok()?);
        Some(parameters.iter().rev().find_map(|word| word.strip_prefix("amdgpu.gttsize="))?.to_owned())
    };
    files
        .word("/sys/module/amdgpu/parameters/gttsize")
        .or_else(from_command_line)
        .is_some_and(|value| value != "-1")
}

/// Reads `uma/carveout_options`, whose lines are such as `2: Medium (32 GB)`, in a card's folder.
pub(crate) fn read_carveout_menu(files: &Files, card: &str) -> CarveoutMenu {
    let options = files.text(&format!("{card}/uma/carveout_options")).unwrap_or_default();
    let entry = |line: &str| Some((line.split_once(':')?.0.trim().parse().ok()?, carveout_option(line)?));
    let chosen = files.read_word(format_args!("{card}/uma/carveout"), parse::decimal);
    CarveoutMenu {
        // The firmware picks the size for an automatic entry, whatever the line says.
        entries: options.lines().filter(|line| !line.contains("Auto")).filter_map(entry).collect(),
        chosen: chosen.ok().and_then(|index| index.try_into().ok()),
    }
}

/// In the order in which modprobe reads them.
fn modprobe_files(files: &Files) -> Vec<String> {
    let mut paths = Vec::new();
    let _ = files.each_entry(format_args!("{MODPROBE}"), |name| {
        if name.ends_with(".conf") {
            paths.push(format!("{MODPROBE}/{name}"));
        }
        Ok(())
    });
    paths.sort();
    paths
}

/// What follows `--` is for init.
pub(crate) fn in_command_line(text: &str) -> Vec<String> {
    text.split_ascii_whitespace().take_while(|&word| word != "--").filter_map(gpu_parameter).collect()
}

/// Turns `options ttm pages_limit=1` into `ttm.pages_limit=1`.
pub(crate) fn in_modprobe_file(text: &str) -> Vec<String> {
    let mut parameters = Vec::new();
    for line in text.replace("\\\n", " ").lines() {
        let mut words = line.split_ascii_whitespace().take_while(|word| !word.starts_with('#'));
        if let (Some("options"), Some(module)) = (words.next(), words.next()) {
            parameters.extend(words.filter_map(|option| gpu_parameter(&format!("{module}.{option}"))));
        }
    }
    parameters
}

pub(crate) fn in_grub_file(text: &str) -> Vec<String> {
    let values =
        text.lines().filter_map(|line| line.trim().strip_prefix("GRUB_CMDLINE_LINUX")?.split_once('='));
    let words = values
        .flat_map(|(_, value)| value.split_ascii_whitespace().take_while(|word| !word.starts_with('#')));
    words.filter_map(gpu_parameter).collect()
}

/// The kernel drops quotes, and takes a hyphen in a name for an underscore. A path is the user's own business.
fn gpu_parameter(word: &str) -> Option<String> {
    let word = word.replace(['"', '\''], "");
    let (name, value) = word.split_once('=')?;
    let parameter = format!("{}={value}", name.replace('-', "_"));
    let is_ours = GPU_PARAMETERS.iter().any(|start| parameter.starts_with(start)) && !parameter.contains('/');
    is_ours.then_some(parameter)
}

fn version(release: &str) -> Option<(u32, u32)> {
    let mut numbers = release.split(['.', '-']).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

#[cfg(test)]
#[test]
fn settings_are_read_as_people_write_them() {
    let wanted = ["ttm.pages_limit=5", "amdgpu.gttsize=7"];
    assert_eq!(in_command_line("root=/dev/a ttm.pages-limit=5 \"amdgpu.gttsize=7\" -- cma=1G\n"), wanted);
    let modprobe =
        "# options ttm pages_limit=1\n options\tttm \\\n pages_limit=5 # more\r\noptions amdgpu gttsize=7";
    assert_eq!(in_modprobe_file(modprobe), wanted);
    let grub =
        "#GRUB_CMDLINE_LINUX=cma=1G\nGRUB_CMDLINE_LINUX_DEFAULT=\"ttm.pages_limit=5 quiet amdgpu.gttsize=7\"";
    assert_eq!(in_grub_file(grub), wanted);
}
