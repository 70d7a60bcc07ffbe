//! Profiles as users get them: the figures, the report in a browser, the trace, and flamegraphs.

mod browser;
mod command;
mod figures;
mod flamegraph;
mod report;
#[path = "../support/mod.rs"]
mod support;

use evenkeel::Profile;
use support::{engine, run};

/// Text that would be markup, a script or another frame if it were not escaped.
const HOSTILE: &str = r#"</pre></svg>]]><img id="x" src=x onerror=alert(1)><script>alert(2)</script>&amp;"; 7"#;

/// Joins on a hostile key that 70% of the rows share.
fn hot_join(settings: &[(&str, &str)]) -> Profile {
    let sizes = [("skew_threshold", "64KiB"), ("advisory_partition_size", "64KiB")];
    let sql = format!(
        "select /*+ SHUFFLE_HASH(users) */ count(*)
         from (select case when range % 10 < 7 then '{HOSTILE}' else (range % 5000)::text end as id from range(150000)) events
         join (select range::text as id from range(5000) union all select '{HOSTILE}') users using (id)"
    );
    run(&engine(&[&sizes, settings].concat()), &sql).1
}

/// A window over one hostile key. Its hot key is found by counting, where a join's is sampled.
fn hot_window() -> Profile {
    let sql = format!(
        "select max(n) from (
             select row_number() over (partition by k order by range) as n
             from (select range, case when range % 10 < 8 then '{HOSTILE}' else range::text end as k from range(20000)))"
    );
    run(&engine(&[("force_split", "true")]), &sql).1
}

fn spilling_sort() -> Profile {
    let sql = "select count(*) from (select lag(range) over (order by hash(range)) as before from range(1500000)) where before > 0";
    run(&engine(&[("memory_limit", "16MiB"), ("threads", "2")]), sql).1
}
