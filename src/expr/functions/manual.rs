//! Makes docs/functions.md from the registry, and runs every example in it.

use std::fmt::Write;

use super::{Entry, TOPICS, entries};
use crate::Engine;

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/functions.md");

const INTRODUCTION: &str = r"# Scalar functions and operators

<!-- Made from src/expr/functions by: UPDATE_DOCS=1 cargo test --lib functions::manual -->

They work as DuckDB's do, and give NULL for a NULL argument unless their entry says otherwise. A parameter marked `?`
is optional, and one marked `*` may be repeated. `bytes` is text or a blob, any number serves as a `double`, and a date
serves as a `timestamp`. Text is counted in code points, from 1. A timestamp with a zone is read on the clock of the
`time_zone` setting. Regular expressions have RE2's syntax.

JSON is held as text. Subscripts, members and casts treat a value as JSON only where it is spelled as a cast to JSON,
`->`, `json`, `to_json` or `json_extract`. A JSON value in a column, also of a subquery, is plain text: `j[1]` is its
first character, so write `j -> 1` or `(j::JSON)[1]`.

`list_transform(l, lambda x: ...)` makes a new item from each item, and `list_filter(l, lambda x: ...)` keeps those for
which the lambda is true. A second parameter gets the item's position.
`list_reduce(l, lambda total, x: ..., start)` folds the items into one value. Without `start` it starts from the first
item, and an empty list is an error. A third parameter gets the position.

A function that can make far more than it is given, such as `repeat`, `lpad` or `range`, stops with an error at 256 MiB
for one batch of rows. Lower `batch_rows` to make longer values.
";

impl Entry {
    /// What it gives, an example, and the example's result.
    fn manual_parts(&self) -> [&'static str; 3] {
        let (meaning, example) = self.manual.split_once(" | ").unwrap();
        let (example, result) = example.rsplit_once(" => ").unwrap();
        [meaning, example, result]
    }
}

fn manual() -> String {
    let mut text = INTRODUCTION.to_string();
    for (topic, entries) in TOPICS {
        writeln!(text, "\n## {topic}\n\n| Form | Gives | Example | Result |\n|---|---|---|---|").unwrap();
        for entry in *entries {
            let mut names = entry.signature.names();
            let mut form = format!("`{}({})`", names.next().unwrap(), entry.signature.parameters());
            names.for_each(|alias| write!(form, ", `{alias}`").unwrap());
            let [meaning, example, result] = entry.manual_parts();
            let cells = [form, meaning.to_string(), format!("`{example}`"), format!("`{result}`")];
            writeln!(text, "| {} |", cells.map(|cell| cell.replace('|', r"\|")).join(" | ")).unwrap();
        }
    }
    text
}

#[test]
fn the_manual_is_current() {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(PATH, manual()).unwrap();
    }
    assert!(std::fs::read_to_string(PATH).unwrap() == manual(), "run this test again with UPDATE_DOCS=1");
}

#[test]
fn every_example_gives_its_result() {
    let engine = Engine::with_settings([("threads", "1")]).unwrap();
    let run = |example: &str| {
        let text = engine.sql(&format!("select {example}"))?.next_text()?.unwrap();
        Ok::<_, crate::Error>(text.rows().flatten().next().unwrap().unwrap_or("NULL").to_string())
    };
    let wrong = entries().map(Entry::manual_parts).filter_map(|[_, example, result]| {
        let found = run(example).unwrap_or_else(|cause| cause.to_string());
        (found != result).then(|| format!("{example} gives {found}, not {result}"))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}
