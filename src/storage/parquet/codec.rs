//! Decompresses pages into pooled buffers.

use std::io::{self, Read};

use parquet::basic::CompressionCodec as Codec;

use super::padded::Padded;
use super::{damaged, snappy, zstd};
use crate::error::{Result, error};
use crate::runtime::Memory;

/// The `len` bytes that `stored` holds.
pub fn decompress(codec: Codec, stored: Padded, len: usize, memory: &Memory) -> Result<Padded> {
    let into = |decode: fn(&[u8], &mut [u8]) -> io::Result<usize>| {
        Padded::filled(memory, len, |out| match decode(&stored, &mut out[..len]) {
            Ok(written) if written == len => Ok(()),
            Ok(written) => Err(damaged(format_args!("a page of {len} bytes holds only {written}"))),
            Err(cause) => Err(damaged(format_args!("a page does not decompress as {codec}: {cause}"))),
        })
    };
    match codec {
        Codec::UNCOMPRESSED => Ok(stored),
        _ if len == 0 => Ok(Padded::default()),
        Codec::SNAPPY => snappy::decompress(&stored, len, memory),
        Codec::ZSTD => {
            #[cfg(target_arch = "x86_64")]
            if let Some(page) = zstd::by_own_decoder(&stored, len, memory)? {
                return Ok(page);
            }
            into(zstd::by_library)
        }
        Codec::GZIP => into(|stored, out| drain(flate2::bufread::MultiGzDecoder::new(stored), out)),
        // This mark starts a stream outside the standard, whose window may take a GiB.
        Codec::BROTLI if stored.first() == Some(&0x11) => Err(damaged("a page asks for too large a Brotli window")),
        Codec::BROTLI => into(|stored, out| drain(brotli::Decompressor::new(stored, 1 << 15), out)),
        Codec::LZ4_RAW => into(lz4_block),
        // Writers have meant three things by this name.
        Codec::LZ4 => into(|stored, out| {
            lz4_hadoop(stored, out)
                .or_else(|_| drain(lz4_flex::frame::FrameDecoder::new(stored), out))
                .or_else(|_| lz4_block(stored, out))
        }),
        Codec::LZO => Err(error!(Unsupported, "LZO compression is not supported")),
    }
}

/// Reads to the end of a stream, where its checksum is.
fn drain(mut stream: impl Read, out: &mut [u8]) -> io::Result<usize> {
    stream.read_exact(out)?;
    if stream.read(&mut [0])? == 0 { Ok(out.len()) } else { Err(io::Error::other("it is longer than its header says")) }
}

fn lz4_block(stored: &[u8], out: &mut [u8]) -> io::Result<usize> {
    lz4_flex::block::decompress_into(stored, out).map_err(io::Error::other)
}

/// Hadoop's frames: a big-endian plain size, then blocks that add up to it, each after its stored size.
fn lz4_hadoop(mut stored: &[u8], out: &mut [u8]) -> io::Result<usize> {
    let size = |stored: &mut &[u8]| {
        let mut bytes = [0; 4];
        stored.read_exact(&mut bytes).map(|()| u32::from_be_bytes(bytes) as usize)
    };
    let mut written = 0;
    while written < out.len() {
        let frame_end = written + size(&mut stored)?;
        while written < frame_end {
            let block_bytes = size(&mut stored)?;
            let block = stored.split_off(..block_bytes).ok_or(io::ErrorKind::UnexpectedEof)?;
            written += lz4_block(block, &mut out[written..])?;
        }
    }
    Ok(written)
}
