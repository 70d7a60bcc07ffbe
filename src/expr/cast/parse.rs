//! Reads numbers, booleans, binary values and UUIDs from text. Blanks around a number or a boolean are ignored.

fn signed(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

/// A sign and decimal digits, and nothing that would need rounding.
#[inline]
pub fn parse_integer(text: &[u8]) -> Option<i128> {
    let text = text.trim_ascii();
    let (negative, digits) = signed(text);
    if !(1..=18).contains(&digits.len()) {
        return std::str::from_utf8(text).ok()?.parse().ok();
    }
    let value = digits.iter().try_fold(0i64, |value, byte| {
        let digit = byte.wrapping_sub(b'0');
        (digit < 10).then(|| value * 10 + i64::from(digit))
    })?;
    Some(if negative { -value } else { value }.into())
}

/// Anything that casts to an integer: also `0x1F`, `0b101`, and a decimal, which is rounded.
pub(super) fn parse_rounded_integer(text: &[u8]) -> Option<i128> {
    let in_radix = |digits: &[u8], radix| {
        digits.first().filter(|first| first.is_ascii_hexdigit())?;
        i128::from_str_radix(std::str::from_utf8(digits).ok()?, radix).ok()
    };
    parse_integer(text).or_else(|| match text.trim_ascii() {
        [b'0', b'x' | b'X', digits @ ..] => in_radix(digits, 16),
        [b'0', b'b' | b'B', digits @ ..] => in_radix(digits, 2),
        _ => parse_decimal(text, 0),
    })
}

/// Whether `text` is digits, with perhaps single underscores between them.
fn is_digits(text: &[u8]) -> bool {
    let is_digit = |at: usize| text.get(at).is_some_and(u8::is_ascii_digit);
    (0..text.len()).all(|at| is_digit(at) || (text[at] == b'_' && at > 0 && is_digit(at + 1)))
}

/// A number, perhaps with an exponent, in units of `10^-scale`. Halves round away from zero.
pub fn parse_decimal(text: &[u8], scale: u8) -> Option<i128> {
    let (negative, text) = signed(text.trim_ascii());
    let (mantissa, exponent) = match text.iter().position(|byte| byte | 0x20 == b'e') {
        Some(at) => (&text[..at], std::str::from_utf8(&text[at + 1..]).ok()?.parse::<i32>().ok()?),
        None => (text, 0),
    };
    let point = mantissa.iter().position(|&byte| byte == b'.').unwrap_or(mantissa.len());
    let (whole, fraction) = (&mantissa[..point], mantissa.get(point + 1..).unwrap_or_default());
    if whole.len() + fraction.len() == 0 || !is_digits(whole) || !is_digits(fraction) {
        return None;
    }
    let mut wanted = whole.iter().filter(|&&byte| byte != b'_').count() as i64 + i64::from(exponent) + i64::from(scale);
    let mut value = 0i128;
    for digit in whole.iter().chain(fraction).filter(|&&byte| byte != b'_').map(|byte| byte - b'0') {
        if wanted <= 0 {
            value = value.checked_add((wanted == 0 && digit >= 5).into())?;
            break;
        }
        value = value.checked_mul(10)?.checked_add(digit.into())?;
        wanted -= 1;
    }
    if value != 0 && wanted > 0 {
        value = value.checked_mul(10i128.checked_pow(wanted.try_into().ok()?)?)?;
    }
    Some(if negative { -value } else { value })
}

/// Also reads `inf`, `infinity` and `nan`. `F` is `f32` or `f64`.
#[inline]
pub fn parse_float<F: std::str::FromStr>(text: &[u8]) -> Option<F> {
    let text = std::str::from_utf8(text.trim_ascii()).ok()?;
    let is_grouped = || text.contains('_') && text.as_bytes().split(|byte| b"+-.eE".contains(byte)).all(is_digits);
    text.parse().ok().or_else(|| is_grouped().then(|| text.replace('_', "").parse().ok())?)
}

pub fn parse_boolean(text: &[u8]) -> Option<bool> {
    let among = |words: [&str; 5]| words.iter().any(|word| text.trim_ascii().eq_ignore_ascii_case(word.as_bytes()));
    let yes = among(["true", "t", "yes", "y", "1"]);
    (yes || among(["false", "f", "no", "n", "0"])).then_some(yes)
}

pub fn parse_hex_pair(high: u8, low: u8) -> Option<u8> {
    Some((char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?) as u8)
}

/// ASCII, with other bytes spelled `\xAB`.
pub fn parse_binary(mut text: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(text.len());
    loop {
        let (byte, rest) = match text {
            [] => return Some(bytes),
            [b'\\', b'x', high, low, rest @ ..] => (parse_hex_pair(*high, *low)?, rest),
            [b'\\' | 0x80.., ..] => return None,
            [byte, rest @ ..] => (*byte, rest),
        };
        bytes.push(byte);
        text = rest;
    }
}

/// 32 hexadecimal digits, with or without hyphens and braces.
pub fn parse_uuid(text: &[u8]) -> Option<[u8; 16]> {
    let bare = text.strip_prefix(b"{").and_then(|text| text.strip_suffix(b"}")).unwrap_or(text);
    let mut digits = bare.iter().copied().filter(|&byte| byte != b'-');
    let mut id = [0; 16];
    for byte in &mut id {
        *byte = parse_hex_pair(digits.next()?, digits.next()?)?;
    }
    digits.next().is_none().then_some(id)
}
