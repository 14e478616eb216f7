//! The modules of `src` import only those before them, and no two neighbours import each other.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

const MODULES: [&str; 20] = [
    "error",
    "size",
    "pci",
    "selector",
    "allocator",
    "fact",
    "platform",
    "limit",
    "finding",
    "files",
    "rocm",
    "host",
    "amdgpu",
    "wddm",
    "machine",
    "claim",
    "plan",
    "report",
    "snapshot",
    "run",
];

fn source_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

/// A file's or a folder's code, without comments and white space.
fn code(path: &Path) -> String {
    if path.is_dir() {
        return entries(path).map(|path| code(&path)).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).flat_map(str::split_whitespace).collect()
}

/// The names that directly follow `prefix` in a path, also inside braces.
fn names_after(code: &str, prefix: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let mut add =
        |rest: &str| names.insert(rest.chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect());
    for rest in code.split(prefix).skip(1) {
        if !rest.starts_with('{') {
            add(rest);
            continue;
        }
        let mut depth = 0;
        for (at, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            if depth == 0 {
                break;
            } else if depth == 1 && matches!(c, '{' | ',') {
                add(&rest[at + 1..]);
            }
        }
    }
    names.remove("");
    names
}

#[test]
fn each_module_imports_only_those_before_it() {
    let stem = |path: &PathBuf| path.file_stem().unwrap().to_str().unwrap().to_owned();
    let modules: Vec<_> = entries(&source_folder()).filter(|path| stem(path) != "lib").collect();
    assert_eq!(modules.iter().map(stem).collect::<BTreeSet<_>>(), MODULES.map(String::from).into());
    for module in modules {
        let place = MODULES.iter().position(|name| *name == stem(&module)).unwrap();
        let imported = names_after(&code(&module), "crate::");
        let later: Vec<_> =
            imported.iter().filter(|name| !MODULES[..=place].contains(&name.as_str())).collect();
        assert!(later.is_empty(), "{} imports {later:?}", module.display());
    }
    assert!(names_after(&code(&source_folder().join("machine")), "crate::").contains("amdgpu"));
}

#[test]
fn only_the_root_switches_a_subject_on() {
    for module in entries(&source_folder()).filter(|path| !path.ends_with("lib.rs")) {
        for subject in ["claim", "plan", "report"] {
            assert!(!code(&module).contains(&format!("feature=\"{subject}\"")), "{}", module.display());
        }
    }
}

#[test]
fn no_two_files_of_a_folder_import_each_other() {
    let mut folders = vec![source_folder()];
    while let Some(folder) = folders.pop() {
        let (inner, files): (Vec<_>, Vec<_>) = entries(&folder).partition(|path| path.is_dir());
        let stem = |file: &Path| file.file_stem().unwrap().to_str().unwrap().to_owned();
        let imports: BTreeSet<_> = files
            .iter()
            .flat_map(|file| names_after(&code(file), "super::").into_iter().map(|name| (stem(file), name)))
            .collect();
        for (from, to) in &imports {
            assert!(
                !imports.contains(&(to.clone(), from.clone())),
                "{from} and {to} in {}",
                folder.display()
            );
        }
        folders.extend(inner);
    }
}
