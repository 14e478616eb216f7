//! The words of a plan: `20GiB`, or `0=40GiB pinned=8GiB host=30GiB`.

use std::path::Path;

use amdmem::{Allocator, Plan, Selector, Size};

use crate::outcome::{Failure, Outcome};

pub enum Target {
    Host,
    Pinned,
    Device(Selector),
    /// Each GPU that the program can use.
    All,
}

pub fn parse(words: &[String]) -> Outcome<Vec<(Target, u64)>> {
    // `0=20 GiB`, typed without quotes, arrives as two words.
    let mut joined = Vec::<String>::new();
    for word in words {
        match joined.last_mut() {
            Some(last)
                if last.ends_with(|c: char| c.is_ascii_digit())
                    && word.chars().all(|c| c.is_ascii_alphabetic()) =>
            {
                *last += &format!(" {word}")
            }
            _ => joined.push(word.clone()),
        }
    }
    joined.iter().map(|word| request(word)).collect()
}

pub fn plan(requests: Vec<(Target, u64)>, allocator: Allocator, margin: Size) -> Plan {
    let mut plan = Plan::new().margin(margin.0);
    for (target, bytes) in requests {
        plan = match target {
            Target::Host => plan.host(bytes),
            Target::Pinned => plan.pinned(bytes),
            Target::Device(device) => plan.device_for(device, allocator, bytes),
            Target::All => plan.each_device(allocator, bytes),
        };
    }
    plan
}

fn request(word: &str) -> Outcome<(Target, u64)> {
    if Path::new(word).extension().is_some_and(|end| end.eq_ignore_ascii_case("gguf")) {
        return Err(Failure::bad_input(format!(
            "{word:?} is a model, and what it needs depends on the engine and the context. Give a size such as 20GiB, \
             or let llama.cpp plan with the right figures: amdmem run -- llama-fit-params -m MODEL"
        )));
    }
    let (target, size) = match word.split_once('=') {
        Some(parts) => parts,
        // A number with no unit is more likely a device than a size.
        None if word.starts_with(|c: char| !c.is_alphabetic()) && word.contains(char::is_alphabetic) => {
            ("0", word)
        }
        None => {
            return Err(Failure::bad_input(format!(
                "{word:?} is not a request such as 20GiB, 1=20GiB, all=20GiB, pinned=8GiB or host=8GiB"
            )));
        }
    };
    let in_word = |error: amdmem::Error| Failure::bad_input(format!("in {word:?}: {error}"));
    let target = match target.trim().to_ascii_lowercase().as_str() {
        "host" => Target::Host,
        "pinned" => Target::Pinned,
        "all" => Target::All,
        _ => Target::Device(target.parse().map_err(in_word)?),
    };
    Ok((target, size.parse::<Size>().map_err(in_word)?.0))
}

/// The word after `--largest`. With no device, the size is for each one.
pub fn largest_buffer(word: &str) -> Outcome<(Option<Selector>, u64)> {
    let (device, size) = word.split_once('=').map_or((None, word), |(device, size)| (Some(device), size));
    let in_word = |error: amdmem::Error| Failure::bad_input(format!("in --largest {word:?}: {error}"));
    Ok((device.map(str::parse).transpose().map_err(in_word)?, size.parse::<Size>().map_err(in_word)?.0))
}
