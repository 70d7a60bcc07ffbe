//! `--flamegraph`, `--report` and `--trace`: wraps a piece of work, and writes its files.
//!
//! A file that was named holds the last piece of work. If there are several, each also gets a file with its own name.

use std::cell::RefCell;
use std::io::Write;
use std::path::{Path, PathBuf};

use evenkeel::{Flamegraph, Profile, Rows, Sampler};
use flate2::Compression;
use flate2::write::GzEncoder;
use parking_lot::Mutex;

use crate::destination::Content;
use crate::{Result, output};

/// With fewer samples than this, a flamegraph is mostly chance.
const FEW_SAMPLES: usize = 50;
const TITLE_BYTES: usize = 100;

#[derive(clap::Args)]
#[group(skip)]
pub struct ProfileArgs {
    /// Write a flamegraph: FILE.svg, or pprof's format as FILE.pb, FILE.pb.gz or FILE.pprof
    #[arg(long, global = true, value_name = "FILE", value_parser = |text: &str| Content::Flamegraph.path(text), help_heading = "Profiling")]
    flamegraph: Option<PathBuf>,
    /// Write an HTML page that shows where the time went
    #[arg(long, global = true, value_name = "FILE.html", value_parser = |text: &str| Content::Report.path(text), help_heading = "Profiling")]
    report: Option<PathBuf>,
    /// Write a trace for Perfetto, as JSON
    #[arg(long, global = true, value_name = "FILE.json", value_parser = |text: &str| Content::Trace.path(text), help_heading = "Profiling")]
    trace: Option<PathBuf>,
    #[arg(skip)]
    written: Mutex<Written>,
}

#[derive(Default)]
enum Written {
    /// No work has had a plan.
    #[default]
    Nothing,
    /// With its name, and its files in case another follows.
    One(String, Vec<Rendered>),
    Several,
}

struct Rendered {
    content: Content,
    path: PathBuf,
    bytes: Vec<u8>,
    /// Of a flamegraph.
    samples: Option<usize>,
}

/// Takes the profile of the work that [`ProfileArgs::run`] wraps.
pub struct Recording {
    is_wanted: bool,
    profile: RefCell<Option<Profile>>,
}

impl Recording {
    /// Call it once a result has been read. It is free if no file is wanted.
    pub fn note(&self, rows: &Rows) {
        if self.is_wanted {
            self.keep(rows.profile());
        }
    }

    /// The last statement with a plan is kept.
    pub fn keep(&self, profile: Profile) {
        if self.is_wanted && !profile.initial_plan.is_empty() {
            self.profile.replace(Some(profile));
        }
    }
}

impl ProfileArgs {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        [&self.flamegraph, &self.report, &self.trace].into_iter().filter_map(Option::as_deref)
    }

    pub fn is_wanted(&self) -> bool {
        self.paths().next().is_some()
    }

    pub fn takes_samples(&self) -> bool {
        self.flamegraph.is_some()
    }

    /// Runs `work`, and writes the files if it noted a statement with a plan, even one that then failed. The flamegraph
    /// covers all of `work`, so it may repeat a query. `name`, such as `q9`, tells its files from those of other work.
    pub fn run<T>(&self, name: &str, work: impl FnOnce(&Recording) -> Result<T>) -> Result<T> {
        let recording = Recording { is_wanted: self.is_wanted(), profile: RefCell::default() };
        let sampler = self.flamegraph.as_ref().map(|_| Sampler::start()).transpose()?;
        let result = work(&recording);
        let Some(profile) = recording.profile.into_inner() else { return result };
        // Files that fail are not kept for later.
        let earlier = std::mem::replace(&mut *self.written.lock(), Written::Several);
        let written = self.render(&profile, sampler).and_then(|files| self.write(name, files, earlier));
        result.and_then(|value| written.map(|()| value))
    }

    /// Says what is known only once all the work is done.
    pub fn finish(&self) {
        match &*self.written.lock() {
            Written::Nothing => self.paths().map(Path::display).for_each(|path| {
                output::note(format_args!("Note: '{path}' was not written, since no statement ran a query."));
            }),
            Written::One(_, files) => files.iter().for_each(|file| file.note_few_samples(&file.path)),
            Written::Several => {}
        }
    }

    fn render(&self, profile: &Profile, sampler: Option<Sampler>) -> Result<Vec<Rendered>> {
        let mut files = Vec::new();
        if let Some((path, sampler)) = self.flamegraph.clone().zip(sampler) {
            let flamegraph = sampler.finish()?;
            let bytes = encode(&flamegraph, &path, &profile.sql)?;
            files.push(Rendered { content: Content::Flamegraph, path, bytes, samples: Some(flamegraph.samples()) });
        }
        let of_text = |content, path, text: String| Rendered { content, path, bytes: text.into(), samples: None };
        files.extend(self.report.clone().map(|path| of_text(Content::Report, path, profile.to_html())));
        files.extend(self.trace.clone().map(|path| of_text(Content::Trace, path, profile.to_trace())));
        Ok(files)
    }

    fn write(&self, name: &str, files: Vec<Rendered>, earlier: Written) -> Result<()> {
        files.iter().try_for_each(|file| file.content.write(&file.path, &file.bytes))?;
        match earlier {
            Written::One(first, earlier) if first != name => {
                write_named(&first, &earlier).and_then(|()| write_named(name, &files))?
            }
            Written::Nothing | Written::One(..) => *self.written.lock() = Written::One(name.to_owned(), files),
            Written::Several => write_named(name, &files)?,
        }
        Ok(())
    }
}

impl Rendered {
    fn note_few_samples(&self, path: &Path) {
        if let Some(count) = self.samples.filter(|&count| count < FEW_SAMPLES) {
            let (path, samples) = (path.display(), if count == 1 { "sample" } else { "samples" });
            output::note(format_args!(
                "Note: '{path}' has only {count} {samples}; a longer run gives a truer picture."
            ));
        }
    }
}

/// Writes `out.html` as `out-NAME.html`. A device or a pipe has had it all already.
fn write_named(name: &str, files: &[Rendered]) -> Result<()> {
    let name = name.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "-");
    for file in files.iter().filter(|file| file.path.symlink_metadata().is_ok_and(|it| it.is_file())) {
        let own = file.path.file_name().unwrap_or_default().to_string_lossy();
        let ending = own.strip_suffix(".gz").unwrap_or(&own).rfind('.').unwrap_or(own.len());
        let path = file.path.with_file_name(format!("{}-{name}{}", &own[..ending], &own[ending..]));
        file.content.write(&path, &file.bytes)?;
        file.note_few_samples(&path);
    }
    Ok(())
}

fn encode(flamegraph: &Flamegraph, path: &Path, sql: &str) -> Result<Vec<u8>> {
    Ok(match path.to_string_lossy().to_lowercase().rsplit('.').next() {
        Some("svg") => {
            let title = sql.split_whitespace().take(TITLE_BYTES).collect::<Vec<_>>().join(" ");
            flamegraph.to_svg(&title[..title.floor_char_boundary(TITLE_BYTES)])?.into()
        }
        Some("pb") => flamegraph.to_pprof()?,
        _ => {
            let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
            gzip.write_all(&flamegraph.to_pprof()?)?;
            gzip.finish()?
        }
    })
}
