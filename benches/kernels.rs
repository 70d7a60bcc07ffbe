//! Each kernel on one batch, with SIMD and as its scalar twin: `cargo bench --features kernel-benches --bench kernels`.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use evenkeel::kernel_benches::{ROWS, names, time};

fn kernels(criterion: &mut Criterion) {
    for (case, name) in names().enumerate() {
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Elements(ROWS as u64));
        for (variant, simd) in [("simd", true), ("scalar", false)] {
            group.bench_function(variant, |bencher| bencher.iter_custom(|batches| time(case, simd, batches).unwrap()));
        }
    }
}

criterion_group!(benches, kernels);
criterion_main!(benches);
