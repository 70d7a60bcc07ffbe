//! The `tpch` command on data that it generates. That needs an optimised build, and so sits behind `large-tests`.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

/// Runs the program in `folder`, requires its exit status, and gives all that it wrote.
fn run(folder: &TempDir, arguments: &str, status: i32) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_evenkeel"));
    let output = command.args(arguments.split(' ')).current_dir(folder).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{arguments}\n{text}");
    text
}

#[test]
fn all_answers_are_right_with_ample_and_with_scarce_memory() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    for options in ["", " --memory-limit=64MiB --set=threads=2", " --set=preset=spark"] {
        let report = run(&folder, &format!("tpch --runs 1 --warmups 0{options}"), 0);
        assert_eq!(report.lines().filter(|line| line.ends_with(" right")).count(), 22, "{report}");
        assert!(report.contains("not audited"));
    }
    run(&folder, "tpch --scale 1 --queries 9 --flamegraph q9.svg --report q9.html", 0);
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert!(read("q9.svg").contains("<svg") && read("q9.html").contains("%green%"));
}

#[test]
fn skewed_keys_still_join_and_adaptivity_changes_no_answer() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let report = run(&folder, "tpch --scale 0.02 --skew 1 --data data --seed 7 --runs 1 --streams 2", 0);
    assert_eq!(report.matches("same in all runs").count(), 22, "{report}");
    assert!(report.contains("adaptive=false") && report.contains("2 streams ran 44 queries"), "{report}");
    assert!(run(&folder, "tpch --scale 0.02 --data data", 1).contains("made with --skew 1"));
    assert!(run(&folder, "tpch --scale 0.03 --skew 1 --data data", 1).contains("check --scale"));

    let engine = evenkeel::Engine::new().unwrap();
    for table in ["lineitem", "orders", "customer", "part", "partsupp", "supplier", "nation"] {
        engine.register_path(table, folder.path().join(format!("data/{table}.parquet"))).unwrap();
    }
    let number = |sql: &str| -> f64 {
        let text = engine.sql(sql).unwrap().next_text().unwrap().unwrap();
        text.rows().flatten().flatten().next().unwrap().parse().unwrap()
    };
    let joined = "select count(*) from lineitem join partsupp on l_partkey = ps_partkey and l_suppkey = ps_suppkey
        join part on l_partkey = p_partkey join supplier on l_suppkey = s_suppkey join orders on l_orderkey = o_orderkey
        join customer on o_custkey = c_custkey and c_custkey % 3 <> 0
        join nation a on s_nationkey = a.n_nationkey join nation b on c_nationkey = b.n_nationkey";
    assert_eq!(number(joined), number("select count(*) from lineitem"));
    for (table, key, keys) in [("lineitem", "l_partkey", 4000), ("orders", "o_custkey", 2000)] {
        let share = number(&format!("select max(n) / sum(n) from (select count(*) as n from {table} group by {key})"));
        let harmonic: f64 = (1..=keys).map(|rank| 1.0 / f64::from(rank)).sum();
        assert!((share * harmonic - 1.0).abs() < 0.1, "{key}: {share}");
    }
}
