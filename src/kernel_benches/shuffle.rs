//! Writing rows to the shuffle and reading them back, in memory and through spill files.

use super::{Case, Inputs, ROWS, Work, work};
use crate::error::Result;
use crate::runtime::Counter;
use crate::shuffle::{Shuffle, ShuffleWriter};
use crate::vector::Morsel;

const PARTITIONS: usize = 64;

pub const SHUFFLES: &[Case] = &[
    Case { name: "write_1_partition", prepare: |of| work(move || of.write(1)) },
    Case { name: "write_64_partitions", prepare: |of| work(move || of.write(PARTITIONS)) },
    Case { name: "write_1024_partitions", prepare: |of| work(move || of.write(1024)) },
    Case { name: "read_64_partitions", prepare: |of| reading(of.write(PARTITIONS)?, of) },
    Case { name: "read_1024_partitions", prepare: |of| reading(of.write(1024)?, of) },
];

/// For settings under which the rows do not fit in memory.
pub const SPILLS: &[Case] = &[
    Case { name: "write", prepare: |of| work(move || of.spill()) },
    Case { name: "read", prepare: |of| reading(of.spill()?, of) },
];

impl Inputs {
    fn write(&self, partitions: usize) -> Result<Shuffle> {
        let writer = ShuffleWriter::new("a bench", partitions, &self.context);
        (0..self.batches).try_for_each(|_| writer.push_by_keys(self.batch.clone(), &[0], 0))?;
        writer.finish()
    }

    fn spill(&self) -> Result<Shuffle> {
        let shuffle = self.write(PARTITIONS)?;
        assert!(self.context.counters.get(Counter::BytesSpilled) > 0, "nothing was spilled");
        Ok(shuffle)
    }
}

/// Reads one partition after another, as a join or an aggregate does.
fn reading(shuffle: Shuffle, of: Inputs) -> Result<Work> {
    work(move || {
        let mut rows = 0;
        for partition in 0..shuffle.partitions() {
            let mut reader = shuffle.of_partitions(partition..partition + 1).reader(&of.context);
            while let Some(batch) = reader.next()? {
                rows += batch.rows();
            }
        }
        assert_eq!(rows, of.batches * ROWS);
        Ok(())
    })
}
