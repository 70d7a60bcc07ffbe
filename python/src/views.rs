//! Copies text from views into the layout with offsets, which all of pyarrow's functions take.
#![allow(unsafe_code)]

use evenkeel::arrow::array::*;
use evenkeel::arrow::buffer::{Buffer, OffsetBuffer, ScalarBuffer};
use evenkeel::arrow::datatypes::{ByteViewType, DataType};
use evenkeel::arrow::error::ArrowError;

const INLINE_BYTES: usize = 12;
const VIEW_BYTES: usize = size_of::<u128>();

pub fn with_offsets(leaf: &DataType) -> Option<DataType> {
    match leaf {
        DataType::Utf8View => Some(DataType::Utf8),
        DataType::BinaryView => Some(DataType::Binary),
        _ => None,
    }
}

pub fn to_string(array: &StringViewArray) -> Result<StringArray, ArrowError> {
    let (offsets, bytes) = joined(array)?;
    // SAFETY: there is an offset for each row and one more, and between each two lies one whole text or nothing.
    Ok(unsafe { StringArray::new_unchecked(offsets, bytes, array.nulls().cloned()) })
}

pub fn to_binary(array: &BinaryViewArray) -> Result<BinaryArray, ArrowError> {
    let (offsets, bytes) = joined(array)?;
    BinaryArray::try_new(offsets, bytes, array.nulls().cloned())
}

fn joined<T: ByteViewType>(array: &GenericByteViewArray<T>) -> Result<(OffsetBuffer<i32>, Buffer), ArrowError> {
    // The view under a NULL may be anything.
    let views: ScalarBuffer<u128> = match array.nulls() {
        Some(nulls) => array.views().iter().zip(nulls).map(|(&view, valid)| if valid { view } else { 0 }).collect(),
        None => array.views().clone(),
    };
    let total: usize = views.iter().map(|&view| view as u32 as usize).sum();
    i32::try_from(total).map_err(|_| ArrowError::OffsetOverflowError(total))?;
    let (mut bytes, mut offsets) = (Vec::<u8>::with_capacity(total + VIEW_BYTES), vec![0; views.len() + 1]);
    let (room, heaps, mut end) = (bytes.spare_capacity_mut(), array.data_buffers(), 0);
    for (&view, offset) in views.iter().zip(&mut offsets[1..]) {
        let length = view as u32 as usize;
        if length <= INLINE_BYTES {
            // A copy of a fixed size is one store. The next value overwrites the excess.
            room[end..end + VIEW_BYTES].write_copy_of_slice(&(view >> 32).to_le_bytes());
        } else {
            let (heap, start) = ((view >> 64) as u32 as usize, (view >> 96) as usize);
            room[end..end + length].write_copy_of_slice(&heaps[heap][start..start + length]);
        }
        end += length;
        *offset = end as i32;
    }
    // SAFETY: each byte before `end` has been written, and the offsets rise from 0 to `end`, which fits them.
    unsafe {
        bytes.set_len(end);
        Ok((OffsetBuffer::new_unchecked(offsets.into()), bytes.into()))
    }
}
