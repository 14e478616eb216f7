//! The reads of a poll's counters, with no parsing, no rules and no check of a descriptor.
#![allow(unsafe_code)]

use std::{
    ffi::{CStr, CString, c_void},
    fs::{self, File},
    io::Read,
    mem::MaybeUninit,
    os::fd::{AsRawFd, FromRawFd},
};

use amdmem_conformance::{c_call, hip::Loaded};

const PROCESSES: &CStr = c"/sys/class/kfd/kfd/proc";

fn read(fd: i32) {
    let mut buffer = MaybeUninit::<[u8; 4096]>::uninit();
    // SAFETY: the buffer has the stated length.
    unsafe { libc::pread(fd, buffer.as_mut_ptr().cast(), 4096, 0) };
}

/// Opens a folder, and reads its entries to the end.
fn list(path: &CStr) -> File {
    let mut entries = MaybeUninit::<[u8; 4096]>::uninit();
    // SAFETY: the path is NUL-terminated, the buffer has the stated length, and the descriptor is ours.
    unsafe {
        let folder = libc::openat(libc::AT_FDCWD, path.as_ptr(), libc::O_DIRECTORY);
        assert!(folder >= 0);
        while libc::syscall(libc::SYS_getdents64, folder, entries.as_mut_ptr(), 4096usize) > 0 {}
        File::from_raw_fd(folder)
    }
}

pub struct Files {
    counters: Vec<File>,
    power_state: Option<File>,
    /// Each compute process's folder, and the name of its account in there.
    processes: Vec<CString>,
    account: CString,
}

impl Files {
    pub fn open(integrated: bool) -> Self {
        let of_card = |name: &str| File::open(format!("/sys/class/drm/card0/device/{name}")).unwrap();
        let gpu_id = fs::read_to_string("/sys/class/kfd/kfd/topology/nodes/1/gpu_id").unwrap();
        let processes = fs::read_dir(PROCESSES.to_str().unwrap()).unwrap();
        Self {
            counters: if integrated {
                vec![of_card("mem_info_gtt_used"), File::open("/proc/meminfo").unwrap()]
            } else {
                vec![of_card("mem_info_vram_used")]
            },
            power_state: (!integrated).then(|| of_card("power/runtime_status")),
            processes: processes
                .map(|entry| CString::new(entry.unwrap().path().to_str().unwrap()).unwrap())
                .collect(),
            account: CString::new(format!("vram_{}", gpu_id.trim())).unwrap(),
        }
    }

    pub fn read_counters(&self) {
        self.counters.iter().for_each(|file| read(file.as_raw_fd()));
    }

    /// What a poll does before each read, since the host may have given the descriptor to another file.
    pub fn check_counters(&self) {
        for file in &self.counters {
            // SAFETY: the buffer is a `stat`.
            unsafe { libc::fstat(file.as_raw_fd(), MaybeUninit::uninit().as_mut_ptr()) };
        }
    }

    pub fn read_power_state(&self) {
        self.power_state.iter().for_each(|file| read(file.as_raw_fd()));
    }

    /// Each process's folder is listed too, since it may hold further contexts.
    pub fn scan_processes(&self) {
        list(PROCESSES);
        for process in &self.processes {
            let folder = list(process);
            // SAFETY: the name is NUL-terminated, and the descriptor is ours.
            unsafe {
                let file = libc::openat(folder.as_raw_fd(), self.account.as_ptr(), libc::O_RDONLY);
                read(file);
                libc::close(file);
            }
        }
    }
}

/// The system calls that find no claim: the folder is absent, and `/dev/zero` has no lock.
pub fn look_for_claims() {
    assert!(File::open("/dev/shm/amdmem").is_err());
    let (anchor, _) = (File::open("/dev/zero").unwrap(), fs::metadata("/dev/shm").unwrap());
    // SAFETY: a zeroed flock is valid, and the command takes one.
    unsafe {
        let mut lock = libc::flock { l_type: libc::F_WRLCK as _, ..std::mem::zeroed() };
        libc::fcntl(anchor.as_raw_fd(), libc::F_OFD_GETLK, &raw mut lock);
    }
}

/// How many reads `work` makes, by the kernel's count.
pub fn reads_in(work: impl Fn()) -> u64 {
    let so_far = || {
        let mut text = [0; 512];
        let length = File::open("/proc/thread-self/io").unwrap().read(&mut text).unwrap();
        let text = str::from_utf8(&text[..length]).unwrap();
        text.lines().find_map(|line| line.strip_prefix("syscr: ")?.parse::<u64>().ok()).unwrap()
    };
    let before = so_far();
    work();
    so_far() - before - 1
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
