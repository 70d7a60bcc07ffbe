//! The text of EXPLAIN and EXPLAIN ANALYZE, in the words and layout that Spark's users look for.

use std::fmt::{self, Display, Formatter};

use super::Profile;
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
        let heading =
            format!("{:>6} {:>10} {:>10} {:>10} {:>10}  stage", "tasks", "elapsed", "least", "median", "longest");
        let stages: Vec<_> = self.stages.iter().filter_map(stage_line).collect();
        write_section(f, "Stages", (!stages.is_empty()).then_some(heading).into_iter().chain(stages))?;
        write_section(f, "Decisions", self.decisions.iter().map(|it| format!("{}: {}", it.rule, it.detail)))?;
        write_section(f, "Counters", self.counters.iter().map(|(name, count)| counter_line(name, *count)))?;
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
        let estimate = operator.estimated_rows.map_or(String::new(), |rows| format!(", estimated={rows:.0}"));
        writeln!(
            f,
            "{lead}{} (rows={}{estimate}, time={})",
            title.trim_end(),
            operator.rows,
            duration(operator.seconds)
        )?;
        for (from_last, child) in operator.children.iter().rev().enumerate() {
            let (branch, rail) = if from_last == 0 { ("+- ", "   ") } else { (":- ", ":  ") };
            pending.push((child, format!("{indent}{branch}"), format!("{indent}{rail}")));
        }
    }
    Ok(())
}

/// The stage's elapsed time, and the spread of its tasks' processor times.
fn stage_line(stage: &StageRecord) -> Option<String> {
    let mut times: Vec<f64> = stage.tasks.iter().map(|task| task.cpu_seconds).collect();
    times.sort_by(f64::total_cmp);
    let start = stage.tasks.iter().map(|task| task.start).reduce(f64::min)?;
    let end = stage.tasks.iter().map(|task| task.end).reduce(f64::max)?;
    let [elapsed, least, median, longest] =
        [end - start, times[0], times[times.len() / 2], times[times.len() - 1]].map(duration);
    Some(format!("{:>6} {elapsed:>10} {least:>10} {median:>10} {longest:>10}  {}", times.len(), stage.name))
}

fn counter_line(name: &str, count: u64) -> String {
    if name.contains("bytes") { format!("{name}: {}", format_bytes(count)) } else { format!("{name}: {count}") }
}

fn duration(seconds: f64) -> String {
    if seconds < 1.0 { format!("{:.2} ms", seconds * 1e3) } else { format!("{seconds:.2} s") }
}
