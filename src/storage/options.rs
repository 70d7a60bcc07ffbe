//! The options of the functions that read files.

use std::sync::Arc;

use encoding_rs::Encoding;

use super::column_as;
use super::format::{Compression, Format, choose};
use crate::error::{Error, Result, error, suggestion};
use crate::expr::Expr;
use crate::runtime::Context;
use crate::vector::{Batch, DataType, Lists, Structs, Vector};

/// How to read files, where the user says.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    pub(super) format: Option<Format>,
    pub(super) ignore_partitions: bool,
    pub(super) partition_types: Vec<(String, DataType)>,
    pub(super) partitions_as_text: bool,
    /// The name of a column that holds each row's file.
    pub(super) filename: Option<String>,
    pub(super) text: TextOptions,
}

/// The options for CSV and JSON. What is `None` is worked out from the file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TextOptions {
    pub compression: Option<Compression>,
    pub encoding: Option<&'static Encoding>,
    pub delimiter: Option<u8>,
    pub quote: Option<Option<u8>>,
    pub escape: Option<Option<u8>>,
    pub comment: Option<u8>,
    pub header: Option<bool>,
    pub skip: Option<usize>,
    pub skip_empty_rows: Option<bool>,
    pub skip_units: Option<bool>,
    pub skip_totals: Option<bool>,
    pub trim: Option<bool>,
    pub null_padding: bool,
    pub nulls: Vec<String>,
    pub allow_quoted_nulls: Option<bool>,
    pub decimal_separator: Option<u8>,
    pub thousands: Option<u8>,
    pub date_formats: Vec<String>,
    pub all_varchar: bool,
    /// Names for the first columns.
    pub names: Vec<String>,
    /// Whether `names` are all the columns that there are.
    pub names_are_all: bool,
    pub types_by_name: Vec<(String, DataType)>,
    pub types_in_order: Vec<DataType>,
}

/// Reads a type as SQL spells it.
pub type TypeNamed = fn(&str) -> Result<DataType>;

/// An option's value as words: one, a list, or the values of `keys`.
pub struct OptionValue {
    pub name: String,
    pub items: Vec<String>,
    keys: Vec<String>,
    /// The items as names of types.
    types: Result<Vec<DataType>>,
}

impl OptionValue {
    pub fn new(name: String, items: Vec<String>) -> Self {
        Self { name, items, keys: Vec::new(), types: Ok(Vec::new()) }
    }

    pub fn of_constant(name: &str, constant: &Expr, type_named: TypeNamed, context: &Arc<Context>) -> Result<Self> {
        let null = || error!(Sql, "{name} cannot be NULL");
        let words = |values: &Vector, ty: &DataType| {
            let batch = Batch::new(vec![values.clone()], values.len());
            let texts = column_as(0, ty, &DataType::Text, context)?.evaluate(&batch)?;
            (0..texts.len())
                .map(|row| texts.scalar(row).as_str().map(String::from).ok_or_else(null))
                .collect::<Result<Vec<_>>>()
        };
        let value = constant.evaluate(&Batch::new(Vec::new(), 1))?;
        let (keys, items) = match &constant.ty {
            DataType::List(item) => (Vec::new(), words(&Lists::open(&value.flat(), &constant.ty)?.items, item)?),
            DataType::Struct(fields) => {
                let members = Structs::open(&value.flat(), &constant.ty)?.members;
                let items = members.iter().zip(fields.iter()).map(|(member, field)| words(member, &field.ty));
                (fields.iter().map(|field| field.name.clone()).collect(), items.collect::<Result<Vec<_>>>()?.concat())
            }
            ty => (Vec::new(), words(&value, ty)?),
        };
        let types = items.iter().map(|item| type_named(item)).collect();
        Ok(Self { name: name.into(), items, keys, types })
    }

    pub fn wants(&self, what: &str) -> Error {
        error!(Sql, "the option {} takes {what}, not '{}'", self.name, self.items.join(", "))
    }

    pub fn text(&self) -> Result<&str> {
        match &self.items[..] {
            [only] => Ok(only),
            _ => Err(self.wants("one value")),
        }
    }

    pub fn flag(&self) -> Result<bool> {
        match self.items.join(",").to_lowercase().as_str() {
            "" | "true" | "on" | "1" => Ok(true),
            "false" | "off" | "0" => Ok(false),
            _ => Err(self.wants("true or false")),
        }
    }

    pub fn count(&self) -> Result<usize> {
        self.text()?.parse().map_err(|_| self.wants("a whole number from 0 up"))
    }

    pub fn byte(&self) -> Result<u8> {
        match self.text()?.as_bytes() {
            b"\\t" => Ok(b'\t'),
            &[byte] if !byte.is_ascii_alphanumeric() && !b"\r\n".contains(&byte) => Ok(byte),
            _ => Err(self.wants("one ASCII character that is no letter, digit or line break")),
        }
    }

    fn byte_or_none(&self) -> Result<Option<u8>> {
        if self.text()?.is_empty() { Ok(None) } else { self.byte().map(Some) }
    }

    fn mark(&self, among: &[u8], names: &str) -> Result<u8> {
        self.byte().ok().filter(|byte| among.contains(byte)).ok_or_else(|| self.wants(names))
    }

    fn named_types(&self) -> Result<Vec<(String, DataType)>> {
        if self.keys.is_empty() {
            return Err(self.wants("names with types, as in {'id': 'BIGINT'}"));
        }
        Ok(self.keys.iter().cloned().zip(self.types.clone()?).collect())
    }
}

impl ReadOptions {
    pub(super) fn set(&mut self, value: &OptionValue) -> Result<()> {
        let format = self.format.expect("a function that reads files knows their format");
        let known = OPTIONS.iter().filter(|(_, formats, _)| formats.contains(&format));
        let known: Vec<_> = known.flat_map(|(names, _, set)| names.split(' ').map(|name| (name, *set))).collect();
        choose("option", &value.name, &known)?(self, value)
    }
}

type Setter = fn(&mut ReadOptions, &OptionValue) -> Result<()>;
const ALL: &[Format] = &[Format::Parquet, Format::Csv, Format::Json, Format::Arrow];
const TEXT: &[Format] = &[Format::Csv, Format::Json];
const CSV: &[Format] = &[Format::Csv];

macro_rules! set {
    ($($field:ident).+ = |$value:ident| $new:expr) => {
        |options, $value| {
            options.$($field).+ = $new;
            Ok(())
        }
    };
}

/// Each option's names, the formats that have it, and what it does.
const OPTIONS: &[(&str, &[Format], Setter)] = &[
    ("hive_partitioning", ALL, set!(ignore_partitions = |value| !value.flag()?)),
    ("hive_types", ALL, set!(partition_types = |value| value.named_types()?)),
    ("hive_types_autocast", ALL, set!(partitions_as_text = |value| !value.flag()?)),
    ("filename", ALL, set!(filename = |value| filename(value)?)),
    // Columns are always matched by name, and types always come from the whole file.
    ("union_by_name", ALL, |_, value| value.flag().map(drop)),
    ("auto_detect", TEXT, |_, value| value.flag().map(drop)),
    ("sample_size", TEXT, |_, value| value.text().map(drop)),
    ("format", &[Format::Json], |_, value| {
        choose(
            "format",
            value.text()?,
            &["auto", "newline_delimited", "nd", "array", "unstructured"].map(|name| (name, ())),
        )
    }),
    ("compression", TEXT, set!(text.compression = |value| compression(value.text()?)?)),
    ("encoding", TEXT, set!(text.encoding = |value| Some(encoding(value)?))),
    ("dateformat date_format timestampformat timestamp_format", TEXT, |options, value| {
        options.text.date_formats.push(value.text()?.into());
        Ok(())
    }),
    ("columns", TEXT, |options, value| {
        (options.text.names, options.text.names_are_all) = (value.keys.clone(), true);
        options.text.types_by_name = value.named_types()?;
        Ok(())
    }),
    ("types dtypes column_types", TEXT, |options, value| match value.keys.is_empty() {
        true => value.types.clone().map(|types| options.text.types_in_order = types),
        false => value.named_types().map(|types| options.text.types_by_name = types),
    }),
    ("delim sep delimiter", CSV, set!(text.delimiter = |value| Some(value.byte()?))),
    ("quote", CSV, set!(text.quote = |value| Some(value.byte_or_none()?))),
    ("escape", CSV, set!(text.escape = |value| Some(value.byte_or_none()?))),
    ("comment", CSV, set!(text.comment = |value| value.byte_or_none()?)),
    ("header", CSV, set!(text.header = |value| Some(value.flag()?))),
    ("skip", CSV, set!(text.skip = |value| Some(value.count()?))),
    ("skip_empty_rows", CSV, set!(text.skip_empty_rows = |value| Some(value.flag()?))),
    ("skip_units", CSV, set!(text.skip_units = |value| Some(value.flag()?))),
    ("skip_totals", CSV, set!(text.skip_totals = |value| Some(value.flag()?))),
    ("trim", CSV, set!(text.trim = |value| Some(value.flag()?))),
    ("null_padding", CSV, set!(text.null_padding = |value| value.flag()?)),
    ("nullstr null", CSV, set!(text.nulls = |value| value.items.clone())),
    ("allow_quoted_nulls", CSV, set!(text.allow_quoted_nulls = |value| Some(value.flag()?))),
    ("decimal_separator", CSV, set!(text.decimal_separator = |value| Some(value.mark(b".,", "'.' or ','")?))),
    ("thousands", CSV, set!(text.thousands = |value| Some(value.mark(b".,' ", "'.', ',', a space or an apostrophe")?))),
    ("all_varchar", CSV, set!(text.all_varchar = |value| value.flag()?)),
    ("names column_names", CSV, set!(text.names = |value| value.items.clone())),
];

fn filename(value: &OptionValue) -> Result<Option<String>> {
    Ok(match value.flag() {
        Ok(wanted) => wanted.then(|| "filename".into()),
        Err(_) => Some(value.text()?.into()),
    })
}

fn compression(name: &str) -> Result<Option<Compression>> {
    if name.to_lowercase().starts_with("auto") { Ok(None) } else { Compression::named(name).map(Some) }
}

fn encoding(value: &OptionValue) -> Result<&'static Encoding> {
    let label = value.text()?.to_lowercase().replace("latin-", "latin");
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or_else(|| value.wants("a name such as 'utf-16' or 'latin-1'"))
}

impl TextOptions {
    /// The type that the user asks for, for each of these columns.
    pub fn given_types(&self, names: &[String]) -> Result<Vec<Option<DataType>>> {
        if self.types_in_order.len() > names.len() {
            return Err(error!(
                Sql,
                "types has {} entries, but there are {} columns",
                self.types_in_order.len(),
                names.len()
            ));
        }
        let mut types: Vec<_> = (0..names.len()).map(|column| self.types_in_order.get(column).cloned()).collect();
        for (name, ty) in &self.types_by_name {
            let column = names.iter().position(|known| known.eq_ignore_ascii_case(name)).ok_or_else(|| {
                error!(
                    Sql,
                    "types names \"{name}\", which is not a column{}",
                    suggestion(name, names.iter().map(String::as_str))
                )
            })?;
            types[column] = Some(ty.clone());
        }
        Ok(types)
    }
}
