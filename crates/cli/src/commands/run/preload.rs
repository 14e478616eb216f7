//! Puts the libraries that correct HIP into `LD_PRELOAD`.

use std::{
    env,
    ffi::{OsStr, OsString},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::Path,
    process::Command,
};

use super::installed;
use crate::outcome::{Failure, Outcome};

const WRAPPERS: &str = "libamdmem_preload.so";
const DLSYM: &str = "libamdmem_dlsym.so";

/// Returns what was injected, for `--verbose`.
pub fn inject(command: &mut Command, dlsym: bool) -> Outcome<String> {
    if dlsym && !cfg!(all(target_arch = "x86_64", target_env = "gnu")) {
        return Err(Failure::bad_input("--dlsym needs x86-64 and glibc"));
    }
    let mut list = env::var_os("LD_PRELOAD").unwrap_or_default();
    for name in if dlsym { &[WRAPPERS, DLSYM][..] } else { &[WRAPPERS] } {
        let library = installed::find(name)?;
        if library.as_os_str().as_bytes().iter().any(is_separator) {
            return Err(Failure::bad_input(format!(
                "LD_PRELOAD cannot hold {}; install amdmem under a path with no space or colon",
                library.display()
            )));
        }
        list = prepend(&library, &list);
    }
    command.env("LD_PRELOAD", &list);
    Ok(format!("LD_PRELOAD={}", list.display()))
}

fn is_separator(byte: &u8) -> bool {
    matches!(byte, b' ' | b':')
}

/// The library goes first and only once, but after AddressSanitizer, which refuses to run unless it is first.
fn prepend(library: &Path, list: &OsStr) -> OsString {
    let name = library.file_name().unwrap_or_default().as_bytes();
    let others =
        list.as_bytes().split(is_separator).filter(|entry| !entry.is_empty() && !entry.ends_with(name));
    let (leading, rest): (Vec<_>, Vec<_>) = others.partition(|entry| is_address_sanitizer(entry));
    OsString::from_vec([leading, vec![library.as_os_str().as_bytes()], rest].concat().join(&b':'))
}

/// GCC's is `libasan.so`, and Clang's `libclang_rt.asan-x86_64.so`.
fn is_address_sanitizer(entry: &[u8]) -> bool {
    let file_name = Path::new(OsStr::from_bytes(entry)).file_name().unwrap_or_default();
    file_name.to_string_lossy().contains("asan")
}

#[test]
fn the_users_own_preloads_are_kept() {
    let list = |existing: &str| prepend(Path::new("/p/libamdmem_preload.so"), existing.as_ref());
    assert_eq!(list(""), "/p/libamdmem_preload.so");
    assert_eq!(
        list("a.so /q/libamdmem_preload.so:libasan.so.8"),
        "libasan.so.8:/p/libamdmem_preload.so:a.so"
    );
    assert_eq!(list("/home/hasan/a.so"), "/p/libamdmem_preload.so:/home/hasan/a.so");
}
