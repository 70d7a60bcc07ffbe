//! The command line, run as a user runs it.

mod benchmarks;
mod manual;
mod pipes;
mod scripts;
mod terminal;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

const CSV: [&str; 3] = ["--format", "csv", "--no-header"];

fn start(arguments: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_evenkeel"));
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// The exit status, standard output and standard error.
fn run(arguments: &[&str], input: impl AsRef<[u8]>) -> (i32, String, String) {
    let mut child = start(arguments);
    child.stdin.take().unwrap().write_all(input.as_ref()).unwrap();
    let output = child.wait_with_output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

/// Runs a line of bash in `folder`, with `evenkeel` on the path.
fn bash(folder: &std::path::Path, line: &str) -> (i32, String, String) {
    let program = std::path::Path::new(env!("CARGO_BIN_EXE_evenkeel"));
    let path = format!("{}:{}", program.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let output = Command::new("bash").args(["-c", line]).env("PATH", path).current_dir(folder).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

/// Waits for something that is sure to happen.
#[track_caller]
fn wait_until(mut has_happened: impl FnMut() -> bool) {
    let started = std::time::Instant::now();
    while !has_happened() {
        assert!(started.elapsed().as_secs() < 120, "it never happened");
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}

#[test]
fn csv_tells_null_from_empty_text_and_quotes_what_it_must() {
    let sql = "select null as \"a,b\", '' as e, 'say \"hi\"' as q, 'x\ny' as n, 1.50 as d, date '2020-02-29' as t";
    let expected = "\"a,b\",e,q,n,d,t\n,\"\",\"say \"\"hi\"\"\",\"x\ny\",1.50,2020-02-29\n";
    assert_eq!(run(&["--format", "csv", "-c", sql], ""), (0, expected.to_owned(), String::new()));
}

#[test]
fn only_queries_print_and_the_first_error_ends_the_script() {
    let script = "create table t as select 1 as a; -- a note; no more\nselect a, ';' from t; select b from t; select 2";
    let (status, output, errors) = run(&CSV, script);
    assert_eq!((status, output.as_str()), (1, "1,;\n"));
    assert!(errors.starts_with("Error: ") && errors.contains("\"b\""), "{errors}");
    assert_eq!(run(&CSV, "\u{feff}select 1;;\r\nselect 2 -- the end").1, "1\n2\n");
    assert!(run(&CSV, b"select '\xe9';").2.contains("UTF-8"));
}

#[test]
fn a_statement_runs_as_soon_as_its_semicolon_arrives() {
    let mut child = start(&CSV);
    let (mut input, mut lines) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    for (piece, answer) in [(&b"select 1; select 'a;\xc3"[..], "1"), (b"\xa9';", "\"a;é\"")] {
        input.write_all(piece).unwrap();
        assert_eq!(lines.next().unwrap().unwrap(), answer);
    }
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn tables_are_aligned_cut_short_and_safe_for_a_terminal() {
    let sql = "select range * 50 as n, '\u{1b}[2J' as t from range(5)";
    let (_, output, _) = run(&["--max-rows", "2", "-c", sql], "");
    let rows = "│      0 │ \\u{1b}[2J │\n│      … │ …         │\n│    200 │";
    assert!(output.contains(rows) && output.ends_with("5 rows (2 shown)\n"), "{output}");
}

#[test]
fn a_closed_pipe_ends_the_program_quietly() {
    let mut child = start(&["--format", "csv", "-c", "select * from range(1000000000000)"]);
    assert_eq!(BufReader::new(child.stdout.take().unwrap()).lines().nth(1).unwrap().unwrap(), "0");
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
}

#[test]
fn options_become_settings() {
    let arguments = [&CSV[..], &["--memory-limit", "256MiB", "--set", "threads=3"]].concat();
    assert_eq!(run(&arguments, "show memory_limit; show threads").1, "256MiB\n3\n");
    let (status, _, errors) = run(&["--set", "thread=3"], "");
    assert!(status == 1 && errors.contains("did you mean \"threads\""), "{errors}");
    assert_eq!(run(&["--set", "threads"], "").0, 2);
}

#[test]
fn tpch_leaves_a_folder_of_other_files_alone() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("notes.txt"), "mine").unwrap();
    let (status, _, errors) = run(&["tpch", "--data", folder.path().to_str().unwrap()], "");
    assert!(status == 1 && errors.contains("has no region.parquet"), "{errors}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    for wrong in ["--scale=0", "--scale=nan", "--queries=23"] {
        assert_eq!(run(&["tpch", wrong], "").0, 2);
    }
}
