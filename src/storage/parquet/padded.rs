//! Shared bytes with room after their end, so that a kernel can load whole registers without testing for it.

use bytes::Bytes;

use super::damaged;
use crate::error::Result;
use crate::runtime::Memory;

/// How many bytes can be read, or written by a decompressor, past the end.
pub const PADDING: usize = crate::storage::bit_packing::PADDING;

#[derive(Clone)]
pub struct Padded {
    /// The contents, and then at least [`PADDING`] arbitrary bytes.
    bytes: Bytes,
    len: usize,
}

impl Default for Padded {
    fn default() -> Self {
        Self { bytes: Bytes::from_static(&[0; PADDING]), len: 0 }
    }
}

impl Padded {
    /// A pooled buffer of `len` bytes. `fill` is given them and the padding.
    pub fn filled(memory: &Memory, len: usize, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Self> {
        let mut buffer = memory.allocate::<u8>("Parquet pages", len + PADDING)?;
        fill(&mut buffer)?;
        Ok(Self { bytes: buffer.into_bytes(), len })
    }

    /// A copy of a few bytes.
    pub fn copy_of(bytes: &[u8]) -> Self {
        Self { bytes: [bytes, &[0; PADDING]].concat().into(), len: bytes.len() }
    }

    #[inline]
    pub fn with_padding(&self) -> &[u8] {
        &self.bytes
    }

    pub fn to_bytes(&self) -> Bytes {
        self.bytes.slice(..self.len)
    }

    /// The first `len` bytes, and the rest.
    pub fn split(&self, len: usize) -> Result<(Self, Self)> {
        let rest = self.len.checked_sub(len).ok_or_else(|| damaged("a page is shorter than its parts"))?;
        Ok((Self { bytes: self.bytes.clone(), len }, Self { bytes: self.bytes.slice(len..), len: rest }))
    }

    /// The part that a four-byte length announces, and the rest.
    pub fn split_prefixed(&self) -> Result<(Self, Self)> {
        let (prefix, rest) = self.split(4)?;
        rest.split(u32_at(&prefix, 0) as usize)
    }
}

impl std::ops::Deref for Padded {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// The `N` bytes at `offset`.
#[inline(always)]
pub fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    bytes[offset..offset + N].try_into().expect("the slice has N bytes")
}

#[inline(always)]
pub fn u32_at(bytes: &[u8], offset: usize) -> u32 {
    u32::from_le_bytes(bytes_at(bytes, offset))
}

/// Reads an unsigned LEB128 number and moves `offset` past it.
#[inline(always)]
pub fn varint(bytes: &[u8], offset: &mut usize) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.get(*offset)?;
        *offset += 1;
        value |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// The signed number that a varint stands for.
#[inline(always)]
pub fn zigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}
