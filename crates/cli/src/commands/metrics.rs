//! `amdmem metrics`: Prometheus text, for a node exporter's textfile collector.

use std::{collections::BTreeMap, fmt::Write};

use amdmem::{Device, DeviceMemory};
use serde_json::json;

use super::Survey;
use crate::{
    arguments::Global,
    outcome::Outcome,
    output::{print, print_json, printable},
    source::Source,
};

type Figure = fn(&DeviceMemory) -> Option<u64>;

const FIGURES: [(&str, &str, Figure); 6] = [
    ("total", "Memory that the device has.", |memory| Some(memory.total())),
    ("usable", "Memory that hipMalloc could hold on an idle machine.", |memory| Some(memory.usable())),
    ("obtainable", "Memory that the driver would grant now, evicting other programs.", |memory| {
        Some(memory.obtainable())
    }),
    ("free", "Memory that can be allocated now, disturbing nobody.", |memory| Some(memory.free())),
    ("used", "Usable memory that is not free.", |memory| Some(memory.used())),
    ("largest_allocation", "The largest single buffer that HIP accepts.", DeviceMemory::largest_allocation),
];

type Labels = Vec<(&'static str, String)>;

/// Gives one gauge's samples for a device, which may be unreadable.
type Samples<'a> = &'a dyn Fn(&Device, Option<&DeviceMemory>) -> Vec<(Labels, u64)>;

pub fn run(global: &Global) -> Outcome {
    let source = Source::open(global, false)?;
    let survey = Survey::of(&source.machine.devices(), Device::memory);
    if global.json {
        print_json(survey.json(&source, |memory| json!(memory)))
    } else {
        print(&text(&survey))
    }?;
    Ok(survey.status())
}

fn text(survey: &Survey<DeviceMemory>) -> String {
    let mut text = String::new();
    let mut gauge = |name: &str, help: &str, samples: Samples| {
        let mut lines = String::new();
        for (index, (device, memory)) in survey.0.iter().enumerate() {
            for (labels, value) in samples(device, memory.as_ref().ok()) {
                let identity = [
                    ("gpu", index.to_string()),
                    ("pci", device.pci().map(|pci| pci.to_string()).unwrap_or_default()),
                ];
                let labels: Vec<_> = identity
                    .into_iter()
                    .chain(labels)
                    .map(|(key, value)| format!("{key}=\"{}\"", escape(&value)))
                    .collect();
                let _ = writeln!(lines, "amdmem_{name}{{{}}} {value}", labels.join(","));
            }
        }
        if !lines.is_empty() {
            let _ = write!(text, "# HELP amdmem_{name} {help}\n# TYPE amdmem_{name} gauge\n{lines}");
        }
    };
    gauge("up", "Whether the device could be read.", &|_, memory| {
        vec![(Vec::new(), memory.is_some().into())]
    });
    gauge("device_info", "The device's identity.", &|device, _| {
        let labels = vec![
            ("name", device.name().to_owned()),
            ("gfx_target", device.gfx_target().unwrap_or_default()),
            ("hip_ordinal", device.hip_ordinal().map(|ordinal| ordinal.to_string()).unwrap_or_default()),
            ("integrated", device.is_integrated().to_string()),
        ];
        vec![(labels, 1)]
    });
    for (name, help, figure) in FIGURES {
        gauge(&format!("{name}_bytes"), help, &|_, memory| {
            Vec::from_iter(memory.and_then(figure).map(|bytes| (Vec::new(), bytes)))
        });
    }
    gauge("limited_by", "The limit that sets free.", &|_, memory| {
        Vec::from_iter(memory.map(|memory| (vec![("limit", memory.limited_by().to_string())], 1)))
    });
    gauge("findings", "Findings by code and severity.", &|_, memory| {
        let mut counts = BTreeMap::new();
        for finding in memory.map(DeviceMemory::findings).unwrap_or_default() {
            *counts
                .entry(vec![
                    ("code", finding.code().to_owned()),
                    ("severity", finding.severity().as_str().to_owned()),
                ])
                .or_default() += 1;
        }
        counts.into_iter().collect()
    });
    text
}

fn escape(value: &str) -> String {
    printable(value).replace('\\', "\\\\").replace('"', "\\\"")
}
