//! What Tab offers, judged by the token before the cursor and by the tables that the statement names.

use std::path::Path;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use evenkeel::Engine;
use rustyline::completion::Pair;

use super::tokens::{Kind, Token, tokens};
use crate::commands::COMMANDS;
use crate::names;
use crate::output::{Format, is_printable};

/// Finding the columns of a large text file means reading it, and nobody waits long for Tab.
const TIME_TO_FIND_COLUMNS: Duration = Duration::from_secs(2);
const BEFORE_TABLE: &[&str] = &["from", "join", "into", "table", "view", "describe", "summarize", "copy"];

/// Where the text to replace starts, and what could replace it.
pub fn complete(engine: &Engine, entry: &str, cursor: usize) -> (usize, Vec<Pair>) {
    let line = entry[..cursor].rsplit('\n').next().unwrap_or_default();
    let (typed, mut offers) = match entry.starts_with('.') && line.starts_with('.') {
        true => in_command(engine, line),
        false => in_sql(engine, entry, cursor),
    };
    offers.retain(|offer| offer.replacement.chars().all(is_printable));
    offers.sort_by(|a, b| a.replacement.cmp(&b.replacement));
    offers.dedup_by(|a, b| a.replacement == b.replacement);
    (cursor - typed.len(), offers)
}

fn in_command<'a>(engine: &Engine, line: &'a str) -> (&'a str, Vec<Pair>) {
    let Some((command, typed)) = line.split_once(' ') else {
        return (line, starting_with(line, COMMANDS.iter().map(|(name, ..)| *name)));
    };
    let typed = typed.trim_start_matches([' ', '\'', '"']);
    let formats = Format::value_variants().iter().filter_map(|it| Some(it.to_possible_value()?.get_name().to_owned()));
    let offers = match command {
        ".read" => paths(typed),
        ".schema" => starting_with(typed, engine.table_names().unwrap_or_default()),
        ".mode" => starting_with(typed, formats),
        ".timer" | ".headers" => starting_with(typed, ["on", "off"]),
        _ => Vec::new(),
    };
    (typed, offers)
}

fn in_sql<'a>(engine: &Engine, entry: &'a str, cursor: usize) -> (&'a str, Vec<Pair>) {
    let mut before = tokens(&entry[..cursor]);
    let typed = before.pop_if(|last| !matches!(last.kind, Kind::Space | Kind::Symbol));
    let typed = match typed {
        Some(token) if token.kind == Kind::Unfinished && token.text.starts_with('\'') => {
            let mut offers = paths(&token.text[1..].replace("''", "'"));
            for Pair { replacement, .. } in &mut offers {
                let is_open = !replacement.ends_with('/') && !entry[cursor..].starts_with('\'');
                *replacement = replacement.replace('\'', "''") + if is_open { "'" } else { "" };
            }
            return (&token.text[1..], offers);
        }
        Some(token) if token.kind == Kind::Word || token.kind == Kind::Unfinished => token.text,
        Some(_) => return ("", Vec::new()),
        None => "",
    };
    let after = tokens(&entry[cursor..]);
    let before = significant(before.rsplit(|token| token.text == ";").next().unwrap_or_default());
    let after = significant(after.split(|token| token.text == ";").next().unwrap_or_default());
    (typed, words(engine, typed, &before, &after))
}

fn significant<'a>(tokens: &[Token<'a>]) -> Vec<Token<'a>> {
    tokens.iter().filter(|token| !matches!(token.kind, Kind::Space | Kind::Comment)).copied().collect()
}

fn words(engine: &Engine, typed: &str, before: &[Token], after: &[Token]) -> Vec<Pair> {
    let tables = engine.table_names().unwrap_or_default();
    let statement = [before, after].concat();
    let shouts = typed.chars().any(char::is_uppercase) && !typed.chars().any(char::is_lowercase);
    let in_case = |word: &str| if shouts { word.to_uppercase() } else { word.to_owned() };
    let keywords = || starting_with(typed, names::keywords().map(in_case));
    let functions = || {
        let names = engine.function_names().unwrap_or_default();
        starting_with(typed, names.iter().filter(|name| !names::is_keyword(name)).map(|name| in_case(name) + "("))
    };
    match before {
        [] => keywords(),
        [first] if first.is(&["set", "reset", "show"]) => {
            let others = ["all", "tables"].map(in_case).into_iter().filter(|_| first.is(&["show"]));
            let settings = engine.settings().unwrap_or_default();
            starting_with(typed, settings.iter().map(|setting| setting.name.to_owned()).chain(others))
        }
        [.., last] if last.is(BEFORE_TABLE) => {
            let offers = as_names(typed, &tables);
            if offers.is_empty() && !typed.is_empty() {
                keywords().into_iter().chain(functions()).collect()
            } else {
                offers
            }
        }
        [.., qualifier, dot] if dot.text == "." => {
            as_names(typed, &columns(engine, &statement, &tables, Some(qualifier)))
        }
        _ => {
            let mut offers = as_names(typed, &columns(engine, &statement, &tables, None));
            if !typed.is_empty() {
                offers.extend(as_names(typed, &tables).into_iter().chain(keywords()).chain(functions()));
            }
            offers
        }
    }
}

/// The columns of the tables and files that the statement names, or of every table if it names none yet.
fn columns(engine: &Engine, statement: &[Token], tables: &[String], qualifier: Option<&Token>) -> Vec<String> {
    let is_source = |token: &Token| match token.kind {
        Kind::Text => is_stored(&token.text.trim_matches('\'').replace("''", "'")),
        _ => tables.iter().any(|table| token.is(&[table, &names::quoted(table)])),
    };
    let mut sources: Vec<_> = (0..statement.len()).filter(|&at| is_source(&statement[at])).collect();
    if let Some(qualifier) = qualifier {
        // A table goes by its name, or by the alias that follows it, perhaps after AS or a bracket.
        let alias = |at: usize| statement[at + 1..].iter().find(|token| !token.is(&["as", ")"]));
        let is_meant = |at: &usize| alias(*at).into_iter().chain([&statement[*at]]).any(|it| it.is(&[qualifier.text]));
        if sources.iter().any(is_meant) {
            sources.retain(is_meant);
        }
    }
    let mut sources: Vec<_> = sources.into_iter().map(|at| statement[at].text.to_owned()).collect();
    if sources.is_empty() {
        sources.extend(tables.iter().map(|table| names::quoted(table)));
    }
    let started = Instant::now();
    let in_time = |query: evenkeel::Query| query.timeout(TIME_TO_FIND_COLUMNS.saturating_sub(started.elapsed()));
    let columns = sources.iter().flat_map(|source| names::columns(engine, source, in_time).unwrap_or_default());
    columns.map(|(name, _)| name).collect()
}

/// Whether a text names files. A pipe does not count: looking into it would take its data.
fn is_stored(text: &str) -> bool {
    let path = Path::new(text);
    path.is_file() || path.is_dir() && path.file_name().is_some() || text.contains('*') && path.extension().is_some()
}

fn has_prefix(word: &str, typed: &str) -> bool {
    word.to_lowercase().starts_with(&typed.to_lowercase())
}

fn starting_with(typed: &str, words: impl IntoIterator<Item = impl Into<String>>) -> Vec<Pair> {
    let words = words.into_iter().map(Into::into).filter(|word: &String| has_prefix(word, typed));
    words.map(|word| Pair { display: word.clone(), replacement: word }).collect()
}

/// The names that start with what was typed, in quotes where they need them.
fn as_names(typed: &str, names: &[String]) -> Vec<Pair> {
    let offer = |name: &String| {
        let written =
            if typed.starts_with('"') { format!("\"{}\"", name.replace('"', "\"\"")) } else { names::quoted(name) };
        (has_prefix(name, typed) || has_prefix(&written, typed))
            .then(|| Pair { display: name.clone(), replacement: written })
    };
    names.iter().filter_map(offer).collect()
}

fn paths(typed: &str) -> Vec<Pair> {
    let (folder, start) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
    let entries = Path::new(".").join(folder).read_dir().into_iter().flatten().flatten();
    let offers = entries.filter_map(|entry| {
        let name = entry.file_name().into_string().ok()?;
        let is_offered = name.starts_with(start) && (!name.starts_with('.') || !start.is_empty());
        let display = is_offered.then(|| name + if entry.path().is_dir() { "/" } else { "" })?;
        Some(Pair { replacement: format!("{folder}{display}"), display })
    });
    offers.collect()
}
