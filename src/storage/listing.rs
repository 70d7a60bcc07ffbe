//! Turns paths, folders and globs into the data files that they stand for.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::format::{Format, format_extension};
use crate::error::{Error, Result, error, suggestion};

/// The files that `pattern` names, in the order of their paths; at least one.
pub fn list_files(pattern: &str, format: Option<Format>) -> Result<Vec<PathBuf>> {
    let path = Path::new(pattern);
    let mut files = match path.metadata() {
        Ok(found) if found.is_dir() => in_folder(path, format)?,
        Ok(_) => return Ok(vec![path.into()]),
        Err(_) if pattern.contains("://") => {
            return Err(error!(Unsupported, "cannot read '{pattern}': only local files can be read"));
        }
        Err(_) if pattern.contains(['*', '?', '[']) => matching(pattern, format)?,
        Err(cause) => return Err(Error::io("read", path, format_args!("{cause}{}", near_name(path)))),
    };
    files.sort();
    files.dedup();
    refuse_managed_tables(&files)?;
    if files.is_empty() {
        return Err(error!(Io, "no data files were found at '{pattern}'"));
    }
    Ok(files)
}

fn near_name(path: &Path) -> String {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let names: Vec<_> = entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    suggestion(&path.file_name().unwrap_or_default().to_string_lossy(), names.iter().map(String::as_str))
}

/// Whether this is a writer's own file or folder, such as `_SUCCESS`, `_temporary` or `.part-0.crc`.
pub fn is_bookkeeping(name: &OsStr) -> bool {
    let text = name.to_string_lossy();
    let is_data = text.contains('=') || Format::of_name(Path::new(name)).is_some();
    text.starts_with('.') || text.ends_with(".crc") || text.ends_with("_$folder$") || text.starts_with('_') && !is_data
}

/// Every file below `folder` but for bookkeeping.
pub fn walk(folder: &Path) -> impl Iterator<Item = Result<PathBuf>> {
    let entries = WalkDir::new(folder).follow_links(true).into_iter();
    let entries = entries.filter_entry(|entry| entry.depth() == 0 || !is_bookkeeping(entry.file_name()));
    entries.filter_map(move |entry| match entry {
        Ok(entry) => entry.file_type().is_file().then(|| Ok(entry.into_path())),
        Err(cause) => Some(Err(Error::io("list", folder, cause))),
    })
}

/// Whether the name says that this is no data file, as `README.md` does. Hive's data files have no extension.
pub fn is_other_kind(file: &Path) -> bool {
    let documentation = ["README", "LICENSE", "NOTICE"].iter().any(|name| file.ends_with(name));
    Format::of_name(file).is_none() && (format_extension(file).is_some() || documentation)
}

fn in_folder(folder: &Path, format: Option<Format>) -> Result<Vec<PathBuf>> {
    let mut files = walk(folder).collect::<Result<Vec<_>>>()?;
    let wanted = |file: &Path| Format::of_name(file).is_some_and(|found| format.is_none_or(|format| format == found));
    if files.iter().any(|file| wanted(file)) {
        files.retain(|file| wanted(file) || Format::of_name(file).is_none() && !is_other_kind(file));
    }
    Ok(files)
}

fn matching(pattern: &str, format: Option<Format>) -> Result<Vec<PathBuf>> {
    let whole = if pattern.ends_with("**") { format!("{pattern}/*") } else { pattern.to_owned() };
    let paths = glob::glob(&whole).map_err(|cause| error!(Sql, "'{pattern}' is not a valid glob: {cause}"))?;
    let parts = Path::new(pattern).iter().filter_map(OsStr::to_str).filter(|part| !part.starts_with(['*', '?']));
    let spelled_out: Vec<_> = parts.filter_map(|part| glob::Pattern::new(part).ok()).collect();
    let passed_over =
        |name: &OsStr| is_bookkeeping(name) && !spelled_out.iter().any(|part| part.matches(&name.to_string_lossy()));
    let mut files = Vec::new();
    for path in paths {
        let path = path.map_err(|cause| Error::io("list", cause.path(), cause.error()))?;
        if path.iter().any(passed_over) {
            continue;
        }
        if !path.is_dir() {
            files.push(path);
        } else if !pattern.contains("**") {
            files.extend(in_folder(&path, format)?);
        }
    }
    Ok(files)
}

/// The table format that keeps a log in `folder`, and the name of that log.
fn managed_by(folder: &Path) -> Option<(&'static str, &'static str)> {
    let mut metadata = folder.join("metadata").read_dir().into_iter().flatten().flatten();
    if folder.join("_delta_log").is_dir() {
        Some(("a Delta Lake", "_delta_log"))
    } else if folder.join(".hoodie").is_dir() {
        Some(("an Apache Hudi", ".hoodie"))
    } else if metadata.any(|entry| entry.file_name().to_string_lossy().contains(".metadata.json")) {
        Some(("an Apache Iceberg", "metadata"))
    } else {
        None
    }
}

/// Fails if any of `paths` lies in a table whose log says which files count. The log itself may be read.
pub fn refuse_managed_tables(paths: &[PathBuf]) -> Result<()> {
    let mut checked = HashSet::new();
    for parent in paths.iter().filter_map(|path| path.parent()).collect::<HashSet<_>>() {
        let Ok(parent) = Path::new(".").join(parent).canonicalize() else { continue };
        for folder in parent.ancestors() {
            if checked.contains(folder) {
                break;
            }
            match managed_by(folder) {
                Some((_, log)) if parent.starts_with(folder.join(log)) => break,
                Some((kind, _)) => {
                    return Err(error!(
                        Unsupported,
                        "'{}' is {kind} table, which is not supported: only its log tells which rows are deleted",
                        folder.display()
                    ));
                }
                None => checked.insert(folder.to_owned()),
            };
        }
    }
    Ok(())
}
