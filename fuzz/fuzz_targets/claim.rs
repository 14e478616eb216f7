//! A claim's file, which any local user can write. Its parser is private, so the source is compiled in here.
#![no_main]
#![allow(dead_code)]

#[path = "../../src/facts/claims.rs"]
mod claims;
#[path = "../../src/sources/claims/format.rs"]
mod format;

use amdmem as types;

mod facts {
    pub(crate) mod claims {
        pub(crate) use crate::claims::*;
    }
}

libfuzzer_sys::fuzz_target!(|lines: &str| {
    for start in ["", "amdmem-claim 1\n", "amdmem-claim 1\nholder 1 2 3 4\n"] {
        if let Some(record) = format::parse(&format!("{start}{lines}")) {
            assert_eq!(format::parse(&format::print(&record)), Some(record));
        }
    }
});
