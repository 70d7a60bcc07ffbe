//! Each operator on a million rows, through SQL: `cargo bench --bench operators`.

mod support;

use std::cell::LazyCell;
use std::path::Path;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use evenkeel::{Engine, Profile};

/// `cargo test` only tries the cases, on few rows.
const ROWS: u64 = if cfg!(debug_assertions) { 5000 } else { 1_000_000 };
const FORMATS: [&str; 4] = ["parquet", "csv", "json", "arrow"];

type Settings = &'static [(&'static str, &'static str)];
const SCALAR: Settings = &[("simd", "false")];
const SCARCE: Settings = &[if cfg!(debug_assertions) { ("force_spill", "true") } else { ("memory_limit", "24MiB") }];
const SHUFFLED: Settings = &[("join_strategy", "shuffled_hash")];

const JOIN: &str = "select max(a.label), sum(a.amount + b.amount) from facts a join facts b on a.sparse = b.sparse";
const HOT_JOIN: &str = "select sum(a.amount + b.amount) from facts a join facts b on a.hot = b.sparse";
const FEW_GROUPS: &str = "select kind, sum(amount), count(*) from facts group by kind";
const MANY_GROUPS: &str =
    "select max(n), max(l) from (select count(*) as n, max(label) as l from facts group by sparse)";
const SORT_TEXT: &str = "select id, label from facts order by label, id";
const RUNNING: &str = "select max(s), max(label) from (select label, sum(amount) over (partition by kind order by sparse) as s from facts)";

/// A name, a statement, and the settings that it runs with. `facts` is loaded, and `FORMAT_file` is a file of it.
const CASES: &[(&str, &str, Settings)] = &[
    ("scan_parquet", "select sum(amount), max(label) from parquet_file", &[]),
    ("scan_parquet_scalar", "select sum(amount), max(label) from parquet_file", SCALAR),
    ("scan_parquet_filtered", "select sum(amount), max(label) from parquet_file where kind = 3", &[]),
    ("scan_csv", "select sum(amount), max(label) from csv_file", &[]),
    ("scan_json", "select sum(amount), max(label) from json_file", &[]),
    ("scan_arrow", "select sum(amount), max(label) from arrow_file", &[]),
    ("write_parquet", "copy facts to '{folder}/out.parquet'", &[]),
    ("write_csv", "copy facts to '{folder}/out.csv'", &[]),
    ("load", "create or replace table loaded as from parquet_file", &[]),
    ("filter_and_project", "select sum(amount * (1 + kind)) from facts where amount < 500", &[]),
    ("unnest", "select sum(item) from (select unnest([id, kind]) as item from facts)", &[]),
    ("aggregate_ungrouped", "select sum(amount), min(sparse), stddev(amount) from facts", &[]),
    ("aggregate_few_groups", FEW_GROUPS, &[]),
    ("aggregate_few_groups_scalar", FEW_GROUPS, SCALAR),
    ("aggregate_many_groups", MANY_GROUPS, &[]),
    ("aggregate_spilled", MANY_GROUPS, SCARCE),
    ("aggregate_distinct_text", "select count(distinct label) from facts", &[]),
    ("aggregate_median", "select kind, median(amount) from facts group by kind", &[]),
    ("aggregate_grouping_sets", "select sum(amount) from facts group by cube (kind, id % 100)", &[]),
    ("join_dense", "select sum(b.kind) from facts a join facts b on a.amount::int = b.id", &[]),
    ("join_broadcast", JOIN, &[("join_strategy", "broadcast")]),
    ("join_broadcast_scalar", JOIN, &[("join_strategy", "broadcast"), ("simd", "false")]),
    ("join_shuffled_hash", JOIN, SHUFFLED),
    ("join_sort_merge", JOIN, &[("join_strategy", "sort_merge")]),
    ("join_hot_key", HOT_JOIN, SHUFFLED),
    ("join_text", "select sum(a.kind * b.id) from facts a join facts b on a.label = b.label where b.kind = 0", &[]),
    ("join_full", "select count(a.id), count(b.id) from facts a full join facts b on a.hot = b.sparse", &[]),
    ("join_anti", "select count(*) from facts a where not exists (from facts b where a.sparse = b.hot)", &[]),
    ("join_range", "select count(*) from facts join range(100) on amount between range * 10 and range * 10 + 5", &[]),
    ("join_spilled", JOIN, SCARCE),
    ("set_difference", "select count(*) from (select sparse from facts except select hot from facts)", &[]),
    (
        "recursive",
        "with recursive t as (select id from facts union all select id // 64 from t where id > 0) select count(*) from t",
        &[],
    ),
    ("sort", "select id from facts order by sparse", &[]),
    ("sort_text", SORT_TEXT, &[]),
    ("sort_spilled", SORT_TEXT, SCARCE),
    ("top_n", "select id, label from facts order by sparse limit 10", &[]),
    ("window_running", RUNNING, &[]),
    ("window_running_scalar", RUNNING, SCALAR),
    (
        "window_sliding",
        "select sum(m) from (select min(amount) over (order by id rows 100 preceding) m from facts)",
        &[],
    ),
    (
        "window_lag_hot_key",
        "select sum(p) from (select lag(kind) over (partition by hot order by id) p from facts)",
        &[],
    ),
    ("window_top", "select id from facts qualify row_number() over (partition by kind order by sparse) <= 3", &[]),
    ("window_spilled", RUNNING, SCARCE),
];

fn run(engine: &Engine, sql: &str) -> Profile {
    let mut rows = engine.sql(sql).unwrap();
    rows.by_ref().for_each(|batch| drop(batch.unwrap()));
    rows.profile()
}

fn write_files(folder: &str) {
    let engine = Engine::new().unwrap();
    let facts = format!(
        "create table facts as
         select range as id, range % 7 as kind, (range * 7919 % 100000 * 0.01)::decimal(9, 2) as amount,
                (hash(range) // 4)::bigint as sparse, 'label ' || md5((range % 200000)::text) as label,
                (hash(case when range % 10 < 7 then 0 else range end) // 4)::bigint as hot
         from range({ROWS})"
    );
    run(&engine, &facts);
    FORMATS.iter().for_each(|format| drop(run(&engine, &format!("copy facts to '{folder}/facts.{format}'"))));
}

/// An engine with the tables, on which `sql` has run once.
fn open(folder: &Path, sql: &str, settings: Settings) -> Engine {
    let engine = Engine::with_settings(settings.iter().copied()).unwrap();
    for format in FORMATS {
        engine.register_path(&format!("{format}_file"), folder.join(format!("facts.{format}"))).unwrap();
    }
    // Loaded rows would spill too, and hide whether the operator does.
    let kind = if settings == SCARCE { "view" } else { "table" };
    run(&engine, &format!("create {kind} facts as from parquet_file"));
    assert_eq!(run(&engine, sql).counters.contains_key("bytes_spilled"), settings == SCARCE, "spilling of {sql}");
    engine
}

fn operators(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().unwrap();
    let quoted = folder.path().to_str().unwrap().replace('\'', "''");
    write_files(&quoted);
    let mut group = criterion.benchmark_group("operators");
    group.throughput(Throughput::Elements(ROWS));
    for &(name, sql, settings) in CASES {
        let sql = sql.replace("{folder}", &quoted);
        let engine = LazyCell::new(|| open(folder.path(), &sql, settings));
        group.bench_function(name, |bencher| {
            let engine = &*engine;
            bencher.iter(|| run(engine, &sql));
        });
    }
}

criterion_group! {
    name = benches;
    config = support::criterion().sample_size(20);
    targets = operators
}
criterion_main!(benches);
