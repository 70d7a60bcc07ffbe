//! The timeline of each worker's tasks, as SVG whose widths are shares, so that it can be stretched.
//! Invariant: however many tasks there are, about [`MOST_BOXES`] are drawn; neighbours too narrow to see share a box.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use super::markup::{Share, Text, heaviest};
use crate::profile::Profile;
use crate::profile::spread::running_seconds;
use crate::profile::words::{counted, percent, rough_duration};

const MOST_BOXES: usize = 6000;
/// Stages with a colour of their own. The others share the next.
const COLOURS: usize = 7;
pub const AXIS_HEIGHT: usize = 24;
pub const STYLE: &str = include_str!("chart.css");

/// The stages that took most time, by name, with that time. A stage's place is its colour.
pub struct Legend<'a>(pub Vec<(&'a str, f64)>);

impl<'a> Legend<'a> {
    pub fn of(profiles: impl IntoIterator<Item = &'a Profile>) -> Self {
        let mut times = BTreeMap::new();
        for (place, stage) in profiles.into_iter().flat_map(|profile| &profile.stages).enumerate() {
            times.entry(stage.name.as_str()).or_insert((place, 0.0)).1 +=
                stage.tasks.iter().map(running_seconds).sum::<f64>();
        }
        let mut times: Vec<_> = times.into_iter().collect();
        times.sort_by_key(|(_, (place, _))| *place);
        let all: f64 = times.iter().map(|(_, (_, seconds))| seconds).sum();
        let visible = times.into_iter().map(|(name, (_, seconds))| (name, seconds)).filter(|it| it.1 > all / 200.0);
        Self(heaviest(visible, COLOURS, |it| it.1))
    }

    pub fn colour(&self, stage: &str) -> usize {
        self.0.iter().position(|(name, _)| *name == stage).unwrap_or(COLOURS)
    }

    /// Each colour that `profiles` use, with its meaning.
    pub fn entries(&self, profiles: &[&Profile]) -> Vec<(usize, &str)> {
        let has_others = profiles.iter().flat_map(|it| &it.stages).any(|stage| self.colour(&stage.name) == COLOURS);
        self.0
            .iter()
            .map(|(name, _)| *name)
            .enumerate()
            .chain(has_others.then_some((COLOURS, "other stages")))
            .collect()
    }
}

#[derive(Clone, Copy)]
struct Span<'a> {
    /// Of several stages in one box, that of its longest task.
    stage: &'a str,
    longest: f64,
    start: f64,
    end: f64,
    tasks: usize,
}

pub struct Timeline<'a> {
    /// The workers, and then the caller's thread if its tasks took long enough to show.
    lanes: Vec<Vec<Span<'a>>>,
    workers: usize,
    legend: &'a Legend<'a>,
    /// The time at the right edge.
    seconds: f64,
}

impl<'a> Timeline<'a> {
    pub fn new(profile: &'a Profile, legend: &'a Legend<'a>, seconds: f64) -> Self {
        let mut lanes = vec![Vec::new(); profile.workers + 1];
        for stage in &profile.stages {
            for (task, it) in stage.tasks.iter().flat_map(|task| task.stretches().map(move |it| (task, it))) {
                let span =
                    Span { stage: &stage.name, longest: it.end - it.start, start: it.start, end: it.end, tasks: 1 };
                lanes[if task.on_caller { profile.workers } else { it.worker }].push(span);
            }
        }
        // A lane with nothing to see would look like an idle worker.
        lanes.pop_if(|caller| caller.iter().map(|span| span.longest).sum::<f64>() <= seconds / 200.0);
        let narrowest = seconds * lanes.len() as f64 / MOST_BOXES as f64;
        if lanes.iter().map(Vec::len).sum::<usize>() > MOST_BOXES {
            lanes.iter_mut().for_each(|lane| merge_narrow(lane, narrowest));
        }
        Self { lanes, workers: profile.workers, legend, seconds }
    }

    fn lane_height(&self) -> usize {
        (480 / self.lanes.len().max(1)).clamp(4, 30)
    }

    pub fn height(&self) -> usize {
        self.lanes.len() * self.lane_height()
    }
}

fn merge_narrow(lane: &mut Vec<Span>, narrowest: f64) {
    lane.sort_by(|a, b| a.start.total_cmp(&b.start));
    lane.dedup_by(|later, earlier| {
        let joins = later.start - earlier.start < narrowest && later.longest < narrowest;
        if joins {
            let chief = if later.longest > earlier.longest { *later } else { *earlier };
            *earlier =
                Span { start: earlier.start, end: later.end.max(earlier.end), tasks: earlier.tasks + 1, ..chief };
        }
        joins
    });
}

impl Display for Timeline<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let step = self.lane_height();
        let height = step - (step / 7).max(1);
        for (number, lane) in self.lanes.iter().enumerate() {
            let y = number * step;
            write!(f, r#"<rect class="lane" y="{y}" width="100%" height="{height}"/>"#)?;
            if number.is_multiple_of(14_usize.div_ceil(step)) {
                let name = if number == self.workers { "caller".into() } else { format!("worker {number}") };
                write!(f, r#"<text x="-8" y="{}" text-anchor="end">{name}</text>"#, y + height / 2 + 4)?;
            }
            for span in lane {
                let (x, width) = (Share(span.start, self.seconds), Share(span.end - span.start, self.seconds));
                let (colour, stage) =
                    (self.legend.colour(span.stage), &span.stage[..span.stage.floor_char_boundary(100)]);
                // An outline would hide a box that is only a few pixels wide.
                let wide = if span.tasks == 1 && span.longest > self.seconds / 250.0 { " wide" } else { "" };
                let [time, start] = [span.end - span.start, span.start].map(rough_duration);
                write!(f, r#"<rect class="task c{colour}{wide}" x="{x}" y="{y}" width="{width}" height="{height}">"#)?;
                write!(
                    f,
                    "<title>{}\n{}, {time} from {start}</title></rect>",
                    Text(stage),
                    counted(span.tasks, "task")
                )?;
            }
        }
        Ok(())
    }
}

/// Round times from 0 to `seconds`, below `y`.
pub struct Axis {
    pub seconds: f64,
    pub y: usize,
}

impl Display for Axis {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (least, y) = (self.seconds.max(1e-6) / 10.0, self.y);
        let power = 10_f64.powf(least.log10().floor());
        let step = [1.0, 2.0, 5.0].map(|it| it * power).into_iter().find(|step| *step >= least).unwrap_or(power * 10.0);
        let (scale, unit) = if self.seconds < 2.0 { (1e3, "ms") } else { (1.0, "s") };
        for seconds in (0..=10).map(|tick| f64::from(tick) * step).filter(|seconds| *seconds <= self.seconds) {
            let (x, number) = (Share(seconds, self.seconds), (seconds * scale * 1e4).round() / 1e4);
            write!(f, r#"<line class="tick" x1="{x}" x2="{x}" y1="{y}" y2="{}"/>"#, y + 5)?;
            write!(f, r#"<text x="{x}" y="{}" text-anchor="middle">{number} {unit}</text>"#, y + 18)?;
        }
        Ok(())
    }
}

/// A picture of its own: several runs, each under its title.
pub struct Timelines<'a>(pub &'a [(&'a str, &'a Profile)]);

impl Display for Timelines<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        const TITLE_HEIGHT: usize = 40;
        const ENTRY_HEIGHT: usize = 20;
        let profiles: Vec<_> = self.0.iter().map(|(_, profile)| *profile).collect();
        let (legend, seconds) =
            (Legend::of(profiles.clone()), profiles.iter().map(|it| it.seconds).fold(0.0, f64::max));
        let timelines: Vec<_> = profiles.iter().map(|profile| Timeline::new(profile, &legend, seconds)).collect();
        let (entries, axis) = (legend.entries(&profiles), timelines.iter().map(|it| TITLE_HEIGHT + it.height()).sum());
        let height: usize = axis + AXIS_HEIGHT + entries.len().div_ceil(2) * ENTRY_HEIGHT + 20;
        write!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" class="chart" width="900" height="{height}" viewBox="0 0 900 {height}">"#
        )?;
        write!(f, r#"<style>{STYLE}</style><rect class="paper" width="100%" height="100%" rx="8"/>"#)?;
        let mut y = 0;
        for ((title, profile), timeline) in self.0.iter().zip(&timelines) {
            let (time, busy) = (rough_duration(profile.seconds), percent(profile.busy_share(), 1.0));
            write!(f, r#"<text x="84" y="{}"><tspan class="strong">{}</tspan>"#, y + TITLE_HEIGHT - 10, Text(title))?;
            write!(f, r#"<tspan dx="10">{time}, workers busy {busy}</tspan></text>"#)?;
            writeln!(f, r#"<svg x="84" y="{}" width="786">{timeline}</svg>"#, y + TITLE_HEIGHT)?;
            y += TITLE_HEIGHT + timeline.height();
        }
        write!(f, r#"<svg x="84" width="786">{}</svg>"#, Axis { seconds, y: axis })?;
        for (place, (colour, name)) in entries.into_iter().enumerate() {
            let (x, y) = (84 + place % 2 * 400, axis + AXIS_HEIGHT + 12 + place / 2 * ENTRY_HEIGHT);
            write!(f, r#"<rect class="c{colour}" x="{x}" y="{y}" width="11" height="11" rx="2"/>"#)?;
            write!(f, r#"<text x="{}" y="{}">{}</text>"#, x + 17, y + 10, Text(name))?;
        }
        writeln!(f, "</svg>")
    }
}
