//! Takes a query's rows in waves that fit in memory, and cuts them into pieces to be encoded in parallel.

use crate::error::Result;
use crate::runtime::{Context, Reservation};
use crate::vector::{Batch, Vector};

/// A wave takes this fraction of the memory limit, and about twice as much again while it is encoded.
pub const WAVES_IN_MEMORY: usize = 16;
/// A larger wave only makes fewer and larger pieces of each partition.
const MOST_WAVE_BYTES_PER_WORKER: usize = 64 << 20;
/// What a column of a batch takes besides its values.
const COLUMN_BYTES: usize = 256;

/// Rows that are encoded together.
#[derive(Default)]
pub struct Wave {
    pub batches: Vec<Batch>,
    pub rows: usize,
    pub bytes: usize,
}

pub struct Waves<'a> {
    owner: &'static str,
    next: &'a mut dyn FnMut() -> Result<Option<Batch>>,
    upcoming: Option<Batch>,
    most_rows: usize,
    context: &'a Context,
}

impl<'a> Waves<'a> {
    pub fn new(
        owner: &'static str,
        next: &'a mut dyn FnMut() -> Result<Option<Batch>>,
        most_rows: usize,
        context: &'a Context,
    ) -> Result<Self> {
        Ok(Self { owner, upcoming: next()?, next, most_rows, context })
    }

    pub fn has_ended(&self) -> bool {
        self.upcoming.is_none()
    }

    /// The next wave, and the memory in which to hold and encode it.
    pub fn next(&mut self) -> Result<Option<(Wave, Vec<Reservation>)>> {
        let Self { context, most_rows, .. } = *self;
        let most_bytes = (context.memory.limit() / WAVES_IN_MEMORY).min(context.workers() * MOST_WAVE_BYTES_PER_WORKER);
        let (mut wave, mut reserved) = (Wave::default(), Vec::new());
        while let Some(mut batch) = self.upcoming.take_if(|_| wave.bytes < most_bytes && wave.rows < most_rows) {
            let room = most_rows - wave.rows;
            if batch.rows() > room {
                self.upcoming = Some(batch.slice(room, batch.rows() - room));
                batch = batch.slice(0, room);
            }
            let (columns, bytes): (Vec<_>, Vec<_>) = (0..batch.width()).map(|at| batch.column(at).detached(0)).unzip();
            let bytes = bytes.iter().sum::<usize>() + COLUMN_BYTES * columns.len();
            let batch = Batch::new(columns.into_iter().map(Vector::shared).collect(), batch.rows());
            reserved.push(context.memory.reserve(self.owner, 3 * bytes)?);
            (wave.rows, wave.bytes) = (wave.rows + batch.rows(), wave.bytes + bytes);
            wave.batches.push(batch);
            if self.upcoming.is_none() {
                self.upcoming = (self.next)()?;
            }
        }
        Ok((!wave.batches.is_empty()).then_some((wave, reserved)))
    }
}

/// Groups rows into runs of `rows`, and a shorter one at the end.
pub fn cut(batches: Vec<Batch>, rows: usize) -> Vec<Vec<Batch>> {
    let mut runs: Vec<Vec<Batch>> = Vec::new();
    let mut room = 0;
    for batch in batches {
        let mut taken = 0;
        while taken < batch.rows() {
            if room == 0 {
                runs.push(Vec::new());
                room = rows;
            }
            let part = room.min(batch.rows() - taken);
            runs.last_mut().expect("a run was started").push(batch.slice(taken, part));
            (taken, room) = (taken + part, room - part);
        }
    }
    runs
}
