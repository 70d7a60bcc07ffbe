//! Compares rows with the official scale-1 answers, by the rules in tpch/README.md.

use super::Query;

/// The error describes the first difference.
pub fn check(query: &Query, rows: &[Vec<String>]) -> Result<(), String> {
    let official = official_rows(query.number);
    if rows.len() != official.len() {
        return Err(format!("{} rows, not {}", rows.len(), official.len()));
    }
    for (number, (ours, theirs)) in (1..).zip(rows.iter().zip(official)) {
        let mut cells = query.rules.chars().zip(ours).zip(&theirs);
        if ours.len() != theirs.len() || !cells.all(|((rule, ours), theirs)| agree(rule, ours.trim(), theirs)) {
            return Err(format!("row {number} is {}, not {}", ours.join("|"), theirs.join("|")));
        }
    }
    Ok(())
}

fn official_rows(query: i32) -> Vec<Vec<&'static str>> {
    let answer = tpchgen::q_and_a::answers_sf1::answer(query).unwrap_or_default();
    let lines = answer.lines().filter(|line| !line.trim().is_empty()).skip(1);
    lines.map(|line| line.split('|').map(str::trim).collect()).collect()
}

fn agree(rule: char, ours: &str, official: &str) -> bool {
    match (rule, ours.parse::<f64>(), official.parse::<f64>()) {
        ('s', Ok(ours), Ok(official)) => (ours - official).abs() <= 100.0,
        ('a', Ok(ours), Ok(official)) => ((ours * 100.0).round() / 100.0 - official).abs() <= official.abs() / 100.0,
        ('r', ..) => agree('s', ours, official) && agree('a', ours, official),
        ('p', ..) => ours.strip_prefix(official).is_some_and(|rest| rest.len() <= 2),
        (_, Ok(ours), Ok(official)) => ours == official,
        _ => ours == official,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_column_has_a_rule() {
        for number in 1..=22 {
            assert_eq!(
                Query::new(number, 1.0, None).unwrap().rules.len(),
                official_rows(number)[0].len(),
                "query {number}"
            );
        }
    }

    #[test]
    fn answers_outside_the_tolerances_are_wrong() {
        let passes =
            |number, cell: &str| check(&Query::new(number, 1.0, None).unwrap(), &[vec![cell.to_owned()]]).is_ok();
        assert!(passes(6, "123141078.2283") && !passes(6, "123141179") && !passes(6, "NULL") && !passes(6, "nan"));
        assert!(passes(14, "16.380778") && !passes(14, "16.6") && !passes(4, "1-URGENT"));
        assert!(passes(17, "348406.054") && !passes(17, "348600"));
        assert!(agree('=', "323", "323.00") && !agree('=', "323.01", "323.00") && !agree('=', "a", "b"));
    }
}
