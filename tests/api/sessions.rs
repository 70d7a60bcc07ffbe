//! Sessions, limits on one query, progress, async results, and queries side by side.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Waker};
use std::time::Duration;

use evenkeel::arrow::array::{AsArray, RecordBatch};
use evenkeel::arrow::datatypes::{DataType, Int64Type};
use evenkeel::{BatchStream, Canceller, Engine, ErrorKind, Prepared, Progress, Query, Rows, ScalarFunction, Session};
use futures_core::Stream;

use crate::{ENDLESS, engine, lines, people, try_lines, wait_until};

#[test]
fn handles_can_cross_threads() {
    fn shared<T: Clone + Send + Sync + 'static>() {}
    fn moved<T: Send + 'static>(_: Option<T>) {}
    _ = (shared::<Engine>, shared::<Session>, shared::<Prepared>, shared::<Canceller>, shared::<Progress>);
    _ = (moved::<Query>, moved::<Rows>, moved::<BatchStream>);
    let query = engine().session().query("select 7");
    moved(Some(engine().query("").run_async()));
    assert_eq!(std::thread::spawn(|| lines(query.run())).join().unwrap(), ["7"]);
}

#[test]
fn temporary_names_belong_to_their_session() {
    let engine = engine();
    let (mine, theirs) = (engine.session(), engine.session());
    mine.sql("create table t as select 1 as a; create temp table t as select 2 as a; insert into t values (3)")
        .unwrap();
    mine.register_batches("people", &people().schema(), [people()]).unwrap();
    engine.register_batches("everyone", &people().schema(), [people()]).unwrap();
    engine.sql("create temp view own as select 1").unwrap();
    assert_eq!([lines(mine.sql("select sum(a) from t")), lines(theirs.sql("select sum(a) from t"))], [["5"], ["1"]]);
    assert_eq!(mine.table_names().unwrap(), ["everyone", "people", "t"]);
    assert_eq!(lines(theirs.sql("show tables")), ["everyone", "t"]);
    assert_eq!(mine.table_schema("people").unwrap().field(1).name(), "name");
    assert_eq!(lines(mine.sql("drop table t; from t")), ["1"]);
    assert!(theirs.sql("from own").is_err() && engine.sql("from own").is_ok());
}

#[test]
fn settings_belong_to_their_session_unless_engine_wide() {
    let engine = engine();
    engine.set("batch_rows", "100").unwrap();
    let (mine, theirs) = (engine.session(), engine.session());
    mine.sql("set batch_rows = 7; set threads = 3").unwrap();
    let shown = |session: &Session, name| {
        let setting = session.settings().unwrap().into_iter().find(|it| it.name == name).unwrap();
        format!("{} {}", setting.value, setting.engine_wide)
    };
    assert_eq!([&mine, &theirs, &engine].map(|it| shown(it, "batch_rows")), ["7 false", "100 false", "100 false"]);
    theirs.set("simd", "false").unwrap();
    assert_eq!([&mine, &theirs, &engine].map(|it| shown(it, "threads")), ["3 true"; 3]);
}

#[test]
fn a_capped_query_spills_within_its_cap() {
    let (engine, cap) = (engine(), 8 << 20);
    let sql = "select count(*) from (select range * 7919 % 1500007 * 1000003 from range(1500000) group by all)";
    let mut rows = engine.query(sql).memory_limit(cap).run().unwrap();
    assert_eq!(rows.by_ref().next().unwrap().unwrap().column(0).as_primitive::<Int64Type>().value(0), 1_500_000);
    assert!(rows.profile().peak_memory_bytes <= cap && rows.profile().counters.contains_key("bytes_spilled"));
    let error = try_lines(engine.query(sql).memory_limit(1000).run()).unwrap_err();
    assert!(error.kind() == ErrorKind::OutOfMemory && error.to_string().contains("query_memory_limit"), "{error}");
}

#[test]
fn a_time_out_stops_only_its_query() {
    let engine = engine();
    for sql in [format!("select sum(range % 7) from {ENDLESS}"), format!("from {ENDLESS}")] {
        let rows = engine.query(&sql).timeout(Duration::from_millis(50)).run();
        assert_eq!(
            rows.and_then(|mut rows| rows.try_for_each(|it| it.map(drop))).unwrap_err().kind(),
            ErrorKind::TimedOut
        );
    }
    assert_eq!(lines(engine.query("select 1").timeout(Duration::MAX).run()), ["1"]);
}

#[test]
fn progress_rises_to_one() {
    let (engine, progress) = (engine(), Progress::default());
    let seen = Arc::new(std::sync::Mutex::new(Vec::new()));
    let (noted, watched) = (Arc::clone(&seen), progress.clone());
    let note = ScalarFunction::new("note", [DataType::Int64], DataType::Int64, move |args, _| {
        let mut noted = noted.lock().unwrap();
        noted.push(watched.fraction());
        Ok(args[0].clone())
    });
    engine.register_function(note).unwrap();
    lines(engine.query("select sum(note(range)) from range(400000)").report_to(&progress).run());
    let seen = seen.lock().unwrap();
    assert!(seen.is_sorted() && seen[0] < 0.1 && (0.9..1.0).contains(seen.last().unwrap()), "{seen:?}");
    assert_eq!(progress.fraction(), 1.0);
}

#[test]
fn a_short_query_passes_long_ones_that_claim_all_memory() {
    let (engine, canceller) =
        (Engine::with_settings([("threads", "2"), ("memory_limit", "32MiB")]).unwrap(), Canceller::default());
    let started = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&started);
    let begun = ScalarFunction::new("begun", [DataType::Int64], DataType::Int64, move |args, _| {
        flag.store(true, SeqCst);
        Ok(args[0].clone())
    });
    engine.register_function(begun).unwrap();
    std::thread::scope(|scope| {
        let long = || engine.query(&format!("select sum(begun(range)) from {ENDLESS}")).cancel_with(&canceller).run();
        let long = [(); 3].map(|()| scope.spawn(move || try_lines(long()).unwrap_err().kind()));
        wait_until(|| started.load(SeqCst));
        let short = try_lines(
            engine.query("select count(*) from range(30000) where range % 2 = 0").timeout(crate::PATIENCE).run(),
        );
        canceller.cancel();
        assert_eq!(short.unwrap(), ["15000"]);
        assert_eq!(long.map(|thread| thread.join().unwrap()), [ErrorKind::Cancelled; 3]);
    });
}

#[test]
fn eight_threads_share_a_small_limit() {
    let engine = Engine::with_settings([("threads", "2"), ("memory_limit", "16MiB")]).unwrap();
    let sql = "select count(*), sum(a.range) from range(?) a join (select distinct range * 2 as k from range(60000)) on a.range = k";
    std::thread::scope(|scope| {
        for half in (1..=8).map(|user: i64| user * 5000) {
            let query = engine.session().query(sql).bind(2 * half);
            scope.spawn(move || assert_eq!(lines(query.run()), [format!("{half} {}", half * (half - 1))]));
        }
    });
}

#[test]
fn results_can_be_awaited() {
    let engine = engine();
    pollster::block_on(async {
        let mut stream = engine.query("from range(?)").bind(50_000).run_async().await.unwrap();
        let mut values = Vec::<i64>::new();
        while let Some(batch) = std::future::poll_fn(|context| pin!(&mut stream).poll_next(context)).await {
            values.extend(batch.unwrap().column(0).as_primitive::<Int64Type>().values());
        }
        assert!(values.into_iter().eq(0..50_000) && stream.profile().is_some());
        assert_eq!(engine.query("selec").run_async().await.unwrap_err().kind(), ErrorKind::Sql);
        let mut failing = engine.query("select error('no ' || range) from range(1)").run_async().await.unwrap();
        assert_eq!(failing.next_batch().await.unwrap_err().kind(), ErrorKind::Value);
        assert_eq!(failing.next_batch().await.unwrap(), None);
    });
}

#[test]
fn a_pending_query_blocks_nobody_and_stops_when_dropped() {
    let (engine, batch): (_, RecordBatch) = (engine(), people());
    let column = Arc::downgrade(batch.column(0));
    engine.register_batches("people", &batch.schema(), [batch]).unwrap();
    let sql = format!("create table t as select sum(range % id) from people, {ENDLESS}");
    let mut future = Box::pin(engine.query(&sql).run_async());
    assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    drop((future, engine));
    wait_until(|| column.strong_count() == 0);
}

#[test]
fn registering_loses_nothing_that_sql_created_or_another_session_registered() {
    let engine = engine();
    let session = engine.session();
    engine.sql("create table t as select 1; create view v as select 1; create temp table own as select 1").unwrap();
    for name in ["T", "v", "own"] {
        assert!(engine.register_path(name, "any.csv").unwrap_err().to_string().contains("drop it first"));
        assert!(!engine.deregister(name).unwrap());
        assert_eq!(lines(engine.sql(&format!("from {name}"))), ["1"]);
    }
    engine.register_path("everyone", "any.csv").unwrap();
    session.register_batches("t", &people().schema(), [people()]).unwrap();
    assert_eq!(["t", "t", "everyone"].map(|name| session.deregister(name).unwrap()), [true, false, false]);
    assert_eq!(session.table_names().unwrap(), ["everyone", "t", "v"]);
}
