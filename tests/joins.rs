//! Seeded joins and aggregates of every kind, in every mode, against nested loops.

mod support;

use std::collections::BTreeMap;

use support::{Row, engine, run};

#[derive(Clone, Copy)]
struct Record {
    id: i64,
    key: Option<i64>,
    value: Option<i64>,
}

/// A third of the keys are one hot value, and some are NULL.
fn records(count: i64, random: &mut fastrand::Rng) -> Vec<Record> {
    let hot = random.i64(0..3);
    let record = |id| {
        let key = if random.u8(0..3) == 0 { hot } else { random.i64(0..60) };
        Record {
            id,
            key: (random.u8(0..8) > 0).then_some(key),
            value: (random.u8(0..8) > 0).then(|| random.i64(-5..5)),
        }
    };
    (0..count).map(record).collect()
}

/// `dense`, `sparse`, `wide`, `real` and `word` all stand for the same key.
fn create(engine: &evenkeel::Engine, name: &str, records: &[Record]) {
    let text = |value: Option<i64>| value.map_or("null::bigint".to_owned(), |value| value.to_string());
    let rows: Vec<_> = records.iter().map(|r| format!("({}, {}, {})", r.id, text(r.key), text(r.value))).collect();
    let sql = format!(
        "create or replace table {name} as select id, v, k as dense, k::bigint * 100000000007 as sparse,
           k::hugeint * 100000000000000000000000 as wide, k / 2 as real, repeat('x', (k % 20)::int) || k as word
         from (values (-1, 0, 0), {}) t(id, k, v) where id >= 0",
        [rows, vec!["(-2, 0, 0)".to_owned()]].concat().join(", ")
    );
    engine.sql(&sql).unwrap();
}

type Test = fn(&Record, &Record) -> bool;

fn equal(a: &Record, b: &Record) -> bool {
    a.key.is_some() && a.key == b.key
}

fn less(a: Option<i64>, b: Option<i64>) -> bool {
    a.zip(b).is_some_and(|(a, b)| a < b)
}

const CONDITIONS: &[(&str, Test)] = &[
    ("l.dense = r.dense", equal),
    ("l.sparse = r.sparse", equal),
    ("l.wide = r.wide", equal),
    ("l.real = r.real", equal),
    ("l.word = r.word and l.v < r.v", |a, b| equal(a, b) && less(a.value, b.value)),
    ("l.dense = r.dense and l.v = r.v", |a, b| equal(a, b) && a.value.is_some() && a.value == b.value),
    ("l.id = r.id and l.word = r.word", |a, b| a.id == b.id && equal(a, b)),
    ("l.dense is not distinct from r.dense", |a, b| a.key == b.key),
    ("l.dense > r.dense", |a, b| less(b.key, a.key)),
    ("l.dense > r.v and l.dense < r.dense", |a, b| less(b.value, a.key) && less(a.key, b.key)),
    ("l.v + r.v = 8", |a, b| a.value.zip(b.value).is_some_and(|(a, b)| a + b == 8)),
];

fn row(cells: impl IntoIterator<Item = Option<i64>>) -> Row {
    cells.into_iter().map(|cell| cell.map(|cell| cell.to_string())).collect()
}

fn expected(kind: &str, left: &[Record], right: &[Record], holds: Test) -> Vec<Row> {
    let mut rows = Vec::new();
    for a in left {
        let matches: Vec<_> = right.iter().filter(|b| holds(a, b)).collect();
        match kind {
            "semi" | "anti" => rows.extend((matches.is_empty() == (kind == "anti")).then(|| row([Some(a.id)]))),
            "mark" => rows.push(row([Some(a.id), Some(i64::from(!matches.is_empty()))])),
            "left" | "full" if matches.is_empty() => rows.push(row([Some(a.id), None])),
            _ => rows.extend(matches.iter().map(|b| row([Some(a.id), Some(b.id)]))),
        }
    }
    let unmatched = right.iter().filter(|b| matches!(kind, "right" | "full") && !left.iter().any(|a| holds(a, b)));
    rows.extend(unmatched.map(|b| row([None, Some(b.id)])));
    rows.sort();
    rows
}

fn check_joins(engine: &evenkeel::Engine, left: &[Record], right: &[Record]) {
    for (condition, holds) in CONDITIONS {
        for kind in ["inner", "left", "right", "full", "semi", "anti", "mark"] {
            let sql = match kind {
                "semi" | "anti" => format!("select l.id from l {kind} join r on {condition}"),
                "mark" => format!("select id, (exists (from r where {condition}))::int from l"),
                _ => format!("select l.id, r.id from l {kind} join r on {condition}"),
            };
            assert!(run(engine, &sql).0 == expected(kind, left, right, *holds), "{sql}");
        }
    }
}

fn check_groups(engine: &evenkeel::Engine, records: &[Record]) {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    records.iter().for_each(|record| groups.entry(record.key).or_default().push(record.value));
    let summary = |(key, values): (&Option<i64>, &Vec<Option<i64>>)| {
        let present = values.iter().flatten().copied();
        let distinct = present.clone().collect::<std::collections::BTreeSet<_>>().len();
        let counts = [values.len(), present.clone().count(), distinct].map(|count| Some(count as i64));
        row([*key, present.clone().reduce(|a, b| a + b), present.clone().min(), present.max()]
            .into_iter()
            .chain(counts))
    };
    let mut rows: Vec<_> = groups.iter().map(summary).collect();
    rows.sort();
    for keys in ["dense", "sparse", "wide", "real", "word", "dense, word"] {
        let sql = format!(
            "select any_value(dense), sum(v), min(v), max(v), count(*), count(v), count(distinct v) from l group by {keys}"
        );
        assert_eq!(run(engine, &sql).0, rows, "{sql}");
    }
}

fn check(settings: &[(&str, &str)]) {
    let engine = engine(settings);
    // The smaller side is built, so these sizes cover both ways round.
    for (seed, sizes) in [(150, 40), (40, 150), (30, 0), (0, 30), (1, 1)].into_iter().enumerate() {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed as u64);
        let (left, right) = (records(sizes.0, &mut random), records(sizes.1, &mut random));
        create(&engine, "l", &left);
        create(&engine, "r", &right);
        check_joins(&engine, &left, &right);
        check_groups(&engine, &left);
    }
}

macro_rules! modes {
    ($($mode:ident: $($name:literal = $value:literal),*;)+) => {$(
        #[test]
        fn $mode() {
            check(&[$(($name, $value)),*]);
        }
    )+};
}

modes! {
    by_default: ;
    split_in_tiny_batches: "batch_rows" = "5", "force_split" = "true";
    shuffled_and_spilled: "join_strategy" = "shuffled_hash", "force_spill" = "true", "batch_rows" = "16";
    shuffled_and_split: "join_strategy" = "shuffled_hash", "force_split" = "true", "batch_rows" = "8", "shuffle_partitions" = "3";
    merged_and_split: "join_strategy" = "sort_merge", "force_split" = "true", "batch_rows" = "8", "shuffle_partitions" = "5";
    as_spark_splits: "preset" = "spark", "broadcast_threshold" = "-1", "force_split" = "true", "batch_rows" = "16", "shuffle_partitions" = "3";
    not_adaptive: "adaptive" = "false", "broadcast_threshold" = "-1";
}
