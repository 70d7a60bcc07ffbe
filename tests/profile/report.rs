//! The report in a browser, and the trace.

use std::collections::BTreeMap;

use evenkeel::Profile;
use serde_json::{Value, json};

use super::support::{engine, run};
use super::{HOSTILE, browser, hot_join, hot_window, spilling_sort};

fn rename_a_stage(profile: &mut Profile) {
    profile.stages.iter_mut().find(|stage| !stage.tasks.is_empty()).unwrap().name = HOSTILE.into();
}

#[test]
fn the_report_shows_every_part_and_keeps_text_as_text() {
    let mut profile = hot_join(&[]);
    profile.stages.iter_mut().for_each(|stage| stage.tasks.retain(|task| !task.on_caller));
    profile.decisions.extend(hot_window().decisions);
    rename_a_stage(&mut profile);
    let page = browser::evaluate(
        &profile.to_html(),
        "{
            first: document.querySelector('p').textContent,
            sql: document.getElementById('sql').textContent,
            intruders: all('img, script, link, iframe, [src], [href], [onerror]').length,
            tasks: all('.task').length,
            drawn: all('.task').some(task => task.getBoundingClientRect().width > 1),
            overflows: document.documentElement.scrollWidth > innerWidth,
            bars: [...section('Partitions').querySelectorAll('svg')].map(it => it.querySelectorAll('rect').length),
            text: Object.fromEntries(all('section').map(it => [it.firstChild.textContent, it.textContent])),
        }",
    );
    assert_eq!((&page["first"], &page["sql"]), (&json!(profile.findings()[0]), &json!(profile.sql)));
    assert_eq!((&page["intruders"], &page["drawn"], &page["overflows"]), (&json!(0), &json!(true), &json!(false)));
    let tasks = profile.stages.iter().flat_map(|stage| &stage.tasks);
    assert_eq!(page["tasks"], tasks.flat_map(|task| task.stretches()).count());
    let join = profile.partitions.iter().find(|record| record.owner == "a join").unwrap();
    assert_eq!((&page["bars"][0], &page["bars"][1]), (&json!(join.before.len()), &json!(join.after.len())));
    let expected = [
        ("Timeline", "worker 2"),
        ("Hot keys", HOSTILE),
        ("Decisions", "is split into"),
        ("Final plan", "ShuffledHashJoin(skew=true)"),
        ("Final plan", HOSTILE),
        ("Initial plan", HOSTILE),
        ("Stages", HOSTILE),
        ("Projection", "not a measurement"),
        ("Projection", "128 cores"),
        ("Counters and settings", "skew_threshold"),
    ];
    for (section, text) in expected {
        assert!(page["text"][section].as_str().unwrap().contains(text), "{section} lacks {text}: {page}");
    }
}

#[test]
fn the_report_of_a_spilling_query_draws_the_spill_and_names_the_setting() {
    let page = browser::evaluate(
        &spilling_sort().to_html(),
        "{
            findings: document.getElementById('findings').textContent,
            heights: all('.reserved, .spilled').map(path => path.getBoundingClientRect().height > 5),
            limits: all('.limit').length,
        }",
    );
    assert!(page["findings"].as_str().unwrap().contains("Raising memory_limit from 16.0 MiB"), "{page}");
    assert_eq!((&page["heights"], &page["limits"]), (&json!([true, true]), &json!(1)));
}

/// 100,000 tasks on 64 workers, in 2,000 stages.
fn crowded() -> Profile {
    let mut profile = run(&engine(&[]), "select sum(range) from range(100000)").1;
    let mut stage = profile.stages.iter().find(|stage| !stage.tasks.is_empty()).unwrap().clone();
    let model = stage.tasks[0].clone();
    (profile.workers, profile.seconds) = (64, 2.0);
    profile.stages.clear();
    for number in 0..2000_u32 {
        let task = |at: usize| {
            let mut task = model.clone();
            (task.worker, task.on_caller) = ((at + number as usize) % 64, false);
            (task.start, task.end) = (f64::from(number) / 1e3, (f64::from(number) + 0.9) / 1e3);
            task
        };
        (stage.name, stage.tasks) = (format!("stage {number}"), (0..50).map(task).collect());
        profile.stages.push(stage.clone());
    }
    profile
}

#[test]
fn a_hundred_thousand_tasks_make_a_small_page_that_leaves_none_out() {
    let html = crowded().to_html();
    assert!(html.len() < 2 << 20, "{} bytes", html.len());
    let page = browser::evaluate(
        &html,
        r"{
            elements: all('*').length,
            tasks: all('.task').reduce((sum, box) => sum + Number(box.textContent.match(/\n(\d+) task/)[1]), 0),
        }",
    );
    assert!(page["elements"].as_u64().unwrap() < 20_000, "{page}");
    assert_eq!(page["tasks"], 100_000);
}

#[test]
fn a_picture_of_timelines_is_well_formed() {
    let profile = run(&engine(&[]), "select sum(range) from range(100000)").1;
    let dom = browser::load("runs.svg", &Profile::timelines_svg(&[(HOSTILE, &profile), ("\u{0}\u{ffff}", &profile)]));
    assert!(dom.contains("&lt;img id=") && dom.contains("class=\"task "), "{dom}");
    assert!(!dom.contains("<img") && !dom.contains("parsererror"), "{dom}");
}

#[test]
fn a_statement_that_ran_nothing_has_a_report_and_a_trace() {
    for profile in [run(&engine(&[]), "set threads = 2").1, Profile::default()] {
        let html = profile.to_html();
        assert!(html.contains("Final plan") && !html.contains("NaN") && !html.contains("inf%"), "{html}");
        assert!(serde_json::from_str::<Value>(&profile.to_trace()).unwrap()["traceEvents"].is_array());
    }
}

#[test]
fn the_trace_has_every_task_on_its_workers_track_and_none_overlap() {
    let mut profile = hot_join(&[]);
    rename_a_stage(&mut profile);
    let trace: Value = serde_json::from_str(&profile.to_trace()).unwrap();
    let of_phase =
        |phase: &'static str| trace["traceEvents"].as_array().unwrap().iter().filter(move |it| it["ph"] == phase);
    let mut tracks = BTreeMap::<_, Vec<_>>::new();
    for slice in of_phase("X") {
        let [track, start, length] = ["tid", "ts", "dur"].map(|key| slice[key].as_u64().unwrap());
        tracks.entry(track).or_default().push((start, start + length));
    }
    for slices in tracks.values_mut() {
        slices.sort_unstable();
        assert!(slices.is_sorted_by(|earlier, later| earlier.1 <= later.0), "{slices:?}");
    }
    let stretches = profile.stages.iter().flat_map(|stage| &stage.tasks).flat_map(|task| task.stretches());
    assert_eq!(of_phase("X").count(), stretches.count() + 1);
    assert!(of_phase("X").any(|slice| slice["name"] == HOSTILE));
    assert!(of_phase("X").any(|slice| slice["args"]["sql"] == profile.sql));
    assert!(of_phase("i").any(|event| event["name"] == "skew_split"));
    assert_eq!((of_phase("b").count(), of_phase("C").count()), (of_phase("e").count(), profile.memory.len()));
}
