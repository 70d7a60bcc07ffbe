//! Says in plain sentences what limited a statement, and which setting would help.
//!
//! Each cause is weighed by the elapsed time that it cost. Processor time is named only if no other cause is large.

use std::collections::HashSet;

use super::Profile;
use super::spread::{Spread, running_seconds, seconds_without_tasks};
use super::words::{counted, percent, rough_duration as time};
use crate::runtime::{Waits, format_bytes};
use crate::settings::Settings;

/// A cause is named if it cost this share of the statement's time.
const NOTABLE_SHARE: f64 = 0.15;
/// With a cause of this share, processor time is not the limit.
const LIMITING_SHARE: f64 = 0.25;
/// Files need more, since copying from the page cache is work for the processor too.
const LIMITING_IO_SHARE: f64 = 0.5;
const SHORT_SECONDS: f64 = 0.002;
const MOST_CAUSES: usize = 3;

struct Cause {
    seconds: f64,
    text: String,
}

pub fn of(profile: &Profile) -> Vec<String> {
    let took = format!("The statement took {} on {}", time(profile.seconds), counted(profile.workers, "worker"));
    if !profile.settings.metering {
        return vec![format!("{took}. Nothing else was measured: SET metering = true.")];
    }
    let opening = format!("{took}, busy {} of that time.", percent(profile.busy_share(), 1.0));
    let waits = profile.stages.iter().fold(Waits::default(), |all, stage| all + stage.waits);
    let spill = spilling(profile, waits);
    if profile.seconds < SHORT_SECONDS && spill.is_none() {
        return vec![opening, "That is too short for any setting to matter.".into()];
    }
    let io = spill.is_none().then(|| files(profile, waits));
    let others = [queued(profile), serial(profile), locks(profile, waits), descheduled(profile, waits)];
    let is_notable = |cause: &Cause| cause.seconds >= profile.seconds * NOTABLE_SHARE;
    let straggler = straggler(profile).filter(is_notable);
    let skew = evened_out(profile).filter(|_| straggler.is_none() && profile.workers > 1);
    let mut causes: Vec<_> = others.into_iter().chain(straggler).filter(is_notable).collect();
    let is_limited = causes.iter().any(|cause| cause.seconds >= profile.seconds * LIMITING_SHARE)
        || io.as_ref().is_some_and(|cause| cause.seconds >= profile.seconds * LIMITING_IO_SHARE);
    causes.extend(io.filter(is_notable));
    causes.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    let first = spill.or_else(|| (!is_limited).then(|| computing(profile)));
    let causes = first.into_iter().chain(causes.into_iter().map(|cause| cause.text));
    std::iter::once(opening).chain(causes.take(MOST_CAUSES)).chain(skew).collect()
}

/// Says that the data was skewed, if that held no worker up.
fn evened_out(profile: &Profile) -> Option<String> {
    // One key is met again by each operator that its rows pass, often under another name.
    let keys: HashSet<_> = profile.decisions.iter().filter_map(|decision| decision.hot_values.as_ref()).collect();
    let splits = profile.decisions.iter().filter(|decision| decision.rule == "skew_split").count();
    let found = match (keys.len(), splits) {
        (0, 0) => return None,
        (keys, 0) => format!("found {}", counted(keys, "hot key")),
        (0, splits) => format!("split {}", counted(splits, "skewed partition")),
        (keys, splits) => {
            format!("found {} and split {}", counted(keys, "hot key"), counted(splits, "skewed partition"))
        }
    };
    Some(format!("The engine {found}, and no one task held it up."))
}

fn spilling(profile: &Profile, waits: Waits) -> Option<String> {
    let spilled = Some(profile.spilled_bytes()).filter(|bytes| *bytes > 0)?;
    if profile.settings.force_spill {
        return Some(format!("It was made to spill {}. SET force_spill = false would help.", format_bytes(spilled)));
    }
    let most = profile.operators().map(|(_, operator)| operator).max_by_key(|operator| operator.bytes_spilled);
    let most = most.filter(|operator| operator.bytes_spilled * 2 > spilled);
    let whose = most.map_or(String::new(), |operator| format!(", mostly for {}", operator.title()));
    let (setting, limit) = profile.memory_limit();
    Some(format!(
        "Memory limited it: {} went to disk{whose}, and making room and using files took {} of the tasks' time. \
         Raising {setting} from {} to about {} would help, or else a faster disk for temp_dir.",
        format_bytes(spilled),
        percent(waits.memory_seconds + waits.io_seconds, profile.tasks().map(running_seconds).sum()),
        format_bytes(limit),
        format_bytes((limit + spilled).next_power_of_two()),
    ))
}

/// The stage in which most time was lost to one task that ran on while other workers were idle.
fn straggler(profile: &Profile) -> Option<Cause> {
    let lost = |spread: &Spread| {
        let times = spread.stage.tasks.iter().map(running_seconds);
        let (longest, even) = (times.clone().fold(0.0, f64::max), times.sum::<f64>() / profile.workers as f64);
        // A stage that waits for its reader is idle too, but not for a task.
        (spread.elapsed - even).min(longest * (1.0 - 1.0 / profile.workers as f64))
    };
    let spreads = profile.stages.iter().filter_map(Spread::of);
    let (seconds, worst) = spreads.map(|spread| (lost(&spread), spread)).max_by(|a, b| a.0.total_cmp(&b.0))?;
    let against = match worst.stage.tasks.len() {
        1 => String::new(),
        tasks => format!(", against a median of {} over {tasks} tasks", time(worst.median)),
    };
    let (name, longest, remedy) = (&worst.stage.name, time(worst.longest), skew_remedy(profile));
    let text =
        format!("Uneven work left workers idle: one task of the stage \"{name}\" took {longest}{against}. {remedy}");
    Some(Cause { seconds, text })
}

fn skew_remedy(profile: &Profile) -> String {
    let settings = &profile.settings;
    let was_declined = |setting: &str| {
        profile.decisions.iter().any(|decision| decision.rule == "skew_declined" && decision.detail.contains(setting))
    };
    let switches = [
        ("adaptive", !settings.adaptive),
        ("skew_join", !settings.skew_join && was_declined("skew_join")),
        ("skew_any_join", was_declined("skew_any_join")),
        ("force_skew_join", was_declined("force_skew_join")),
    ];
    if let Some((name, _)) = switches.into_iter().find(|(_, is_off)| *is_off) {
        return format!("SET {name} = true would let the engine split it.");
    }
    let whole = profile.partitions.iter().filter_map(|record| {
        let (largest, sum) = (*record.before.iter().max()?, record.before.iter().sum::<u64>());
        (largest * 2 > sum && record.before.len() > 2 && largest <= settings.skew_threshold).then_some(largest)
    });
    match whole.max() {
        Some(bytes) => format!("A skew_threshold below {} would split the largest partition.", format_bytes(bytes)),
        None => "No setting divides that task.".into(),
    }
}

fn queued(profile: &Profile) -> Cause {
    let text = format!(
        "It waited {} for other statements to leave it enough memory. A higher memory_limit lets more run at once.",
        time(profile.queued_seconds)
    );
    Cause { seconds: profile.queued_seconds, text }
}

fn serial(profile: &Profile) -> Cause {
    let seconds = (seconds_without_tasks(&profile.stages, profile.seconds) - profile.queued_seconds).max(0.0);
    let first_start = profile.tasks().map(|task| task.start).fold(profile.seconds, f64::min);
    let doing = match (first_start - profile.queued_seconds) * 2.0 > seconds {
        true => "mostly while the statement was planned",
        false => "while stages were planned, or the result waited for its reader",
    };
    Cause { seconds, text: format!("For {} no task ran, {doing}. No setting shortens that.", time(seconds)) }
}

fn files(profile: &Profile, waits: Waits) -> Cause {
    let seconds = waits.io_seconds / profile.workers as f64;
    let text = format!(
        "Reading and writing files took {} of each worker's time. If the data is read often, CREATE TABLE AS keeps it \
         in memory; on a slow disk, more threads keep more reads under way.",
        time(seconds)
    );
    Cause { seconds, text }
}

fn locks(profile: &Profile, waits: Waits) -> Cause {
    let seconds = waits.lock_seconds / profile.workers as f64;
    let text =
        format!("Each worker waited about {} for locks. Fewer threads, or more batch_rows, would help.", time(seconds));
    Cause { seconds, text }
}

/// Time in which tasks had a worker, but the worker had no core.
fn descheduled(profile: &Profile, waits: Waits) -> Cause {
    let off_core: f64 = profile.tasks().map(|task| running_seconds(task) - task.cpu_seconds).sum();
    let seconds = (off_core - waits.io_seconds - waits.memory_seconds - waits.lock_seconds) / profile.workers as f64;
    let remedy = match Settings::default().threads {
        cores if cores < profile.workers => format!("SET threads = {cores}, the number of cores, would help."),
        _ => "Other work was using the machine; no setting helps with that.".into(),
    };
    Cause { seconds, text: format!("Each worker spent about {} without a core. {remedy}", time(seconds)) }
}

fn computing(profile: &Profile) -> String {
    let mut operators: Vec<_> = profile.operators().map(|(_, operator)| operator).collect();
    operators.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    let all: f64 = operators.iter().map(|operator| operator.seconds).sum();
    let largest = operators.iter().take(2).filter(|operator| operator.seconds > all * 0.1);
    let largest: Vec<_> = largest.map(|it| format!("{} in {}", percent(it.seconds, all), it.title())).collect();
    let place = if largest.is_empty() { String::new() } else { format!(", with {}", largest.join(" and ")) };
    let remedy = match Settings::default().threads {
        cores if cores > profile.workers => format!("SET threads = {cores}, the number of cores, would help."),
        _ => "No setting would help much, but more cores would.".into(),
    };
    format!("Processor time limited it{place}. {remedy}")
}
