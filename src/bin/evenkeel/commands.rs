//! The dot commands: what they are called, and what they take.

use clap::ValueEnum;

use crate::Result;
use crate::output::Format;

pub enum Action<'a> {
    Help,
    Tables,
    Schema(Option<&'a str>),
    Mode(Format),
    Headers(bool),
    MaxRows(usize),
    MaxWidth(usize),
    Read(&'a str),
    Timer(bool),
    Quit,
}

/// Each command's name, argument and meaning.
pub const COMMANDS: &[(&str, &str, &str)] = &[
    (".help", "", "Show this list"),
    (".tables", "", "List the tables and views"),
    (".schema", "[TABLE]", "Show the columns of a table, or of every table"),
    (".mode", "FORMAT", "Write results as table, line, csv, tsv, json, jsonl or markdown"),
    (".headers", "on|off", "Show or leave out the column names"),
    (".maxrows", "N", "Show at most N rows of a table; 0 shows all"),
    (".maxwidth", "N", "Cut tables to N characters, not to the window; 0 cuts nothing"),
    (".read", "FILE", "Run a file of SQL"),
    (".timer", "on|off", "Show or leave out each statement's time"),
    (".quit", "", "Leave; so do .exit and Ctrl-D"),
];

pub fn help() -> String {
    let lines =
        COMMANDS.iter().map(|(name, argument, meaning)| format!("{:17} {meaning}\n", format!("{name} {argument}")));
    lines.collect::<String>()
        + "\nEnd a statement with a semicolon. Tab completes, and Ctrl-C cancels.\n\
           Query a file by its name, as in: from 'trips.parquet' limit 5;"
}

pub fn parse(line: &str) -> Result<Action<'_>> {
    let line = line.trim().trim_end_matches(';');
    let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let (name, argument) = (name.to_lowercase(), unquoted(argument.trim()));
    let switch = ["off", "on"].iter().position(|word| word.eq_ignore_ascii_case(argument)).map(|at| at == 1);
    let given = Some(argument).filter(|it| !it.is_empty());
    let action = match name.as_str() {
        ".help" => Some(Action::Help),
        ".tables" => given.is_none().then_some(Action::Tables),
        ".schema" => Some(Action::Schema(given)),
        ".mode" => Format::from_str(argument, true).ok().map(Action::Mode),
        ".headers" | ".header" => switch.map(Action::Headers),
        ".maxrows" => argument.parse().ok().map(Action::MaxRows),
        ".maxwidth" => argument.parse().ok().map(Action::MaxWidth),
        ".read" => given.map(Action::Read),
        ".timer" => switch.map(Action::Timer),
        ".quit" | ".exit" | ".q" => Some(Action::Quit),
        _ => None,
    };
    action.ok_or_else(|| match COMMANDS.iter().find(|(known, ..)| *known == name) {
        Some((name, argument, meaning)) => format!("usage: {name} {argument}\n  {meaning}").into(),
        None => format!("there is no command \"{name}\"; .help lists them").into(),
    })
}

fn unquoted(text: &str) -> &str {
    ['\'', '"'].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text)
}
