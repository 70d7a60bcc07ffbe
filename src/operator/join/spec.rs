//! What a join computes, in terms of positions in its input batches.

use super::{JoinKind, Side};
use crate::expr::{ColumnId, CompareOp, Expr};
use crate::vector::{Batch, DataType, Scalar, Vector};

/// Two columns that must be equal, each by its position on its own side.
#[derive(Clone, Copy, Debug)]
pub struct KeyPair {
    pub places: [usize; 2],
    pub nulls_match: bool,
}

/// Two columns, each by its position on its own side, of which the one on `lesser` must not be the greater.
#[derive(Clone, Copy, Debug)]
pub struct Inequality {
    pub places: [usize; 2],
    pub lesser: Side,
}

/// How equal keys are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Hash,
    /// With more slots, since most probe rows have one key.
    HashOfHotKey,
    Merge,
}

/// Which rows of one side are yielded alone, with NULLs for the other side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alone {
    Unmatched,
    Matched,
    All,
}

/// The columns of a pair are those of the left side, those of the right side, and the mark. Arrays are by [`Side`].
#[derive(Clone, Debug)]
pub struct JoinSpec {
    pub types: [Vec<DataType>; 2],
    pub keys: Vec<KeyPair>,
    /// What else a pair must meet, over the columns of a pair.
    pub residual: Option<Expr>,
    /// What the residual implies. A join without keys narrows its candidates by these.
    pub inequalities: Vec<Inequality>,
    /// The columns of a pair that are yielded.
    pub output: Vec<usize>,
    pub(super) yields_pairs: bool,
    alone: [Option<Alone>; 2],
}

impl JoinSpec {
    pub fn new(kind: JoinKind, types: [Vec<DataType>; 2]) -> Self {
        let alone = [Side::Left, Side::Right].map(|side| match kind {
            JoinKind::Semi if side == Side::Left => Some(Alone::Matched),
            JoinKind::Mark if side == Side::Left => Some(Alone::All),
            _ => kind.keeps_unmatched(side).then_some(Alone::Unmatched),
        });
        let (keys, inequalities, output) = Default::default();
        Self { types, keys, residual: None, inequalities, output, yields_pairs: kind.yields_pairs(), alone }
    }

    pub(super) fn alone(&self, side: Side) -> Option<Alone> {
        self.alone[side as usize]
    }

    pub fn keeps_unmatched(&self, side: Side) -> bool {
        matches!(self.alone(side), Some(Alone::Unmatched | Alone::All))
    }

    /// Whether the result depends on a row of `side` having met the whole other side.
    pub fn marks(&self, side: Side) -> bool {
        self.alone(side).is_some()
    }

    /// The join as passes in each of which only the build side is marked, so that it can be built a part at a time.
    pub fn in_parts(&self, preferred: Side) -> Vec<(Self, Side)> {
        let only = |side: Side, yields_pairs: bool| {
            let mut pass = Self { yields_pairs, ..self.clone() };
            pass.alone[side.other() as usize] = None;
            (pass, side)
        };
        match (self.marks(Side::Left), self.marks(Side::Right)) {
            (false, false) => vec![(self.clone(), preferred)],
            (true, true) => vec![only(Side::Left, self.yields_pairs), only(Side::Right, false)],
            (left, _) => vec![(self.clone(), if left { Side::Left } else { Side::Right })],
        }
    }

    pub fn key_places(&self, side: Side) -> Vec<usize> {
        self.keys.iter().map(|key| key.places[side as usize]).collect()
    }

    /// The position among a pair's columns of a column of `side`.
    pub fn in_pair(&self, side: Side, place: usize) -> usize {
        if side == Side::Left { place } else { self.types[0].len() + place }
    }

    /// The side and position of one of a pair's columns; `None` for the mark.
    pub(super) fn origin(&self, column: usize) -> Option<(Side, usize)> {
        match column.checked_sub(self.types[0].len()) {
            None => Some((Side::Left, column)),
            Some(place) => (place < self.types[1].len()).then_some((Side::Right, place)),
        }
    }

    /// The condition that a key's two columns are equal, over the columns of a pair.
    pub(super) fn equality(&self, key: &KeyPair) -> Expr {
        let [left, right] = [Side::Left, Side::Right].map(|side| {
            let place = key.places[side as usize];
            Expr::column(ColumnId(self.in_pair(side, place) as u32), self.types[side as usize][place].clone())
        });
        Expr::compare(if key.nulls_match { CompareOp::Same } else { CompareOp::Eq }, left, right)
    }

    /// The rows of `batch` whose key can match at all; `None` if all can.
    pub fn matchable(&self, side: Side, batch: &Batch) -> Option<arrow::buffer::BooleanBuffer> {
        let strict = self.keys.iter().filter(|key| !key.nulls_match);
        let valid = strict.filter_map(|key| batch.column(key.places[side as usize]).nulls());
        valid.map(|valid| valid.into_inner()).reduce(|a, b| &a & &b)
    }

    /// What the rows of one side yield alone, once it is known which of them have a match.
    pub(super) fn yield_alone(&self, side: Side, batch: &Batch, matched: &arrow::buffer::BooleanBuffer) -> Batch {
        let batch = match self.alone(side) {
            Some(Alone::Unmatched) => batch.filter(&!matched),
            Some(Alone::Matched) => batch.filter(matched),
            _ => batch.clone(),
        };
        let column = |&column: &usize| match self.origin(column) {
            Some((own, place)) if own == side => batch.column(place),
            Some((other, place)) => {
                Vector::constant(&Scalar::Null, self.types[other as usize][place].physical(), batch.rows())
            }
            None => crate::vector::mask::to_flags(matched).into(),
        };
        Batch::new(self.output.iter().map(column).collect(), batch.rows())
    }
}
