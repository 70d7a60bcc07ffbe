//! Makes a finding of every panic, even one that the engine catches.
//!
//! By default a panic aborts, and libFuzzer saves the input. If `FUZZ_FINDINGS` names a folder, the shortest input for
//! each kind of panic is saved there and the run goes on.

use std::panic::{self, PanicHookInfo};
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

use crate::{Target, watchdog};

/// The place and the message of the present input's first panic.
static FIRST_PANIC: Mutex<Option<(String, String)>> = Mutex::new(None);

static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let folder = std::env::var_os("FUZZ_FINDINGS")?;
    panic::set_hook(Box::new(note));
    Some(folder.into())
});

fn note(panic: &PanicHookInfo) {
    let place = panic.location().map(ToString::to_string).unwrap_or_default();
    FIRST_PANIC.lock().unwrap().get_or_insert((place, panic.payload_as_str().unwrap_or_default().into()));
}

pub fn run(target: Target, input: &[u8]) {
    watchdog::restart();
    let Some(folder) = &*FOLDER else { return target(input) };
    _ = panic::catch_unwind(|| target(input));
    let Some((place, message)) = FIRST_PANIC.lock().unwrap().take() else { return };
    let file = place.rsplit('/').next().unwrap_or_default().replace(':', "-");
    let words: String = message.chars().filter(char::is_ascii_alphabetic).take(24).collect();
    let saved = folder.join(format!("{file}-{words}.input"));
    if saved.metadata().is_ok_and(|known| known.len() <= input.len() as u64) {
        return;
    }
    std::fs::write(&saved, input).unwrap();
    std::fs::write(saved.with_extension("txt"), format!("{place}\n{message}\n")).unwrap();
}
