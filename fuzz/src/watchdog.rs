//! Limits the processor time of an input. The clock on the wall would not do for a fuzzer that runs in idle time.

use std::sync::{Mutex, Once};
use std::time::Duration;

use cpu_time::ProcessTime;
use evenkeel::Canceller;

/// A short text or file can rightly ask for endless work, so its statements are cancelled.
const CANCEL_AFTER: Duration = Duration::from_millis(500);
/// By now they should have stopped.
const ABORT_AFTER: Duration = Duration::from_secs(15);

static INPUT: Mutex<Option<(ProcessTime, Canceller)>> = Mutex::new(None);

pub fn restart() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| drop(std::thread::spawn(watch)));
    *INPUT.lock().unwrap() = Some((ProcessTime::now(), Canceller::default()));
}

pub fn canceller() -> Canceller {
    INPUT.lock().unwrap().as_ref().expect("an input has started").1.clone()
}

fn watch() {
    loop {
        std::thread::sleep(Duration::from_millis(100));
        let Some((started, canceller)) = INPUT.lock().unwrap().clone() else { continue };
        if started.elapsed() > ABORT_AFTER {
            eprintln!("SUMMARY: the input hangs");
            std::process::abort();
        } else if started.elapsed() > CANCEL_AFTER {
            canceller.cancel();
        }
    }
}
