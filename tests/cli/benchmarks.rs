//! The `bench` and `compare` commands, on a folder of small tables. Nothing here depends on a measured time.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        fs::create_dir(folder.0.path().join("work")).unwrap();
        folder.write("work/Sales.csv", "shop,amount\na,1.5\nb,2.25\na,3\n");
        folder.write("work/notes.txt", "no table");
        folder.write("work/setup.sql", "create view shops as select distinct shop from sales;");
        folder.write("work/q2.sql", "\u{feff}select shop, sum(amount) from sales group by shop;\r\n-- the end\r\n");
        folder.write("work/q10.SQL", "create temp table mine as from shops; from mine");
        folder
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Runs the program, requires its exit status, and gives all that it wrote, with single spaces.
    fn run(&self, arguments: &str, status: i32) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_evenkeel"));
        let output = command.args(arguments.split(' ')).current_dir(&self.0).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{arguments}\n{text}");
        text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
    }
}

fn count(list: &Value) -> usize {
    list.as_array().unwrap().len()
}

#[test]
fn every_variant_and_stream_is_run_and_recorded() {
    let folder = Folder::new();
    let text =
        folder.run("bench work --runs 3 --loaded --workers 1,3 --versus simd=false --streams 2 --json r.json", 0);
    assert_eq!(text.matches(" 2 same in all runs\n").count(), 2, "{text}");
    assert_eq!(text.matches("2 streams ran 4 queries").count(), 4, "{text}");
    let results = folder.json("r.json");
    assert!(results["machine"]["memory_bytes"].as_u64() > Some(0));
    let expected = [("1", "true"), ("1", "false"), ("3", "true"), ("3", "false")];
    assert_eq!(count(&results["variants"]), expected.len());
    for (variant, (threads, simd)) in results["variants"].as_array().unwrap().iter().zip(expected) {
        assert!(variant["settings"]["threads"] == threads && variant["settings"]["simd"] == simd, "{variant}");
        let queries = &variant["queries"];
        assert!(count(queries) == 2 && queries[0]["name"] == "q2" && queries[1]["name"] == "q10", "{queries}");
        assert_eq!((count(&queries[1]["seconds"]), count(&queries[1]["seconds_in_streams"])), (3, 6));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn each_cold_run_begins_afresh() {
    let folder = Folder::new();
    // A second run on one engine would find the table there.
    folder.write("work/once.sql", "create table once as from sales; from once");
    assert!(folder.run("bench work --queries once --runs 2", 1).contains("CREATE TEMP or CREATE OR REPLACE"));
    assert!(folder.run("bench work --queries once --runs 2 --cold", 0).contains(" 3 same in all runs"));
}

#[test]
fn a_query_that_fails_or_varies_does_not_count_and_stops_no_other() {
    let folder = Folder::new();
    folder.write("work/broken.sql", "select missing from sales");
    folder.write("work/varies.sql", "show threads");
    let text = folder.run("bench work --workers 1,2 --runs 1", 1);
    assert!(text.contains("broken (threads=1) FAILED") && text.contains("\"missing\""), "{text}");
    assert!(text.contains("varies (threads=2) DIFFERS") && text.contains("Error: 2 queries"), "{text}");
    assert_eq!(text.matches("same in all runs").count(), 2, "{text}");
    assert!(folder.run("bench work --workers 1,2 --queries varies --answers-vary", 0).contains("unchecked"));
}

#[test]
fn mistakes_are_named() {
    let folder = Folder::new();
    for (arguments, cause) in [
        ("bench nowhere", "cannot list the folder 'nowhere'"),
        ("bench .", "has no .sql files"),
        ("bench work --queries q3", "no query named q3"),
        ("bench work --data .", "the setup failed"),
        ("bench work --versus adaptiv=false", "did you mean \"adaptive\""),
        ("bench work --workers 2,2", "threads=2 is asked for twice"),
        ("compare work/notes.txt work/notes.txt", "not a result file"),
    ] {
        let text = folder.run(arguments, 1);
        assert!(text.contains(cause), "{arguments}: {text}");
    }
    for text in ["", "-- to do\n", "/* later */ ;\n;"] {
        folder.write("work/blank.sql", text);
        assert!(folder.run("bench work", 1).contains("blank.sql' has no statement"));
    }
    fs::remove_file(folder.0.path().join("work/blank.sql")).unwrap();
    folder.write("work/sales.json", "{}");
    assert!(folder.run("bench work", 1).contains("would be the table"));
    assert!(folder.run("bench work --json nowhere/r.json", 2).contains("no folder 'nowhere'"));
    for wrong in ["bench work --runs 0", "bench work --cold --loaded", "tpch --skew 5", "compare a b --threshold nan"] {
        folder.run(wrong, 2);
    }
}

#[test]
fn an_option_that_a_command_would_ignore_is_refused() {
    let folder = Folder::new();
    for (arguments, cause) in [
        ("--format json tpch", "tpch takes no --format; --json"),
        ("--timer bench work", "bench takes no --timer"),
        ("-c from bench work", "SQL cannot be combined"),
        ("compare a b --report r.html", "no query would run"),
        ("tpch --export out --json r.json", "no query would run"),
        ("tpch --queries 3-1", "such as 9, q9 or 1-3"),
    ] {
        let text = folder.run(arguments, 2);
        assert!(text.contains(cause), "{arguments}: {text}");
    }
}

#[test]
fn queries_are_chosen_by_name_or_range_and_exported_over_no_other() {
    let folder = Folder::new();
    let export = "tpch --scale 0.001 --data data --export out --queries q1,3-4,Q09-q10";
    (0..2).for_each(|_| drop(folder.run(export, 0)));
    assert_eq!(folder.0.path().join("out").read_dir().unwrap().count(), 5);
    assert!(["01", "03", "04", "09", "10"].iter().all(|number| !folder.read(&format!("out/q{number}.sql")).is_empty()));
    folder.write("out/q04.sql", "select 'mine'");
    assert!(folder.run(export, 1).contains("q04.sql holds another query"));
    assert_eq!(folder.read("out/q04.sql"), "select 'mine'");
}

#[test]
fn each_query_gets_its_profile() {
    let folder = Folder::new();
    folder.run("bench work --runs 1 --report r.html", 0);
    assert!(folder.read("r-q2.html").contains("group by shop") && folder.read("r-q10.html").contains("from mine"));
}

#[test]
fn a_comparison_tells_changes_from_noise_and_notices_other_answers() {
    let folder = Folder::new();
    let save = |name: &str, options: &str, times: [[f64; 5]; 2]| {
        folder.run(&format!("bench work --json {name}{options}"), 0);
        let mut results = folder.json(name);
        (0..2).for_each(|query| results["variants"][0]["queries"][query]["seconds"] = json!(times[query]));
        folder.write(name, &results.to_string());
    };
    let steady = [1.0, 1.01, 1.0, 0.99, 1.0];
    save("old.json", "", [steady; 2]);
    save("new.json", " --set simd=false", [steady.map(|seconds| seconds * 1.5), [0.9, 1.3, 1.2, 0.95, 1.4]]);
    let text = folder.run("compare old.json new.json", 0);
    assert!(text.contains("+50.0% SLOWER") && text.contains("+20.0% noise") && text.contains("simd was"), "{text}");
    assert!(text.lines().any(|line| line.starts_with("geometric mean 1.0000") && line.contains(" 1.3416 ")), "{text}");
    folder.run("compare old.json new.json --fail-if-slower", 1);
    assert!(folder.run("compare new.json old.json --fail-if-slower", 0).contains("-33.3% faster"));
    folder.write("work/Sales.csv", "shop,amount\na,1.5\nb,2.26\na,3\n");
    save("other.json", "", [steady; 2]);
    let text = folder.run("compare old.json other.json", 1);
    assert!(text.contains("q2 ANSWER CHANGED") && text.contains("+0.0% same"), "{text}");
}
