//! The command line: runs SQL from an argument or from standard input, or the TPC-H demonstration.

#![deny(unsafe_code)]

mod allocator;
mod output;
mod profiling;
mod tpch;

use std::io::{self, BufRead, BufWriter, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use evenkeel::{Engine, Statements};

type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

const BUFFER_BYTES: usize = 64 << 10;

/// A vectorised SQL engine. With no command, runs each statement on standard input as soon as its `;` arrives.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// Run this SQL instead of reading standard input
    #[arg(short = 'c', long = "command", value_name = "SQL", allow_hyphen_values = true)]
    sql: Vec<String>,
    #[command(flatten)]
    output: output::Options,
    /// Most memory to use, such as 256MiB [default: 80% of the machine's]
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
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has all that it wants, as `head` does.
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => ExitCode::SUCCESS,
        Err(error) => {
            writeln!(io::stderr(), "Error: {error}").ok();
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
    let engine = Engine::with_settings(flags.chain(settings))?;
    let mut count = 0;
    let mut run_script = |script: &mut dyn BufRead| run_script(&engine, script, arguments, &mut count);
    match (&arguments.command, arguments.sql.as_slice()) {
        (Some(Command::Tpch(options)), []) => tpch::run(&engine, options),
        (Some(_), _) => Err("-c cannot be combined with a command".into()),
        (None, []) => run_script(&mut io::BufReader::with_capacity(BUFFER_BYTES, io::stdin())),
        (None, texts) => texts.iter().try_for_each(|sql| run_script(&mut sql.as_bytes())),
    }
}

fn run_script(engine: &Engine, script: impl BufRead, arguments: &Arguments, count: &mut usize) -> Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock());
    for statement in Statements::new(script) {
        *count += 1;
        arguments.profile.run(&count.to_string(), |recording| {
            let mut rows = engine.sql(&statement?)?;
            let written = output::write(&mut rows, &arguments.output, &mut out);
            recording.note(&rows);
            written
        })?;
        out.flush()?;
    }
    Ok(())
}
