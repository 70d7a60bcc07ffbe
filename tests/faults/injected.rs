//! Walks a fault through every step of a statement: the first, the second, and on until a run meets none.
//!
//! Each run gives the right answer or an error that names the fault. After an error the engine holds what it held
//! before, and no file has changed.

use evenkeel::{Engine, ErrorKind};
use tempfile::TempDir;

use crate::workload::{self, QUERIES, answer};
use crate::{contents, engine, open_files_under, run};

const ROWS: usize = 60;

/// A statement with an effect, a query that shows the effect, and what undoes it.
const COMMANDS: &[[&str; 3]] = &[
    ["create table copied as from facts_parquet", "from copied", "drop table copied"],
    [
        "insert into target from facts_csv select id",
        "from target",
        "create or replace table target as select 1::bigint n",
    ],
    ["analyze facts_parquet", "select count(*) from facts_parquet", ""],
    ["copy facts_parquet to 'OUT/old.parquet'", "from 'OUT/old.parquet'", "copy kinds to 'OUT/old.parquet'"],
    ["copy (from facts order by name) to 'OUT/new.csv.gz'", "from 'OUT/new.csv.gz'", ""],
    ["copy facts to 'OUT/new.json'", "from 'OUT/new.json'", ""],
    ["copy (select id from facts) to 'OUT/new.arrow'", "from 'OUT/new.arrow'", ""],
    [
        "copy (select id, v % 3 part from facts) to 'OUT/parts' (format csv, partition_by (part), overwrite_partitions)",
        "from 'OUT/parts'",
        "copy (select 0 id, range % 3 part from range(3)) to 'OUT/parts' (format csv, partition_by (part), overwrite_partitions)",
    ],
];

struct Sweep {
    engine: Engine,
    /// Holds the spill files and the output.
    scratch: TempDir,
    _inputs: TempDir,
    injected: usize,
}

impl Sweep {
    fn new(settings: &[(&str, &str)]) -> Self {
        let (scratch, inputs) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let engine = engine(settings);
        engine.set("temp_dir", scratch.path().to_str().unwrap()).unwrap();
        workload::prepare(&engine, inputs.path(), ROWS).unwrap();
        Self { engine, scratch, _inputs: inputs, injected: 0 }
    }

    fn walk(&mut self, point: &str, suffix: &str, command: [&str; 3]) {
        let [sql, effect, undo] = command.map(|sql| sql.replace("OUT", self.scratch.path().to_str().unwrap()));
        let engine = &self.engine;
        let observe = |rows: Vec<String>| {
            let seen = if effect.is_empty() { rows } else { run(engine, &effect).unwrap() };
            run(engine, &undo).unwrap();
            seen
        };
        let expected = observe(run(engine, &sql).unwrap_or_else(|error| panic!("{sql}: {error}")));
        for nth in 1.. {
            let (fault, before) = (format!("{point}:{nth}{suffix}"), self.state());
            engine.set("fault", &fault).unwrap();
            let outcome = engine.sql(&sql).and_then(|mut rows| Ok((answer(&mut rows)?, rows.profile())));
            engine.set("fault", "none").unwrap();
            match outcome {
                Ok((rows, profile)) => {
                    assert_eq!(observe(rows), expected, "{sql} with {fault}");
                    if !profile.counters.contains_key("faults_injected") {
                        return;
                    }
                }
                Err(error) => {
                    let is_named = point == "cancel" || error.to_string().contains("an injected fault");
                    assert!(is_named && error.kind() == kind_of(point), "{sql} with {fault}: {error:?}");
                    assert_eq!(self.state(), before, "{sql} with {fault}");
                    assert_eq!(run(engine, "select count(*) from kinds").unwrap(), ["30"]);
                }
            }
            self.injected += 1;
        }
    }

    fn state(&self) -> impl PartialEq + std::fmt::Debug + use<> {
        (self.engine.usage().memory_bytes, contents(self.scratch.path()))
    }

    /// Drops the tables, after which the engine must hold nothing.
    fn finish(self, name: &str) {
        run(&self.engine, "drop table if exists facts, kinds, target").unwrap();
        assert_eq!(self.engine.usage(), Default::default());
        assert!(open_files_under(self.scratch.path()).is_empty());
        assert!(self.injected > 0);
        println!("{name}: {} faults injected", self.injected);
    }
}

fn kind_of(point: &str) -> ErrorKind {
    match point {
        "reserve" => ErrorKind::OutOfMemory,
        "cancel" => ErrorKind::Cancelled,
        "panic" => ErrorKind::Internal,
        _ => ErrorKind::Io,
    }
}

fn sweep(name: &str, point: &str, suffixes: &[&str], settings: &[(&str, &str)]) {
    let mut sweep = Sweep::new(settings);
    run(&sweep.engine, COMMANDS[1][2]).unwrap();
    for command in QUERIES.iter().map(|sql| [sql, "", ""]).chain(COMMANDS.iter().copied()) {
        suffixes.iter().for_each(|suffix| sweep.walk(point, suffix, command));
    }
    sweep.finish(name);
}

const ONCE: &[&str] = &[""];
const ONCE_AND_LASTING: &[&str] = &["", "+"];
const SPILLING: &[(&str, &str)] = &[("force_spill", "true")];
/// Also puts small stages on the workers.
const SPLITTING: &[(&str, &str)] = &[("force_split", "true")];

macro_rules! sweeps {
    ($($name:ident: $point:literal, $suffixes:expr, $settings:expr;)+) => {$(
        #[test]
        fn $name() {
            sweep(stringify!($name), $point, $suffixes, $settings);
        }
    )+};
}

sweeps! {
    spill_writes: "spill_write", ONCE_AND_LASTING, SPILLING;
    spill_reads: "spill_read", ONCE_AND_LASTING, SPILLING;
    file_reads: "file_read", ONCE_AND_LASTING, &[];
    file_writes: "file_write", ONCE_AND_LASTING, &[];
    reservations: "reserve", ONCE_AND_LASTING, &[];
    reservations_while_spilling: "reserve", ONCE_AND_LASTING, SPILLING;
    cancellations: "cancel", ONCE, &[];
    cancellations_of_split_tasks: "cancel", ONCE, SPLITTING;
    panics: "panic", ONCE, SPLITTING;
}

#[test]
fn evictions_under_a_tight_limit() {
    let mut sweep = Sweep::new(&[("threads", "1"), ("memory_limit", "8MiB")]);
    let sql = "select count(*), sum(n) from (select hash(range) h, count(*) n from range(400000) group by h)";
    ONCE_AND_LASTING.iter().for_each(|suffix| sweep.walk("spill_write", suffix, [sql, "", ""]));
    sweep.finish("evictions_under_a_tight_limit");
}
