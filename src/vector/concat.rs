//! Joins vectors and batches end to end.

use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::{Buffer, NullBuffer};

use super::{Batch, Flat, Physical, Shape, Texts, Values, Vector, View, Width, with_width};
use crate::runtime::unwind_if_cancelled;

impl Flat {
    /// The values of all `parts`, of which there is at least one. Text stays in its heaps.
    pub fn concat(parts: &[&Flat]) -> Flat {
        if let [only] = parts {
            return (*only).clone();
        }
        let len = parts.iter().map(|part| part.len()).sum();
        let values = match parts[0].values.physical() {
            Physical::Int => {
                let width = parts.iter().filter_map(|part| part.values.width()).max().unwrap_or(Width::W32);
                with_width!(width, T => {
                    let mut ints = Vec::<T>::with_capacity(len);
                    for part in parts {
                        unwind_if_cancelled();
                        ints.extend_from_slice(&part.values.ints::<T>());
                    }
                    ints.into()
                })
            }
            Physical::Float => {
                Values::floats(parts.iter().map(|part| &part.values.as_floats()[..]).collect::<Vec<_>>().concat())
            }
            Physical::Bytes => Values::Bytes(concat_texts(parts, len)),
        };
        Flat::new(values, concat_nulls(parts, len))
    }
}

fn concat_texts(parts: &[&Flat], len: usize) -> Texts {
    let mut views = Vec::with_capacity(len);
    let mut heaps: Vec<Buffer> = Vec::new();
    for part in parts {
        unwind_if_cancelled();
        let part = part.packed();
        let texts = part.values.as_texts();
        if heaps.is_empty() || texts.heaps.is_empty() {
            views.extend_from_slice(&texts.views);
        } else {
            let shift = (heaps.len() as u128) << 64;
            views.extend(texts.views.iter().map(|&view| if view.is_inline() { view } else { view + shift }));
        }
        heaps.extend_from_slice(&texts.heaps);
    }
    Texts { views: views.into(), heaps: heaps.into() }
}

fn concat_nulls(parts: &[&Flat], len: usize) -> Option<NullBuffer> {
    parts.iter().find(|part| part.nulls.is_some())?;
    let mut valid = BooleanBufferBuilder::new(len);
    for part in parts {
        match &part.nulls {
            Some(nulls) => valid.append_buffer(nulls.inner()),
            None => valid.append_n(part.len(), true),
        }
    }
    Some(valid.finish().into())
}

impl Vector {
    /// The rows of all `parts`, of which there is at least one. A dictionary that they share is kept.
    pub fn concat(parts: &[Vector]) -> Vector {
        if let [only] = parts {
            return only.clone();
        }
        let entries = parts[0].entries();
        let shared_codes = parts.iter().map(|part| match part.shape() {
            Shape::Dictionary(codes) if Arc::ptr_eq(part.entries(), entries) => Some(&codes[..]),
            _ => None,
        });
        if let Some(codes) = shared_codes.collect::<Option<Vec<_>>>() {
            return Vector::dictionary(entries.clone(), codes.concat());
        }
        let flats: Vec<_> = parts.iter().map(Vector::flat).collect();
        Flat::concat(&flats.iter().map(|flat| &**flat).collect::<Vec<_>>()).into()
    }
}

impl Batch {
    /// The rows of all `parts`, of which there is at least one.
    pub fn concat(parts: &[Batch]) -> Batch {
        let column = |index| Vector::concat(&parts.iter().map(|part| part.column(index)).collect::<Vec<_>>());
        Batch::new((0..parts[0].width()).map(column).collect(), parts.iter().map(Batch::rows).sum())
    }
}
