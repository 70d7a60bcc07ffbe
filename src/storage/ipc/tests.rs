//! Files that are damaged, or that ask for more memory than there is.

use arrow::array::{ArrayRef, DictionaryArray, Int64Array, NullArray, StringViewArray};
use arrow::datatypes::Int8Type;
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions};

use super::*;
use crate::error::ErrorKind;
use crate::settings::Settings;
use crate::storage::ScanRequest;

fn written(columns: [ArrayRef; 2], compression: Option<CompressionType>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(["a", "b"].into_iter().zip(columns)).unwrap();
    let options = IpcWriteOptions::default().try_with_compression(compression).unwrap();
    let mut writer = FileWriter::try_new_with_options(Vec::new(), &batch.schema(), options).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn limited(mib: usize) -> Arc<Context> {
    Context::for_test_with(Settings { threads: 1, memory_limit: mib << 20, ..Settings::default() })
}

/// The rows of the first batch of one column, if the file has it.
fn read(bytes: &[u8], column: usize, context: &Arc<Context>) -> Result<usize> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let table = open_ipc(file.path(), context)?;
    let columns = (column..table.fields().len()).take(1).collect();
    let mut morsels = table.scan(ScanRequest { columns, filters: Vec::new() }, context)?;
    Ok(morsels.first_mut().map(|morsel| morsel.next()).transpose()?.flatten().map_or(0, |batch| batch.rows()))
}

#[test]
fn what_a_wanted_column_grows_to_is_reserved() {
    let columns: [ArrayRef; 2] = [Arc::new(Int64Array::from(vec![0; 1 << 18])), Arc::new(NullArray::new(1 << 18))];
    let bytes = written(columns, Some(CompressionType::ZSTD));
    let outcome = |column, mib| read(&bytes, column, &limited(mib)).map_err(|error| error.kind());
    let refused = Err(ErrorKind::OutOfMemory);
    assert_eq!([outcome(0, 1), outcome(0, 3), outcome(1, 3), outcome(1, 5)], [refused, Ok(4096), refused, Ok(4096)]);
}

#[test]
fn decompressed_columns_stay_reserved_until_their_last_row_is_read() {
    let (zeros, file) = (Arc::new(Int64Array::from(vec![0; 1 << 16])), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, written([zeros.clone(), zeros], Some(CompressionType::LZ4_FRAME))).unwrap();
    let (context, request) = (limited(8), ScanRequest { columns: vec![0], filters: Vec::new() });
    let mut morsel = open_ipc(file.path(), &context).unwrap().scan(request, &context).unwrap().remove(0);
    while morsel.next().unwrap().is_some() {
        assert!(context.memory.used() >= 8 << 16);
    }
    assert_eq!(context.memory.used(), 0);
}

#[test]
fn no_damaged_byte_causes_a_panic() {
    let codes: DictionaryArray<Int8Type> = [Some("x"), None].into_iter().collect();
    let sound = written([Arc::new(codes), Arc::new(StringViewArray::from(vec!["not short enough"; 2]))], None);
    let context = limited(8);
    let is_refused = |at: &usize| {
        let mut bytes = sound.clone();
        bytes[*at] ^= 0x80;
        read(&bytes, at % 2, &context).is_err()
    };
    assert!((0..sound.len()).filter(is_refused).count() > 100);
}
