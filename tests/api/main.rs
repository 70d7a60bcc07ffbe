//! The public Rust API.

mod docs;
mod extensions;
#[cfg(target_os = "linux")]
mod guest;
mod prepared;
mod sessions;

use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel::arrow::array::{ArrayRef, AsArray, Int32Array, RecordBatch, RecordBatchReader, StringArray};
use evenkeel::arrow::datatypes::{DataType, Int64Type};
use evenkeel::{Canceller, Engine, ErrorKind, Result, ResultKind, Rows, Statements};

const ENDLESS: &str = "range(1000000000000000)";
/// Only a test that has failed waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

fn engine() -> Engine {
    Engine::with_settings([("threads", "2")]).unwrap()
}

fn wait_until(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "the condition never came to hold");
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn lines(rows: Result<Rows>) -> Vec<String> {
    try_lines(rows).unwrap()
}

fn try_lines(rows: Result<Rows>) -> Result<Vec<String>> {
    let (mut rows, mut lines) = (rows?, Vec::new());
    while let Some(text) = rows.next_text()? {
        lines.extend(text.rows().map(|row| row.map(|it| it.unwrap_or("NULL")).collect::<Vec<_>>().join(" ")));
    }
    Ok(lines)
}

fn people() -> RecordBatch {
    let ids: ArrayRef = Arc::new(Int32Array::from(vec![Some(1), None, Some(3)]));
    let names: ArrayRef = Arc::new(StringArray::from(vec!["Ada", "Bo", "Cy"]));
    RecordBatch::try_from_iter([("id", ids), ("name", names)]).unwrap()
}

#[test]
fn arrow_batches_go_in_and_stream_out_in_order() {
    let engine = engine();
    engine.register_batches("people", &people().schema(), [people(), people().slice(2, 1)]).unwrap();
    assert_eq!(lines(engine.sql("select * from people")), ["1 Ada", "NULL Bo", "3 Cy", "3 Cy"]);
    let reader = engine.sql("select range as n from range(20000)").unwrap().into_reader();
    assert_eq!(
        (reader.schema().field(0).name().as_str(), reader.schema().field(0).data_type()),
        ("n", &DataType::Int64)
    );
    assert!(reader.flat_map(|it| it.unwrap().column(0).as_primitive::<Int64Type>().values().to_vec()).eq(0..20000));
    let unlike = people().project(&[1, 0]).unwrap();
    assert!(engine.register_batches("mixed", &people().schema(), [unlike]).is_err());
}

#[test]
fn a_registered_file_is_read_at_each_query() {
    let (engine, folder) = (engine(), tempfile::tempdir().unwrap());
    let path = folder.path().join("it's.parquet");
    for copies in [1, 2] {
        let file = std::fs::File::create(&path).unwrap();
        let mut writer = parquet::arrow::ArrowWriter::try_new(file, people().schema(), None).unwrap();
        (0..copies).for_each(|_| writer.write(&people()).unwrap());
        writer.close().unwrap();
        if copies == 1 {
            engine.register_path("people", &path).unwrap();
        }
        assert_eq!(lines(engine.sql("select count(name) from people")), [(3 * copies).to_string()]);
    }
}

#[test]
fn parameters_stay_values() {
    let engine = engine();
    let query = engine.query("select ? + 1, ?, ?, ?").bind(41).bind("'; drop table t; --").bind(None::<i64>).bind(0.5);
    assert_eq!(lines(query.run()), ["42 '; drop table t; -- NULL 0.5"]);
    for query in [engine.query("select $1, $2").bind(1), engine.query("select 1").bind(1)] {
        assert!(query.run().unwrap_err().to_string().contains("parameter"));
    }
}

#[test]
fn a_text_of_statements_gives_the_last_result_and_any_error() {
    let engine = engine();
    assert_eq!(lines(engine.sql("create table t as select 1 as a; insert into t values (2); from t")), ["1", "2"]);
    assert_eq!(engine.sql("drop table t; -- done").unwrap().kind(), ResultKind::Command);
    assert_eq!(engine.sql("select (range || 'x')::int from range(3); select 1").unwrap_err().kind(), ErrorKind::Value);
    let script: Vec<_> = Statements::new("select ';'; /* ; */ select 2".as_bytes()).map(Result::unwrap).collect();
    assert_eq!(script, ["select ';';", " /* ; */ select 2"]);
}

#[test]
fn a_half_read_or_cancelled_query_leaves_the_engine_working() {
    let (engine, canceller) = (engine(), Canceller::default());
    let mut half_read = engine.sql(&format!("select * from {ENDLESS}")).unwrap();
    assert!(half_read.next().unwrap().unwrap().num_rows() > 0);
    assert_eq!(lines(engine.sql("select count(*) from range(100000)")), ["100000"]);
    drop(half_read);
    let sql = format!("select sum(range % 7) from {ENDLESS}");
    let mut rows = engine.query(&sql).cancel_with(&canceller).run().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| canceller.cancel());
        assert_eq!(rows.next().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
    });
    assert!(rows.next().is_none());
    assert_eq!(engine.query("select 1").cancel_with(&canceller).run().unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(lines(engine.sql("select 1")), ["1"]);
}

#[test]
fn a_result_outlives_its_engine() {
    let rows = engine().sql("select sum(range) from range(100000)");
    assert_eq!(lines(rows), ["4999950000"]);
}

#[test]
fn threads_share_an_engine_and_lose_no_insert() {
    let engine = engine();
    engine.sql("create table log (n integer)").unwrap();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (1..=10).for_each(|n| drop(engine.query("insert into log values (?)").bind(n).run().unwrap()))
            });
        }
    });
    assert_eq!(lines(engine.sql("select count(*), sum(n) from log")), ["40 220"]);
}

#[test]
fn settings_reach_later_statements() {
    let engine = engine();
    engine.sql("set threads = 3").unwrap();
    assert_eq!(engine.sql("select 1").unwrap().profile().workers, 3);
    assert_eq!(engine.set("threads", "many").unwrap_err().kind(), ErrorKind::Setting);
    assert!(lines(engine.sql("show all")).iter().any(|line| line.starts_with("threads 3 ")));
}

#[test]
fn explain_shows_the_plan_and_analyze_shows_the_run() {
    let (engine, query) = (engine(), "select range % 10, count(*) from range(200000) group by 1");
    let plain = lines(engine.sql(&format!("explain select sum(range) from {ENDLESS}"))).concat();
    assert!(plain.starts_with("AdaptiveSparkPlan isFinalPlan=false") && plain.contains("Aggregate"), "{plain}");
    let text = lines(engine.sql(&format!("explain analyze {query}"))).concat();
    for part in ["isFinalPlan=true", "== Final Plan ==", "== Initial Plan ==", "== Stages ==", "peak memory"] {
        assert!(text.contains(part), "{text}");
    }
    let json = lines(engine.sql(&format!("explain (analyze, format json) {query}"))).concat();
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    let tasks: Vec<_> =
        json["stages"].as_array().unwrap().iter().flat_map(|it| it["tasks"].as_array().unwrap()).collect();
    assert!(
        tasks.iter().all(|task| task["worker"].as_u64() < Some(2) && task["start"].as_f64() <= task["end"].as_f64())
    );
    assert!(tasks.iter().any(|task| task["cpu_seconds"].as_f64() > Some(0.0)) && json["decisions"].is_array());
    assert_eq!(json["final_plan"]["rows"], 10);
}

#[test]
fn deep_statements_need_no_large_stack() {
    let nested = |levels| {
        format!("{}select range as a from range(1){}", "select a + 1 as a from (".repeat(levels), ")".repeat(levels))
    };
    let check = move || {
        let engine = engine();
        assert_eq!(lines(engine.sql(&nested(300))), ["300"]);
        assert_eq!(lines(engine.sql(&format!("select range{} from range(1)", " + range + 1".repeat(450)))), ["450"]);
        assert!(engine.sql(&nested(5000)).unwrap_err().to_string().contains("deep"));
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(check).unwrap().join().unwrap();
}

#[test]
fn the_differences_from_spark_are_as_documented() {
    let table = include_str!("../../docs/spark.md").split("| Expression |").nth(1).unwrap();
    let cases: Vec<Vec<_>> =
        table.lines().filter(|line| line.starts_with("| `")).map(|line| line.split('`').collect()).collect();
    assert!(cases.len() > 10);
    let engine = Engine::new().unwrap();
    for cells in cases {
        let text = engine.sql(&format!("select {}", cells[1])).unwrap().next_text().unwrap().unwrap();
        assert_eq!(text.rows().flatten().collect::<Vec<_>>(), [Some(cells[3])], "{}", cells[1]);
    }
}
