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

#[test]
fn no_script_or_data_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let own = [("q1.sql", "select 1"), ("rows.json", "[{\"a\": 1}]"), ("t-2.json", "{\"a\": 2}")];
    own.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    for (line, status, cause) in [
        ("--report q1.sql q1.sql", 2, "ends in .html"),
        ("--trace q1.sql q1.sql", 2, "ends in .json"),
        ("--flamegraph q1.sql q1.sql", 2, "ends in .svg"),
        ("bench . --json q1.sql", 2, "ends in .json"),
        ("--trace rows.json q1.sql", 2, "other than a trace"),
        ("bench . --json rows.json", 2, "other than results"),
        ("bench . --json same.json --trace ./same.json", 2, "for both"),
        ("--trace same.json tpch --json same.json", 2, "for both"),
        ("--trace t.json q1.sql q1.sql", 1, "cannot write 't-2.json'"),
        ("--trace t.json --report /dev/null q1.sql", 0, ""),
        ("bench . --runs 1 --json r.json", 0, ""),
        ("bench . --runs 1 --json r.json", 0, ""),
    ] {
        let output = evenkeel(folder.path(), &line.split(' ').collect::<Vec<_>>());
        assert_eq!(output.status.code(), Some(status), "{line}: {output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{line}: {output:?}");
    }
    own.iter().for_each(|(name, text)| assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), *text));
}

#[test]
fn a_report_is_written_if_any_plan_ran_and_else_a_note_says_so() {
    let failing = "select ('x' || range)::int as n from range(9)";
    for (sql, is_written) in [
        (format!("create table t as {failing}"), true),
        (format!("create table t (n int); insert into t {failing}"), true),
        (format!("copy ({failing}) to 't.csv'"), true),
        (format!("explain analyze {failing}"), true),
        (format!("explain {failing}"), false),
        ("set threads = 2".into(), false),
        ("select nope".into(), false),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let errors = String::from_utf8(evenkeel(folder.path(), &["-c", &sql, "--report", "r.html"]).stderr).unwrap();
        let report = fs::read_to_string(folder.path().join("r.html")).unwrap_or_default();
        assert_eq!(report.contains("range(9)"), is_written, "{sql}");
        assert_eq!(errors.contains("'r.html' was not written"), !is_written, "{sql}: {errors}");
    }
}

#[test]
fn a_note_on_few_samples_names_the_file_that_has_them() {
    let folder = tempfile::tempdir().unwrap();
    for (sql, names) in
        [("select 1", &["f.svg"][..]), ("select 1; select 2; select 3", &["f-1.svg", "f-2.svg", "f-3.svg"])]
    {
        let errors = String::from_utf8(evenkeel(folder.path(), &["-c", sql, "--flamegraph", "f.svg"]).stderr).unwrap();
        // On a slow machine a statement may have enough samples, and so no note.
        let mut names = names.iter();
        assert!(errors.lines().all(|note| names.any(|name| note.contains(&format!("'{name}' has only")))), "{errors}");
        assert!(!errors.contains(" 1 samples"), "{errors}");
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
