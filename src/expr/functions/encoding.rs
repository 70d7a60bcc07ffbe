//! Hashes, identifiers, and the spellings of bytes and numbers as text.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::call::Call;
use super::{Entry, entry};
use crate::error::{Result, error};
use crate::expr::cast::format::{LOWER_HEX, UPPER_HEX, write_hex};
use crate::expr::cast::parse::parse_hex_pair;
use crate::expr::rows::Row;
use crate::expr::{Expr, grouping_key};
use crate::vector::DataType::*;
use crate::vector::hash::hash_values;

pub const ENTRIES: &[Entry] = &[
    entry(
        "hash(first any, others any*)",
        "A 64-bit hash, never NULL. Its values differ from DuckDB's, and may change between versions. | hash(1) = hash(1::BIGINT) => true",
        |c| {
            let keys = c.args.iter().cloned().map(grouping_key).collect();
            c.with_args(keys).seeing_nulls().kernel(UBigInt, |rows| {
                rows.result(hash_values(rows.args, rows.len).into_iter().map(i128::from).collect::<Vec<_>>())
            })
        },
    ),
    entry("md5(s bytes)", "The MD5 digest. | md5('a') => 0cc175b9c0f1b6a831c399e269772661", digest::<Md5>),
    entry("sha1(s bytes)", "The SHA-1 digest. | left(sha1('a'), 16) => 86f7e437faa5a7fc", digest::<Sha1>),
    entry("sha256(s bytes)", "The SHA-256 digest. | left(sha256('a'), 16) => ca978112ca1bbdca", digest::<Sha256>),
    entry("uuid gen_random_uuid uuidv4()", "A random UUID; not for secrets. | length(uuid()::VARCHAR) => 36", |c| {
        // The standard library's hash keys hold 128 bits from the operating system.
        c.volatile().each(Uuid, |_| {
            let halves = [(); 2].map(|()| std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ()));
            let mut id: [u8; 16] = bytemuck::cast(halves);
            (id[6], id[8]) = (id[6] & 0x0F | 0x40, id[8] & 0x3F | 0x80);
            id
        })
    }),
    entry("encode(s text)", "The UTF-8 bytes. | encode('é') => \\xC3\\xA9", |c| {
        c.kernel(Binary, |rows| Ok(rows.args[0].clone()))
    }),
    entry("decode(b blob)", "The text that these UTF-8 bytes spell. | decode('\\xC3\\xA9'::BLOB) => é", |c| {
        c.each(Text, |row| utf8(row.bytes(0).to_vec()))
    }),
    entry("hex to_hex(s bytes)", "In hexadecimal. | hex('a') => 61", |c| {
        c.writes(Text, |row, out| write_hex(out, row.bytes(0), UPPER_HEX))
    }),
    entry("hex to_hex(x integer)", "In hexadecimal. | hex(255) => FF", |c| in_radix(c, |bits| format!("{bits:X}"))),
    entry("bin to_binary(x integer)", "In binary. | bin(5) => 101", |c| in_radix(c, |bits| format!("{bits:b}"))),
    entry(
        "to_base(x integer, radix integer, length integer?)",
        "In a base from 2 to 36. | to_base(35, 36, 2) => 0Z",
        |c| c.each(Text, to_base),
    ),
    entry("unhex from_hex(s text)", "The bytes that hexadecimal digits spell. | unhex('61') => a", |c| {
        c.each(Binary, |row| {
            let pairs = row.bytes(0).rchunks(2).rev().map(|pair| match pair {
                [high, low] => parse_hex_pair(*high, *low),
                _ => parse_hex_pair(b'0', pair[0]),
            });
            pairs.collect::<Option<Vec<u8>>>().ok_or_else(|| error!(Value, "'{}' is not hexadecimal", row.text(0)))
        })
    }),
    entry("base64 to_base64(b bytes)", "In Base64. | base64('a'::BLOB) => YQ==", |c| {
        c.each(Text, |row| BASE64_STANDARD.encode(row.bytes(0)))
    }),
    entry("from_base64(s text)", "The bytes that Base64 spells. | from_base64('YQ==') => a", |c| {
        c.each(Binary, |row| BASE64_STANDARD.decode(row.bytes(0)).map_err(|cause| error!(Value, "{cause}")))
    }),
    entry("url_encode(s text)", "With percent escapes. | url_encode('a b') => a%20b", |c| {
        c.writes(Text, |row, out| {
            for &byte in row.bytes(0) {
                if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) {
                    out.push(byte);
                } else {
                    out.push(b'%');
                    write_hex(out, &[byte], UPPER_HEX);
                }
            }
        })
    }),
    entry("url_decode(s text)", "With percent escapes read. | url_decode('a%20b') => a b", |c| {
        c.each(Text, |row| {
            let mut parts = row.bytes(0).split(|&byte| byte == b'%');
            let mut bytes = parts.next().unwrap_or_default().to_vec();
            for part in parts {
                let escaped = part.first_chunk().and_then(|&[high, low]| parse_hex_pair(high, low));
                bytes.push(escaped.unwrap_or(b'%'));
                bytes.extend_from_slice(&part[if escaped.is_some() { 2 } else { 0 }..]);
            }
            utf8(bytes)
        })
    }),
];

fn digest<D: Digest>(c: Call) -> Result<Expr> {
    c.writes(Text, |row, out| write_hex(out, &D::digest(row.bytes(0)), LOWER_HEX))
}

fn utf8(bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes).map_err(|_| error!(Value, "the bytes are not valid UTF-8"))
}

/// A negative number is shown in two's complement.
fn in_radix(c: Call, show: fn(u128) -> String) -> Result<Expr> {
    let bits = if c.ty(0) == HugeInt { u128::MAX } else { u64::MAX.into() };
    c.each(Text, move |row| show(row.wide(0) as u128 & bits))
}

fn to_base(row: Row) -> Result<Vec<u8>> {
    let (mut rest, radix, length) = (row.wide(0), row.wide(1), if row.has(2) { row.int(2) } else { 0 });
    if rest < 0 || !(2..=36).contains(&radix) || !(0..=64).contains(&length) {
        return Err(error!(Value, "the number must not be negative, the base must be 2 to 36, and the length 0 to 64"));
    }
    let mut digits = Vec::new();
    while rest > 0 || digits.len() < length.max(1) as usize {
        digits.push(b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[(rest % radix) as usize]);
        rest /= radix;
    }
    digits.reverse();
    Ok(digits)
}
