//! Each kernel on one batch, with SIMD and as its scalar twin: `cargo bench --features kernel-benches --bench kernels`.

mod support;

use std::time::Duration;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use evenkeel::kernel_benches::{KERNELS, ROWS};

fn kernels(criterion: &mut Criterion) {
    for case in KERNELS {
        let mut group = criterion.benchmark_group(case.name);
        group.throughput(Throughput::Elements(ROWS as u64));
        for (variant, simd) in [("simd", "true"), ("scalar", "false")] {
            group.bench_function(variant, |bencher| {
                bencher.iter_custom(|repeats| case.time(&[("simd", simd)], 1, repeats).unwrap());
            });
        }
    }
}

criterion_group! {
    name = benches;
    config = support::criterion().warm_up_time(Duration::from_millis(500)).measurement_time(Duration::from_secs(2));
    targets = kernels
}
criterion_main!(benches);
