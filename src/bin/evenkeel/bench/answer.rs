//! A digest of a query's rows, by which runs are compared in bounded memory.
//! Invariant: it does not depend on the order of the rows, nor on the last digits of floats.

use evenkeel::arrow::datatypes::SchemaRef;
use evenkeel::{ResultKind, Rows, TextBatch};
use md5::{Digest as _, Md5};
use serde::{Deserialize, Serialize};

/// Batches are held until the clock has stopped, unless they have more bytes of cells than about this.
const HELD_BYTES: usize = 32 << 20;
/// What a cell takes besides its text.
const CELL_BYTES: usize = 16;
/// Sums of floats depend on the order of their terms, and so on which worker got which rows.
const DOUBLE_TOLERANCE: f64 = 1e-9;
const FLOAT_TOLERANCE: f64 = 1e-5;

#[derive(Default)]
pub struct Answer {
    held: Vec<(SchemaRef, TextBatch)>,
    held_bytes: usize,
    digest: Digest,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Digest {
    pub rows: u64,
    /// The sum of a hash of each row's cells, finite floats aside.
    exact: u64,
    /// For each column up to the last one of floats, its weighted sum and the error allowed in that.
    floats: Vec<(f64, f64)>,
}

impl Answer {
    pub fn read(&mut self, rows: &mut Rows) -> evenkeel::Result<()> {
        while let Some(text) = rows.next_text()? {
            // The text of an EXPLAIN holds times.
            if rows.kind() == ResultKind::Query {
                self.push(rows.schema(), text);
            }
        }
        Ok(())
    }

    fn push(&mut self, schema: SchemaRef, text: TextBatch) {
        // The first row stands for all, as reading every cell would add to the query's time.
        let first = text.rows().take(1).flatten().map(|cell| CELL_BYTES + cell.map_or(0, str::len));
        self.held_bytes += first.sum::<usize>() * text.rows().len();
        self.held.push((schema, text));
        if self.held_bytes > HELD_BYTES {
            self.absorb();
        }
    }

    /// All the rows of a small answer.
    pub fn held_rows(&self) -> Vec<Vec<String>> {
        let rows = self.held.iter().flat_map(|(_, text)| text.rows());
        rows.map(|row| row.map(|cell| cell.unwrap_or("NULL").to_owned()).collect()).collect()
    }

    pub fn finish(mut self) -> Digest {
        self.absorb();
        self.digest
    }

    fn absorb(&mut self) {
        use evenkeel::arrow::datatypes::DataType::{Float32, Float64};
        for (schema, text) in self.held.drain(..) {
            let tolerances = schema.fields().iter().map(|field| match field.data_type() {
                Float64 => Some(DOUBLE_TOLERANCE),
                Float32 => Some(FLOAT_TOLERANCE),
                _ => None,
            });
            let tolerances: Vec<_> = tolerances.collect();
            text.rows().for_each(|row| self.digest.add(row, &tolerances));
        }
        self.held_bytes = 0;
    }
}

impl Digest {
    fn add<'a>(&mut self, row: impl Iterator<Item = Option<&'a str>>, tolerances: &[Option<f64>]) {
        let (mut hasher, mut floats) = (Md5::new(), Vec::new());
        for (column, (cell, tolerance)) in row.zip(tolerances).enumerate() {
            // A cube root keeps the sums finite, and large values from hiding small ones.
            let float = tolerance.and_then(|tolerance| Some((cell?.parse::<f64>().ok()?.cbrt(), tolerance)));
            match (float.filter(|(value, _)| value.is_finite()), cell) {
                (Some(float), _) => floats.push((column, float)),
                (None, Some(text)) => hasher.update(text),
                (None, None) => hasher.update([0xfe]),
            }
            hasher.update([0xff]);
        }
        let hash = u128::from_le_bytes(hasher.finalize().into()) as u64;
        // The weight ties a float to the other cells of its row.
        let weight = 1.0 + hash as f64 / u64::MAX as f64;
        for (column, (value, tolerance)) in floats {
            self.floats.resize(self.floats.len().max(column + 1), (0.0, 0.0));
            self.floats[column].0 += weight * value;
            self.floats[column].1 += weight * value.abs() * tolerance;
        }
        (self.rows, self.exact) = (self.rows + 1, self.exact.wrapping_add(hash));
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        let close = |(ours, theirs): (&(f64, f64), &(f64, f64))| (ours.0 - theirs.0).abs() <= ours.1.max(theirs.1);
        (self.rows, self.exact, self.floats.len()) == (other.rows, other.exact, other.floats.len())
            && self.floats.iter().zip(&other.floats).all(close)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row is a text and a double.
    fn digest(rows: &[[&str; 2]]) -> Digest {
        let mut digest = Digest::default();
        for row in rows {
            digest.add(row.iter().map(|cell| Some(*cell).filter(|it| *it != "NULL")), &[None, Some(DOUBLE_TOLERANCE)]);
        }
        serde_json::from_str(&serde_json::to_string(&digest).unwrap()).unwrap()
    }

    #[test]
    fn only_order_and_the_last_digits_of_floats_may_differ() {
        let truth = digest(&[["a", "0.3"], ["b", "5.0"], ["", "nan"]]);
        assert!(truth.agrees_with(&digest(&[["", "nan"], ["b", "5.0"], ["a", "0.30000000000000004"]])));
        for wrong in [
            &[["a", "0.3"], ["b", "5.0"]][..],
            &[["a", "5.0"], ["b", "0.3"], ["", "nan"]],
            &[["a", "0.3001"], ["b", "5.0"], ["", "nan"]],
            &[["a", "0.3"], ["c", "5.0"], ["", "nan"]],
            &[["a", "0.3"], ["b", "5.0"], ["NULL", "nan"]],
            &[["a", "0.3"], ["b", "5.0"], ["", "NULL"]],
        ] {
            assert!(!truth.agrees_with(&digest(wrong)), "{wrong:?}");
        }
        let huge = digest(&[["a", "1.7e308"], ["b", "1.7e308"]]);
        assert!(huge.agrees_with(&huge));
    }
}
