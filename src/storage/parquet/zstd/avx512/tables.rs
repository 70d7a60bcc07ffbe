//! The finite-state tables from which a block's sequences are decoded (RFC 8878, sections 3.1.1.3.2 and 4.1).

/// No table has more states.
pub const STATES: usize = 512;

/// Where the parts of an entry lie. Each field has places of its own, so the sum of three entries holds all that a
/// sequence needs. The lowest byte counts all the bits that are read.
pub mod place {
    /// By field: twice the least state that can follow, plus a one for each bit that chooses among those states.
    pub const NEXT: [u32; 3] = [54, 8, 23];
    /// By field: how many bits are added to its value, in 5 bits.
    pub const VALUE_BITS: [u32; 3] = [33, 17, 38];
    /// By field: the bits of its value above those, in 5 bits. An offset's are always 1.
    pub const HIGH_BITS: [Option<u32>; 3] = [Some(43), None, Some(48)];
}

pub type Table = [u64; STATES];

/// One of the three numbers of a sequence.
pub struct Field {
    index: usize,
    pub most_accuracy: u32,
    /// For each symbol, how many bits follow it. The values of each symbol start where those of the last one end.
    value_bits: &'static [u8],
    default_accuracy: u32,
    default_counts: &'static [i16],
}

/// In the order of their tables: literal length, offset, match length.
pub const FIELDS: [Field; 3] = [
    Field {
        index: 0,
        most_accuracy: 9,
        value_bits: &[
            0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14,
            15, 16,
        ],
        default_accuracy: 6,
        default_counts: &[
            4, 3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 2, 3, 2, 1, 1, 1, 1, 1, -1, -1, -1,
            -1,
        ],
    },
    Field {
        index: 1,
        most_accuracy: 8,
        value_bits: &[
            0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28,
        ],
        default_accuracy: 5,
        default_counts: &[1, 1, 1, 1, 1, 1, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1],
    },
    Field {
        index: 2,
        most_accuracy: 9,
        value_bits: &[
            0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1,
            2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16,
        ],
        default_accuracy: 6,
        default_counts: &[
            1, 4, 3, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
            1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1,
        ],
    },
];

/// How often each symbol occurs among the states; -1 is less than once.
#[derive(Clone)]
pub struct Distribution {
    /// The bits of a state's number.
    pub accuracy: u32,
    counts: Vec<i16>,
}

impl Field {
    /// Takes a table's description off the front of `bytes`. In mode 3 it is the `last` one again.
    pub fn distribution(&self, mode: u8, bytes: &mut &[u8], last: Option<&Distribution>) -> Option<Distribution> {
        let found = match mode {
            0 => Distribution { accuracy: self.default_accuracy, counts: self.default_counts.to_vec() },
            1 => Distribution { accuracy: 0, counts: [vec![0; (*bytes.split_off_first()?).into()], vec![1]].concat() },
            2 => self.read_counts(bytes)?,
            _ => last?.clone(),
        };
        (found.counts.len() <= self.value_bits.len()).then_some(found)
    }

    fn read_counts(&self, bytes: &mut &[u8]) -> Option<Distribution> {
        let peek = |at: usize, bits: u32| {
            let word = bytes.iter().skip(at / 8).take(3).rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
            word >> (at % 8) & ((1 << bits) - 1)
        };
        let (accuracy, mut at, mut counts) = (peek(0, 4) + 5, 4, Vec::with_capacity(64));
        let mut left = (accuracy <= self.most_accuracy).then_some(1u32 << accuracy)?;
        while left > 0 && counts.len() < self.value_bits.len() {
            // The numbers up to `left + 1` can occur, and the least of them take one bit fewer.
            let bits = (left + 1).ilog2() + 1;
            let (short, long, spare) = (peek(at, bits - 1), peek(at, bits), (1 << bits) - left - 2);
            let number = if short < spare || long == short { short } else { long - spare };
            at += (bits - u32::from(short < spare)) as usize;
            counts.push(number as i16 - 1);
            left -= number.abs_diff(1);
            let mut zeros = if number == 1 { 3 } else { 0 };
            while zeros == 3 && counts.len() < self.value_bits.len() {
                (zeros, at) = (peek(at, 2), at + 2);
                counts.extend((0..zeros).map(|_| 0));
            }
        }
        bytes.split_off(..at.div_ceil(8))?;
        (left == 0).then_some(Distribution { accuracy, counts })
    }

    /// Fills `table`. Every next state that it can name is one that was filled.
    pub fn build(&self, Distribution { accuracy, counts }: &Distribution, table: &mut Table) {
        let (size, mut symbols) = (1usize << accuracy, [0u8; STATES]);
        let (mut common, mut at) = (size, 0);
        for (symbol, _) in (0..).zip(counts).filter(|(_, count)| **count < 0) {
            common -= 1;
            symbols[common] = symbol;
        }
        let (mut entries, mut numbers, mut value) = ([0u64; 64], [0; 64], 0u64);
        for (symbol, &count) in counts.iter().enumerate() {
            let bits = u64::from(self.value_bits[symbol]);
            let least = place::HIGH_BITS[self.index].map_or(0, |place| value >> bits << place);
            entries[symbol] = least | bits << place::VALUE_BITS[self.index] | bits;
            (numbers[symbol], value) = (u32::from(count.unsigned_abs()), value + (1 << bits));
            for _ in 0..count {
                symbols[at] = symbol as u8;
                loop {
                    at = (at + size / 2 + size / 8 + 3) & (size - 1);
                    if at < common {
                        break;
                    }
                }
            }
        }
        for (state, &symbol) in symbols[..size].iter().enumerate() {
            let (symbol, number) = (usize::from(symbol % 64), numbers[usize::from(symbol % 64)]);
            numbers[symbol] += 1;
            let bits = accuracy - number.ilog2();
            let next = (number << bits) - size as u32;
            table[state] =
                entries[symbol] + (u64::from(2 * next + (1 << bits) - 1) << place::NEXT[self.index] | u64::from(bits));
        }
    }
}
