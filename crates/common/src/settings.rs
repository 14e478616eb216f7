//! The environment variables through which `amdmem run` instructs the libraries that it injects.

use std::{env, ffi::OsString, fmt::Display};

use amdmem::{
    __run::{MANAGED_VARIABLE, turns_managed_on},
    Allocator, Size,
};

use crate::say;

pub const ALLOCATOR: &str = "AMDMEM_ALLOCATOR";
pub const MARGIN: &str = "AMDMEM_MARGIN";
pub const QUIET: &str = "AMDMEM_QUIET";
pub const REPORT: &str = "AMDMEM_REPORT";
pub const SINGLE_BUFFER: &str = "AMDMEM_SINGLE_BUFFER";
pub const VERBOSE: &str = "AMDMEM_VERBOSE";

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// Whose figures HIP's functions report, if the user has chosen: `Hip` or `Managed`.
    pub allocator: Option<Allocator>,
    /// Whether [`MANAGED_VARIABLE`] is on.
    pub ggml_uses_managed: bool,
    /// Report `obtainable` in place of `free`.
    pub obtainable: bool,
    /// Bytes to take off the free memory and the total.
    pub margin: u64,
    /// Keep to the allocator's own buffers, and so to its limit on one of them.
    pub single_buffer: bool,
    pub quiet: bool,
    pub verbose: bool,
    /// One sentence for each variable whose value makes no sense. That setting keeps its default.
    pub errors: Vec<String>,
}

impl Settings {
    /// `getenv` crashes if another thread calls `setenv`, so a library must not call this on every poll.
    pub fn from_environment() -> Self {
        Self::read(|name| env::var_os(name))
    }

    /// An empty variable counts as unset.
    pub fn read(variable: impl Fn(&str) -> Option<OsString>) -> Self {
        let mut reader = Reader { variable: &variable, errors: Vec::new() };
        Self {
            allocator: reader.parse(ALLOCATOR, parse_allocator),
            ggml_uses_managed: variable(MANAGED_VARIABLE)
                .is_some_and(|value| turns_managed_on(&value.to_string_lossy())),
            obtainable: reader.parse(REPORT, parse_is_obtainable).unwrap_or(false),
            margin: reader.parse(MARGIN, str::parse::<Size>).map_or(0, |size| size.0),
            single_buffer: reader.parse(SINGLE_BUFFER, parse_switch).unwrap_or(false),
            quiet: reader.parse(QUIET, parse_switch).unwrap_or(false),
            verbose: reader.parse(VERBOSE, parse_switch).unwrap_or(false),
            errors: reader.errors,
        }
    }

    pub fn report_errors(&self) {
        for error in &self.errors {
            say(format_args!("ignoring {error}"));
        }
    }
}

struct Reader<'a> {
    variable: &'a dyn Fn(&str) -> Option<OsString>,
    errors: Vec<String>,
}

impl Reader<'_> {
    fn parse<T, E: Display>(&mut self, name: &str, parse: fn(&str) -> Result<T, E>) -> Option<T> {
        let value = (self.variable)(name)?;
        let value = value.to_string_lossy();
        if value.trim().is_empty() {
            return None;
        }
        parse(value.trim()).map_err(|error| self.errors.push(format!("{name}: {error}"))).ok()
    }
}

fn parse_allocator(word: &str) -> Result<Allocator, String> {
    match word.parse() {
        Ok(allocator @ (Allocator::Hip | Allocator::Managed)) => Ok(allocator),
        _ => Err(format!("{word:?} is neither hip nor managed")),
    }
}

fn parse_is_obtainable(word: &str) -> Result<bool, String> {
    match word.to_ascii_lowercase().as_str() {
        "free" => Ok(false),
        "obtainable" => Ok(true),
        _ => Err(format!("{word:?} is neither free nor obtainable")),
    }
}

fn parse_switch(word: &str) -> Result<bool, String> {
    match word.to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => Err(format!("{word:?} is neither 1 (true, yes, on) nor 0 (false, no, off)")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Settings {
        Settings::read(|wanted| (wanted == name).then(|| value.into()))
    }

    #[test]
    fn an_empty_variable_is_unset() {
        for name in [ALLOCATOR, MANAGED_VARIABLE, MARGIN, QUIET, REPORT, SINGLE_BUFFER, VERBOSE] {
            assert_eq!(with(name, " "), Settings::default());
        }
    }

    #[test]
    fn a_switch_takes_the_usual_words() {
        for (word, on) in [("1", true), ("True", true), ("on", true), ("0", false), ("NO", false)] {
            assert_eq!(with(SINGLE_BUFFER, word), Settings { single_buffer: on, ..Settings::default() });
        }
    }

    #[test]
    fn ggmls_variable_is_read_as_ggml_reads_it() {
        for (word, on) in
            [("1", true), (" -2", true), ("01x", true), ("0", false), ("00", false), ("true", false)]
        {
            assert_eq!(with(MANAGED_VARIABLE, word).ggml_uses_managed, on, "{word}");
        }
    }

    #[test]
    fn a_bad_value_is_named_and_keeps_the_default() {
        for (name, word) in [
            (MARGIN, "512"),
            (MARGIN, "1,5G"),
            (MARGIN, "10%"),
            (SINGLE_BUFFER, "maybe"),
            (ALLOCATOR, "vulkan"),
            (REPORT, "total"),
        ] {
            let settings = with(name, word);
            assert!(settings.errors[0].starts_with(&format!("{name}: {word:?}")), "{settings:?}");
            assert_eq!(Settings { errors: Vec::new(), ..settings }, Settings::default());
        }
    }
}
