//! Reads, makes and removes the folder's files. No link is followed, and nothing is opened that could block.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufRead, BufReader, ErrorKind, Read, Seek},
    os::unix::fs::{FileExt, MetadataExt, PermissionsExt},
    time::Duration,
};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, RenameFlags, openat, renameat_with, unlinkat};

pub(super) use super::locks::Reach;
use super::{
    locks::{Kept, find_lock, lock},
    marks,
    record::{FORMAT, Record},
};
use crate::{files::fork::handlers::between_forks, machine::claim_location::ClaimLocation};

const SUFFIX: &str = ".claim";
/// Room for a claim on a thousand devices.
const MAX_SIZE: u64 = 64 << 10;
const MAX_ENTRIES: usize = 100_000;
/// The folder can be removed at any moment, also between opening it and making a file there.
const WRITE_ATTEMPTS: usize = 100;

fn open_folder(location: &ClaimLocation) -> io::Result<File> {
    let follow = if location.is_chosen { OFlags::empty() } else { OFlags::NOFOLLOW };
    Ok(openat(CWD, &location.path, OFlags::DIRECTORY | OFlags::CLOEXEC | follow, Mode::empty())?.into())
}

/// The folder is sticky and writable by all before it gets its name, so a crash never leaves one that only its maker
/// can use.
fn create_folder(location: &ClaimLocation, unique: u64) -> io::Result<File> {
    let draft =
        ClaimLocation { path: location.path.with_extension(unique.to_string()), ..Default::default() };
    fs::create_dir(&draft.path)?;
    let shared = open_folder(&draft).and_then(|it| it.set_permissions(Permissions::from_mode(0o1777)));
    let rename = |()| Ok(renameat_with(CWD, &draft.path, CWD, &location.path, RenameFlags::NOREPLACE)?);
    match shared.and_then(rename).inspect_err(|_| drop(fs::remove_dir(&draft.path))) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => open_folder(location),
    }
}

fn open_file(folder: &File, name: &str, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
    Ok(openat(folder, name, flags, Mode::from(0o644))?.into())
}

fn name_of(record: &Record) -> String {
    format!("{:016x}{SUFFIX}", record.id())
}

/// The records whose files are locked. The others are removed, unless they are another user's.
pub(super) fn read(location: &ClaimLocation) -> io::Result<Vec<Record>> {
    let folder = match open_folder(location) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        folder => folder?,
    };
    let mut records = Vec::new();
    for (count, entry) in rustix::fs::Dir::read_from(&folder)?.enumerate() {
        let entry = entry?;
        if count > MAX_ENTRIES {
            return Err(io::Error::other(format!("it has more than {MAX_ENTRIES} entries")));
        }
        let Some(name) = entry.file_name().to_str().ok().filter(|it| it.ends_with(SUFFIX)) else { continue };
        let file = match open_file(&folder, name, OFlags::RDONLY) {
            Ok(file) => file,
            Err(error)
                if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)) =>
            {
                return Err(error);
            }
            // It has gone, or is not ours. A claim whose file was made unreadable still has its marks.
            Err(_) => continue,
        };
        // A file is locked before it is written, so one that had text and then no lock has ended.
        if !file.metadata().is_ok_and(|it| it.is_file() && it.len() > 0) {
            continue;
        }
        if find_lock(&file, 0..1)?.is_some() {
            let unknown = || io::Error::other(format!("{name:?} is in use, but is no claim of this release"));
            records.push(read_record(&file).ok_or_else(unknown)?);
        } else {
            let _ = unlinkat(&folder, name, AtFlags::empty());
        }
    }
    Ok(records)
}

/// A read that has met a write is repeated.
fn read_record(mut file: &File) -> Option<Record> {
    for attempt in 0..5 {
        std::thread::sleep(Duration::from_millis(attempt));
        let mut line = String::new();
        BufReader::with_capacity(512, file.take(MAX_SIZE)).read_line(&mut line).ok()?;
        match Record::parse(line.trim_end()) {
            None if line.starts_with(FORMAT) => file.rewind().ok()?,
            record => return record,
        }
    }
    None
}

/// The claims that live though their files do not. A sandbox may have nowhere to mark them.
pub(super) fn read_lost(location: &ClaimLocation, known: &[Record]) -> io::Result<Vec<Record>> {
    match marks::others_than(&location.path, known) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
            Ok(Vec::new())
        }
        lost => lost,
    }
}

/// This process's hold on a record's file, and on its marks.
#[derive(Debug, Default)]
pub(super) struct Hold {
    marks: Option<Kept>,
    file: Option<Kept>,
    /// The file's device and inode, if this hold made it.
    made: Option<[u64; 2]>,
}

impl Hold {
    /// Publishes a record, in a new file if the last has been removed. A file that this hold did not make is only
    /// locked, and never written.
    pub fn write(&mut self, location: &ClaimLocation, record: &Record, reach: Reach) -> io::Result<()> {
        // A child that is forked while a locked file is open would keep the lock.
        between_forks(|| {
            let mut written = Ok(());
            for _ in 0..WRITE_ATTEMPTS {
                written = self.write_file(location, record, reach);
                if !written.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                    break;
                }
            }
            if record.is_granted() && self.marks.is_none() {
                self.marks = marks::set(&location.path, record, reach).ok();
            }
            written
        })
    }

    fn write_file(&mut self, location: &ClaimLocation, record: &Record, reach: Reach) -> io::Result<()> {
        let identity = |file: &File| file.metadata().map(|it| [it.dev(), it.ino()]);
        let folder = match open_folder(location) {
            Err(error) if error.kind() == ErrorKind::NotFound => create_folder(location, record.id())?,
            folder => folder?,
        };
        let (name, line) = (name_of(record), record.print() + "\n");
        if let Some(ours) = self.made
            && let Ok(file) = open_file(&folder, &name, OFlags::WRONLY)
            && identity(&file)? == ours
        {
            return file.write_all_at(line.as_bytes(), 0);
        }
        let (file, is_new) = match open_file(&folder, &name, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && reach != Reach::Process => {
                (open_file(&folder, &name, OFlags::RDONLY)?, false)
            }
            file => (file?, true),
        };
        lock(&file, 0..1)?;
        if is_new {
            file.set_permissions(Permissions::from_mode(0o644))?;
            file.write_all_at(line.as_bytes(), 0)?;
        }
        self.file = Some(Kept::new(&file, reach)?);
        self.made = is_new.then_some(identity(&file)?);
        Ok(())
    }

    pub fn remove(mut self, location: &ClaimLocation, record: &Record) {
        self.marks = None;
        let _ = open_folder(location).map(|folder| unlinkat(folder, name_of(record), AtFlags::empty()));
    }
}
