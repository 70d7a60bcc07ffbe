//! What Ctrl-C does. It cancels the running statement, which then removes the files that it has begun. The shell goes
//! on; anything else ends with the usual status, even if the statement is stuck on a pipe.

use std::time::Duration;

use evenkeel::Canceller;
use parking_lot::Mutex;

/// What a shell reports for a program that SIGINT ended.
pub const STATUS: u8 = 130;
const TIME_TO_CLEAN_UP: Duration = Duration::from_secs(2);
/// So many presses, with no prompt between them, end the shell too.
const PRESSES_TO_LEAVE: u32 = 5;

struct State {
    running: Option<Canceller>,
    in_shell: bool,
    presses: u32,
}

static STATE: Mutex<State> = Mutex::new(State { running: None, in_shell: false, presses: 0 });

pub fn install() -> Result<(), ctrlc::Error> {
    ctrlc::set_handler(|| {
        let mut state = STATE.lock();
        state.presses += 1;
        let (running, goes_on) = (state.running.clone(), state.in_shell && state.presses < PRESSES_TO_LEAVE);
        drop(state);
        running.iter().for_each(Canceller::cancel);
        if !goes_on {
            std::thread::sleep(running.map_or(Duration::ZERO, |_| TIME_TO_CLEAN_UP));
            std::process::exit(STATUS.into());
        }
    })
}

/// Forgets earlier presses. Later ones only cancel.
pub fn stay_in_shell() {
    let mut state = STATE.lock();
    (state.in_shell, state.presses) = (true, 0);
}

/// Whether Ctrl-C was pressed and has not been forgotten.
pub fn is_pending() -> bool {
    STATE.lock().presses > 0
}

/// Runs `work` with a canceller that Ctrl-C sets off, also if it was pressed just before.
pub fn cancellable<T>(work: impl FnOnce(&Canceller) -> T) -> T {
    let canceller = Canceller::default();
    STATE.lock().running = Some(canceller.clone());
    if is_pending() {
        canceller.cancel();
    }
    let result = work(&canceller);
    STATE.lock().running = None;
    result
}
