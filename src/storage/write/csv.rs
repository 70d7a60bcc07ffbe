//! Rows as CSV. A value is quoted where it would otherwise be read as NULL or as something else than it is.

use std::sync::Arc;

use super::CsvStyle;
use crate::error::Result;
use crate::expr::{Expr, evaluate_all};
use crate::runtime::Context;
use crate::storage::column_as;
use crate::vector::{Batch, DataType, Field};

pub struct CsvEncoder {
    fields: Vec<Field>,
    texts: Vec<Expr>,
    style: CsvStyle,
    needs_quotes: [bool; 256],
}

impl CsvEncoder {
    pub fn new(fields: &[Field], style: CsvStyle, context: &Arc<Context>) -> Result<Self> {
        let texts = fields.iter().enumerate().map(|(at, field)| column_as(at, &field.ty, &DataType::Text, context));
        let mut needs_quotes = [false; 256];
        // With one column, a reader would take any usual delimiter for the real one.
        let usual: &[u8] = if fields.len() == 1 { b",;|\t" } else { b"" };
        for &byte in [style.delimiter, style.quote, b'\n', b'\r'].iter().chain(usual) {
            needs_quotes[usize::from(byte)] = true;
        }
        Ok(Self { fields: fields.to_vec(), texts: texts.collect::<Result<_>>()?, style, needs_quotes })
    }

    pub fn header(&self, out: &mut Vec<u8>) {
        for field in &self.fields {
            self.value(field.name.as_bytes(), true, out);
            out.push(self.style.delimiter);
        }
        end_line(out);
    }

    pub fn rows(&self, batch: &Batch, out: &mut Vec<u8>) -> Result<()> {
        let columns: Vec<_> = evaluate_all(&self.texts, batch)?.iter().map(|column| column.flat()).collect();
        let texts = columns.iter().zip(&self.fields);
        let texts: Vec<_> = texts.map(|(flat, field)| (flat, flat.values.as_texts(), !field.ty.is_numeric())).collect();
        for row in 0..batch.rows() {
            for &(flat, values, is_text) in &texts {
                if flat.is_valid(row) {
                    self.value(values.get(row), is_text, out);
                } else {
                    out.extend_from_slice(self.style.null.as_bytes());
                }
                out.push(self.style.delimiter);
            }
            end_line(out);
        }
        Ok(())
    }

    #[inline]
    fn value(&self, value: &[u8], is_text: bool, out: &mut Vec<u8>) {
        let CsvStyle { quote, ref null, escape_formulas, .. } = self.style;
        let is_formula = escape_formulas && is_text && value.first().is_some_and(|first| b"=+-@\t\r".contains(first));
        let special = value.iter().fold(false, |special, &byte| special | self.needs_quotes[usize::from(byte)]);
        // A space at either end could be taken for padding, and a leading U+FEFF for a byte-order mark.
        let doubtful =
            matches!(value, [] | [b' ', ..] | [.., b' '] | [0xEF, 0xBB, 0xBF, ..]) || value == null.as_bytes();
        if !(special || doubtful || is_formula) {
            return out.extend_from_slice(value);
        }
        out.push(quote);
        out.extend(is_formula.then_some(b'\''));
        for part in value.split_inclusive(|&byte| byte == quote) {
            out.extend_from_slice(part);
            out.extend(part.ends_with(&[quote]).then_some(quote));
        }
        out.push(quote);
    }
}

/// Turns the last delimiter into a line break.
fn end_line(out: &mut Vec<u8>) {
    out.pop();
    out.push(b'\n');
}
