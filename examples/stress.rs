//! Stresses the scheduler: 64 workers serve clients that read, drop, cancel and break their queries at random.
//!
//!     cargo run --release --example stress -- SECONDS [SEED]
//!
//! It works in rounds. After each, the engine must be at rest, with the threads, open files and reserved memory that it
//! began with and no larger a heap. It fails on a wrong answer, an unexpected error, or a round that does not end.

#[path = "../tests/faults/workload.rs"]
mod workload;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use evenkeel::{Canceller, Engine, ErrorKind, Result, Usage};
use fastrand::Rng;
use workload::{QUERIES, answer};

const WORKERS: &str = "64";
const CLIENTS: usize = 8;
const QUERIES_PER_CLIENT: usize = 12;
const ROWS: usize = 6000;
/// Far longer than a round takes on a busy machine.
const HANG: Duration = Duration::from_secs(300);
/// What queues, caches and each thread's buffers may grow by.
const HEAP_SLACK: usize = 16 << 20;

/// Each round runs in the next of these. The high limit admits all clients at once, and the low one makes them queue.
const MODES: [&str; 4] = [
    "set memory_limit = 32GiB; set batch_rows = 4096; set force_split = false; set force_spill = false",
    "set force_split = true; set batch_rows = 256",
    "set force_split = false; set force_spill = true",
    "set force_spill = false; set memory_limit = 256MiB",
];
/// A result that is far larger than what may wait for its reader.
const ENDLESS: &str = "select a.range, b.name from range(1000000000) a join facts b on a.range % 1000 = b.id";

static HEAP_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promises are those that `System` asks for.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HEAP_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the block came from `System`, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[derive(Debug)]
struct Footprint {
    threads: usize,
    open_files: usize,
    usage: Usage,
    heap_bytes: usize,
}

impl Footprint {
    fn of(engine: &Engine) -> Self {
        let count = |folder| std::fs::read_dir(folder).map_or(0, Iterator::count);
        let (threads, open_files) = (count("/proc/self/task"), count("/proc/self/fd"));
        Self { threads, open_files, usage: engine.usage(), heap_bytes: HEAP_BYTES.load(Relaxed) }
    }

    /// Waits for the engine to come back to this, since a thread that was joined is listed a little longer.
    fn await_return(&self, engine: &Engine) -> Self {
        let began = Instant::now();
        loop {
            let now = Self::of(engine);
            let is_same = now.threads <= self.threads && now.open_files <= self.open_files && now.usage == self.usage;
            if is_same && now.heap_bytes <= self.heap_bytes + HEAP_SLACK {
                return now;
            }
            assert!(began.elapsed() < HANG / 4, "the engine grew from {self:?} to {now:?}");
            thread::sleep(Duration::from_millis(10));
        }
    }
}

fn resident_mib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok());
    kib.unwrap_or(0_u64) >> 10
}

/// Runs one query in one of the ways that clients do, and says whether it ran to its end.
fn act(engine: &Engine, answers: &[Vec<String>], random: &mut Rng) -> Result<bool> {
    let (pick, canceller) = (random.usize(..QUERIES.len()), Canceller::default());
    let start = |sql| engine.query(sql).cancel_with(&canceller).run();
    let check = || {
        assert!(answer(&mut start(QUERIES[pick])?)? == answers[pick], "a wrong answer to: {}", QUERIES[pick]);
        Ok(true)
    };
    let (way, delay) = (random.u8(..10), Duration::from_micros(1 << random.u8(..16)));
    match way {
        0 => start(QUERIES[pick]).map(|_| false),
        1 => start(QUERIES[pick])?.next().transpose().map(|_| false),
        2 => start(ENDLESS)?.take(random.usize(1..4)).try_for_each(|batch| batch.map(drop)).map(|()| false),
        3..6 => thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(delay);
                canceller.cancel();
            });
            let outcome = match way {
                3 => start(ENDLESS).and_then(|mut rows| rows.try_for_each(|batch| batch.map(drop))).map(|()| false),
                _ => check(),
            };
            outcome.or_else(|error| if error.kind() == ErrorKind::Cancelled { Ok(false) } else { Err(error) })
        }),
        _ => check(),
    }
}

/// Returns how many queries ran to their end.
fn round(engine: &Engine, answers: &[Vec<String>], random: &mut Rng) -> Result<usize> {
    let point = random.choice(["spill_write", "spill_read", "file_read", "reserve", "panic"]).unwrap_or_default();
    let has_faults = random.u8(..4) == 0;
    engine.set("fault", &if has_faults { format!("{point}:{}", random.u8(1..60)) } else { "none".to_owned() })?;
    let client = |mut random: Rng| {
        let outcomes = (0..QUERIES_PER_CLIENT).map(|_| match act(engine, answers, &mut random) {
            Err(error) if has_faults && error.to_string().contains("an injected fault") => Ok(0),
            outcome => outcome.map(usize::from),
        });
        outcomes.sum::<Result<usize>>()
    };
    thread::scope(|scope| {
        let randoms = (0..CLIENTS).map(|_| random.fork());
        let clients: Vec<_> = randoms.map(|random| scope.spawn(|| client(random))).collect();
        clients.into_iter().map(|client| client.join().expect("a client failed")).sum()
    })
}

/// Aborts, which leaves the stacks for a debugger, unless it hears from the sender often enough.
fn watchdog() -> mpsc::Sender<()> {
    let (alive, heard) = mpsc::channel();
    thread::spawn(move || {
        if std::iter::repeat_with(|| heard.recv_timeout(HANG)).find_map(Result::err) == Some(RecvTimeoutError::Timeout)
        {
            eprintln!("a round has not ended in {HANG:?}");
            std::process::abort();
        }
    });
    alive
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut numbers = std::env::args().skip(1).map(|text| text.parse::<u64>());
    let duration = Duration::from_secs(numbers.next().ok_or("usage: stress SECONDS [SEED]")??);
    let mut random = Rng::with_seed(numbers.next().unwrap_or(Ok(1))?);
    let (alive, folder) = (watchdog(), tempfile::tempdir()?);
    let engine = Engine::with_settings([("threads", WORKERS)])?;
    workload::prepare(&engine, folder.path(), ROWS)?;
    let answers = QUERIES.iter().map(|sql| answer(&mut engine.sql(sql)?)).collect::<Result<Vec<_>>>()?;

    let (at_rest, began) = (Footprint::of(&engine), Instant::now());
    println!("at rest: {at_rest:?}");
    let (mut checked, mut next_report) = (0, Duration::ZERO);
    for (rounds, mode) in (1..).zip(MODES.iter().cycle()) {
        engine.sql(mode)?;
        checked += round(&engine, &answers, &mut random)?;
        let (now, elapsed) = (at_rest.await_return(&engine), began.elapsed());
        alive.send(())?;
        let is_last = elapsed >= duration && rounds >= MODES.len();
        if is_last || elapsed >= next_report {
            let (queries, resident) = (rounds * CLIENTS * QUERIES_PER_CLIENT, resident_mib());
            println!("{elapsed:.0?}: {queries} queries, {checked} answers checked, {resident} MiB resident, {now:?}");
            next_report += duration / 30;
        }
        if is_last {
            break;
        }
    }
    Ok(())
}
