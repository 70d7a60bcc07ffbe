//! `printf` and `format`: text templates whose slots are filled from arguments.

use super::call::Call;
use super::{Entry, entry};
use crate::error::{Result, error};
use crate::expr::Expr;
use crate::expr::cast::format::write_float;
use crate::expr::cast::parse_time::Cursor;
use crate::expr::rows::Row;
use crate::vector::DataType::{self, *};

pub const ENTRIES: &[Entry] = &[
    entry(
        "printf(template text, values any*)",
        "Fills slots as C's printf does. | printf('%s: %05.1f', 'a', 2.55e1) => a: 025.5",
        |c| fill(c, b"%", read_printf_slot),
    ),
    entry(
        "format(template text, values any*)",
        "Fills slots as Python's format does. | format('{1} {0:,}', 1234, 'n') => n 1,234",
        |c| fill(c, b"{}", read_format_slot),
    ),
];

/// How one value is shown.
#[derive(Default)]
struct Slot {
    /// Which value, from 0; by default the next.
    position: Option<usize>,
    fill: Option<u8>,
    /// `<`, `>`, `^`, or `0` for zeros after the sign.
    align: Option<u8>,
    /// What stands before a number that is not negative.
    sign: Option<u8>,
    thousands: Option<u8>,
    width: usize,
    precision: Option<usize>,
    kind: Option<u8>,
}

fn one_of(cursor: &mut Cursor, bytes: &[u8]) -> Option<u8> {
    cursor.take_while(1, |byte| bytes.contains(byte)).first().copied()
}

/// The width, separator and precision. These have so few digits that no slot is large.
fn read_sizes(cursor: &mut Cursor, slot: &mut Slot) {
    slot.width = cursor.number(1, 4).unwrap_or(0) as usize;
    slot.thousands = slot.thousands.or(one_of(cursor, b",_"));
    slot.precision = cursor.eat(b'.').then(|| cursor.number(1, 3).unwrap_or(0) as usize);
}

fn read_printf_slot(cursor: &mut Cursor) -> Option<Slot> {
    let mut slot = Slot { align: Some(b'>'), ..Slot::default() };
    let mut ahead = Cursor(cursor.0);
    if let Some(position) = ahead.number(1, 4).filter(|_| ahead.eat(b'$')) {
        (slot.position, *cursor) = (Some((position as usize).checked_sub(1)?), ahead);
    }
    while let Some(flag) = one_of(cursor, b"-0+ ,_") {
        match flag {
            b'-' => slot.align = Some(b'<'),
            b'0' => slot.align = slot.align.filter(|&align| align == b'<').or(Some(flag)),
            b'+' | b' ' => slot.sign = Some(flag),
            _ => slot.thousands = Some(flag),
        }
    }
    read_sizes(cursor, &mut slot);
    cursor.take_while(2, |byte| b"hl".contains(byte));
    Some(Slot { kind: Some(one_of(cursor, b"sdiuxXobfFeEgG")?), ..slot })
}

fn read_format_slot(cursor: &mut Cursor) -> Option<Slot> {
    let mut slot = Slot { position: cursor.number(1, 4).map(|position| position as usize), ..Slot::default() };
    if cursor.eat(b':') {
        if matches!(cursor.0, [0..0x80, b'<' | b'>' | b'^', ..]) {
            slot.fill = cursor.0.split_off_first().copied();
        }
        slot.align = one_of(cursor, b"<>^");
        slot.sign = one_of(cursor, b"+ ");
        slot.align = one_of(cursor, b"0").or(slot.align);
        read_sizes(cursor, &mut slot);
        slot.kind = one_of(cursor, b"sdxXobfFeEgG");
    }
    cursor.eat(b'}').then_some(slot)
}

/// A slot starts with the first of `marks`, and any of them doubled stands for itself.
fn fill(mut c: Call, marks: &'static [u8], read_slot: fn(&mut Cursor) -> Option<Slot>) -> Result<Expr> {
    for arg in 1..c.args.len() {
        let ty = c.ty(arg);
        c = c.cast_arg(
            arg,
            if ty.is_integer() {
                &ty
            } else if ty.is_numeric() {
                &Double
            } else {
                &Text
            },
        )?;
    }
    let types: Vec<_> = c.args.iter().map(|arg| arg.ty.clone()).collect();
    c.writes(Text, move |row, out| {
        let (mut cursor, mut next) = (Cursor(row.bytes(0)), 0);
        while let Some(&byte) = cursor.0.split_off_first() {
            if !marks.contains(&byte) || cursor.eat(byte) {
                out.push(byte);
                continue;
            }
            let slot = read_slot(&mut cursor).filter(|_| byte == marks[0]);
            let slot = slot.ok_or_else(|| error!(Value, "cannot read a slot of the template '{}'", row.text(0)))?;
            next = slot.position.unwrap_or(next) + 1;
            let ty = types.get(next).ok_or_else(|| error!(Value, "'{}' has more slots than values", row.text(0)))?;
            let text = slot
                .show(row, next, ty)
                .ok_or_else(|| error!(Value, "value {next}, a {ty}, does not suit its slot"))?;
            row.allow(1, text.len() + slot.width)?;
            slot.pad(&text, *ty != Text, out);
        }
        Ok(())
    })
}

impl Slot {
    fn show(&self, row: Row, arg: usize, ty: &DataType) -> Option<String> {
        let kind = self.kind.map(|kind| kind.to_ascii_lowercase());
        let (negative, digits) = match (ty, kind) {
            (Text, None | Some(b's')) => {
                return Some(row.text(arg).chars().take(self.precision.unwrap_or(usize::MAX)).collect());
            }
            (Text, _) => return None,
            (Double, _) => (
                row.float(arg).is_sign_negative() && !row.float(arg).is_nan(),
                self.float_digits(row.float(arg).abs(), kind)?,
            ),
            (_, Some(b'x')) => (row.wide(arg) < 0, format!("{:x}", row.wide(arg).unsigned_abs())),
            (_, Some(b'o')) => (row.wide(arg) < 0, format!("{:o}", row.wide(arg).unsigned_abs())),
            (_, Some(b'b')) => (row.wide(arg) < 0, format!("{:b}", row.wide(arg).unsigned_abs())),
            (_, Some(b'f' | b'e' | b'g')) => {
                (row.wide(arg) < 0, self.float_digits(row.wide(arg).unsigned_abs() as f64, kind)?)
            }
            _ => (row.wide(arg) < 0, format!("{:01$}", row.wide(arg).unsigned_abs(), self.precision.unwrap_or(0))),
        };
        let mut text = if kind == self.kind { digits } else { digits.to_uppercase() };
        if let Some(separator) = self.thousands {
            let whole = text.bytes().take_while(u8::is_ascii_digit).count();
            (1..whole).rev().filter(|at| (whole - at) % 3 == 0).for_each(|at| text.insert(at, separator.into()));
        }
        if let Some(sign) = if negative { Some(b'-') } else { self.sign } {
            text.insert(0, sign.into());
        }
        Some(text)
    }

    fn float_digits(&self, size: f64, kind: Option<u8>) -> Option<String> {
        let precision = self.precision.unwrap_or(6);
        let scientific = |precision: usize| {
            let text = format!("{size:.precision$e}");
            text.split_once('e').and_then(|(digits, power)| Some((digits.to_string(), power.parse::<i32>().ok()?)))
        };
        let trimmed = |text: String| {
            if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
        };
        match kind {
            _ if !size.is_finite() || (matches!(kind, None | Some(b's')) && self.precision.is_none()) => {
                let mut text = Vec::new();
                write_float(&mut text, size, false);
                String::from_utf8(text).ok()
            }
            Some(b'f') => Some(format!("{size:.precision$}")),
            Some(b'e') => scientific(precision).map(|(digits, power)| format!("{digits}e{power:+03}")),
            None | Some(b'g') => Some(match scientific(precision.max(1) - 1)? {
                (digits, power) if power < -4 || power >= precision.max(1) as i32 => {
                    format!("{}e{power:+03}", trimmed(digits))
                }
                (_, power) => trimmed(format!("{size:.*}", (precision.max(1) as i32 - 1 - power) as usize)),
            }),
            _ => None,
        }
    }

    fn pad(&self, text: &str, is_number: bool, out: &mut Vec<u8>) {
        let missing = self.width.saturating_sub(text.chars().count());
        let (sign, fill, before) = match self.align.unwrap_or(if is_number { b'>' } else { b'<' }) {
            b'0' => (usize::from(is_number && text.starts_with(['-', '+', ' '])), Some(b'0'), missing),
            b'<' => (0, self.fill, 0),
            b'^' => (0, self.fill, missing / 2),
            _ => (0, self.fill, missing),
        };
        for (part, fills) in [(&text[..sign], before), (&text[sign..], missing - before)] {
            out.extend_from_slice(part.as_bytes());
            out.resize(out.len() + fills, fill.unwrap_or(b' '));
        }
    }
}
