//! 64-bit hashes of keys. Equal values hash equally whatever their width or shape, and every bit is usable.

use std::hash::{BuildHasher, Hasher};

use super::simd::{self, simd};
use super::{Flat, Int, Shape, Texts, Values, Vector, View, float_order_key, gather, with_ints};
use crate::runtime::hash_is_constant;

const ODD_A: u64 = 0x9E37_79B9_7F4A_7C15;
const ODD_B: u64 = 0xD6E8_FEB8_6659_FD93;
const NULL_DIGEST: u64 = 0xA076_1D64_78BD_642F;

/// A bijection that spreads every input bit over the output.
#[inline(always)]
pub fn mix(word: u64) -> u64 {
    let word = (word ^ word >> 32).wrapping_mul(ODD_A);
    let word = (word ^ word >> 32).wrapping_mul(ODD_B);
    word ^ word >> 32
}

#[inline(always)]
fn int_digest<T: Int>(value: T) -> u64 {
    let low = value.cast::<i64>();
    // The high word counts only where it is more than the low word's sign, so that widths agree.
    let excess = ((value.wide() >> 64) as i64 ^ (low >> 63)) as u64;
    low as u64 ^ if T::BITS > 64 { mix(excess) } else { 0 }
}

#[inline(always)]
fn text_digest(texts: &Texts, view: &u128) -> u64 {
    if view.is_inline() {
        return (*view as u64) ^ mix((*view >> 64) as u64);
    }
    let mut hasher = foldhash::fast::FixedState::with_seed(ODD_A).build_hasher();
    hasher.write(texts.bytes(view));
    hasher.finish()
}

/// One word for each value, not yet mixed.
fn digests(flat: &Flat) -> Vec<u64> {
    let mut digests = with_ints!(&flat.values, ints => simd!(simd::collect(ints.iter().map(|&int| int_digest(int)))),
        Values::Float(floats) => simd!(simd::collect(floats.iter().map(|&float| float_order_key(float) as u64))),
        Values::Bytes(texts) => texts.views.iter().map(|view| text_digest(texts, view)).collect(),
        Values::Nested(_) => digests(&flat.packed()),
    );
    if let Some(nulls) = &flat.nulls {
        (!nulls.inner()).set_indices().for_each(|row| digests[row] = NULL_DIGEST);
    }
    digests
}

fn row_digests(key: &Vector) -> Vec<u64> {
    let key = key.simple();
    let by_entry = digests(key.entries());
    match key.shape() {
        Shape::Flat => by_entry,
        Shape::Constant => vec![by_entry[0]; key.len()],
        Shape::Dictionary(codes) => gather::take(&by_entry, codes),
    }
}

/// The hash by which each row of `keys` is placed or looked up. No result may depend on it, which the setting
/// `constant_hash` puts to the test.
pub fn hash_rows(keys: &[Vector], rows: usize) -> Vec<u64> {
    if hash_is_constant() { vec![ODD_A; rows] } else { hash_values(keys, rows) }
}

/// The hash of each row of `keys` under any settings, for statistics and for users.
pub fn hash_values(keys: &[Vector], rows: usize) -> Vec<u64> {
    let Some((first, rest)) = keys.split_first() else { return vec![0; rows] };
    let mut hashes = row_digests(first);
    for key in rest {
        let digests = row_digests(key);
        simd!(for (hash, digest) in hashes.iter_mut().zip(&digests) {
            *hash = mix(hash.wrapping_add(ODD_B)) ^ digest;
        });
    }
    simd!(for hash in hashes.iter_mut() {
        *hash = mix(*hash);
    });
    hashes
}
