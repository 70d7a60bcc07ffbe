//! Turns a block of CSV into the columns that a scan needs. Text values point into the block.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::Buffer;

use super::layout::{Layout, Row};
use super::records::Records;
use super::unescape::unescape;
use crate::runtime::PoolBuffer;
use crate::storage::text::{Decode, Fault, Reading};
use crate::vector::{Batch, DataType, Flat, INLINE_BYTES, Texts, View, mask};

/// The view that stands for NULL until the validity is made.
const NULL: u128 = u128::MAX;

pub struct CsvDecoder {
    pub layout: Arc<Layout>,
    pub readings: Vec<Arc<Reading>>,
}

/// As [`View::of`], but with one load and no branch on the length, which varies from row to row.
#[inline(always)]
fn view_of(text: &[u8], bytes: Range<usize>) -> u128 {
    const KEPT: [u128; INLINE_BYTES + 2] = {
        let (mut kept, mut len) = ([u32::MAX as u128; INLINE_BYTES + 2], 0);
        while len <= INLINE_BYTES {
            kept[len] = (1 << (8 * len)) - 1;
            len += 1;
        }
        kept
    };
    let Some(&start) = text[bytes.start..].first_chunk() else {
        return u128::of(&text[bytes.clone()], 0, bytes.start as u32);
    };
    let len = bytes.end - bytes.start;
    let offset = std::hint::select_unpredictable(len > INLINE_BYTES, bytes.start, 0);
    len as u128 | (u128::from_le_bytes(start) & KEPT[len.min(INLINE_BYTES + 1)]) << 32 | (offset as u128) << 96
}

impl CsvDecoder {
    /// One view for each row, and whether any is NULL.
    fn views(&self, text: &mut [u8], records: &Records, rows: &[Row], column: usize) -> (Vec<u128>, bool) {
        let is_text = *self.readings[column].ty() == DataType::Text;
        let (mut views, mut quoted, mut has_nulls) = (vec![0; rows.len()], Vec::with_capacity(rows.len()), false);
        let (field_of, is_plain) = (records.fields_of(column), self.layout.plain_test());
        for (index, (row, view)) in rows.iter().zip(&mut views).enumerate() {
            let cell = match field_of(row) {
                Some(bytes) if is_plain(&text[bytes.clone()]) => {
                    *view = view_of(text, bytes);
                    continue;
                }
                Some(field) => self.layout.value(text, field, is_text),
                None => None,
            };
            match cell {
                Some(cell) if cell.is_quoted => quoted.push((index, cell.bytes)),
                Some(cell) => *view = view_of(text, cell.bytes),
                None => (*view, has_nulls) = (NULL, true),
            }
        }
        // In two passes, since reading bytes just after a wide store to them stalls.
        for (_, bytes) in &mut quoted {
            bytes.end = bytes.start + unescape(&mut text[bytes.clone()], self.layout.dialect);
        }
        for (index, bytes) in quoted {
            views[index] = view_of(text, bytes);
        }
        (views, has_nulls)
    }
}

impl Decode for CsvDecoder {
    fn working_bytes(&self, text: &[u8], cells: usize) -> usize {
        // A view, and the value that is made of it.
        Records::index_bytes(text, self.layout.dialect.delimiter) + cells * 2 * size_of::<u128>()
    }

    fn decode(&self, mut text: PoolBuffer<u8>, columns: &[usize]) -> Result<Batch, Fault> {
        let records = Records::find(&text, self.layout.dialect, false);
        let rows = self.layout.rows(&text, &records)?;
        let views: Vec<_> = columns.iter().map(|&column| self.views(&mut text, &records, &rows, column)).collect();
        let heaps: Arc<[Buffer]> = [text.into_bytes().into()].into();
        let vectors = columns.iter().zip(views).map(|(&column, (mut views, has_nulls))| {
            let valid = has_nulls.then(|| mask::test(&views, |view| view != NULL).into());
            if has_nulls {
                views.iter_mut().for_each(|view| *view = if *view == NULL { 0 } else { *view });
            }
            let texts = Flat::new(Texts { views: views.into(), heaps: heaps.clone() }, valid);
            self.readings[column].convert(texts).map_err(|(row, cause)| {
                let start = records.field(rows[row].start as usize).start;
                Fault::new(start, format_args!("column \"{}\": {cause}", self.layout.names[column]))
            })
        });
        Ok(Batch::new(vectors.collect::<Result<_, _>>()?, rows.len()))
    }
}
