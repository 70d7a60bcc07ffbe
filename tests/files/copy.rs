//! `COPY ... TO`.

use crate::Folder;

const NAMES: [&str; 7] = ["t.parquet", "t.arrow", "t.csv", "t.tsv", "t.csv.gz", "t.jsonl", "t.jsonl.zst"];

#[test]
fn rows_come_back_as_they_were_and_in_order() {
    let folder = Folder::empty();
    let texts = "['', null, ' a', 'x,\"y\";', 'two' || chr(10) || chr(13), '=1+1', 'back\\', 'NULL', 'é' || chr(9)]";
    let query =
        format!("select i, i / 7 as x, date '2025-01-01' + i::int as d, {texts}[i % 9 + 1] as s from range(3000) t(i)");
    let rows = folder.rows(&query);
    for name in NAMES {
        assert_eq!(
            folder.rows(&format!("set batch_rows = 64; copy ({query}) to '{name}'; from '{name}'")),
            rows,
            "{name}"
        );
    }
    assert_eq!(folder.files("").len(), NAMES.len());
}

#[test]
fn typed_formats_keep_every_type() {
    let folder = Folder::empty();
    let query = "select 1::tinyint a, 18446744073709551615::ubigint b, 1.25 c, 0.5::float d, time '10:00:01' e, \
        timestamptz '2025-01-01 10:00:00+02' f, interval '1 month 2 days 3 seconds' g, 'a\\xFF'::blob h, \
        '00112233-4455-6677-8899-aabbccddeeff'::uuid i, [{'k': [1, null]}, null] j, map {'x': 1} k";
    for name in ["t.parquet", "t.arrow"] {
        assert_eq!(folder.rows(&format!("copy ({query}) to '{name}'; from '{name}'")), folder.rows(query));
        assert_eq!(folder.columns(&format!("'{name}'")), folder.columns(&format!("({query})")));
        assert_eq!(folder.rows(&format!("copy ({query} where false) to '{name}'; select k from '{name}'")), "");
    }
    folder.rows(&format!("copy (select c, j, k, 'q\"' as \"a\"\"\" from ({query})) to 't.json'"));
    assert_eq!(
        folder.read("t.json"),
        "{\"c\":1.25,\"j\":[{\"k\":[1,null]},null],\"k\":{\"x\":1},\"a\\\"\":\"q\\\"\"}\n"
    );
    folder.fails("copy (select -interval 1 day) to 't.parquet'", "cannot hold");
}

#[test]
fn csv_options() {
    let folder = Folder::empty();
    folder.rows("copy (select '=A1' a, -1 b, 'NA' c, null d) to 't.csv' (delimiter ';', null 'NA', header false, escape_formulas)");
    assert_eq!(folder.read("t.csv"), "\"'=A1\";-1;\"NA\";NA\n");
}

#[test]
fn rows_that_were_filtered_out_are_not_in_an_arrow_file() {
    let folder = Folder::with(&[("t.csv", "a,b\n1,this text is meant for the file\n2,this is a secret\n")]);
    folder.rows("copy (select b from 't.csv' where a = 1) to 't.arrow'");
    assert!(!std::fs::read(folder.path("t.arrow")).unwrap().windows(6).any(|bytes| bytes == b"secret"));
}

#[test]
fn a_failure_leaves_the_target_as_it_was() {
    let folder = Folder::with(&[("t.csv", "old"), ("in/k=0/old.csv", "v\n1\n")]);
    let before = folder.files("");
    let query = "select i % 2 as k, (case when i < 150000 then '1' else 'x' end)::int as v from range(150001) t(i)";
    for target in ["'t.csv'", "'new.parquet'", "'new' (partition_by k)", "'in' (partition_by k, overwrite_partitions)"]
    {
        folder.fails(&format!("copy ({query}) to {target}"), "cannot convert");
        assert_eq!(folder.files(""), before);
    }
    assert_eq!(folder.path("").read_dir().unwrap().count(), 2);
    assert_eq!(
        folder.rows("copy (select v + 1 as v from 'in') to 't.csv'; copy (from 't.csv') to 't.csv'; from 't.csv'"),
        "2\n"
    );
}

#[test]
fn a_folder_with_data_is_refused_appended_to_or_partly_replaced() {
    let folder = Folder::empty();
    let copy =
        |rows, more| format!("copy (from (values {rows}) t(k, v)) to 'out' (format parquet, partition_by (k){more})");
    folder.rows(&copy("('../a', 1), ('b', 2), (null, 3), ('NULL', 4)", ""));
    folder.fails(&copy("('b', 5)", ""), "already holds data");
    folder.rows(&copy("('b', 5)", ", append"));
    assert_eq!(folder.rows("select v from 'out' where k = 'b'"), "2\n5\n");
    folder.rows(&copy("('b', 6), ('', 7)", ", overwrite_partitions"));
    assert_eq!(folder.rows("from 'out' order by v"), "1,../a\n3,\n4,NULL\n6,b\n7,\"\"\n");
    folder.fails("copy (select 1 as v) to 'out' (format parquet, overwrite_partitions)", "other partition columns");
}

#[test]
fn many_partitions_need_few_descriptors() {
    for format in ["parquet", "csv", "arrow"] {
        let folder = Folder::empty();
        let query = "select i, i % 150 as k from range(3000) t(i)";
        folder.rows(&format!("copy ({query}) to 'out' (format {format}, partition_by k)"));
        assert_eq!(folder.files("out").len(), 150);
        assert_eq!(folder.rows("select * from 'out' where k = 7"), folder.rows(&format!("{query} where k = 7")));
    }
}

#[test]
fn files_are_held_to_a_size_whatever_the_skew() {
    // One partition has nearly all rows, and its later rows are much longer.
    let query = "select i, case when i > 9000 then md5(i::text) || md5((-i)::text) || md5((i * i)::text) else '' end as s, \
        (i % 1000 = 0)::int as k from range(12000) t(i)";
    for format in ["parquet", "csv", "json", "arrow"] {
        let folder = Folder::empty();
        folder.rows(&format!("copy ({query}) to 'out' (format {format}, partition_by k, file_size_bytes '60kB')"));
        let sizes: Vec<_> = folder.files("out").into_iter().map(|(_, bytes)| bytes).collect();
        let mean = sizes.iter().sum::<u64>() / (sizes.len() as u64 - 1);
        assert!(sizes.iter().all(|&bytes| bytes <= 60_000) && mean > 30_000, "{format}: {sizes:?}");
        assert_eq!(folder.rows("select * from 'out' where k = 0"), folder.rows(&format!("{query} where k = 0")));
    }
}
