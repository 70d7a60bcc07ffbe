//! What Ctrl-C does. It cancels the running statement, which then removes the files that it has begun. The shell goes
//! on; anything else ends with the usual status, even if the statement is stuck on a pipe.

use std::io;
use std::time::Duration;

use evenkeel::Canceller;
use parking_lot::Mutex;

/// What a shell reports for a program that SIGINT ended.
pub const STATUS: u8 = 130;
const TIME_TO_CLEAN_UP: Duration = Duration::from_secs(30);
/// So many presses end the program though its statement has not stopped.
const PRESSES_TO_LEAVE: u32 = 2;
const PRESSES_TO_LEAVE_SHELL: u32 = 5;

struct State {
    running: Option<Canceller>,
    is_writing: bool,
    in_shell: bool,
    presses: u32,
}

static STATE: Mutex<State> = Mutex::new(State { running: None, is_writing: false, in_shell: false, presses: 0 });

pub fn install() -> Result<(), ctrlc::Error> {
    ctrlc::set_handler(|| {
        let mut state = STATE.lock();
        state.presses += 1;
        let is_over = match state.in_shell {
            true => state.presses >= PRESSES_TO_LEAVE_SHELL,
            false => state.presses >= PRESSES_TO_LEAVE || state.running.is_none() || state.is_writing,
        };
        if is_over {
            leave_after(Duration::ZERO);
        } else if !state.in_shell {
            std::thread::spawn(|| leave_after(TIME_TO_CLEAN_UP));
        }
        state.running.iter().for_each(Canceller::cancel);
    })
}

fn leave_after(time: Duration) {
    std::thread::sleep(time);
    std::process::exit(STATUS.into());
}

/// Makes a write that may wait for its reader for ever, unless Ctrl-C was pressed.
pub fn unless_pending(write: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    STATE.lock().is_writing = true;
    let result = if is_pending() { Ok(()) } else { write() };
    STATE.lock().is_writing = false;
    result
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
