//! The command line: a shell on a terminal; else SQL from files, arguments or standard input; or a benchmark.

#![deny(unsafe_code)]

mod allocator;
mod bench;
mod commands;
mod destination;
#[path = "../../profile/duration.rs"]
mod duration;
mod interrupt;
mod names;
mod output;
mod place;
mod profiling;
mod runner;
mod shell;
mod tpch;

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use evenkeel::Engine;

use crate::runner::Runner;

type Error = Box<dyn std::error::Error + Send + Sync>;
type Result<T, E = Error> = std::result::Result<T, E>;

/// A vectorised SQL engine. Given no SQL, it opens a shell on a terminal, and else runs standard input.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// Files of SQL to run, in order
    #[arg(value_name = "FILE.sql")]
    files: Vec<PathBuf>,
    /// Run this SQL, after any files; may be repeated
    #[arg(short = 'c', long = "command", value_name = "SQL", allow_hyphen_values = true)]
    sql: Vec<String>,
    /// Go on to the shell, or to standard input, after the files and -c
    #[arg(short, long)]
    interactive: bool,
    #[command(flatten)]
    output: output::Options,
    /// Give each statement's time on standard error, as the shell does
    #[arg(long)]
    timer: bool,
    /// Most memory to use, such as 256MiB [default: up to 80% of the machine's]
    #[arg(long, global = true, value_name = "SIZE")]
    memory_limit: Option<String>,
    /// Folder for spill files [default: the system's temporary folder]
    #[arg(long, global = true, value_name = "DIR")]
    temp_dir: Option<String>,
    /// Change a setting; SHOW ALL lists them
    #[arg(long = "set", global = true, value_name = "KEY=VALUE", value_parser = key_and_value)]
    settings: Vec<(String, String)>,
    #[command(flatten)]
    profile: profiling::ProfileArgs,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Generate TPC-H data if it is missing, run the 22 queries, and check and time them
    Tpch(tpch::Options),
    /// Time a folder of your own .sql files
    Bench(bench::folder::Options),
    /// Tell changes from noise between two result files of tpch or bench
    Compare(bench::compare::Options),
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

impl Arguments {
    /// Ends the program if the options are wrong.
    fn read() -> Self {
        let mut parser = Self::command();
        let matches = parser.get_matches_mut();
        let arguments = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        match arguments.conflict(&parser, &matches) {
            Some(conflict) => parser.error(ErrorKind::ArgumentConflict, conflict).exit(),
            None => arguments,
        }
    }

    /// An option that the command would ignore, or whose file it would replace.
    fn conflict(&self, parser: &clap::Command, matches: &ArgMatches) -> Option<String> {
        let name = matches.subcommand_name()?;
        let is_given =
            |id: &str| matches.ids().any(|it| it == id) && matches.value_source(id) == Some(ValueSource::CommandLine);
        let mut own = parser.get_arguments().filter(|it| !it.is_global_set());
        if let Some(option) = own.find(|option| is_given(option.get_id().as_str())) {
            return Some(match option.get_long() {
                None | Some("command") => format!("SQL cannot be combined with {name}"),
                Some("format") if name != "compare" => {
                    format!("{name} takes no --format; --json FILE saves its results")
                }
                Some(long) => format!("{name} takes no --{long}"),
            });
        }
        let (results, runs_queries) = match self.command.as_ref()? {
            Command::Tpch(options) => (options.harness.json.as_deref(), options.export.is_none()),
            Command::Bench(options) => (options.harness.json.as_deref(), true),
            Command::Compare(_) => (None, false),
        };
        if !runs_queries && let Some(path) = self.profile.paths().chain(results).next() {
            return Some(format!("no query would run, so there is nothing to write to '{}'", path.display()));
        }
        let shared =
            results.filter(|results| self.profile.paths().any(|path| destination::is_same_file(path, results)))?;
        Some(format!("'{}' is named for both the results and a profile", shared.display()))
    }
}

fn main() -> ExitCode {
    match run(&Arguments::read()) {
        _ if interrupt::is_pending() => ExitCode::from(interrupt::STATUS),
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::note(format_args!("Error: {error}"));
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &Arguments) -> Result<()> {
    if arguments.memory_limit.is_some() || arguments.settings.iter().any(|(name, _)| name == "memory_limit") {
        allocator::return_memory_promptly();
    }
    let flags = [("memory_limit", &arguments.memory_limit), ("temp_dir", &arguments.temp_dir)];
    let flags = flags.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
    let settings = arguments.settings.iter().map(|(name, value)| (name.as_str(), value));
    let settings: Vec<_> = flags.chain(settings).map(|(name, value)| (name.to_owned(), value.clone())).collect();
    interrupt::install()?;
    let has_sql = !arguments.files.is_empty() || !arguments.sql.is_empty();
    match &arguments.command {
        Some(Command::Tpch(options)) => tpch::run(options, &settings, &arguments.profile),
        Some(Command::Bench(options)) => bench::folder::run(options, &settings, &arguments.profile),
        Some(Command::Compare(options)) => bench::compare::run(options),
        None => {
            let result = run_sql(&Engine::with_settings(settings)?, arguments, !has_sql || arguments.interactive);
            arguments.profile.finish();
            result
        }
    }
}

fn run_sql(engine: &Engine, arguments: &Arguments, reads_input: bool) -> Result<()> {
    let mut runner = Runner::new(engine, arguments.output.clone(), arguments.timer, &arguments.profile)?;
    let script = (reads_input && !io::stdin().is_terminal()).then(take_input).transpose()?;
    arguments.files.iter().try_for_each(|path| runner.file(path).map_err(|error| with_hint(error, path)))?;
    arguments.sql.iter().try_for_each(|sql| runner.script(sql.as_bytes(), None))?;
    match script {
        Some(script) => runner.script(script, Some(Path::new("<stdin>"))).map_err(|error| {
            match error.to_string().contains("open '/dev/stdin'") {
                true => "standard input holds the SQL; to read data from it, give the SQL with -c or in a file".into(),
                false => error,
            }
        }),
        None if reads_input => shell::run(&mut runner),
        None => Ok(()),
    }
}

/// Says what else an argument that names no file may have been meant as.
fn with_hint(error: Error, path: &Path) -> Error {
    if path.exists() || bench::folder::is_sql(path) {
        return error;
    }
    let (word, parser) = (path.to_string_lossy().to_lowercase(), Arguments::command());
    let mut commands = parser.get_subcommands().map(clap::Command::get_name);
    match commands.find(|name| strsim::damerau_levenshtein(name, &word) <= 2) {
        Some(name) => format!("{error}\n  did you mean the command \"{name}\"?").into(),
        None if word.contains(char::is_whitespace) => format!("{error}\n  to run it as SQL, put -c before it").into(),
        None => error,
    }
}

/// Takes standard input for the script alone, so that a query on '/dev/stdin' cannot read later statements as data.
fn take_input() -> io::Result<File> {
    let input = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    Ok(input.into())
}
