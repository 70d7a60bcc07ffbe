//! Runs a set of queries from eight threads at once inside 512 MiB, checks every answer against that of a run in turn,
//! and compares the throughput of the two.
//!
//! `cargo run --release --example concurrent -- FOLDER_OF_PARQUET_FILES FOLDER_OF_SQL_FILES [THREADS] [MEMORY_LIMIT]`

use std::path::{Path, PathBuf};
use std::time::Instant;

use evenkeel::{BoxError, Engine, Session};

type Answer = Vec<Vec<Option<String>>>;

struct Query {
    name: String,
    sql: String,
}

/// Each file with this extension, and its name without it.
fn files(folder: &str, extension: &str) -> Result<Vec<(String, PathBuf)>, BoxError> {
    let mut paths = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, BoxError>>()?;
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    if paths.is_empty() {
        return Err(format!("there is no .{extension} file in {folder}").into());
    }
    let stem = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    Ok(paths.into_iter().map(|path| (stem(&path), path)).collect())
}

/// Sorted, since rows that tie may come in any order.
fn answer(session: &Session, query: &Query) -> Result<Answer, BoxError> {
    let (mut rows, mut answer) = (session.sql(&query.sql)?, Answer::new());
    while let Some(text) = rows.next_text().map_err(|error| format!("{}: {error}", query.name))? {
        answer.extend(text.rows().map(|row| row.map(|cell| cell.map(str::to_owned)).collect()));
    }
    answer.sort();
    Ok(answer)
}

/// Floats are summed in any order, so they agree to nine digits.
fn agree(a: &Answer, b: &Answer) -> bool {
    let number = |cell: &Option<String>| cell.as_ref().filter(|text| text.contains('.'))?.parse::<f64>().ok();
    let close = |a, b| number(a).zip(number(b)).is_some_and(|(a, b)| (a - b).abs() <= 1e-9 * a.abs());
    a.len() == b.len() && a.iter().flatten().zip(b.iter().flatten()).all(|(a, b)| a == b || close(a, b))
}

fn main() -> Result<(), BoxError> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [data, sql, options @ ..] = &arguments[..] else {
        return Err("give a folder of Parquet files and a folder of .sql files".into());
    };
    let threads: usize = options.first().map_or(Ok(8), |count| count.parse())?;
    let engine = Engine::with_settings([("memory_limit", options.get(1).map_or("512MiB", String::as_str))])?;
    files(data, "parquet")?.iter().try_for_each(|(name, path)| engine.register_path(name, path))?;
    let read = |(name, path)| std::fs::read_to_string(path).map(|sql| Query { name, sql });
    let queries = files(sql, "sql")?.into_iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let answers = queries.iter().map(|query| answer(&engine, query)).collect::<Result<Vec<_>, _>>()?;

    // Each user runs every query, starting from another.
    let user = |number: usize| -> Result<(), BoxError> {
        let session = engine.session();
        for at in (0..queries.len()).map(|step| (step + number * queries.len() / threads) % queries.len()) {
            if !agree(&answer(&session, &queries[at])?, &answers[at]) {
                return Err(format!("{} gave another answer", queries[at].name).into());
            }
        }
        Ok(())
    };
    let started = Instant::now();
    (0..threads).try_for_each(user)?;
    let (in_turn, started) = (started.elapsed().as_secs_f64(), Instant::now());
    std::thread::scope(|scope| {
        let users: Vec<_> = (0..threads).map(|number| scope.spawn(move || user(number))).collect();
        users.into_iter().try_for_each(|user| user.join().expect("a user's thread panicked"))
    })?;
    let at_once = started.elapsed().as_secs_f64();
    println!("{} queries, all with the same answers", threads * queries.len());
    println!("in turn {in_turn:.2} s, at once {at_once:.2} s: {:.0}% of the throughput", 100.0 * in_turn / at_once);
    Ok(())
}
