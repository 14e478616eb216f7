//! Notices that the host process has started HSA. Nothing here loads or starts a runtime: a second copy of HSA
//! fails to start, and the loser may be the host's.
//!
//! Getting a handle on a loaded library waits for any `dlopen` that another thread has under way, which can take
//! seconds. So a poll asks the loader only once KFD's list of processes shows that a runtime may have started.

use std::{
    path::PathBuf,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU32, AtomicU64, Ordering},
    },
};

use once_cell::race::OnceRef;

use super::{
    hsa::HsaRuntime,
    kfd_processes::{KfdProcesses, lists_this_process},
    loader,
};
use crate::{
    fact::Fact,
    files::{
        fork::{self, PerProcess},
        this_process,
    },
};

pub(crate) enum Status {
    NotStarted,
    Started(&'static HsaRuntime),
    /// Before a fork. The runtime looks started, but its calls to the kernel fail.
    StartedByParent,
    /// Why a started runtime cannot be used. The next look tries again.
    Broken(String),
}

#[derive(Default)]
struct Watch {
    joined: OnceRef<'static, HsaRuntime>,
    /// The loader's count when `libraries` was last brought up to date.
    loads: AtomicU64,
    /// KFD's list of processes at the last look.
    checksum: AtomicU64,
    libraries: Mutex<Vec<(PathBuf, &'static HsaRuntime)>>,
}

static WATCH: PerProcess<Watch> = PerProcess::new();

/// The fork depth of the process that joined a runtime, which may be an ancestor.
static JOINED_AT_DEPTH: AtomicU32 = AtomicU32::new(u32::MAX);

/// The runtime that an earlier look found.
pub(crate) fn joined() -> Option<&'static HsaRuntime> {
    WATCH.get().joined.get()
}

/// 0 until a runtime is joined. It changes whenever HIP's ordinals may have.
pub(crate) fn generation() -> u64 {
    joined().map_or(0, HsaRuntime::generation)
}

pub(crate) fn was_started_by_parent() -> bool {
    joined().is_none() && this_process::was_forked() && matches!(look(), Status::StartedByParent)
}

/// Looks for a started runtime, whatever that takes.
pub(crate) fn look() -> Status {
    WATCH.get().look(true)
}

/// Looks for a started runtime if KFD's list of processes gives a reason to.
pub(crate) fn look_if_listed(listed: Fact<KfdProcesses>) -> Status {
    let watch = WATCH.get();
    if let Some(runtime) = watch.joined.get() {
        return Status::Started(runtime);
    }
    match listed {
        Ok(listed) if listed.count == 0 => Status::NotStarted,
        // The list has the host's ids, so any new entry may be this process.
        Ok(listed) if this_process::get().in_pid_namespace => {
            watch.look(watch.checksum.swap(listed.checksum, Ordering::Relaxed) != listed.checksum)
        }
        Ok(listed) if !listed.includes_caller => Status::NotStarted,
        _ => watch.look(true),
    }
}

impl Watch {
    fn look(&self, ask_loader: bool) -> Status {
        if let Some(runtime) = self.joined.get() {
            return Status::Started(runtime);
        }
        if JOINED_AT_DEPTH.load(Ordering::Relaxed) < fork::depth() {
            return Status::StartedByParent;
        }
        if ask_loader {
            self.find_libraries();
        }
        let started =
            self.libraries().iter().map(|&(_, runtime)| runtime).find(|runtime| runtime.says_started());
        let Some(runtime) = started else { return Status::NotStarted };
        if is_inherited(runtime) {
            return Status::StartedByParent;
        }
        match runtime.join() {
            Ok(true) => {
                JOINED_AT_DEPTH.store(fork::depth(), Ordering::Relaxed);
                Status::Started(self.joined.get_or_init(|| runtime))
            }
            Ok(false) => Status::NotStarted,
            Err(cause) => Status::Broken(cause),
        }
    }

    /// The lock is not held inside the loader, since a library's constructor may itself be calling this crate.
    fn find_libraries(&self) {
        let loads = loader::loads();
        if self.loads.load(Ordering::Acquire) == loads {
            return;
        }
        for path in loader::loaded_paths("libhsa-runtime64") {
            let is_known = self.libraries().iter().any(|(known, _)| *known == path);
            if !is_known && let Some(runtime) = loader::open_loaded(&path).and_then(HsaRuntime::bind) {
                self.libraries().push((path, Box::leak(Box::new(runtime))));
            }
        }
        self.loads.store(loads, Ordering::Release);
    }

    fn libraries(&self) -> MutexGuard<'_, Vec<(PathBuf, &'static HsaRuntime)>> {
        self.libraries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_inherited(runtime: &HsaRuntime) -> bool {
    this_process::was_forked() && !lists_this_process().unwrap_or_else(|| runtime.reaches_driver())
}
