//! Registers Arrow data, queries it with a parameter, and reads the result and the profile.

use std::sync::Arc;

use evenkeel::Engine;
use evenkeel::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cities: ArrayRef = Arc::new(StringArray::from(vec!["Oslo", "Lima", "Oslo", "Pune"]));
    let fares: ArrayRef = Arc::new(Int64Array::from(vec![30, 12, 25, 4]));
    let trips = RecordBatch::try_from_iter([("city", cities), ("fare", fares)])?;

    let engine = Engine::new()?;
    engine.register_batches("trips", &trips.schema(), [trips])?;

    let sql = "select city, sum(fare) as total from trips where fare > ? group by city order by total desc";
    let mut rows = engine.query(sql).bind(10).run()?;
    for batch in &mut rows {
        println!("{:?}", batch?.columns());
    }
    println!("{}", rows.profile());
    Ok(())
}
