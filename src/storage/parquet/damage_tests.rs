//! Files that lie, or that ask for more memory than there is.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use parquet::basic::Encoding;
use parquet::file::metadata::{ParquetMetaDataReader, ParquetMetaDataWriter};
use parquet::file::properties::WriterProperties;
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::SchemaDescriptor;

use super::tests::{ascending, context, paged, scan, stock_scan, write};
use super::{ParquetTable, checks, schema};
use crate::error::ErrorKind;
use crate::runtime::Context;
use crate::settings::Settings;
use crate::storage::{ScanRequest, Table};

fn limited(mib: usize) -> Arc<Context> {
    Context::for_test_with(Settings { threads: 1, memory_limit: mib << 20, ..Settings::default() })
}

#[test]
fn decoders_take_any_bytes() {
    let mut random = fastrand::Rng::with_seed(4);
    for round in 0..300 {
        let byte = |_| if random.bool() { random.u8(..) } else { random.u8(..9) };
        let bytes: Vec<u8> = (0..round).map(byte).collect();
        checks::hybrid(&bytes);
        checks::page_values(&bytes);
        checks::snappy_round_trip(&bytes);
        checks::zstd(&bytes);
    }
}

#[test]
fn the_length_of_a_skipped_text_does_not_complete_a_character() {
    let texts = [&b"\x01\0\0\0\xC3\xA9\0\0\0"[..], &[b'x'; 0xA9], b"\x01\0\0\0y"];
    checks::page_values(&[&[0, 4], &texts.concat()[..]].concat());
}

#[test]
fn a_few_bytes_that_stand_for_many_values_stay_within_the_limit() {
    let items = new_null_array(&arrow::datatypes::DataType::Int32, 200_000);
    let field = Arc::new(Field::new("item", items.data_type().clone(), true));
    let list = ListArray::new(field, OffsetBuffer::from_lengths([items.len()]), items, None);
    let texts = StringArray::from(vec!["x".repeat(10_000); 500]);
    let prefixed = WriterProperties::builder().set_dictionary_enabled(false).set_encoding(Encoding::DELTA_BYTE_ARRAY);
    for file in [write(vec![Arc::new(list)], paged(10, 10)), write(vec![Arc::new(texts)], prefixed)] {
        assert!(file.path().metadata().unwrap().len() < 20_000);
        assert_eq!(scan(file.path(), &[0], &[], &limited(4)).unwrap_err().kind(), ErrorKind::OutOfMemory);
        assert!(scan(file.path(), &[0], &[], &limited(64)).is_ok());
    }
}

#[test]
fn more_rows_than_a_file_can_hold_are_refused() {
    let file = write(vec![ascending(1)], paged(1, 1));
    let mut metadata = ParquetMetaDataReader::new().parse_and_finish(file.as_file()).unwrap().into_builder();
    let (group, rows) = (metadata.take_row_groups().remove(0), 1 << 62);
    let chunk = group.column(0).clone().into_builder().set_num_values(rows).build().unwrap();
    let group = group.into_builder().set_num_rows(rows).set_column_metadata(vec![chunk]).build().unwrap();
    ParquetMetaDataWriter::new(file.as_file(), &metadata.add_row_group(group).build()).finish().unwrap();
    assert!(scan(file.path(), &[], &[], &context(4096)).unwrap_err().to_string().contains("too short for its"));
}

#[test]
fn footers_past_their_share_of_memory_are_read_again() {
    let (file, context) = (write(vec![ascending(50); 10], paged(5, 5)), limited(4));
    let mut tables: Vec<_> = (0..100).map(|_| ParquetTable::open(file.path(), &context).unwrap()).collect();
    assert!((1 << 19..1 << 20).contains(&context.memory.used()));
    assert_eq!(scan(file.path(), &[3], &[], &context).unwrap(), stock_scan(file.path(), &[3], &[]));
    std::fs::write(file.path(), "other").unwrap();
    let mut morsels = Arc::new(tables.remove(99)).scan(ScanRequest::default(), &context).unwrap();
    assert!(morsels[0].next().unwrap_err().to_string().contains("changed while it was being read"));
}

#[test]
fn old_and_odd_schemas_have_types() {
    for (fields, expected) in [
        ("repeated int32 a;", "INTEGER[]"),
        ("optional group a (LIST) { repeated int32 item; }", "INTEGER[]"),
        ("optional group a (LIST) { repeated group array { required int32 x; } }", "STRUCT(x INTEGER)[]"),
        ("required group a (LIST) { repeated group array (LIST) { repeated int32 array; } }", "INTEGER[][]"),
        ("optional group a (MAP) { repeated int32 key; }", "INTEGER[]"),
        (
            "optional group a (MAP) { repeated group pair { optional int32 k; optional int64 v; } }",
            "MAP(INTEGER, BIGINT)",
        ),
        ("optional group a { optional group empty { } optional int32 x; }", "STRUCT(x INTEGER)"),
    ] {
        let schema = SchemaDescriptor::new(parse_message_type(&format!("message m {{ {fields} }}")).unwrap().into());
        assert_eq!(schema::columns(&schema).unwrap().0[0].ty.to_string(), expected);
    }
}
