//! Tests values against a sorted list of constants.

use arrow::buffer::BooleanBuffer;

use crate::vector::simd::simd;
use crate::vector::{Flat, INLINE_BYTES, Int, Scalar, Values, View, mask, with_ints};

/// Up to this many constants, a SIMD pass for each beats a search for each row.
const FEW: usize = 16;

pub(super) fn contains(list: &[Scalar], flat: &Flat) -> BooleanBuffer {
    let inline = |item: &Scalar| item.as_bytes().filter(|bytes| bytes.len() <= INLINE_BYTES).map(|b| u128::of(b, 0, 0));
    with_ints!(&flat.values, ints => contains_ints(list, ints),
        Values::Bytes(texts) if list.len() <= FEW && list.iter().all(|item| inline(item).is_some()) => {
            equals_any(&texts.views, list.iter().filter_map(inline))
        }
        Values::Bytes(texts) => BooleanBuffer::collect_bool(texts.len(), |row| {
            list.binary_search_by(|item| item.as_bytes().cmp(&Some(texts.get(row)))).is_ok()
        }),
        floats => mask::test(floats.as_floats(), |float| list.binary_search(&Scalar::Float(float)).is_ok()),
    )
}

fn contains_ints<T: Int>(list: &[Scalar], ints: &[T]) -> BooleanBuffer {
    if list.len() > FEW {
        return mask::test(ints, |int| list.binary_search_by(|item| item.as_int().cmp(&Some(int.wide()))).is_ok());
    }
    let in_range = list.iter().filter_map(Scalar::as_int).filter(|&item| T::truncate(item).wide() == item);
    equals_any(ints, in_range.map(T::truncate))
}

fn equals_any<T: Copy + Eq>(values: &[T], items: impl Iterator<Item = T>) -> BooleanBuffer {
    let none = mask::filled(false, values.len());
    items.fold(none, |found, item| &found | &simd!(mask::test(values, |value| value == item)))
}
