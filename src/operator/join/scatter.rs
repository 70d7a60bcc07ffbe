//! A column of a join table, which all workers fill at once, each row at its own place.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};

use crate::error::Result;
use crate::runtime::Context;
use crate::shuffle::ColumnSummary;
use crate::vector::shared::AtomicWords;
use crate::vector::simd::{prefetch, simd};
use crate::vector::{Flat, Int, Physical, Texts, Values, View, Width, mask};

const CONSUMER: &str = "the rows of a join table";
const AHEAD: usize = 16;

enum Words {
    I32(AtomicWords<u32>),
    I64(AtomicWords<u64>),
    /// Two words for each value.
    I128(AtomicWords<u64>),
    Float(AtomicWords<u64>),
    Views(AtomicWords<u64>),
}

pub struct ScatteredColumn {
    words: Words,
    valid: Option<AtomicWords<u8>>,
}

#[inline(always)]
fn scatter<S, T: Copy>(slots: &[S], places: &[u32], values: &[T], store: impl Fn(&S, T)) {
    for (row, (&place, &value)) in places.iter().zip(values).enumerate() {
        prefetch(slots, places.get(row + AHEAD).map_or(0, |&ahead| ahead as usize));
        store(&slots[place as usize], value);
    }
}

fn scatter_wide<T: Copy>(words: &AtomicWords<u64>, places: &[u32], values: &[T], bits: impl Fn(T) -> u128) {
    scatter(words.atomics().as_chunks::<2>().0, places, values, |slot, value| {
        let halves: [u64; 2] = bytemuck::cast(bits(value));
        slot[0].store(halves[0], Relaxed);
        slot[1].store(halves[1], Relaxed);
    });
}

impl ScatteredColumn {
    pub fn new(physical: Physical, summary: ColumnSummary, rows: usize, context: &Arc<Context>) -> Result<Self> {
        let memory = &context.memory;
        let longs = |len| AtomicWords::touched(memory.allocate(CONSUMER, len)?, context);
        let (least, greatest) = summary.bounds.unwrap_or_default();
        let words = match (physical, Width::holding(least, greatest)) {
            (Physical::Int, Width::W32) => Words::I32(AtomicWords::touched(memory.allocate(CONSUMER, rows)?, context)?),
            (Physical::Int, Width::W64) => Words::I64(longs(rows)?),
            (Physical::Int, Width::W128) => Words::I128(longs(rows * 2)?),
            (Physical::Float, _) => Words::Float(longs(rows)?),
            (Physical::Bytes, _) => Words::Views(longs(rows * 2)?),
        };
        let valid = (summary.nulls > 0).then(|| memory.allocate(CONSUMER, rows).map(AtomicWords::new)).transpose()?;
        Ok(Self { words, valid })
    }

    /// Writes the column of one block. Long text stays in the block's heap, which becomes heap number `heap`.
    pub fn write(&self, flat: &Flat, places: &[u32], heap: u32) {
        let values = &flat.values;
        match &self.words {
            Words::I32(words) => {
                scatter(words.atomics(), places, &values.ints(), |to, int: i32| to.store(int as u32, Relaxed))
            }
            Words::I64(words) => {
                scatter(words.atomics(), places, &values.ints(), |to, int: i64| to.store(int as u64, Relaxed))
            }
            Words::I128(words) => scatter_wide(words, places, &values.ints(), |int: i128| int as u128),
            Words::Float(words) => {
                scatter(words.atomics(), places, values.as_floats(), |to, x| to.store(x.to_bits(), Relaxed))
            }
            Words::Views(words) => scatter_wide(words, places, &values.as_texts().views, |view| {
                if view.is_inline() { view } else { view.moved_to(heap, view.offset() as u32) }
            }),
        }
        if let Some(valid) = &self.valid {
            let flags = flat.nulls.as_ref().map_or_else(|| vec![1; flat.len()], |nulls| mask::to_bytes(nulls.inner()));
            scatter(valid.atomics(), places, &flags, |to, flag| to.store(flag, Relaxed));
        }
    }

    /// The column, once every place has been written.
    pub fn finish(self, heaps: impl FnOnce() -> Arc<[Buffer]>) -> Flat {
        fn buffer<W: crate::vector::shared::Word + Send + Sync, T: arrow::datatypes::ArrowNativeType>(
            words: AtomicWords<W>,
        ) -> ScalarBuffer<T> {
            Buffer::from(words.into_inner().into_bytes()).into()
        }
        let values = match self.words {
            Words::I32(words) => i32::wrap(buffer(words)),
            Words::I64(words) => i64::wrap(buffer(words)),
            Words::I128(words) => i128::wrap(buffer(words)),
            Words::Float(words) => Values::Float(buffer(words)),
            Words::Views(words) => Values::Bytes(Texts { views: buffer(words), heaps: heaps() }),
        };
        let valid = self.valid.map(AtomicWords::into_inner);
        Flat::new(values, valid.map(|valid| NullBuffer::new(simd!(mask::test(&valid, |flag| flag != 0)))))
    }
}
