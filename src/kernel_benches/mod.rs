//! The cases that benches/kernels.rs and benches/shuffle.rs time. What they call is private, so they are set up here.

mod kernels;
mod shuffle;

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use kernels::KERNELS;
pub use shuffle::{SHUFFLES, SPILLS};

use crate::error::Result;
use crate::runtime::{Context, Runtime, Topology};
use crate::settings::Settings;
use crate::vector::{Batch, Texts, Values};

/// Rows in a batch.
pub const ROWS: usize = 4096;
const KEY_RANGE: u32 = 1 << 20;

type Work = Box<dyn FnMut() -> Result<()>>;

pub struct Case {
    pub name: &'static str,
    /// Makes the inputs, untimed, and gives the work to time.
    prepare: fn(Inputs) -> Result<Work>,
}

struct Inputs {
    /// Two columns of integers below [`KEY_RANGE`], then one each of text, doubles and days.
    batch: Batch,
    /// How many times a shuffle is given the batch.
    batches: usize,
    random: fastrand::Rng,
    context: Arc<Context>,
}

impl Case {
    /// The time that the work takes so many times over, on one thread.
    pub fn time(&self, changes: &[(&str, &str)], batches: usize, repeats: u64) -> Result<Duration> {
        let mut settings = Settings { threads: 1, ..Settings::default() };
        changes.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        let runtime = Runtime::new(&settings, Topology::new(Vec::new()))?;
        let context = runtime.context(Arc::new(settings));
        let timed = context.map("bench", vec![()], |()| {
            let mut random = fastrand::Rng::with_seed(1);
            let inputs = Inputs { batch: batch(&mut random), batches, random, context: Arc::clone(&context) };
            let mut work = (self.prepare)(inputs)?;
            let started = Instant::now();
            (0..repeats).try_for_each(|_| work())?;
            Ok(started.elapsed())
        })?;
        Ok(timed[0])
    }
}

fn batch(random: &mut fastrand::Rng) -> Batch {
    let [keys, others] = [(); 2].map(|()| (0..ROWS).map(|_| i64::from(random.u32(..KEY_RANGE))).collect::<Vec<_>>());
    let texts: Texts = keys.iter().map(|key| format!("customer number {key}")).collect();
    let doubles: Vec<_> = (0..ROWS).map(|_| random.f64() * 1000.0).collect();
    let days: Vec<_> = (0..ROWS).map(|_| random.i32(0..20_000)).collect();
    let doubles = Values::Float(doubles.into());
    Batch::new(vec![keys.into(), others.into(), texts.into(), doubles.into(), days.into()], ROWS)
}

/// Work whose result the compiler must not drop.
fn work<T>(mut step: impl FnMut() -> Result<T> + 'static) -> Result<Work> {
    Ok(Box::new(move || step().map(|result| drop(black_box(result)))))
}
