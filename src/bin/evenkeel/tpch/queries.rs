//! Fills the query templates of the `tpchgen` crate with the values in tpch/parameters.txt.

use crate::Result;

const PARAMETERS: &str = include_str!("../../../../tpch/parameters.txt");

pub struct Query {
    pub number: i32,
    pub sql: String,
    /// One letter for each column, which says how it is compared with the official answer.
    pub rules: &'static str,
}

impl Query {
    pub fn new(number: i32, scale: f64) -> Result<Self> {
        let mut lines = PARAMETERS.lines().map(|line| line.split('|').map(str::trim).collect::<Vec<_>>());
        let line = lines.find(|fields| fields[0].parse() == Ok(number));
        let (Some([_, limit, rules, values]), Some(template)) =
            (line.as_deref(), tpchgen::q_and_a::queries::query(number))
        else {
            return Err(format!("there is no query {number}").into());
        };
        let values = values.replace("FRACTION", &format!("{:.12}", 0.0001 / scale));
        let values: Vec<_> = values.split(", ").collect();
        // `:s` numbers a stream of queries, and `(3)` is the precision of an interval's days.
        let mut sql = template.replace(":s", "0").replace("day (3)", "day");
        // Backwards, so that `:10` is not taken for `:1`.
        for (index, value) in values.iter().enumerate().rev() {
            sql = sql.replace(&format!(":{}", index + 1), value);
        }
        if !limit.is_empty() {
            sql = format!("{} limit {limit}", sql.trim_end_matches(';'));
        }
        Ok(Self { number, sql, rules })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_placeholder_is_filled() {
        for number in 1..=22 {
            assert!(!Query::new(number, 1.0).unwrap().sql.contains(':'), "query {number}");
        }
        assert!(Query::new(11, 10.0).unwrap().sql.contains("* 0.000010000000"));
        assert!(Query::new(16, 1.0).unwrap().sql.contains("36, 9)"));
    }
}
