//! JSON files: one object for each row, on lines of their own or as the items of one array.

mod decode;
mod shape;
mod tape;

use std::path::PathBuf;
use std::sync::Arc;

use self::decode::{JsonDecoder, Object};
use self::shape::{Members, Shape};
use self::tape::{TOKEN_BYTES, Tape};
use super::Table;
use super::options::TextOptions;
use super::text::{Conventions, Fault, Rules, Survey, Surveyed, TextFile, survey, survey_files, text_table};
use crate::error::{Result, error};
use crate::runtime::Context;

const MOST_COLUMNS: usize = 10_000;
const HEAD_BYTES: usize = 16 << 10;

struct Layout<'a> {
    in_array: bool,
    /// The first line is a whole record.
    in_lines: bool,
    rules: &'a Rules,
}

#[derive(Default)]
struct Findings {
    members: Members,
    in_array: bool,
    /// How often the array around the records has ended, and whether a record came after that.
    closings: usize,
    continues: bool,
    has_records: bool,
}

/// One table for each file, all with the columns of all the files.
pub fn open_json(paths: &[PathBuf], options: &TextOptions, context: &Arc<Context>) -> Result<Vec<Arc<dyn Table>>> {
    let rules = Rules::new(options)?.with_plain_numbers();
    let survey = |file: &TextFile| survey_json(file, &rules, context);
    let files = survey_files(paths, options, context, survey, |findings| findings.members.shapes.len())?;
    let mut members = Members::default();
    files.iter().for_each(|(_, surveyed)| members.merge(&surveyed.findings.members));
    if options.names_are_all {
        let mut found = std::mem::take(&mut members);
        for name in &options.names {
            let (from, to) = (found.position(name.as_bytes(), 0), members.position(name.as_bytes(), 0));
            members.shapes[to] = found.shapes[from].clone();
        }
    }
    let names: Vec<_> = members.keys.names.iter().map(|name| String::from_utf8_lossy(name).into()).collect();
    let scalars = members
        .shapes
        .iter()
        .filter_map(|shape| if let Shape::Scalar(_, evidence) = shape { Some(evidence) } else { None });
    let source = paths[0].to_string_lossy();
    let conventions = Conventions::new(scalars, &rules, &source, None);
    let record = Arc::new(Object::new(&members, &options.given_types(&names)?, &conventions, context)?);
    let fields = record.fields();
    let tables = files.into_iter().map(|(file, surveyed)| {
        let decoder = JsonDecoder { record: record.clone(), in_array: surveyed.findings.in_array };
        text_table(file, surveyed.blocks.clone(), fields.clone(), decoder)
    });
    Ok(tables.collect())
}

fn survey_json(file: &TextFile, rules: &Rules, context: &Arc<Context>) -> Result<Surveyed<Findings>> {
    let head = file.read(0, HEAD_BYTES)?;
    let text = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&head).trim_ascii_start();
    let in_array = text.starts_with(b"[");
    let first_line = text.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let in_lines = Tape::parse(first_line, false).is_ok_and(|tape| tape.end == first_line.len());
    let start = head.len() - text.len() + usize::from(in_array);
    let mut surveyed = survey(&Layout { in_array, in_lines, rules }, file, start as u64, context)?;
    surveyed.findings.in_array = in_array;
    if surveyed.findings.closings != usize::from(in_array) || surveyed.findings.continues {
        return Err(error!(
            Format,
            "'{}': malformed JSON: the array of rows does not end where the file does",
            file.path.display()
        ));
    }
    Ok(surveyed)
}

impl Survey for Layout<'_> {
    type Findings = Findings;

    fn no_findings(&self) -> Findings {
        Findings::default()
    }

    fn guess_start(&self, text: &[u8]) -> Option<usize> {
        let starts = memchr::memchr_iter(b'\n', text).map(|end| end + 1);
        let mut objects = starts.filter(|&start| text[start..].trim_ascii_start().starts_with(b"{")).take(8);
        // An object inside a record is soon followed by a bracket that closes nothing.
        objects.find(|&start| {
            self.in_lines || Tape::parse(&text[start..], self.in_array).is_ok_and(|tape| !tape.is_closed)
        })
    }

    fn index_bytes(&self, text: &[u8]) -> usize {
        Tape::most_tokens(text) * TOKEN_BYTES
    }

    fn whole_records(&self, text: &[u8]) -> usize {
        match self.in_lines {
            true => memchr::memrchr2(b'\n', b'\r', text).map_or(0, |end| end + 1),
            false => Tape::parse(text, self.in_array).map_or(text.len(), |tape| tape.end),
        }
    }

    fn inspect(&self, text: &[u8], findings: &mut Findings) -> Result<(usize, usize), Fault> {
        let tape = Tape::parse(text, self.in_array)?;
        for &record in &tape.records {
            findings.members.admit(&tape, record, MOST_COLUMNS, self.rules)?;
            if findings.members.shapes.len() > MOST_COLUMNS {
                return Err(Fault::new(
                    tape.span(record).start,
                    format_args!("the rows have more than {MOST_COLUMNS} different keys"),
                ));
            }
        }
        let (closings, has_records) = (tape.is_closed.into(), !tape.records.is_empty());
        self.merge(findings, Findings { closings, has_records, ..Findings::default() });
        Ok((tape.end, tape.records.len()))
    }

    fn merge(&self, findings: &mut Findings, later: Findings) {
        findings.members.merge(&later.members);
        findings.continues |= later.continues || findings.closings > 0 && later.has_records;
        findings.closings += later.closings;
        findings.has_records |= later.has_records;
    }

    fn unfinished(&self) -> &'static str {
        "malformed JSON: the object is never closed"
    }
}
