//! Opens files as a table, and names the functions that make tables.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::format::{Compression, Format, format_extension};
use super::input::{Input, LocalFile};
use super::many_files::ManyFiles;
use super::options::{OptionValue, TextOptions, TypeNamed};
use super::parquet::ParquetTable;
use super::pipe::Pipes;
use super::text::TextFile;
use super::{ReadOptions, Table, csv, ipc, json, listing, range};
use crate::error::{Result, error, suggestion};
use crate::expr::Expr;
use crate::runtime::Context;
use crate::vector::DataType;

#[derive(Clone, Copy)]
enum Function {
    Range { inclusive: bool },
    Read(Format),
}

const FUNCTIONS: &[(&str, Function)] = &[
    ("range", Function::Range { inclusive: false }),
    ("generate_series", Function::Range { inclusive: true }),
    ("read_parquet", Function::Read(Format::Parquet)),
    ("parquet_scan", Function::Read(Format::Parquet)),
    ("read_csv", Function::Read(Format::Csv)),
    ("read_csv_auto", Function::Read(Format::Csv)),
    ("read_json", Function::Read(Format::Json)),
    ("read_json_auto", Function::Read(Format::Json)),
    ("read_ndjson", Function::Read(Format::Json)),
    ("read_ndjson_auto", Function::Read(Format::Json)),
    ("read_arrow", Function::Read(Format::Arrow)),
    ("read_ipc", Function::Read(Format::Arrow)),
];

pub fn table_function_names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(|(name, _)| *name)
}

/// The table that a function in FROM makes of its arguments, which are constants.
pub fn table_function(
    name: &str,
    args: Vec<Expr>,
    named: Vec<(String, Expr)>,
    type_named: TypeNamed,
    pipes: &Pipes,
    context: &Arc<Context>,
) -> Result<Arc<dyn Table>> {
    let Some(&(name, function)) = FUNCTIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) else {
        let near = suggestion(name, table_function_names());
        return Err(error!(Sql, "there is no table function \"{name}\"{near}"));
    };
    if args.iter().chain(named.iter().map(|(_, value)| value)).any(|arg| !arg.columns().is_empty()) {
        return Err(error!(Unsupported, "the arguments of {name} must be constants"));
    }
    match (function, &args[..]) {
        (Function::Range { .. }, _) if !named.is_empty() => Err(error!(Sql, "{name} has no options")),
        (Function::Range { inclusive }, _) => range::range_table(name, &args, inclusive, context),
        (Function::Read(format), [paths]) if paths.ty.item().as_ref().unwrap_or(&paths.ty) == &DataType::Text => {
            let mut options = ReadOptions { format: Some(format), ..ReadOptions::default() };
            for (name, value) in &named {
                options.set(&OptionValue::of_constant(name, value, type_named, context)?)?;
            }
            open_paths(&OptionValue::of_constant("a path", paths, type_named, context)?.items, &options, pipes, context)
        }
        (Function::Read(_), _) => {
            Err(error!(Sql, "{name} takes a path or a list of paths, and then options as name = value"))
        }
    }
}

/// Opens a file, a folder or a glob.
pub fn open_path(path: &str, options: &ReadOptions, pipes: &Pipes, context: &Arc<Context>) -> Result<Arc<dyn Table>> {
    open_paths(&[path.into()], options, pipes, context)
}

fn open_paths(
    patterns: &[String],
    options: &ReadOptions,
    pipes: &Pipes,
    context: &Arc<Context>,
) -> Result<Arc<dyn Table>> {
    let paths =
        patterns.iter().map(|pattern| listing::list_files(pattern, options.format, &context.settings.allowed_folders));
    let paths = paths.collect::<Result<Vec<_>>>()?.concat();
    if paths.is_empty() {
        return Err(error!(Sql, "the list of files to read is empty"));
    }
    let mut is_piped = false;
    for path in patterns.iter().map(Path::new) {
        // A file that is redirected to standard input has lost its name too.
        is_piped |= pipes.copy(path, context)? || path.starts_with("/dev/stdin") || path.starts_with("/dev/fd");
    }
    let mut text = options.text.clone();
    if is_piped && paths.len() == 1 && text.compression.is_none() {
        text.compression = Some(Compression::of_start(&first_bytes(&paths[0])?));
    }
    let tables = match options.format.map_or_else(|| common_format(&paths, is_piped.then_some(&text)), Ok)? {
        Format::Parquet => context.map("open files", paths.iter().collect(), |path| {
            Ok(Arc::new(ParquetTable::open(path, context)?) as Arc<dyn Table>)
        }),
        Format::Arrow => context.map("open files", paths.iter().collect(), |path| ipc::open_ipc(path, context)),
        Format::Csv => csv::open_csv(&paths, &text, context),
        Format::Json => json::open_json(&paths, &text, context),
    }?;
    ManyFiles::combine(&paths, tables, options, context)
}

/// `piped` says how to read text that has no name to tell its format.
fn common_format(paths: &[PathBuf], piped: Option<&TextOptions>) -> Result<Format> {
    let mut named = paths.iter().filter_map(|path| Some((Format::of_name(path)?, path.display())));
    let Some((format, first)) = named.next() else { return format_by_contents(&paths[0], piped) };
    match named.find(|(other, _)| *other != format) {
        None => Ok(format),
        Some((_, other)) => Err(error!(
            Format,
            "'{first}' and '{other}' differ in format; choose one with a glob such as *.{}",
            format.extension()
        )),
    }
}

fn first_bytes(path: &Path) -> Result<[u8; 6]> {
    let (file, mut start) = (LocalFile::open(path)?, [0; 6]);
    if file.version().bytes >= start.len() as u64 {
        file.read_at(0, &mut start)?;
    }
    Ok(start)
}

/// JSON starts with an object, perhaps in an array; a header of CSV could start with a mere bracket.
fn text_format(path: &Path, options: &TextOptions) -> Result<Format> {
    let text = TextFile::open(path, options)?.read(0, 4 << 10)?;
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    let mut marks = text.iter().filter(|byte| !byte.is_ascii_whitespace());
    Ok(match (marks.next(), marks.next()) {
        (Some(b'{'), Some(b'"' | b'}')) | (Some(b'['), Some(b'{' | b']')) => Format::Json,
        _ => Format::Csv,
    })
}

fn format_by_contents(path: &Path, piped: Option<&TextOptions>) -> Result<Format> {
    let start = first_bytes(path)?;
    match start {
        _ if start.starts_with(b"PAR1") => Ok(Format::Parquet),
        _ if start == ipc::FILE_MAGIC || start.starts_with(&ipc::CONTINUATION) => Ok(Format::Arrow),
        _ if let Some(options) = piped => text_format(path, options),
        _ if format_extension(path).is_some_and(|extension| extension == "txt") => Ok(Format::Csv),
        _ => Err(error!(
            Format,
            "the name '{}' tells no format; use read_csv or read_json if it is text",
            path.display()
        )),
    }
}
