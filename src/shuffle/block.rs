//! The format of stored rows. It has no pointers, so the same bytes serve in memory and in a spill file.
//!
//! A block holds its columns one after another, then one heap for all its long text. A column is its values, in the
//! narrowest width that its page needs, then a byte of validity for each row if the page has a NULL there. Text is
//! views whose offsets count from the start of the heap. Every part starts at a multiple of 16 bytes.

use std::sync::Arc;

use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use bytemuck::Pod;

use crate::error::{Result, error};
use crate::runtime::{Memory, PoolBuffer};
use crate::vector::simd::{prefetch, simd};
use crate::vector::{
    Batch, Flat, Int, MAX_TEXT_BYTES, Texts, Values, Vector, View, Width, copy_long, mask, with_width,
};

const ALIGN: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Int(Width),
    Float,
    Text,
}

#[derive(Clone, Copy, Debug)]
pub struct ColumnFormat {
    pub form: Form,
    pub nullable: bool,
}

impl ColumnFormat {
    fn value_bytes(self, rows: usize) -> usize {
        let width = match self.form {
            Form::Int(width) => width.bytes(),
            Form::Float => size_of::<f64>(),
            Form::Text => size_of::<u128>(),
        };
        (rows * width).next_multiple_of(ALIGN)
    }

    fn bytes(self, rows: usize) -> usize {
        self.value_bytes(rows) + if self.nullable { rows.next_multiple_of(ALIGN) } else { 0 }
    }
}

/// Rows that wait to be sealed into a page.
pub struct Staged {
    pub columns: Vec<Arc<Flat>>,
    pub rows: usize,
    /// The partition of each row; `None` if there is only one.
    pub partitions: Option<Vec<u16>>,
}

impl Staged {
    fn partition(&self, row: usize) -> usize {
        self.partitions.as_ref().map_or(0, |ids| ids[row].into())
    }
}

/// The blocks of one page, side by side. Each list has an entry for each partition, and a last one for the end.
pub struct Encoded {
    pub bytes: PoolBuffer<u8>,
    pub first_rows: Vec<u32>,
    pub offsets: Vec<usize>,
}

pub fn encode(staged: &[Staged], formats: &[ColumnFormat], partitions: usize, memory: &Memory) -> Result<Encoded> {
    let (rows, heap_bytes) = measure(staged, formats, partitions)?;
    let (mut first_rows, mut offsets, mut heap_starts) = (vec![0], vec![0], Vec::with_capacity(partitions));
    for block in 0..partitions {
        let heap_start = offsets[block] + formats.iter().map(|format| format.bytes(rows[block])).sum::<usize>();
        first_rows.push(first_rows[block] + rows[block] as u32);
        offsets.push(heap_start + heap_bytes[block].next_multiple_of(ALIGN));
        heap_starts.push(heap_start);
    }
    let mut bytes = memory.allocate::<u8>("stored rows", offsets[partitions])?;
    let mut page = Scatter { page: &mut bytes, staged, heap_used: vec![0; partitions], heap_starts };
    let mut starts = offsets[..partitions].to_vec();
    for (column, format) in formats.iter().enumerate() {
        match format.form {
            Form::Int(width) => {
                with_width!(width, T => page.fixed(&starts, |part| part.columns[column].values.ints::<T>()))
            }
            Form::Float => page.fixed(&starts, |part| part.columns[column].values.as_floats().clone()),
            Form::Text => page.texts(&starts, column),
        }
        if format.nullable {
            let starts: Vec<_> =
                starts.iter().zip(&rows).map(|(start, &rows)| start + format.value_bytes(rows)).collect();
            page.fixed(&starts, |part| match &part.columns[column].nulls {
                Some(valid) => mask::to_bytes(valid.inner()),
                None => vec![1; part.rows],
            });
        }
        starts.iter_mut().zip(&rows).for_each(|(start, &rows)| *start += format.bytes(rows));
    }
    Ok(Encoded { bytes, first_rows, offsets })
}

/// The rows and the heap bytes of each block.
fn measure(staged: &[Staged], formats: &[ColumnFormat], partitions: usize) -> Result<(Vec<usize>, Vec<usize>)> {
    let (mut rows, mut heap_bytes) = (vec![0; partitions], vec![0; partitions]);
    for part in staged {
        match &part.partitions {
            Some(ids) => ids.iter().for_each(|&id| rows[usize::from(id)] += 1),
            None => rows[0] += part.rows,
        }
        let texts = part.columns.iter().zip(formats).filter(|(_, format)| format.form == Form::Text);
        for texts in texts.map(|(column, _)| column.values.as_texts()).filter(|texts| !texts.heaps.is_empty()) {
            for (row, view) in texts.views.iter().enumerate() {
                heap_bytes[part.partition(row)] += if view.is_inline() { 0 } else { view.length() };
            }
        }
    }
    if heap_bytes.iter().any(|&bytes| bytes > MAX_TEXT_BYTES) {
        return Err(error!(Unsupported, "one row holds more than 2 GiB of text"));
    }
    Ok((rows, heap_bytes))
}

/// Writes one column of all staged rows at a time, so that only one cache line of each block is open at once.
struct Scatter<'a> {
    page: &'a mut [u8],
    staged: &'a [Staged],
    heap_starts: Vec<usize>,
    heap_used: Vec<usize>,
}

impl Scatter<'_> {
    /// Appends the values of each part to their blocks, where the column begins at the byte offsets `starts`.
    fn fixed<T: Pod, V: AsRef<[T]>>(&mut self, starts: &[usize], values_of: impl Fn(&Staged) -> V) {
        let mut cursors: Vec<_> = starts.iter().map(|start| start / size_of::<T>()).collect();
        for part in self.staged {
            append(bytemuck::cast_slice_mut(self.page), &mut cursors, part, values_of(part).as_ref());
        }
    }

    fn texts(&mut self, starts: &[usize], column: usize) {
        let mut cursors: Vec<_> = starts.iter().map(|start| start / size_of::<u128>()).collect();
        for part in self.staged {
            let texts = part.columns[column].values.as_texts();
            let moved =
                if texts.heaps.is_empty() { texts.views.clone() } else { self.move_to_heaps(part, texts).into() };
            append(bytemuck::cast_slice_mut(self.page), &mut cursors, part, &moved);
        }
    }

    /// Copies the long values into the heaps of their blocks, and gives the views that find them there.
    fn move_to_heaps(&mut self, part: &Staged, texts: &Texts) -> Vec<u128> {
        let moved = texts.views.iter().enumerate().map(|(row, view)| {
            if view.is_inline() {
                return *view;
            }
            let block = part.partition(row);
            let (offset, start) = (self.heap_used[block], self.heap_starts[block] + self.heap_used[block]);
            prefetch(self.page, start + 128);
            copy_long(&mut self.page[start..start + view.length()], texts.bytes(view));
            self.heap_used[block] += view.length();
            view.moved_to(0, offset as u32)
        });
        moved.collect()
    }
}

fn append<T: Pod>(page: &mut [T], cursors: &mut [usize], part: &Staged, values: &[T]) {
    let Some(ids) = &part.partitions else {
        page[cursors[0]..cursors[0] + values.len()].copy_from_slice(values);
        cursors[0] += values.len();
        return;
    };
    for (&id, &value) in ids.iter().zip(values) {
        let cursor = &mut cursors[usize::from(id)];
        prefetch(page, *cursor + 64 / size_of::<T>());
        page[*cursor] = value;
        *cursor += 1;
    }
}

/// The given columns of a block, as vectors over its bytes.
pub fn decode(block: &Buffer, formats: &[ColumnFormat], columns: &[usize], rows: usize) -> Batch {
    let starts: Vec<_> = crate::vector::offsets(formats.iter().map(|format| format.bytes(rows))).collect();
    let heaps = std::cell::LazyCell::new(|| -> Arc<[Buffer]> {
        let heap = block.slice(starts[formats.len()]);
        if heap.is_empty() { Arc::new([]) } else { Arc::new([heap]) }
    });
    let columns = columns.iter().map(|&column| {
        let format = formats[column];
        let bytes = block.slice_with_length(starts[column], format.bytes(rows));
        let nulls = format.nullable.then(|| {
            let valid = &bytes[format.value_bytes(rows)..][..rows];
            NullBuffer::new(simd!(mask::test(valid, |byte| byte != 0)))
        });
        let values = match format.form {
            Form::Int(width) => with_width!(width, T => T::wrap(ScalarBuffer::new(bytes, 0, rows))),
            Form::Float => Values::Float(ScalarBuffer::new(bytes, 0, rows)),
            Form::Text => Values::Bytes(Texts { views: ScalarBuffer::new(bytes, 0, rows), heaps: heaps.clone() }),
        };
        Vector::from(Flat::new(values, nulls))
    });
    Batch::new(columns.collect(), rows)
}
