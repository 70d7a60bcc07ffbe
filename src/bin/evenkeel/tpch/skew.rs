//! Draws the foreign keys of generated rows again, from a Zipf distribution.
//! Invariant: every key still has its row, and each part and supplier of a line item its row of partsupp.

use std::sync::Arc;

use evenkeel::arrow::array::{Int64Array, RecordBatch};
use fastrand::Rng;
use tpchgen::generators::{CustomerGenerator, PartGenerator, PartSuppGeneratorIterator};

use super::zipf::Zipf;
use crate::Result;

const NATIONS: i64 = 25;
const SUPPLIERS_OF_A_PART: i64 = 4;

/// `batch` holds rows of `table`.
pub fn apply(table: &str, batch: RecordBatch, scale: f64, exponent: f64, random: &mut Rng) -> Result<RecordBatch> {
    let mut draw = |count: i64| {
        let zipf = Zipf::new(count, exponent);
        (0..batch.num_rows()).map(|_| zipf.index(random)).collect::<Vec<_>>().into_iter()
    };
    let keys: Vec<(&str, Vec<i64>)> = match table {
        "supplier" => vec![("s_nationkey", draw(NATIONS).collect())],
        "customer" => vec![("c_nationkey", draw(NATIONS).collect())],
        "orders" => {
            // Every third customer has no orders, which queries 13 and 22 count on.
            let customers = CustomerGenerator::calculate_row_count(scale, 1, 1);
            vec![("o_custkey", draw(customers - customers / 3).map(|index| index + index / 2 + 1).collect())]
        }
        "lineitem" => {
            let parts: Vec<_> = draw(PartGenerator::calculate_row_count(scale, 1, 1)).map(|index| index + 1).collect();
            let supplier =
                |(part, which): (&i64, i64)| PartSuppGeneratorIterator::select_part_supplier(*part, which, scale);
            let suppliers = parts.iter().zip(draw(SUPPLIERS_OF_A_PART)).map(supplier).collect();
            vec![("l_partkey", parts), ("l_suppkey", suppliers)]
        }
        _ => Vec::new(),
    };
    let (schema, mut columns, _) = batch.into_parts();
    for (name, keys) in keys {
        columns[schema.index_of(name)?] = Arc::new(Int64Array::from(keys));
    }
    Ok(RecordBatch::try_new(schema, columns)?)
}
