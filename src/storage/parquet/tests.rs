//! Checks the scan against the stock reader, on files that the tests write.

use std::path::Path;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{Int32Type, i256};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion};
use tempfile::NamedTempFile;

use super::ParquetTable;
use crate::error::{ErrorKind, Result};
use crate::expr::{ArithmeticOp, ColumnId, CompareOp, Expr, Op, RuntimeFilter};
use crate::runtime::{Context, Counter};
use crate::settings::Settings;
use crate::storage::{BatchFilter, ScanRequest, Table};
use crate::vector::{self, Batch, DataType, Morsel, Scalar};

type Row = Vec<Scalar>;

pub fn write(columns: Vec<ArrayRef>, properties: WriterPropertiesBuilder) -> NamedTempFile {
    let named = columns.into_iter().enumerate().map(|(index, column)| (format!("c{index}"), column));
    let (batch, mut file) = (RecordBatch::try_from_iter(named).unwrap(), NamedTempFile::new().unwrap());
    let mut writer = ArrowWriter::try_new(&mut file, batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
    file
}

pub fn paged(page_rows: usize, group_rows: usize) -> WriterPropertiesBuilder {
    let builder = WriterProperties::builder().set_max_row_group_row_count(Some(group_rows));
    builder.set_write_batch_size(page_rows).set_data_page_row_count_limit(page_rows)
}

pub fn context(batch_rows: usize) -> Arc<Context> {
    Context::for_test_with(Settings { batch_rows, threads: 1, ..Settings::default() })
}

fn rows_of(batch: Batch) -> Vec<Row> {
    let (rows, columns) = (batch.rows(), batch.into_columns());
    (0..rows).map(|row| columns.iter().map(|column| column.scalar(row)).collect()).collect()
}

/// Reads a morsel and all that is split off it after each batch, in order.
fn drain(mut morsel: Box<dyn Morsel>, batch_rows: usize, rows: &mut Vec<Row>) -> Result<()> {
    let mut later = Vec::new();
    while let Some(batch) = morsel.next()? {
        assert!(batch.rows() <= batch_rows);
        rows.extend(rows_of(batch));
        later.extend(morsel.split());
    }
    later.into_iter().rev().try_for_each(|morsel| drain(morsel, batch_rows, rows))
}

pub fn scan(path: &Path, columns: &[usize], filters: &[Expr], context: &Arc<Context>) -> Result<Vec<Row>> {
    let request = ScanRequest { columns: columns.into(), filters: filters.into() };
    let mut rows = Vec::new();
    for morsel in Arc::new(ParquetTable::open(path, context)?).scan(request, context)? {
        drain(morsel, context.settings.batch_rows, &mut rows)?;
    }
    Ok(rows)
}

pub fn stock_scan(path: &Path, columns: &[usize], filters: &[Expr]) -> Vec<Row> {
    let mut filter = BatchFilter::new(&ScanRequest { columns: columns.into(), filters: filters.into() });
    let reader = ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(path).unwrap()).unwrap().build().unwrap();
    let filtered = reader.map(Result::unwrap).flat_map(|batch| {
        let inputs = filter.inputs().iter().map(|&column| vector::from_arrow(batch.column(column)).unwrap());
        rows_of(filter.apply(Batch::new(inputs.collect(), batch.num_rows())).unwrap())
    });
    filtered.collect()
}

fn test(column: u32, op: CompareOp, value: Scalar) -> Expr {
    let ty = match value {
        Scalar::Float(_) => DataType::Double,
        Scalar::Bytes(_) => DataType::Text,
        _ => DataType::BigInt,
    };
    Expr::compare(op, Expr::column(ColumnId(column), ty.clone()), Expr::literal(value, ty))
}

/// A row number, and then columns of every layout made from numbers below `distinct`, some of them NULL.
fn every_type(rows: usize, distinct: i64, random: &mut fastrand::Rng) -> Vec<ArrayRef> {
    let pattern = random.u8(..4);
    let mut numbers = || -> Vec<Option<i64>> {
        let number = |row| {
            let is_null = [false, random.bool(), row / 150 % 2 == 1, random.u8(..50) == 0][pattern as usize];
            (!is_null).then(|| if row / 40 % 5 == 0 { 1 } else { random.i64(0..distinct) - 2 })
        };
        (0..rows).map(number).collect()
    };
    macro_rules! column {
        ($array:ty, $make:expr) => {
            <$array>::from_iter(numbers().into_iter().map(|number| number.map($make)))
        };
    }
    let text = |n: i64| format!("{n}{}", "é".repeat(n.unsigned_abs() as usize % 9 * if n % 7 == 0 { 20 } else { 1 }));
    let decimal = |array: Decimal128Array, precision| array.with_precision_and_scale(precision, 2).unwrap();
    let fixed = numbers().into_iter().map(|number| number.map(|n| [n as u8; 14]));
    let numbers_of = |n: i64| (0..n % 4).map(move |item| (item != 2).then_some(n + item));
    let mut deep = ListBuilder::new(MapBuilder::new(None, StringBuilder::new(), ListBuilder::new(Int64Builder::new())));
    for number in numbers() {
        for item in numbers_of(number.unwrap_or(0)) {
            for key in numbers_of(item.unwrap_or(0)).flatten() {
                deep.values().keys().append_value(text(key));
                deep.values().values().append_option((key % 5 != 0).then(|| numbers_of(key)));
            }
            deep.values().append(item.is_some()).unwrap();
        }
        deep.append(number.is_some());
    }
    let members: [(_, ArrayRef); 2] =
        [("deep", Arc::new(deep.finish())), ("date", Arc::new(column!(Date32Array, |n| n as i32)))];
    let (fields, members, _) = StructArray::try_from(members.to_vec()).unwrap().into_parts();
    let structs = StructArray::new(fields, members, Some(numbers().iter().map(Option::is_some).collect()));
    let long = column!(Decimal256Array, |n| i256::from_i128(i128::from(n) << 60)).with_precision_and_scale(45, 3);
    let lists = numbers().into_iter().map(|number| number.map(|n| (0..n as i32 % 4).map(Some)));
    vec![
        Arc::new(Int64Array::from_iter_values(0..rows as i64)),
        Arc::new(column!(Int32Array, |n| n as i32)),
        Arc::new(column!(StringArray, text)),
        Arc::new(column!(Float64Array, |n| if n == 3 { f64::NAN } else { n as f64 / 4.0 })),
        Arc::new(column!(Int64Array, |n| n << (n & 31))),
        Arc::new(column!(UInt32Array, |n| n as u32)),
        Arc::new(column!(UInt64Array, |n| n as u64)),
        Arc::new(column!(BooleanArray, |n| n % 2 == 0)),
        Arc::new(column!(Float32Array, |n| n as f32)),
        Arc::new(decimal(column!(Decimal128Array, i128::from), 19)),
        Arc::new(decimal(column!(Decimal128Array, |n| i128::from(n) << 70), 38)),
        Arc::new(column!(TimestampMillisecondArray, |n| n * 1_000_003)),
        Arc::new(column!(Time32MillisecondArray, |n| n as i32 + 2)),
        Arc::new(column!(Time64NanosecondArray, |n| (n + 2) * 7000)),
        Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(fixed, 14).unwrap()),
        Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists)),
        Arc::new(structs),
        Arc::new(long.unwrap()),
        arrow::compute::cast(&column!(Float32Array, |n| n as f32), &arrow::datatypes::DataType::Float16).unwrap(),
    ]
}

fn random_properties(round: usize, random: &mut fastrand::Rng) -> WriterPropertiesBuilder {
    use Compression::*;
    let (gzip, brotli, zstd) = (GZIP(Default::default()), BROTLI(Default::default()), ZSTD(Default::default()));
    let builder = paged([7, 100, 5000][random.usize(..3)], [300, 5000][random.usize(..2)])
        .set_compression([SNAPPY, UNCOMPRESSED, gzip, SNAPPY, brotli, LZ4, zstd, LZ4_RAW, SNAPPY][round % 9])
        .set_writer_version(if round % 4 == 3 { WriterVersion::PARQUET_2_0 } else { WriterVersion::PARQUET_1_0 })
        .set_dictionary_enabled(random.u8(..4) > 0)
        .set_dictionary_page_size_limit([200, 1 << 20][random.usize(..2)])
        .set_write_page_header_statistics(random.bool())
        .set_column_encoding("c4".into(), Encoding::PLAIN);
    let (split, delta) = (Encoding::BYTE_STREAM_SPLIT, Encoding::DELTA_BINARY_PACKED);
    let rare = match round % 3 {
        0 => return builder,
        1 => [("c1", split), ("c2", Encoding::DELTA_LENGTH_BYTE_ARRAY), ("c3", split), ("c6", delta), ("c10", split)],
        _ => [
            ("c1", delta),
            ("c2", Encoding::DELTA_BYTE_ARRAY),
            ("c3", Encoding::ALP),
            ("c6", split),
            ("c8", Encoding::ALP),
        ],
    };
    rare.into_iter().fold(builder, |builder, (column, encoding)| {
        builder.set_column_dictionary_enabled(column.into(), false).set_column_encoding(column.into(), encoding)
    })
}

fn random_filter(random: &mut fastrand::Rng) -> Expr {
    use CompareOp::*;
    let (op, number) = (random.choice([Eq, Ne, Lt, Gt, Ge]).unwrap(), random.i128(-1..9));
    match random.u8(..8) {
        0 => test(0, op, Scalar::Int(number * 100)),
        1 => test(2, op, Scalar::text(&number.to_string())),
        2 => test(3, op, Scalar::Float(number as f64)),
        3 => Expr::column(ColumnId(random.u32(1..16)), DataType::Integer).null_test(),
        4 => Expr::any([random_filter(random), random_filter(random)]),
        _ => test(random.choice([1, 4, 5, 6, 9]).unwrap(), op, Scalar::Int(number)),
    }
}

#[test]
fn scans_agree_with_the_stock_reader() {
    for round in 0..27 {
        let mut random = fastrand::Rng::with_seed(round as u64);
        let columns = every_type(900, [6, 40, 3000][random.usize(..3)], &mut random);
        let all: Vec<usize> = (0..columns.len()).collect();
        let file = write(columns, random_properties(round, &mut random));
        for filters in 0..4 {
            let filters: Vec<Expr> = (0..filters).map(|_| random_filter(&mut random)).collect();
            let columns = &all[filters.len() / 2 * random.usize(..=all.len())..];
            let context = context([3, 50, 4096][random.usize(..3)]);
            let rows = scan(file.path(), columns, &filters, &context).unwrap();
            assert!(rows == stock_scan(file.path(), columns, &filters), "round {round}: {filters:?}");
            assert_eq!(context.memory.used(), 0);
        }
    }
}

pub fn ascending(rows: i64) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(0..rows))
}

#[test]
fn statistics_and_page_indexes_prune() {
    let (file, context) = (write(vec![ascending(3000), ascending(3000)], paged(100, 1000)), context(4096));
    let rows = scan(file.path(), &[1], &[test(0, CompareOp::Eq, Scalar::Int(1234))], &context).unwrap();
    assert_eq!(rows, [[Scalar::Int(1234)]]);
    let counts =
        [Counter::RowGroupsPruned, Counter::PageRowsPruned, Counter::ScanRowsFiltered, Counter::ParquetPagesRead];
    assert_eq!(counts.map(|counter| context.counters.get(counter)), [2, 900, 99, 4]);
}

#[test]
fn bloom_filters_prune() {
    let evens = Arc::new(Int64Array::from_iter_values((0..500).map(|n| n * 2)));
    let file = write(vec![evens], paged(500, 500).set_bloom_filter_enabled(true).set_bloom_filter_fpp(1e-6));
    for (value, found) in [(501, 0), (502, 1)] {
        let context = context(4096);
        let rows = scan(file.path(), &[0], &[test(0, CompareOp::Eq, Scalar::Int(value))], &context).unwrap();
        assert_eq!((rows.len(), context.counters.get(Counter::RowGroupsPruned)), (found, 1 - found as u64));
    }
}

#[test]
fn a_bound_that_tightens_prunes_morsels_that_have_not_started() {
    let (file, context) = (write(vec![ascending(300)], paged(100, 100)), context(4096));
    let filter = Arc::new(RuntimeFilter::Bound { op: CompareOp::Le, bound: None.into() });
    let column = Expr::column(ColumnId(0), DataType::BigInt);
    let filters = vec![Expr::predicate(Op::RuntimeFilter(filter.clone()), vec![column])];
    let table = Arc::new(ParquetTable::open(file.path(), &context).unwrap());
    let (morsels, mut rows) = (table.scan(ScanRequest { columns: vec![0], filters }, &context).unwrap(), Vec::new());
    let RuntimeFilter::Bound { bound, .. } = &*filter else { unreachable!() };
    *bound.write() = Some(Scalar::Int(9));
    morsels.into_iter().for_each(|morsel| drain(morsel, 4096, &mut rows).unwrap());
    assert_eq!((rows.len(), context.counters.get(Counter::RowGroupsPruned)), (10, 2));
}

#[test]
fn nan_is_found_above_the_bounds() {
    let file = write(vec![Arc::new(Float64Array::from(vec![1.0, f64::NAN, 2.0]))], paged(10, 10));
    let rows = scan(file.path(), &[0], &[test(0, CompareOp::Gt, Scalar::Float(5.0))], &context(4096)).unwrap();
    assert_eq!(rows, [[Scalar::Float(f64::NAN)]]);
}

#[test]
fn an_entry_that_no_row_brings_to_a_filter_raises_no_error() {
    let numbers = |odd: i64| Arc::new(Int64Array::from_iter_values((0..100).map(|row| row % 2 * odd)));
    let (file, context) = (write(vec![numbers(1), numbers(i64::MAX)], paged(100, 100)), context(4096));
    let large = Expr::column(ColumnId(1), DataType::BigInt);
    let doubled = Expr::new(Op::Arithmetic(ArithmeticOp::Add), vec![large.clone(), large.clone()], DataType::BigInt);
    let filters = [test(0, CompareOp::Eq, Scalar::Int(0)), Expr::compare(CompareOp::Eq, doubled, large)];
    assert_eq!(scan(file.path(), &[], &filters, &context).unwrap().len(), 50);
    assert_eq!(context.counters.get(Counter::DictionariesFiltered), 2);
    assert_eq!(scan(file.path(), &[], &filters[1..], &context).unwrap_err().kind(), ErrorKind::Value);
}

#[test]
fn morsels_of_one_row_group_share_its_pages() {
    let (file, context) = (write(vec![ascending(4000)], paged(4000, 4000)), context(8));
    assert_eq!(scan(file.path(), &[0], &[], &context).unwrap().len(), 4000);
    assert_eq!(context.counters.get(Counter::ParquetPagesRead), 2);
}

#[test]
fn a_rewritten_file_is_never_read_with_its_old_footer() {
    let (file, context) = (write(vec![ascending(10)], paged(10, 10)), context(4096));
    let stale = Arc::new(ParquetTable::open(file.path(), &context).unwrap());
    std::fs::copy(write(vec![ascending(20)], paged(10, 10)).path(), file.path()).unwrap();
    assert_eq!(scan(file.path(), &[0], &[], &context).unwrap().len(), 20);
    assert!(stale.sample(&[0], &context).unwrap_err().to_string().contains("changed while it was being read"));
}

#[test]
fn statistics_and_samples_describe_the_whole_file() {
    let mut random = fastrand::Rng::with_seed(5);
    let scattered = Arc::new(Int64Array::from_iter_values((0..20_000).map(|_| random.i64(0..3000) * 100)));
    let clustered = Arc::new(Int64Array::from_iter_values((0..20_000).map(|row| row / 4 * 100)));
    let (file, context) = (write(vec![scattered, clustered], paged(1000, 2000)), context(4096));
    let table = ParquetTable::open(file.path(), &context).unwrap();
    for (column, distinct) in [(0, 3000.0), (1, 5000.0)] {
        let estimate = table.statistics(column, &context).unwrap().distinct.unwrap();
        assert!((estimate / distinct - 1.0).abs() < 0.15, "{estimate}");
    }
    assert_eq!(table.statistics(1, &context).unwrap().bounds, Some((Scalar::Int(0), Scalar::Int(499_900))));
    let sample = rows_of(table.sample(&[1], &context).unwrap());
    assert!(sample.len() == 4096 && sample[0][0] < Scalar::Int(50_000) && sample[4095][0] > Scalar::Int(450_000));
}

#[test]
fn a_page_must_match_its_checksum() {
    // The header of a plain page of one value, with a checksum, and then the value.
    let page = |checksum: u32| {
        let zigzag = (checksum << 1) ^ (checksum as i32 >> 31) as u32;
        let varint = [0, 7, 14, 21, 28].map(|shift| (zigzag >> shift) as u8 | if shift < 28 { 0x80 } else { 0 });
        let data_header = [0x1C, 0x15, 2, 0x15, 0, 0x15, 6, 0x15, 6, 0, 0];
        [&[0x15, 0, 0x15, 16, 0x15, 16, 0x15][..], &varint, &data_header, &7i64.to_le_bytes()].concat()
    };
    // Statistics make the header that is overwritten the longer one.
    let file =
        write(vec![ascending(1)], paged(1, 1).set_dictionary_enabled(false).set_write_page_header_statistics(true));
    let (mut bytes, right) = (std::fs::read(file.path()).unwrap(), crc32fast::hash(&7i64.to_le_bytes()));
    let mut read = |page: Vec<u8>| {
        bytes[4..4 + page.len()].copy_from_slice(&page);
        std::fs::write(file.path(), &bytes).unwrap();
        scan(file.path(), &[0], &[], &context(4096))
    };
    assert_eq!(read(page(right)).unwrap(), [[Scalar::Int(7)]]);
    assert!(read(page(right ^ 1)).unwrap_err().to_string().contains("does not match its checksum"));
}

#[test]
fn batches_are_dense_under_a_selective_filter_and_short_for_long_text() {
    let sizes = |column: ArrayRef, filters: Vec<Expr>, batch_rows| {
        let (file, context) = (write(vec![column], paged(5000, 5000)), context(batch_rows));
        let table = Arc::new(ParquetTable::open(file.path(), &context).unwrap());
        let mut morsel = table.scan(ScanRequest { columns: vec![0], filters }, &context).unwrap().remove(0);
        std::iter::from_fn(|| morsel.next().unwrap().map(|batch| batch.rows())).collect::<Vec<_>>()
    };
    let fifths = Arc::new(Int64Array::from_iter_values((0..5000).map(|row| row % 5)));
    let filtered = sizes(fifths, vec![test(0, CompareOp::Eq, Scalar::Int(2))], 100);
    assert!(filtered[1..filtered.len() - 1].iter().all(|rows| (85..=100).contains(rows)), "{filtered:?}");
    let long = sizes(Arc::new(StringArray::from(vec!["x".repeat(100_000); 60])), Vec::new(), 4096);
    assert_eq!(long, [20, 20, 20]);
}

#[test]
fn damage_is_an_error_that_names_the_file() {
    let (mut random, context, mut errors) = (fastrand::Rng::with_seed(11), context(4096), 0);
    for round in 0..4 {
        let columns = every_type(60, 20, &mut random);
        let all: Vec<usize> = (0..columns.len()).collect();
        let file = write(columns, random_properties(round, &mut random).set_bloom_filter_enabled(round == 1));
        let sound = std::fs::read(file.path()).unwrap();
        for _ in 0..150 {
            let mut bytes = sound.clone();
            (0..3).for_each(|_| bytes[random.usize(..sound.len())] = random.u8(..));
            std::fs::write(file.path(), bytes).unwrap();
            let is_same_table =
                |table: ParquetTable| table.fields().len() == all.len() && table.fields()[0].ty == DataType::BigInt;
            let columns =
                if ParquetTable::open(file.path(), &context).is_ok_and(is_same_table) { &all[..] } else { &[] };
            let filter = (round % 2 == 1 && !columns.is_empty()).then(|| test(0, CompareOp::Ne, Scalar::Int(5)));
            if let Err(error) = scan(file.path(), columns, filter.as_slice(), &context) {
                assert!(error.to_string().contains(file.path().to_str().unwrap()), "{error}");
                assert_ne!(error.kind(), ErrorKind::Internal);
                errors += 1;
            }
        }
    }
    assert!(errors > 200, "{errors}");
}

#[test]
fn runs_of_equal_values_do_not_hide_distinct_ones() {
    let mut random = fastrand::Rng::with_seed(5);
    let draws: Vec<i64> = (0..20_000).map(|_| random.i64(0..30_000) * 100).collect();
    let values = Arc::new(Int64Array::from_iter_values(draws.iter().flat_map(|&draw| [draw; 10])));
    let (file, context) = (write(vec![values], paged(5000, 50_000)), context(4096));
    let estimate =
        ParquetTable::open(file.path(), &context).unwrap().statistics(0, &context).unwrap().distinct.unwrap();
    let distinct = std::collections::BTreeSet::from_iter(draws).len() as f64;
    assert!((estimate / distinct - 1.0).abs() < 0.15, "{estimate} for {distinct}");
}
