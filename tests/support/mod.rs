//! What the tests of the executor share.

use evenkeel::{Engine, Profile};

pub type Row = Vec<Option<String>>;

pub fn engine(settings: &[(&str, &str)]) -> Engine {
    Engine::with_settings([("threads", "3"), ("pin_workers", "false")].iter().chain(settings).copied()).unwrap()
}

/// The rows of a query as text, sorted, and its profile.
pub fn run(engine: &Engine, sql: &str) -> (Vec<Row>, Profile) {
    let mut result = engine.sql(sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
    let mut rows: Vec<Row> = Vec::new();
    while let Some(text) = result.next_text().unwrap_or_else(|error| panic!("{sql}: {error}")) {
        rows.extend(text.rows().map(|row| row.map(|cell| cell.map(str::to_owned)).collect()));
    }
    rows.sort();
    (rows, result.profile())
}
