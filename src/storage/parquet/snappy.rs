//! Decompresses Snappy's raw format.
#![allow(unsafe_code)]

use super::damaged;
use super::padded::Padded;
use crate::error::Result;
use crate::runtime::Memory;

pub fn decompress(stored: &Padded, len: usize, memory: &Memory) -> Result<Padded> {
    Padded::filled(memory, len, |out| {
        let mut written = len;
        // SAFETY: the lengths are those of the buffers.
        let status = unsafe {
            snappy_src::snappy_uncompress(stored.as_ptr().cast(), stored.len(), out.as_mut_ptr().cast(), &mut written)
        };
        if status == 0 && written == len { Ok(()) } else { Err(damaged("a page does not decompress as SNAPPY")) }
    })
}
