//! Times what an embedded engine is asked most, and prints a line of JSON for each case.
//!
//! `cargo run --release --example latency -- [ROWS] [PART_OF_A_CASE_NAME]`

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use evenkeel::arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use evenkeel::arrow::compute::cast;
use evenkeel::arrow::datatypes::DataType;
use evenkeel::{BoxError, Engine, Rows};

const JOIN: &str = "select name, count(*), sum(amount) from sales join shops using (shop) \
                    where amount > ? group by name";
const JOIN_BY_TEXT: &str = "select name, count(*), sum(amount) from sales join shops using (code) \
                            where amount > ? group by name";

fn code(shop: i64) -> String {
    format!("shop-{shop}")
}

fn sales(rows: usize, shops: i64, text: &DataType) -> Result<RecordBatch, BoxError> {
    let mut random = fastrand::Rng::with_seed(7);
    let shop = Int64Array::from_iter_values((0..rows).map(|_| random.i64(0..shops)));
    let codes: Vec<_> = (0..shops).map(code).collect();
    let codes = StringArray::from_iter_values(shop.values().iter().map(|&shop| &codes[shop as usize]));
    let amount: ArrayRef = Arc::new(Float64Array::from_iter_values((0..rows).map(|_| random.f64() * 100.0)));
    Ok(RecordBatch::try_from_iter([("shop", Arc::new(shop) as _), ("code", cast(&codes, text)?), ("amount", amount)])?)
}

fn engine_with(sales: &RecordBatch, shops: i64, batch_rows: usize) -> Result<Engine, BoxError> {
    let columns: [(_, ArrayRef); 3] = [
        ("shop", Arc::new(Int64Array::from_iter_values(0..shops))),
        ("code", Arc::new(StringArray::from_iter_values((0..shops).map(code)))),
        ("name", Arc::new(StringArray::from_iter_values((0..shops).map(|shop| format!("region {}", shop % 10))))),
    ];
    let (engine, shops, rows) = (Engine::new()?, RecordBatch::try_from_iter(columns)?, sales.num_rows());
    let batches = (0..rows).step_by(batch_rows).map(|first| sales.slice(first, batch_rows.min(rows - first)));
    engine.register_batches("sales", &sales.schema(), batches)?;
    engine.register_batches("shops", &shops.schema(), [shops])?;
    Ok(engine)
}

fn fetch(rows: evenkeel::Result<Rows>) -> evenkeel::Result<Vec<RecordBatch>> {
    rows?.collect()
}

struct Cases {
    wanted: String,
}

impl Cases {
    /// Prints the first, the median and the least time of a second's runs, or of five.
    fn time<T>(&self, case: &str, mut run: impl FnMut(usize) -> evenkeel::Result<T>) -> Result<(), BoxError> {
        if !case.contains(&self.wanted) {
            return Ok(());
        }
        let (mut times, began) = (Vec::new(), Instant::now());
        while times.len() < 5 || began.elapsed() < Duration::from_secs(1) {
            let started = Instant::now();
            let kept = black_box(run(times.len())?);
            times.push(started.elapsed().as_secs_f64());
            drop(kept);
        }
        let first = times[0];
        times.sort_by(f64::total_cmp);
        let (median, least) = (times[times.len() / 2], times[0]);
        println!("{}", serde_json::json!({ "case": case, "seconds": median, "least": least, "first": first }));
        Ok(())
    }

    fn small(&self) -> Result<(), BoxError> {
        self.time("open", |_| Engine::new())?;
        let engine = engine_with(&sales(1000, 100, &DataType::Utf8)?, 100, 1000)?;
        self.time("select 1", |_| fetch(engine.sql("select 1")))?;
        self.time("small join", |_| fetch(engine.query(JOIN).bind(10.0).run()))?;
        let (one, join) = (engine.prepare("select 1")?, engine.prepare(JOIN)?);
        self.time("select 1, prepared", |_| fetch(one.run()))?;
        self.time("small join, prepared", |run| fetch(join.bind((run % 20) as f64).run()))
    }

    fn large(&self, rows: usize, layout: &str, text: &DataType, batch_rows: usize) -> Result<(), BoxError> {
        let cases = ["large join", "large join by text", "fetch", "fetch computed"].map(|it| format!("{it}, {layout}"));
        if !cases.iter().any(|case| case.contains(&self.wanted)) {
            return Ok(());
        }
        let engine = engine_with(&sales(rows, 10_000, text)?, 10_000, batch_rows)?;
        self.time(&cases[0], |_| fetch(engine.query(JOIN).bind(10.0).run()))?;
        self.time(&cases[1], |_| fetch(engine.query(JOIN_BY_TEXT).bind(10.0).run()))?;
        self.time(&cases[2], |_| fetch(engine.sql("from sales")))?;
        self.time(&cases[3], |_| fetch(engine.sql("select shop + 1, code, amount * 2 from sales")))
    }
}

fn main() -> Result<(), BoxError> {
    let mut arguments = std::env::args().skip(1);
    let rows = arguments.next().map_or(Ok(10_000_000), |rows| rows.parse())?;
    let cases = Cases { wanted: arguments.next().unwrap_or_default() };
    cases.small()?;
    cases.large(rows, "Utf8", &DataType::Utf8, rows)?;
    cases.large(rows, "LargeUtf8", &DataType::LargeUtf8, rows)?;
    cases.large(rows, "Utf8View", &DataType::Utf8View, rows)?;
    cases.large(rows, "dictionary", &DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()), rows)?;
    cases.large(rows, "batches of 100", &DataType::Utf8, 100)
}
