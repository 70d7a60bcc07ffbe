//! CSV and TSV files.

mod decode;
mod lanes;
mod layout;
mod padding;
mod records;
mod sniff;
mod unescape;

use std::path::PathBuf;
use std::sync::Arc;

use hashbrown::HashMap;

use self::decode::CsvDecoder;
use self::layout::Layout;
#[cfg(feature = "kernel-benches")]
pub use self::records::{Dialect, Records};
use super::Table;
use super::options::TextOptions;
use super::text::{Conventions, Evidence, Rules, Surveyed, TextFile, survey, survey_files, text_table};
use crate::error::{ErrorKind, Result, error};
use crate::runtime::Context;
use crate::vector::Field;

struct Findings {
    layout: Arc<Layout>,
    columns: Vec<Evidence>,
}

/// One table for each file. A column has the same type in all of them, since casting values that were read as a
/// narrower type would change their text.
pub fn open_csv(paths: &[PathBuf], options: &TextOptions, context: &Arc<Context>) -> Result<Vec<Arc<dyn Table>>> {
    let rules = Rules::new(options)?;
    let survey = |file: &TextFile| survey_csv(file, options, context);
    let files = survey_files(paths, options, context, survey, |findings| findings.columns.len())?;

    let (mut names, mut columns) = (Vec::new(), HashMap::<String, Evidence>::new());
    for Findings { layout, columns: own } in files.iter().map(|(_, surveyed)| &surveyed.findings) {
        for (name, evidence) in layout.names.iter().zip(own) {
            columns.entry(name.to_lowercase()).and_modify(|known| known.merge(evidence)).or_insert_with(|| {
                names.push(name.clone());
                evidence.clone()
            });
        }
    }
    let (source, delimiter) = (paths[0].to_string_lossy(), files[0].1.findings.layout.dialect.delimiter);
    let conventions = Conventions::new(columns.values(), &rules, &source, Some(delimiter));
    let mut readings = HashMap::new();
    for (name, given) in names.iter().zip(options.given_types(&names)?) {
        let key = name.to_lowercase();
        readings.insert(key.clone(), Arc::new(conventions.reading(name, &columns[&key], given.as_ref(), context)?));
    }
    let tables = files.into_iter().map(|(file, surveyed)| {
        let layout = surveyed.findings.layout.clone();
        let readings: Vec<_> = layout.names.iter().map(|name| readings[&name.to_lowercase()].clone()).collect();
        let fields = layout.names.iter().zip(&readings).map(|(name, reading)| Field::new(name, reading.ty().clone()));
        text_table(file, surveyed.blocks.clone(), fields.collect(), CsvDecoder { layout: layout.clone(), readings })
    });
    Ok(tables.collect())
}

fn survey_csv(file: &TextFile, options: &TextOptions, context: &Arc<Context>) -> Result<Surveyed<Findings>> {
    let attempt = |options: &TextOptions| {
        let (layout, start) = sniff::sniff(file, options, context)?;
        let Surveyed { blocks, findings } = survey(&layout, file, start, context)?;
        if let Some(label) = findings.totals().filter(|_| options.skip_totals.is_none()) {
            return Err(error!(
                Format,
                "'{}': the last row starts with '{label}', and would be counted twice if it sums up the others; give skip_totals = true to pass over such rows, or false to read them",
                file.path.display()
            ));
        }
        Ok(Surveyed { blocks, findings: Findings { layout: Arc::new(layout), columns: findings.columns } })
    };
    attempt(options).or_else(|failure: crate::Error| {
        // Spark writes a quote as \", and the first may come anywhere in the file.
        let may_escape = failure.kind() == ErrorKind::Format && options.escape.is_none();
        let escaped = may_escape.then(|| attempt(&TextOptions { escape: Some(Some(b'\\')), ..options.clone() }));
        escaped.and_then(Result::ok).ok_or(failure)
    })
}
