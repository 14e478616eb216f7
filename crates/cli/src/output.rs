//! Writing to standard output and error. Nothing here panics on a closed pipe.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::outcome::{Failure, Outcome};

/// The version of the JSON that the commands print. Keys may be added within it.
const FORMAT: u32 = 1;

/// Returns `false` if the reader has closed the pipe.
pub fn print(text: &str) -> Outcome<bool> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Failure::bad_input(format!("cannot write the output: {error}"))),
    }
}

pub fn print_error(message: &str) {
    let _ = writeln!(io::stderr(), "amdmem: {}", printable(message));
}

pub fn merge(mut object: Value, more: Value) -> Value {
    if let (Some(object), Value::Object(more)) = (object.as_object_mut(), more) {
        object.extend(more);
    }
    object
}

pub fn print_json(object: Value) -> Outcome<bool> {
    print_json_text(&format!("{:#}", merge(json!({ "format": FORMAT }), object)))
}

pub fn print_json_line(object: Value) -> Outcome<bool> {
    print_json_text(&merge(json!({ "format": FORMAT }), object).to_string())
}

/// Also escapes the characters that JSON allows but a terminal would act on.
fn print_json_text(json: &str) -> Outcome<bool> {
    print(
        &(escape(json, |c| c != '\n' && is_terminal_control(c), |c| format!("\\u{:04x}", u32::from(c)))
            + "\n"),
    )
}

/// Control characters, and those that break or reorder a line.
fn is_terminal_control(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, wanted: impl Fn(char) -> bool, escape_one: impl Fn(char) -> String) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if wanted(c) {
            escaped += &escape_one(c);
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Escapes what a terminal would act on. Names come from other processes, firmware and snapshots.
pub fn printable(text: &str) -> String {
    escape(text, is_terminal_control, |c| c.escape_default().to_string())
}

#[test]
fn names_cannot_drive_a_terminal() {
    assert_eq!(printable("a\x1b[2J\n\u{9b}\u{202e}é"), "a\\u{1b}[2J\\n\\u{9b}\\u{202e}é");
}
