//! Targets whose input is a whole file. Its checksum chooses the options, the settings and the queries.

use std::sync::LazyLock;

use evenkeel::Engine;

use crate::session::{self, read};

static ENGINES: LazyLock<[Engine; 3]> = LazyLock::new(|| {
    [&[][..], &[("simd", "false"), ("batch_rows", "16")], &[("batch_rows", "3"), ("force_split", "true")]]
        .map(session::engine)
});

/// Of a table `t` whose first column is `a`, of any type.
const QUERIES: &[&str] = &[
    "from t where a = (select max(a) from t)",
    "from t where a is not null offset 20",
    "from t where a is null",
    "from t where a > '2'",
    "from t where a in ('1', '7', '30')",
    "select count(*), min(a), max(a), count(distinct a) from t",
    "select a, count(*) from t group by a",
    "from t order by a desc limit 3",
    "from t order by all",
    "from t join t as u using (a) limit 50",
    "select sum(a), avg(a), max(a + a), max(a * a), min(-a) from t",
    "select try_cast(a as double), try_cast(a as bigint), try_cast(a as timestamp), try_cast(a as date) from t",
];

fn read_file(input: &[u8], function: &str, options: &[&str]) {
    std::fs::write(session::empty_scratch().join("input"), input).unwrap();
    let mut choices = crc32fast::hash(input) as usize;
    let mut choose = |count: usize| {
        let choice;
        (choice, choices) = (choices % count, choices / count);
        choice
    };
    let (engine, options) = (&ENGINES[choose(ENGINES.len())], options[choose(options.len())]);
    let file = format!("{function}('input'{}{options})", if options.is_empty() { "" } else { ", " });
    let is_whole = read(engine.query(&format!("from {file}")), choose(2) == 0).is_some();
    // A query can pass by the damage, but most damage ends every query alike.
    if is_whole || choose(4) == 0 {
        read(engine.query(&format!("with t as (from {file} as f(a)) {}", QUERIES[choose(QUERIES.len())])), true);
    }
}

pub fn parquet(input: &[u8]) {
    read_file(input, "read_parquet", &[""]);
}

pub fn ipc(input: &[u8]) {
    read_file(input, "read_arrow", &[""]);
}

pub fn csv(input: &[u8]) {
    let options = [
        "",
        "",
        "",
        "header = false, null_padding = true",
        "delim = ' ', quote = '''', skip = 1",
        "escape = '\\', comment = '#', skip_empty_rows = false",
        "quote = '', all_varchar = true",
        "decimal_separator = ',', thousands = '.', nullstr = ['NA', '']",
        "encoding = 'latin-1', dateformat = '%d/%m/%Y', timestampformat = '%Y%m%d %I:%M %p %z'",
        "columns = {'a': 'DECIMAL(9,2)', 'b': 'INTEGER[]'}, null_padding = true",
    ];
    read_file(input, "read_csv", &options);
}

pub fn json(input: &[u8]) {
    let options = ["", "", "", "encoding = 'latin-1'", "columns = {'a': 'INTEGER[]', 'b': 'STRUCT(c DATE)'}"];
    read_file(input, "read_json", &options);
}
