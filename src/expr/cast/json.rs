//! Values as JSON, and rows as JSON Lines. Numbers and booleans are bare, lists are arrays, structs and maps
//! are objects, and all else is a string.

use std::sync::Arc;

use super::cast;
use crate::error::Result;
use crate::expr::{ColumnId, Expr, Function, Op};
use crate::settings::Settings;
use crate::vector::{Batch, DataType, Field, Flat, Lists, Structs, TextBuilder, Texts, Vector};

/// Writes the values of one type.
pub struct JsonEncoder {
    ty: DataType,
    parts: Parts,
}

enum Parts {
    /// A cast to text.
    Scalar(Expr, Quoted),
    Array(Box<JsonEncoder>),
    /// Each member with its quoted name.
    Object(Vec<(Vec<u8>, JsonEncoder)>),
    Map(Box<[JsonEncoder; 2]>),
}

/// Which values go in quotes.
#[derive(Clone, Copy, PartialEq)]
enum Quoted {
    All,
    /// JSON has no such numbers, so in a file they are strings.
    NotFinite,
    None,
}

/// The JSON text of `value`, or NULL if it is NULL.
pub fn encode_json(value: Expr, settings: &Settings) -> Result<Expr> {
    if value.ty == DataType::Null {
        return Ok(Expr::null(DataType::Text));
    }
    let encoder = JsonEncoder::of(&value.ty, Quoted::None, settings)?;
    let kernel = Box::new(move |args: &[Vector], _| {
        Ok(Flat::new(encoder.values(args[0].clone())?, args[0].flat().nulls.clone()).into())
    });
    let function = Function { name: "JSON".into(), kernel, strict: true, fallible: false, volatile: false };
    Ok(Expr::new(Op::Call(Arc::new(function)), vec![value], DataType::Text).folded())
}

fn quote(text: &[u8], out: &mut Vec<u8>) {
    serde_json::to_writer(out, &String::from_utf8_lossy(text)).expect("memory can be written");
}

/// Writes `items` between brackets, with commas between them.
fn enclose<T>(brackets: &[u8; 2], items: impl Iterator<Item = T>, out: &mut Vec<u8>, write: impl Fn(T, &mut Vec<u8>)) {
    out.push(brackets[0]);
    for (index, item) in items.enumerate() {
        out.extend((index > 0).then_some(b','));
        write(item, out);
    }
    out.push(brackets[1]);
}

fn pair(key: &[u8], value: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(key);
    out.push(b':');
    out.extend_from_slice(value);
}

/// The text that `write` gives for each value, or `null`.
fn each(flat: &Flat, write: impl Fn(usize, &mut Vec<u8>)) -> Texts {
    let (mut texts, mut text) = (TextBuilder::with_capacity(flat.len()), Vec::new());
    for row in 0..flat.len() {
        text.clear();
        if flat.is_valid(row) {
            write(row, &mut text)
        } else {
            text.extend_from_slice(b"null")
        }
        texts.push(&text);
    }
    texts.finish()
}

impl JsonEncoder {
    pub fn new(fields: &[Field], settings: &Settings) -> Result<Self> {
        Self::of(&DataType::Struct(fields.into()), Quoted::NotFinite, settings)
    }

    fn of(ty: &DataType, numbers: Quoted, settings: &Settings) -> Result<Self> {
        let as_text = |ty: &DataType, quoted| {
            Ok::<_, crate::Error>(Parts::Scalar(
                cast(Expr::column(ColumnId(0), ty.clone()), &DataType::Text, settings)?,
                quoted,
            ))
        };
        let parts = match ty {
            DataType::List(item) => Parts::Array(Self::of(item, numbers, settings)?.into()),
            DataType::Map(key, value) => Parts::Map(
                [Self { ty: (**key).clone(), parts: as_text(key, Quoted::All)? }, Self::of(value, numbers, settings)?]
                    .into(),
            ),
            DataType::Struct(fields) => {
                let members = fields.iter().map(|field| {
                    let mut name = Vec::new();
                    quote(field.name.as_bytes(), &mut name);
                    Ok((name, Self::of(&field.ty, numbers, settings)?))
                });
                Parts::Object(members.collect::<Result<_>>()?)
            }
            _ => as_text(ty, if ty.is_numeric() || *ty == DataType::Boolean { numbers } else { Quoted::All })?,
        };
        Ok(Self { ty: ty.clone(), parts })
    }

    pub fn rows(&self, batch: &Batch, out: &mut Vec<u8>) -> Result<()> {
        let write = self.objects(batch.clone().into_columns())?;
        for row in 0..batch.rows() {
            write(row, out);
            out.push(b'\n');
        }
        Ok(())
    }

    /// What writes one row of these members.
    fn objects(&self, columns: Vec<Vector>) -> Result<impl Fn(usize, &mut Vec<u8>)> {
        let Parts::Object(members) = &self.parts else { unreachable!("only a struct has members") };
        let members = members.iter().zip(columns).map(|((name, member), column)| Ok((name, member.values(column)?)));
        let members = members.collect::<Result<Vec<_>>>()?;
        Ok(move |row, out: &mut Vec<u8>| {
            enclose(b"{}", members.iter(), out, |(name, values), out| pair(name, values.get(row), out));
        })
    }

    fn values(&self, column: Vector) -> Result<Texts> {
        let flat = column.flat();
        Ok(match &self.parts {
            Parts::Scalar(cast, quoted) => {
                let cast = cast.evaluate(&Batch::new(vec![column], flat.len()))?.flat();
                let word = |word: &[u8], out: &mut Vec<u8>| match quoted {
                    Quoted::None => out.extend_from_slice(word),
                    _ => quote(word, out),
                };
                each(&cast, |row, out| match cast.values.as_texts().get(row) {
                    text if *quoted == Quoted::All => quote(text, out),
                    b"nan" | b"-nan" => word(b"NaN", out),
                    b"inf" => word(b"Infinity", out),
                    b"-inf" => word(b"-Infinity", out),
                    text => out.extend_from_slice(text),
                })
            }
            Parts::Object(_) => each(&flat, self.objects(Structs::open(&flat, &self.ty)?.members)?),
            Parts::Array(item) => {
                let lists = Lists::open(&flat, &self.ty)?;
                let items = item.values(lists.items.clone())?;
                each(&flat, |row, out| enclose(b"[]", lists.span(row), out, |at, out| out.extend(items.get(at))))
            }
            Parts::Map(halves) => {
                let lists = Lists::open(&flat, &self.ty)?;
                let entries = Structs::open(&lists.items.flat(), &self.ty.item().expect("a map has entries"))?.members;
                let (keys, values) = (halves[0].values(entries[0].clone())?, halves[1].values(entries[1].clone())?);
                each(&flat, |row, out| {
                    enclose(b"{}", lists.span(row), out, |at, out| pair(keys.get(at), values.get(at), out))
                })
            }
        })
    }
}
