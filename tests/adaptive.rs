//! The coordinator's decisions and the memory limit, each with proof that its path ran and that the answer held.

mod support;

use evenkeel::{Engine, ErrorKind, Profile};
use support::{engine, run};

/// Seven in ten events have the key 0.
const TABLES: &str = "
    create table users as select range * 1000003 as id, range % 20 as segment from range(20000);
    create table events as
        select case when range % 10 < 7 then 0 else range % 30000 * 1000003 end as user_id, range as cents,
               'a page of some length, number ' || range % 50000 as page
        from range(200000)";

const SMALL_PARTITIONS: &[(&str, &str)] =
    &[("broadcast_threshold", "-1"), ("advisory_partition_size", "1MiB"), ("skew_threshold", "1MiB")];

fn loaded(settings: &[(&str, &str)]) -> Engine {
    let engine = engine(settings);
    engine.sql(TABLES).unwrap();
    engine
}

/// An argument reads both sides, or the events would be aggregated before the join and lose their skew.
fn joined(kind: &str) -> String {
    format!(
        "select segment, count(*), sum(cents + segment), max(page) from events {kind} join users on user_id = id group by 1"
    )
}

/// Runs a query with these settings, and checks its answer against that of the default ones.
fn checked(settings: &[(&str, &str)], sql: &str) -> Profile {
    let (rows, profile) = run(&loaded(settings), sql);
    assert!(rows == run(&loaded(&[]), sql).0, "{sql} differs with {settings:?}");
    profile
}

fn decided(profile: &Profile, rule: &str) -> String {
    let details = profile.decisions.iter().filter(|decision| decision.rule == rule).map(|decision| &*decision.detail);
    details.collect::<Vec<_>>().join("\n")
}

#[test]
fn a_hot_partition_is_split_on_any_side_of_any_join() {
    for kind in ["inner", "left", "right", "full"] {
        let profile = checked(SMALL_PARTITIONS, &joined(kind));
        assert!(decided(&profile, "skew_split").contains("slices"), "{profile}");
        assert!(decided(&profile, "hot_key").contains("user_id = 0 "), "{profile}");
        let text = profile.to_string();
        assert!(text.contains("ShuffledHashJoin(skew=true)") && text.contains("coalesced and skewed"), "{text}");
    }
}

#[test]
fn the_final_plan_names_the_type_of_each_join() {
    let engine = loaded(&[]);
    for (kind, shown) in [("inner", "Inner"), ("left", "Left"), ("full", "Full"), ("semi", "Semi"), ("anti", "Anti")] {
        let profile = run(&engine, &format!("select count(*) from users a {kind} join users b on a.id = b.segment")).1;
        assert!(profile.to_string().contains(&format!("BroadcastHashJoin {shown} on ")), "{profile}");
    }
}

#[test]
fn the_final_plan_names_the_side_that_was_built() {
    for (hinted, side) in [("users", "right"), ("events", "left")] {
        let sql = format!(
            "select /*+ broadcast({hinted}) */ sum(cents + segment) from events full join users on user_id = id"
        );
        let text = run(&loaded(&[("optimizer", "false")]), &sql).1.to_string();
        let line = text.lines().find(|line| line.contains("BroadcastHashJoin")).unwrap();
        assert!(line.contains(&format!("build {side}")), "{text}");
    }
}

#[test]
fn the_line_of_a_hot_join_key_says_what_became_of_its_rows() {
    let settings = [("runtime_filters", "false")];
    let (broadcast, unsplit) = (loaded(&settings), loaded(&[SMALL_PARTITIONS, &[("skew_join", "false")]].concat()));
    for (engine, join, key, remedy) in [
        (&broadcast, "join users on k = id", "NULL", "are dropped"),
        (&broadcast, "left join users on k = id", "NULL", "kept unmatched"),
        (&broadcast, "join users on k is not distinct from id", "NULL", "one shared table"),
        (&broadcast, "join users on k = id", "0", "one shared table"),
        (&unsplit, "join users on k = id", "0", "split as skewed"),
    ] {
        let events = format!("select cents, if(cents % 10 < 7, {key}, cents) as k from events");
        let lines = decided(&run(engine, &format!("select sum(cents + segment) from ({events}) {join}")).1, "hot_key");
        assert!(lines.starts_with(&format!("k = {key} has")) && lines.ends_with(remedy), "{join}: {lines}");
    }
}

#[test]
fn hot_keys_have_the_names_and_the_literals_of_sql() {
    let engine = engine(&[]);
    let key =
        "case range % 7 when 0 then null when 1 then 'NULL' when 2 then '' when 3 then 'it''s' else range::text end";
    let lines = decided(
        &run(&engine, &format!("select count(*) from (select {key} as k from range(800000)) group by k limit 1")).1,
        "hot_key",
    );
    for value in ["NULL", "'NULL'", "''", "'it''s'"] {
        assert!(lines.lines().any(|line| line.starts_with(&format!("k = {value} has"))), "{lines}");
    }
    let tables = "create table t as select if(range % 10 < 7, 0, range) as k, range as v from range(200000);
        create table u as select range as k from range(1000)";
    engine.sql(tables).unwrap();
    for (sql, start) in [
        ("select sum(v + w.k) from t full join u using (k) full join u w using (k) group by k", "k = 0 has"),
        ("select j, median(v) from (select k + 1 as j, v from t) group by j", "j = 1 has"),
        (
            "select max(n) from (select rank() over (partition by k, k + 1 order by v) as n from t)",
            "(k, k + 1) = (0, 1) has",
        ),
    ] {
        engine.sql(&format!("set force_split = {}", !sql.contains("join"))).unwrap();
        let lines = decided(&run(&engine, sql).1, "hot_key");
        assert!(lines.contains(start) && !lines.contains("coalesce"), "{sql}: {lines}");
    }
}

#[test]
fn with_adaptivity_off_nothing_is_decided() {
    let profile = checked(&[SMALL_PARTITIONS, &[("adaptive", "false")]].concat(), &joined("inner"));
    assert!(profile.decisions.is_empty(), "{profile}");
}

#[test]
fn sparks_preset_declines_what_spark_declines() {
    let spark = [&[("preset", "spark")], SMALL_PARTITIONS].concat();
    assert!(checked(&spark, &joined("left")).to_string().contains("SortMergeJoin(skew=true)"));
    assert!(decided(&checked(&spark, &joined("full")), "skew_declined").contains("skew_any_join"));
    let by_key = "select id, max(page || segment) from events join users on user_id = id group by id";
    assert!(decided(&checked(&spark, by_key), "skew_declined").contains("another shuffle"));
    let forced = [&spark[..], &[("spark.sql.adaptive.forceOptimizeSkewedJoin", "true")]].concat();
    assert!(!decided(&checked(&forced, by_key), "skew_split").is_empty());
}

#[test]
fn the_strategy_follows_the_measured_size_both_ways() {
    let promoted = [("broadcast_threshold", "-1"), ("adaptive_broadcast_threshold", "10MiB")];
    assert!(decided(&checked(&promoted, &joined("inner")), "join_switch").contains("ShuffledHash to Broadcast"));
    let demoted = [("adaptive_broadcast_threshold", "1KiB")];
    assert!(decided(&checked(&demoted, &joined("inner")), "join_switch").contains("Broadcast to ShuffledHash"));
}

#[test]
fn a_build_side_that_was_underestimated_is_swapped() {
    // Nothing tells the optimiser how long these lists are.
    let sql = "select count(*), sum(n) from users join (select unnest(range(300000)) as n) on n = id + segment";
    assert!(decided(&checked(&[], sql), "reorder").contains("300000 rows"));
    let unplanned = [("optimizer", "false"), ("broadcast_threshold", "512KiB")];
    assert!(decided(&checked(&unplanned, sql), "join_switch").contains("swapped"));
}

#[test]
fn an_empty_build_side_leaves_the_other_unread() {
    let sql = "select count(*) from events join users on user_id = id where segment + id < 0";
    let profile = checked(&[], sql);
    assert!(!decided(&profile, "empty_input").is_empty());
    assert!(profile.stages.iter().all(|stage| !stage.name.contains("events")), "{profile}");
}

#[test]
fn hints_pick_the_strategy_and_the_tasks() {
    for (hint, word) in
        [("BROADCAST(events)", "BroadcastHash"), ("MERGE(users)", "SortMerge"), ("SHUFFLE_HASH(users)", "ShuffledHash")]
    {
        let text = checked(&[], &joined("inner").replace("select", &format!("select /*+ {hint} */"))).to_string();
        assert!(text.contains(word), "{text}");
    }
    let last_stage = |hint: &str, settings| {
        let profile =
            checked(settings, &format!("select max(page), count(*) from (select /*+ {hint} */ * from events)"));
        (profile.to_string(), decided(&profile, "skew_split"))
    };
    assert!(last_stage("REPARTITION(7)", &[]).0.contains("AQEShuffleRead partitions=7"));
    assert!(last_stage("COALESCE(1)", &[]).0.contains("Repartition coalesce into 1"));
    assert!(last_stage("REBALANCE(user_id)", SMALL_PARTITIONS).1.contains("REBALANCE"));
}

#[test]
fn every_operator_stays_within_a_small_limit_by_spilling() {
    let queries = [
        "select count(*), max(a.page), sum(b.cents) from events a full join events b on a.cents = b.cents + 9 and a.page <= b.page",
        "select count(*), max(m) from (select cents, max(page) as m from events group by cents)",
        "select count(*) from (select distinct page, cents from events)",
        "select cents, page from events order by page desc, cents offset 199990",
        "select count(*) from events a where exists (from events b where a.user_id = b.user_id and b.page <> a.page)",
        "select count(*), max(b.page) from events a join events b on a.cents between b.cents and b.cents + 1 and a.page <> b.page",
    ];
    let (tight, ample) = (loaded(&[("memory_limit", "12MiB"), ("threads", "2")]), loaded(&[]));
    let mut spilled = 0;
    for sql in queries {
        let (rows, profile) = run(&tight, sql);
        assert_eq!(rows, run(&ample, sql).0, "{sql}");
        assert!(profile.peak_memory_bytes <= 12 << 20);
        spilled += profile.counters.get("bytes_spilled").unwrap_or(&0);
    }
    assert!(spilled > 20 << 20, "only {spilled} bytes were spilled");
}

#[test]
fn queries_that_each_need_the_whole_limit_take_turns() {
    let engine = loaded(&[("memory_limit", "12MiB"), ("threads", "2")]);
    let sql = "select count(*) from (select distinct page, cents from events)";
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| assert_eq!(run(&engine, sql).0, [[Some("200000".to_owned())]]));
        }
    });
}

#[test]
fn a_partition_that_does_not_fit_is_partitioned_again() {
    let settings = [("memory_limit", "12MiB"), ("threads", "2"), ("shuffle_partitions", "1")];
    let join = "select count(*), max(a.page || b.page) from events a join events b using (cents)";
    // Keys that are in order would not be shuffled at all.
    let aggregate =
        "select count(*), max(m) from (select cents * 7919 % 200003, max(page) as m from events group by 1)";
    for sql in [join, aggregate] {
        assert!(checked(&settings, sql).counters.contains_key("partitions_repartitioned"), "{sql}");
    }
}

#[test]
fn spilling_names_its_limit_and_its_folder_and_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let failure = |name, value: &str| {
        let engine = engine(&[("memory_limit", "8MiB"), ("temp_dir", folder.path().to_str().unwrap()), (name, value)]);
        let error = engine.sql("create table t as select md5(range::text) from range(400000)").err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Io);
        assert_eq!(run(&engine, "select count(*) from range(10)").0, [[Some("10".to_owned())]]);
        error.to_string()
    };
    assert!(failure("temp_limit", "1MiB").contains("temp_limit is reached"));
    assert!(failure("temp_dir", folder.path().join("missing").to_str().unwrap()).contains("missing"));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn rows_that_have_no_columns_are_not_lost() {
    let engine = engine(&[("memory_limit", "8MiB"), ("threads", "2")]);
    for (sql, answer) in [
        ("select count(*) from range(400000) a where exists (from range(400000) b where a.range > 5)", "399994"),
        ("select count(*) from range(400000) a semi join range(400000) b on true", "400000"),
        ("select /*+ BROADCAST(b) */ sum(b.range) from range(3) a, range(400000) b", "239999400000"),
        ("select count(*) from (select /*+ REBALANCE */ * from range(1000))", "1000"),
        ("select count(*) from (select /*+ REPARTITION */ * from range(1000))", "1000"),
    ] {
        assert_eq!(run(&engine, sql).0, [[Some(answer.to_owned())]], "{sql}");
    }
}

#[test]
fn a_batch_of_long_text_may_be_larger_than_the_limit() {
    let engine = engine(&[("memory_limit", "16MiB"), ("threads", "2")]);
    engine.sql("create table t as select range as n, repeat('x', 10000) as text from range(3000)").unwrap();
    assert_eq!(run(&engine, "select sum(length(text)) from t").0, [[Some("30000000".to_owned())]]);
    let numbers = engine.sql("select range, repeat('x', 10000) from range(3000)").unwrap().flat_map(|batch| {
        arrow::array::AsArray::as_primitive::<arrow::datatypes::Int64Type>(batch.unwrap().column(0)).values().to_vec()
    });
    assert!(numbers.eq(0..3000));
}

#[test]
fn a_hot_group_that_bypassed_the_tables_is_thinned_once() {
    let sql =
        "select count(*), max(n) from (select count(*) as n from range(600000) group by if(range % 10 < 3, -1, range))";
    let (rows, profile) =
        run(&engine(&[("memory_limit", "16MiB"), ("threads", "2"), ("shuffle_partitions", "64")]), sql);
    assert_eq!(rows, [[Some("420001".to_owned()), Some("180000".to_owned())]]);
    assert_eq!(profile.counters["partitions_repartitioned"], 1);
}

#[test]
fn a_limit_ends_an_endless_recursion() {
    for union in ["union", "union all"] {
        let sql = format!(
            "with recursive t(n) as (select 1 {union} select n + 1 from t) select sum(n) from (from t where n % 2 = 0 limit 50)"
        );
        assert_eq!(run(&engine(&[]), &sql).0, [[Some("2550".to_owned())]]);
    }
}

#[test]
fn analyze_counts_what_a_sample_cannot() {
    let engine = loaded(&[]);
    engine.sql("create view pages as select page from events; analyze table pages").unwrap();
    let mut plan = run(&engine, "select distinct page from events").1.final_plan.unwrap();
    while plan.name != "Aggregate" && plan.name != "Distinct" {
        plan = plan.children.remove(0);
    }
    assert!((47_000.0..53_000.0).contains(&plan.estimated_rows.unwrap()), "{plan:?}");
}

#[test]
fn groups_of_clustered_input_are_merged_only_at_the_ends_of_each_task() {
    let engine = engine(&[("threads", "3")]);
    // Each key has three rows, and the text is there to be a second key.
    for (key, groups, is_clustered) in [
        ("i // 3", 200_000, true),
        ("i // 3 * 1000003, 'k' || i // 3", 200_000, true),
        ("'k' || i % 3, i // 6", 300_000, true),
        ("i % 200000", 200_000, false),
        ("if(i = 599999, 100, i // 3)", 200_000, false),
        ("nullif(i // 3, 150000)", 200_000, false),
        ("i * 7919 % 200000", 200_000, false),
    ] {
        let grouped = format!("select count(*) as n, sum(i) as s from range(600000) t(i) group by {key}");
        let (rows, profile) = run(&engine, &format!("select count(*), sum(n), sum(s) from ({grouped})"));
        assert_eq!(rows, run(&engine, &format!("select {groups}, 600000, 179999700000")).0, "{key}");
        let unmerged = profile.counters.get("groups_unmerged").copied().unwrap_or(0);
        assert!(if is_clustered { unmerged > groups * 9 / 10 } else { unmerged == 0 }, "{key}: {profile}");
    }
}
