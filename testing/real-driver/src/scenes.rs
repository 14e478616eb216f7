//! The machines and scenes of `scenes.toml`. Sizes are MiB.

use std::fmt;

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// Every machine, with its scenes.
pub fn machines() -> Result<Vec<Machine>> {
    #[derive(Deserialize)]
    struct File {
        machine: Vec<Machine>,
    }
    let file: File = toml::from_str(include_str!("../scenes.toml")).context("scenes.toml")?;
    Ok(file.machine)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Kernel {
    /// Debian 13's Linux 6.12.
    Stable,
    /// The kernel in Debian experimental.
    Newest,
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Stable => "stable",
            Self::Newest => "newest",
        })
    }
}

/// What is fixed at boot.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Machine {
    pub name: String,
    pub about: String,
    pub ram: u64,
    pub gpus: Vec<Gpu>,
    /// Words for the kernel's command line.
    #[serde(default)]
    pub parameters: Vec<String>,
    /// Above 44 bits, as on servers, TTM takes its pages from the DMA API. The default is 43.
    pub address_bits: Option<u32>,
    #[serde(rename = "scene")]
    pub scenes: Vec<Scene>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gpu {
    /// A gfx1151 APU, whose VRAM is its carve-out. Otherwise it is a gfx1100 card.
    #[serde(default)]
    pub apu: bool,
    pub vram: u64,
    /// The VRAM that the CPU can reach, if not all.
    pub bar: Option<u64>,
    /// VRAM that is pinned in place of firmware and scan-out buffers.
    #[serde(default = "usual_pinned")]
    pub pinned: u64,
}

fn usual_pinned() -> u64 {
    24
}

/// A state of a machine, and a caller who asks amdmem and then allocates all that it can.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scene {
    pub name: String,
    pub about: String,
    /// It is in the short set.
    #[serde(default)]
    pub short: bool,
    /// Its neighbours take what they can get, since nobody has checked that they fit.
    #[serde(default)]
    pub drawn: bool,
    /// The other kernel cannot stage it.
    pub only: Option<Kernel>,
    /// What happens to the idle machine before the caller starts.
    #[serde(default)]
    pub steps: Vec<Step>,
    #[serde(default)]
    pub caller: Caller,
    pub exception: Option<Exception>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Step {
    /// Another program allocates, in buffers of 64 MiB unless stated, and stays.
    Hold {
        kind: Kind,
        mib: u64,
        buffer: Option<u64>,
        #[serde(default)]
        gpu: usize,
    },
    /// Another program allocates, and is killed.
    Release {
        kind: Kind,
        mib: u64,
        #[serde(default)]
        gpu: usize,
    },
    /// A file is written to tmpfs.
    Tmpfs { mib: u64 },
    /// Huge pages are set aside.
    HugePages { mib: u64 },
    /// Swap on a disk is turned on.
    Swap { mib: u64 },
    /// Swap on zram is turned on.
    Zram { mib: u64 },
    /// `ttm.pages_limit` is changed.
    PagesLimit { mib: u64 },
    /// The driver is unbound from the first GPU.
    Unbind,
    /// The driver is bound to the first GPU again.
    Bind,
}

/// A way to allocate.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// The KFD ioctls behind `hipMalloc`.
    #[default]
    Compute,
    /// The ioctls behind `hipMemCreate` and `hipMemMap`, which take the buffer out of KFD's files.
    ComputeMapped,
    /// `hipHostRegister` of a mapped file.
    Registered,
    /// A compute process's host buffer in GTT.
    ComputeHost,
    GraphicsVram,
    GraphicsGtt,
    /// Write-combined GTT, whose pages go to TTM's pool when they are freed.
    GraphicsUncached,
    /// `hipMalloc`.
    Hip,
    /// `hipHostMalloc`.
    Pinned,
    /// `hipMallocManaged`.
    Managed,
    /// Device-local memory from RADV.
    Vulkan,
    Ram,
    /// Incompressible RAM that is pushed to swap.
    SwappedRam,
    /// RAM in small pieces, with as much free RAM between those of each buffer.
    ScatteredRam,
    MappedFile,
    /// Page cache that is not yet written to its disk.
    DirtyFile,
    /// Data in pipes, which no line of meminfo shows.
    Pipes,
    /// The same, of a program in a cgroup, as every program is under systemd.
    CountedPipes,
}

impl Kind {
    /// Whether it is one of the ways in which HIP allocates device memory.
    pub fn is_hips(self) -> bool {
        matches!(self, Self::Compute | Self::ComputeMapped | Self::Hip)
    }

    /// The size of the caller's buffers. Vulkan's are larger because each submission visits them all.
    pub fn buffer_size(self) -> u64 {
        if self == Self::Vulkan { 16 } else { 8 }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Caller {
    pub gpu: usize,
    /// The rest of a mixed plan, which is allocated first.
    pub first: Vec<Part>,
    /// What it allocates until it is stopped.
    pub fills: Kind,
    pub unprivileged: bool,
    /// Its neighbours run as the same user, and not as root.
    pub owns_neighbours: bool,
    /// Its first buffer is of exactly the `free` that amdmem gives.
    pub one_buffer: bool,
    /// The limit of its memory cgroup.
    pub memory_max: Option<u64>,
    /// It has this much of a file mapped.
    pub own_file: Option<u64>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Part {
    pub kind: Kind,
    pub mib: u64,
}

/// Misses that amdmem cannot avoid.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Exception {
    pub cause: Cause,
    pub why: String,
    /// It does not hold on the other kernel.
    pub only: Option<Kernel>,
    /// The misses, as the judge names them: "files: free high".
    pub excuses: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// No readable file shows the memory.
    Hidden,
    /// The driver does not do what it reports.
    Driver,
}

impl Scene {
    pub fn runs_on(&self, kernel: Kernel) -> bool {
        self.only.is_none_or(|only| only == kernel)
    }
}

/// The PCI address of a machine's GPU.
pub fn pci_address(gpu: usize) -> String {
    format!("0000:{:02x}:00.0", gpu + 1)
}
