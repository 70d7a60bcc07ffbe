//! What all the values at one place in the records have in common. Values of unlike kinds become text.

use hashbrown::HashMap;

use super::tape::{Kind, Tape, is_not_finite};
use crate::storage::text::{Evidence, Fault, Rules};

/// Objects with more different keys than this hold data in their keys, and are read as maps.
const MOST_MEMBERS: usize = 200;

#[derive(Clone, Default)]
pub enum Shape {
    #[default]
    Null,
    Scalar(Kind, Evidence),
    /// Only strings such as `"NaN"` so far, which stand for numbers if they come among numbers.
    NotFinite {
        as_strings: Evidence,
        as_numbers: Box<Evidence>,
    },
    List(Box<Shape>),
    Object(Members),
    Map(Box<Shape>),
    Mixed,
}

/// Keys in the order in which they first came.
#[derive(Clone, Default)]
pub struct Keys {
    pub names: Vec<Box<[u8]>>,
    positions: HashMap<Box<[u8]>, usize>,
}

impl Keys {
    /// `likely` is tried first, since most objects have their keys in one order.
    #[inline(always)]
    pub fn find(&self, key: &[u8], likely: usize) -> Option<usize> {
        if self.names.get(likely).is_some_and(|name| **name == *key) {
            Some(likely)
        } else {
            self.positions.get(key).copied()
        }
    }
}

#[derive(Clone, Default)]
pub struct Members {
    pub keys: Keys,
    pub shapes: Vec<Shape>,
}

impl Members {
    #[inline(always)]
    pub fn position(&mut self, key: &[u8], likely: usize) -> usize {
        self.keys.find(key, likely).unwrap_or_else(|| {
            self.keys.positions.insert(key.into(), self.shapes.len());
            self.keys.names.push(key.into());
            self.shapes.push(Shape::Null);
            self.shapes.len() - 1
        })
    }

    /// It stops once there are more than `most` keys.
    pub fn admit(&mut self, tape: &Tape, object: u32, most: usize, rules: &Rules) -> Result<(), Fault> {
        let mut likely = 0;
        for key in tape.inside(object) {
            let position = self.position(&tape.text(key)?, likely);
            self.shapes[position].admit(tape, key + 1, rules)?;
            if position >= most {
                break;
            }
            likely = position + 1;
        }
        Ok(())
    }

    pub fn merge(&mut self, other: &Self) {
        for (likely, (key, shape)) in other.keys.names.iter().zip(&other.shapes).enumerate() {
            let position = self.position(key, likely);
            self.shapes[position].merge(shape);
        }
    }

    /// The shape of all the values, whatever their keys.
    fn values(&self) -> Shape {
        let mut values = Shape::Null;
        self.shapes.iter().for_each(|shape| values.merge(shape));
        values
    }
}

impl Shape {
    fn admit(&mut self, tape: &Tape, token: u32, rules: &Rules) -> Result<(), Fault> {
        let kind = if tape.kind(token) == Kind::EscapedString { Kind::String } else { tape.kind(token) };
        match (&mut *self, kind) {
            (_, Kind::Null) | (Self::Mixed, _) => {}
            (Self::Scalar(known, evidence), _) if *known == kind => {
                if !evidence.is_text() {
                    evidence.admit(&tape.text(token)?, rules);
                }
            }
            (Self::List(item), Kind::Array) => {
                tape.inside(token).try_for_each(|token| item.admit(tape, token, rules))?
            }
            (Self::Map(value), Kind::Object) => {
                tape.inside(token).try_for_each(|key| value.admit(tape, key + 1, rules))?
            }
            (Self::Object(members), Kind::Object) => {
                members.admit(tape, token, MOST_MEMBERS, rules)?;
                if members.shapes.len() > MOST_MEMBERS {
                    self.become_map_if_wide();
                    self.admit(tape, token, rules)?;
                }
            }
            (_, Kind::String) if is_not_finite(&tape.text(token)?) => {
                let (word, mut as_strings, mut as_numbers) =
                    (tape.text(token)?, Evidence::for_strings(), Evidence::new(rules));
                as_strings.admit(&word, rules);
                as_numbers.admit(&word, rules);
                self.merge(&Self::NotFinite { as_strings, as_numbers: as_numbers.into() });
            }
            (Self::NotFinite { .. }, _) => {
                let mut own = Self::Null;
                own.admit(tape, token, rules)?;
                self.merge(&own);
            }
            (Self::Null, _) => {
                *self = match kind {
                    Kind::Array => Self::List(Box::default()),
                    Kind::Object => Self::Object(Members::default()),
                    Kind::String => Self::Scalar(kind, Evidence::for_strings()),
                    _ => Self::Scalar(kind, Evidence::new(rules)),
                };
                self.admit(tape, token, rules)?;
            }
            _ => *self = Self::Mixed,
        }
        Ok(())
    }

    fn become_map_if_wide(&mut self) {
        if let Self::Object(members) = self
            && members.shapes.len() > MOST_MEMBERS
        {
            *self = Self::Map(members.values().into());
        }
    }

    fn merge(&mut self, other: &Self) {
        match (&mut *self, other) {
            (_, Self::Null) => {}
            (Self::Null, _) => *self = other.clone(),
            (Self::Scalar(kind, evidence), Self::Scalar(other_kind, more)) if kind == other_kind => {
                evidence.merge(more)
            }
            (Self::Scalar(Kind::String, known), Self::NotFinite { as_strings, .. }) => known.merge(as_strings),
            (Self::Scalar(Kind::Number, known), Self::NotFinite { as_numbers, .. }) => known.merge(as_numbers),
            (Self::NotFinite { as_strings, .. }, Self::NotFinite { as_strings: more, .. }) => as_strings.merge(more),
            (Self::NotFinite { .. }, _) => {
                let words = std::mem::replace(self, other.clone());
                self.merge(&words);
            }
            (Self::List(known), Self::List(more)) | (Self::Map(known), Self::Map(more)) => known.merge(more),
            (Self::Map(known), Self::Object(members)) => known.merge(&members.values()),
            (Self::Object(members), Self::Map(_)) => {
                *self = Self::Map(members.values().into());
                self.merge(other);
            }
            (Self::Object(members), Self::Object(more)) => {
                members.merge(more);
                self.become_map_if_wide();
            }
            _ => *self = Self::Mixed,
        }
    }
}
