//! The system and HSA calls that a poll makes, with no parsing, no rules and no checks.
#![allow(unsafe_code)]

use std::{
    ffi::{CString, c_void},
    fs::{self, File},
    mem::MaybeUninit,
    os::fd::{AsRawFd, FromRawFd},
};

use amdmem_conformance::{c_call, hip::Loaded};

const PROCESSES: &std::ffi::CStr = c"/sys/class/kfd/kfd/proc";

fn read(fd: i32) {
    let mut buffer = MaybeUninit::<[u8; 4096]>::uninit();
    // SAFETY: the buffer has the stated length.
    unsafe { libc::pread(fd, buffer.as_mut_ptr().cast(), 4096, 0) };
}

pub struct Files {
    counters: Vec<File>,
    books: Vec<CString>,
}

impl Files {
    pub fn open(integrated: bool) -> Self {
        let card = "/sys/class/drm/card0/device/mem_info";
        let paths = if integrated {
            vec![format!("{card}_gtt_used"), "/proc/meminfo".to_owned()]
        } else {
            vec![format!("{card}_vram_used")]
        };
        let gpu_id = fs::read_to_string("/sys/class/kfd/kfd/topology/nodes/1/gpu_id").unwrap();
        let book = |process: std::io::Result<fs::DirEntry>| {
            CString::new(format!("{}/vram_{}", process.unwrap().file_name().display(), gpu_id.trim()))
                .unwrap()
        };
        Self {
            counters: paths.into_iter().map(|path| File::open(path).unwrap()).collect(),
            books: fs::read_dir(PROCESSES.to_str().unwrap()).unwrap().map(book).collect(),
        }
    }

    pub fn read_counters(&self) {
        self.counters.iter().for_each(|file| read(file.as_raw_fd()));
    }

    pub fn scan_processes(&self) {
        let mut entries = MaybeUninit::<[u8; 4096]>::uninit();
        // SAFETY: the paths are NUL-terminated, the buffer has the stated length, and the descriptors are ours.
        unsafe {
            let folder = libc::openat(libc::AT_FDCWD, PROCESSES.as_ptr(), libc::O_DIRECTORY);
            while libc::syscall(libc::SYS_getdents64, folder, entries.as_mut_ptr(), 4096usize) > 0 {}
            for book in &self.books {
                let file = libc::openat(folder, book.as_ptr(), libc::O_RDONLY);
                read(file);
                libc::close(file);
            }
            libc::close(folder);
        }
    }
}

/// The files that opening and polling every partition of some Instinct cards touches, and whether each stays open.
pub fn files_of_partitions(count: usize) -> Vec<(CString, bool)> {
    const TOPOLOGY: &str = "/sys/class/kfd/kfd/topology";
    let of_partition = |index: usize| {
        let node = |name| format!("{TOPOLOGY}/nodes/{}/{name}", index + 1);
        let own = |name| format!("/sys/class/drm/card{index}/device/{name}");
        let of_card = |name| format!("/sys/class/drm/card{}/device/{name}", index / 8 * 8);
        [
            (node("gpu_id"), false),
            (node("properties"), false),
            (node("mem_banks/0/properties"), false),
            (format!("/dev/dri/renderD{}", 128 + index), false),
            (own("uevent"), false),
            (own("mem_info_vram_total"), false),
            (own("mem_info_gtt_total"), false),
            (of_card("compute_partition_mem_alloc_mode"), false),
            (of_card("mem_info_vram_used"), true),
            (format!("{TOPOLOGY}/generation_id"), true),
        ]
    };
    (0..count).flat_map(of_partition).map(|(path, kept)| (CString::new(path).unwrap(), kept)).collect()
}

pub fn open_and_read(files: &[(CString, bool)]) {
    let open = |(path, kept): &(CString, bool)| {
        // SAFETY: the path is NUL-terminated, and a descriptor that was just opened is ours.
        let file = unsafe {
            let fd = libc::openat(libc::AT_FDCWD, path.as_ptr(), libc::O_RDONLY);
            (fd >= 0).then(|| File::from_raw_fd(fd))
        }?;
        read(file.as_raw_fd());
        kept.then_some(file)
    };
    drop(files.iter().filter_map(open).collect::<Vec<_>>());
}

/// Asks HSA for the last agent's available memory.
pub fn hsa_available(hsa: Loaded) -> impl Fn() -> u64 {
    const MEMORY_AVAIL: u32 = 0xa015;
    extern "C" fn keep(agent: u64, last: &mut u64) -> i32 {
        *last = agent;
        0
    }
    let mut agent = 0;
    c_call!(hsa, hsa_iterate_agents(keep => extern "C" fn(u64, &mut u64) -> i32, &mut agent => &mut u64));
    // SAFETY: this is the function's signature.
    let get_info =
        unsafe { hsa.function::<extern "C" fn(u64, u32, *mut c_void) -> i32>("hsa_agent_get_info") };
    move || {
        let mut bytes = 0u64;
        get_info(agent, MEMORY_AVAIL, (&raw mut bytes).cast());
        bytes
    }
}
