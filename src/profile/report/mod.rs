//! The report: one page of HTML and SVG. It has no script, and its policy lets it run none and fetch nothing.

mod charts;
mod markup;
mod tables;
mod timeline;

use std::fmt::{self, Display, Formatter};

pub use timeline::Timelines;

use super::Profile;
use super::words::{grouped, percent, rough_duration};
use crate::runtime::format_bytes;
use charts::MemoryChart;
use markup::Text;
use timeline::{AXIS_HEIGHT, Axis, Legend, Timeline};

const HEAD: &str = r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>evenkeel profile</title>"#;

pub struct Page<'a>(pub &'a Profile);

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (profile, legend) = (self.0, Legend::of([self.0]));
        writeln!(f, "{HEAD}<style>{}{}</style></head><body><main>", timeline::STYLE, include_str!("page.css"))?;
        write_header(f, profile)?;
        let about = "Each box is a task, in the colour of its stage; point at one for its times. Gaps are idle time.";
        section(f, "Timeline", about, |f| write_timeline(f, profile, &legend))?;
        let about = match profile.partitions.is_empty() {
            true => "No rows were partitioned by a key.",
            false => "As they were written, and as tasks read them. Heights follow the square root of the size.",
        };
        section(f, "Partitions", about, |f| charts::write_partitions(f, &profile.partitions))?;
        let (hot_keys, others): (Vec<_>, Vec<_>) =
            profile.folded_decisions().into_iter().partition(|(it, _)| it.rule == "hot_key");
        let about = if hot_keys.is_empty() { "None was noted." } else { "Keys with far more rows than the others." };
        section(f, "Hot keys", about, |f| tables::write_decisions(f, &hot_keys))?;
        let about = if others.is_empty() { "The plan ran as it was." } else { "What was changed on the way, and why." };
        section(f, "Decisions", about, |f| tables::write_decisions(f, &others))?;
        let about = "The operators that ran. Time is an operator's own, summed over workers.";
        section(f, "Final plan", about, |f| tables::write_final_plan(f, profile))?;
        let about = "The optimiser's plan, before anything was measured.";
        section(f, "Initial plan", about, |f| write!(f, "<pre>{}</pre>", Text(&profile.initial_plan)))?;
        let about = "The least, median and longest task are in processor time. Waits are summed over workers.";
        section(f, "Stages", about, |f| tables::write_stages(f, profile, &legend))?;
        let about = "A projection, not a measurement: the recorded tasks are dealt to more cores, and the time outside \
                     them stays. It knows nothing of memory bandwidth or disks.";
        section(f, "Projection", about, |f| tables::write_projection(f, profile))?;
        let about = "Events that took place, and the settings that matter most or were changed.";
        section(f, "Counters and settings", about, |f| tables::write_counters_and_settings(f, profile))?;
        writeln!(f, "</main></body></html>")
    }
}

fn section(
    f: &mut Formatter<'_>,
    title: &str,
    about: &str,
    body: impl FnOnce(&mut Formatter<'_>) -> fmt::Result,
) -> fmt::Result {
    write!(f, r#"<section><h2>{title}</h2><p class="note">{about}</p>"#)?;
    body(f)?;
    writeln!(f, "</section>")
}

fn write_header(f: &mut Formatter<'_>, profile: &Profile) -> fmt::Result {
    write!(f, r#"<header><h1>evenkeel profile</h1><div id="findings">"#)?;
    profile.findings().iter().try_for_each(|finding| write!(f, "<p>{}</p>", Text(finding)))?;
    write!(f, "</div><dl>")?;
    let totals = [
        ("Elapsed", rough_duration(profile.seconds)),
        ("Workers busy", percent(profile.busy_share(), 1.0)),
        ("Tasks", grouped(profile.tasks().count() as u64)),
        ("Peak memory", format_bytes(profile.peak_memory_bytes as u64)),
        ("Spilled", format_bytes(profile.spilled_bytes())),
    ];
    totals.iter().try_for_each(|(name, value)| write!(f, "<div><dt>{name}</dt><dd>{value}</dd></div>"))?;
    writeln!(f, r#"</dl><pre id="sql">{}</pre></header>"#, Text(&profile.sql))
}

fn write_timeline(f: &mut Formatter<'_>, profile: &Profile, legend: &Legend) -> fmt::Result {
    write!(f, r#"<div class="zoom">Zoom"#)?;
    for (times, checked) in [(1, " checked"), (4, ""), (16, "")] {
        write!(f, r#"<label><input type="radio" name="zoom" id="zoom-{times}"{checked}>{times}×</label>"#)?;
    }
    write!(f, r#"</div><p class="legend">"#)?;
    for (colour, name) in legend.entries(&[profile]) {
        write!(f, r#"<span><i class="swatch c{colour}"></i>{}</span>"#, Text(name))?;
    }
    let timeline = Timeline::new(profile, legend, profile.seconds);
    let (axis, height) = (Axis { seconds: profile.seconds, y: timeline.height() }, timeline.height() + AXIS_HEIGHT);
    write!(f, r#"</p><div class="scroll"><div class="timed">"#)?;
    write!(f, r#"<svg class="chart" aria-label="The tasks of each worker" height="{height}">{timeline}{axis}</svg>"#)?;
    write!(f, r#"<p class="legend"><b>Memory</b><span><i class="swatch c0"></i>reserved by this statement</span>"#)?;
    if profile.spilled_bytes() > 0 {
        write!(f, r#"<span><i class="swatch c1"></i>spilled so far</span>"#)?;
    }
    write!(f, "</p>{}</div></div>", MemoryChart(profile))
}
