//! The encodings of text: a dictionary where values repeat, and else FSST, in which each value can be read alone.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use fsst::{Compressor, Decompressor, Symbol};
use hashbrown::HashTable;

use super::numbers::Codes;
use super::segment::Block;
use crate::storage::windows::Rows;
use crate::vector::simd::{self, prefetch, simd};
use crate::vector::{Flat, Texts, View, mask, offsets};

/// A dictionary has no more than one entry for this many rows.
const ROWS_PER_ENTRY: usize = 4;
/// Less text does not repay its table of symbols, and more would need too much room to be compressed in.
const COMPRESSED_BYTES: Range<usize> = 32 << 10..64 << 20;
const TRIAL_VALUES: usize = 512;
const TRIAL_VALUE_BYTES: usize = 512;
/// Text is left as it is unless it shrinks to this share.
const WORTHWHILE_SHARE: f64 = 0.75;
/// The decompressor is quick only while it has this much room to spare.
const OUTPUT_SLACK: usize = 64;

#[derive(Debug)]
pub struct Dictionary {
    pub codes: Codes,
    views: usize,
    count: usize,
    heap: Range<usize>,
    null_entry: Option<usize>,
}

impl Dictionary {
    /// `None` if too few values repeat.
    pub fn encode(flat: &Flat, hashes: &[u64], block: &mut Block) -> Option<Self> {
        let texts = flat.values.as_texts();
        let (mut table, mut first_rows) = (HashTable::<u32>::new(), Vec::<u32>::new());
        let mut codes = Vec::with_capacity(texts.len());
        for (row, &hash) in hashes.iter().enumerate() {
            let is_same = |&code: &u32| match (first_rows[code as usize] as usize, flat.is_valid(row)) {
                (first, true) => flat.is_valid(first) && texts.equals(row, texts, first),
                (first, false) => !flat.is_valid(first),
            };
            if let Some(&code) = table.find(hash, is_same) {
                codes.push(code);
                continue;
            }
            if first_rows.len() >= texts.len() / ROWS_PER_ENTRY {
                return None;
            }
            codes.push(first_rows.len() as u32);
            table.insert_unique(hash, first_rows.len() as u32, |&code| hashes[first_rows[code as usize] as usize]);
            first_rows.push(row as u32);
        }
        let entries: Texts = first_rows.iter().map(|&row| value(flat, row as usize)).collect();
        let heap = entries.heaps.first().map_or(&[][..], |heap| heap);
        let (views, start) = (block.push(&entries.views), block.push(heap));
        let null_entry = first_rows.iter().position(|&row| !flat.is_valid(row as usize));
        let (codes, count) = (Codes::encode(&codes, block), entries.len());
        Some(Self { codes, views, count, heap: start..start + heap.len(), null_entry })
    }

    pub fn entries(&self, block: &Buffer) -> Flat {
        let heap = (!self.heap.is_empty()).then(|| block.slice_with_length(self.heap.start, self.heap.len()));
        let views = ScalarBuffer::new(block.slice(self.views), 0, self.count);
        let nulls = self.null_entry.map(|entry| NullBuffer::new(!&mask::from_rows([entry as u32], self.count)));
        Flat::new(Texts { views, heaps: heap.into_iter().collect() }, nulls)
    }
}

fn value(flat: &Flat, row: usize) -> &[u8] {
    if flat.is_valid(row) { flat.values.as_texts().get(row) } else { &[] }
}

#[derive(Debug)]
struct Symbols([Symbol; 255], [u8; 255]);

/// Values end to end.
#[derive(Debug)]
pub struct Strings {
    bytes: Range<usize>,
    /// Where each stored value starts, and the last one ends.
    offsets: Codes,
    lengths: Codes,
    symbols: Option<Box<Symbols>>,
}

impl Strings {
    pub fn encode(flat: &Flat, block: &mut Block) -> Self {
        let values = || (0..flat.len()).map(|row| value(flat, row));
        let lengths: Vec<_> = values().map(|value| value.len() as u32).collect();
        let total = lengths.iter().map(|&length| length as usize).sum();
        let compressor = COMPRESSED_BYTES.contains(&total).then(|| trained(flat)).flatten();
        let mut stored = Vec::with_capacity(flat.len() + 1);
        let start = block.append(|bytes| {
            let start = bytes.len();
            bytes.reserve(total);
            stored.push(0);
            for value in values() {
                match &compressor {
                    Some(compressor) => compress(compressor, value, bytes),
                    None => bytes.extend_from_slice(value),
                }
                stored.push((bytes.len() - start) as u32);
            }
        });
        Self {
            bytes: start..start + stored[flat.len()] as usize,
            offsets: Codes::encode(&stored, block),
            lengths: Codes::encode(&lengths, block),
            symbols: compressor.as_ref().map(Symbols::of),
        }
    }

    pub fn read(&self, block: &Buffer, rows: &Rows) -> Texts {
        let stored = block.slice_with_length(self.bytes.start, self.bytes.len());
        let lengths = self.lengths.read(block, rows);
        let Some(symbols) = &self.symbols else {
            return views_of(stored, self.offsets.read(block, rows).into_iter(), &lengths);
        };
        let total = simd!(lengths.iter().sum::<u32>()) as usize;
        let Range { start, end } = rows.window;
        let heap = if rows.picked.is_some() {
            let later = Rows { window: start + 1..end + 1, ..*rows };
            symbols
                .decompress(&joined(&stored, &self.offsets.read(block, rows), &self.offsets.read(block, &later)), total)
        } else {
            let ends =
                self.offsets.read(block, &Rows { window: start..end + 1, picked: Some(&[0, (end - start) as u32]) });
            symbols.decompress(&stored[ends[0] as usize..ends[1] as usize], total)
        };
        views_of(heap.into(), offsets(lengths.iter().copied()), &lengths)
    }
}

fn views_of(heap: Buffer, mut starts: impl Iterator<Item = u32>, lengths: &[u32]) -> Texts {
    let views = simd::collect(lengths.iter().map(|&length| {
        let start = starts.next().unwrap_or(0);
        u128::of(&heap[start as usize..][..length as usize], 0, start)
    }));
    Texts { views: views.into(), heaps: Arc::new([heap]) }
}

/// The bytes from each start to its end, one after another.
fn joined(bytes: &[u8], starts: &[u32], ends: &[u32]) -> Vec<u8> {
    starts.iter().for_each(|&start| prefetch(bytes, start as usize));
    let mut joined = Vec::with_capacity(starts.iter().zip(ends).map(|(start, end)| (end - start) as usize).sum());
    starts.iter().zip(ends).for_each(|(&start, &end)| joined.extend_from_slice(&bytes[start as usize..end as usize]));
    joined
}

/// A compressor for these values, if it shrinks a sample of them well.
fn trained(flat: &Flat) -> Option<Compressor> {
    let sampled = (0..flat.len()).step_by(flat.len().div_ceil(TRIAL_VALUES)).map(|row| value(flat, row));
    let sample: Vec<_> = sampled.flat_map(|value| value.chunks(TRIAL_VALUE_BYTES).take(8)).collect();
    let (compressor, mut compressed) = (Compressor::train(&sample), Vec::new());
    sample.iter().for_each(|value| compress(&compressor, value, &mut compressed));
    let plain_bytes: usize = sample.iter().map(|value| value.len()).sum();
    ((compressed.len() as f64) < plain_bytes as f64 * WORTHWHILE_SHARE).then_some(compressor)
}

fn compress(compressor: &Compressor, value: &[u8], out: &mut Vec<u8>) {
    out.reserve(2 * value.len() + 2);
    // SAFETY: no byte takes more than two, so there is room for all; and the call says how many bytes it wrote.
    unsafe {
        let written = compressor.compress_into(value, out.spare_capacity_mut());
        out.set_len(out.len() + written);
    }
}

impl Symbols {
    fn of(compressor: &Compressor) -> Box<Self> {
        let (symbols, lengths) = (compressor.symbol_table(), compressor.symbol_lengths());
        let mut all = Box::new(Self([Symbol::ZERO; 255], [0; 255]));
        all.0[..symbols.len()].copy_from_slice(symbols);
        all.1[..lengths.len()].copy_from_slice(lengths);
        all
    }

    /// `codes` stand for `total` bytes.
    fn decompress(&self, codes: &[u8], total: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(total + OUTPUT_SLACK);
        let written = Decompressor::new(&self.0, &self.1).decompress_into(codes, bytes.spare_capacity_mut());
        // SAFETY: the call says how many bytes it wrote.
        unsafe { bytes.set_len(written) };
        bytes
    }
}
