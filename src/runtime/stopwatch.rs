//! Times laps of a few microseconds, which the system's clock would slow by its own cost.

use std::time::{Duration, Instant};

use super::os::ticks;

/// Counts the processor's ticks, whose rate it learns by running beside the system's clock.
pub struct Stopwatch {
    made: (Instant, u64),
    lap_began: u64,
}

impl Stopwatch {
    pub fn new() -> Self {
        let made = (Instant::now(), ticks());
        Self { made, lap_began: made.1 }
    }

    /// The ticks since the last lap.
    #[inline]
    pub fn lap(&mut self) -> u64 {
        let began = std::mem::replace(&mut self.lap_began, ticks());
        // The counters of two cores may be a little apart.
        self.lap_began.saturating_sub(began)
    }

    /// Turns the ticks of the laps so far into time.
    pub fn reading(&self) -> impl Fn(u64) -> Duration + use<> {
        let (all_ticks, all_time) = (ticks().saturating_sub(self.made.1).max(1), self.made.0.elapsed());
        move |ticks| all_time.mul_f64(ticks.min(all_ticks) as f64 / all_ticks as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn laps_lie_within_the_time_of_the_system_clock() {
        let started = Instant::now();
        let mut watch = Stopwatch::new();
        let laps = [0; 2].map(|_| {
            std::thread::sleep(Duration::from_millis(2));
            watch.lap()
        });
        let times = laps.map(watch.reading());
        assert!(times.iter().all(|time| !time.is_zero()));
        assert!(times.iter().sum::<Duration>() <= started.elapsed());
    }
}
