//! How much memory an AMD GPU really has for you.
//!
//! `hipMemGetInfo` is often wrong: on APUs it ignores host pressure, on a desktop it ignores graphics, on
//! Windows it ignores other programs, and some runtimes report half of a card. This crate reads the driver's
//! own accounts and gives corrected figures, with reasons, cheaply enough to poll.
//!
//! ```
//! match amdmem::DeviceMemory::query() {
//!     Ok(memory) => {
//!         println!("{} of {} bytes can be allocated now", memory.free(), memory.usable());
//!         for finding in memory.findings() {
//!             println!("{}: {finding}", finding.code());
//!         }
//!     }
//!     Err(error) => println!("{error}"),
//! }
//! ```
//!
//! [`free`](DeviceMemory::free) is what you can allocate now without disturbing another program, so use it to
//! decide what to load. [`usable`](DeviceMemory::usable) is what you could have on an idle machine, so use it
//! wherever you would use the card's size. No figure hides a safety margin.
//!
//! | To | Use |
//! | --- | --- |
//! | poll one device | [`DeviceMemory::query`], or a [`Device`] |
//! | get the figures for Vulkan, pinned or managed memory | [`Device::memory_for`] |
//! | list devices, or choose how they are read | [`Machine`], [`Options`] |
//! | ask whether a model fits, or wait until it does | [`Plan`], [`Machine::fit`], [`Machine::wait`] |
//! | keep other programs from planning on the same memory | [`Machine::claim`] |
//! | test a planner without a GPU | [`MockMachine`], [`Figures`] |
//! | see who holds the memory | [`Device::holders`], [`DeviceMemory::breakdown`] |
//! | tell a person how to get more | [`Machine::advice`] |
//! | export to Prometheus | [`Machine::metrics`] |
//! | test the figures by allocating | [`Device::verify`] |
//! | record a machine, and replay it anywhere | `Snapshot`, with the `serde` feature |
//!
//! # In your process
//!
//! The crate needs no ROCm, and by default starts none. On Linux it reads files, opens no device and wakes no GPU;
//! under WSL2 and Windows it opens the adapter. If the process has started ROCm, now or later, the crate asks
//! that very copy through HSA. It then keeps an `hsa_init` reference for good, so your `hsa_shut_down` no longer
//! unloads the runtime.
//!
//! A child that is forked after ROCm has started reads files only. Under WSL2, a child whose parent had used or read
//! the GPU gets an error. A few files stay open, as a rule at descriptors from 768 up, and are opened again if you
//! close them. Nothing here panics, prints, changes the environment or leaves a thread running; what was found is
//! reported as `tracing` events.
//!
//! Nothing has been run on AMD hardware: the figures are checked against Linux's real amdgpu driver on null
//! hardware in QEMU, against public reports, and with AMD's libraries on a simulated driver.
#![warn(missing_docs, missing_debug_implementations)]
#![warn(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::print_stdout
)]
#![warn(clippy::print_stderr, clippy::exit, clippy::exhaustive_enums, clippy::exhaustive_structs)]

// Each module imports only those before it.
mod types;

mod sys;

mod facts;

mod sources;

mod rules;

mod discovery;

mod device;

mod planning;

mod diagnostics;

#[cfg(feature = "serde")]
mod snapshot;

#[doc(hidden)]
pub use planning::run as __run;
#[cfg(feature = "serde")]
pub use snapshot::Snapshot;
/// Not part of the API: the command writes its metrics with it.
#[cfg(feature = "serde")]
#[doc(hidden)]
pub use snapshot::save::save as __save;
/// Not part of the API: the preload library finds HIP's own functions with it.
#[doc(hidden)]
pub use sources::loader::hip_symbol as __hip_symbol;
pub use {
    device::{CachedDevice, Device, DeviceMemory, Machine, Options},
    diagnostics::{Advice, Comparison},
    planning::{Claim, MockMachine, Plan, WaitOutcome, Waited},
    types::{
        Allocator, Check, Claimed, Error, ErrorKind, Figures, Finding, Fit, Holder, Holders, HostMemory,
        Limit, PciAddress, PoolFit, Portion, Progress, RawFigures, Remedy, Result, Role, Runtime, Selector,
        Severity, Share, ShareKind, Size, Step, Verification, VerifyOptions, codes,
    },
};

const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<Device>();
    shareable::<Machine>();
    shareable::<DeviceMemory>();
    shareable::<Error>();
};
