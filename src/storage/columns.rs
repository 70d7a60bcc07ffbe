//! The names and types of columns, as readers and writers need them.

use std::sync::Arc;

use hashbrown::HashMap;

use crate::error::Result;
use crate::expr::{ColumnId, Expr, cast};
use crate::runtime::Context;
use crate::vector::DataType;

/// The column at `position` in a batch, cast to another type.
pub fn column_as(position: usize, from: &DataType, to: &DataType, context: &Arc<Context>) -> Result<Expr> {
    cast(Expr::column(ColumnId(position as u32), from.clone()), to, &context.settings)
}

/// Adds `_1`, `_2` and so on to names that came before, in any letter case.
pub fn unique_names(names: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut repeats = HashMap::<String, usize>::new();
    let unique = names.into_iter().map(|name| {
        let mut unique = name.clone();
        while repeats.contains_key(&unique.to_lowercase()) {
            let count = repeats.entry(name.to_lowercase()).or_default();
            *count += 1;
            unique = format!("{name}_{count}");
        }
        repeats.insert(unique.to_lowercase(), 0);
        unique
    });
    unique.collect()
}
