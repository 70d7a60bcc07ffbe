//! A sample of rows that pass by, in which every row has the same chance wherever it lies.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::error::Result;
use crate::runtime::{Context, Reservation, TimedLock};
use crate::shuffle::Shuffle;
use crate::vector::{Batch, Flat, Morsel, Values, Vector};

const MOST_ROWS: usize = 32 << 10;
/// The sample may take this share of the memory limit.
const MEMORY_SHARE: usize = 32;
/// However large rows are, a sample is not thinned below this.
const LEAST_ROWS: usize = 16;

pub struct Sampler {
    places: Vec<usize>,
    /// One row in two to this power is kept.
    rarity: AtomicU32,
    kept: Mutex<Kept>,
    most_bytes: usize,
}

struct Kept {
    parts: Vec<Batch>,
    rows: usize,
    bytes: usize,
    random: fastrand::Rng,
    reservation: Reservation,
}

/// A copy that keeps nothing else in memory, and its bytes.
pub fn owned(batch: Batch) -> (Batch, usize) {
    let rows = batch.rows();
    let own = |column: &Vector| {
        let flat = column.packed().flat();
        match &flat.values {
            Values::Bytes(texts) if !texts.heaps.is_empty() => {
                Flat::new(Values::Bytes(texts.iter().collect()), flat.nulls.clone()).into()
            }
            _ => Vector::shared(flat),
        }
    };
    let columns: Vec<_> = batch.into_columns().iter().map(own).collect();
    let bytes = columns.iter().map(|column| column.entries().bytes()).sum();
    (Batch::new(columns, rows), bytes)
}

impl Sampler {
    /// Samples the columns at `places`.
    pub fn new(places: Vec<usize>, context: &Context) -> Result<Self> {
        let reservation = context.memory.reserve("a sample of sort keys", 0)?;
        let kept = Kept { parts: Vec::new(), rows: 0, bytes: 0, random: fastrand::Rng::with_seed(0), reservation };
        Ok(Self { places, rarity: 0.into(), kept: kept.into(), most_bytes: context.memory.share() / MEMORY_SHARE })
    }

    /// A sample of stored rows, of which there are some.
    pub fn of_stored(rows: &Shuffle, places: Vec<usize>, context: &Arc<Context>) -> Result<Batch> {
        let sampler = Self::new(places, context)?;
        sampler.rarity.store((rows.rows() / MOST_ROWS).checked_ilog2().map_or(0, |bits| bits + 1), Relaxed);
        context.map("sample sort keys", rows.clone().pieces(), |piece| {
            let mut reader = piece.reader(context);
            std::iter::from_fn(|| reader.next().transpose()).try_for_each(|batch| sampler.offer(&batch?))
        })?;
        Ok(sampler.finish().expect("there are rows"))
    }

    pub fn offer(&self, batch: &Batch) -> Result<()> {
        let (rarity, mut random) = (self.rarity.load(Relaxed), self.kept.timed_lock().random.fork());
        let picked = pick(batch.rows(), rarity, &mut random);
        if picked.is_empty() {
            return Ok(());
        }
        let (mut part, bytes) = owned(batch.project(&self.places).select(picked));
        let mut kept = self.kept.timed_lock();
        let late = self.rarity.load(Relaxed) - rarity;
        if late > 0 {
            part = part.select(pick(part.rows(), late, &mut random));
        }
        (kept.rows, kept.bytes) = (kept.rows + part.rows(), kept.bytes + bytes);
        kept.parts.push(part);
        while kept.rows > MOST_ROWS || (kept.bytes > self.most_bytes && kept.rows > 2 * LEAST_ROWS) {
            let all = Batch::concat(&kept.parts);
            let (half, bytes) = owned(all.select(pick(all.rows(), 1, &mut random)));
            (kept.rows, kept.bytes, kept.parts) = (half.rows(), bytes, vec![half]);
            self.rarity.fetch_add(1, Relaxed);
        }
        let bytes = kept.bytes;
        kept.reservation.resize(bytes)
    }

    /// `None` if no row was offered.
    pub fn finish(&self) -> Option<Batch> {
        let parts = std::mem::take(&mut self.kept.timed_lock().parts);
        (!parts.is_empty()).then(|| Batch::concat(&parts))
    }
}

/// One row at random from each stretch of two to the power of `rarity`.
fn pick(rows: usize, rarity: u32, random: &mut fastrand::Rng) -> Vec<u32> {
    let stride = 1 << rarity;
    let picked = (0..rows).step_by(stride).map(|first| first + random.usize(..stride));
    picked.filter(|&row| row < rows).map(|row| row as u32).collect()
}
