//! Rows as a table in GitHub's Markdown. Whatever could be taken for markup is escaped, so a value stays text.

use std::io::Write;
use std::sync::Arc;

use crate::error::Result;
use crate::expr::{Expr, evaluate_all};
use crate::runtime::Context;
use crate::storage::column_as;
use crate::vector::{Batch, DataType, Field};

/// The bytes that may need an escape.
const SPECIAL: [bool; 256] = {
    let mut special = [false; 256];
    let mut byte = 0;
    while byte < 128 {
        special[byte as usize] = matches!(
            byte,
            0..32 | 127 | b'\\' | b'`' | b'*' | b'_' | b'[' | b']' | b'<' | b'>' | b'|' | b'&' | b'~' | b'$'
        );
        byte += 1u8;
    }
    special
};

pub struct MarkdownEncoder {
    fields: Vec<Field>,
    texts: Vec<Expr>,
}

impl MarkdownEncoder {
    pub fn new(fields: &[Field], context: &Arc<Context>) -> Result<Self> {
        let texts = fields.iter().enumerate().map(|(at, field)| column_as(at, &field.ty, &DataType::Text, context));
        Ok(Self { fields: fields.to_vec(), texts: texts.collect::<Result<_>>()? })
    }

    pub fn header(&self, out: &mut Vec<u8>) {
        self.fields.iter().for_each(|field| cell(field.name.as_bytes(), out));
        out.extend_from_slice(b"|\n");
        for field in &self.fields {
            out.extend_from_slice(if field.ty.is_numeric() { b"|--:" } else { b"|---" });
        }
        out.extend_from_slice(b"|\n");
    }

    pub fn rows(&self, batch: &Batch, out: &mut Vec<u8>) -> Result<()> {
        let columns: Vec<_> = evaluate_all(&self.texts, batch)?.iter().map(|column| column.flat()).collect();
        let texts: Vec<_> = columns.iter().map(|flat| (flat, flat.values.as_texts())).collect();
        for row in 0..batch.rows() {
            for &(flat, values) in &texts {
                cell(if flat.is_valid(row) { values.get(row) } else { b"NULL" }, out);
            }
            out.extend_from_slice(b"|\n");
        }
        Ok(())
    }
}

#[inline]
fn cell(value: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(b"| ");
    let special = value.iter().fold(false, |special, &byte| special | SPECIAL[usize::from(byte)]);
    if special || matches!(value, [b' ', ..] | [.., b' ']) {
        escape(value, out);
    } else {
        out.extend_from_slice(value);
    }
    out.push(b' ');
}

fn escape(value: &[u8], out: &mut Vec<u8>) {
    let is_letter = |at: usize| value.get(at).is_some_and(u8::is_ascii_alphanumeric);
    for (at, &byte) in value.iter().enumerate() {
        match byte {
            b'\n' => out.extend_from_slice(b"<br>"),
            // An underscore inside a word emphasises nothing.
            b'_' if is_letter(at.wrapping_sub(1)) && is_letter(at + 1) => out.push(byte),
            // A cell loses the spaces at its ends.
            b' ' if at == 0 || at + 1 == value.len() => out.extend_from_slice(b"&#32;"),
            _ if byte.is_ascii_control() => write!(out, "&#{byte};").expect("memory can be written"),
            _ if SPECIAL[usize::from(byte)] => out.extend_from_slice(&[b'\\', byte]),
            _ => out.push(byte),
        }
    }
}
