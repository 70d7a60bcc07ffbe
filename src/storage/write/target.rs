//! Makes output appear whole or not at all.
//!
//! Files are written in a hidden folder on the target's file system, and renamed into place once all are complete.
//! Invariant: dropping a target that was not committed leaves everything as it was.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::options::{Existing, WriteOptions};
use super::staging::Staging;
use crate::error::{Error, Result, error};
use crate::runtime::{Wait, inject};
use crate::settings::{AllowedFolders, FaultPoint};
use crate::storage::format::Format;
use crate::storage::{hive, listing};

/// A file that holds a descriptor only from a write to the next flush, so that thousands can be under way.
pub struct Output {
    path: PathBuf,
    file: Option<File>,
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        inject(FaultPoint::FileWrite)?;
        Wait::Io.during(|| match &mut self.file {
            Some(file) => file.write(bytes),
            None => self.file.insert(OpenOptions::new().append(true).open(&self.path)?).write(bytes),
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file = None;
        Ok(())
    }
}

pub struct Target<'a> {
    options: &'a WriteOptions,
    allowed: &'a AllowedFolders,
    /// The target, with links resolved.
    path: PathBuf,
    /// `None` for a device or a pipe, which is written as it is.
    staging: Option<Staging>,
    /// Keeps the names of new files apart from those that the folder has.
    tag: String,
}

impl<'a> Target<'a> {
    pub fn prepare(options: &'a WriteOptions, allowed: &'a AllowedFolders) -> Result<Self> {
        allowed.check(&options.path)?;
        let failed = |cause| Error::io("write", &options.path, cause);
        let found = options.path.metadata().ok();
        if !options.is_folder() && found.as_ref().is_some_and(|found| !found.is_file() && !found.is_dir()) {
            return Ok(Self { options, allowed, path: options.path.clone(), staging: None, tag: String::new() });
        }
        let path = options.path.canonicalize().or_else(|_| std::path::absolute(&options.path)).map_err(failed)?;
        let mut tag = String::new();
        match &found {
            None => {}
            Some(found) if found.is_dir() != options.is_folder() => return Err(wrong_kind(options)),
            Some(found) if found.is_dir() => tag = check_folder(&path, options, allowed)?,
            Some(_) => drop(OpenOptions::new().append(true).open(&path).map_err(failed)?),
        }
        if options.is_folder() {
            listing::refuse_managed_tables(&[path.join("data")], allowed)?;
        }
        let beside = if path.is_dir() { &path } else { path.parent().unwrap_or(&path) };
        allowed.check(beside)?;
        beside.metadata().map_err(failed)?;
        let staging = Staging::inside(beside).map_err(failed)?;
        if options.is_folder() {
            fs::create_dir(staging.path().join("new")).map_err(failed)?;
        }
        Ok(Self { options, allowed, path, staging: Some(staging), tag })
    }

    /// Starts file `number` of a partition, which is a relative path.
    pub fn create(&self, partition: &str, number: usize) -> io::Result<Output> {
        let Some(staging) = &self.staging else { return Ok(Output { path: self.path.clone(), file: None }) };
        let mut path = staging.path().join("new");
        if self.options.is_folder() {
            path.push(partition);
            fs::create_dir_all(&path)?;
            path.push(format!("data_{}{number:06}.{}", self.tag, self.options.extension()));
        }
        inject(FaultPoint::FileWrite)?;
        File::create_new(&path)?;
        Ok(Output { path, file: None })
    }

    pub fn commit(self) -> Result<()> {
        let Some(staging) = &self.staging else { return Ok(()) };
        let new = staging.path().join("new");
        let done = match self.path.metadata() {
            Err(_) => fs::rename(&new, &self.path),
            Ok(old) if !self.options.is_folder() => File::open(&new).and_then(|file| {
                file.set_permissions(old.permissions())?;
                file.sync_data()?;
                fs::rename(&new, &self.path)
            }),
            Ok(_) => return self.merge(staging.path()),
        };
        done.map_err(|cause| Error::io("write", &self.options.path, cause))
    }

    /// Moves the new files into a folder that exists, and then the files that they replace out of it.
    fn merge(&self, staging: &Path) -> Result<()> {
        let new = staging.join("new");
        let failed = |cause| Error::io("write", &self.options.path, cause);
        let place = |file: &Path| self.path.join(file.strip_prefix(&new).expect("the file was found there"));
        let files = listing::walk(&new, self.allowed)?;
        let mut moves: Vec<_> = files.iter().map(|file| (file.clone(), place(file))).collect();
        let partitions: BTreeSet<_> = moves.iter().filter_map(|(_, to)| to.parent().map(Path::to_owned)).collect();
        partitions.iter().try_for_each(|partition| self.allowed.check(partition))?;
        let old = data_files(&self.path, self.allowed)?;
        if self.options.existing == Existing::Refuse && !old.is_empty() {
            return Err(holds_data(self.options));
        }
        if self.options.existing == Existing::ReplacePartitions {
            let replaced = old.into_iter().filter(|file| file.parent().is_some_and(|at| partitions.contains(at)));
            moves.extend(replaced.enumerate().map(|(number, file)| (file, staging.join(number.to_string()))));
            files.iter().try_for_each(|file| File::open(file)?.sync_data()).map_err(failed)?;
        }
        partitions.iter().try_for_each(fs::create_dir_all).map_err(failed)?;
        move_all(&moves).map_err(failed)
    }
}

/// Makes all the moves or, if one fails, takes back those before it.
fn move_all(moves: &[(PathBuf, PathBuf)]) -> io::Result<()> {
    for (done, (from, to)) in moves.iter().enumerate() {
        if let Err(cause) = inject(FaultPoint::FileWrite).and_then(|()| fs::rename(from, to)) {
            moves[..done].iter().rev().try_for_each(|(from, to)| fs::rename(to, from))?;
            return Err(cause);
        }
    }
    Ok(())
}

fn data_files(folder: &Path, allowed: &AllowedFolders) -> Result<Vec<PathBuf>> {
    Ok(listing::walk(folder, allowed)?.into_iter().filter(|file| !listing::is_other_kind(file)).collect())
}

/// Checks that new files may join those in `folder`, and returns a tag for their names that sorts after older ones.
fn check_folder(folder: &Path, options: &WriteOptions, allowed: &AllowedFolders) -> Result<String> {
    listing::refuse_managed_tables(&[folder.join("data")], allowed)?;
    if options.existing == Existing::Refuse {
        return if listing::walk(folder, allowed)?.is_empty() { Ok(String::new()) } else { Err(holds_data(options)) };
    }
    for file in data_files(folder, allowed)? {
        let inside = file.strip_prefix(folder).expect("the file was found there");
        let keys: Vec<_> = hive::partition_of(inside).into_iter().map(|(key, _)| key.to_lowercase()).collect();
        let same_keys = keys.iter().cloned().eq(options.partition_by.iter().map(|key| key.to_lowercase()));
        if !same_keys || Format::of_name(&file).is_some_and(|format| format != options.format) {
            return Err(error!(
                Io,
                "cannot write to '{}': it holds '{}', which has another format or other partition columns",
                options.path.display(),
                inside.display()
            ));
        }
    }
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    Ok(format!("{}_{}_", now.as_nanos(), std::process::id()))
}

fn holds_data(options: &WriteOptions) -> Error {
    let remedy = "add APPEND to keep it, or OVERWRITE_PARTITIONS to replace the partitions that are written";
    Error::io("write to", &options.path, format_args!("the folder already holds data; {remedy}"))
}

fn wrong_kind(options: &WriteOptions) -> Error {
    let cause = if options.is_folder() {
        "it is a file, and PARTITION_BY, FILE_SIZE_BYTES, APPEND and OVERWRITE_PARTITIONS write a folder"
    } else {
        "it is a folder; name a file, or add PARTITION_BY, FILE_SIZE_BYTES or APPEND"
    };
    Error::io("write", &options.path, cause)
}
