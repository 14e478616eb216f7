//! The `amdmem` command: a thin layer over the library.

mod advice;
mod arguments;
mod child;
mod commands;
mod conflicts;
mod outcome;
mod output;
mod page;
mod request;
mod source;
mod survey;

use std::process::ExitCode;

use clap::Parser;

use crate::{arguments::Arguments, output::print_error};

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let json = arguments.global.json;
    let status = commands::dispatch(arguments).unwrap_or_else(|failure| {
        print_error(&failure.message);
        if json {
            let _ = output::print_json(serde_json::json!({ "devices": [], "error": failure.message }));
        }
        failure.status
    });
    ExitCode::from(status as u8)
}
