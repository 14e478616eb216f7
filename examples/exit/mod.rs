//! How each example ends.

use std::{error::Error, io, process::ExitCode};

/// A reader that has closed the pipe, as `head` does, is no failure. `println!` would panic there, so the examples
/// use `writeln!`.
pub fn status(outcome: Result<(), Box<dyn Error>>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("{error}");
    ExitCode::FAILURE
}
