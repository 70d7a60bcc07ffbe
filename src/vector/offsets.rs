//! Where things of given sizes lie when they are put end to end.

use std::ops::Add;

/// Where each starts, and then where the last one ends.
pub fn offsets<T: Copy + Default + Add<Output = T>>(sizes: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
    let ends = sizes.into_iter().scan(T::default(), |end, size| {
        *end = *end + size;
        Some(*end)
    });
    std::iter::once(T::default()).chain(ends)
}
