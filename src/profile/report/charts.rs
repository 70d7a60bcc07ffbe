//! The charts of sizes: memory over time, and partitions before and after they were split.

use std::fmt::{self, Display, Formatter};

use super::markup::{Share, Text, heaviest, note_rest};
use super::timeline::{AXIS_HEIGHT, Axis};
use crate::profile::Profile;
use crate::profile::words::{counted, rough_duration};
use crate::runtime::{MemorySample, PartitionRecord, format_bytes};

const MOST_SHUFFLES: usize = 6;
/// With more sizes than this, a bar shows the largest of some neighbours.
const MOST_BARS: usize = 128;
const BARS_HEIGHT: f64 = 84.0;

/// Reserved and spilled bytes, on the timeline's scale of time.
pub struct MemoryChart<'a>(pub &'a Profile);

impl Display for MemoryChart<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        const HEIGHT: usize = 120;
        let (profile, spilled) = (self.0, self.0.spilled_bytes() as f64);
        let (setting, limit) = profile.memory_limit();
        let (peak, limit) = (profile.peak_memory_bytes as f64, limit as f64);
        let shows_limit = spilled > 0.0 || limit < peak * 2.0;
        let top = peak.max(spilled).max(if shows_limit { limit } else { 1.0 });
        let y = |bytes: f64| HEIGHT as f64 * (1.0 - bytes / top);
        let steps = |levels: &dyn Fn(&MemorySample) -> [f64; 2]| -> String {
            let step = |sample: &MemorySample| {
                let [high, last] = levels(sample).map(y);
                format!("H{:.2}V{high:.1}V{last:.1}", (1000.0 * sample.seconds / profile.seconds).min(1000.0))
            };
            format!("M0 {HEIGHT}{}H1000", profile.memory.iter().map(step).collect::<String>())
        };
        write!(f, r#"<svg class="chart" role="img" aria-label="Memory over time" height="{}">"#, HEIGHT + AXIS_HEIGHT)?;
        for bytes in [0.0, top / 2.0, top] {
            let (y, size) = (y(bytes), format_bytes(bytes as u64));
            write!(
                f,
                r#"<line class="grid" x2="100%" y1="{y}" y2="{y}"/><text x="-8" y="{y}" dy="4" text-anchor="end">{size}</text>"#
            )?;
        }
        write!(f, r#"<svg height="{HEIGHT}" viewBox="0 0 1000 {HEIGHT}" preserveAspectRatio="none">"#)?;
        write!(f, r#"<path class="reserved" d="{}V{HEIGHT}"/>"#, steps(&|it| [it.peak_bytes as f64, it.bytes as f64]))?;
        if spilled > 0.0 {
            write!(f, r#"<path class="spilled" d="{}"/>"#, steps(&|it| [it.spilled_bytes as f64; 2]))?;
        }
        write!(f, "</svg>")?;
        if shows_limit {
            write!(f, r#"<line class="limit" x2="100%" y1="{0:.1}" y2="{0:.1}"/>"#, y(limit))?;
            write!(f, r#"<text x="4" y="{:.1}">{setting} {}</text>"#, y(limit) - 5.0, format_bytes(limit as u64))?;
        }
        write!(f, "{}</svg>", Axis { seconds: profile.seconds, y: HEIGHT })
    }
}

pub fn write_partitions(f: &mut Formatter<'_>, records: &[PartitionRecord]) -> fmt::Result {
    let bytes = |record: &PartitionRecord| record.before.iter().sum::<u64>();
    let shown = heaviest(records, MOST_SHUFFLES, |record| bytes(record) as f64);
    for record in &shown {
        let top = record.before.iter().chain(&record.after).copied().max().unwrap_or(0);
        let (size, time) = (format_bytes(bytes(record)), rough_duration(record.seconds));
        write!(
            f,
            r#"<h3>The rows of {} <small>{size}, dealt at {time}</small></h3><div class="pair">"#,
            Text(record.owner)
        )?;
        write_bars(f, "Before", "partition", &record.before, top)?;
        write_bars(f, "After", "piece", &record.after, top)?;
        write!(f, "</div>")?;
    }
    note_rest(f, shown.len(), records.len(), "largest shuffles")
}

fn write_bars(f: &mut Formatter<'_>, title: &str, noun: &str, sizes: &[u64], top: u64) -> fmt::Result {
    /// A bar of this many medians is drawn as a warning.
    const OUTSTANDING: u64 = 5;
    let mut sorted = sizes.to_vec();
    sorted.sort_unstable();
    let [median, largest] = [sorted.get(sorted.len() / 2), sorted.last()].map(|size| size.copied().unwrap_or(0));
    let (count, middle, most) = (counted(sizes.len(), noun), format_bytes(median), format_bytes(largest));
    write!(f, "<figure><figcaption><b>{title}</b> {count}, median {middle}, largest {most}</figcaption>")?;
    write!(f, r#"<svg class="chart" role="img" aria-label="{title}" height="{BARS_HEIGHT}">"#)?;
    let groups = sizes.chunks(sizes.len().div_ceil(MOST_BARS).max(1));
    let places = groups.len().max(12) as f64;
    for (place, size) in groups.filter_map(|group| group.iter().copied().max()).enumerate() {
        let height = (BARS_HEIGHT * (size as f64 / top.max(1) as f64).sqrt()).max(size.min(1) as f64);
        let (x, width, y) = (Share(place as f64, places), Share(0.82, places), BARS_HEIGHT - height);
        let colour = usize::from(size > median * OUTSTANDING && size * 2 > top);
        write!(f, r#"<rect class="c{colour}" x="{x}" y="{y:.1}" width="{width}" height="{height:.1}">"#)?;
        write!(f, "<title>{}</title></rect>", format_bytes(size))?;
    }
    write!(f, r#"<line class="tick" x2="100%" y1="{BARS_HEIGHT}" y2="{BARS_HEIGHT}"/></svg></figure>"#)
}
