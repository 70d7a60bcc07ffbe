//! Data that arrives through pipes.

use std::io::Write;

use evenkeel::{Engine, ErrorKind};

use crate::{CSV, bash, run};

const EVENKEEL: &str = "evenkeel --format csv --no-header --temp-dir temp";

#[test]
fn every_format_is_read_from_every_kind_of_pipe_and_replayed() {
    let folder = tempfile::tempdir().unwrap();
    let names = ["t.csv", "t.csv.gz", "t.jsonl", "t.json.zst", "t.parquet", "t.arrow"];
    let copies =
        names.map(|name| format!("copy (select range as a, 'x' || range as b from range(20000)) to '{name}';"));
    assert_eq!(bash(folder.path(), &format!("mkdir temp; mkfifo fifo; evenkeel -c \"{}\"", copies.concat())).0, 0);
    let sql =
        |path: &str| format!("select sum(a) from '{path}'; select count(*) from '{path}' x join '{path}' y using (b)");
    let query = |path: &str| format!("{EVENKEEL} -c \"{}\"", sql(path));
    let mut lines = names.map(|name| format!("cat {name} | {}", query("/dev/stdin"))).to_vec();
    lines.push(format!("{} < t.csv.gz", query("/dev/stdin")));
    lines.push(format!("{} 3< <(cat t.parquet)", query("/dev/fd/3")));
    lines.push(format!("cat t.jsonl > fifo & {}", query("fifo")));
    lines.push(format!("cat t.csv > fifo & {} < fifo", query("/dev/stdin")));
    for line in lines {
        assert_eq!(bash(folder.path(), &line), (0, "199990000\n20000\n".into(), String::new()), "{line}");
    }
    assert_eq!(folder.path().join("temp").read_dir().unwrap().count(), 0);
}

#[test]
fn a_pipe_is_never_silently_empty() {
    let from_input =
        |options: &[&str], input: &str| run(&[&CSV, options, &["-c", "from '/dev/stdin'"]].concat(), input);
    assert_eq!(from_input(&[], " [\n {\"a\": 1}]").1, "1\n");
    assert_eq!(from_input(&[], "[a],b\n1,2").1, "1,2\n");
    for ((status, _, errors), cause) in [
        (from_input(&[], ""), "nothing was written"),
        (from_input(&[], "a,b\n1,2\n3\n"), "'/dev/stdin', line 3"),
        (from_input(&["--set", "temp_limit=1KB"], &"1\n".repeat(1000)), "temp_limit is reached"),
        (run(&CSV, "from '/dev/stdin'; select 1"), "standard input holds the SQL"),
    ] {
        assert!(status == 1 && errors.contains(cause), "{errors}");
    }
}

#[test]
fn a_fifo_gives_what_its_last_writer_wrote_and_never_a_part() {
    let folder = tempfile::tempdir().unwrap();
    bash(folder.path(), "mkfifo fifo");
    let (engine, path) = (Engine::with_settings([("threads", "1")]).unwrap(), folder.path().join("fifo"));
    let sql = format!("select sum(a) from '{}'", path.display());
    let sum = || engine.sql(&sql)?.preview(1, 0, 9).map(|mut it| it.rows[0][0].take().unwrap());
    let impatient = || engine.query(&sql).timeout(std::time::Duration::from_millis(100)).run().unwrap_err();
    std::thread::scope(|scope| {
        assert_eq!(impatient().kind(), ErrorKind::TimedOut);
        scope.spawn(|| std::fs::write(&path, "a\n1\n2\n").unwrap());
        assert_eq!([sum().unwrap(), sum().unwrap()], ["3", "3"]);
    });
    std::fs::write(&path, "a\n5\n").unwrap();
    assert_eq!(sum().unwrap(), "5");
    let mut writer = std::fs::File::create(&path).unwrap();
    writer.write_all(b"a\n7\n").unwrap();
    crate::wait_until(|| impatient().to_string().contains("part of the way"));
    writer.write_all(b"8\n").unwrap();
    drop(writer);
    assert_eq!(sum().unwrap_err().kind(), ErrorKind::Io);
}
