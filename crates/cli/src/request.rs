//! The words of a plan: `0=40GiB host=30GiB`.

use amdmem::{Selector, Size};

use crate::outcome::{Failure, Outcome};

pub enum Target {
    Host,
    Device(Selector),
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

fn request(word: &str) -> Outcome<(Target, u64)> {
    let (target, size) = word.split_once('=').ok_or_else(|| {
        Failure::bad_input(format!("{word:?} is not a request such as 0=20GiB or host=8GiB"))
    })?;
    let in_word = |error: amdmem::Error| Failure::bad_input(format!("in {word:?}: {error}"));
    let target = if target.trim().eq_ignore_ascii_case("host") {
        Target::Host
    } else {
        Target::Device(target.parse().map_err(in_word)?)
    };
    Ok((target, size.parse::<Size>().map_err(in_word)?.0))
}
