//! Times spans of a few microseconds, which the system's clock would slow by its own cost.

use std::time::{Duration, Instant};

use super::os::ticks;

/// Counts the processor's ticks, whose rate it learns by running beside the system's clock.
pub struct Stopwatch {
    pub started: Instant,
    first_tick: u64,
    laps: Laps,
}

/// The rate of the ticks, as of one moment.
pub struct Reading {
    pub now: Instant,
    elapsed: Duration,
    ticks: u64,
}

/// Counts ticks alone.
pub(super) struct Laps(u64);

impl Laps {
    pub fn start() -> Self {
        Self(ticks())
    }

    /// The ticks since the last lap.
    pub fn lap(&mut self) -> u64 {
        let began = std::mem::replace(&mut self.0, ticks());
        // The counters of two cores may be a little apart.
        self.0.saturating_sub(began)
    }
}

impl Stopwatch {
    pub fn start() -> Self {
        let (started, laps) = (Instant::now(), Laps::start());
        Self { started, first_tick: laps.0, laps }
    }

    #[inline]
    pub fn lap(&mut self) -> u64 {
        self.laps.lap()
    }

    pub fn read(&self) -> Reading {
        let (ticks, now) = (Laps(self.first_tick).lap().max(1), Instant::now());
        Reading { now, elapsed: now - self.started, ticks }
    }
}

impl Reading {
    /// The time of ticks that were counted while the stopwatch ran.
    pub fn time_of(&self, ticks: u64) -> Duration {
        let share = ticks.min(self.ticks) as f64 / self.ticks as f64;
        Duration::from_nanos((self.elapsed.as_nanos() as f64 * share) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn laps_lie_within_the_time_of_the_system_clock() {
        let mut watch = Stopwatch::start();
        let laps = [0; 2].map(|_| {
            std::thread::sleep(Duration::from_millis(2));
            watch.lap()
        });
        let reading = watch.read();
        let times = laps.map(|ticks| reading.time_of(ticks));
        assert!(times.iter().all(|time| !time.is_zero()));
        assert!(times.iter().sum::<Duration>() <= reading.now - watch.started);
    }
}
