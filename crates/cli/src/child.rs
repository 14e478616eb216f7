//! Runs this command again as a child, where a broken runtime can do no harm.

use std::{
    env,
    io::{BufRead, BufReader, Read},
    process::{Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread,
    time::{Duration, Instant},
};

/// A runtime that spews output must not fill our memory.
const MAX_OUTPUT: u64 = 64 << 20;

enum Line {
    Output(String),
    Error(String),
}

fn forward(stream: Option<impl Read + Send + 'static>, wrap: fn(String) -> Line, sender: Sender<Line>) {
    thread::spawn(move || {
        let lines = stream
            .into_iter()
            .flat_map(|stream| BufReader::new(stream.take(MAX_OUTPUT)).split(b'\n').map_while(Result::ok));
        lines
            .map(|line| wrap(String::from_utf8_lossy(&line).into_owned()))
            .try_for_each(|line| sender.send(line))
    });
}

/// Hands each line of the child's output to `on_line`. The child is killed if it writes none of our JSON for
/// `patience`. The error says how it ended.
pub fn run(arguments: &[String], patience: Duration, mut on_line: impl FnMut(&str)) -> Result<(), String> {
    let spawn = || {
        Command::new(env::current_exe()?)
            .arg("--in-child")
            .args(arguments)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
    };
    let mut child = spawn().map_err(|error| format!("the child process did not start: {error}"))?;
    let (sender, lines) = mpsc::channel();
    forward(child.stdout.take(), Line::Output, sender.clone());
    forward(child.stderr.take(), Line::Error, sender);

    let mut last_words = String::new();
    let mut last_sign = Instant::now();
    let status = loop {
        match lines.recv_timeout(patience.saturating_sub(last_sign.elapsed())) {
            Ok(Line::Output(line)) => {
                if line.starts_with('{') {
                    last_sign = Instant::now();
                }
                on_line(&line);
            }
            Ok(Line::Error(line)) if !line.trim().is_empty() => {
                last_words = format!(": {}", line.chars().take(200).collect::<String>())
            }
            Ok(Line::Error(_)) | Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => match child.try_wait() {
                Ok(Some(status)) => break status,
                _ => thread::sleep(Duration::from_millis(2)),
            },
        }
        if last_sign.elapsed() >= patience {
            // A process stuck in the driver may never die, so it is not waited for.
            let _ = child.kill();
            return Err(format!(
                "the runtime hung, and was stopped after {}",
                humantime::format_duration(patience)
            ));
        }
    };
    if status.success() { Ok(()) } else { Err(format!("the runtime crashed ({status}){last_words}")) }
}
