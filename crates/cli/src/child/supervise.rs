//! The parent's side.

use std::{
    env,
    io::{self, BufRead, BufReader, Read},
    process::{Child, Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread,
    time::{Duration, Instant},
};

use amdmem::__run::without_folders;

use super::Message;

/// A runtime that prints without end must not fill our memory.
const MAX_OUTPUT: u64 = 64 << 20;

/// The longest that one pass of the supervising loop waits.
const TICK: Duration = Duration::from_millis(100);

enum Line {
    Stdout(String),
    Stderr(String),
}

/// Runs the child, and hands each of its messages to `on_message`. The child is killed if it sends none for
/// `timeout`. The error says how it ended, and names no folder.
pub fn run(
    arguments: &[String],
    timeout: Duration,
    mut on_message: impl FnMut(Message),
) -> Result<(), String> {
    let mut child = spawn(arguments).map_err(|error| format!("the child process did not start: {error}"))?;
    let (sender, lines) = mpsc::channel();
    forward(child.stdout.take(), Line::Stdout, sender.clone());
    forward(child.stderr.take(), Line::Stderr, sender);

    let mut last_error = None;
    let mut silence = Duration::ZERO;
    let status = loop {
        let start = Instant::now();
        let line = lines.recv_timeout(TICK);
        if matches!(line, Err(RecvTimeoutError::Disconnected)) {
            match child.try_wait() {
                Ok(Some(status)) => break status,
                Ok(None) => thread::sleep(Duration::from_millis(2)),
                Err(error) => return Err(format!("the child process was lost: {error}")),
            }
        }
        // A pass counts for one tick at most, so time spent suspended by Ctrl-Z is not taken for a hang.
        silence += start.elapsed().min(TICK);
        match line {
            Ok(Line::Stdout(line)) => {
                // Any other line is the runtime's own output.
                if let Ok(message) = serde_json::from_str(&line) {
                    silence = Duration::ZERO;
                    on_message(message);
                }
            }
            Ok(Line::Stderr(line)) if !line.trim().is_empty() => last_error = Some(line),
            _ => {}
        }
        if silence >= timeout {
            // A process that is stuck in the driver may never die, so it is not waited for.
            let _ = child.kill();
            return Err(format!(
                "the runtime hung, and was stopped after {}",
                humantime::format_duration(timeout)
            ));
        }
    };
    match last_error {
        _ if status.success() => Ok(()),
        Some(line) => Err(format!("the runtime crashed ({status}): {:.200}", without_folders(&line))),
        None => Err(format!("the runtime crashed ({status})")),
    }
}

/// The cause to report when a child ended, as [`run`] says, without sending its answer.
pub fn why_no_answer(ending: Result<(), String>) -> String {
    ending.err().unwrap_or_else(|| "the child process gave no answer".to_owned())
}

fn spawn(arguments: &[String]) -> io::Result<Child> {
    // If our caller ignores SIGCHLD, we inherit that, and the kernel then discards the child's exit status.
    #[cfg(unix)]
    #[allow(unsafe_code)]
    // SAFETY: the default disposition runs no code of ours.
    unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
    }
    Command::new(env::current_exe()?)
        .arg("--in-child")
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
}

fn forward(stream: Option<impl Read + Send + 'static>, wrap: fn(String) -> Line, sender: Sender<Line>) {
    let Some(stream) = stream else { return };
    thread::spawn(move || {
        for line in BufReader::new(stream.take(MAX_OUTPUT)).split(b'\n').map_while(Result::ok) {
            if sender.send(wrap(String::from_utf8_lossy(&line).into_owned())).is_err() {
                break;
            }
        }
    });
}
