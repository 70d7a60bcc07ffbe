//! Gives the values in a result, at any depth, the Arrow types that a reader wants. Invariant: no value changes.

use std::sync::Arc;

use evenkeel::arrow::array::*;
use evenkeel::arrow::datatypes::{DataType, Field, IntervalMonthDayNanoType, Schema, SchemaRef};
use evenkeel::arrow::error::ArrowError;
use pyo3::prelude::*;

use crate::calendar::micros_of;
use crate::errors::{from_arrow, in_column};
use crate::views;

/// A longer batch is cut, so that threads can share it.
const PIECE_ROWS: usize = 1 << 16;

/// The new type of a type that is not nested, if it is to change.
pub type Change = fn(&DataType) -> Option<DataType>;

pub fn schema(old: &Schema, change: Change) -> SchemaRef {
    Schema::new(old.fields().iter().map(|it| field(it, change)).collect::<Vec<_>>()).into()
}

pub fn field(old: &Field, change: Change) -> Field {
    let inner = |child: &Arc<Field>| Arc::new(field(child, change));
    let new = match old.data_type() {
        DataType::List(item) => DataType::List(inner(item)),
        DataType::LargeList(item) => DataType::LargeList(inner(item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(inner(item), *size),
        DataType::Map(entries, sorted) => DataType::Map(inner(entries), *sorted),
        DataType::Struct(members) => DataType::Struct(members.iter().map(inner).collect()),
        DataType::Dictionary(keys, values) => {
            DataType::Dictionary(keys.clone(), change(values).map_or_else(|| values.clone(), Box::new))
        }
        // An extension's name does not hold for another type.
        leaf => return change(leaf).map_or_else(|| old.clone(), |new| Field::new(old.name(), new, old.is_nullable())),
    };
    old.clone().with_data_type(new)
}

/// The rows of `batches` in the types of `schema`, in order.
pub fn in_pieces(batches: &[RecordBatch], schema: &SchemaRef, threads: usize) -> PyResult<Vec<RecordBatch>> {
    if batches.iter().all(|it| it.schema_ref() == schema) {
        return Ok(batches.to_vec());
    }
    let mut pieces = Vec::new();
    for whole in batches {
        let rows = whole.num_rows();
        pieces.extend((0..rows).step_by(PIECE_ROWS).map(|first| whole.slice(first, PIECE_ROWS.min(rows - first))));
    }
    let convert = |share: &[RecordBatch]| {
        let mut done = Vec::new();
        share.iter().try_for_each(|piece| push_halving(piece, schema, &mut done)).map(|()| done)
    };
    let threads = threads.min(batches.iter().map(RecordBatch::num_rows).sum::<usize>() / PIECE_ROWS).max(1);
    let mut shares = pieces.chunks(pieces.len().div_ceil(threads).max(1));
    std::thread::scope(|scope| {
        let own = shares.next().unwrap_or_default();
        let others: Vec<_> = shares.map(|share| scope.spawn(move || convert(share))).collect();
        let mut done = convert(own)?;
        for other in others {
            done.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(done)
    })
}

/// An array with offsets holds less than 2 GiB of text.
fn push_halving(piece: &RecordBatch, schema: &SchemaRef, done: &mut Vec<RecordBatch>) -> PyResult<()> {
    let (rows, half) = (piece.num_rows(), piece.num_rows() / 2);
    match batch(piece, schema) {
        Err(_) if half > 0 => {
            push_halving(&piece.slice(0, half), schema, done)?;
            push_halving(&piece.slice(half, rows - half), schema, done)
        }
        converted => converted.map(|it| done.push(it)),
    }
}

/// `old` is of a result's types, and `schema` is made from its own.
pub fn batch(old: &RecordBatch, schema: &SchemaRef) -> PyResult<RecordBatch> {
    if old.schema_ref() == schema {
        return Ok(old.clone());
    }
    let columns = old.columns().iter().zip(schema.fields());
    let columns =
        columns.map(|(it, field)| array(it, field.data_type()).map_err(|cause| in_column(field.name(), cause)));
    RecordBatch::try_new(schema.clone(), columns.collect::<PyResult<_>>()?).map_err(from_arrow)
}

fn array(old: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    Ok(match to {
        same if same == old.data_type() => old.clone(),
        DataType::Utf8 => Arc::new(views::to_string(old.as_string_view())?),
        DataType::Binary => Arc::new(views::to_binary(old.as_binary_view())?),
        DataType::Utf8View => {
            Arc::new(old.as_fixed_size_binary().iter().map(|id| id.map(uuid_text)).collect::<StringViewArray>())
        }
        DataType::Duration(_) => {
            let too_long = |_| ArrowError::CastError("an interval is too long for a duration".to_owned());
            let spans = old.as_primitive::<IntervalMonthDayNanoType>();
            let micros: DurationMicrosecondArray =
                spans.try_unary(|span| micros_of(span).try_into().map_err(too_long))?;
            Arc::new(micros)
        }
        DataType::Struct(fields) => {
            let members = old.as_struct().columns().iter().zip(fields).map(|(it, field)| array(it, field.data_type()));
            Arc::new(StructArray::try_new(fields.clone(), members.collect::<Result<_, _>>()?, old.nulls().cloned())?)
        }
        DataType::List(item) | DataType::Map(item, _) => {
            let data = old.to_data();
            let offsets = &data.buffer::<i32>(0)[..=data.len()];
            let (buffers, items) = (vec![offsets.iter().map(|it| it - offsets[0]).collect()], used_items(&data));
            let builder = data.into_builder().data_type(to.clone()).offset(0).buffers(buffers);
            make_array(builder.child_data(vec![array(&items, item.data_type())?.to_data()]).build()?)
        }
        other => return Err(ArrowError::CastError(format!("cannot make {other} of {}", old.data_type()))),
    })
}

/// The items of lists, or the entries of maps, without those that only other slices of the array use.
pub fn used_items(lists: &ArrayData) -> ArrayRef {
    let offsets = lists.buffer::<i32>(0);
    make_array(lists.child_data()[0].clone()).slice(offsets[0] as usize, (offsets[lists.len()] - offsets[0]) as usize)
}

fn uuid_text(id: &[u8]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(id.try_into().unwrap_or_default()));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
