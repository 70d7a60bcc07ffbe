//! The text of EXPLAIN and EXPLAIN ANALYZE, in the words and layout that Spark's users look for.

use std::fmt::{self, Display, Formatter};

use super::Profile;
use super::spread::Spread;
use super::words::{counter_value, duration, left_out, repeats};
use crate::adaptive::OperatorProfile;
use crate::runtime::{StageRecord, format_bytes};

/// The text of EXPLAIN for a plan that has not run.
pub fn unfinished_plan(plan: &str) -> String {
    let lines = plan.lines().enumerate().map(|(number, line)| [if number == 0 { "+- " } else { "   " }, line, "\n"]);
    std::iter::once("AdaptiveSparkPlan isFinalPlan=false\n").chain(lines.flatten()).collect()
}

impl Display for Profile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(plan) = &self.final_plan {
            writeln!(f, "AdaptiveSparkPlan isFinalPlan=true\n+- == Final Plan ==")?;
            write_operators(f, plan)?;
            writeln!(f, "+- == Initial Plan ==")?;
            self.initial_plan.lines().try_for_each(|line| writeln!(f, "   {line}"))?;
        }
        let columns = ["elapsed", "least", "median", "longest", "I/O wait", "memory wait", "lock wait"];
        let heading = stage_row("tasks", columns.map(String::from), "stage");
        let stages: Vec<_> = self.stages.iter().filter_map(stage_line).collect();
        write_section(f, "Stages", (!stages.is_empty()).then_some(heading).into_iter().chain(stages))?;
        let decisions = self.folded_decisions().into_iter();
        write_section(
            f,
            "Decisions",
            decisions.map(|(it, count)| format!("{}: {}{}", it.rule, it.detail, repeats(count))),
        )?;
        write_section(f, "Counters", self.counters.iter().map(|(name, count)| counter_line(name, *count)))?;
        let projected = self.projections.iter().map(|it| {
            let (time, best) = (duration(it.seconds), duration(it.best_seconds));
            format!("{:>3} cores: {time}, or {best} if every task divides evenly", it.cores)
        });
        write_section(f, "Projection (not measured)", projected)?;
        write_section(f, "Findings", self.findings().into_iter())?;
        let (time, memory) = (duration(self.seconds), format_bytes(self.peak_memory_bytes as u64));
        write!(f, "\nTotal {time}, workers {}, peak memory {memory}", self.workers)
    }
}

fn write_section(f: &mut Formatter<'_>, title: &str, lines: impl Iterator<Item = String>) -> fmt::Result {
    let mut lines = lines.peekable();
    if lines.peek().is_some() {
        writeln!(f, "\n== {title} ==")?;
    }
    lines.try_for_each(|line| writeln!(f, "{line}"))
}

fn write_operators(f: &mut Formatter<'_>, root: &OperatorProfile) -> fmt::Result {
    // Each operator, with what precedes its own line and what precedes those of its inputs.
    let mut pending = vec![(root, "   ".to_owned(), "   ".to_owned())];
    while let Some((operator, lead, indent)) = pending.pop() {
        let title = format!("{} {}", operator.name, operator.detail);
        writeln!(f, "{lead}{} ({})", title.trim_end(), figures(operator).join(", "))?;
        for (from_last, child) in operator.children.iter().rev().enumerate() {
            let (branch, rail) = if from_last == 0 { ("+- ", "   ") } else { (":- ", ":  ") };
            pending.push((child, format!("{indent}{branch}"), format!("{indent}{rail}")));
        }
    }
    Ok(())
}

/// What was measured of an operator. Sizes and counts that are zero are left out.
fn figures(operator: &OperatorProfile) -> Vec<String> {
    let mut figures = vec![format!("rows={}", operator.rows)];
    figures.extend(operator.estimated_rows.map(|rows| format!("estimated={rows:.0}")));
    figures.push(format!("time={}", duration(operator.seconds)));
    let sizes = [("peak memory", operator.peak_memory_bytes as u64), ("spilled", operator.bytes_spilled)];
    figures.extend(sizes.iter().filter(|it| it.1 > 0).map(|(name, bytes)| format!("{name}={}", format_bytes(*bytes))));
    figures.extend(left_out(operator).map(|(name, count)| format!("{name}={count}")));
    figures
}

/// The stage's elapsed time, the spread of its tasks' processor times, and its waits.
fn stage_line(stage: &StageRecord) -> Option<String> {
    let spread = Spread::of(stage)?;
    Some(stage_row(&stage.tasks.len().to_string(), spread.columns().map(duration), &stage.name))
}

fn stage_row(tasks: &str, times: [String; 7], name: &str) -> String {
    format!("{tasks:>6} {}  {name}", times.map(|time| format!("{time:>11}")).join(" "))
}

fn counter_line(name: &str, count: u64) -> String {
    format!("{name}: {}", counter_value(name, count))
}
