//! Joins on a key that 70% of the rows share, with splitting off and on: `cargo run --release --example hot_key`.
//! Given the name of an SVG file, it draws the two timelines there.

use evenkeel::{Engine, Profile};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const RUNS: usize = 5;
const TABLES: &str = "
    create table users as select range * 1000003 as id, range % 20 as segment from range(500000);
    create table events as
        select case when range % 10 < 7 then 0 else range % 500000 * 1000003 end as user_id, md5(range::text) as page
        from range(6000000)";

// The hint stands in for a build side that is too large to broadcast.
const QUERY: &str = "
    select /*+ SHUFFLE_HASH(users) */ segment, max(md5(page || segment))
    from events join users on user_id = id group by segment";

fn run(engine: &Engine) -> Result<Profile> {
    let mut rows = engine.sql(QUERY)?;
    rows.try_for_each(|batch| batch.map(drop))?;
    Ok(rows.profile())
}

/// The median of a few runs.
fn measure(engine: &Engine, adaptive: &str) -> Result<Profile> {
    engine.set("adaptive", adaptive)?;
    let mut profiles = (0..RUNS).map(|_| run(engine)).collect::<Result<Vec<_>>>()?;
    profiles.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let profile = profiles.swap_remove(RUNS / 2);
    let tasks = profile.stages.iter().flat_map(|stage| &stage.tasks);
    let longest = tasks.map(|task| task.cpu_seconds).fold(0.0, f64::max);
    println!("adaptive = {adaptive}: {:.0} ms, longest task {:.1} ms", profile.seconds * 1e3, longest * 1e3);
    profile.decisions.iter().for_each(|decision| println!("  {}: {}", decision.rule, decision.detail));
    Ok(profile)
}

fn main() -> Result<()> {
    let engine = Engine::with_settings([("advisory_partition_size", "4MiB")])?;
    engine.sql(TABLES)?;
    let (whole, split) = (measure(&engine, "false")?, measure(&engine, "true")?);
    if let Some(path) = std::env::args_os().nth(1) {
        std::fs::write(
            path,
            Profile::timelines_svg(&[("Splitting off (adaptive = false)", &whole), ("Splitting on", &split)]),
        )?;
    }
    Ok(())
}
