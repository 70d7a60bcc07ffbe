//! The limits on size. The shapes here once took quadratic time or unbounded memory; sizes.py times many more.

use evenkeel::ErrorKind;

use crate::{engine, run};

fn chain(count: usize, link: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(link)
}

#[test]
fn long_conditions_run() {
    const TERMS: usize = 20_000;
    let engine = engine(&[]);
    run(&engine, "create table t as select range x from range(100)").unwrap();
    for (condition, count) in [
        (chain(TERMS, " and ", |n| format!("x <> {}", 2 * n)), "50"),
        (chain(TERMS, " and ", |n| format!("x + {n} >= 90")), "10"),
        (format!("5 in ({})", chain(TERMS, ",", |n| format!("x + {n}"))), "6"),
    ] {
        assert_eq!(run(&engine, &format!("select count(*) from t where {condition}")).unwrap(), [count]);
    }
}

#[test]
fn a_wide_table_is_filtered_on_every_column() {
    const COLUMNS: usize = 2000;
    let (engine, columns) = (engine(&[]), chain(COLUMNS, ",", |n| format!("range + {n} c{n}")));
    run(&engine, &format!("create table w as select {columns} from range(4)")).unwrap();
    let sql = format!("select count(*) from w where {}", chain(COLUMNS, " and ", |n| format!("c{n} > {n}")));
    assert_eq!(run(&engine, &sql).unwrap(), ["3"]);
}

#[test]
fn too_many_columns_are_refused() {
    let sql = format!("select {} from (select {})", ["*"; 1001].join(","), chain(100, ",", |n| format!("0 c{n}")));
    assert!(run(&engine(&[]), &sql).unwrap_err().to_string().contains("more than 100000 columns"));
}

#[test]
fn copies_of_a_long_text_cannot_fill_the_memory() {
    let sql = "select max(repeat('a', 10000000) || range) from range(4000)";
    let error = run(&engine(&[("memory_limit", "64MiB")]), sql).unwrap_err();
    assert!(error.to_string().contains("one batch of rows"), "{error}");
}

#[test]
fn a_call_that_would_take_hours_is_stopped() {
    let engine = engine(&[]);
    for function in ["levenshtein", "jaro_winkler_similarity"] {
        let sql = format!("select {function}(repeat('a', 2000000), repeat('b', 2000000))");
        for query in [engine.query(&sql), engine.prepare(&sql).unwrap().query()] {
            let rows = query.timeout(std::time::Duration::from_millis(300)).run();
            let error = rows.and_then(|rows| rows.collect::<evenkeel::Result<Vec<_>>>()).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::TimedOut);
        }
    }
}
