//! Turns a block of JSON records into the columns that a scan needs, a column at a time.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::buffer::{Buffer, NullBuffer};

use super::shape::{Keys, Members, Shape};
use super::tape::{Kind, TOKEN_BYTES, Tape};
use crate::error::Result;
use crate::runtime::{Context, PoolBuffer};
use crate::storage::text::{Conventions, Decode, Fault, Reading};
use crate::storage::unique_names;
use crate::vector::{Batch, DataType, Field, Flat, Lists, Scalar, Structs, Texts, Vector, View, mask};

/// In place of a token, for a value that is missing or null.
const NONE: u32 = u32::MAX;

/// How to make the values at one place in the records.
pub struct Plan {
    pub ty: DataType,
    parts: Parts,
}

enum Parts {
    Scalar(Reading),
    List(Box<Plan>),
    Object(Object),
    /// The keys and the values.
    Map(Box<[Plan; 2]>),
}

pub struct Object {
    keys: Keys,
    members: Vec<Plan>,
}

impl Object {
    /// `given` has the type that the user asks for, for each member or for none.
    pub fn new(
        members: &Members,
        given: &[Option<DataType>],
        conventions: &Conventions,
        context: &Arc<Context>,
    ) -> Result<Self> {
        let plans = members.keys.names.iter().zip(&members.shapes).enumerate().map(|(index, (name, shape))| {
            let given = given.get(index).and_then(Option::as_ref);
            Plan::new(&String::from_utf8_lossy(name), shape, given, conventions, context)
        });
        Ok(Self { keys: members.keys.clone(), members: plans.collect::<Result<_>>()? })
    }

    pub fn fields(&self) -> Vec<Field> {
        let names = unique_names(self.keys.names.iter().map(|name| String::from_utf8_lossy(name).into()));
        names.into_iter().zip(&self.members).map(|(name, plan)| Field::new(name, plan.ty.clone())).collect()
    }

    /// The `wanted` members of each object.
    fn members(&self, block: &Block, objects: &[u32], wanted: &[usize]) -> Result<Vec<Vector>, Fault> {
        let mut tokens = vec![None; self.members.len()];
        wanted.iter().for_each(|&member| tokens[member] = Some(Vec::new()));
        for (row, &object) in objects.iter().enumerate().filter(|&(_, &object)| object != NONE) {
            let mut likely = 0;
            for key in block.tape.inside(object) {
                let Some(member) = self.keys.find(&block.tape.text(key)?, likely) else { continue };
                if let Some(tokens) = &mut tokens[member] {
                    if tokens.is_empty() {
                        tokens.resize(objects.len(), NONE);
                    }
                    tokens[row] = block.value(key + 1);
                }
                likely = member + 1;
            }
        }
        let column = |(plan, tokens): (&Plan, Vec<u32>)| match tokens.is_empty() {
            true => Ok(Vector::constant(&Scalar::Null, plan.ty.physical(), objects.len())),
            false => plan.values(block, &tokens),
        };
        self.members.iter().zip(tokens).filter_map(|(plan, tokens)| Some((plan, tokens?))).map(column).collect()
    }
}

impl Plan {
    fn new(
        name: &str,
        shape: &Shape,
        given: Option<&DataType>,
        conventions: &Conventions,
        context: &Arc<Context>,
    ) -> Result<Self> {
        let scalar = |reading: Reading| Self { ty: reading.ty().clone(), parts: Parts::Scalar(reading) };
        let inner = |shape, given| Self::new(name, shape, given, conventions, context);
        Ok(match (shape, given) {
            (Shape::Scalar(_, evidence) | Shape::NotFinite { as_strings: evidence, .. }, _) => {
                scalar(conventions.reading(name, evidence, given, context)?)
            }
            (Shape::List(item), None | Some(DataType::List(_))) => {
                let item = inner(item, given.and_then(DataType::item).as_ref())?;
                Self { ty: DataType::List(item.ty.clone().into()), parts: Parts::List(item.into()) }
            }
            (Shape::Map(value), None) => {
                let halves = [inner(&Shape::Mixed, None)?, inner(value, None)?];
                Self {
                    ty: DataType::Map(DataType::Text.into(), halves[1].ty.clone().into()),
                    parts: Parts::Map(halves.into()),
                }
            }
            (Shape::Object(members), None) if !members.shapes.is_empty() => {
                let object = Object::new(members, &[], conventions, context)?;
                Self { ty: DataType::Struct(object.fields().into()), parts: Parts::Object(object) }
            }
            _ => scalar(Reading::plain(given.unwrap_or(&DataType::Text), context)?),
        })
    }

    fn values(&self, block: &Block, tokens: &[u32]) -> Result<Vector, Fault> {
        let nulls =
            Some(NullBuffer::new(mask::test(tokens, |token| token != NONE))).filter(|nulls| nulls.null_count() > 0);
        let built = match &self.parts {
            Parts::Scalar(reading) => {
                let at = |row: usize| if tokens[row] == NONE { 0 } else { block.tape.span(tokens[row]).start };
                let texts = Flat::new(block.texts(tokens)?, nulls);
                return reading.convert(texts).map_err(|(row, cause)| Fault::new(at(row), cause));
            }
            Parts::Object(object) => {
                let members = object.members(block, tokens, &(0..object.members.len()).collect::<Vec<_>>())?;
                Structs { members, nulls }.into_vector(&self.ty)
            }
            Parts::List(item) => {
                let (lengths, items) = block.contents(tokens);
                let items = item.values(block, &items.into_iter().map(|item| block.value(item)).collect::<Vec<_>>())?;
                Lists::new(lengths, items, nulls).and_then(|lists| lists.into_vector(&self.ty))
            }
            Parts::Map(halves) => {
                let (lengths, keys) = block.contents(tokens);
                let values: Vec<_> = keys.iter().map(|key| block.value(key + 1)).collect();
                let members = vec![halves[0].values(block, &keys)?, halves[1].values(block, &values)?];
                let entries = Structs { members, nulls: None }.into_vector(&self.ty.item().expect("a map has entries"));
                entries.and_then(|entries| Lists::new(lengths, entries, nulls)?.into_vector(&self.ty))
            }
        };
        built.map_err(|cause| Fault::new(0, cause))
    }
}

struct Block<'a> {
    tape: Tape<'a>,
    text: &'a Buffer,
}

impl Block<'_> {
    #[inline(always)]
    fn value(&self, token: u32) -> u32 {
        if self.tape.kind(token) == Kind::Null { NONE } else { token }
    }

    /// How many items or keys each container has, and all of them.
    fn contents(&self, containers: &[u32]) -> (Vec<usize>, Vec<u32>) {
        let mut inside = Vec::new();
        let lengths = containers.iter().map(|&container| {
            let before = inside.len();
            if container != NONE {
                inside.extend(self.tape.inside(container));
            }
            inside.len() - before
        });
        (lengths.collect(), inside)
    }

    /// Values point into the block, but for strings with escapes.
    fn texts(&self, tokens: &[u32]) -> Result<Texts, Fault> {
        let (mut views, mut unescaped) = (vec![0; tokens.len()], Vec::new());
        for (view, &token) in views.iter_mut().zip(tokens).filter(|&(_, &token)| token != NONE) {
            *view = match self.tape.text(token)? {
                Cow::Borrowed(text) => u128::of(text, 0, self.tape.span(token).start as u32),
                Cow::Owned(text) => {
                    unescaped.extend_from_slice(&text);
                    u128::of(&text, 1, (unescaped.len() - text.len()) as u32)
                }
            };
        }
        Ok(Texts { views: views.into(), heaps: [self.text.clone(), unescaped.into()].into() })
    }
}

pub struct JsonDecoder {
    pub record: Arc<Object>,
    pub in_array: bool,
}

impl Decode for JsonDecoder {
    fn working_bytes(&self, text: &[u8], _: usize) -> usize {
        // With each token go its place in a list, a view, and the value that is made of it.
        Tape::most_tokens(text) * (TOKEN_BYTES + 3 * size_of::<u128>())
    }

    fn decode(&self, text: PoolBuffer<u8>, columns: &[usize]) -> Result<Batch, Fault> {
        let text: Buffer = text.into_bytes().into();
        let block = Block { tape: Tape::parse(&text, self.in_array)?, text: &text };
        Ok(Batch::new(self.record.members(&block, &block.tape.records, columns)?, block.tape.records.len()))
    }
}
