//! The names that SQL knows, and how a name is written in it.

use evenkeel::{Engine, Query, Result};

/// The keywords that are completed and highlighted.
const KEYWORDS: &str = "all analyze and anti any as asc asof between by case cast copy create cross cube current \
    default desc describe distinct drop else end except exclude exists explain false filter first following from full \
    group grouping having if ilike in inner insert intersect interval into is join last lateral left like limit \
    natural not null nulls offset on or order outer over partition preceding qualify range recursive replace reset \
    right rollup row rows select semi set sets show summarize table tables temporary then to true try_cast unbounded \
    union using values view when where window with within";

pub fn keywords() -> impl Iterator<Item = &'static str> {
    KEYWORDS.split(' ')
}

pub fn is_keyword(word: &str) -> bool {
    keywords().any(|keyword| keyword.eq_ignore_ascii_case(word))
}

/// In double quotes, if it would otherwise be read as something else.
pub fn quoted(name: &str) -> String {
    let is_word = name.starts_with(|letter: char| letter.is_alphabetic() || letter == '_')
        && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    if is_word && !is_keyword(name) { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

/// The name and type of each column of a table, which is written as in FROM.
pub fn columns(engine: &Engine, table: &str, limit: impl FnOnce(Query) -> Query) -> Result<Vec<(String, String)>> {
    Ok(limit(engine.query(&format!("from {table} limit 0"))).run()?.preview(0, 0, 0)?.columns)
}
