//! Targets whose input is text: values and format strings, and SQL.

use std::sync::LazyLock;

use evenkeel::Engine;

use crate::session::{self, read};

/// A text that casts to one of these must give the same value when that is written and read again.
const SCALAR_TYPES: &[&str] = &[
    "boolean",
    "tinyint",
    "bigint",
    "ubigint",
    "hugeint",
    "float",
    "double",
    "decimal(9,2)",
    "decimal(38,19)",
    "date",
    "time",
    "timestamp",
    "timestamptz",
    "timestamp_ns",
    "interval",
    "blob",
    "uuid",
];

/// Of two texts, `a` and `b`.
const EXPRESSIONS: &[&str] = &[
    "try_cast(a as varchar[][]), try_cast(a as integer[]), try_cast(a as map(varchar, date[]))",
    "try_cast(a as struct(a varchar, b struct(c double))), try_cast(a as struct(a integer)[])",
    "a::json, a::json::varchar[]",
    "a -> b, a ->> b, json_keys(a, b), json_type(a, b)",
    "try_strptime(a, b)",
    "strftime(try_cast(a as timestamp), b), strftime(try_cast(a as timestamptz), b)",
    "printf(b, a, try_cast(a as double), try_cast(a as hugeint))",
    "format(b, a, try_cast(a as double), try_cast(a as hugeint))",
    "a like b, a ilike b, a like b escape '\\'",
    "regexp_replace(a, '(.)(\\w)?', b, 'g'), regexp_extract(a, b)",
    "date_part(b, try_cast(a as timestamp)), date_trunc(b, try_cast(a as timestamptz))",
    "try_cast(a as timestamptz) + try_cast(b as interval), try_cast(a as date) - try_cast(b as interval)",
];

/// The first byte chooses what is done, and a zero byte parts the two texts.
pub fn casts(input: &[u8]) {
    static ENGINE: LazyLock<Engine> = LazyLock::new(|| session::engine(&[("time_zone", "Australia/Lord_Howe")]));
    let Some((&choice, texts)) = input.split_first() else { return };
    let texts = String::from_utf8_lossy(texts);
    let (a, b) = texts.split_once('\0').unwrap_or((&texts, ""));
    // Constants are folded, and columns take other paths.
    let table = if choice < 128 { "(select $1 as a, $2 as b)" } else { "(values ($1, $2), ($2, $1)) as t(a, b)" };
    let choice = usize::from(choice % 128) % (SCALAR_TYPES.len() + EXPRESSIONS.len());
    let run = |sql: String| read(ENGINE.query(&sql).bind(a).bind(b), true);
    let Some(ty) = SCALAR_TYPES.get(choice) else {
        run(format!("select {} from {table}", EXPRESSIONS[choice - SCALAR_TYPES.len()]));
        return;
    };
    let values = format!("(select try_cast(a as {ty}) as v from {table})");
    let changed = run(format!("from {values} where v is distinct from try_cast(v::varchar as {ty})"));
    assert!(changed.unwrap_or(0) == 0, "{ty} does not read back");
}

pub fn sql(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let scratch = session::empty_scratch().to_str().unwrap();
    let engine = session::engine(&[("allowed_folders", scratch), ("lock_settings", "true")]);
    read(engine.query(text), input.len() % 2 == 0);
}
