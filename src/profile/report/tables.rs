//! The tables of the report. Each shows a bounded number of rows, and says so if it leaves some out.

use std::fmt::{self, Formatter};

use super::markup::{Share, Text, heaviest, note_rest};
use super::timeline::Legend;
use crate::adaptive::OperatorProfile;
use crate::profile::Profile;
use crate::profile::spread::Spread;
use crate::profile::words::{counter_value, duration, grouped, left_out, repeats, rough_duration};
use crate::runtime::{Decision, format_bytes};
use crate::settings::{SETTINGS, Settings};

const MOST_STAGES: usize = 40;
const MOST_OPERATORS: usize = 1000;
const MOST_DECISIONS: usize = 100;
/// A shorter time would be written as zero.
const LEAST_SECONDS: f64 = 5e-6;
const MOST_INDENT: usize = 24;
/// An estimate that is this many times too small is marked. Runtime filters make many too large, harmlessly.
const MISJUDGED: f64 = 10.0;

/// The first column holds words, and the others numbers.
fn begin_table(f: &mut Formatter<'_>, headings: &[&str]) -> fmt::Result {
    write!(f, r#"<div class="scroll"><table class="numbers"><tr>"#)?;
    headings.iter().try_for_each(|heading| write!(f, "<th>{heading}</th>"))?;
    write!(f, "</tr>")
}

fn write_cell(f: &mut Formatter<'_>, text: Option<String>) -> fmt::Result {
    match text {
        Some(text) => write!(f, "<td>{text}</td>"),
        None => write!(f, r#"<td class="nil">–</td>"#),
    }
}

fn write_bar_cell(f: &mut Formatter<'_>, seconds: f64, most: f64) -> fmt::Result {
    write!(f, r#"<td>{}<div class="bar"><i style="width:{}"></i></div></td>"#, duration(seconds), Share(seconds, most))
}

pub fn write_final_plan(f: &mut Formatter<'_>, profile: &Profile) -> fmt::Result {
    let most = profile.operators().map(|(_, operator)| operator.seconds).fold(0.0, f64::max);
    begin_table(f, &["Operator", "Time", "Rows", "Estimated", "Peak memory", "Spilled"])?;
    for (depth, operator) in profile.operators().take(MOST_OPERATORS) {
        write_operator(f, depth, operator, most)?;
    }
    write!(f, "</table></div>")?;
    note_rest(f, MOST_OPERATORS, profile.operators().count(), "first operators")
}

fn write_operator(f: &mut Formatter<'_>, depth: usize, operator: &OperatorProfile, most: f64) -> fmt::Result {
    let (name, detail) = (Text(&operator.name), Text(&operator.detail));
    write!(
        f,
        r#"<tr><td class="operator" style="--depth:{}"><b>{name}</b> <code>{detail}</code>"#,
        depth.min(MOST_INDENT)
    )?;
    left_out(operator)
        .try_for_each(|(what, count)| write!(f, r#" <span class="tag">{what} {}</span>"#, grouped(count)))?;
    write!(f, "</td>")?;
    write_bar_cell(f, operator.seconds, most)?;
    write_cell(f, Some(grouped(operator.rows)))?;
    let estimate = |rows: f64| match operator.rows as f64 > rows.max(100.0) * MISJUDGED {
        true => format!(r#"<mark title="Far fewer than there were">{}</mark>"#, grouped(rows.round() as u64)),
        false => grouped(rows.round() as u64),
    };
    write_cell(f, operator.estimated_rows.map(estimate))?;
    for bytes in [operator.peak_memory_bytes as u64, operator.bytes_spilled] {
        write_cell(f, (bytes > 0).then(|| format_bytes(bytes)))?;
    }
    write!(f, "</tr>")
}

pub fn write_stages(f: &mut Formatter<'_>, profile: &Profile, legend: &Legend) -> fmt::Result {
    let all: Vec<_> = profile.stages.iter().filter_map(Spread::of).collect();
    let most = all.iter().map(|spread| spread.elapsed).fold(0.0, f64::max);
    begin_table(
        f,
        &["Stage", "Tasks", "Elapsed", "Least", "Median", "Longest", "I/O wait", "Memory wait", "Lock wait"],
    )?;
    for spread in heaviest(&all, MOST_STAGES, |spread| spread.elapsed) {
        let (name, [elapsed, times @ ..]) = (&spread.stage.name, spread.columns());
        write!(f, r#"<tr><td><i class="swatch c{}"></i>{}</td>"#, legend.colour(name), Text(name))?;
        write_cell(f, Some(grouped(spread.stage.tasks.len() as u64)))?;
        write_bar_cell(f, elapsed, most)?;
        times
            .into_iter()
            .try_for_each(|seconds| write_cell(f, (seconds >= LEAST_SECONDS).then(|| duration(seconds))))?;
        write!(f, "</tr>")?;
    }
    write!(f, "</table></div>")?;
    note_rest(f, MOST_STAGES, all.len(), "longest stages")
}

pub fn write_decisions(f: &mut Formatter<'_>, decisions: &[(&Decision, usize)]) -> fmt::Result {
    write!(f, r#"<table class="decisions">"#)?;
    for &(decision, count) in decisions.iter().take(MOST_DECISIONS) {
        let (time, rule, detail) = (rough_duration(decision.seconds), decision.rule, Text(&decision.detail));
        write!(
            f,
            r#"<tr><td>{time}</td><td><span class="tag">{rule}</span></td><td>{detail}{}</td></tr>"#,
            repeats(count)
        )?;
    }
    write!(f, "</table>")?;
    note_rest(f, MOST_DECISIONS, decisions.len(), "first")
}

pub fn write_projection(f: &mut Formatter<'_>, profile: &Profile) -> fmt::Result {
    let most = profile.projections.iter().map(|it| it.seconds).fold(profile.seconds, f64::max);
    begin_table(f, &["Cores", "With tasks as they were", "If every task divides evenly"])?;
    for projection in &profile.projections {
        write!(f, "<tr><td>{} cores, projected</td>", projection.cores)?;
        write_bar_cell(f, projection.seconds, most)?;
        write_bar_cell(f, projection.best_seconds, most)?;
        write!(f, "</tr>")?;
    }
    write!(f, "</table></div>")
}

pub fn write_counters_and_settings(f: &mut Formatter<'_>, profile: &Profile) -> fmt::Result {
    write!(f, r#"<div class="pair">"#)?;
    begin_table(f, &["Counter", "Value"])?;
    for (name, count) in &profile.counters {
        write!(f, "<tr><td>{name}</td><td>{}</td></tr>", counter_value(name, *count))?;
    }
    write!(f, "</table></div>")?;
    begin_table(f, &["Setting", "Value"])?;
    let defaults = Settings::default();
    for (setting, value) in SETTINGS.iter().map(|setting| (setting, setting.value(&profile.settings))) {
        if ["threads", "memory_limit"].contains(&setting.name) || value != setting.value(&defaults) {
            write!(f, "<tr><td>{}</td><td>{}</td></tr>", setting.name, Text(&value))?;
        }
    }
    write!(f, "</table></div></div>")
}
