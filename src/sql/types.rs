//! The names of types.

use std::sync::Arc;

use sqlparser::ast::{self, ArrayElemTypeDef, ExactNumberInfo};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::binder::unsupported;
use super::dialect::Grammar;
use super::limits::{check_depth, with_stack};
use crate::error::{Result, error, suggestion};
use crate::vector::{DataType, Field, MAX_PRECISION};

const NAMES: &[(DataType, &[&str])] = &[
    (DataType::Boolean, &["boolean", "bool", "logical"]),
    (DataType::TinyInt, &["tinyint", "int1"]),
    (DataType::SmallInt, &["smallint", "int2", "int16", "short"]),
    (DataType::Integer, &["integer", "int", "int4", "int32", "signed"]),
    (DataType::BigInt, &["bigint", "int8", "int64", "long"]),
    (DataType::HugeInt, &["hugeint", "int128"]),
    (DataType::UTinyInt, &["utinyint", "uint8"]),
    (DataType::USmallInt, &["usmallint", "uint16"]),
    (DataType::UInteger, &["uinteger", "uint32"]),
    (DataType::UBigInt, &["ubigint", "uint64"]),
    (DataType::Float, &["float", "real", "float4"]),
    (DataType::Double, &["double", "double precision", "float8"]),
    (DataType::Decimal { precision: 18, scale: 3 }, &["decimal", "numeric", "dec"]),
    (DataType::Date, &["date"]),
    (DataType::Time, &["time", "time without time zone"]),
    (DataType::Timestamp, &["timestamp", "datetime", "timestamp without time zone", "timestamp_ntz", "timestamp_us"]),
    (DataType::TimestampTz, &["timestamptz", "timestamp with time zone"]),
    (DataType::TimestampNs, &["timestamp_ns"]),
    (DataType::TimestampTzNs, &["timestamptz_ns"]),
    (DataType::Interval, &["interval"]),
    (
        DataType::Text,
        &["varchar", "text", "string", "char", "character", "character varying", "nvarchar", "bpchar", "json"],
    ),
    (DataType::Binary, &["blob", "bytea", "binary", "varbinary"]),
    (DataType::Uuid, &["uuid"]),
];

pub fn bind_type(ty: &ast::DataType) -> Result<DataType> {
    bind_at(ty, 0)
}

/// The type that a text spells, as in the options of `read_csv`.
pub fn type_named(text: &str) -> Result<DataType> {
    let parsed = Parser::new(&Grammar).try_with_sql(text).and_then(|mut parser| {
        let ty = parser.parse_data_type()?;
        parser.expect_token(&Token::EOF).map(|_| ty)
    });
    bind_type(&parsed.map_err(|_| error!(Sql, "there is no type \"{text}\""))?)
}

fn bind_at(ty: &ast::DataType, depth: usize) -> Result<DataType> {
    use ast::DataType as T;
    check_depth(depth)?;
    let inner = |ty| with_stack(0, || bind_at(ty, depth + 1));
    Ok(match ty {
        T::Decimal(digits) | T::Numeric(digits) | T::Dec(digits) if *digits != ExactNumberInfo::None => {
            decimal(digits)?
        }
        T::Float(ExactNumberInfo::Precision(bits)) if *bits > f32::MANTISSA_DIGITS.into() => DataType::Double,
        T::Timestamp(Some(0..=5), _) => return Err(unsupported("a timestamp coarser than microseconds")),
        T::Timestamp(Some(7..), ast::TimezoneInfo::None | ast::TimezoneInfo::WithoutTimeZone) => DataType::TimestampNs,
        T::Timestamp(Some(7..), _) => DataType::TimestampTzNs,
        T::Array(ArrayElemTypeDef::SquareBracket(item, _) | ArrayElemTypeDef::AngleBracket(item)) => {
            DataType::List(Arc::new(inner(item)?))
        }
        T::Map(key, value, _) => DataType::Map(Arc::new(inner(key)?), Arc::new(inner(value)?)),
        T::Struct(members, _) => {
            let name =
                |member: &ast::StructField| member.field_name.as_ref().map_or(String::new(), |name| name.value.clone());
            let fields = members.iter().map(|member| Ok(Field::new(name(member), inner(&member.field_type)?)));
            DataType::Struct(fields.collect::<Result<_>>()?)
        }
        _ => named(&ty.to_string().to_lowercase())?,
    })
}

/// A length in brackets is not enforced, as in DuckDB.
fn named(spelling: &str) -> Result<DataType> {
    let name = match (spelling.split_once('('), spelling.rsplit_once(')')) {
        (Some((before, _)), Some((_, after))) => format!("{before}{after}"),
        _ => spelling.replace('"', ""),
    };
    let known = NAMES.iter().find(|(_, names)| names.contains(&name.as_str()));
    known.map(|(ty, _)| ty.clone()).ok_or_else(|| {
        let names = NAMES.iter().flat_map(|(_, names)| names.iter().copied());
        error!(Sql, "there is no type \"{name}\"{}", suggestion(&name, names))
    })
}

fn decimal(digits: &ExactNumberInfo) -> Result<DataType> {
    let (precision, scale) = match *digits {
        ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
        ExactNumberInfo::Precision(precision) => (precision, 0),
        ExactNumberInfo::None => (0, 0),
    };
    if !(1..=MAX_PRECISION.into()).contains(&precision) || !(0..=precision as i64).contains(&scale) {
        return Err(error!(Sql, "a DECIMAL has 1 to {MAX_PRECISION} digits, and no more than that after the point"));
    }
    Ok(DataType::Decimal { precision: precision as u8, scale: scale as u8 })
}
