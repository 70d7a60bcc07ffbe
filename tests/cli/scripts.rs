//! Files of SQL, dot commands, the formats, and Ctrl-C away from a terminal.

use std::io::{BufRead, BufReader, Read, Write};

use crate::{CSV, bash, run, start, wait_until};

#[test]
fn files_run_in_order_and_a_failure_names_its_place() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        (
            "a.sql",
            "\u{feff}-- it's a note\r\n.mode csv\r\n.headers off\r\ncreate table t as select\n.5 as a;\n.read it's;b.sql",
        ),
        ("it's;b.sql", "from t;"),
        ("bad.sql", "select 1 as a;\n\n/* ; */\nselect\n  oops; select 2;"),
        ("loop.sql", ".read loop.sql"),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let bash = |line| bash(folder.path(), line);
    assert_eq!(bash("echo 'select 3; .quit\nselect 4' | evenkeel a.sql -i -c 'select 2'").1, "0.5\n2\n3\n");
    for (line, output, cause) in [
        ("evenkeel a.sql bad.sql", "0.5\n1\n", "starts at bad.sql:4"),
        ("evenkeel loop.sql", "", "nested more than 32"),
        ("evenkeel none.sql", "", "cannot read 'none.sql'"),
        ("evenkeel 'select 1'", "", "put -c before it"),
        ("evenkeel tcph", "", "the command \"tpch\""),
        ("evenkeel t.parquet", "", "is data"),
        ("evenkeel -c '.mode fancy'", "", "usage: .mode FORMAT"),
        ("evenkeel -c .nothing", "", ".help lists them"),
        ("evenkeel -c 'select 1' > /dev/full", "", "No space left"),
    ] {
        let (status, written, errors) = bash(line);
        assert!(status == 1 && written == output && errors.contains(cause), "{line}: {written} {errors}");
    }
}

#[test]
fn an_error_counts_lines_and_columns_from_the_start_of_the_script() {
    for (script, place) in [
        ("select 1;\n\n\nselect nope;\n", "at line 4, column 8:"),
        ("\u{feff}select 'é'; select nope", "at line 1, column 20:"),
        (".timer off\r\n-- a note\r\n  select 1,\r\n\tnope", "at line 4, column 2:"),
        ("select 1;\n\nselect ('x' || range)::int from range(1)", "starts at <stdin>:3"),
    ] {
        let errors = run(&CSV, script).2;
        assert!(errors.contains(place), "{script}: {errors}");
    }
    assert!(run(&["-c", "select 1;\n select nope"], "").2.contains("at line 2, column 9:"));
}

#[test]
fn text_stays_text_in_every_format() {
    let sql = r#"select e'=1|<b>*x*\n"\\_a_b ' as "a|b", null as n, -1 as n"#;
    for (options, expected) in [
        (&["json"][..], "[\n{\"a|b\":\"=1|<b>*x*\\n\\\"\\\\_a_b \",\"n\":null,\"n_1\":-1}\n]\n"),
        (&["markdown"], "| a\\|b | n | n |\n|---|---|--:|\n| =1\\|\\<b\\>\\*x\\*<br>\"\\\\\\_a_b&#32; | NULL | -1 |\n"),
        (&["tsv", "--escape-formulas"], "a|b\tn\tn\n\"'=1|<b>*x*\n\"\"\\_a_b \"\t\t-1\n"),
    ] {
        assert_eq!(run(&[&["-c", sql, "--format"], options].concat(), "").1, expected);
    }
    assert_eq!(run(&["--format", "json", "-c", "from range(0)"], "").1, "[]\n");
    let (_, _, errors) = run(&["-c", "select (chr(27) || '[2J')::int"], "");
    assert!(errors.contains("[2J") && !errors.contains('\u{1b}'), "{errors}");
}

#[test]
fn many_rows_keep_their_order_and_a_table_shows_their_ends() {
    let json = run(&["--format", "json", "--set", "threads=2", "-c", "from range(150000)"], "").1;
    let rows: Vec<serde_json::Value> = serde_json::from_str(&json).unwrap();
    assert!(rows.iter().map(|row| row["range"].as_u64().unwrap()).eq(0..150_000));
    for (rows, batch_rows) in [(100, 7), (101, 7), (5000, 3), (5000, 4096)] {
        let table = run(&["--set", &format!("batch_rows={batch_rows}"), "-c", &format!("from range({rows})")], "").1;
        let shown = table.lines().filter_map(|line| line.trim_matches(['│', ' ']).parse::<u32>().ok());
        assert!(shown.eq((0..rows).filter(|&row| rows == 100 || row < 20 || row >= rows - 20)), "{table}");
    }
}

#[test]
fn ctrl_c_ends_the_program_wherever_it_waits_and_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let copy =
        format!("copy (from range(1000000000000) where range % 1000000 = 0) to '{}/t.csv';", folder.path().display());
    // For more input, in a query, and on a reader that does not read.
    for sql in ["", &copy, "from range(1000000000000);"] {
        let mut child = start(&CSV);
        let (mut input, mut output) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
        write!(input, "select 1; {sql}").unwrap();
        output.read_line(&mut String::new()).unwrap();
        wait_until(|| sql != copy || folder.path().read_dir().unwrap().count() > 0);
        assert_eq!(bash(folder.path(), &format!("kill -INT {}", child.id())).0, 0);
        assert_eq!(child.wait().unwrap().code(), Some(130), "{sql}");
        assert_eq!(child.stderr.take().unwrap().read(&mut [0]).unwrap(), 0);
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn ctrl_c_leaves_nothing_of_data_that_was_being_generated() {
    let folder = tempfile::tempdir().unwrap();
    let mut child = start(&["tpch", "--scale", "100", "--data", folder.path().join("data").to_str().unwrap()]);
    wait_until(|| folder.path().read_dir().unwrap().count() > 0);
    assert_eq!(bash(folder.path(), &format!("kill -INT {}", child.id())).0, 0);
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
