//! `watch` and `wait` on a terminal, which `script` provides.

use std::{
    io::{Read, Write},
    process::{Child, Command, Stdio},
};

use amdmem_conformance::{cases, support::*};

/// Runs a shell's `line` on a terminal of 80 columns, with `amdmem` reading a card that is nearly full.
fn on_a_terminal(line: &str) -> Child {
    let line = format!("stty cols 80 rows 24; amdmem() {{ \"$AMDMEM\" --root \"$TREE\" \"$@\"; }}; {line}");
    let mut command = Command::new("timeout");
    command.args(["60", "script", "-qec", &line, "/dev/null"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    command.env("AMDMEM", built("amdmem")).env("TREE", cases::folder(cases::REPORTS).join("card-vmm-holder"));
    command.env("SHELL", "/bin/sh").env("TERM", "xterm").spawn().unwrap()
}

fn read_until(child: &mut Child, words: &str) -> String {
    let mut seen = Vec::new();
    while !seen.ends_with(words.as_bytes()) {
        let mut byte = [0];
        let read = child.stdout.as_mut().unwrap().read_exact(&mut byte);
        assert!(read.is_ok(), "no {words:?} in {}", String::from_utf8_lossy(&seen));
        seen.push(byte[0]);
    }
    String::from_utf8(seen).unwrap()
}

#[test]
fn watch_ends_on_q_and_leaves_the_terminal_as_it_was() {
    let mut watcher = on_a_terminal(
        r#"mode=$(stty -g); amdmem watch -n 50ms && [ "$(stty -g)" = "$mode" ] && echo restored"#,
    );
    read_until(&mut watcher, "Press q to quit.");
    read_until(&mut watcher, "Press q to quit.");
    watcher.stdin.as_mut().unwrap().write_all(b"xq").unwrap();
    read_until(&mut watcher, "restored");
    assert!(watcher.wait().unwrap().success());
}

#[test]
fn wait_says_what_it_waits_for_only_on_a_terminal() {
    let mut waiter = on_a_terminal("amdmem wait 10G --timeout 1s");
    assert!(read_until(&mut waiter, "Timed out").contains("GiB more of device 0"));
    assert_eq!(waiter.wait().unwrap().code(), Some(1));
    assert_eq!(amdmem_on_report("card-vmm-holder", "wait 10G --timeout 100ms").ending(1).stderr, "");
}
