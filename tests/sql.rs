//! Replays every sqllogictest file under tests/sql in each mode. `SLT=text` keeps the files whose path has that text.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use evenkeel::{Engine, Error, ResultKind};
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

/// The names of the counters that some statement raised.
type Raised = Arc<Mutex<BTreeSet<&'static str>>>;

struct Database {
    engine: Engine,
    raised: Raised,
}

impl DB for Database {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let mut result = self.engine.sql(sql)?;
        let mut rows = Vec::new();
        while let Some(text) = result.next_text()? {
            rows.extend(text.rows().map(|row| row.map(spell).collect()));
        }
        self.raised.lock().unwrap().extend(result.profile().counters.into_keys());
        Ok(match result.kind() {
            ResultKind::Command => DBOutput::StatementComplete(0),
            _ => DBOutput::Rows { types: vec![DefaultColumnType::Any; result.schema().fields().len()], rows },
        })
    }
}

fn spell(cell: Option<&str>) -> String {
    cell.map_or("NULL", |text| if text.is_empty() { "(empty)" } else { text }).to_owned()
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        return path.read_dir().unwrap().flat_map(|entry| files_under(&entry.unwrap().path())).collect();
    }
    path.extension().filter(|extension| *extension == "slt").map(|_| path.to_owned()).into_iter().collect()
}

fn replay(mode: &str, settings: &[(&str, &str)], proof: Option<&str>) {
    let filter = std::env::var("SLT").unwrap_or_default();
    let mut files = files_under(Path::new("tests/sql"));
    files.retain(|file| file.to_string_lossy().contains(&filter));
    // When all keys collide, the time grows with the square of their number.
    files.retain(|file| mode != "constant_hash" || !file.to_string_lossy().contains("large"));
    files.sort();
    assert!(!files.is_empty(), "no test file matches SLT={filter}");
    let raised = Raised::default();
    let failure = |file| {
        let mut runner = Runner::new(|| async {
            let engine =
                Engine::with_settings([("threads", "2"), ("pin_workers", "false")].iter().chain(settings).copied())?;
            Ok(Database { engine, raised: Arc::clone(&raised) })
        });
        runner.add_label(mode);
        runner.run_file(file).err().map(|error| error.display(false).to_string())
    };
    let failures: Vec<_> = files.iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{} of {} files failed:\n\n{}", failures.len(), files.len(), failures.join("\n"));
    // A few files need not reach every path.
    if let Some(counter) = proof.filter(|_| filter.is_empty()) {
        assert!(raised.lock().unwrap().contains(counter), "no statement raised the counter {counter}");
    }
}

macro_rules! modes {
    ($($mode:ident: $settings:expr, $proof:expr;)+) => {$(
        #[test]
        fn $mode() {
            replay(stringify!($mode), &$settings, $proof);
        }
    )+};
}

modes! {
    one_worker: [("threads", "1")], None;
    many_workers: [("threads", "5")], None;
    tiny_batches: [("batch_rows", "3")], None;
    scalar_kernels: [("simd", "false")], None;
    optimizer_off: [("optimizer", "false")], None;
    forced_spill: [("force_spill", "true")], Some("bytes_spilled");
    forced_split: [("force_split", "true")], Some("tasks_split");
    constant_hash: [("constant_hash", "true")], None;
    large_estimates: [("estimate_scale", "100000")], None;
    broadcast_joins: [("join_strategy", "broadcast")], Some("broadcast_joins");
    shuffled_hash_joins: [("join_strategy", "shuffled_hash")], Some("shuffled_hash_joins");
    sort_merge_joins: [("join_strategy", "sort_merge")], Some("sort_merge_joins");
}
