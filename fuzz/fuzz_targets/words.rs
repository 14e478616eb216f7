//! Sizes and selectors, as people type them.
#![no_main]

use amdmem::{Selector, Size};

libfuzzer_sys::fuzz_target!(|word: &str| {
    if let Ok(size) = word.parse::<Size>() {
        assert!(size.to_string().parse::<Size>().unwrap() <= size);
    }
    if let Ok(selector) = word.parse::<Selector>() {
        assert_eq!(selector.to_string().parse(), Ok(selector));
    }
});
