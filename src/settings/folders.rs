//! The folders to which file access is confined, and whether a path stays inside them.
//!
//! Invariant: a verdict depends on nothing outside the folders. A path is followed a part at a time, and refused at its
//! first step outside, before that place is looked at. So no error tells what is there.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::text::{Format, Units};
use crate::error::{Result, error};

/// As many links as Linux follows in one path.
const MOST_LINKS: usize = 40;

/// `None` allows every path.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AllowedFolders(Option<Arc<[Folder]>>);

#[derive(Debug, PartialEq)]
struct Folder {
    /// Absolute, and otherwise as it was given.
    named: PathBuf,
    real: PathBuf,
    /// Where each part of the name leads, since the name may pass through links.
    way: BTreeMap<PathBuf, PathBuf>,
}

impl Folder {
    fn new(path: PathBuf) -> Option<Self> {
        let named = std::path::absolute(path).ok()?;
        let step = |part: &Path| {
            Some((part.parent()?.canonicalize().ok()?.join(part.file_name()?), part.canonicalize().ok()?))
        };
        let way = named.ancestors().filter_map(step).collect();
        Some(Self { real: named.canonicalize().ok().filter(|real| real.is_dir())?, way, named })
    }
}

impl AllowedFolders {
    pub fn allow(&self, path: &Path) -> bool {
        let Some(folders) = &self.0 else { return true };
        let start = if path.is_absolute() { Some(PathBuf::new()) } else { std::env::current_dir().ok() };
        start.and_then(|start| follow(folders, start, path, &mut 0)).is_some_and(|real| holds(folders, &real))
    }

    pub fn check(&self, path: &Path) -> Result<()> {
        if self.allow(path) {
            return Ok(());
        }
        Err(error!(Denied, "cannot use '{}': it leads outside allowed_folders", path.display()))
    }

    /// Fails unless all that `text` would allow is allowed already.
    pub(super) fn check_narrower(&self, text: &str) -> Result<()> {
        match paths_in(text) {
            _ if self.0.is_none() => Ok(()),
            Some(paths) if !is_any(text) => paths.iter().try_for_each(|path| self.check(path)),
            _ => Err(error!(Denied, "SQL can only narrow allowed_folders, to a list of folders inside them")),
        }
    }
}

fn holds(folders: &[Folder], real: &Path) -> bool {
    folders.iter().any(|folder| real.starts_with(&folder.real))
}

/// Where `path` leads from `at`, which has no links, unless it strays from the folders and the ways to them.
fn follow(folders: &[Folder], mut at: PathBuf, path: &Path, links: &mut usize) -> Option<PathBuf> {
    for part in path.components() {
        match part {
            Component::CurDir => continue,
            Component::ParentDir => {
                at.pop();
                continue;
            }
            _ => at.push(part),
        }
        if holds(folders, &at) {
            let target = match at.read_link() {
                Ok(target) => target,
                // The system may find a way through a chain of links whose end has too long a name to ask about.
                Err(cause) if cause.kind() == ErrorKind::InvalidFilename => return None,
                Err(_) => continue,
            };
            *links += 1;
            at.pop();
            at = follow(folders, at, Some(&target).filter(|_| *links <= MOST_LINKS)?, links)?;
        } else if !folders.iter().any(|folder| folder.real.starts_with(&at)) {
            at = folders.iter().find_map(|folder| folder.way.get(&at))?.clone();
        }
    }
    Some(at)
}

fn is_any(text: &str) -> bool {
    text.eq_ignore_ascii_case("any")
}

/// One path as it is, or a list of quoted ones as SQL writes it.
fn paths_in(text: &str) -> Option<Vec<PathBuf>> {
    static ITEM: LazyLock<Regex> = LazyLock::new(|| Regex::new("'(?:[^']|'')+'").expect("the pattern is valid"));
    let Some(list) = text.strip_prefix('[') else { return Some(vec![text.into()]) };
    let list = list.strip_suffix(']')?;
    let has_only_items = ITEM.split(list).all(|between| matches!(between.trim(), "" | ","));
    let unquoted = |item: regex::Match| list[item.start() + 1..item.end() - 1].replace("''", "'").into();
    has_only_items.then(|| ITEM.find_iter(list).map(unquoted).collect())
}

impl Format<Self> for AllowedFolders {
    fn expected() -> String {
        "any, a folder that exists, or a list of them such as ['/data', '/exports']".to_owned()
    }

    fn parse(text: &str, _: Units) -> Option<Self> {
        if is_any(text) {
            return Some(Self(None));
        }
        Some(Self(Some(paths_in(text)?.into_iter().map(Folder::new).collect::<Option<_>>()?)))
    }

    fn show(allowed: &Self) -> String {
        let Some(folders) = &allowed.0 else { return "any".to_owned() };
        let quoted = |folder: &Folder| format!("'{}'", folder.named.to_string_lossy().replace('\'', "''"));
        format!("[{}]", folders.iter().map(quoted).collect::<Vec<_>>().join(", "))
    }
}
