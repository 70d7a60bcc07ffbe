//! Inputs that take far more memory to read than they have bytes. That memory counts against the limit.

use std::sync::Arc;

use evenkeel::arrow::array::{
    ArrayRef, DictionaryArray, Int8Array, Int32Array, Int64Array, ListArray, ListViewArray, RecordBatch, RunArray,
    StringArray,
};
use evenkeel::arrow::buffer::OffsetBuffer;
use evenkeel::arrow::datatypes::{Field, FieldRef};
use evenkeel::arrow::ipc::CompressionType;
use evenkeel::arrow::ipc::writer::{FileWriter, IpcWriteOptions};
use evenkeel::{Engine, ErrorKind};

use crate::{engine, run};

fn limited(limit: &str) -> Engine {
    engine(&[("threads", "1"), ("memory_limit", limit)])
}

#[track_caller]
fn assert_refused(engine: &Engine, sql: &str, consumer: &str) {
    let error = run(engine, sql).unwrap_err();
    assert!(error.kind() == ErrorKind::OutOfMemory && error.to_string().contains(consumer), "{sql}: {error}");
}

#[test]
fn the_index_of_a_long_row_is_reserved() {
    let (folder, commas) = (tempfile::tempdir().unwrap(), ",".repeat(1 << 19));
    let read = |name: &str, text: String| {
        std::fs::write(folder.path().join(name), text).unwrap();
        format!("select count(a) from '{}'", folder.path().join(name).display())
    };
    for (sql, rows) in [
        (read("first.csv", format!("a,b\n1,2{commas}\n")), "1"),
        (read("late.csv", format!("a,b\n{}1,2{commas}\n", "1,2\n".repeat(9000))), "9001"),
        (read("list.json", format!("{{\"a\": [{}]}}", ["null"; 1 << 17].join(","))), "1"),
    ] {
        assert_refused(&limited("5MiB"), &sql, "a long row");
        assert_eq!(run(&limited("32MiB"), &sql).unwrap(), [rows]);
    }
    let in_a_string = read("string.json", format!("{{\"a\": \"\\\"{commas}\"}}"));
    assert_eq!(run(&limited("5MiB"), &in_a_string).unwrap(), ["1"]);
}

fn item_of(items: &ArrayRef) -> FieldRef {
    Field::new_list_field(items.data_type().clone(), true).into()
}

/// So many lists, each of all the items.
fn views(items: ArrayRef, lists: usize) -> ArrayRef {
    let sizes = vec![items.len() as i32; lists];
    Arc::new(ListViewArray::new(item_of(&items), vec![0; lists].into(), sizes.into(), items, None))
}

fn one_list(items: ArrayRef) -> ArrayRef {
    Arc::new(ListArray::new(item_of(&items), OffsetBuffer::from_lengths([items.len()]), items, None))
}

fn one_run(value: ArrayRef, rows: i32) -> ArrayRef {
    Arc::new(RunArray::try_new(&Int32Array::from(vec![rows]), &value).unwrap())
}

/// Calls `check` with an engine in which `t` is the column: first in memory, and then in a compressed file.
fn as_tables(column: ArrayRef, limit: &str, check: impl Fn(&Engine)) {
    let (batch, engine) = (RecordBatch::try_from_iter([("a", column)]).unwrap(), limited(limit));
    engine.register_batches("t", batch.schema_ref(), [batch.clone()]).unwrap();
    check(&engine);
    let (file, engine) = (tempfile::Builder::new().suffix(".arrow").tempfile().unwrap(), limited(limit));
    let options = IpcWriteOptions::default().try_with_compression(Some(CompressionType::ZSTD)).unwrap();
    let mut writer = FileWriter::try_new_with_options(file.as_file(), &batch.schema(), options).unwrap();
    writer.write(&batch).and_then(|()| writer.finish()).unwrap();
    engine.register_path("t", file.path()).unwrap();
    check(&engine);
}

#[test]
fn values_that_arrow_arrays_share_are_reserved_before_they_are_copied() {
    let numbers = |count: i64| Arc::new(Int64Array::from_iter_values(0..count)) as ArrayRef;
    let long_text = || Arc::new(StringArray::from(vec!["x".repeat(1 << 20)]));
    for column in [
        views(numbers(4000), 4000),
        views(long_text(), 4000),
        views(views(views(numbers(1000), 1000), 1000), 1000),
        one_list(one_run(numbers(1), i32::MAX)),
        one_run(one_list(numbers(4000)), 4000),
        one_list(Arc::new(DictionaryArray::new(Int8Array::from(vec![0; 4000]), one_list(numbers(4000))))),
    ] {
        as_tables(column, "8MiB", |engine| assert_refused(engine, "select max(len(a)) from t", "Arrow scan"));
    }
    // A part at a time, these fit.
    for (column, sum) in [(views(numbers(20), 20_000), "400000"), (one_run(one_list(numbers(3)), 9000), "27000")] {
        as_tables(column, "8MiB", |engine| assert_eq!(run(engine, "select sum(len(a)) from t").unwrap(), [sum]));
    }
    let runs =
        RunArray::try_new(&Int32Array::from(vec![3, 5000, 9000]), &Int64Array::from(vec![Some(1), None, Some(2)]));
    as_tables(Arc::new(runs.unwrap()), "8MiB", |engine| {
        assert_eq!(run(engine, "select sum(a) from t").unwrap(), ["8003"])
    });
    as_tables(one_run(long_text(), 4000), "8MiB", |engine| {
        assert_eq!(run(engine, "select count(a) from t").unwrap(), ["4000"]);
    });
}
