//! The simulated driver's device nodes: libc functions that make plain files act as `/dev/kfd` and the
//! render nodes. Allocations go to the `amdsim` process, which keeps the books.
//!
//! Each function has the contract of the one that it replaces.
#![cfg(target_os = "linux")]
#![allow(unsafe_code, clippy::missing_safety_doc)]

/// The definition that ours hides.
macro_rules! next {
    ($name:literal as $type:ty) => {{
        static NEXT: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
        if NEXT.load(std::sync::atomic::Ordering::Relaxed) == 0 {
            NEXT.store(
                libc::dlsym(libc::RTLD_NEXT, $name.as_ptr()) as usize,
                std::sync::atomic::Ordering::Relaxed,
            );
        }
        std::mem::transmute::<usize, $type>(NEXT.load(std::sync::atomic::Ordering::Relaxed))
    }};
}

mod files;
mod ioctl;
mod runtime;

fn fail(errno: libc::c_int) -> libc::c_int {
    // SAFETY: every thread has an errno.
    unsafe { *libc::__errno_location() = errno };
    -1
}
