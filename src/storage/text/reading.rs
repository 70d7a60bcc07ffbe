//! Chooses how to read a column from its evidence, and converts its values.
//!
//! Where two readings fit every value and would differ, the other columns may settle it. If they do not, that is an
//! error that names the option to give.

use std::sync::Arc;

use super::evidence::{Evidence, Rules};
use super::moments;
use super::numbers::{Digits, NumberStyle};
use crate::error::{Error, Result, error};
use crate::expr::Expr;
use crate::runtime::Context;
use crate::storage::column_as;
use crate::vector::{Batch, DataType, Flat, TextBuilder, Vector};

/// Makes values of one type from text.
#[derive(Clone, Debug)]
pub struct Reading {
    cast: Expr,
    spelling: Spelling,
}

#[derive(Clone, Debug)]
enum Spelling {
    /// As a cast reads it.
    Plain,
    Number(NumberStyle),
    Date(String),
}

/// What the columns of a table show together about how it is written.
pub struct Conventions<'a> {
    rules: &'a Rules,
    source: &'a str,
    delimiter: Option<u8>,
    /// Whether some column surely has decimal points, and whether some surely has decimal commas.
    has_decimals: [bool; 2],
    /// The spellings of the columns that only one fits.
    sure_spellings: u32,
}

impl<'a> Conventions<'a> {
    /// `source` names the file in messages.
    pub fn new<'b>(
        columns: impl Iterator<Item = &'b Evidence>,
        rules: &'a Rules,
        source: &'a str,
        delimiter: Option<u8>,
    ) -> Self {
        let mut this = Self { rules, source, delimiter, has_decimals: [false; 2], sure_spellings: 0 };
        for column in columns {
            match column.numbers {
                [Some(point), None] => this.has_decimals[0] |= point.has_fraction,
                [None, Some(comma)] => {
                    this.has_decimals[1] |= comma.has_fraction && (comma.is_grouped || delimiter != Some(b','))
                }
                _ => {}
            }
            this.sure_spellings |=
                column.spellings.filter(|open| column.moments.is_some() && open.is_power_of_two()).unwrap_or(0);
        }
        this
    }

    /// `given` is the type that the user asks for.
    pub fn reading(
        &self,
        name: &str,
        evidence: &Evidence,
        given: Option<&DataType>,
        context: &Arc<Context>,
    ) -> Result<Reading> {
        let wants = |kind: fn(&DataType) -> bool| evidence.has_values && given.is_none_or(kind);
        let is_moment = |ty: &DataType| *ty == DataType::Date || ty.is_timestamp();
        let (ty, spelling) = if let Some(moments) = evidence.moments.filter(|_| wants(is_moment)) {
            (moments.ty(), self.date_spelling(name, evidence)?)
        } else if wants(DataType::is_numeric)
            && let Some((digits, spelling)) = self.number_style(name, evidence)?
        {
            (digits.ty(), spelling)
        } else if wants(|_| false) && (evidence.boolean || evidence.time) {
            (Some(if evidence.boolean { DataType::Boolean } else { DataType::Time }), Spelling::Plain)
        } else {
            (None, self.given_spelling(given))
        };
        match given.cloned().or(ty) {
            Some(ty) => Reading::new(&ty, spelling, context),
            None => Reading::new(&DataType::Text, Spelling::Plain, context),
        }
    }

    /// For a column that some value does not fit, so that the error is about that value.
    fn given_spelling(&self, ty: Option<&DataType>) -> Spelling {
        match (ty, self.rules.styles) {
            (Some(ty), [Some(style), None] | [None, Some(style)]) if ty.is_numeric() => Spelling::Number(style),
            (Some(ty), _) if self.rules.dates_given && (*ty == DataType::Date || ty.is_timestamp()) => {
                Spelling::Date(self.rules.spellings[0].clone())
            }
            _ => Spelling::Plain,
        }
    }

    fn ambiguous(&self, name: &str, evidence: &Evidence, doubt: &str, options: &str) -> Error {
        let example = String::from_utf8_lossy(evidence.example.as_deref().unwrap_or_default());
        error!(
            Format,
            "'{}': column \"{name}\" has values such as '{example}', {doubt}; give {options}, or types = {{'{name}': 'VARCHAR'}}",
            self.source
        )
    }

    fn number_style(&self, name: &str, evidence: &Evidence) -> Result<Option<(Digits, Spelling)>> {
        let only_commas = self.has_decimals == [false, true];
        let has_comma = evidence.example.as_ref().is_some_and(|example| example.contains(&b','));
        let ask = |doubt, options| Err(self.ambiguous(name, evidence, doubt, options));
        let style = match evidence.numbers {
            [None, None] => return Ok(None),
            [Some(_), _] if self.rules.numbers_given => 0,
            [None, Some(_)] if self.rules.numbers_given => 1,
            [Some(point), None] if !point.is_grouped || point.has_fraction => 0,
            [Some(point), Some(comma)] if !point.is_grouped && !comma.is_grouped => 0,
            [_, Some(_)] if only_commas => 1,
            [Some(point), Some(_)] if point.has_fraction && self.delimiter == Some(b';') && !self.has_decimals[0] => {
                return ask("whose point may mark decimals or thousands", "decimal_separator = '.' or thousands = '.'");
            }
            [Some(point), Some(_)] if point.has_fraction => 0,
            [None, Some(comma)] if comma.has_fraction && (comma.is_grouped || self.delimiter != Some(b',')) => 1,
            _ if has_comma => {
                return ask(
                    "whose comma may mark decimals, thousands or a list",
                    "decimal_separator = ',' or thousands = ','",
                );
            }
            // Groups of digits alone may as well be addresses or telephone numbers.
            _ => return Ok(None),
        };
        Ok(evidence.numbers[style].zip(self.rules.styles[style]).map(|(digits, marks)| {
            let is_plain =
                !digits.is_grouped && !digits.has_other_minus && (marks.decimal == b'.' || !digits.has_fraction);
            (digits, if is_plain { Spelling::Plain } else { Spelling::Number(marks) })
        }))
    }

    fn date_spelling(&self, name: &str, evidence: &Evidence) -> Result<Spelling> {
        let Some(open) = evidence.spellings else { return Ok(Spelling::Plain) };
        let open = if open & self.sure_spellings == 0 { open } else { open & self.sure_spellings };
        let fitting = self.rules.spellings.iter().enumerate().filter(|(index, _)| open >> index & 1 == 1);
        let fitting: Vec<_> = fitting.map(|(_, spelling)| spelling.as_str()).collect();
        let options = || format!("dateformat = '{}'", fitting.join("' or '"));
        match fitting[0] {
            first if self.rules.dates_given => Ok(Spelling::Date(first.into())),
            first if first.contains("%y") => {
                Err(self.ambiguous(name, evidence, "whose year has two digits", &options()))
            }
            // Two spellings by the month's name agree.
            first if fitting.len() > 1 && first.contains("%m") => {
                Err(self.ambiguous(name, evidence, "which may have the day or the month first", &options()))
            }
            first => Ok(Spelling::Date(first.into())),
        }
    }
}

impl Reading {
    fn new(ty: &DataType, spelling: Spelling, context: &Arc<Context>) -> Result<Self> {
        Ok(Self { cast: column_as(0, &DataType::Text, ty, context)?, spelling })
    }

    pub fn plain(ty: &DataType, context: &Arc<Context>) -> Result<Self> {
        Self::new(ty, Spelling::Plain, context)
    }

    pub fn ty(&self) -> &DataType {
        &self.cast.ty
    }

    /// Converts texts. A failure comes with the first row that causes it.
    pub fn convert(&self, texts: Flat) -> Result<Vector, (usize, Error)> {
        let rows = texts.len();
        let batch = Batch::new(vec![self.respell(texts).into()], rows);
        self.cast.evaluate(&batch).map_err(|cause| {
            let failure = |row| Some((row, self.cast.evaluate(&batch.slice(row, 1)).err()?));
            (0..rows).find_map(failure).unwrap_or((0, cause))
        })
    }

    fn respell(&self, texts: Flat) -> Flat {
        if matches!(self.spelling, Spelling::Plain) {
            return texts;
        }
        let (mut plain, mut text) = (TextBuilder::with_capacity(texts.len()), Vec::new());
        for value in texts.values.as_texts().iter() {
            text.clear();
            let written = match &self.spelling {
                Spelling::Number(style) => {
                    style.write_plain(value, &mut text);
                    Some(())
                }
                Spelling::Date(spelling) if !value.is_empty() => moments::write_iso(value, spelling, &mut text),
                _ => None,
            };
            plain.push(if written.is_some() { &text } else { value });
        }
        Flat::new(plain.finish(), texts.nulls)
    }
}
