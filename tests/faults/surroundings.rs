//! Real trouble that needs no privileges: files that change, a spill folder that fails, and users' code that panics.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use evenkeel::arrow::array::AsArray;
use evenkeel::arrow::datatypes::{DataType, Int64Type};
use evenkeel::{Engine, ErrorKind, ScalarFunction};

use crate::workload::answer;
use crate::{engine, open_files_under, run};

const FORMATS: [(&str, &str); 5] =
    [("parquet", "(row_group_size 20000, compression none)"), ("csv", ""), ("csv.gz", ""), ("json", ""), ("arrow", "")];

/// Rows of one length, each of which tells the file's edition.
fn write_edition(engine: &Engine, path: &Path, options: &str, edition: usize, rows: usize) {
    let query = format!("select {edition} * 1000000 + range n from range({rows})");
    run(engine, &format!("copy ({query}) to '{}' {options}", path.display())).unwrap();
}

/// Ways to put the contents of one file in the place of another.
const CHANGES: [fn(&Path, &Path); 4] = [
    |new, old| fs::rename(new, old).unwrap(),
    |new, old| fs::write(old, fs::read(new).unwrap()).unwrap(),
    |new, old| {
        let mut file = File::options().write(true).open(old).unwrap();
        let (modified, bytes) = (file.metadata().unwrap().modified().unwrap(), fs::read(new).unwrap());
        file.write_all(&bytes).unwrap();
        file.set_len(bytes.len() as u64).and_then(|()| file.set_modified(modified)).unwrap();
    },
    |new, old| fs::remove_file(old).and_then(|()| fs::copy(new, old).map(drop)).unwrap(),
];

/// Waits until the file is old enough for its metadata to be kept, and for a write to move its times.
fn settle(path: &Path) {
    use std::os::unix::fs::MetadataExt;
    let file = path.metadata().unwrap();
    let changed = std::time::Duration::new(file.ctime() as u64, file.ctime_nsec() as u32);
    let ticks = std::time::Duration::from_millis(if file.ctime_nsec() == 0 { 2100 } else { 60 });
    while std::time::UNIX_EPOCH.elapsed().unwrap() < changed + ticks {
        std::thread::sleep(ticks / 4);
    }
}

#[test]
fn a_file_that_changed_between_queries_is_read_afresh() {
    let (engine, folder) = (engine(&[]), tempfile::tempdir().unwrap());
    for (extension, options) in FORMATS {
        let [old, new] = ["old", "new"].map(|name| folder.path().join(format!("{name}.{extension}")));
        let least = engine.prepare(&format!("select min(n) from '{}' where n < 9000000", old.display())).unwrap();
        let edition_read = || least.query().run().and_then(|mut rows| answer(&mut rows));
        write_edition(&engine, &old, options, 1, 50);
        for (edition, change) in (2..).zip(CHANGES) {
            settle(&old);
            assert_eq!(edition_read().unwrap(), [format!("{}000000", edition - 1)]);
            write_edition(&engine, &new, options, edition, 50);
            change(&new, &old);
            assert_eq!(edition_read().unwrap(), [format!("{edition}000000")]);
        }
        fs::remove_file(&old).unwrap();
        assert_eq!(edition_read().unwrap_err().kind(), ErrorKind::Io);
    }
}

#[test]
fn a_file_that_changes_during_a_query_gives_its_old_rows_or_an_error() {
    const ROWS: usize = 140_000;
    let (writer, folder) = (engine(&[]), tempfile::tempdir().unwrap());
    // So little may wait for the reader that most of the file is unread when it changes.
    let engine = engine(&[("threads", "1"), ("memory_limit", "4MiB"), ("batch_rows", "1024")]);
    let truncate: fn(&Path, &Path) = |_, old| File::options().write(true).open(old).unwrap().set_len(999).unwrap();
    for (extension, options) in FORMATS {
        let [first, second, path] = ["1", "2", "data"].map(|name| folder.path().join(format!("{name}.{extension}")));
        write_edition(&writer, &first, options, 1, ROWS);
        write_edition(&writer, &second, options, 2, ROWS);
        for change in [CHANGES[2], truncate, CHANGES[0]] {
            fs::copy(&first, &path).unwrap();
            settle(&path);
            let mut rows = engine.sql(&format!("select n // 1000000, n from '{}'", path.display())).unwrap();
            let mut seen = rows.next().unwrap().unwrap().num_rows();
            change(&second, &path);
            loop {
                match rows.next_text() {
                    Ok(Some(text)) => {
                        assert!(text.rows().all(|mut row| row.next() == Some(Some("1"))), "{extension}");
                        seen += text.rows().len();
                    }
                    Ok(None) => break assert_eq!(seen, ROWS),
                    Err(error) => break assert!(error.to_string().contains("it changed"), "{extension}: {error}"),
                }
            }
        }
    }
}

#[test]
fn the_wait_for_a_pipes_writer_can_be_ended() {
    let (engine, folder) = (engine(&[]), tempfile::tempdir().unwrap());
    let pipe = folder.path().join("pipe.parquet");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let query = engine.query(&format!("from '{}'", pipe.display())).timeout(std::time::Duration::from_millis(50));
    assert_eq!(query.run().unwrap_err().kind(), ErrorKind::TimedOut);
}

#[test]
fn a_spill_folder_that_fails_matters_only_to_a_query_that_must_spill() {
    let engine = engine(&[("threads", "1"), ("temp_dir", "/absent/folder"), ("memory_limit", "8MiB")]);
    let groups = |count| run(&engine, &format!("select count(distinct hash(range)) from range({count})"));
    assert_eq!(groups(1000).unwrap(), ["1000"]);
    assert!(groups(4_000_000).unwrap_err().to_string().contains("'/absent/folder'"));
    assert_eq!((engine.usage(), groups(10).unwrap()), (Default::default(), vec!["10".to_owned()]));
}

#[test]
fn a_table_that_cannot_spill_does_not_keep_others_from_it() {
    let folder = tempfile::tempdir().unwrap();
    let engine = engine(&[("threads", "1"), ("temp_dir", "/absent/folder"), ("memory_limit", "32MiB")]);
    run(&engine, "create table stuck as select hash(range) h from range(1000000)").unwrap();
    engine.set("temp_dir", folder.path().to_str().unwrap()).unwrap();
    run(&engine, "create table more as select hash(range) h from range(3000000)").unwrap();
    assert!(engine.usage().spill_bytes > 0);
}

#[test]
#[cfg(target_os = "linux")]
fn spill_files_have_no_name_and_are_private() {
    let folder = tempfile::tempdir().unwrap();
    let engine = engine(&[("temp_dir", folder.path().to_str().unwrap()), ("force_spill", "true")]);
    run(&engine, "create table t as from range(10)").unwrap();
    let modes = open_files_under(folder.path()).into_iter().map(|file| file.metadata().unwrap().permissions().mode());
    assert_eq!(modes.map(|mode| mode & 0o777).collect::<Vec<_>>(), [0o600]);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_panic_in_a_users_function_fails_that_query_alone() {
    let engine = engine(&[("force_split", "true")]);
    let brittle = ScalarFunction::new("brittle", [DataType::Int64], DataType::Int64, |args, _| {
        assert!(!args[0].as_primitive::<Int64Type>().values().contains(&9_999), "it broke");
        Ok(args[0].clone())
    });
    engine.register_function(brittle).unwrap();
    let mut bystander = engine.sql("select brittle(range) from range(10000, 110000)").unwrap();
    let read = bystander.next().unwrap().unwrap().num_rows();
    for sql in [
        "select brittle(9999)",
        "select sum(brittle(range)) from range(20000)",
        "create table t as from range(20000) a join range(20000) b on brittle(a.range) = b.range select a.range",
        "from range(20000) order by brittle(range)",
    ] {
        let error = run(&engine, sql).unwrap_err();
        assert!(error.kind() == ErrorKind::External && error.to_string().contains("it broke"), "{sql}: {error}");
    }
    assert_eq!(read + bystander.map(|batch| batch.unwrap().num_rows()).sum::<usize>(), 100_000);
    assert_eq!(engine.usage(), Default::default());
}
