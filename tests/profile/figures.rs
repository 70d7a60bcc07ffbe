//! What is measured of each operator and stage, and what is concluded from it.

use evenkeel::{OperatorProfile, Profile};
use serde_json::Value;

use super::support::{engine, run};
use super::{hot_join, hot_window, spilling_sort};

fn operators(operator: &OperatorProfile) -> Vec<&OperatorProfile> {
    std::iter::once(operator).chain(operator.children.iter().flat_map(operators)).collect()
}

fn named<'a>(profile: &'a Profile, name: &str) -> &'a OperatorProfile {
    let found = operators(profile.final_plan.as_ref().unwrap()).into_iter().find(|it| it.name.starts_with(name));
    found.unwrap_or_else(|| panic!("no {name} in {profile}"))
}

#[test]
fn a_scan_shows_what_it_pruned_and_filtered_and_its_stage_the_reads() {
    let (engine, folder) = (engine(&[]), tempfile::tempdir().unwrap());
    let file = folder.path().join("numbers.parquet").display().to_string();
    run(&engine, &format!("copy (from range(40000)) to '{file}' (row_group_size 10000)"));
    let sql = format!("select sum(range) from '{file}' where range < 10000 and range % 4 = 0");
    let profile = run(&engine, &sql).1;
    let scan = named(&profile, "Scan");
    assert_eq!((scan.rows, scan.rows_filtered, scan.row_groups_pruned), (2500, 7500, 3), "{profile}");
    assert_eq!(named(&profile, "Aggregate").rows_filtered, 0);
    assert!(profile.stages.iter().any(|stage| stage.waits.io_seconds > 0.0), "{profile}");

    let (text, explained) = run(&engine, &format!("explain analyze {sql}"));
    let text = text[0][0].as_deref().unwrap();
    assert_eq!(text, explained.to_string());
    for part in
        ["rows=2500, estimated=", "row groups pruned=3", "rows filtered=7500", "median", "lock wait", "not measured"]
    {
        assert!(text.contains(part), "{part} is not in {text}");
    }
}

#[test]
fn every_kind_of_filter_counts_what_it_drops() {
    let profile = run(
        &engine(&[]),
        "select range % 100 as k from range(9000) where range % 3 = 0 group by k having sum(range) < 0",
    )
    .1;
    assert_eq!(
        (named(&profile, "Scan").rows_filtered, named(&profile, "Filter").rows_filtered),
        (6000, 100),
        "{profile}"
    );
}

#[test]
fn memory_and_spills_belong_to_the_operator_that_holds_the_rows() {
    let profile = spilling_sort();
    let (window, scan) = (named(&profile, "Window"), named(&profile, "Scan"));
    assert_eq!((window.bytes_spilled, scan.bytes_spilled), (profile.counters["bytes_spilled"], 0), "{profile}");
    assert!((1 << 20..=16 << 20).contains(&window.peak_memory_bytes) && scan.peak_memory_bytes < 1 << 20, "{profile}");
    assert!(profile.stages.iter().any(|stage| stage.waits.memory_seconds > 0.0), "{profile}");
    assert!(profile.memory.is_sorted_by_key(|sample| sample.seconds));
    assert!(profile.memory.iter().all(|sample| sample.peak_bytes <= profile.peak_memory_bytes));
    assert!(profile.findings()[1].contains("mostly for Window"), "{profile}");

    let joined = run(
        &engine(&[]),
        "select sum(a.range + b.range) from range(200000) a join range(100000) b on a.range = b.range * 2",
    )
    .1;
    assert!(named(&joined, "BroadcastHashJoin").peak_memory_bytes > 100_000, "{joined}");
    assert_eq!(named(&joined, "Scan").peak_memory_bytes, 0, "{joined}");
}

#[test]
fn partitions_are_recorded_before_and_after_splitting() {
    let largest = |profile: &Profile| {
        let record = profile.partitions.iter().find(|record| record.owner == "a join").unwrap();
        [&record.before, &record.after].map(|sizes| *sizes.iter().max().unwrap())
    };
    let ([before, after], [unsplit_before, unsplit_after]) =
        (largest(&hot_join(&[])), largest(&hot_join(&[("skew_join", "false")])));
    assert!(after < before && unsplit_after >= unsplit_before, "{before} {after} {unsplit_before} {unsplit_after}");
    assert!(hot_window().partitions.iter().any(|it| it.owner == "a window" && it.after.len() > it.before.len()));
}

/// `profile` as if it had had one stage, of tasks that each kept a worker from the start for so many seconds.
fn with_tasks(mut profile: Profile, seconds: [f64; 3]) -> Profile {
    let mut tasks = profile.stages.iter().flat_map(|stage| &stage.tasks);
    let model = tasks.find(|task| task.stretches().count() == 1).unwrap().clone();
    let task = |(worker, seconds): (usize, f64)| {
        let mut task = model.clone();
        (task.worker, task.start, task.end, task.cpu_seconds) = (worker, 0.0, seconds, seconds);
        task
    };
    profile.stages.truncate(1);
    (profile.stages[0].tasks, profile.stages[0].waits) =
        (seconds.into_iter().enumerate().map(task).collect(), Default::default());
    (profile.seconds, profile.queued_seconds) = (seconds.into_iter().fold(0.0, f64::max), 0.0);
    profile
}

#[test]
fn the_findings_name_the_limit_and_the_setting() {
    let limit_of = |profile: &Profile| profile.findings().remove(1);
    let even = with_tasks(hot_join(&[]), [1.0; 3]);
    assert_eq!(even.findings()[0], "The statement took 1.00 s on 3 workers, busy 100% of that time.");
    assert!(limit_of(&even).starts_with("Processor time limited it"), "{even}");
    assert!(even.findings().last().unwrap().ends_with("and no one task held it up."), "{even}");
    for setting in ["skew_join", "adaptive"] {
        let uneven = with_tasks(hot_join(&[(setting, "false")]), [0.1, 0.1, 2.0]);
        assert!(
            limit_of(&uneven).ends_with(&format!("SET {setting} = true would let the engine split it.")),
            "{uneven}"
        );
    }
    let changed = |change: fn(&mut Profile)| {
        let mut profile = even.clone();
        change(&mut profile);
        limit_of(&profile)
    };
    assert!(changed(|it| it.stages[0].waits.io_seconds = 2.0).starts_with("Reading and writing files"));
    assert!(changed(|it| it.stages[0].waits.lock_seconds = 2.0).contains("for locks"));
    assert!(changed(|it| it.seconds = 3.0).starts_with("For 2.00 s no task ran"));
    assert!(changed(|it| (it.seconds, it.queued_seconds) = (3.0, 2.0)).contains("A higher memory_limit"));
    assert!(
        changed(|it| it.stages[0].tasks.iter_mut().for_each(|task| task.cpu_seconds = 0.2)).contains("without a core")
    );
}

#[test]
fn the_json_has_tasks_and_projections() {
    let (cell, _) = run(&engine(&[]), "explain (analyze, format json) select sum(range) from range(500000)");
    let json: Value = serde_json::from_str(cell[0][0].as_deref().unwrap()).unwrap();
    let tasks = json["stages"].as_array().unwrap().iter().flat_map(|stage| stage["tasks"].as_array().unwrap());
    let longest = tasks.map(|task| task["cpu_seconds"].as_f64().unwrap()).fold(0.0, f64::max);
    let projections = json["projections"].as_array().unwrap();
    assert_eq!(projections.iter().map(|it| it["cores"].as_u64().unwrap()).collect::<Vec<_>>(), [8, 32, 128]);
    let times: Vec<_> =
        projections.iter().map(|it| ["seconds", "best_seconds"].map(|key| it[key].as_f64().unwrap())).collect();
    assert!(longest > 0.0 && times.iter().all(|[whole, best]| *whole >= longest - 1e-6 && best <= whole), "{json}");
}

#[test]
fn without_metering_nothing_is_measured_and_the_rows_are_the_same() {
    let sql = "select a.range % 7, count(*) from range(50000) a join range(9000) b using (range) group by 1";
    let ((rows, profile), (expected, _)) = (run(&engine(&[("metering", "false")]), sql), run(&engine(&[]), sql));
    assert_eq!(rows, expected);
    assert!(profile.stages.iter().all(|stage| stage.tasks.is_empty()) && profile.counters.is_empty(), "{profile}");
    assert!(operators(profile.final_plan.as_ref().unwrap()).iter().all(|it| it.rows == 0 && it.seconds == 0.0));
    assert!(profile.memory.is_empty() && profile.findings()[0].contains("SET metering = true"));
}

#[test]
fn a_hot_key_counts_once_and_repeated_decisions_are_folded() {
    let mut profile = with_tasks(hot_join(&[]), [1.0; 3]);
    let hot = profile.decisions.iter().find(|decision| decision.rule == "hot_key").unwrap().clone();
    profile.decisions = vec![hot; 13];
    profile.decisions[0].detail = "the same key at another operator".into();
    assert!(profile.findings().last().unwrap().contains("found 1 hot key,"), "{profile}");
    for text in [profile.to_string(), profile.to_html()] {
        assert!(text.matches("has about").count() == 1 && text.contains(" (12 times)"), "{text}");
    }
}
