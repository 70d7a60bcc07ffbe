//! Globs, folders, partitions, Arrow IPC and ranges.

use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, RecordBatch};
use arrow::datatypes::Int8Type;

use crate::Folder;

#[test]
fn columns_are_matched_by_name_and_widened() {
    let folder =
        Folder::with(&[("a.csv", "x,d\n1.50,01/02/2025\n"), ("b.csv", "D,y,x\n31/01/2025,1,none\n"), ("c.csv", "")]);
    assert_eq!(folder.rows("from '*.csv'"), "1.50,2025-02-01,\nnone,2025-01-31,1\n");
    folder.rows("copy (select 1 as n, {'p': 1} as s) to 'a.parquet'; copy (select {'q': 2} as s, 2.5 as N, 'z' as t) to 'b.parquet'");
    assert_eq!(folder.rows("select n, s.p, s.q, t from '*.parquet'"), "1.0,1,,\n2.5,,2,z\n");
    assert_eq!(folder.rows("select t from '*.parquet' where n < 2 and t is null"), "\n");
    let listed = "select filename from read_parquet(['b.parquet', 'a.parquet'], filename = true)";
    assert_eq!(folder.rows(listed), "b.parquet\na.parquet\n");
    folder.fails("from '.'", "differ in format");
}

#[test]
fn a_folder_as_spark_writes_it() {
    let folder = Folder::with(&[
        ("t/_SUCCESS", ""),
        ("t/README.md", "notes"),
        ("t/_temporary/0/part-9.csv", "v\n9\n"),
        ("t/year=2024/city=a%2Fb/.part-0.csv.crc", "crc"),
        ("t/year=2024/city=a%2Fb/part-0.csv", "v\n1\n"),
        ("t/year=2025/city=007/part-0.csv", "v\n2\n"),
        ("t/year=__HIVE_DEFAULT_PARTITION__/city=x/part-0.csv", "v\n3\n"),
    ]);
    for table in ["'t'", "'t/**/*.csv'", "'t/year=*'"] {
        assert_eq!(folder.rows(&format!("select v, year + 0, city from {table}")), "1,2024,a/b\n2,2025,007\n3,,x\n");
    }
    assert_eq!(folder.rows("select v from 't' where year is null or v + year = 2025"), "1\n3\n");
    let profile = folder.rows("explain (analyze, format json) select v from 't' where year > 2024");
    assert!(profile.replace([' ', '"'], "").contains("files_pruned:2"), "{profile}");
}

#[test]
fn tables_with_a_log_are_refused_by_name() {
    for (log, name) in
        [("_delta_log/0.json", "Delta Lake"), ("metadata/v1.metadata.json", "Iceberg"), (".hoodie/x", "Hudi")]
    {
        let folder = Folder::with(&[(&format!("t/{log}"), "{}"), ("t/data/k=1/a.parquet", "")]);
        for sql in [
            "from 't'",
            "from 't/data/*/*.parquet'",
            "copy (select 1 k, 2 v) to 't/data' (format parquet, partition_by k, append)",
        ] {
            folder.fails(sql, name);
        }
    }
}

#[test]
fn many_tiny_files_keep_their_order() {
    let folder = Folder::empty();
    (0..400).for_each(|file| folder.write(&format!("t/{file:03}.jsonl"), format!("{{\"n\":{file}}}")));
    assert_eq!(folder.rows("from 't'"), folder.rows("from range(400)"));
}

#[test]
fn an_arrow_stream_may_replace_its_dictionary() {
    let batch = |words: [&str; 2]| {
        RecordBatch::try_from_iter([("w", Arc::new(DictionaryArray::<Int8Type>::from_iter(words)) as ArrayRef)])
            .unwrap()
    };
    let mut writer = arrow::ipc::writer::StreamWriter::try_new(Vec::new(), &batch(["", ""]).schema()).unwrap();
    [["a", "b"], ["c", "c"]].into_iter().for_each(|words| writer.write(&batch(words)).unwrap());
    let stream = writer.into_inner().unwrap();
    let folder = Folder::with(&[("t.arrows", &stream[..]), ("cut.arrows", &stream[..stream.len() - 20])]);
    assert_eq!(folder.rows("set batch_rows = 1; from 't.arrows'"), "a\nb\nc\nc\n");
    folder.fails("from 'cut.arrows'", "cut short");
}

#[test]
fn ranges() {
    let folder = Folder::empty();
    for (call, rows) in [
        ("range(3)", "0\n1\n2\n"),
        ("range(5, 5)", ""),
        ("range(null)", ""),
        ("generate_series(5, 1, -2)", "5\n3\n1\n"),
        (
            "generate_series(-9223372036854775807, 9223372036854775807, 9223372036854775807)",
            "-9223372036854775807\n0\n9223372036854775807\n",
        ),
        ("range(date '2025-01-01', date '2025-01-02', interval 12 hour)", "2025-01-01 00:00:00\n2025-01-01 12:00:00\n"),
        (
            "generate_series(date '2025-01-31', date '2025-02-28', interval 1 month)",
            "2025-01-31 00:00:00\n2025-02-28 00:00:00\n",
        ),
    ] {
        assert_eq!(folder.rows(&format!("from {call}")), rows, "{call}");
    }
    assert_eq!(folder.rows("from range(1000000000000000) limit 2"), "0\n1\n");
    folder.fails("from range(0, 1, 0)", "cannot be 0");
}

#[test]
fn wrong_names_get_a_suggestion() {
    let folder = Folder::with(&[("trips.csv", "a\n1\n")]);
    folder.fails("from read_cvs('trips.csv')", "did you mean \"read_csv\"");
    folder.fails("from read_csv('trips.csv', heder = true)", "did you mean \"header\"");
    folder.fails("from 'trip.csv'", "did you mean \"trips.csv\"");
    folder.fails("copy (select 1) to 'x' (partiton_by a)", "did you mean \"partition_by\"");
}

#[test]
fn arrow_files_with_compressed_buffers_are_read() {
    use arrow::ipc::{CompressionType, writer};
    let numbers = Arc::new(arrow::array::Int64Array::from_iter_values(0..1000)) as ArrayRef;
    let batch = RecordBatch::try_from_iter([("n", numbers)]).unwrap();
    for codec in [CompressionType::LZ4_FRAME, CompressionType::ZSTD] {
        let options = writer::IpcWriteOptions::default().try_with_compression(Some(codec)).unwrap();
        let mut writer = writer::FileWriter::try_new_with_options(Vec::new(), &batch.schema(), options).unwrap();
        writer.write(&batch).unwrap();
        let folder = Folder::with(&[("t.feather", &writer.into_inner().unwrap()[..])]);
        assert_eq!(folder.rows("select sum(n) from 't.feather'"), "499500\n");
    }
}
