//! Each operator on a million rows, through SQL: `cargo bench --bench operators`.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use evenkeel::Engine;

const ROWS: u64 = 1_000_000;
const JOIN: &str = "select sum(a.amount + b.amount) from facts a join facts b on a.sparse = b.sparse";

/// A name, a query, and the settings that it runs with.
type Case = (&'static str, &'static str, &'static [(&'static str, &'static str)]);

const CASES: &[Case] = &[
    ("scan_parquet", "select sum(amount), max(label) from file", &[]),
    ("scan_parquet_scalar", "select sum(amount), max(label) from file", &[("simd", "false")]),
    ("scan_parquet_filtered", "select sum(amount), max(label) from file where kind = 3", &[]),
    ("filter_and_project", "select sum(amount * (1 + kind)) from facts where amount < 500", &[]),
    ("aggregate_few_groups", "select kind, sum(amount), count(*) from facts group by kind", &[]),
    ("aggregate_many_groups", "select max(n) from (select count(*) as n from facts group by sparse)", &[]),
    ("aggregate_text", "select count(distinct label) from facts", &[]),
    ("join_dense", "select sum(b.kind) from facts a join facts b on a.amount::int = b.id", &[]),
    ("join_broadcast", JOIN, &[("join_strategy", "broadcast")]),
    ("join_shuffled_hash", JOIN, &[("join_strategy", "shuffled_hash")]),
    ("join_sort_merge", JOIN, &[("join_strategy", "sort_merge")]),
    ("join_spilled", JOIN, &[("memory_limit", "24MiB")]),
    ("sort", "select id from facts order by sparse offset 999990", &[]),
    ("sort_text", "select id from facts order by label, id offset 999990", &[]),
    ("top_n", "select id, label from facts order by sparse limit 10", &[]),
    ("window", "select max(s) from (select sum(amount) over (partition by kind order by sparse) as s from facts)", &[]),
];

fn run(engine: &Engine, sql: &str) -> usize {
    engine.sql(sql).unwrap().map(|batch| batch.unwrap().num_rows()).sum()
}

fn operators(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("facts.parquet");
    let facts = format!(
        "select range as id, range % 7 as kind, (range * 7919 % 100000 * 0.01)::decimal(9, 2) as amount,
                (hash(range) // 4)::bigint as sparse, 'label ' || md5((range % 200000)::text) as label
         from range({ROWS})"
    );
    run(&Engine::new().unwrap(), &format!("copy ({facts}) to '{}'", path.display()));
    let mut group = criterion.benchmark_group("operators");
    group.throughput(Throughput::Elements(ROWS)).sample_size(20);
    for &(name, sql, settings) in CASES {
        group.bench_function(name, |bencher| {
            let engine = Engine::with_settings(settings.iter().copied()).unwrap();
            engine.register_path("file", &path).unwrap();
            run(&engine, "create table facts as from file");
            bencher.iter(|| run(&engine, sql));
        });
    }
}

criterion_group!(benches, operators);
criterion_main!(benches);
