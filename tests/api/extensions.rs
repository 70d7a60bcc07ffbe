//! The user's own batches, streams, sources and functions.

use std::error::Error as _;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use evenkeel::arrow::array::*;
use evenkeel::arrow::compute::cast;
use evenkeel::arrow::datatypes::{DataType, Int64Type, SchemaRef};
use evenkeel::arrow::error::ArrowError;
use evenkeel::{BoxError, Engine, ErrorKind, ScalarFunction, SourceBatches, TableSource};

use crate::{engine, lines, people, try_lines};

fn numbers(range: std::ops::Range<i64>) -> RecordBatch {
    let words: StringArray = range.clone().map(|n| (n % 11 > 0).then(|| "word ".repeat(n as usize % 5))).collect();
    let columns: [(_, ArrayRef); 2] = [("n", Arc::new(Int64Array::from_iter_values(range))), ("word", Arc::new(words))];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true))).unwrap()
}

fn stream(
    batches: impl Iterator<Item = Result<RecordBatch, ArrowError>> + Send + 'static,
) -> impl RecordBatchReader + Send {
    RecordBatchIterator::new(batches, numbers(0..0).schema())
}

fn thousands(count: i64) -> impl Iterator<Item = Result<RecordBatch, ArrowError>> {
    (0..count).map(|at| Ok(numbers(at * 1000..(at + 1) * 1000)))
}

#[test]
fn every_layout_and_batch_size_gives_the_same_rows() {
    let (engine, all) = (engine(), numbers(0..9000));
    let summary = "select word, count(*), sum(n) from t group by all order by all";
    engine.sql("create view t as select range as n, if(range % 11 > 0, repeat('word ', range % 5), null) as word from range(9000)").unwrap();
    let expected = [lines(engine.sql(summary)), lines(engine.sql("from t"))];
    engine.sql("drop view t").unwrap();
    let coded = |key: DataType| DataType::Dictionary(key.into(), DataType::Utf8.into());
    for ty in [DataType::Utf8, DataType::LargeUtf8, DataType::Utf8View, coded(DataType::Int32), coded(DataType::UInt8)]
    {
        let all =
            RecordBatch::try_from_iter([("n", all.column(0).clone()), ("word", cast(all.column(1), &ty).unwrap())])
                .unwrap();
        for cuts in [vec![0, 9000], (0..=9000).step_by(90).collect(), vec![0, 0, 5, 9, 5000, 5001, 5001, 5003, 9000]] {
            engine
                .register_batches("t", &all.schema(), cuts.windows(2).map(|cut| all.slice(cut[0], cut[1] - cut[0])))
                .unwrap();
            assert!([lines(engine.sql(summary)), lines(engine.sql("from t"))] == expected, "{ty}");
        }
    }
}

#[test]
fn picked_columns_come_back_without_a_copy() {
    let (engine, batch) = (engine(), numbers(0..9000));
    engine.register_batches("t", &batch.schema(), [batch.clone(), numbers(9000..9002)]).unwrap();
    let mut rows = engine.sql("select n as a, n as b from t").unwrap();
    let first = rows.next().unwrap().unwrap();
    assert!(Arc::ptr_eq(first.column(1), batch.column(0)) && first.schema() == rows.schema());
    assert_eq!(lines(Ok(rows)), ["9000 9000", "9001 9001"]);
    let count = |sql| engine.sql(sql).unwrap().map(|batch| batch.unwrap().num_rows()).sum::<usize>();
    assert_eq!(["select n from t where n < 5", "select n from t limit 6", "from t"].map(count), [5, 6, 9002]);
}

#[test]
fn a_stream_is_read_only_as_needed_and_replayed() {
    let engine = engine();
    engine.register_stream("endless", stream(thousands(1 << 40))).unwrap();
    assert_eq!(lines(engine.sql("select n from endless limit 2 offset 4999")), ["4999", "5000"]);
    engine.register_stream("s", stream(thousands(20))).unwrap();
    engine.sql("analyze").unwrap();
    for _ in 0..2 {
        assert_eq!(lines(engine.sql("select count(*) from s a join s b on a.n = b.n + 1")), ["19999"]);
    }
}

#[test]
fn a_long_or_broken_stream_is_refused_the_second_time() {
    let engine = Engine::with_settings([("threads", "2"), ("memory_limit", "4MiB")]).unwrap();
    engine.register_stream("s", stream(thousands(50))).unwrap();
    assert_eq!(lines(engine.sql("select count(*) from s")), ["50000"]);
    assert!(try_lines(engine.sql("select count(*) from s")).unwrap_err().to_string().contains("read already"));
    for fault in [Err(ArrowError::IoError("cut".into(), std::io::ErrorKind::BrokenPipe.into())), Ok(people())] {
        engine.register_stream("s", stream(thousands(2).chain([fault]))).unwrap();
        for _ in 0..2 {
            assert_eq!(try_lines(engine.sql("select count(*) from s")).unwrap_err().kind(), ErrorKind::External);
        }
    }
}

#[test]
fn a_result_can_feed_its_own_engine() {
    let engine = Engine::with_settings([("threads", "1"), ("memory_limit", "16MiB")]).unwrap();
    engine.register_stream("s", engine.sql("from range(300000)").unwrap().into_reader()).unwrap();
    assert_eq!(lines(engine.query("select count(*) from s").timeout(crate::PATIENCE).run()), ["300000"]);
}

/// Three parts, which note the columns that they are asked for. The last fails if words are.
struct Parts(Arc<Mutex<Vec<Vec<usize>>>>);

impl TableSource for Parts {
    fn schema(&self) -> SchemaRef {
        numbers(0..0).schema()
    }

    fn parts(&self) -> usize {
        3
    }

    fn scan(&self, part: usize, columns: &[usize]) -> Result<SourceBatches, BoxError> {
        self.0.lock().unwrap().push(columns.to_vec());
        assert!(part < 2 || columns == [0], "no words here");
        let (first, columns) = (part as i64 * 30_000, columns.to_vec());
        let ranges = [first..first + 25_000, 0..0, first + 25_000..first + 30_000];
        Ok(Box::new(ranges.into_iter().map(move |range| Ok(numbers(range).project(&columns)?))))
    }
}

#[test]
fn a_source_is_scanned_afresh_in_parts() {
    let (engine, asked) = (engine(), Arc::<Mutex<Vec<_>>>::default());
    engine.register_source("s", Parts(Arc::clone(&asked))).unwrap();
    assert_eq!(lines(engine.sql("select count(*) from s")), ["90000"]);
    let batches = engine.sql("set force_split = true; select n from s where n >= 5").unwrap();
    assert!(batches.flat_map(|it| it.unwrap().column(0).as_primitive::<Int64Type>().values().to_vec()).eq(5..90_000));
    assert_eq!(*asked.lock().unwrap(), [[0]; 6]);
    let error = try_lines(engine.sql("select max(word) from s")).unwrap_err();
    assert_eq!(error.to_string(), "the source \"s\" failed: it panicked: no words here");
}

#[test]
fn a_function_gets_the_types_that_it_declares() {
    let engine = engine();
    let repeat = ScalarFunction::new("Again", [DataType::Utf8, DataType::Int64], DataType::Utf8, |args, _| {
        let pairs = args[0].as_string::<i32>().iter().zip(args[1].as_primitive::<Int64Type>());
        Ok(Arc::new(
            pairs.map(|(text, times)| Some(text?.repeat(times.unwrap_or(0) as usize))).collect::<LargeStringArray>(),
        ))
    });
    engine.register_function(repeat).unwrap();
    engine.register_batches("people", &people().schema(), [people()]).unwrap();
    assert_eq!(lines(engine.sql("select AGAIN(name, id) || name.again(1) from people")), ["AdaAda", "Bo", "CyCyCyCy"]);
    assert!(engine.sql("select again('a')").unwrap_err().to_string().contains("takes 2 arguments"));
    let names = engine.function_names().unwrap();
    assert!(["again", "sum", "lag", "upper", "read_csv"].iter().all(|name| names.contains(&name.to_string())));
    assert!(engine.deregister_function("again").unwrap() && engine.sql("select again('a', 1)").is_err());
    let shadow = ScalarFunction::new("sum", [], DataType::Int64, |_, _| Err("never called".into()));
    assert!(engine.register_function(shadow).unwrap_err().to_string().contains("built-in"));
}

#[test]
fn a_volatile_function_is_called_for_every_row() {
    let (engine, next) = (engine(), AtomicI64::new(0));
    let serial = ScalarFunction::new("serial", [], DataType::Int64, move |_, rows| {
        Ok(Arc::new(Int64Array::from_iter_values((0..rows).map(|_| next.fetch_add(1, SeqCst)))))
    });
    engine.register_function(serial.volatile()).unwrap();
    assert_eq!(lines(engine.sql("select count(distinct s) from (select serial() as s from range(20000))")), ["20000"]);
}

#[test]
fn a_faulty_function_fails_only_its_query() {
    let engine = engine();
    let inner = engine.clone();
    let faulty = ScalarFunction::new(
        "faulty",
        [DataType::Int64, DataType::Int64],
        DataType::Int64,
        move |args, rows| match args[0].as_primitive::<Int64Type>().value(0) {
            0 => Err(std::fmt::Error.into()),
            1 => panic!("on purpose"),
            2 => Ok(Arc::new(Int64Array::from(vec![1; rows + 1]))),
            3 => Ok(Arc::new(StringArray::from(vec!["x"; rows]))),
            _ => Ok(inner.sql("select 1").map(|_| args[1].clone())?),
        },
    );
    engine.register_function(faulty).unwrap();
    for (fault, cause) in ["formatting", "on purpose", "values for", "cast", "cannot query"].into_iter().enumerate() {
        let error =
            try_lines(engine.sql(&format!("select sum(faulty({fault}, range)) from range(50000)"))).unwrap_err();
        assert!(error.kind() == ErrorKind::External && error.to_string().contains(cause), "{error}");
        assert_eq!(error.source().unwrap().is::<std::fmt::Error>(), fault == 0);
    }
    assert_eq!(lines(engine.sql("select sum(if(range < 0, faulty(1, range), 1)) from range(50000)")), ["50000"]);
    engine.deregister_function("faulty").unwrap();
}
