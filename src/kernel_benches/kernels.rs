//! Each kernel, on one batch. Those that sum, group, probe and fold are timed with their operators.

use arrow::buffer::BooleanBuffer;

use super::{Case, Inputs, KEY_RANGE, ROWS, Work, work};
use crate::error::Result;
use crate::expr::{ColumnId, CompareOp, Expr, bind_case, bind_function, bind_in_list, cast};
use crate::operator::sort::{Key, key_columns, run_starts, sort_rows, words};
use crate::shuffle::partition_ids;
use crate::storage::{Dialect, Padded, Records, Unpacker, decompress_snappy};
use crate::vector::simd::simd;
use crate::vector::{Bloom, DataType, KeyBitmapBuilder, Scalar, gather, hash, mask};

const KEY: usize = 0;
const OTHER: usize = 1;
const TEXT: usize = 2;
const DOUBLE: usize = 3;
const DAY: usize = 4;

const fn case(name: &'static str, prepare: fn(Inputs) -> Result<Work>) -> Case {
    Case { name, prepare }
}

pub const KERNELS: &[Case] = &[
    case("compare_columns", |of| of.filter(less(column(KEY), column(OTHER)))),
    case("compare_constant", |of| of.filter(less(column(KEY), number(999)))),
    case("compare_text", |of| of.filter(less(column(TEXT), text("customer number 5")))),
    case("and_or", |of| {
        let [a, b] = [KEY, OTHER].map(|it| less(column(it), number(500_000)));
        of.filter(Expr::any([Expr::all([a, b]), less(column(KEY), column(OTHER))]))
    }),
    case("in_list", |of| of.filter(bind_in_list(column(KEY), (1..9).map(number).collect(), &of.context.settings)?)),
    case("case", |of| {
        let branches = vec![(less(column(KEY), column(OTHER)), column(KEY))];
        of.evaluate(bind_case(branches, column(OTHER), &of.context.settings)?)
    }),
    case("add_checked", |of| of.call("+", [column(KEY), column(OTHER)])),
    case("multiply_checked", |of| of.call("*", [column(KEY), column(OTHER)])),
    case("multiply_doubles", |of| of.call("*", [column(DOUBLE), column(DOUBLE)])),
    case("divide_by_constant", |of| of.call("//", [column(KEY), number(1000)])),
    case("round", |of| of.call("round", [column(DOUBLE)])),
    case("cast_to_double", |of| of.evaluate(cast(column(KEY), &DataType::Double, &of.context.settings)?)),
    case("cast_to_text", |of| of.evaluate(cast(column(KEY), &DataType::Text, &of.context.settings)?)),
    case("year", |of| of.call("year", [column(DAY)])),
    case("date_trunc", |of| of.call("date_trunc", [text("month"), column(DAY)])),
    case("like", |of| of.call("like", [column(TEXT), text("%number%77%")])),
    case("substring", |of| of.call("substring", [column(TEXT), number(10), number(8)])),
    case("upper", |of| of.call("upper", [column(TEXT)])),
    case("mask_count", |mut of| repeat(of.half(), mask::count)),
    case("mask_to_rows", |mut of| repeat(of.half(), mask::to_rows)),
    case("gather_values", |mut of| repeat((of.rows(), of.batch.column(KEY)), |(rows, values)| values.take(rows))),
    case("gather_text", |mut of| repeat((of.rows(), of.batch.column(TEXT)), |(rows, values)| values.take(rows))),
    case("gather_bits", |mut of| repeat((of.half(), of.rows()), |(bits, rows)| gather::take_bits(bits, rows))),
    case("expand_nulls", |mut of| {
        let (present, mut values) = (of.half(), of.rows());
        values.truncate(mask::count(&present));
        work(move || Ok(gather::expand(&values, &present, 0)))
    }),
    case("hash_integers", |of| repeat([KEY, OTHER].map(|it| of.batch.column(it)), |keys| hash::hash_rows(keys, ROWS))),
    case("hash_text", |of| repeat([of.batch.column(TEXT)], |keys| hash::hash_rows(keys, ROWS))),
    case("partition_ids", |of| repeat(of.hashes(), |hashes| partition_ids(hashes, 200, 0))),
    case("bitmap_contains", |of| {
        let bitmap = KeyBitmapBuilder::new(0, KEY_RANGE.into(), &of.context.memory)?;
        bitmap.insert(&of.batch.column(KEY).flat().values);
        let bitmap = bitmap.finish(&of.context.memory)?;
        work(move || Ok(bitmap.contains(&of.batch.column(OTHER).flat().values)))
    }),
    case("bloom_contains", |of| {
        let (bloom, hashes) = (Bloom::new(ROWS, &of.context.memory)?, of.hashes());
        bloom.insert(&hashes[..ROWS / 2]);
        work(move || Ok(bloom.contains(&hashes)))
    }),
    case("run_starts", |of| repeat([of.batch.column(DAY)], |keys| run_starts(keys, ROWS))),
    case("sort_words", |of| of.reorder(words::sort)),
    case("select_median", |of| of.reorder(|words, scratch| words::select(words, ROWS / 2, scratch))),
    case("sort_rows", |of| repeat(key_columns(&of.batch, &[DAY, KEY].map(Key::ascending)), |it| sort_rows(it, ROWS))),
    case("sort_text", |of| repeat(key_columns(&of.batch, &[Key::ascending(TEXT)]), |keys| sort_rows(keys, ROWS))),
    case("unpack_bits", |mut of| {
        let (unpacker, mut out) = (Unpacker::new(11), Vec::new());
        let packed = Padded::copy_of(&(0..2 * ROWS).map(|_| of.random.u8(..)).collect::<Vec<_>>());
        work(move || {
            out.clear();
            simd!(unpacker.run(packed.with_padding(), 0, ROWS, &mut out));
            Ok(out[ROWS - 1])
        })
    }),
    case("decompress_snappy", |mut of| {
        let text = of.lines();
        let stored = Padded::copy_of(&snap::raw::Encoder::new().compress_vec(&text).expect("the text is short"));
        work(move || decompress_snappy(&stored, text.len(), &of.context.memory))
    }),
    case("find_csv_fields", |mut of| {
        let dialect = Dialect { delimiter: b',', quote: Some(b'"'), escape: None, padded: false };
        repeat(of.lines(), move |text| Records::find(text, dialect, false))
    }),
];

fn repeat<I: 'static, T>(input: I, kernel: impl Fn(&I) -> T + 'static) -> Result<Work> {
    work(move || Ok(kernel(std::hint::black_box(&input))))
}

fn column(place: usize) -> Expr {
    let types = [DataType::BigInt, DataType::BigInt, DataType::Text, DataType::Double, DataType::Date];
    Expr::column(ColumnId(place as u32), types[place].clone())
}

fn number(value: i128) -> Expr {
    Expr::literal(Scalar::Int(value), DataType::BigInt)
}

fn text(value: &str) -> Expr {
    Expr::literal(Scalar::text(value), DataType::Text)
}

fn less(left: Expr, right: Expr) -> Expr {
    Expr::compare(CompareOp::Lt, left, right)
}

impl Inputs {
    fn filter(&self, predicate: Expr) -> Result<Work> {
        let batch = self.batch.clone();
        work(move || predicate.matches(&batch))
    }

    fn evaluate(&self, expr: Expr) -> Result<Work> {
        let batch = self.batch.clone();
        work(move || expr.evaluate(&batch))
    }

    fn call(&self, function: &str, args: impl Into<Vec<Expr>>) -> Result<Work> {
        self.evaluate(bind_function(function, args.into(), &self.context.settings)?)
    }

    /// The time includes a copy of the words, which is small beside the kernel's own.
    fn reorder(&self, kernel: fn(&mut [u64], &mut Vec<u64>)) -> Result<Work> {
        let (unsorted, mut words, mut scratch) = (self.hashes(), self.hashes(), Vec::new());
        work(move || {
            words.copy_from_slice(&unsorted);
            kernel(&mut words, &mut scratch);
            Ok(words[ROWS / 2])
        })
    }

    fn hashes(&self) -> Vec<u64> {
        hash::hash_rows(&[self.batch.column(KEY)], ROWS)
    }

    fn half(&mut self) -> BooleanBuffer {
        (0..ROWS).map(|_| self.random.bool()).collect()
    }

    fn rows(&mut self) -> Vec<u32> {
        (0..ROWS).map(|_| self.random.u32(..ROWS as u32)).collect()
    }

    fn lines(&mut self) -> Vec<u8> {
        let line =
            |row| format!("{row},\"customer number {}\",{:.2}\n", self.random.u32(..KEY_RANGE), self.random.f64());
        (0..ROWS).map(line).collect::<String>().into()
    }
}
