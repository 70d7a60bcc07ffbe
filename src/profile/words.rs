//! Numbers and names as every view of a profile writes them.

pub use super::duration::duration;
use crate::adaptive::OperatorProfile;
use crate::runtime::format_bytes;

/// To about three digits, for sentences and charts.
pub fn rough_duration(seconds: f64) -> String {
    match seconds {
        0.1..1.0 => format!("{:.0} ms", seconds * 1e3),
        0.01..0.1 => format!("{:.1} ms", seconds * 1e3),
        _ => duration(seconds),
    }
}

pub fn percent(part: f64, whole: f64) -> String {
    format!("{:.0}%", if whole > 0.0 { 100.0 * part / whole } else { 0.0 })
}

/// With commas between the thousands.
pub fn grouped(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", grouped(count / 1000), count % 1000) }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count as u64), if count == 1 { "" } else { "s" })
}

/// What follows a decision that was made so many times.
pub fn repeats(count: usize) -> String {
    if count == 1 { String::new() } else { format!(" ({})", counted(count, "time")) }
}

pub fn counter_value(name: &str, count: u64) -> String {
    if name.contains("bytes") { format_bytes(count) } else { count.to_string() }
}

/// What an operator pruned or filtered.
pub fn left_out(operator: &OperatorProfile) -> impl Iterator<Item = (&'static str, u64)> {
    let counts = [
        ("files pruned", operator.files_pruned),
        ("row groups pruned", operator.row_groups_pruned),
        ("page rows pruned", operator.page_rows_pruned),
        ("rows filtered", operator.rows_filtered),
    ];
    counts.into_iter().filter(|(_, count)| *count > 0)
}

/// Whether XML, which has no way to write the others, allows this character.
pub fn suits_xml(character: char) -> bool {
    matches!(character, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..)
}
