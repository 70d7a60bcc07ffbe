//! Awkward inputs for the tests of kernels.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use fastrand::Rng;

use super::{Flat, Physical, Scalar, Values, Vector, Width};
use crate::runtime::Context;
use crate::settings::Settings;

/// Empty, and around every lane and word width.
pub const LENGTHS: [usize; 12] = [0, 1, 7, 8, 15, 17, 32, 33, 63, 64, 65, 131];

/// Runs `test` with the SIMD kernels and with their scalar twins, for each of [`LENGTHS`], on the same random input.
pub fn for_both_twins(test: impl Fn(&mut Rng, usize) + Sync) {
    for simd in [true, false] {
        let context = Context::for_test_with(Settings { simd, threads: 1, ..Settings::default() });
        let run = |()| {
            assert_eq!(crate::runtime::simd_enabled(), simd);
            LENGTHS.into_iter().for_each(|len| test(&mut Rng::with_seed(len as u64), len));
            Ok(())
        };
        context.map("twin", vec![()], run).unwrap();
    }
}

/// Small integers, and those at the edges of each width up to `width`.
pub fn ints(width: Width) -> Vec<Scalar> {
    let greatest = [i32::MAX.into(), i64::MAX.into(), i128::MAX];
    let edges = greatest[..=width as usize].iter().flat_map(|&edge| [edge, edge - 1, -edge, -edge - 1, edge / 2 + 1]);
    let beyond = greatest[..width as usize].iter().flat_map(|&edge| [edge + 1, -edge - 2, 2 * (edge + 1)]);
    (-2..3).chain(edges).chain(beyond).map(Scalar::Int).collect()
}

pub fn floats() -> Vec<Scalar> {
    [0.0, -0.0, 1.5, -1.5, 5e-324, f64::MAX, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -f64::NAN]
        .map(Scalar::Float)
        .into()
}

/// Texts on both sides of the inline limit that share prefixes.
pub fn texts() -> Vec<Scalar> {
    ["", "\0", "a", "a\0", "abcd", "abcde", "abcdefghijkl", "abcdefghijklm", "abcdefghijkln", "abcdefghijklmn", "é"]
        .map(Scalar::text)
        .into()
}

/// A pool of values for each physical form and width.
pub fn pools() -> [(Physical, Vec<Scalar>); 5] {
    let [narrow, middle, wide] = [Width::W32, Width::W64, Width::W128].map(|width| (Physical::Int, ints(width)));
    [narrow, middle, wide, (Physical::Float, floats()), (Physical::Bytes, texts())]
}

/// `len` values from `pool`; half of the time with NULLs among them.
pub fn draw(rng: &mut Rng, pool: &[Scalar], len: usize) -> Vec<Scalar> {
    let nulls = rng.bool();
    (0..len)
        .map(|_| if nulls && rng.u8(..5) == 0 { Scalar::Null } else { pool[rng.usize(..pool.len())].clone() })
        .collect()
}

/// Bits that do not start on a byte.
pub fn bits(rng: &mut Rng, len: usize, one_in: u8) -> BooleanBuffer {
    (0..len + 3).map(|_| rng.u8(..one_in) == 0).collect::<BooleanBuffer>().slice(3, len)
}

/// The same values in every shape and width that holds them, some as unaligned slices.
pub fn shapes(values: &[Scalar], physical: Physical) -> Vec<Vector> {
    let padded = [&[const { Scalar::Null }; 3], values].concat();
    let flat = Flat::from_scalars(&padded, physical).slice(3, values.len());
    let mut entries = values.to_vec();
    entries.sort();
    entries.dedup();
    let codes: Vec<_> = values.iter().map(|value| entries.binary_search(value).unwrap() as u32).collect();
    let mut shapes = vec![
        Vector::dictionary(Arc::new(Flat::from_scalars(&entries, physical)), codes),
        Vector::dictionary(Arc::new(Flat::from_scalars(&padded, physical)), Vec::from_iter(3..padded.len() as u32)),
    ];
    if let [only] = &entries[..] {
        shapes.push(Vector::constant(only, physical, values.len()));
    }
    if physical == Physical::Int {
        // What lies under a NULL must not matter.
        let wide: Vec<_> = values.iter().map(|value| value.as_int().unwrap_or(i128::MIN)).collect();
        shapes.push(Flat::new(Values::from(wide), flat.nulls.clone()).into());
    }
    shapes.push(flat.into());
    shapes
}

pub fn scalars(vector: &Vector) -> Vec<Scalar> {
    (0..vector.len()).map(|row| vector.scalar(row)).collect()
}
