//! Tells whether values are numbers in some style, and what type holds them all without rounding.

use crate::vector::{DataType, MAX_PRECISION};

/// Marks that group thousands in any style, as no other value has them between digits.
const NO_BREAK_SPACES: [&str; 2] = ["\u{a0}", "\u{202f}"];

#[derive(Clone, Copy, Debug)]
pub struct NumberStyle {
    pub decimal: u8,
    /// What may stand between thousands.
    pub groups: &'static [u8],
}

/// What a column's numbers need.
#[derive(Clone, Copy, Debug, Default)]
pub struct Digits {
    whole: usize,
    scale: usize,
    pub has_fraction: bool,
    pub is_grouped: bool,
    /// Some value is negative in a way that a cast does not read.
    pub has_other_minus: bool,
    /// Some value has an exponent, or is infinite or NaN.
    needs_double: bool,
    exceeds_double: bool,
    exceeds_bigint: bool,
}

#[inline(always)]
fn digits_at(text: &[u8]) -> usize {
    text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len())
}

impl NumberStyle {
    pub const PLAIN: Self = Self { decimal: b'.', groups: &[] };

    fn after_group_mark<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        match text.split_first()? {
            (mark, rest) if self.groups.contains(mark) => Some(rest),
            _ if self.groups.contains(&b' ') => {
                NO_BREAK_SPACES.iter().find_map(|mark| text.strip_prefix(mark.as_bytes()))
            }
            _ => None,
        }
    }

    /// The size of `−5`, or of an accountant's `(5.00)` or `5.00-`. Without decimals, those could be labels.
    fn magnitude_of_negative<'a>(&self, value: &'a [u8]) -> Option<&'a [u8]> {
        let magnitude = match value {
            [b'(', inside @ .., b')'] | [inside @ .., b'-'] if inside.contains(&self.decimal) => inside,
            _ => value.strip_prefix("\u{2212}".as_bytes())?,
        };
        let is_digit = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_digit);
        (is_digit(magnitude.first()) && is_digit(magnitude.last())).then_some(magnitude)
    }

    /// Writes a number of this style in the plain style.
    pub fn write_plain(&self, value: &[u8], out: &mut Vec<u8>) {
        let mut rest = self.magnitude_of_negative(value).inspect(|_| out.push(b'-')).unwrap_or(value);
        while let Some((&byte, after)) = rest.split_first() {
            rest = self.after_group_mark(rest).unwrap_or_else(|| {
                out.push(if byte == self.decimal { b'.' } else { byte });
                after
            });
        }
    }
}

impl Digits {
    /// Takes in `value` if it is a number. A code, such as `007` or `+49301234`, is not.
    #[inline(always)]
    pub fn admit(&mut self, value: &[u8], style: &NumberStyle) -> bool {
        let unsigned = &value[usize::from(matches!(value, [b'-' | b'+', ..]))..];
        let mut whole = digits_at(unsigned);
        let mut rest = &unsigned[whole..];
        if whole > 1 && unsigned[0] == b'0' {
            return false;
        }
        if rest.first().is_some_and(|&mark| mark != style.decimal) && (1..=3).contains(&whole) && unsigned[0] != b'0' {
            while let Some(group) = style.after_group_mark(rest).filter(|group| digits_at(group) == 3) {
                (whole, rest, self.is_grouped) = (whole + 3, &group[3..], true);
            }
        }
        let mut scale = 0;
        if rest.first() == Some(&style.decimal) {
            scale = digits_at(&rest[1..]);
            (rest, self.has_fraction) = (&rest[1 + scale..], true);
        } else if rest.is_empty() && value.first() == Some(&b'+') {
            return false;
        }
        if !rest.is_empty() || whole + scale == 0 {
            if let Some(magnitude) = style.magnitude_of_negative(value) {
                return self.admit_negative(magnitude, style);
            }
            self.needs_double = true;
            return if whole + scale == 0 {
                is_special(unsigned)
            } else {
                is_exponent(rest) && is_in_range(value, style)
            };
        }
        (self.whole, self.scale) = (self.whole.max(whole), self.scale.max(scale));
        // A double gives back 15 digits. Longer values of a modest size are most likely printed doubles.
        if whole + scale > 15 && (whole > 13 || whole + scale > 17 + leading_zeros(unsigned)) {
            self.admit_long(value, style, whole, scale);
        }
        true
    }

    #[cold]
    fn admit_negative(&mut self, magnitude: &[u8], style: &NumberStyle) -> bool {
        self.has_other_minus = true;
        self.admit(magnitude, style)
    }

    fn admit_long(&mut self, value: &[u8], style: &NumberStyle, whole: usize, scale: usize) {
        let may_exceed_bigint = !self.exceeds_bigint && whole > 18;
        if may_exceed_bigint && !self.is_grouped {
            self.exceeds_bigint = str::from_utf8(value).map_or(true, |value| value.parse::<i64>().is_err());
        } else if may_exceed_bigint {
            self.exceeds_bigint = true;
        }
        if !self.exceeds_double {
            let plain = plain(value, style);
            let plain = plain.trim_start_matches('+');
            let trimmed = if scale > 0 { plain.trim_end_matches('0').trim_end_matches('.') } else { plain };
            let prints_back =
                |double: f64| double.to_string() == trimmed || scale < 400 && format!("{double:.scale$}") == plain;
            self.exceeds_double = !plain.parse().is_ok_and(prints_back);
        }
    }

    pub fn is_plain_integer(&self) -> bool {
        !(self.has_fraction || self.is_grouped || self.has_other_minus || self.needs_double)
    }

    pub fn merge(self, other: Self) -> Self {
        Self {
            whole: self.whole.max(other.whole),
            scale: self.scale.max(other.scale),
            has_fraction: self.has_fraction || other.has_fraction,
            is_grouped: self.is_grouped || other.is_grouped,
            has_other_minus: self.has_other_minus || other.has_other_minus,
            needs_double: self.needs_double || other.needs_double,
            exceeds_double: self.exceeds_double || other.exceeds_double,
            exceeds_bigint: self.exceeds_bigint || other.exceeds_bigint,
        }
    }

    /// `None` if no numeric type holds every value.
    pub fn ty(&self) -> Option<DataType> {
        let is_integer = !self.has_fraction && !self.needs_double;
        let fits_decimal = !self.needs_double && self.whole + self.scale <= MAX_PRECISION.into();
        Some(match () {
            () if is_integer && !self.exceeds_bigint => DataType::BigInt,
            () if is_integer => fits_decimal.then_some(DataType::HugeInt)?,
            () if !self.exceeds_double => DataType::Double,
            () => fits_decimal.then_some(DataType::Decimal { precision: MAX_PRECISION, scale: self.scale as u8 })?,
        })
    }
}

fn plain(value: &[u8], style: &NumberStyle) -> String {
    let mut plain = Vec::new();
    style.write_plain(value, &mut plain);
    String::from_utf8(plain).unwrap_or_default()
}

fn leading_zeros(unsigned: &[u8]) -> usize {
    unsigned.iter().take_while(|byte| !(b'1'..=b'9').contains(byte)).filter(|&&byte| byte == b'0').count()
}

fn is_special(unsigned: &[u8]) -> bool {
    ["inf", "infinity", "nan"].iter().any(|word| unsigned.eq_ignore_ascii_case(word.as_bytes()))
}

fn is_exponent(text: &[u8]) -> bool {
    let ([b'e' | b'E', b'+' | b'-', digits @ ..] | [b'e' | b'E', digits @ ..]) = text else { return false };
    !digits.is_empty() && digits_at(digits) == digits.len()
}

/// Whether a value with an exponent becomes neither infinite nor zero.
fn is_in_range(value: &[u8], style: &NumberStyle) -> bool {
    let is_modest = value.len() < 100 && value.iter().rev().take(3).any(|byte| !byte.is_ascii_digit());
    let is_zero = || value.iter().take_while(|byte| !b"eE".contains(byte)).all(|byte| !(b'1'..=b'9').contains(byte));
    is_modest || plain(value, style).parse().is_ok_and(|double: f64| double.is_finite() && (double != 0.0 || is_zero()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn type_of(values: &[&str]) -> Option<DataType> {
        let mut digits = Digits::default();
        values.iter().all(|value| digits.admit(value.as_bytes(), &NumberStyle::PLAIN)).then(|| digits.ty())?
    }

    #[test]
    fn the_type_holds_every_digit() {
        assert_eq!(type_of(&["0", "-9223372036854775808"]), Some(DataType::BigInt));
        assert_eq!(type_of(&["9223372036854775808"]), Some(DataType::HugeInt));
        assert_eq!(
            type_of(&["1", ".5", "-1e-7", "NaN", "0.00012345678901234567", "1234567890123456.0"]),
            Some(DataType::Double)
        );
        assert_eq!(type_of(&["9007199254740993", "0.25"]), Some(DataType::Decimal { precision: 38, scale: 2 }));
        assert_eq!(type_of(&["0.12345678901234567891"]), Some(DataType::Decimal { precision: 38, scale: 20 }));
        assert_eq!(type_of(&["9007199254740993", "1e3"]), None);
    }

    #[test]
    fn codes_are_not_numbers() {
        for code in ["007", "-01", "+4930123", "12e345", "1e-400", "-", ".", "1.2.3", "1e", "0x1F", "1_000"] {
            assert_eq!(type_of(&[code]), None, "{code}");
        }
    }
}
