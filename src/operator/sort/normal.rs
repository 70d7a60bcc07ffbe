//! Normalised keys: the keys of a row as one string of bits, which is handed out a word at a time.
//!
//! An integer takes only the bits in which the rows at hand differ, so several keys often fit one word.

use std::collections::VecDeque;

use super::KeyColumn;
use crate::vector::simd::{self, simd};
use crate::vector::{Int, Values, mask, with_ints};

/// A number for each row, of which the low `bits` are still to be handed out.
struct Digits {
    values: Vec<u64>,
    bits: u32,
}

pub struct NormalKeys<'a> {
    /// The keys that have not been looked at.
    keys: &'a [KeyColumn],
    pending: VecDeque<Digits>,
    /// A text key that follows the pending digits.
    text: Option<&'a KeyColumn>,
}

pub enum Level<'a> {
    /// The next bits of each row, above its row number.
    Words(Vec<u64>),
    Text(&'a KeyColumn),
}

impl<'a> NormalKeys<'a> {
    pub fn new(keys: &'a [KeyColumn]) -> Self {
        Self { keys, pending: VecDeque::new(), text: None }
    }

    pub fn is_spent(&self) -> bool {
        self.keys.is_empty() && self.pending.is_empty() && self.text.is_none()
    }

    /// What to sort by next, for rows that are equal so far. Row numbers take the low `row_bits` of a word.
    pub fn next(&mut self, rows: usize, row_bits: u32) -> Option<Level<'a>> {
        let (mut words, mut free) = (None, 64);
        while free > row_bits && self.refill() {
            let words = words.get_or_insert_with(|| simd!(simd::collect((0..rows).map(|row| row as u64))));
            let digits = &mut self.pending[0];
            let taken = digits.bits.min(free - row_bits);
            (digits.bits, free) = (digits.bits - taken, free - taken);
            let (down, keep, up) = (digits.bits, u64::MAX >> (64 - taken), free);
            simd!(for (word, value) in words.iter_mut().zip(&digits.values) {
                *word |= (value >> down & keep) << up;
            });
            self.pending.pop_front_if(|digits| digits.bits == 0);
        }
        words.map(Level::Words).or_else(|| self.text.take().map(Level::Text))
    }

    /// Opens keys until there are digits, and says whether there are any before the next text.
    fn refill(&mut self) -> bool {
        while self.pending.is_empty() && self.text.is_none() {
            let Some(key) = self.keys.split_off_first() else { break };
            if let Some(valid) = &key.flat.nulls {
                let flags = mask::to_bytes(valid.inner()).into_iter();
                self.add(flags.map(|valid| u64::from(valid ^ u8::from(!key.nulls_first))).collect());
            }
            with_ints!(&key.flat.values, ints => self.add_ints(ints, key),
                Values::Bytes(_) => self.text = Some(key),
                _ => unreachable!("a key is integers or bytes"),
            );
        }
        !self.pending.is_empty()
    }

    fn add_ints<T: Int>(&mut self, ints: &[T], key: &KeyColumn) {
        let Some((least, greatest)) = key.flat.int_bounds().filter(|(least, greatest)| least < greatest) else {
            return;
        };
        // Flipping all bits reverses the order.
        let (flip, first) = if key.descending { (-1, !greatest) } else { (0, least) };
        let mut add = |mut values: Vec<u64>| {
            if let Some(valid) = &key.flat.nulls {
                (!valid.inner()).set_indices().for_each(|row| values[row] = 0);
            }
            self.add(values);
        };
        if greatest.abs_diff(least) > u64::MAX.into() {
            add(ints.iter().map(|int| ((int.wide() ^ flip).wrapping_sub(first) >> 64) as u64).collect());
        }
        let (flip, first) = (flip as i64, first as i64);
        add(simd!(simd::collect(ints.iter().map(|int| (int.cast::<i64>() ^ flip).wrapping_sub(first) as u64))));
    }

    fn add(&mut self, mut values: Vec<u64>) {
        let used = simd!(values.iter().fold(0, |all, value| all | value));
        if used == 0 {
            return;
        }
        let unused = used.trailing_zeros();
        if unused > 0 {
            simd!(values.iter_mut().for_each(|value| *value >>= unused));
        }
        self.pending.push_back(Digits { values, bits: 64 - used.leading_zeros() - unused });
    }
}
