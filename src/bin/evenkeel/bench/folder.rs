//! The `bench` command: a folder of the user's .sql files as a workload.

use std::fs;
use std::path::{Path, PathBuf};

use evenkeel::Statements;

use super::{Query, Setting, Workload};
use crate::Result;
use crate::profiling::ProfileArgs;

const SETUP_NAME: &str = "setup";

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Folder of .sql files, each timed as one query
    folder: PathBuf,
    /// Names of the files to run, without .sql [default: all]
    #[arg(long, value_name = "NAME,..", value_delimiter = ',')]
    queries: Vec<String>,
    /// Folder whose files and subfolders become tables, as sales.parquet becomes sales [default: FOLDER]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Statements that run first, untimed [default: FOLDER/setup.sql, if it exists]
    #[arg(long, value_name = "FILE")]
    setup: Option<PathBuf>,
    #[command(flatten)]
    pub harness: super::Options,
}

pub fn run(options: &Options, settings: &[Setting], profile: &ProfileArgs) -> Result<()> {
    let data = options.data.as_ref().unwrap_or(&options.folder);
    let mut scripts = entries(&options.folder)?;
    scripts.retain(|path| is_sql(path) && path.is_file());
    let is_setup = |path: &PathBuf| stem(path).eq_ignore_ascii_case(SETUP_NAME);
    let setup = options.setup.clone().or_else(|| scripts.iter().find(|path| is_setup(path)).cloned());
    let setup_file = setup.as_ref().and_then(|path| path.canonicalize().ok());
    scripts.retain(|path| !is_setup(path) && (setup_file.is_none() || path.canonicalize().ok() != setup_file));
    let tables = entries(data)?.into_iter().filter(|path| !is_sql(path)).map(|path| (table_name(&path), path));
    let workload = Workload {
        title: format!("The queries in {}", options.folder.display()),
        facts: [("data".to_owned(), data.display().to_string())].into(),
        notice: None,
        data: data.clone(),
        tables: tables.collect(),
        setup: setup.as_deref().map(read).transpose()?.unwrap_or_default(),
        queries: chosen(scripts, options)?.iter().map(|path| query(path)).collect::<Result<_>>()?,
        streams: Vec::new(),
        seed: 0,
    };
    super::run(&workload, &options.harness, settings, profile)
}

pub fn is_sql(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("sql"))
}

/// What `folder` holds, hidden files aside, with q2 before q10.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        listed.map_err(|cause| format!("cannot list the folder '{}': {cause}", folder.display()))?;
    paths.retain(|path| !stem(path).starts_with('.'));
    paths.sort_by_cached_key(|path| {
        let name = stem(path);
        let (words, rest) = name.split_at(name.find(|it: char| it.is_ascii_digit()).unwrap_or(name.len()));
        let digits: String = rest.chars().take_while(char::is_ascii_digit).collect();
        (words.to_owned(), digits.parse::<u64>().ok(), path.clone())
    });
    Ok(paths)
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

fn table_name(path: &Path) -> String {
    path.file_prefix().unwrap_or_default().to_string_lossy().into_owned()
}

fn chosen(mut scripts: Vec<PathBuf>, options: &Options) -> Result<Vec<PathBuf>> {
    let folder = options.folder.display();
    if scripts.is_empty() {
        return Err(format!("'{folder}' has no .sql files to time").into());
    }
    let is_named = |path: &PathBuf, name: &String| stem(path) == name.strip_suffix(".sql").unwrap_or(name);
    if let Some(name) = options.queries.iter().find(|name| !scripts.iter().any(|path| is_named(path, name))) {
        return Err(format!("'{folder}' has no query named {name}").into());
    }
    scripts.retain(|path| options.queries.is_empty() || options.queries.iter().any(|name| is_named(path, name)));
    Ok(scripts)
}

fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).map_err(|cause| format!("cannot read '{}': {cause}", path.display()).into())
}

fn query(path: &Path) -> Result<Query> {
    let sql = read(path)?;
    if Statements::new(sql.as_bytes()).steps().all(|step| step.is_ok_and(|step| step.text == ";")) {
        return Err(format!("'{}' has no statement to time", path.display()).into());
    }
    Ok(Query { name: stem(path), sql, check: None })
}
