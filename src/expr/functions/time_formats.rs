//! `strftime` and `strptime`, and the names of days and months.

use std::borrow::Cow;

use super::call::{Call, text_literal};
use super::date_parts::{day_of_year, iso_week};
use super::dates::{SAFE, all_below, whole_units};
use super::{Entry, entry};
use crate::error::{Result, error};
use crate::expr::Expr;
use crate::expr::calendar::*;
use crate::expr::cast::format::{write_offset, write_padded};
use crate::expr::cast::parse_time::Cursor;
use crate::expr::cast::{is_nanos, is_zoned};
use crate::expr::rows::{Output, Row, Rows};
use crate::vector::DataType::*;
use crate::vector::{Flat, Lists, Physical, Vector};

pub const ENTRIES: &[Entry] = &[
    entry(
        "strftime(t timestamp, format text)",
        "Writes by a format of `%Y %y %m %b %B %d %a %A %j %H %I %p %M %S %f %g %n %z %Z %G %V %u %w %U %W %c %x %X`; `%-d` drops zeros. | strftime(DATE '2024-03-05', '%-d %b %Y') => 5 Mar 2024",
        strftime,
    ),
    entry(
        "strftime(t timestamp_ns, format text)",
        "The same. | strftime(make_timestamp_ns(1), '%n') => 000000001",
        strftime,
    ),
    entry(
        "strftime(format text, t timestamp)",
        "The same. | strftime('%H:%M', TIMESTAMP '2024-03-05 08:30') => 08:30",
        |c| c.bind(c.name, [c.arg(1), c.arg(0)]),
    ),
    entry(
        "strptime(s text, format any)",
        "Reads by such a format, or the first that fits of a list of them. | strptime('05/03/2024', '%d/%m/%Y') => 2024-03-05 00:00:00",
        |c| strptime(c, false),
    ),
    entry("try_strptime(s text, format any)", "The same, or NULL. | try_strptime('soon', '%Y') => NULL", |c| {
        strptime(c, true)
    }),
    entry("dayname(t timestamp)", "The day of the week. | dayname(DATE '2024-03-05') => Tuesday", |c| name_of(c, "%A")),
    entry("monthname(t timestamp)", "The month. | monthname(DATE '2024-03-05') => March", |c| name_of(c, "%B")),
];

const DAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

#[derive(Clone, Copy)]
enum Piece {
    Plain(u8),
    Field { letter: u8, padded: bool },
}

impl Piece {
    /// In microseconds, and at most a day.
    fn finest_unit(self) -> i64 {
        match self {
            Self::Field { letter: b'H' | b'I' | b'p', .. } => HOUR,
            Self::Field { letter: b'M', .. } => MINUTE,
            Self::Field { letter: b'S', .. } => SECOND,
            Self::Field { letter: b'f' | b'g' | b'n', .. } => 1,
            _ => DAY,
        }
    }
}

fn pieces(format: &str) -> Result<Vec<Piece>> {
    let (mut all, mut cursor) = (Vec::new(), Cursor(format.as_bytes()));
    while let Some(&byte) = cursor.0.split_off_first() {
        if byte != b'%' || cursor.eat(b'%') {
            all.push(Piece::Plain(byte));
            continue;
        }
        let padded = !cursor.eat(b'-');
        match cursor.0.split_off_first().copied() {
            Some(b'c') => all.extend(pieces("%x %X")?),
            Some(b'x' | b'F') => all.extend(pieces("%Y-%m-%d")?),
            Some(b'X' | b'T') => all.extend(pieces("%H:%M:%S")?),
            Some(letter) if b"YymbhBdaAjHIpMSfgnzZGVuwUW".contains(&letter) => {
                all.push(Piece::Field { letter, padded })
            }
            _ => {
                return Err(error!(
                    Value,
                    "the format '{format}' has an unknown field; %Y-%m-%d %H:%M:%S is an example"
                ));
            }
        }
    }
    Ok(all)
}

/// How many digits a numeric field has.
fn width(letter: u8) -> usize {
    match letter {
        b'u' | b'w' => 1,
        b'j' | b'g' => 3,
        b'Y' | b'G' => 4,
        b'f' => 6,
        b'n' => 9,
        _ => 2,
    }
}

fn name_of(c: Call, format: &str) -> Result<Expr> {
    c.copying(|c| {
        let name = c.bind("strftime", [c.arg(0), text_literal(format)])?;
        c.bind("if", [c.bind("isfinite", [c.arg(0)])?, name, Expr::null(Text)])
    })
}

fn strftime(mut c: Call) -> Result<Expr> {
    let zone = c.zone_of(0)?;
    let zone_name = if is_zoned(&c.ty(0)) { c.settings.time_zone.clone() } else { String::new() };
    let ticks = if is_nanos(&c.ty(0)) { 1000 } else { 1 };
    let (constant, is_utc) = (c.constant_text(1).map(pieces).transpose()?, zone.is_utc());
    let write = move |at: i64, pieces: &[Piece], out: &mut Vec<u8>| match at {
        at if is_infinite(at) => out.extend_from_slice(&b"-infinity"[usize::from(at > 0)..]),
        at => {
            let (micros, nanos) = (at.div_euclid(ticks), at.rem_euclid(ticks));
            write(pieces, (zone.to_local(micros), nanos), zone.offset(micros), &zone_name, out)
        }
    };
    let Some(constant) = constant else {
        return c.writes(Text, move |row, out| pieces(row.text(1)).map(|pieces| write(row.int(0), &pieces, out)));
    };
    let unit = constant.iter().map(|piece| piece.finest_unit()).min().filter(|_| is_utc && ticks == 1).unwrap_or(1);
    c.kernel(Text, move |rows| {
        // Few of the units that the format shows are usually among a batch's timestamps.
        let unit = if all_below(rows, 0, SAFE) { unit } else { 1 };
        let units = [Flat::new(whole_units(rows, 0, unit), rows.nulls.clone()).into()];
        Rows::new(&units, rows.len, true).build_by_value(Physical::Bytes, &|row, out| {
            write(row.int(0) * unit, &constant, &mut out.draft);
            ().push_to(out)
        })
    })
}

fn write(pieces: &[Piece], (local, nanos): (i64, i64), offset: i64, zone_name: &str, out: &mut Vec<u8>) {
    let (days, time) = split(local);
    let date = Civil::of(days);
    for &piece in pieces {
        let (letter, padded) = match piece {
            Piece::Field { letter, padded } => (letter, padded),
            Piece::Plain(byte) => {
                out.push(byte);
                continue;
            }
        };
        match letter {
            b'a' => out.extend(DAYS[weekday(days) as usize][..3].bytes()),
            b'A' => out.extend(DAYS[weekday(days) as usize].bytes()),
            b'b' | b'h' => out.extend(MONTHS[date.month as usize - 1][..3].bytes()),
            b'B' => out.extend(MONTHS[date.month as usize - 1].bytes()),
            b'p' => out.extend(if time < 12 * HOUR { b"AM" } else { b"PM" }),
            b'z' => write_offset(out, offset),
            b'Z' => out.extend(zone_name.bytes()),
            _ => {
                let number = number(letter, date, days, time) + if letter == b'n' { nanos } else { 0 };
                out.extend((number < 0).then_some(b'-'));
                write_padded(out, number.unsigned_abs(), if padded && number >= 0 { width(letter) } else { 1 });
            }
        }
    }
}

fn number(letter: u8, date: Civil, days: i32, time: i64) -> i64 {
    match letter {
        b'Y' => date.year.into(),
        b'y' => (date.year.abs() % 100).into(),
        b'm' => date.month.into(),
        b'd' => date.day.into(),
        b'j' => day_of_year(days).into(),
        b'G' => iso_week(days).0.into(),
        b'V' => iso_week(days).1.into(),
        b'u' => (weekday(days) + 1).into(),
        b'w' => ((weekday(days) + 1) % 7).into(),
        b'U' => ((day_of_year(days) + 6 - (weekday(days) + 1) % 7) / 7).into(),
        b'W' => ((day_of_year(days) + 6 - weekday(days)) / 7).into(),
        b'H' => time / HOUR,
        b'I' => (time / HOUR + 11) % 12 + 1,
        b'M' => time % HOUR / MINUTE,
        b'S' => time % MINUTE / SECOND,
        b'g' => time % SECOND / 1000,
        b'f' => time % SECOND,
        _ => time % SECOND * 1000,
    }
}

fn strptime(c: Call, lenient: bool) -> Result<Expr> {
    let formats: Vec<String> = match (c.ty(1), c.constant(1).filter(|formats| !formats.is_null())) {
        (Text | Null, _) => c.constant_text(1).map(String::from).into_iter().collect(),
        (ty, Some(formats)) if ty == List(Text.into()) => {
            let formats = Lists::open(Vector::constant(formats, ty.physical(), 1).entries(), &ty)?.items;
            (0..formats.len()).filter_map(|at| formats.scalar(at).as_str().map(String::from)).collect()
        }
        _ => return Err(error!(Sql, "{} takes a format or a constant list of formats", c.name)),
    };
    let varies = c.constant(1).is_none();
    let constant = formats.iter().map(|format| pieces(format)).collect::<Result<Vec<_>>>()?;
    let has = |letters: &[u8]| {
        constant.iter().flatten().any(|piece| matches!(piece, Piece::Field { letter, .. } if letters.contains(letter)))
    };
    let ty = match (has(b"zZ"), has(b"n")) {
        (false, false) => Timestamp,
        (true, false) => TimestampTz,
        (false, true) => TimestampNs,
        (true, true) => TimestampTzNs,
    };
    let tick = if has(b"n") { 1 } else { 1000 };
    let read = move |row: Row| {
        let formats = if varies { Cow::Owned(vec![pieces(row.text(1)).ok()?]) } else { Cow::Borrowed(&constant) };
        match formats.iter().find_map(|format| read(format, row.bytes(0))) {
            Some(nanos) => finite_timestamp(nanos.div_euclid(tick)),
            None => named_moment(row.bytes(0).trim_ascii()),
        }
    };
    if lenient {
        return c.each(ty, read);
    }
    c.each(ty, move |row| {
        let format = || if varies { row.text(1).to_string() } else { formats.join("' or '") };
        read(row).ok_or_else(|| error!(Value, "'{}' does not fit the format '{}'", row.text(0), format()))
    })
}

/// These fit any format, since that is how `strftime` writes an infinity.
fn named_moment(text: &[u8]) -> Option<i64> {
    let named = [("infinity", INFINITE_TIMESTAMP), ("-infinity", -INFINITE_TIMESTAMP), ("epoch", 0)];
    named.into_iter().find(|(name, _)| text.eq_ignore_ascii_case(name.as_bytes())).map(|(_, moment)| moment)
}

/// The fields that were read, by their letters. Names count as the numeric fields that mean the same.
struct Fields([Option<i64>; 128]);

impl Fields {
    fn get(&self, letter: u8) -> Option<i64> {
        self.0[usize::from(letter)]
    }

    fn date(&self) -> Option<i64> {
        let short_year = self.get(b'y').map(|year| year + if year < 69 { 2000 } else { 1900 });
        let year = self.get(b'G').or(self.get(b'Y')).or(short_year).unwrap_or(1900);
        let new_year = Civil::checked(year, 1, 1)?;
        let in_year = |days: i64| Some(days).filter(|&days| i64::from(Civil::of(days as i32).year) == year);
        let weekday_read = self.get(b'u').map(|day| day - 1).or(self.get(b'w').map(|day| (day + 6) % 7));
        let monday_before = |days: i32| i64::from(days - weekday(days));
        match [b'd', b'j', b'V', b'W', b'U'].map(|letter| self.get(letter)) {
            [None, Some(day), ..] => in_year(i64::from(new_year) + day - 1),
            [None, _, Some(week @ 1..=53), ..] => {
                Some(monday_before(new_year + 3) + 7 * (week - 1) + weekday_read.unwrap_or(0))
            }
            [None, _, _, Some(week @ ..=53), _] => {
                Some(monday_before(new_year - 1) + 7 * week + weekday_read.unwrap_or(0))
            }
            [None, .., Some(week @ ..=53)] => {
                Some(monday_before(new_year) - 1 + 7 * week + weekday_read.map_or(0, |day| (day + 1) % 7))
            }
            [day @ Some(_), ..] | [day, _, None, None, None] => {
                Civil::checked(year, self.get(b'm').unwrap_or(1), day.unwrap_or(1)).map(i64::from)
            }
            _ => None,
        }
    }

    fn time(&self) -> Option<i64> {
        let hour = match (self.get(b'I').or(self.get(b'H')).unwrap_or(0), self.get(b'p')) {
            (hour @ ..=12, Some(half)) => hour % 12 + 12 * half,
            (hour @ ..=23, None) => hour,
            _ => return None,
        };
        let (minute, second) = (self.get(b'M').unwrap_or(0), self.get(b'S').unwrap_or(0));
        (minute < 60 && second < 60).then_some(hour * HOUR + minute * MINUTE + second * SECOND)
    }
}

/// Nanoseconds since 1970; in UTC if the text names an offset or a zone.
fn read(pieces: &[Piece], text: &[u8]) -> Option<i128> {
    let (mut cursor, mut fields, mut zone) = (Cursor(text.trim_ascii()), Fields([None; 128]), Zone::UTC);
    for &piece in pieces {
        let letter = match piece {
            Piece::Field { letter, .. } => letter,
            Piece::Plain(byte) => {
                if byte.is_ascii_whitespace() {
                    cursor.skip_blanks()
                } else {
                    cursor.eat(byte).then_some(())?
                }
                continue;
            }
        };
        let mut name = |names: &[&str], short: bool| {
            names.iter().position(|name| cursor.eat_word(if short { &name[..3] } else { name })).map(|at| at as i64)
        };
        let (letter, value) = match letter {
            b'a' | b'A' => (b'u', name(&DAYS, letter == b'a')? + 1),
            b'b' | b'h' | b'B' => (b'm', name(&MONTHS, letter != b'B')? + 1),
            b'p' => (letter, name(&["AM", "PM"], false)?),
            b'f' | b'g' | b'n' => {
                let digits = cursor.take_while(width(letter), u8::is_ascii_digit);
                (b'n', Cursor(digits).fraction().filter(|_| !digits.is_empty())?)
            }
            b'z' => (letter, cursor.offset()?),
            b'Z' => {
                zone =
                    Zone::named(std::str::from_utf8(cursor.take_while(usize::MAX, u8::is_ascii_graphic)).ok()?).ok()?;
                continue;
            }
            _ => (letter, cursor.number(1, width(letter))?),
        };
        fields.0[usize::from(letter)] = Some(value);
    }
    let local = join(fields.date()?, fields.time()?).filter(|_| cursor.0.is_empty())?;
    let utc = fields.get(b'z').map_or_else(|| zone.to_utc(local), |offset| local - offset);
    Some(i128::from(utc) * 1000 + i128::from(fields.get(b'n').unwrap_or(0)))
}
