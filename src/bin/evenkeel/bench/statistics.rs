//! Summaries of repeated times, and the test that tells a change from noise. No list of times is empty.

/// A normal deviate this far out, on either side, has a chance of 1%.
const SIGNIFICANT: f64 = 2.576;

/// The time that `share` of the times lie below, between neighbours if need be.
pub fn quantile(times: &[f64], share: f64) -> f64 {
    let mut sorted = times.to_vec();
    sorted.sort_by(f64::total_cmp);
    let place = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    below + (above - below) * place.fract()
}

pub fn median(times: &[f64]) -> f64 {
    quantile(times, 0.5)
}

/// The range of the middle half of the times, as a share of their median.
pub fn spread(times: &[f64]) -> f64 {
    (quantile(times, 0.75) - quantile(times, 0.25)) / median(times)
}

pub fn geometric_mean(times: &[f64]) -> f64 {
    (times.iter().map(|seconds| seconds.ln()).sum::<f64>() / times.len() as f64).exp()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Faster,
    Slower,
    /// The medians are within the threshold.
    Same,
    /// The medians are further apart, but the runs overlap as they might by chance.
    Noise,
    /// No order of so few runs could be told from chance.
    TooFewRuns,
}

/// A change must move the median by more than `threshold`, as a share, and pass the Mann-Whitney rank test.
pub fn change(before: &[f64], after: &[f64], threshold: f64) -> Change {
    let pairs = (before.len() * after.len()) as f64;
    let deviation = (pairs * (before.len() + after.len() + 1) as f64 / 12.0).sqrt();
    let order = |new: &f64| before.iter().map(|old| i64::from(new.total_cmp(old) as i8)).sum::<i64>();
    let deviate = after.iter().map(order).sum::<i64>() as f64 / 2.0 / deviation;
    let shift = median(after) / median(before) - 1.0;
    if pairs / 2.0 / deviation < SIGNIFICANT {
        Change::TooFewRuns
    } else if shift.abs() <= threshold {
        Change::Same
    } else if deviate * shift.signum() < SIGNIFICANT {
        Change::Noise
    } else if shift > 0.0 {
        Change::Slower
    } else {
        Change::Faster
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_slow_run_moves_neither_median_nor_spread() {
        assert_eq!((median(&[4.0, 1.0, 2.0, 3.0]), median(&[7.0]), spread(&[7.0])), (2.5, 7.0, 0.0));
        assert_eq!((median(&[9.0, 8.0, 500.0, 7.0, 6.0]), spread(&[9.0, 8.0, 500.0, 7.0, 6.0])), (8.0, 0.25));
        assert!((geometric_mean(&[1.0, 100.0]) - 10.0).abs() < 1e-12);
    }

    #[test]
    fn a_change_is_both_large_and_consistent() {
        let before = [1.00, 1.01, 1.02, 1.01, 1.00];
        let scaled = |factor: f64| before.map(|seconds| seconds * factor);
        assert_eq!(change(&before, &scaled(1.2), 0.05), Change::Slower);
        assert_eq!(change(&before, &scaled(0.8), 0.05), Change::Faster);
        assert_eq!(change(&before, &scaled(1.03), 0.05), Change::Same);
        assert_eq!(change(&before, &scaled(1.03), 0.01), Change::Slower);
        assert_eq!(change(&before, &[1.3, 0.9, 1.4, 1.2, 1.0], 0.05), Change::Noise);
        assert_eq!(change(&before[..4], &scaled(9.0)[..4], 0.05), Change::TooFewRuns);
    }

    #[test]
    fn noise_is_seldom_taken_for_a_change() {
        let mut random = fastrand::Rng::with_seed(1);
        for runs in [5, 8, 20] {
            let mut times = || (0..runs).map(|_| 1.0 + random.f64()).collect::<Vec<_>>();
            let alarms =
                (0..2000).filter(|_| matches!(change(&times(), &times(), 0.0), Change::Faster | Change::Slower));
            assert!(alarms.count() <= 30, "{runs} runs");
        }
    }
}
