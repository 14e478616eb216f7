//! The command's output, as people and programs read it.

use std::{
    fs,
    io::{self, BufRead, BufReader, PipeWriter},
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::support::*;

const HOSTILE: &[u8] = b"\x1b]0;x\x07\"}\\ \xc2\x9b2J\xff\n\xe2\x80\xaeend";

/// A card and an APU, with a product and a process that are named to do harm.
fn hostile_tree() -> Root {
    let odd = Gpu { device_id: "0x0001".into(), kfd_used: 4 * GIB, vram_used: 7 * GIB, ..card() };
    let tree = Root::new(&Description { gpus: vec![odd, apu(16 * GIB)], ..strix_halo(40 * GIB) });
    tree.write("sys/class/drm/card0/device/product_name", HOSTILE);
    tree.write("proc/5000000/comm", HOSTILE);
    tree
}

fn on_tree(tree: &Root, words: &str) -> Command {
    let mut command = Command::new(built("amdmem"));
    command
        .arg("--root")
        .arg(tree.folder.path())
        .args(words.split_whitespace())
        .env_remove("COLUMNS")
        .env_remove("NO_COLOR")
        .env_remove("CLICOLOR_FORCE");
    command
}

fn closed_pipe() -> PipeWriter {
    let (_reader, writer) = io::pipe().unwrap();
    writer
}

const REPORTS: [&str; 6] = ["", "explain", "compare", "holders", "fit 0=1G 1=1G host=1G", "wait 0=1G"];

#[test]
fn the_json_has_the_contracts_keys() {
    let listed = amdmem(&Sim::new(&strix_halo(40 * GIB)), "--json").ending(0).json();
    let expected = json!({
        "pci": "0000:03:00.0", "name": "Radeon 8060S Graphics", "hip_ordinal": 0, "integrated": true, "gfx_target": "gfx1151",
        "total": 110 * GIB + 512 * MIB, "usable": 110 * GIB, "obtainable": 40 * GIB, "free": 40 * GIB,
        "largest_allocation": null, "limited_by": "host-memory",
    });
    assert_eq!(listed["format"], 1);
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(listed["devices"][0].get(key), Some(value), "{key}");
    }
    let finding = &listed["devices"][0]["findings"][0];
    assert!(
        finding["code"] == "apu-gtt-added"
            && finding["severity"] == "info"
            && finding["message"].is_string()
            && finding["remedy"].is_null()
    );
}

#[test]
fn failures_have_their_statuses() {
    let empty = Sim::new(&machine(GIB, []));
    for words in ["", "--json", "compare", "explain", "metrics", "snapshot", "verify", "fit 0=1G", "watch"] {
        amdmem(&empty, words).ending(3).saying("no AMD GPU found");
    }
    amdmem(&empty, "--from /no/such").ending(2).saying("/no/such");
    amdmem(&empty, "--root /no/such").ending(2).saying("/no/such");
    amdmem(&empty, "--from /dev/zero").ending(2).saying("larger than");
    amdmem(&empty, "--from a --root b").ending(2).saying("together");
    amdmem(&empty, "verify --root /").ending(2).saying("--root");
    amdmem(&empty, "wait 0=1G --timeout soon").ending(2).saying("soon");
}

#[test]
fn names_stay_text_everywhere() {
    let tree = hostile_tree();
    for words in REPORTS
        .into_iter()
        .flat_map(|words| [words.to_owned(), format!("{words} --json")])
        .chain(["metrics", "snapshot"].map(str::to_owned))
    {
        let run = Run::of(&mut on_tree(&tree, &words)).ending(0);
        assert!(
            !run.stdout.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'),
            "{words}: {run}"
        );
    }
    let device = &Run::of(&mut on_tree(&tree, "holders --json")).json()["devices"][0];
    assert_eq!(
        [&device["name"], &device["processes"][0]["name"]],
        [&json!(String::from_utf8_lossy(HOSTILE)); 2]
    );
}

#[test]
#[ignore = "needs scripts/test rocm"]
fn promtool_accepts_the_metrics() {
    let tree = hostile_tree();
    let metrics = Run::of(&mut on_tree(&tree, "metrics"))
        .ending(0)
        .saying(&format!("amdmem_free_bytes{{gpu=\"1\",pci=\"0000:04:00.0\"}} {}", 40 * GIB));
    let path = tree.path("metrics");
    fs::write(&path, metrics.stdout).unwrap();
    Run::of(
        Command::new(cache().join("promtool/usr/bin/promtool"))
            .args(["check", "metrics"])
            .stdin(fs::File::open(path).unwrap()),
    )
    .ending(0);
}

#[test]
fn output_respects_width_and_no_color() {
    let tree = hostile_tree();
    for words in REPORTS {
        for columns in [20, 40, 80] {
            let run = Run::of(on_tree(&tree, words).env("COLUMNS", columns.to_string())).ending(0);
            assert!(
                run.stdout.lines().all(|line| line.chars().count() <= columns),
                "{words} at {columns}: {run}"
            );
        }
        assert!(Run::of(on_tree(&tree, words).env("CLICOLOR_FORCE", "1")).stdout.contains("\x1b["));
        assert!(
            !Run::of(on_tree(&tree, words).env("CLICOLOR_FORCE", "1").env("NO_COLOR", "1"))
                .stdout
                .contains('\x1b')
        );
    }
}

#[test]
fn watch_prints_json_lines_until_the_pipe_closes() {
    let tree = hostile_tree();
    let mut watcher =
        on_tree(&tree, "watch 1 -n 10ms").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    for line in BufReader::new(watcher.stdout.take().unwrap()).lines().take(3) {
        let reading: Value = serde_json::from_str(&line.unwrap()).unwrap();
        assert!(reading["time"].is_string() && reading["devices"][0]["free"] == 40 * GIB);
    }
    let ended = watcher.wait_with_output().unwrap();
    assert!(ended.status.success() && ended.stderr.is_empty(), "{ended:?}");

    for words in REPORTS {
        assert_eq!(Run::of(on_tree(&tree, words).stdout(closed_pipe())).ending(0).stderr, "");
    }
}

#[test]
fn the_examples_run_with_and_without_a_gpu() {
    let example = |description: Description, name: &str| {
        Run::of(&mut Sim::new(&description).command(built("examples").join(name)))
    };
    example(machine(GIB, []), "compare")
        .ending(0)
        .saying("no AMD GPU found")
        .saying("reconstructed")
        .saying("7915 16196")
        .saying("16304 15796");
    example(capped_card(), "compare")
        .ending(0)
        .saying("This machine")
        .saying("HIP (hipMemGetInfo) 7915")
        .saying("HSA pool 16304");
    // The desktop's 3 GiB are 19,000 tokens that HIP's figure would overcommit.
    example(desktop(), "planner").ending(0).saying("This machine 94208 75008");
    example(desktop(), "poll").ending(0).saying("request 5: 20.97 GiB free, admitted");
    example(machine(GIB, []), "poll").ending(1).saying("no AMD GPU found");
}

#[test]
fn the_examples_end_quietly_on_a_closed_pipe() {
    let (with_gpu, without) = (Sim::new(&desktop()), Sim::new(&machine(GIB, [])));
    for (sim, name) in
        [(&with_gpu, "compare"), (&without, "compare"), (&with_gpu, "planner"), (&with_gpu, "poll")]
    {
        let run = Run::of(sim.command(built("examples").join(name)).stdout(closed_pipe()));
        assert_eq!(run.ending(0).stderr, "", "{name}");
    }
}
