//! `--flamegraph`, `--report` and `--trace` on the command line.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Output};

use pprof::protos::{Message, Profile};

fn evenkeel(folder: &Path, arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_evenkeel")).current_dir(folder).args(arguments).output().unwrap()
}

fn files(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn one_query_writes_the_files_that_were_named() {
    let folder = tempfile::tempdir().unwrap();
    let sql =
        "set threads = 2; create view v as from range(9000); explain analyze select sum(range) from v; drop view v";
    let output =
        evenkeel(folder.path(), &["-c", sql, "--flamegraph", "f.svg", "--report", "r.html", "--trace", "t.json"]);
    assert!(output.status.success(), "{output:?}");
    assert_eq!(files(folder.path()), ["f.svg", "r.html", "t.json"]);
    for name in files(folder.path()) {
        assert!(fs::read_to_string(folder.path().join(&name)).unwrap().contains("select sum(range) from v"), "{name}");
    }
}

#[test]
fn several_queries_each_get_files_and_the_last_has_the_named_ones_even_if_it_fails() {
    let folder = tempfile::tempdir().unwrap();
    let sql = "select 4001; select ('x' || range)::int from range(4002)";
    let output = evenkeel(folder.path(), &["-c", sql, "--report", "r.html", "--flamegraph", "f.pb.gz"]);
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert_eq!(files(folder.path()), ["f-1.pb.gz", "f-2.pb.gz", "f.pb.gz", "r-1.html", "r-2.html", "r.html"]);
    for (name, text) in [("r-1.html", "select 4001"), ("r-2.html", "range(4002)"), ("r.html", "range(4002)")] {
        assert!(fs::read_to_string(folder.path().join(name)).unwrap().contains(text), "{name}");
    }
    let mut message = Vec::new();
    flate2::read::GzDecoder::new(fs::File::open(folder.path().join("f.pb.gz")).unwrap())
        .read_to_end(&mut message)
        .unwrap();
    assert!(Profile::parse_from_bytes(&message).unwrap().string_table.iter().any(|name| name == "cpu"));
}

#[test]
fn a_file_that_cannot_be_written_is_refused_before_the_query_runs() {
    let folder = tempfile::tempdir().unwrap();
    let cases = [
        ("--flamegraph", "f.png", "ends in .svg"),
        ("--report", "none/r.html", "no folder"),
        ("--trace", ".", "name of a file"),
    ];
    for (flag, file, cause) in cases {
        let output = evenkeel(folder.path(), &["-c", "select 1", flag, file]);
        assert!(!output.status.success() && output.stdout.is_empty(), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_profiling_signal_is_caught_only_when_a_flamegraph_is_asked_for() {
    use std::io::BufRead;
    use std::process::Stdio;

    let folder = tempfile::tempdir().unwrap();
    let is_caught = |flag: &str, file: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_evenkeel"));
        command.current_dir(folder.path()).args(["--format", "csv", "-c", "from range(1000000000)", flag, file]);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        // The query cannot end while nobody reads its rows.
        let mut rows = std::io::BufReader::new(child.stdout.take().unwrap());
        rows.read_line(&mut String::new()).unwrap();
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        child.kill().and_then(|()| child.wait()).unwrap();
        let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
        u64::from_str_radix(caught.trim(), 16).unwrap() >> (libc::SIGPROF - 1) & 1 == 1
    };
    assert!(!is_caught("--report", "r.html") && is_caught("--flamegraph", "f.svg"));
}
