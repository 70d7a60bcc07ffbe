//! Runs every `sql` example of the README and docs/, each in a folder and an engine of its own. Those in Rust are
//! doctests: this checks that src/lib.rs includes each page that has one.

use std::path::{Path, PathBuf};

/// Makes the files that the examples read.
#[cfg(feature = "cli")]
const FILES: &str = include_str!("docs_files.sql");
/// Makes the tables that they read.
#[cfg(feature = "cli")]
const TABLES: &str = include_str!("docs_tables.sql");

/// Each page's path in the repository, and the blocks of this language in it.
fn examples(language: &str) -> Vec<(PathBuf, Vec<String>)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs =
        std::fs::read_dir(root.join("docs")).unwrap().map(|entry| Path::new("docs").join(entry.unwrap().file_name()));
    let pages = docs.filter(|path| path.extension().is_some_and(|it| it == "md")).chain(["README.md".into()]);
    let with_blocks = pages.map(|path| {
        let text = std::fs::read_to_string(root.join(&path)).unwrap();
        let fenced = text.split("```").skip(1).step_by(2);
        (path, Vec::from_iter(fenced.filter_map(|block| Some(block.strip_prefix(language)?.to_owned()))))
    });
    with_blocks.filter(|(_, blocks)| !blocks.is_empty()).collect()
}

#[test]
fn every_page_with_rust_is_a_doctest() {
    for (page, _) in examples("rust") {
        let included = format!("#[doc = include_str!(\"../{}\")]", page.display());
        assert!(include_str!("../../src/lib.rs").contains(&included), "src/lib.rs lacks {included}");
    }
}

#[cfg(feature = "cli")]
#[test]
fn every_sql_example_runs() {
    let pages = examples("sql");
    assert!(pages.len() >= 4);
    for (page, example) in pages.iter().flat_map(|(page, blocks)| blocks.iter().map(move |block| (page, block))) {
        let folder = tempfile::tempdir().unwrap();
        for inner in ["logs/2025-01", "warehouse"] {
            std::fs::create_dir_all(folder.path().join(inner)).unwrap();
        }
        let mut program = std::process::Command::new(env!("CARGO_BIN_EXE_evenkeel"));
        let output = program.current_dir(&folder).args(["-c", TABLES, "-c", FILES, "-c", example]).output().unwrap();
        assert!(output.status.success(), "{}: {example}{}", page.display(), String::from_utf8_lossy(&output.stderr));
    }
}
