//! The kinds of join, and what each does with the rows of either side.

/// A right outer join is a left one with its inputs swapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum JoinKind {
    Inner,
    Left,
    Full,
    /// The left rows that have a match.
    Semi,
    /// The left rows that have none.
    Anti,
    /// Every left row, and whether it has a match: true or false, never NULL.
    Mark,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Left,
    Right,
}

impl Side {
    pub fn other(self) -> Self {
        match self {
            Self::Left => Self::Right,
            Self::Right => Self::Left,
        }
    }
}

impl JoinKind {
    /// Whether each matching pair is a row of the result, with the columns of both sides.
    pub fn yields_pairs(self) -> bool {
        matches!(self, Self::Inner | Self::Left | Self::Full)
    }

    /// Whether a row of `side` that has no match still counts in the result.
    pub fn keeps_unmatched(self, side: Side) -> bool {
        match self {
            Self::Inner | Self::Semi => false,
            Self::Left | Self::Anti | Self::Mark => side == Side::Left,
            Self::Full => true,
        }
    }
}
