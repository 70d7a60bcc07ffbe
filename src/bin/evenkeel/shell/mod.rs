//! The shell on a terminal: a prompt with line editing and history, which no error or Ctrl-C ends.

mod complete;
mod editing;
mod tokens;

use std::path::PathBuf;

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{Behavior, CompletionType, Config, Editor};

use self::editing::{Editing, command_for_word};
use crate::runner::Runner;
use crate::{Result, interrupt, output};

const PROMPT: (&str, &str) = ("evenkeel> ", "\x1b[1mevenkeel>\x1b[0m ");
const HISTORY_ENTRIES: usize = 10_000;

pub fn run(runner: &mut Runner) -> Result<()> {
    if runner.has_quit {
        return Ok(());
    }
    let config = Config::builder().behavior(Behavior::PreferTerm).completion_type(CompletionType::List);
    let config = config.completion_show_all_if_ambiguous(true).history_ignore_space(true);
    let mut editor = Editor::<_, FileHistory>::with_config(config.max_history_size(HISTORY_ENTRIES)?.build())?;
    editor.set_helper(Some(Editing { engine: runner.engine }));
    let mut history = history_file();
    history.take_if(|path| path.exists() && !is_kept(editor.load_history(path), path));
    output::note(format_args!("evenkeel {}. Type .help for help, and .quit to leave.", env!("CARGO_PKG_VERSION")));
    runner.timer = true;
    while !runner.has_quit {
        interrupt::stay_in_shell();
        let entry = editor.readline(&PROMPT);
        interrupt::stay_in_shell();
        let entry = match entry {
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => break,
            Err(ReadlineError::Io(cause)) if cause.kind() == std::io::ErrorKind::InvalidData => {
                output::note("Error: the input is not UTF-8 text");
                continue;
            }
            entry => entry?,
        };
        editor.add_history_entry(entry.trim_end())?;
        history.take_if(|path| !is_kept(editor.append_history(path), path));
        match runner.script(command_for_word(&entry).unwrap_or(&entry).as_bytes(), None) {
            Ok(()) => {}
            Err(error) if output::is_closed_pipe(&error) => return Err(error),
            Err(_) if interrupt::is_pending() => output::note("\nCancelled."),
            Err(error) => output::note(format_args!("Error: {error}")),
        }
    }
    Ok(())
}

/// The editor makes this file private to its owner, which must not happen to a device such as /dev/null.
fn history_file() -> Option<PathBuf> {
    let usual = || Some(std::env::home_dir()?.join(".evenkeel_history"));
    let path = std::env::var_os("EVENKEEL_HISTORY").map(PathBuf::from).or_else(usual)?;
    (!path.as_os_str().is_empty() && (path.is_file() || !path.exists())).then_some(path)
}

fn is_kept(access: rustyline::Result<()>, path: &std::path::Path) -> bool {
    access
        .inspect_err(|cause| output::note(format_args!("The history is not kept in '{}': {cause}", path.display())))
        .is_ok()
}
