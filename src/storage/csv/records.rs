//! Finds the fields and lines of CSV text, 64 bytes at a time.
//!
//! Each kind of byte becomes a bit mask, and a running XOR of the quotes masks out what they enclose. Both CR and LF
//! end a line, so CRLF leaves an empty line, which is passed over as any other is.

use std::ops::Range;

use super::lanes::{self, Kernel, Lanes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    /// What makes the next quote, or itself, plain inside quotes, if that is not a second quote.
    pub escape: Option<u8>,
    /// A space follows each delimiter, and is no part of the field.
    pub padded: bool,
}

/// The whole lines at the start of some text.
pub struct Records {
    /// Field `i` starts at `starts[i]` and ends one byte before `starts[i + 1]`. Entries past the last line are junk.
    starts: Vec<u32>,
    /// Line `i` has the fields `lines[i]..lines[i + 1]`.
    lines: Vec<u32>,
    /// Where the first text lies that follows a closing quote in its field.
    pub after_quote: Option<usize>,
}

/// What one run of 64 bytes hands to the next, each in its lowest bit.
struct Carry {
    inside: u64,
    may_open: u64,
    closed: u64,
    escaped: u64,
}

struct Scan<'a> {
    records: &'a mut Records,
    text: &'a [u8],
    dialect: Dialect,
    carry: Carry,
}

impl Kernel for Scan<'_> {
    #[inline(always)]
    fn run(mut self, lanes: impl Lanes) {
        let (whole, rest) = self.text.as_chunks::<64>();
        let mut last = [b'0'; 64];
        last[..rest.len()].copy_from_slice(rest);
        let (dialect, mut fields) = (self.dialect, 0);
        let (mut starts, mut lines) = (vec![0; 128 + self.text.len().min(1 << 20) / 8], vec![0; 128]);
        let mut line_count = 0;
        for index in 0..whole.len() + 1 {
            let bytes = whole.get(index).unwrap_or(&last);
            let mut newlines = lanes.positions_of(b'\n', bytes) | lanes.positions_of(b'\r', bytes);
            let mut ends = newlines | lanes.positions_of(dialect.delimiter, bytes);
            if let Some(quote) = dialect.quote {
                let mut quotes = lanes.positions_of(quote, bytes);
                if let Some(escape) = dialect.escape {
                    quotes &= !self.carry.escaped_by(lanes.positions_of(escape, bytes), ends);
                }
                ends &= !self.quoted(lanes, quotes, ends, index * 64);
            }
            lanes.spell_out(ends, index as u32 * 64 + 1, room_after(&mut starts, fields));
            newlines &= ends;
            let count = newlines.count_ones() as usize;
            // Two at a time, since how many lines end here cannot be predicted.
            for two in room_after(&mut lines, line_count).as_chunks_mut::<2>().0 {
                for line in two {
                    *line = fields as u32 + (ends & (newlines ^ newlines.wrapping_sub(1))).count_ones();
                    newlines &= newlines.wrapping_sub(1);
                }
                if newlines == 0 {
                    break;
                }
            }
            (fields, line_count) = (fields + ends.count_ones() as usize, line_count + count);
        }
        lines.truncate(line_count + 1);
        (self.records.starts, self.records.lines) = (starts, lines);
    }
}

/// The entries after `last`, for all that one run can add.
#[inline(always)]
fn room_after(entries: &mut Vec<u32>, last: usize) -> &mut [u32; 64] {
    if entries.len() <= last + 64 {
        entries.resize(entries.len() * 2, 0);
    }
    entries[last + 1..].first_chunk_mut().expect("room was just made")
}

impl Scan<'_> {
    /// The bytes inside quotes. A quote opens only at the start of a field; elsewhere, as in `5" disk`, it is plain.
    #[inline(always)]
    fn quoted(&mut self, lanes: impl Lanes, mut quotes: u64, ends: u64, at: usize) -> u64 {
        let Self { text, dialect, ref mut carry, .. } = *self;
        let mut padded = 0;
        let inside = loop {
            let inside = lanes.running_xor(quotes) ^ carry.inside.wrapping_neg();
            let plain = quotes & inside & !((quotes | ends) << 1 | carry.may_open | padded);
            if plain == 0 {
                break inside;
            }
            let first = plain.trailing_zeros() as usize;
            if dialect.padded && text[..at + first].ends_with(&[dialect.delimiter, b' ']) {
                padded |= 1 << first;
            } else {
                quotes ^= 1 << first;
            }
        };
        let closing = quotes & !inside;
        let trailing = (closing << 1 | carry.closed) & !(quotes | ends);
        if trailing != 0 {
            self.records.check_trailing(trailing, text, at, dialect);
        }
        (carry.inside, carry.may_open, carry.closed) = (inside >> 63, (quotes | ends) >> 63, closing >> 63);
        inside
    }
}

impl Records {
    /// `in_quotes` says that the text begins inside a quoted field.
    pub fn find(text: &[u8], dialect: Dialect, in_quotes: bool) -> Self {
        let mut records = Self { starts: Vec::new(), lines: Vec::new(), after_quote: None };
        let carry = Carry { inside: in_quotes.into(), may_open: 1, closed: 0, escaped: 0 };
        lanes::run(Scan { records: &mut records, text, dialect, carry });
        records
    }

    /// At least what [`Self::find`] takes for `text`, and a list of its rows.
    pub fn index_bytes(text: &[u8], delimiter: u8) -> usize {
        // A list that doubles is there twice for a moment.
        const ENTRY_BYTES: usize = 3 * size_of::<u32>();
        let (delimiters, lines) = (memchr::memchr_iter(delimiter, text), memchr::memchr2_iter(b'\n', b'\r', text));
        delimiters.count() * ENTRY_BYTES + lines.count() * (2 * ENTRY_BYTES + size_of::<Range<u32>>())
    }

    /// Only spaces may follow a closing quote.
    #[cold]
    fn check_trailing(&mut self, mut trailing: u64, text: &[u8], at: usize, dialect: Dialect) {
        while trailing != 0 && self.after_quote.is_none() {
            let start = at + trailing.trailing_zeros() as usize;
            let next = text.iter().skip(start).find(|&&byte| byte != b' ');
            if next.is_some_and(|next| ![dialect.delimiter, b'\n', b'\r'].contains(next)) {
                self.after_quote = Some(start);
            }
            trailing &= trailing - 1;
        }
    }

    /// The fields of each line.
    pub fn lines(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
        self.lines.windows(2).map(|pair| pair[0] as usize..pair[1] as usize)
    }

    /// The bytes of a run of fields, without what ends the last.
    #[inline(always)]
    pub fn bytes(&self, fields: Range<usize>) -> Range<usize> {
        self.starts[fields.start] as usize..self.starts[fields.end] as usize - 1
    }

    /// The bytes of one field, with its quotes.
    #[inline(always)]
    pub fn field(&self, field: usize) -> Range<usize> {
        self.bytes(field..field + 1)
    }

    /// One field of a row, or `None` if the row is shorter.
    #[inline(always)]
    pub fn fields_of(&self, column: usize) -> impl Fn(&Range<u32>) -> Option<Range<usize>> {
        let starts = &self.starts[..];
        #[inline(always)]
        move |row| match *starts.get(row.start as usize + column..=row.end as usize)? {
            [start, next, ..] => Some(start as usize..next as usize - 1),
            _ => None,
        }
    }

    /// The length of the whole lines.
    pub fn end(&self) -> usize {
        self.lines.last().map_or(0, |&fields| self.starts[fields as usize] as usize)
    }
}

impl Carry {
    /// The bytes that follow an escape which is not itself escaped.
    #[inline(always)]
    fn escaped_by(&mut self, escapes: u64, ends: u64) -> u64 {
        let mut escaped = std::mem::take(&mut self.escaped);
        let mut left = escapes & !escaped;
        while left != 0 {
            let escape = left & left.wrapping_neg();
            escaped |= escape << 1;
            self.escaped = escape >> 63;
            left &= !(escape | escape << 1);
        }
        escaped & !ends
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: Dialect = Dialect { delimiter: b',', quote: Some(b'"'), escape: None, padded: false };

    /// The same rules, a byte at a time.
    fn by_bytes(text: &[u8], dialect: Dialect) -> Vec<Vec<Range<usize>>> {
        let (mut lines, mut line, mut start) = (Vec::new(), Vec::new(), 0);
        let (mut inside, mut may_open, mut escaped) = (false, true, false);
        for (at, &byte) in text.iter().enumerate() {
            let is_quote = byte == b'"' && !escaped && (inside || may_open);
            escaped = !escaped && Some(byte) == dialect.escape;
            inside ^= is_quote;
            let ends = !inside && b",\r\n".contains(&byte);
            may_open = is_quote || ends;
            if ends {
                line.push(std::mem::replace(&mut start, at + 1)..at);
                if byte != b',' {
                    lines.push(std::mem::take(&mut line));
                }
            }
        }
        lines
    }

    #[test]
    fn masks_agree_with_a_scan_by_bytes() {
        let mut random = fastrand::Rng::with_seed(7);
        for round in 0..2000 {
            let dialect = Dialect { escape: (round % 2 == 0).then_some(b'\\'), ..PLAIN };
            let text: Vec<_> = (0..random.usize(0..260)).map(|_| b"ab,,\"\"\\\n\r"[random.usize(0..9)]).collect();
            let records = Records::find(&text, dialect, false);
            let found: Vec<Vec<_>> = records.lines().map(|line| line.map(|at| records.field(at)).collect()).collect();
            assert_eq!(found, by_bytes(&text, dialect), "{}", text.escape_ascii());
        }
    }

    #[test]
    fn text_after_a_closing_quote_is_found() {
        assert_eq!(Records::find(b"\"a\" ,\"b\"\"c\"\n", PLAIN, false).after_quote, None);
        assert_eq!(Records::find(b"x,\"a\"b\n", PLAIN, false).after_quote, Some(5));
    }
}
