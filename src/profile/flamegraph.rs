//! Sampled stacks, regrouped under their stage and operator, as an SVG flamegraph or in pprof's format.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use pprof::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use pprof::flamegraph::{Options, from_lines};
use pprof::protos::Message;
use pprof::{Frames, Report, Symbol};

use super::words::{counted, rough_duration, suits_xml};
use crate::error::{Result, error};
use crate::runtime::{Labels, Level};

const STAGE: &str = "[stage: ";
const OPERATOR: &str = "[operator: ";
const NO_STAGE: &str = "[stage: none, such as planning or reading results]";
/// Crates whose frames mostly pass a call on. They are shown only where a sample ends in them.
const PLUMBING: [&str; 7] =
    ["std::", "core::", "alloc::", "scoped_tls::", "stacker::", "psm::", "evenkeel::runtime::cost::"];

/// What a [`Sampler`](crate::Sampler) saw: stacks that start with their stage and operator.
#[derive(Clone, Debug)]
pub struct Flamegraph {
    stacks: BTreeMap<Vec<String>, usize>,
    started: SystemTime,
    elapsed: Duration,
    cpu_time: Duration,
}

impl Flamegraph {
    pub(super) fn new(report: Report, labels: &Labels, cpu_time: Duration) -> Self {
        let mut stacks = BTreeMap::new();
        for (frames, count) in &report.data {
            let names: Vec<_> = frames.frames.iter().flatten().rev().map(Symbol::name).collect();
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            *stacks.entry(regrouped(&names, labels)).or_default() += count.unsigned_abs();
        }
        Self { stacks, started: report.timing.start_time, elapsed: report.timing.duration, cpu_time }
    }

    /// The number of samples.
    pub fn samples(&self) -> usize {
        self.stacks.values().sum()
    }

    /// Each stack, outermost frame first, with its number of samples.
    pub fn stacks(&self) -> impl Iterator<Item = (&[String], usize)> {
        self.stacks.iter().map(|(stack, count)| (stack.as_slice(), *count))
    }

    /// The flamegraph, in which a browser can zoom and search.
    pub fn to_svg(&self, title: &str) -> Result<String> {
        let (mut colours, mut options) = (PaletteMap::default(), Options::default());
        let mut lines = Vec::new();
        for (stack, count) in self.stacks() {
            // A semicolon would end the frame.
            let frames: Vec<_> = stack.iter().map(|frame| one_line(frame).replace(';', ",")).collect();
            for frame in &frames {
                colours.insert(frame, colour(frame));
            }
            lines.push(format!("{} {count}", frames.join(";")));
        }
        let mut subtitle = format!(
            "{} over {} of processor time",
            counted(self.samples(), "sample"),
            rough_duration(self.cpu_time.as_secs_f64())
        );
        if lines.is_empty() {
            lines.push("[too short to be sampled] 1".into());
            subtitle += ": repeat the work to see it";
        }
        (options.title, options.subtitle) = (one_line(title), Some(subtitle));
        colours.insert("", Color::new(205, 210, 218));
        options.bgcolors = Some(BackgroundColor::Flat(Color::new(250, 250, 252)));
        (options.deterministic, options.palette_map) = (true, Some(&mut colours));
        let mut svg = Vec::new();
        from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)
            .map_err(|cause| error!(Internal, "{cause}"))?;
        String::from_utf8(svg).map_err(|cause| error!(Internal, "{cause}"))
    }

    /// The `Profile` message of pprof's protobuf format, not compressed.
    pub fn to_pprof(&self) -> Result<Vec<u8>> {
        let symbol = |name: &String| Symbol {
            name: Some(name.clone().into()),
            addr: None,
            lineno: None,
            filename: Some("".into()),
        };
        let frames = |stack: &[String]| Frames {
            frames: stack.iter().rev().map(|name| vec![symbol(name)]).collect(),
            thread_name: "evenkeel".into(),
            thread_id: 0,
            sample_timestamp: self.started,
        };
        let data = self.stacks().map(|(stack, count)| (frames(stack), count as isize)).collect();
        let mut report = Report { data, timing: Default::default() };
        // The rate that the kernel really gave, so that the samples add up to the processor time that was used.
        report.timing.frequency = ((self.samples() as f64 / self.cpu_time.as_secs_f64()).round() as i32).max(1);
        (report.timing.start_time, report.timing.duration) = (self.started, self.elapsed);
        let message = report.pprof().map_err(|cause| error!(Internal, "{cause}"))?;
        message.write_to_bytes().map_err(|cause| error!(Internal, "{cause}"))
    }
}

/// The stage and the operator take the place of the frames that led to them.
fn regrouped(names: &[&str], labels: &Labels) -> Vec<String> {
    let stage = labels.innermost(Level::Stage, names).map_or(NO_STAGE.into(), |name| format!("{STAGE}{name}]"));
    let operator = labels.innermost(Level::Operator, names).map(|name| format!("{OPERATOR}{name}]"));
    let inside = names.iter().rposition(|name| Labels::is_frame(name)).map(|last| last + 1);
    let first = inside.or_else(|| names.iter().position(|name| name.contains("evenkeel::"))).unwrap_or(0);
    let is_plumbing = |name: &str| PLUMBING.iter().any(|start| name.trim_start_matches('<').starts_with(start));
    let shown = names.iter().enumerate().skip(first).filter(|(at, name)| at + 1 == names.len() || !is_plumbing(name));
    std::iter::once(stage).chain(operator).chain(shown.map(|(_, name)| name.replace("evenkeel::", ""))).collect()
}

/// Stages are blue and operators green. Functions are warm, and those of one top module alike.
fn colour(frame: &str) -> Color {
    if frame.starts_with(STAGE) {
        return Color::new(150, 188, 238);
    }
    if frame.starts_with(OPERATOR) {
        return Color::new(150, 215, 190);
    }
    let module = frame.trim_start_matches('<').split("::").next().unwrap_or(frame);
    let shade = |text: &str, shades: u32| (crc32fast::hash(text.as_bytes()) % shades) as u8;
    Color::new(250, 160 + shade(module, 60) + shade(frame, 14), 105 + shade(frame, 30))
}

fn one_line(text: &str) -> String {
    text.replace(|character: char| character.is_control() || !suits_xml(character), " ")
}
