//! Holds the decoders to simpler ones on any bytes, for the fuzzer and the tests. A difference is a panic.

use std::sync::LazyLock;

use parquet::basic::Encoding;

use super::hybrid::{Hybrid, Wanted};
use super::layout::Layout;
use super::padded::{Padded, varint};
use super::plain::Plain;
use crate::runtime::{Context, Memory};
use crate::settings::Settings;
use crate::storage::bit_packing::Unpacker;

/// More values than this are not asked for.
const MOST_VALUES: usize = 2048;

static MEMORY: LazyLock<Memory> = LazyLock::new(|| {
    Context::for_test_with(Settings { threads: 1, memory_limit: 64 << 20, ..Settings::default() }).memory.clone()
});

/// Checks that the `snap` crate makes the same of a stream, and says whether it is valid.
pub fn snappy(stream: &[u8]) -> bool {
    let Some(len) = snap::raw::decompress_len(stream).ok().filter(|len| (1..4 << 20).contains(len)) else {
        return false;
    };
    let ours = super::snappy::decompress(&Padded::copy_of(stream), len, &MEMORY).ok();
    assert!(ours.as_deref() == snap::raw::Decoder::new().decompress_vec(stream).ok().as_deref());
    ours.is_some()
}

/// Checks that the bytes come back whole from the `snap` crate's encoder.
pub fn snappy_round_trip(plain: &[u8]) {
    assert!(plain.is_empty() || snappy(&snap::raw::Encoder::new().compress_vec(plain).expect("the input is small")));
}

/// Checks that the bytes come back whole from libzstd's encoder, and that nothing else is made of them as a frame.
#[cfg(target_arch = "x86_64")]
pub fn zstd(input: &[u8]) {
    let stored = zstd::bulk::compress(input, 3).expect("the input is small");
    assert!(super::zstd::checked_against_library(&stored, input.len(), &MEMORY).is_none_or(|page| *page == *input));
    if let Ok(Some(len @ ..0x40_0000)) = zstd::zstd_safe::get_frame_content_size(input) {
        super::zstd::checked_against_library(input, len as usize, &MEMORY);
    }
}

fn number_at(packed: &[u8], width: usize, index: usize) -> Option<u32> {
    let bit = |at: usize| Some(u32::from(packed.get(at / 8)? >> (at % 8) & 1));
    (0..width).map(|at| Some(bit(index * width + at)? << at)).sum()
}

/// The values of some runs, as far as they are valid.
fn runs_bit_by_bit(data: &[u8], width: usize) -> Vec<u32> {
    let (mut values, mut offset) = (Vec::new(), 0);
    while let Some(header) = varint(data, &mut offset).and_then(|header| u32::try_from(header).ok()) {
        let (count, room, rest) = (header as usize / 2, MOST_VALUES - values.len(), &data[offset..]);
        if header & 1 == 1 {
            values.extend((0..room.min(8 * count)).map_while(|index| number_at(rest, width, index)));
            offset += count * width;
        } else {
            let value = number_at(rest, 8 * width.div_ceil(8), 0);
            values.extend(value.into_iter().cycle().take(room.min(count)));
            offset += width.div_ceil(8);
        }
    }
    values
}

/// The first byte is a width, the second seeds the choice of values to read, and the rest are runs of the hybrid
/// encoding. They also serve as one packed run for each set of kernels.
pub fn hybrid(input: &[u8]) {
    let [width, seed, data @ ..] = input else { return };
    let (width, padded, mut random) = (width % 33, Padded::copy_of(data), fastrand::Rng::with_seed((*seed).into()));
    let mut some_of = |len: usize| {
        let one_in = random.choice([1, 2, 5, 40]).expect("there is a choice");
        (random.usize(..=len)..len).filter(|_| random.u8(..one_in) == 0).map(|at| at as u32).collect::<Vec<_>>()
    };
    let pick = |all: &[u32], places: &[u32]| places.iter().map(|&at| all[at as usize]).collect::<Vec<_>>();

    let all = runs_bit_by_bit(data, width.into());
    let (reader, places) = (Hybrid::new(padded.clone(), width).expect("the width is valid"), some_of(all.len()));
    let is_short = reader.clone().read(&Wanted::Run(0..all.len() + 1)).is_err();
    assert!(is_short || all.len() == MOST_VALUES);
    let (mut by_runs, mut by_places) = (reader.clone(), reader);
    for places in places.chunks(usize::from(*seed) + 1) {
        let (picked, expected) = (Wanted::Picked { places, shift: 0 }, pick(&all, places));
        assert_eq!(by_runs.read(&Wanted::Run(picked.span())).expect("the runs are valid"), all[picked.span()]);
        assert_eq!(by_places.read(&picked).expect("the runs are valid"), expected);
    }

    let all: Vec<u32> = (0..MOST_VALUES).map_while(|index| number_at(data, width.into(), index)).collect();
    let places = some_of(all.len());
    let first = places.first().map_or(0, |&first| first as usize);
    for unpacker in Unpacker::every_kind(width.into()) {
        let (mut run, mut picked) = (Vec::new(), Vec::new());
        unpacker.run(padded.with_padding(), first, all.len() - first, &mut run);
        unpacker.pick(padded.with_padding(), all.len(), &places, 0, &mut picked);
        assert!(run == all[first..] && picked == pick(&all, &places));
    }
}

/// The first byte chooses an encoding and the second a layout for the values of a page, which are read to their end.
pub fn page_values(input: &[u8]) {
    use {Encoding::*, Layout::*};
    const ENCODINGS: [Encoding; 6] =
        [PLAIN, DELTA_BINARY_PACKED, DELTA_LENGTH_BYTE_ARRAY, DELTA_BYTE_ARRAY, BYTE_STREAM_SPLIT, ALP];
    const TEXT: Layout = Bytes { is_text: true };
    const LONG: Layout = LongDecimal { bytes: None, precision: 38, scale: 2 };
    const LAYOUTS: [Layout; 12] =
        [Int32, Int64, Float, Double, TEXT, FixedBytes(3), Decimal(9), LONG, Millis64, Nanos, Half, Boolean];
    let [encoding, layout, data @ ..] = input else { return };
    let (encoding, layout) =
        (ENCODINGS[*encoding as usize % ENCODINGS.len()], LAYOUTS[*layout as usize % LAYOUTS.len()]);
    let Ok(page) = super::expand::to_plain(encoding, Padded::copy_of(data), layout, MOST_VALUES, &MEMORY) else {
        return;
    };
    let mut plain = Plain::new(page, layout);
    for shift in (0..MOST_VALUES as u32).step_by(4) {
        let Ok(values) = plain.read(&Wanted::Picked { places: &[0, 2], shift }) else { return };
        assert!(layout != TEXT || values.as_texts().iter().all(|text| str::from_utf8(text).is_ok()));
    }
}
