//! Reading and writing files, through the command line. Each test makes its files in a folder of its own.
#![cfg(feature = "cli")]

mod copy;
mod csv;
mod json;
mod sets;

use std::path::PathBuf;
use std::process::{Command, Output};

struct Folder(tempfile::TempDir);

impl Folder {
    fn with<T: AsRef<[u8]>>(files: &[(&str, T)]) -> Self {
        let folder = Self::empty();
        files.iter().for_each(|(name, contents)| folder.write(name, contents));
        folder
    }

    fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// The paths and sizes of all files below `name`, hidden ones too.
    fn files(&self, name: &str) -> Vec<(String, u64)> {
        let entries = walkdir::WalkDir::new(self.path(name)).sort_by_file_name().into_iter().map(Result::unwrap);
        let files = entries.filter(|entry| entry.file_type().is_file());
        let relative = |path: &std::path::Path| path.strip_prefix(self.0.path()).unwrap().display().to_string();
        files.map(|file| (relative(file.path()), file.metadata().unwrap().len())).collect()
    }

    /// With few descriptors, so that no test may keep many files open.
    fn run(&self, sql: &str) -> Output {
        let mut command = Command::new("sh");
        command.args(["-c", "ulimit -n 48 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_evenkeel")]);
        command.args(["--format", "csv", "--no-header", "--set", "threads=3", "-c", sql]);
        command.current_dir(self.0.path()).output().unwrap()
    }

    #[track_caller]
    fn rows(&self, sql: &str) -> String {
        let output = self.run(sql);
        assert!(output.status.success(), "{sql}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The names and types of a table's columns.
    #[track_caller]
    fn columns(&self, table: &str) -> String {
        let described =
            self.rows(&format!("select column_name || ' ' || column_type from (describe select * from {table})"));
        described.replace('"', "").lines().collect::<Vec<_>>().join(", ")
    }

    #[track_caller]
    fn fails(&self, sql: &str, with: &str) {
        let output = self.run(sql);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains(with), "{sql}: {message}");
    }
}

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, text).unwrap();
    encoder.finish().unwrap()
}
