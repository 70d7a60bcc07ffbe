//! The kernels that benches/kernels.rs times. They are private, so their cases are set up here.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::expr::{ArithmeticOp, ColumnId, CompareOp, Expr, Op};
use crate::runtime::{Runtime, Topology};
use crate::settings::Settings;
use crate::shuffle::partition_ids;
use crate::vector::{Batch, Bloom, DataType, KeyBitmap, Scalar, Texts, gather, hash, mask};

pub const ROWS: usize = 4096;
const KEY_RANGE: u32 = 1 << 20;

struct Inputs {
    /// Two columns of integers below [`KEY_RANGE`], and one of text.
    batch: Batch,
    rows: Vec<u32>,
    hashes: Vec<u64>,
    half: arrow::buffer::BooleanBuffer,
    bitmap: KeyBitmap,
    bloom: Bloom,
}

fn int(column: u32) -> Expr {
    Expr::column(ColumnId(column), DataType::BigInt)
}

fn sink<T>(result: T) {
    black_box(result);
}

type Case = (&'static str, fn(&Inputs));

const CASES: &[Case] = &[
    ("compare_columns", |of| sink(Expr::compare(CompareOp::Lt, int(0), int(1)).matches(&of.batch))),
    ("compare_constant", |of| {
        sink(
            Expr::compare(CompareOp::Lt, int(0), Expr::literal(Scalar::Int(999), DataType::BigInt)).matches(&of.batch),
        );
    }),
    ("multiply_checked", |of| {
        sink(
            Expr::new(Op::Arithmetic(ArithmeticOp::Multiply), vec![int(0), int(1)], DataType::BigInt)
                .evaluate(&of.batch),
        );
    }),
    ("mask_to_rows", |of| sink(mask::to_rows(&of.half))),
    ("gather_values", |of| sink(of.batch.column(0).take(&of.rows))),
    ("gather_bits", |of| sink(gather::take_bits(&of.half, &of.rows))),
    ("hash_integers", |of| sink(hash::hash_rows(&[of.batch.column(0), of.batch.column(1)], ROWS))),
    ("hash_text", |of| sink(hash::hash_rows(&[of.batch.column(2)], ROWS))),
    ("partition_ids", |of| sink(partition_ids(&of.hashes, 200, 0))),
    ("bitmap_contains", |of| sink(of.bitmap.contains(&of.batch.column(1).flat().values))),
    ("bloom_contains", |of| sink(of.bloom.contains(&of.hashes))),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    CASES.iter().map(|(name, _)| *name)
}

/// The time that kernel number `case` takes for so many batches of [`ROWS`] rows.
pub fn time(case: usize, simd: bool, batches: u64) -> Result<Duration> {
    let settings = Settings { threads: 1, simd, ..Settings::default() };
    let runtime = Runtime::new(&settings, Topology::new(Vec::new()))?;
    let (context, mut random) = (runtime.context(Arc::new(settings)), fastrand::Rng::with_seed(1));
    let [keys, others] = [(); 2].map(|()| (0..ROWS).map(|_| i64::from(random.u32(..KEY_RANGE))).collect::<Vec<_>>());
    let texts: Texts = keys.iter().map(|key| format!("customer number {key}")).collect();
    let batch = Batch::new(vec![keys.into(), others.into(), texts.into()], ROWS);
    let inputs = Inputs {
        rows: (0..ROWS).map(|_| random.u32(..ROWS as u32)).collect(),
        hashes: hash::hash_rows(&[batch.column(0)], ROWS),
        half: (0..ROWS).map(|_| random.bool()).collect(),
        bitmap: KeyBitmap::new(0, KEY_RANGE.into(), &context.memory)?,
        bloom: Bloom::new(ROWS, &context.memory)?,
        batch,
    };
    inputs.bitmap.insert(&inputs.batch.column(0).flat().values);
    inputs.bloom.insert(&inputs.hashes[..ROWS / 2]);
    let timed = context.map("bench", vec![inputs], |inputs| {
        let started = Instant::now();
        (0..batches).for_each(|_| CASES[case].1(black_box(&inputs)));
        Ok(started.elapsed())
    })?;
    Ok(timed[0])
}
