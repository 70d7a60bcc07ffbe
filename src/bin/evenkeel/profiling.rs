//! `--flamegraph`, `--report` and `--trace`: wraps a piece of work, and writes its files.
//!
//! A file that was named holds the last piece of work. If there are several, each also gets a file with its own name.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use evenkeel::{Flamegraph, Profile, Rows, Sampler};
use flate2::Compression;
use flate2::write::GzEncoder;
use parking_lot::Mutex;

use crate::Result;

/// With fewer samples than this, a flamegraph is mostly chance.
const FEW_SAMPLES: usize = 50;
const TITLE_BYTES: usize = 100;

#[derive(clap::Args)]
#[group(skip)]
pub struct ProfileArgs {
    /// Write a flamegraph: FILE.svg, or pprof's format as FILE.pb, FILE.pb.gz or FILE.pprof
    #[arg(long, global = true, value_name = "FILE", value_parser = flamegraph_path, help_heading = "Profiling")]
    flamegraph: Option<PathBuf>,
    /// Write an HTML page that shows where the time went
    #[arg(long, global = true, value_name = "FILE", value_parser = new_path, help_heading = "Profiling")]
    report: Option<PathBuf>,
    /// Write a trace for Perfetto, as JSON
    #[arg(long, global = true, value_name = "FILE", value_parser = new_path, help_heading = "Profiling")]
    trace: Option<PathBuf>,
    #[arg(skip)]
    written: Mutex<Written>,
}

#[derive(Default)]
enum Written {
    #[default]
    Nothing,
    /// With its name, and its files in case another follows.
    One(String, Vec<(PathBuf, Vec<u8>)>),
    Several,
}

/// Takes the profile of the work that [`ProfileArgs::run`] wraps.
pub struct Recording {
    is_wanted: bool,
    profile: Option<Profile>,
}

impl Recording {
    /// Call it once a result has been read. The last statement with a plan is kept; it is free if no file is wanted.
    pub fn note(&mut self, rows: &Rows) {
        let profile = self.is_wanted.then(|| rows.profile()).filter(|profile| !profile.initial_plan.is_empty());
        self.profile = profile.or(self.profile.take());
    }
}

impl ProfileArgs {
    pub fn is_wanted(&self) -> bool {
        self.takes_samples() || self.report.is_some() || self.trace.is_some()
    }

    pub fn takes_samples(&self) -> bool {
        self.flamegraph.is_some()
    }

    /// Runs `work`, and writes the files if it noted a statement with a plan, even one that then failed. The flamegraph
    /// covers all of `work`, so it may repeat a query. `name`, such as `q9`, tells its files from those of other work.
    pub fn run<T>(&self, name: &str, work: impl FnOnce(&mut Recording) -> Result<T>) -> Result<T> {
        let mut recording = Recording { is_wanted: self.is_wanted(), profile: None };
        let sampler = self.flamegraph.as_ref().map(|_| Sampler::start()).transpose()?;
        let result = work(&mut recording);
        let Some(profile) = recording.profile else { return result };
        let written = self.render(&profile, sampler).and_then(|files| self.write(name, files));
        result.and_then(|value| written.map(|()| value))
    }

    fn render(&self, profile: &Profile, sampler: Option<Sampler>) -> Result<Vec<(PathBuf, Vec<u8>)>> {
        let mut files = Vec::new();
        if let Some((path, sampler)) = self.flamegraph.clone().zip(sampler) {
            let bytes = encode(&sampler.finish()?, &path, &profile.sql)?;
            files.push((path, bytes));
        }
        files.extend(self.report.clone().map(|path| (path, profile.to_html().into())));
        files.extend(self.trace.clone().map(|path| (path, profile.to_trace().into())));
        Ok(files)
    }

    fn write(&self, name: &str, files: Vec<(PathBuf, Vec<u8>)>) -> Result<()> {
        let mut written = self.written.lock();
        files.iter().try_for_each(|(path, bytes)| write_file(path, bytes))?;
        match std::mem::replace(&mut *written, Written::Several) {
            Written::Nothing => *written = Written::One(name.to_owned(), files),
            Written::One(first, _) if first == name => *written = Written::One(first, files),
            Written::One(first, earlier) => write_named(&first, &earlier).and_then(|()| write_named(name, &files))?,
            Written::Several => write_named(name, &files)?,
        }
        Ok(())
    }
}

fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    Ok(fs::write(path, bytes).map_err(|cause| format!("cannot write '{}': {cause}", path.display()))?)
}

/// Writes `out.html` as `out-NAME.html`. A device or a pipe has had it all already.
fn write_named(name: &str, files: &[(PathBuf, Vec<u8>)]) -> Result<()> {
    let name = name.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "-");
    let is_plain = |path: &Path| path.symlink_metadata().is_ok_and(|file| file.is_file());
    files.iter().filter(|(path, _)| is_plain(path)).try_for_each(|(path, bytes)| {
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        let ending = file.strip_suffix(".gz").unwrap_or(&file).rfind('.').unwrap_or(file.len());
        write_file(&path.with_file_name(format!("{}-{name}{}", &file[..ending], &file[ending..])), bytes)
    })
}

#[derive(Clone, Copy)]
enum Format {
    Svg,
    Protobuf,
    GzippedProtobuf,
}

fn format_of(path: &Path) -> Result<Format, &'static str> {
    let name = path.to_string_lossy().to_lowercase();
    let endings = [
        (".svg", Format::Svg),
        (".pb", Format::Protobuf),
        (".pb.gz", Format::GzippedProtobuf),
        (".pprof", Format::GzippedProtobuf),
    ];
    let format = endings.into_iter().find_map(|(ending, format)| name.ends_with(ending).then_some(format));
    format.ok_or("expected a name that ends in .svg, .pb, .pb.gz or .pprof")
}

fn encode(flamegraph: &Flamegraph, path: &Path, sql: &str) -> Result<Vec<u8>> {
    if flamegraph.samples() < FEW_SAMPLES {
        let (path, samples) = (path.display(), flamegraph.samples());
        writeln!(io::stderr(), "Note: '{path}' has only {samples} samples; a longer run gives a truer picture.").ok();
    }
    Ok(match format_of(path)? {
        Format::Svg => {
            let title = sql.split_whitespace().take(TITLE_BYTES).collect::<Vec<_>>().join(" ");
            flamegraph.to_svg(&title[..title.floor_char_boundary(TITLE_BYTES)])?.into()
        }
        Format::Protobuf => flamegraph.to_pprof()?,
        Format::GzippedProtobuf => {
            let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
            gzip.write_all(&flamegraph.to_pprof()?)?;
            gzip.finish()?
        }
    })
}

/// Refuses before the query runs what could not be written after it.
pub fn new_path(text: &str) -> Result<PathBuf, String> {
    let path = PathBuf::from(text);
    match path.parent().filter(|folder| !folder.as_os_str().is_empty()) {
        _ if text.is_empty() || path.is_dir() => Err("expected the name of a file".into()),
        Some(folder) if !folder.is_dir() => Err(format!("there is no folder '{}'", folder.display())),
        _ => Ok(path),
    }
}

fn flamegraph_path(text: &str) -> Result<PathBuf, String> {
    format_of(Path::new(text))?;
    new_path(text)
}
