//! What the library does as it loads, and as the program exits.

use std::sync::LazyLock;

use crate::{SETTINGS, claim, nesting::nested, report};

/// Reads the variables before the program has a thread that could call `setenv`. A claim that came with the process
/// is joined then too, before the program can close its descriptor. So a process that closed its descriptors and
/// called `exec` holds it again.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn at_load() {
        LazyLock::force(&SETTINGS);
        claim::join();
    }
    at_load
};

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = {
    extern "C" fn at_exit() {
        nested(report::if_never_asked);
    }
    at_exit
};
