//! Sizes, selectors and allocators, as people type them.
#![no_main]

use amdmem::{Allocator, Selector, Size};

libfuzzer_sys::fuzz_target!(|word: &str| {
    if let Ok(size) = word.parse::<Size>() {
        assert!(size.to_string().parse::<Size>().unwrap() <= size);
    }
    if let Ok(allocator) = word.parse::<Allocator>() {
        assert_eq!(allocator.as_str().parse(), Ok(allocator));
    }
    if let Ok(selector) = word.parse::<Selector>() {
        assert_eq!(selector.to_string().parse(), Ok(selector));
    }
});
