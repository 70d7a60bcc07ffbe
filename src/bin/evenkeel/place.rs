//! Turns the place in an error, which the engine counts within one statement, into a place in the whole script.

use evenkeel::ScriptStep;

const HEADING: &str = "\n  at line ";

/// `None` if the message points nowhere, or into another text, such as a view's.
pub fn in_script(message: &str, step: &ScriptStep) -> Option<String> {
    let (cause, place) = message.rsplit_once(HEADING)?;
    let (numbers, excerpt) = place.split_once(":\n")?;
    let (line, column) = numbers.split_once(", column ")?;
    let (lines_before, column) = (line.parse::<usize>().ok()?.checked_sub(1)?, column.parse::<usize>().ok()?);
    let own_line = step.text.lines().nth(lines_before)?.replace(char::is_control, " ");
    let (line, column) = (step.line + lines_before, if lines_before == 0 { step.column + column - 1 } else { column });
    own_line
        .contains(excerpt.lines().next()?.trim())
        .then(|| format!("{cause}{HEADING}{line}, column {column}:\n{excerpt}"))
}
