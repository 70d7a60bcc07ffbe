//! Rewrites the values of a page from the delta, byte-stream-split and ALP encodings to the plain one, in a pooled
//! buffer.

use parquet::basic::Encoding;

use super::damaged;
use super::layout::Layout;
use super::padded::{Padded, bytes_at, u32_at, varint, zigzag};
use crate::error::{Result, error};
use crate::runtime::{Memory, PoolBuffer};
use crate::vector::MAX_TEXT_BYTES;
use crate::vector::simd::simd;

/// The page holds at most `most` values.
pub fn to_plain(encoding: Encoding, data: Padded, layout: Layout, most: usize, memory: &Memory) -> Result<Padded> {
    let page = Encoded { encoding, data, most, memory };
    match (encoding, layout, layout.value_bytes()) {
        (Encoding::PLAIN, ..) => Ok(page.data),
        (_, Layout::Boolean, _) => Err(page.invalid()),
        (Encoding::DELTA_BINARY_PACKED, _, Some(4)) => page.delta_integers::<4>(),
        (Encoding::DELTA_BINARY_PACKED, _, Some(8)) => page.delta_integers::<8>(),
        (Encoding::DELTA_LENGTH_BYTE_ARRAY | Encoding::DELTA_BYTE_ARRAY, _, bytes) => page.byte_strings(bytes),
        (Encoding::BYTE_STREAM_SPLIT, _, Some(bytes)) if page.data.len().is_multiple_of(bytes) => page.streams(bytes),
        (Encoding::ALP, Layout::Float, _) => {
            page.alp(10, |digits, up, down| (digits as i32 as f32 * up as f32 * (1.0 / down as f32)).to_le_bytes())
        }
        (Encoding::ALP, Layout::Double, _) => {
            page.alp(18, |digits, up, down| (digits as f64 * up as f64 * (1.0 / down as f64)).to_le_bytes())
        }
        _ => Err(page.invalid()),
    }
}

/// Number `index` of some that have up to 64 bits each, least significant first.
#[inline(always)]
fn packed_at(padded: &[u8], width: usize, index: usize) -> i64 {
    let bit = index * width;
    (u128::from_le_bytes(bytes_at(padded, bit / 8)) >> (bit % 8)) as i64 & ((1i128 << width) - 1) as i64
}

/// The header of some delta-encoded integers.
struct Deltas {
    count: usize,
    first: i64,
    miniblocks: usize,
    miniblock_values: usize,
    /// Where the first block starts.
    offset: usize,
}

impl Deltas {
    fn at(data: &[u8], mut offset: usize) -> Option<Self> {
        let mut size = || u32::try_from(varint(data, &mut offset)?).ok().map(|size| size as usize);
        let (block_values, miniblocks, count) = (size()?, size()?, size()?);
        let miniblock_values = block_values.checked_div(miniblocks).filter(|&len| len > 0 && len % 8 == 0)?;
        Some(Self { count, first: zigzag(varint(data, &mut offset)?), miniblocks, miniblock_values, offset })
    }

    /// Fills `out`, which has `count` slots, and gives the offset after the integers.
    #[inline(always)]
    fn decode<T>(self, data: &Padded, out: &mut [T], convert: impl Fn(i64) -> T) -> Option<usize> {
        let (mut offset, mut value) = (self.offset, self.first);
        let Some((first, rest)) = out.split_first_mut() else { return Some(offset) };
        *first = convert(value);
        for block in rest.chunks_mut(self.miniblocks * self.miniblock_values) {
            let least = zigzag(varint(data, &mut offset)?);
            let widths = data.get(offset..offset + self.miniblocks)?;
            offset += self.miniblocks;
            for (slots, width) in block.chunks_mut(self.miniblock_values).zip(widths.iter().map(|&bits| bits as usize))
            {
                if width > 64 || offset + (slots.len() * width).div_ceil(8) > data.len() {
                    return None;
                }
                let packed = &data.with_padding()[offset..];
                for (index, slot) in slots.iter_mut().enumerate() {
                    value = value.wrapping_add(least.wrapping_add(packed_at(packed, width, index)));
                    *slot = convert(value);
                }
                offset += self.miniblock_values / 8 * width;
            }
        }
        Some(offset)
    }
}

struct Encoded<'a> {
    encoding: Encoding,
    data: Padded,
    most: usize,
    memory: &'a Memory,
}

impl Encoded<'_> {
    fn invalid(&self) -> crate::Error {
        damaged(format_args!("a page does not decode as {}", self.encoding))
    }

    fn deltas(&self, offset: usize) -> Result<Deltas> {
        Deltas::at(&self.data, offset).filter(|deltas| deltas.count <= self.most).ok_or_else(|| self.invalid())
    }

    /// A page of `count` values of `N` bytes.
    fn values<const N: usize>(&self, count: usize, fill: impl FnOnce(&mut [[u8; N]]) -> Option<()>) -> Result<Padded> {
        Padded::filled(self.memory, count * N, |out| {
            fill(&mut out.as_chunks_mut().0[..count]).ok_or_else(|| self.invalid())
        })
    }

    fn delta_integers<const N: usize>(&self) -> Result<Padded> {
        let (deltas, low_bytes) = (self.deltas(0)?, |value: i64| bytes_at::<N>(&value.to_le_bytes(), 0));
        self.values(deltas.count, |out| simd!(deltas.decode(&self.data, out, low_bytes)).map(drop))
    }

    /// The lengths that start at `offset`, which is moved past them.
    fn lengths(&self, offset: &mut usize) -> Result<PoolBuffer<u32>> {
        let deltas = self.deltas(*offset)?;
        let mut lengths = self.memory.allocate("Parquet pages", deltas.count)?;
        *offset =
            simd!(deltas.decode(&self.data, &mut lengths, |length| length as u32)).ok_or_else(|| self.invalid())?;
        Ok(lengths)
    }

    /// Each string is a prefix of the one before, if the encoding has those, and then bytes of its own.
    fn byte_strings(&self, fixed_bytes: Option<usize>) -> Result<Padded> {
        let mut offset = 0;
        let prefixes = (self.encoding == Encoding::DELTA_BYTE_ARRAY).then(|| self.lengths(&mut offset)).transpose()?;
        let suffixes = self.lengths(&mut offset)?;
        let prefixes = prefixes.iter().flat_map(|prefixes| prefixes.iter()).chain(std::iter::repeat(&0));
        let lengths = prefixes.zip(&*suffixes).map(|(&prefix, &suffix)| (prefix as usize, suffix as usize));
        let (header, mut total, mut before, mut end) = (if fixed_bytes.is_some() { 0 } else { 4 }, 0, 0, offset);
        for (prefix, suffix) in lengths.clone() {
            end += suffix;
            if prefix > before || end > self.data.len() || fixed_bytes.is_some_and(|bytes| bytes != prefix + suffix) {
                return Err(self.invalid());
            }
            (total, before) = (total + header + prefix + suffix, prefix + suffix);
        }
        if total > MAX_TEXT_BYTES {
            return Err(error!(Unsupported, "the values of a page take more than 2 GiB"));
        }
        Padded::filled(self.memory, total, |out| {
            let (mut at, mut before) = (0, 0);
            for (prefix, suffix) in lengths {
                out[at..at + 4].copy_from_slice(&((prefix + suffix) as u32).to_le_bytes());
                let start = at + header;
                out.copy_within(before..before + prefix, start);
                out[start + prefix..][..suffix].copy_from_slice(&self.data[offset..offset + suffix]);
                (at, before, offset) = (start + prefix + suffix, start, offset + suffix);
            }
            Ok(())
        })
    }

    /// The first bytes of all values come first, then the second bytes, and so on.
    fn streams(&self, bytes: usize) -> Result<Padded> {
        #[inline(always)]
        fn weave<const N: usize>(data: &[u8], out: &mut [[u8; N]]) -> Option<()> {
            let streams: [&[u8]; N] = std::array::from_fn(|stream| &data[stream * out.len()..][..out.len()]);
            simd!(for (index, value) in out.iter_mut().enumerate() {
                for (byte, stream) in value.iter_mut().zip(streams) {
                    *byte = stream[index];
                }
            });
            Some(())
        }
        let (data, count) = (&*self.data, self.data.len() / bytes);
        match bytes {
            4 => self.values(count, |out| weave::<4>(data, out)),
            8 => self.values(count, |out| weave::<8>(data, out)),
            _ => Padded::filled(self.memory, data.len(), |out| {
                for (index, value) in out[..data.len()].chunks_mut(bytes).enumerate() {
                    value.iter_mut().enumerate().for_each(|(stream, byte)| *byte = data[stream * count + index]);
                }
                Ok(())
            }),
        }
    }

    /// Vectors of floats as decimal digits. `scale` multiplies digits by one power of ten and divides by another.
    fn alp<const N: usize>(&self, most_exponent: u8, scale: impl Fn(i64, u64, u64) -> [u8; N]) -> Result<Padded> {
        let (header, body) = self.data.split(7)?;
        let count = u32_at(&header, 3) as usize;
        if !matches!(header[..], [0, 0, 3..=15, ..]) || count > self.most {
            return Err(self.invalid());
        }
        self.values(count, |out| {
            out.chunks_mut(1 << header[2]).enumerate().try_for_each(|(index, slots)| {
                let offset = u32_at(body.get(4 * index..4 * index + 4)?, 0);
                alp_vector(&body.split(offset as usize).ok()?.1, slots, most_exponent, &scale)
            })
        })
    }
}

/// Two exponents, the least digits and the packed distances from those, and then the values that fit no digits.
fn alp_vector<const N: usize>(
    vector: &Padded,
    out: &mut [[u8; N]],
    most_exponent: u8,
    scale: impl Fn(i64, u64, u64) -> [u8; N],
) -> Option<()> {
    let (header, packed) = vector.split(4 + N + 1).ok()?;
    let (exponent, factor, width) = (header[0], header[1], usize::from(header[4 + N]));
    if exponent > most_exponent || factor > exponent || width > 8 * N {
        return None;
    }
    let exceptions = usize::from(u16::from_le_bytes(bytes_at(&header, 2)));
    let (places, values) = packed.get((out.len() * width).div_ceil(8)..)?.split_at_checked(2 * exceptions)?;
    let (up, down) = (10u64.pow(factor.into()), 10u64.pow(exponent.into()));
    let (least, packed) = (packed_at(&header.with_padding()[4..], 8 * N, 0), packed.with_padding());
    for (index, slot) in out.iter_mut().enumerate() {
        *slot = scale(least.wrapping_add(packed_at(packed, width, index)), up, down);
    }
    for (&place, &value) in places.as_chunks().0.iter().zip(values.as_chunks().0.get(..exceptions)?) {
        *out.get_mut(usize::from(u16::from_le_bytes(place)))? = value;
    }
    Some(())
}
