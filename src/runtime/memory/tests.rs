//! Tests of the budget and the arenas.
