//! Sorts rows into the folders of their partitions, keeping their order within each.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;

use super::WriteOptions;
use crate::error::{Result, error, suggestion};
use crate::expr::{Expr, evaluate_all};
use crate::runtime::Context;
use crate::storage::{column_as, hive};
use crate::vector::{Batch, DataType, Field};

/// Batches are split this many at once, so that each of many partitions gets more than a row or two.
const BATCHES_AT_ONCE: usize = 32;

pub struct Partitioner {
    names: Vec<String>,
    /// The partition columns, as text.
    keys: Vec<Expr>,
    /// The columns that go into the files.
    stored: Vec<usize>,
}

impl Partitioner {
    pub fn new(fields: &[Field], options: &WriteOptions, context: &Arc<Context>) -> Result<Self> {
        let mut this = Self { names: Vec::new(), keys: Vec::new(), stored: (0..fields.len()).collect() };
        for name in &options.partition_by {
            let Some(column) = fields.iter().position(|field| field.name.eq_ignore_ascii_case(name)) else {
                let near = suggestion(name, fields.iter().map(|field| &*field.name));
                return Err(error!(Sql, "PARTITION_BY names \"{name}\", which is not a column{near}"));
            };
            let Field { name, ty } = &fields[column];
            if ty.is_nested() || this.names.contains(name) {
                return Err(error!(Sql, "PARTITION_BY cannot take \"{name}\": it is nested, or named twice"));
            }
            this.names.push(name.clone());
            this.keys.push(column_as(column, ty, &DataType::Text, context)?);
            this.stored.retain(|&stored| stored != column || options.write_partition_columns);
        }
        if this.stored.is_empty() {
            return Err(error!(Sql, "PARTITION_BY leaves no column for the files; add WRITE_PARTITION_COLUMNS"));
        }
        Ok(this)
    }

    pub fn splits(&self) -> bool {
        !self.keys.is_empty()
    }

    pub fn stored_fields(&self, fields: &[Field]) -> Vec<Field> {
        self.stored.iter().map(|&column| fields[column].clone()).collect()
    }

    /// The stored columns of the rows, by the relative path of their partition.
    pub fn split(&self, batches: Vec<Batch>, context: &Arc<Context>) -> Result<BTreeMap<String, Vec<Batch>>> {
        if !self.splits() {
            return Ok([(String::new(), batches)].into());
        }
        let groups = batches.chunks(BATCHES_AT_ONCE).collect();
        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        for (path, batch) in
            context.map("partition", groups, |group| self.split_one(&Batch::concat(group)))?.into_iter().flatten()
        {
            partitions.entry(path).or_default().push(batch);
        }
        Ok(partitions)
    }

    fn split_one(&self, batch: &Batch) -> Result<Vec<(String, Batch)>> {
        let keys: Vec<_> = evaluate_all(&self.keys, batch)?.iter().map(|key| key.flat()).collect();
        let values = |row| keys.iter().map(move |key| key.is_valid(row).then(|| key.values.as_texts().get(row)));
        let mut rows_by_key = HashMap::<Vec<_>, Vec<u32>>::new();
        let mut key = Vec::new();
        for row in 0..batch.rows() {
            key.clear();
            key.extend(values(row));
            rows_by_key.entry_ref(&key[..]).or_default().push(row as u32);
        }
        let stored = batch.project(&self.stored);
        let path = |key: Vec<_>| {
            self.names.iter().zip(key).map(|(name, value)| hive::folder_name(name, value) + "/").collect()
        };
        Ok(rows_by_key.into_iter().map(|(key, rows)| (path(key), stored.select(rows))).collect())
    }
}
