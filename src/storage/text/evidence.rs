//! The ways in which all the values of a column could be read. Each value can only rule some out, so evidence from
//! different blocks and files merges in any order.

use super::moments::{self, Moments, SPELLINGS};
use super::numbers::{Digits, NumberStyle};
use crate::error::{Result, error};
use crate::storage::options::TextOptions;
use crate::vector::DataType;

/// The readings that are tried.
#[derive(Clone, Debug)]
pub struct Rules {
    /// With a decimal point, and with a decimal comma.
    pub(super) styles: [Option<NumberStyle>; 2],
    pub(super) spellings: Vec<String>,
    /// The user has said how numbers, or dates, are written.
    pub(super) numbers_given: bool,
    pub(super) dates_given: bool,
}

impl Rules {
    pub fn new(options: &TextOptions) -> Result<Self> {
        const MARKS: &[u8] = b".,' ";
        let groups = MARKS.chunks(1).find(|mark| Some(mark[0]) == options.thousands).unwrap_or_default();
        let decimal =
            options.decimal_separator.or(options.thousands.map(|mark| if mark == b'.' { b',' } else { b'.' }));
        let styles = match decimal {
            Some(_) if decimal == options.thousands => {
                return Err(error!(Sql, "decimal_separator and thousands must differ"));
            }
            Some(b'.') => [Some(NumberStyle { decimal: b'.', groups }), None],
            Some(decimal) => [None, Some(NumberStyle { decimal, groups })],
            None => [
                Some(NumberStyle { decimal: b'.', groups: b",' " }),
                Some(NumberStyle { decimal: b',', groups: b".' " }),
            ],
        };
        let dates_given = !options.date_formats.is_empty();
        let mut spellings: Vec<_> = SPELLINGS.iter().map(|spelling| spelling.to_string()).collect();
        if dates_given {
            spellings = options.date_formats.iter().take(32).map(|format| format.replace("%-", "%")).collect();
        }
        Ok(Self { styles, spellings, numbers_given: decimal.is_some(), dates_given })
    }

    /// For text whose numbers are known to be plain.
    pub fn with_plain_numbers(self) -> Self {
        Self { styles: [Some(NumberStyle::PLAIN), None], numbers_given: true, ..self }
    }
}

#[derive(Clone, Debug)]
pub struct Evidence {
    pub(super) has_values: bool,
    pub(super) boolean: bool,
    pub(super) time: bool,
    /// In each of the rules' styles.
    pub(super) numbers: [Option<Digits>; 2],
    pub(super) moments: Option<Moments>,
    /// A bit for each of the rules' spellings that fits every value that is not ISO 8601; `None` if all are.
    pub(super) spellings: Option<u32>,
    /// A value that is neither a plain integer nor ISO 8601.
    pub(super) example: Option<Box<[u8]>>,
}

impl Evidence {
    /// Of a column with no values yet.
    pub fn new(rules: &Rules) -> Self {
        let numbers = rules.styles.map(|style| style.map(|_| Digits::default()));
        Self { boolean: true, time: true, numbers, ..Self::for_strings() }
    }

    /// Of values that are known to be strings, and so are at most dates.
    pub fn for_strings() -> Self {
        let moments = Some(Moments::default());
        Self {
            has_values: false,
            boolean: false,
            time: true,
            numbers: [None; 2],
            moments,
            spellings: None,
            example: None,
        }
    }

    /// Whether only text holds the values, whatever others there are.
    #[inline(always)]
    pub fn is_text(&self) -> bool {
        self.numbers[0].is_none() && self.moments.is_none() && self.numbers[1].is_none() && !self.boolean && !self.time
    }

    pub fn is_typed(&self) -> bool {
        self.has_values && !self.is_text()
    }

    /// `value` is not NULL.
    #[inline(always)]
    pub fn admit(&mut self, value: &[u8], rules: &Rules) {
        self.has_values = true;
        let mut is_usual = true;
        if let ([Some(point), comma], Some(style)) = (&mut self.numbers, &rules.styles[0]) {
            if !point.admit(value, style) {
                self.numbers[0] = None;
            } else if point.is_plain_integer() {
                // The styles agree on integers.
                *comma = comma.and(Some(*point));
                (self.boolean, self.time, self.moments) = (false, false, self.moments.filter(|_| rules.dates_given));
                if self.moments.is_none() {
                    return;
                }
            }
            is_usual = false;
        }
        if let ([_, Some(comma)], Some(style)) = (&mut self.numbers, &rules.styles[1]) {
            let fits = comma.admit(value, style);
            is_usual = fits && comma.is_plain_integer();
            if !fits {
                self.numbers[1] = None;
            }
        }
        if let Some(moments) = &mut self.moments
            && (rules.dates_given || !moments.admit(value))
        {
            self.admit_spelled(value, rules);
            is_usual = false;
        }
        self.boolean = self.boolean && (value.eq_ignore_ascii_case(b"true") || value.eq_ignore_ascii_case(b"false"));
        self.time = self.time && matches!(moments::after_clock(value), Some(([], ..=6)));
        if !is_usual
            && self.example.is_none()
            && !self.is_text()
            && (self.moments.is_none() || self.spellings.is_some())
        {
            self.example = Some(value.into());
        }
    }

    fn admit_spelled(&mut self, value: &[u8], rules: &Rules) {
        let Some(moments) = &mut self.moments else { return };
        let (mut fitting, mut iso) = (0, Vec::new());
        for (index, spelling) in rules.spellings.iter().enumerate() {
            iso.clear();
            let is_open = self.spellings.is_none_or(|open| open >> index & 1 == 1);
            if is_open && moments::write_iso(value, spelling, &mut iso).is_some() && moments.admit(&iso) {
                fitting |= 1 << index;
            }
        }
        if fitting != 0 {
            self.spellings = Some(fitting);
        } else if !moments.admit(value) {
            self.moments = None;
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.has_values |= other.has_values;
        self.boolean &= other.boolean;
        self.time &= other.time;
        self.numbers = [0, 1].map(|style| Some(self.numbers[style]?.merge(other.numbers[style]?)));
        self.spellings = [self.spellings, other.spellings].into_iter().flatten().reduce(|a, b| a & b);
        self.moments = self.moments.zip(other.moments).filter(|_| self.spellings != Some(0)).map(|(a, b)| a.merge(b));
        self.example = self.example.take().or_else(|| other.example.clone());
    }
}

/// The type of values that a program wrote, such as those in folders' names: integers, ISO 8601, or text.
pub fn type_of_words<'a>(words: impl Iterator<Item = &'a str>) -> DataType {
    let rules = Rules {
        styles: [Some(NumberStyle::PLAIN), None],
        spellings: Vec::new(),
        numbers_given: true,
        dates_given: false,
    };
    let mut evidence = Evidence::new(&rules);
    words.for_each(|word| evidence.admit(word.as_bytes(), &rules));
    let integer = evidence.numbers[0].filter(Digits::is_plain_integer).and_then(|digits| digits.ty());
    integer
        .or(evidence.moments.and_then(|moments| moments.ty()))
        .filter(|_| evidence.has_values)
        .unwrap_or(DataType::Text)
}
