//! Sorts, windows and holistic aggregates agree with naive versions on seeded data, however the work is cut.

use std::collections::BTreeSet;

use evenkeel::{Engine, Profile};
use fastrand::Rng;

const MODES: [&[(&str, &str)]; 3] =
    [&[], &[("force_split", "true"), ("batch_rows", "32")], &[("force_spill", "true"), ("threads", "3")]];

#[derive(Clone, Copy)]
struct Row {
    id: i64,
    group: Option<i64>,
    key: Option<i64>,
    value: Option<i64>,
}

type Table = Vec<Vec<Option<f64>>>;

/// Half of the rows share a group, and a third share a key.
fn random_rows(random: &mut Rng) -> Vec<Row> {
    let mut draw = |common: f64, spread: i64| match random.f64() {
        chance if chance < common => Some(0),
        chance => (chance < 0.9).then(|| random.i64(-spread..spread)),
    };
    (0..150).map(|id| Row { id, group: draw(0.5, 6), key: draw(0.3, 25), value: draw(0.0, 9) }).collect()
}

fn engines(rows: &[Row]) -> Vec<Engine> {
    let cell = |value: Option<i64>| value.map_or("null".to_owned(), |value| value.to_string());
    let row = |row: &Row| format!("({}, {}, {}, {})", row.id, cell(row.group), cell(row.key), cell(row.value));
    let values = rows.iter().map(row).collect::<Vec<_>>().join(", ");
    let engine = |mode: &[(&str, &str)]| {
        let engine = Engine::with_settings([("threads", "2"), ("pin_workers", "false")].iter().chain(mode).copied());
        let engine = engine.unwrap();
        run(&engine, &format!("create table t as from (values {values}) v(id, g, k, x)"));
        engine
    };
    MODES.into_iter().map(engine).collect()
}

fn run(engine: &Engine, sql: &str) -> (Table, Profile) {
    let (mut result, mut rows) = (engine.sql(sql).unwrap_or_else(|error| panic!("{sql}: {error}")), Vec::new());
    while let Some(text) = result.next_text().unwrap_or_else(|error| panic!("{sql}: {error}")) {
        rows.extend(text.rows().map(|row| row.map(|cell| cell.map(|cell| cell.parse().unwrap())).collect()));
    }
    (rows, result.profile())
}

fn check(engines: &[Engine], sql: &str, expected: &Table) {
    for (engine, mode) in engines.iter().zip(MODES) {
        assert_eq!(&run(engine, sql).0, expected, "{sql} with {mode:?}");
    }
}

fn number(value: Option<i64>) -> Option<f64> {
    value.map(|value| value as f64)
}

/// The key as a number that rises along the order.
fn rising(key: Option<i64>, order: &str) -> i64 {
    let null = if order.contains("first") { -1000 } else { 1000 };
    key.map_or(null, |key| if order.contains("desc") { -key } else { key })
}

const ORDERS: [&str; 4] = ["asc", "desc", "asc nulls first", "desc nulls first"];

const AGGREGATES: [&str; 10] = [
    "count(x)",
    "sum(x)",
    "sum(x / 4)",
    "min(x)",
    "bit_xor(x)",
    "median(x)",
    "quantile_disc(x, 0.25)",
    "count(distinct x)",
    "arg_max(x, id)",
    "sum(distinct x)",
];

/// The results of [`AGGREGATES`].
fn aggregates(rows: &[Row]) -> Vec<Option<f64>> {
    let mut values: Vec<_> = rows.iter().filter_map(|row| row.value).collect();
    values.sort_unstable();
    let (count, sum) = (values.len(), number(values.iter().copied().reduce(|a, b| a + b)));
    vec![
        Some(count as f64),
        sum,
        sum.map(|sum| sum / 4.0),
        number(values.first().copied()),
        number(values.iter().copied().reduce(|a, b| a ^ b)),
        (count > 0).then(|| (values[(count - 1) / 2] + values[count / 2]) as f64 / 2.0),
        (count > 0).then(|| values[count.div_ceil(4) - 1] as f64),
        Some(values.iter().collect::<BTreeSet<_>>().len() as f64),
        number(rows.iter().filter(|row| row.value.is_some()).max_by_key(|row| row.id).and_then(|row| row.value)),
        number(values.iter().copied().collect::<BTreeSet<_>>().into_iter().reduce(|a, b| a + b)),
    ]
}

/// The rows of `row`'s partition in order, and its place among them.
fn partition_of(row: &Row, rows: &[Row], grouped: bool, order: &str) -> (Vec<Row>, usize) {
    let mut own: Vec<_> = rows.iter().filter(|other| !grouped || other.group == row.group).copied().collect();
    own.sort_by_key(|other| rising(other.key, order));
    let place = own.iter().position(|other| other.id == row.id).unwrap();
    (own, place)
}

/// A coordinate for each of `rows` in which a frame of this unit measures its distances.
fn coordinates(rows: &[Row], unit: &str, order: &str) -> Vec<i64> {
    let runs = rows.chunk_by(|a, b| a.key == b.key);
    match unit {
        "rows" => (0..rows.len() as i64).collect(),
        "range" => rows.iter().map(|row| rising(row.key, order)).collect(),
        _ => (0..).zip(runs).flat_map(|(number, run)| vec![number; run.len()]).collect(),
    }
}

const BOUNDS: [(&str, i64); 7] = [
    ("unbounded preceding", -9999),
    ("30 preceding", -30),
    ("2 preceding", -2),
    ("current row", 0),
    ("1 following", 1),
    ("20 following", 20),
    ("unbounded following", 9999),
];

#[test]
fn aggregates_over_frames() {
    for (seed, unit) in (0..).zip(["rows", "range", "groups"]) {
        let random = &mut Rng::with_seed(seed);
        let rows = random_rows(random);
        let engines = engines(&rows);
        let frames = (0..6).flat_map(|start| (start.max(1)..7).map(move |end| (BOUNDS[start], BOUNDS[end])));
        for (start, end) in frames.skip(seed as usize).step_by(3) {
            let (grouped, order) = (random.bool(), ORDERS[random.usize(..4)]);
            let of_row = |row| {
                let (own, place) = partition_of(row, &rows, grouped, order);
                let at = coordinates(&own, unit, order);
                // Any distance from NULL is NULL.
                let stays = unit == "range" && own[place].key.is_none();
                let [from, to] = [start.1, end.1].map(|by| at[place] + if stays && by.abs() < 9999 { 0 } else { by });
                let inside = own.iter().zip(&at).filter(|(_, other)| (from..=to).contains(other));
                aggregates(&inside.map(|(row, _)| *row).collect::<Vec<_>>())
            };
            let sql = format!(
                "select {} from t window w as ({} order by k {order}{} {unit} between {} and {}) order by id",
                AGGREGATES.map(|call| format!("{call} over w")).join(", "),
                if grouped { "partition by g" } else { "" },
                if unit == "rows" { ", id" } else { "" },
                start.0,
                end.0,
            );
            check(&engines, &sql, &rows.iter().map(of_row).collect());
        }
    }
}

#[test]
fn ranks_and_values_of_other_rows() {
    for (seed, order) in (0..).zip(ORDERS) {
        let rows = random_rows(&mut Rng::with_seed(seed));
        let engines = engines(&rows);
        let of_row = |row: &Row| {
            let (own, place) = partition_of(row, &rows, true, order);
            let mut earlier = own[..place].iter().rev().filter_map(|row| row.value);
            let results = [
                Some(place as i64 + 1),
                own.iter().position(|other| other.key == row.key).map(|first| first as i64 + 1),
                Some(coordinates(&own, "groups", order)[place] + 1),
                own.get(place + 20).map_or(Some(77), |later| later.value),
                earlier.nth(2),
                own[0].value,
            ];
            results.map(number).to_vec()
        };
        let expected: Table = rows.iter().map(of_row).collect();
        let windows =
            format!("window v as (partition by g order by k {order}), w as (partition by g order by k {order}, id)");
        let calls = "row_number() over w, rank() over v, dense_rank() over v, lead(x, 20, 77) over w, \
                     lag(x, 3 ignore nulls) over w, first_value(x) over w";
        check(&engines, &format!("select {calls} from t {windows} order by id"), &expected);
        for (column, call, top) in
            [(0, "row_number() over w", 1.0), (0, "row_number() over w", 4.0), (1, "rank() over v", 3.0)]
        {
            let kept = rows.iter().zip(&expected).filter(|(_, ranks)| ranks[column] <= Some(top));
            let kept = kept.map(|(row, ranks)| vec![Some(row.id as f64), ranks[column]]).collect();
            check(&engines, &format!("select id, {call} as r from t {windows} qualify r <= {top} order by id"), &kept);
        }
    }
}

#[test]
fn calls_that_read_many_rows_agree_when_their_partition_is_cut() {
    let engines = engines(&random_rows(&mut Rng::with_seed(9)));
    let over = |frame: &str| format!("over (order by k, id rows between {frame})");
    let (near, all) = (over("40 preceding and 3 following"), over("unbounded preceding and unbounded following"));
    let (growing, shrinking) =
        (over("unbounded preceding and 2 preceding"), over("current row and unbounded following"));
    for call in [
        format!("list(x) {near}"),
        format!("list(distinct x) {all}"),
        format!("string_agg(x::varchar, '') {all}"),
        format!("max(distinct x) {near}"),
        format!("last(distinct x) {near}"),
        format!("mode(k) {}", over("current row and current row")),
        format!("quantile_disc('t' || x, [0.9, 0, 0.4]) {growing}"),
        format!("quantile_cont(id, [-0.2, -1]) {shrinking}"),
        format!("median(case when id > 140 then x end) {growing}"),
        format!("count(distinct 't' || x) {shrinking}"),
        format!("count(*) {}", over("id % 7 preceding and id % 50 following")),
        format!("sum(x) {}", over("id % 90 + 9 preceding and id % 9 preceding")),
        format!("first_value(x) {}", over("id % 60 preceding and current row")),
        format!("nth_value(x, id % 70 + 1) {growing}"),
        "lag(x, x * 9, id) over (order by k, id)".to_owned(),
        "lead('t' || x, id + 100) over (order by k, id)".to_owned(),
    ] {
        let sql = format!("select hash(r::varchar) % 1000003 from (select id, {call} as r from t) order by id");
        check(&engines, &sql, &run(&engines[0], &sql).0);
        let decisions = run(&engines[1], &sql).1.decisions;
        assert!(
            decisions.iter().any(|decision| decision.detail.contains("all workers share")),
            "{call}: {decisions:?}"
        );
    }
}

#[test]
fn a_hot_text_key_is_put_back_into_its_rows() {
    let rows = random_rows(&mut Rng::with_seed(4));
    let expected = |row: &Row| vec![number(row.group), Some(partition_of(row, &rows, true, "asc").1 as f64 + 1.0)];
    // The second call keeps its partition on one worker.
    let over = "over (partition by name order by k, id rows unbounded preceding)";
    for call in [format!("count(*) {over}"), format!("len(list(id) {over})")] {
        let sql = format!(
            "select name[21:]::int, n from (select id, name, {call} as n from \
             (select *, repeat('x', 20) || g as name from t)) order by id"
        );
        check(&engines(&rows), &sql, &rows.iter().map(expected).collect());
    }
}

#[test]
fn groups_with_holistic_calls() {
    for seed in 0..4 {
        let mut rows = random_rows(&mut Rng::with_seed(seed));
        let (engines, calls) = (engines(&rows), AGGREGATES.join(", "));
        check(&engines, &format!("select {calls} from t"), &vec![aggregates(&rows)]);
        rows.sort_by_key(|row| rising(row.group, "asc"));
        let expected = rows.chunk_by(|a, b| a.group == b.group).map(aggregates).collect();
        check(&engines, &format!("select {calls} from t group by g order by g"), &expected);
    }
}

#[test]
fn sorts_of_every_form_of_key() {
    // Each orders as k does.
    let keys = [
        "k",
        "k / 3",
        "k::hugeint * 10000000000000000000000",
        "repeat('ab', 40) || (k + 500)::varchar",
        "repeat('z', k + 25)",
    ];
    for (seed, order) in (0..).zip(ORDERS) {
        let mut rows = random_rows(&mut Rng::with_seed(seed));
        let engines = engines(&rows);
        let by_key = |a: &Row, b: &Row| rising(a.key, order).cmp(&rising(b.key, order));
        rows.sort_by(|a, b| by_key(a, b).then(rising(a.value, "desc").cmp(&rising(b.value, "desc"))));
        let sorted: Table = rows.iter().map(|row| vec![Some(row.id as f64)]).collect();
        for key in keys {
            for (clause, wanted) in
                [("", 0..150), ("limit 3", 0..3), ("limit 9 offset 70", 70..79), ("offset 141", 141..150)]
            {
                check(
                    &engines,
                    &format!("select id from t order by {key} {order}, x desc, id {clause}"),
                    &sorted[wanted].to_vec(),
                );
            }
        }
    }
}

#[test]
fn splitters_that_start_alike_still_part_the_rows() {
    let engine = Engine::with_settings([("threads", "2"), ("force_split", "true")]).unwrap();
    let sorted: Table = (0..1500).map(|n| vec![Some(n.into())]).collect();
    let families = "case when n < 10 then 'a' when n < 800 then 'first family ' else 'second family ' end";
    for keys in ["n > 5, n > 900, n", &format!("{families} || (n + 10000)::varchar"), &format!("{families}, -n desc")] {
        let sql = format!("select n from (select range * 7 % 1500 as n from range(1500)) order by {keys}");
        assert_eq!(run(&engine, &sql).0, sorted, "{sql}");
    }
}

#[test]
fn a_distant_offset_sorts_only_the_rows_near_it() {
    let engine = Engine::with_settings([("threads", "2")]).unwrap();
    let (rows, profile) =
        run(&engine, "select range * 7919 % 100003 as n from range(100003) order by n limit 2 offset 60000");
    assert_eq!(rows, [[Some(60000.0)], [Some(60001.0)]]);
    assert!(profile.counters.contains_key("sorts_narrowed"));
}

#[test]
fn a_hot_partition_larger_than_memory_is_cut_and_named() {
    let engine = Engine::with_settings([("threads", "2"), ("memory_limit", "16MiB")]).unwrap();
    let sql = "select max(total), count(*) filter (where n = 1) from (
                 select sum(length(pad)) over w as total, row_number() over w as n
                 from (select range as i, case when range % 4 > 0 then -7 else range end as g, repeat('x', 400) as pad from range(60000))
                 window w as (partition by g order by i, pad))";
    let (rows, profile) = run(&engine, sql);
    assert_eq!(rows, [[Some(45000.0 * 400.0), Some(15001.0)]]);
    assert!(profile.counters.contains_key("bytes_spilled"));
    let decision = profile.decisions.iter().find(|decision| decision.rule == "hot_key").unwrap();
    assert!(
        decision.detail.starts_with("g = -7 has 75.0%") && decision.detail.contains("cut into"),
        "{}",
        decision.detail
    );
}
