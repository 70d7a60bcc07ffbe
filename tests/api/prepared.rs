//! A prepared statement gives what its text would, whatever has changed since its last run.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use evenkeel::arrow::datatypes::DataType;
use evenkeel::{Engine, Query, ScalarFunction, Value};

use crate::{engine, lines, people, try_lines};

fn with_numbers() -> Engine {
    let engine = engine();
    let sql = "create table t as select nullif(range, 3)::int as n, (range / 4)::decimal(5, 2) as d, range / 2 as f, \
               'w' || range % 3 as w, date '2025-01-01' + range::int as day, (range % 4)::tinyint as k from range(12)";
    engine.sql(sql).unwrap();
    engine
}

#[test]
fn every_kind_of_value_gives_what_the_text_would() {
    let engine = with_numbers();
    let values: Vec<Value> = vec![
        2.into(),
        5.into(),
        1000.into(),
        (-1000).into(),
        2.5.into(),
        1.25.into(),
        0.0.into(),
        (-0.0).into(),
        None::<i32>.into(),
        1.into(),
        i64::MAX.into(),
        "w1".into(),
        "w2".into(),
        "2025-01-04".into(),
        "2025-01-09".into(),
        "1.255".into(),
        "2".into(),
        true.into(),
        3.into(),
    ];
    for sql in [
        "select n from t where n > $1",
        "select n from t where $1 >= k or w = $1",
        "select n from t where k = $1 or $1 < d",
        "select n from t where d between $1 and $1",
        "select n from t where f <> $1 and not (n < $1)",
        "select n from t where day <= $1",
        "select n from t where w <=> $1",
        "select n, $1 from t where n + 1 > $1",
        "select n from t where n in ($1, 7) order by n limit 3",
        "select k, count(*) from t group by k having sum(n) > $1",
        "select a.n, b.n from t a left join t b on a.k = b.k and b.n < $1 where a.n >= $1",
        "select a.n, b.n from t a full join t b on a.n = b.n and a.k = $1",
        "select n, (select count(*) from t b where b.k = a.k and b.n > $1 and a.n > $1) from t a",
        "select n from t a where not exists (from t b where b.n = a.n + 1 and b.k = $1)",
        "select x from (select 4 as x) where x > $1",
        "select n from (select n, row_number() over (order by n) as r from t) where r <= $1",
        "select count(*) from t where n > $1 union all select count(*) from t where n < $1",
        "with recursive r(i) as (select 1 union all select i + 1 from r where i < $1 and i < 9) from r",
        "select count(*) from range(100001) where range < $1",
    ] {
        let prepared = engine.prepare(sql).unwrap();
        for value in &values {
            let outcome = |query: Query| {
                let rows = try_lines(query.bind(value.clone()).run()).map_err(|error| error.kind());
                rows.map(|mut rows| (rows.sort(), rows).1)
            };
            assert_eq!(outcome(prepared.query()), outcome(engine.query(sql)), "{sql} with {value:?}");
        }
    }
}

#[test]
fn other_values_use_the_same_plan() {
    let (engine, calls) = (with_numbers(), Arc::new(AtomicUsize::new(0)));
    let counted = Arc::clone(&calls);
    // Only the optimiser calls a function of constants.
    let planned = ScalarFunction::new("planned", [DataType::Int32], DataType::Int32, move |args, _| {
        counted.fetch_add(1, SeqCst);
        Ok(args[0].clone())
    });
    engine.register_function(planned).unwrap();
    let prepared = engine.prepare("select count(*) + planned(0) from t where n between ? and ? and w <> ?").unwrap();
    let count = |low: i32, high: i32, word: &str| lines(prepared.bind(low).bind(high).bind(word).run());
    assert_eq!((prepared.parameter_count(), count(0, 11, "")), (3, vec!["11".to_owned()]));
    let calls_to_plan = calls.load(SeqCst);
    assert_eq!([count(4, 6, ""), count(4, 9, "w1")], [["3"], ["4"]]);
    assert!(calls_to_plan > 0 && calls.load(SeqCst) == calls_to_plan);
    assert!(prepared.bind(1).run().unwrap_err().to_string().contains("takes 3 parameters"));
}

#[test]
fn changes_to_tables_views_and_settings_are_seen() {
    let engine = engine();
    let session = engine.session();
    let prepared = session.prepare("select count(*), hour(to_timestamp(0)) from t").unwrap();
    assert!(prepared.run().is_err());
    for (by, change, expected) in [
        (&*engine, "create table t as from range(2)", "2 0"),
        (&*engine, "insert into t values (7)", "3 0"),
        (&session, "set time_zone = 'Asia/Tokyo'", "3 9"),
        (&session, "create temp view t as from range(5)", "5 9"),
        (&session, "drop view t", "3 9"),
    ] {
        by.sql(change).unwrap();
        assert_eq!([lines(prepared.run()), lines(prepared.run())], [[expected]; 2], "{change}");
    }
}

#[test]
fn files_and_the_time_are_read_at_each_run() {
    let (engine, folder) = (engine(), tempfile::tempdir().unwrap());
    let path = folder.path().join("t.csv");
    engine.register_path("t", &path).unwrap();
    let prepared = engine.prepare("select sum(n) from t where n > ?").unwrap();
    for (text, sum) in [("n\n1\n2\n", "2"), ("m,n\n0,30\n0,40\n", "70")] {
        std::fs::write(&path, text).unwrap();
        assert_eq!(lines(prepared.bind(1).run()), [sum]);
    }
    let now = engine.prepare("select now()").unwrap();
    let first = lines(now.run());
    crate::wait_until(|| lines(now.run()) != first);
}

#[test]
fn a_kept_plan_lets_go_of_a_dropped_table() {
    let (engine, batch) = (engine(), people());
    let column = Arc::downgrade(batch.column(0));
    engine.register_batches("people", &batch.schema(), [batch]).unwrap();
    let prepared = engine.prepare("select sum(id) from people").unwrap();
    assert_eq!(lines(prepared.run()), ["4"]);
    assert!(engine.deregister("PEOPLE").unwrap() && !engine.deregister("people").unwrap());
    assert_eq!(column.strong_count(), 0);
}

#[test]
fn the_profile_holds_the_text() {
    let prepared = engine().prepare("select 41 + ?").unwrap();
    let mut rows = prepared.bind(1).run().unwrap();
    rows.by_ref().for_each(drop);
    assert_eq!(rows.profile().sql, "select 41 + ?");
}
