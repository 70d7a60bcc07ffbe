//! Runs scripts step by step, whether they come from a file, an argument, a pipe or the shell's prompt.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use std::time::Instant;

use evenkeel::{Engine, ResultKind, Rows, ScriptStep, Statements};

use crate::allocator::LimitWatch;
use crate::commands::{self, Action};
use crate::duration::duration;
use crate::output::{self, Output};
use crate::profiling::ProfileArgs;
use crate::{Result, interrupt, names, place};

const BUFFER_BYTES: usize = 64 << 10;
const MOST_NESTED_FILES: usize = 32;

pub struct Runner<'a> {
    pub engine: &'a Engine,
    output: Output,
    pub timer: bool,
    /// Set by `.quit`; nothing runs after it.
    pub has_quit: bool,
    open_files: usize,
    limit: LimitWatch,
    profile: &'a ProfileArgs,
    statements: usize,
}

/// A failure, and the step of a file in which it happened.
#[derive(Debug, thiserror::Error)]
#[error("{cause}\n  in the statement that starts at {place}")]
struct InFile {
    cause: crate::Error,
    place: String,
}

impl<'a> Runner<'a> {
    pub fn new(engine: &'a Engine, options: output::Options, timer: bool, profile: &'a ProfileArgs) -> Result<Self> {
        Ok(Self {
            engine,
            output: Output::new(options)?,
            timer,
            has_quit: false,
            open_files: 0,
            limit: LimitWatch::new(engine),
            profile,
            statements: 0,
        })
    }

    pub fn file(&mut self, path: &Path) -> Result<()> {
        if self.has_quit {
            return Ok(());
        }
        if self.open_files == MOST_NESTED_FILES {
            return Err(format!("files that .read one another are nested more than {MOST_NESTED_FILES} deep").into());
        }
        if let Some(extension) = path.extension().and_then(|it| it.to_str())
            && ["parquet", "csv", "tsv", "json", "jsonl", "arrow"].contains(&extension)
        {
            let path = path.display();
            return Err(format!("'{path}' is data, not SQL; query it with -c \"from '{path}'\"").into());
        }
        let file = File::open(path).map_err(|cause| format!("cannot read '{}': {cause}", path.display()))?;
        self.open_files += 1;
        let result = self.script(file, Some(path));
        self.open_files -= 1;
        result
    }

    /// Stops at the first failure.
    pub fn script(&mut self, script: impl Read, path: Option<&Path>) -> Result<()> {
        let mut steps = Statements::new(BufReader::with_capacity(BUFFER_BYTES, script)).steps();
        while !self.has_quit
            && let Some(step) = steps.next()
        {
            let step = step.map_err(|cause| match path {
                Some(path) => format!("'{}': {cause}", path.display()),
                None => cause.to_string(),
            })?;
            let result = if step.text.starts_with('.') { self.command(&step.text) } else { self.statement(&step) };
            result.map_err(|cause| match path {
                Some(path) if !cause.is::<InFile>() && !output::is_closed_pipe(&cause) => {
                    InFile { cause, place: format!("{}:{}", path.display(), step.line) }.into()
                }
                _ => cause,
            })?;
        }
        Ok(())
    }

    fn statement(&mut self, step: &ScriptStep) -> Result<()> {
        self.statements += 1;
        let time = self.profile.run(&self.statements.to_string(), |recording| {
            let started = Instant::now();
            let written = |rows: &Rows| {
                recording.note(rows);
                if rows.kind() == ResultKind::Command {
                    self.limit.check(self.engine);
                }
            };
            interrupt::cancellable(|canceller| {
                let query = self.engine.query(&step.text).cancel_with(canceller);
                self.output.run(query, written, |profile| recording.keep(profile))
            })?;
            Ok(started.elapsed())
        });
        let time = time.map_err(|error| place::in_script(&error.to_string(), step).map_or(error, Into::into))?;
        if self.timer {
            output::note(format_args!("Time: {}", duration(time.as_secs_f64())));
        }
        Ok(())
    }

    fn command(&mut self, line: &str) -> Result<()> {
        match commands::parse(line)? {
            Action::Help => self.output.text(&commands::help())?,
            Action::Tables => self.output.listing(&mut self.engine.sql("show tables")?)?,
            Action::Schema(table) => self.schema(table)?,
            Action::Mode(format) => self.output.options.format = format,
            Action::Headers(on) => self.output.options.no_header = !on,
            Action::MaxRows(rows) => self.output.options.max_rows = Some(rows),
            Action::MaxWidth(width) => self.output.options.max_width = Some(width),
            Action::Read(path) => self.file(Path::new(path))?,
            Action::Timer(on) => self.timer = on,
            Action::Quit => self.has_quit = true,
        }
        Ok(())
    }

    fn schema(&mut self, table: Option<&str>) -> Result<()> {
        let tables = table.map_or_else(|| self.engine.table_names(), |table| Ok(vec![table.to_owned()]))?;
        for table in tables.iter().map(|table| names::quoted(table)) {
            let columns =
                interrupt::cancellable(|it| names::columns(self.engine, &table, |query| query.cancel_with(it)))?;
            let columns: Vec<_> = columns.iter().map(|(name, ty)| format!("  {} {ty}", names::quoted(name))).collect();
            self.output.text(&format!("CREATE TABLE {table} (\n{}\n);", columns.join(",\n")))?;
        }
        Ok(())
    }
}
