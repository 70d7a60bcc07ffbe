//! The shuffle and spilling, on one thread: `cargo bench --features kernel-benches --bench shuffle`.

mod support;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use evenkeel::kernel_benches::{Case, ROWS, SHUFFLES, SPILLS};

/// About 130 MiB of rows, four times what fits. `cargo test` only tries the cases, on few rows.
const BATCHES: usize = if cfg!(debug_assertions) { 2 } else { 512 };
const SCARCE: (&str, &str) = if cfg!(debug_assertions) { ("force_spill", "true") } else { ("memory_limit", "32MiB") };

fn group(criterion: &mut Criterion, name: &str, cases: &[Case], settings: &[(&str, &str)]) {
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Elements((BATCHES * ROWS) as u64));
    for case in cases {
        group.bench_function(case.name, |bencher| {
            bencher.iter_custom(|repeats| case.time(settings, BATCHES, repeats).unwrap());
        });
    }
}

fn shuffle(criterion: &mut Criterion) {
    group(criterion, "shuffle", SHUFFLES, &[]);
    group(criterion, "spill_compressed", SPILLS, &[SCARCE]);
    group(criterion, "spill_plain", SPILLS, &[SCARCE, ("spill_compression", "false")]);
}

criterion_group! {
    name = benches;
    config = support::criterion().sample_size(10);
    targets = shuffle
}
criterion_main!(benches);
