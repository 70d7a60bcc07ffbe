//! Fills the query templates of the `tpchgen` crate with drawn values, or those in tpch/parameters.txt.

use super::parameters;
use crate::Result;

const PARAMETERS: &str = include_str!("../../../../tpch/parameters.txt");

pub struct Query {
    pub number: i32,
    pub sql: String,
    /// One letter for each column, which says how it is compared with the official answer.
    pub rules: &'static str,
}

impl Query {
    /// With no seed, it has the validation parameters.
    pub fn new(number: i32, scale: f64, seed: Option<u64>) -> Result<Self> {
        let mut lines = PARAMETERS.lines().map(|line| line.split('|').map(str::trim).collect::<Vec<_>>());
        let line = lines.find(|fields| fields[0].parse() == Ok(number));
        let (Some([_, limit, rules, values]), Some(template)) =
            (line.as_deref(), tpchgen::q_and_a::queries::query(number))
        else {
            return Err(format!("there is no query {number}").into());
        };
        let values: Vec<_> = match seed {
            Some(seed) => parameters::draw(number, scale, seed),
            None => values.replace("FRACTION", &parameters::fraction(scale)).split(", ").map(str::to_owned).collect(),
        };
        // `:s` numbers a stream of queries, and `(3)` is the precision of an interval's days.
        let mut sql = as_one_statement(&template.replace(":s", "").replace("day (3)", "day"));
        // Backwards, so that `:10` is not taken for `:1`.
        for (index, value) in values.iter().enumerate().rev() {
            sql = sql.replace(&format!(":{}", index + 1), value);
        }
        if !limit.is_empty() {
            sql += &format!("\nlimit {limit}");
        }
        Ok(Self { number, sql, rules })
    }
}

/// Query 15 makes a view, which concurrent streams would share. It becomes a WITH clause.
fn as_one_statement(template: &str) -> String {
    let statements: Vec<_> = template.split(';').map(str::trim).collect();
    match statements[0].strip_prefix("create view ").and_then(|view| view.split_once(" as\n")) {
        Some((name, body)) => format!("with {name} as (\n{body}\n)\n{}", statements[1]),
        None => statements[0].to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_placeholder_is_filled() {
        for number in 1..=22 {
            for seed in [None, Some(7)] {
                assert!(!Query::new(number, 1.0, seed).unwrap().sql.contains([':', ';']), "query {number}");
            }
        }
        assert!(Query::new(11, 10.0, None).unwrap().sql.contains("* 0.000010000000"));
        assert!(Query::new(16, 1.0, None).unwrap().sql.contains("36, 9)"));
        assert!(Query::new(15, 1.0, None).unwrap().sql.starts_with("with revenue (supplier_no, total_revenue) as ("));
    }
}
