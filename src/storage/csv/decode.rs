//! Turns a block of CSV into the columns that a scan needs. Text values point into the block.

use std::sync::Arc;

use arrow::buffer::Buffer;

use super::layout::{Layout, Row};
use super::records::Records;
use super::unescape::unescape;
use crate::runtime::PoolBuffer;
use crate::storage::text::{Decode, Fault, Reading};
use crate::vector::{Batch, DataType, Flat, Texts, View, mask};

/// The view that stands for NULL until the validity is made.
const NULL: u128 = u128::MAX;

pub struct CsvDecoder {
    pub layout: Arc<Layout>,
    pub readings: Vec<Arc<Reading>>,
}

impl CsvDecoder {
    /// One view for each row, and whether any is NULL.
    fn views(&self, text: &mut [u8], records: &Records, rows: &[Row], column: usize) -> (Vec<u128>, bool) {
        let is_text = *self.readings[column].ty() == DataType::Text;
        let (mut views, mut quoted, mut has_nulls) = (vec![0; rows.len()], Vec::new(), false);
        for (index, (row, view)) in rows.iter().zip(&mut views).enumerate() {
            match self.layout.value(text, records, row, column, is_text) {
                Some(cell) if cell.is_quoted => quoted.push((index, cell.bytes)),
                Some(cell) => *view = u128::of(&text[cell.bytes.clone()], 0, cell.bytes.start as u32),
                None => (*view, has_nulls) = (NULL, true),
            }
        }
        // In two passes, since reading bytes just after a wide store to them stalls.
        for (_, bytes) in &mut quoted {
            bytes.end = bytes.start + unescape(&mut text[bytes.clone()], self.layout.dialect);
        }
        for (index, bytes) in quoted {
            views[index] = u128::of(&text[bytes.clone()], 0, bytes.start as u32);
        }
        (views, has_nulls)
    }
}

impl Decode for CsvDecoder {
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
