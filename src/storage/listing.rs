//! Turns paths, folders and globs into the data files that they stand for.
//!
//! Invariant: each path is checked against the allowed folders before anything is asked of it or said about it.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use glob::Pattern;
use walkdir::WalkDir;

use super::format::{Format, format_extension};
use crate::error::{Error, Result, error, suggestion};
use crate::runtime::check_cancelled;
use crate::settings::AllowedFolders;

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// The files that `pattern` names, in the order of their paths; at least one.
pub fn list_files(pattern: &str, format: Option<Format>, allowed: &AllowedFolders) -> Result<Vec<PathBuf>> {
    let path = Path::new(pattern);
    allowed.check(path)?;
    let mut files = match path.metadata() {
        Ok(found) if found.is_dir() => in_folder(path, format, allowed)?,
        Ok(_) => return Ok(vec![path.into()]),
        Err(_) if pattern.contains("://") => {
            return Err(error!(Unsupported, "cannot read '{pattern}': only local files can be read"));
        }
        Err(_) if pattern.contains(WILDCARDS) => matching(pattern, format, allowed)?,
        Err(cause) => return Err(Error::io("read", path, format_args!("{cause}{}", near_name(path, allowed)))),
    };
    files.sort();
    files.dedup();
    refuse_managed_tables(&files, allowed)?;
    if files.is_empty() {
        return Err(error!(Io, "no data files were found at '{pattern}'"));
    }
    Ok(files)
}

fn near_name(path: &Path, allowed: &AllowedFolders) -> String {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let entries = allowed.allow(folder).then(|| folder.read_dir().ok()).flatten().into_iter().flatten().flatten();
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
pub fn walk(folder: &Path, allowed: &AllowedFolders) -> Result<Vec<PathBuf>> {
    let mut tree = Tree::default();
    tree.add(folder, &[], allowed)?;
    tree.broken_link.map_or(Ok(tree.files), Err)
}

/// What is in a folder and below it, through links too, but for bookkeeping.
#[derive(Default)]
struct Tree {
    folders: Vec<PathBuf>,
    files: Vec<PathBuf>,
    broken_link: Option<Error>,
}

impl Tree {
    /// `links_from` has the real folders from which links led here. A link back above one of them would go round.
    fn add(&mut self, folder: &Path, links_from: &[PathBuf], allowed: &AllowedFolders) -> Result<()> {
        self.folders.push(folder.to_owned());
        for entry in WalkDir::new(folder).min_depth(1).into_iter().filter_entry(|it| !is_bookkeeping(it.file_name())) {
            check_cancelled()?;
            let entry = entry.map_err(|cause| Error::io("list", folder, cause))?;
            match entry.file_type() {
                kind if kind.is_symlink() => self.follow(entry.path(), links_from, allowed)?,
                kind if kind.is_dir() => self.folders.push(entry.into_path()),
                kind => self.files.extend(kind.is_file().then(|| entry.into_path())),
            }
        }
        Ok(())
    }

    fn follow(&mut self, link: &Path, links_from: &[PathBuf], allowed: &AllowedFolders) -> Result<()> {
        let failed = |cause| Error::io("follow", link, cause);
        allowed.check(link)?;
        match link.metadata() {
            Ok(target) if target.is_dir() => {
                let here = link.parent().unwrap_or(link).canonicalize().map_err(failed)?;
                let (there, links_from) = (link.canonicalize().map_err(failed)?, [links_from, &[here]].concat());
                if !links_from.iter().any(|folder| folder.starts_with(&there)) {
                    self.add(link, &links_from, allowed)?;
                }
            }
            Ok(target) => self.files.extend(target.is_file().then(|| link.to_owned())),
            Err(cause) => self.broken_link = Some(failed(cause)),
        }
        Ok(())
    }
}

/// Whether the name says that this is no data file, as `README.md` does. Hive's data files have no extension.
pub fn is_other_kind(file: &Path) -> bool {
    let documentation = ["README", "LICENSE", "NOTICE"].iter().any(|name| file.ends_with(name));
    Format::of_name(file).is_none() && (format_extension(file).is_some() || documentation)
}

fn in_folder(folder: &Path, format: Option<Format>, allowed: &AllowedFolders) -> Result<Vec<PathBuf>> {
    let mut files = walk(folder, allowed)?;
    let wanted = |file: &Path| Format::of_name(file).is_some_and(|found| format.is_none_or(|format| format == found));
    if files.iter().any(|file| wanted(file)) {
        files.retain(|file| wanted(file) || Format::of_name(file).is_none() && !is_other_kind(file));
    }
    Ok(files)
}

fn matching(pattern: &str, format: Option<Format>, allowed: &AllowedFolders) -> Result<Vec<PathBuf>> {
    let whole = if pattern.ends_with("**") { format!("{pattern}/*") } else { pattern.to_owned() };
    let mut paths = vec![PathBuf::new()];
    for part in Path::new(&whole).iter().filter_map(OsStr::to_str) {
        if !part.contains(WILDCARDS) {
            paths.iter_mut().for_each(|path| path.push(part));
            continue;
        }
        let part = Pattern::new(part).map_err(|cause| error!(Sql, "'{pattern}' is not a valid glob: {}", cause.msg))?;
        paths = paths.iter().map(|path| expand(path, &part, allowed)).collect::<Result<Vec<_>>>()?.concat();
        paths.sort();
        paths.dedup();
    }
    let mut files = Vec::new();
    for path in paths {
        check_cancelled()?;
        allowed.check(&path)?;
        if path.is_dir() {
            files.extend(
                (!pattern.contains("**")).then(|| in_folder(&path, format, allowed)).transpose()?.into_iter().flatten(),
            );
        } else if path.symlink_metadata().is_ok() && !pattern.ends_with('/') {
            files.push(path);
        }
    }
    Ok(files)
}

/// The paths in `path` that one part of a glob stands for. Bookkeeping counts only if the part spells its start.
fn expand(path: &Path, part: &Pattern, allowed: &AllowedFolders) -> Result<Vec<PathBuf>> {
    let folder = Path::new(".").join(path);
    check_cancelled()?;
    allowed.check(&folder)?;
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    if part.as_str() == "**" {
        let mut tree = Tree::default();
        tree.add(&folder, &[], allowed)?;
        return Ok(tree
            .folders
            .iter()
            .filter_map(|found| Some(path.join(found.strip_prefix(&folder).ok()?)))
            .collect());
    }
    let names =
        folder.read_dir().and_then(|all| all.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>());
    let is_spelled = !part.as_str().starts_with(['*', '?']);
    let is_wanted = |name: &OsString| part.matches(&name.to_string_lossy()) && (is_spelled || !is_bookkeeping(name));
    let names = names.map_err(|cause| Error::io("list", &folder, cause))?;
    Ok(names.into_iter().filter(is_wanted).map(|name| path.join(name)).collect())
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
pub fn refuse_managed_tables(paths: &[PathBuf], allowed: &AllowedFolders) -> Result<()> {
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
                    let (named, is) = if allowed.allow(folder) { (folder, "is") } else { (&*parent, "lies in") };
                    return Err(error!(
                        Unsupported,
                        "'{}' {is} {kind} table, which is not supported: only its log tells which rows are deleted",
                        named.display()
                    ));
                }
                None => checked.insert(folder.to_owned()),
            };
        }
    }
    Ok(())
}
