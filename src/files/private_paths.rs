//! Keeps the user's folders out of text that is meant to be posted.

use std::env;

const SEPARATORS: [char; 2] = ['/', '\\'];

/// Cuts each path in an error message down to its file name.
pub fn without_folders(message: &str) -> String {
    // The home folder's own name is usually the user's.
    let home = env::home_dir().filter(|home| home.file_name().is_some());
    let message = match home {
        Some(home) => message.replace(home.to_string_lossy().trim_end_matches(SEPARATORS), "~"),
        None => message.to_owned(),
    };
    message.split(": ").map(cut_path).collect::<Vec<_>>().join(": ")
}

/// A folder's name may hold spaces, so everything from the path's first word to the last separator goes.
fn cut_path(clause: &str) -> String {
    let (Some((before, _)), Some((_, file))) =
        (clause.split_once(SEPARATORS), clause.rsplit_once(SEPARATORS))
    else {
        return clause.to_owned();
    };
    let before = before.trim_end_matches(|c: char| !c.is_whitespace() && !"'\"`([=".contains(c));
    format!("{before}.../{file}")
}

#[cfg(test)]
#[test]
fn a_message_keeps_its_file_names_and_loses_its_folders() {
    for (message, expected) in [
        (
            "/home/ann/bin/amdmem: symbol lookup error: /home/ann/my rocm/libhip.so: undefined symbol: f",
            ".../amdmem: symbol lookup error: .../libhip.so: undefined symbol: f",
        ),
        (r"cannot load 'C:\Users\Ann Lee\hip.dll'", "cannot load '.../hip.dll'"),
        ("assertion in ann/src/a.cpp:12", "assertion in .../a.cpp:12"),
        (
            "libhip.so does not load: /home/ann/libhsa.so: no such file",
            "libhip.so does not load: .../libhsa.so: no such file",
        ),
        ("out of memory", "out of memory"),
    ] {
        assert_eq!(without_folders(message), expected);
    }
}
