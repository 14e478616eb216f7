//! Learns of a `fork`. A child may not use its parent's runtime, and the dynamic loader may deadlock in it.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering};

static DEPTH: AtomicUsize = AtomicUsize::new(0);
static FORKS_UNDER_WAY: AtomicUsize = AtomicUsize::new(0);

/// How many forks lie between the program's start and this process.
#[inline]
pub(crate) fn depth() -> usize {
    DEPTH.load(Ordering::Relaxed)
}

#[inline]
pub(crate) fn in_child() -> bool {
    depth() > 0
}

/// While this holds, polls stay out of the dynamic loader.
#[inline]
pub(crate) fn is_under_way() -> bool {
    FORKS_UNDER_WAY.load(Ordering::SeqCst) > 0
}

/// Runs when the program or library is loaded, since the host may fork before its first query.
#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".init_array")]
static REGISTER: extern "C" fn() = {
    extern "C" fn before() {
        FORKS_UNDER_WAY.fetch_add(1, Ordering::SeqCst);
        // A child would inherit the loader's lock from a poll that is inside it, and hang in its own dlopen.
        if !in_child() {
            super::hsa::wait_until_out_of_loader();
        }
    }
    extern "C" fn in_parent() {
        FORKS_UNDER_WAY.fetch_sub(1, Ordering::SeqCst);
    }
    extern "C" fn in_new_child() {
        DEPTH.fetch_add(1, Ordering::Relaxed);
    }
    extern "C" fn register() {
        // SAFETY: the handlers live as long as this object, and glibc drops them when it is unloaded.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_new_child)) };
    }
    register
};
