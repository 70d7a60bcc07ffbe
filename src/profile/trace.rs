//! A profile in the Trace Event Format, which Perfetto opens: a track for each worker, and one for the stages.

use serde_json::{Value, json};

use super::Profile;

/// The statement and its decisions come first, then the caller's thread, then the workers.
const STATEMENT_TRACK: usize = 1;
const CALLER_TRACK: usize = 2;
const FIRST_WORKER_TRACK: usize = 3;

pub fn of(profile: &Profile) -> String {
    let events = names(profile).chain(statement(profile)).chain(stages(profile)).chain(tasks(profile));
    let events: Vec<_> = events.chain(memory(profile)).map(|event| event.to_string()).collect();
    format!("{{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n{}\n]}}\n", events.join(",\n"))
}

/// The format's unit. They are whole, so that no rounding makes neighbouring slices overlap.
fn micros(seconds: f64) -> u64 {
    (seconds * 1e6) as u64
}

fn slice(name: &str, track: usize, start: f64, end: f64, args: Value) -> Value {
    let (start, length) = (micros(start), micros(end).saturating_sub(micros(start)));
    json!({"ph": "X", "name": name, "pid": 1, "tid": track, "ts": start, "dur": length, "args": args})
}

fn names(profile: &Profile) -> impl Iterator<Item = Value> {
    let workers = (0..profile.workers).map(|worker| (FIRST_WORKER_TRACK + worker, format!("worker {worker}")));
    let tracks = [(STATEMENT_TRACK, "statement".into()), (CALLER_TRACK, "caller".into())].into_iter().chain(workers);
    let tracks = tracks
        .map(|(track, name)| json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": track, "args": {"name": name}}));
    std::iter::once(json!({"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "evenkeel"}})).chain(tracks)
}

fn statement(profile: &Profile) -> impl Iterator<Item = Value> {
    let about = json!({"sql": profile.sql, "findings": profile.findings().join(" ")});
    let decisions = profile.decisions.iter().map(|it| {
        let (time, args) = (micros(it.seconds), json!({"detail": it.detail}));
        json!({"ph": "i", "s": "t", "name": it.rule, "pid": 1, "tid": STATEMENT_TRACK, "ts": time, "args": args})
    });
    std::iter::once(slice("statement", STATEMENT_TRACK, 0.0, profile.seconds, about)).chain(decisions)
}

/// Stages may overlap without nesting, which only asynchronous events can do.
fn stages(profile: &Profile) -> impl Iterator<Item = Value> {
    let ends = profile.stages.iter().enumerate().filter_map(|(number, stage)| {
        let start = stage.tasks.iter().map(|task| task.start).reduce(f64::min)?;
        let end = stage.tasks.iter().map(|task| task.end).reduce(f64::max)?;
        let args = json!({"stage": stage.name, "tasks": stage.tasks.len(), "waits": stage.waits});
        Some([("b", start, args), ("e", end, json!({}))].map(|(phase, seconds, args)| {
            json!({"ph": phase, "cat": "stage", "name": "stage", "id": number + 1, "pid": 1, "ts": micros(seconds), "args": args})
        }))
    });
    ends.flatten()
}

fn tasks(profile: &Profile) -> impl Iterator<Item = Value> {
    let tasks = profile.stages.iter().flat_map(|stage| stage.tasks.iter().map(move |task| (stage, task)));
    tasks.flat_map(|(stage, task)| {
        task.stretches().map(|stretch| {
            let track = if task.on_caller { CALLER_TRACK } else { FIRST_WORKER_TRACK + stretch.worker };
            slice(&stage.name, track, stretch.start, stretch.end, json!({"task_cpu_seconds": task.cpu_seconds}))
        })
    })
}

fn memory(profile: &Profile) -> impl Iterator<Item = Value> {
    profile.memory.iter().map(|sample| {
        let bytes = json!({"reserved": sample.peak_bytes, "spilled": sample.spilled_bytes});
        json!({"ph": "C", "name": "bytes", "pid": 1, "ts": micros(sample.seconds), "args": bytes})
    })
}
