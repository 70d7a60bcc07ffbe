//! Draws from a Zipf distribution in constant time and memory, by Hörmann and Derflinger's rejection-inversion.

use fastrand::Rng;

/// A prime above any count of keys, so that multiplying by it permutes them.
const SCATTER: u128 = (1 << 61) - 1;

pub struct Zipf {
    count: i64,
    exponent: f64,
    /// The ends of the area under the curve from which a point is drawn.
    least: f64,
    most: f64,
}

impl Zipf {
    pub fn new(count: i64, exponent: f64) -> Self {
        Self { count, exponent, least: area(1.5, exponent) - 1.0, most: area(count as f64 + 0.5, exponent) }
    }

    /// A number below the count. The frequent ones lie scattered among the others.
    pub fn index(&self, random: &mut Rng) -> i64 {
        (self.rank(random) as u128 * SCATTER % self.count as u128) as i64
    }

    /// A rank from 1, with a chance in proportion to its power of minus the exponent.
    fn rank(&self, random: &mut Rng) -> i64 {
        loop {
            let point = self.least + random.f64() * (self.most - self.least);
            let rank = place(point, self.exponent).round().clamp(1.0, self.count as f64);
            if point >= area(rank + 0.5, self.exponent) - rank.powf(-self.exponent) {
                return rank as i64;
            }
        }
    }
}

/// The integral of x^-exponent from 1 to `end`.
fn area(end: f64, exponent: f64) -> f64 {
    let power = 1.0 - exponent;
    if power == 0.0 { end.ln() } else { (end.ln() * power).exp_m1() / power }
}

/// The inverse of [`area`].
fn place(area: f64, exponent: f64) -> f64 {
    let power = 1.0 - exponent;
    if power == 0.0 { area.exp() } else { ((area * power).ln_1p() / power).exp() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frequencies_follow_the_law() {
        const DRAWS: f64 = 50_000.0;
        for exponent in [0.0, 0.5, 1.0, 1.5, 4.0] {
            let (zipf, mut random, mut counts) = (Zipf::new(20, exponent), Rng::with_seed(1), [0.0_f64; 20]);
            (0..DRAWS as usize).for_each(|_| counts[zipf.index(&mut random) as usize] += 1.0);
            let total: f64 = (1..=20).map(|rank| f64::from(rank).powf(-exponent)).sum();
            for rank in 1..=20_u32 {
                let expected = DRAWS * f64::from(rank).powf(-exponent) / total;
                let found = counts[(u128::from(rank) * SCATTER % 20) as usize];
                assert!((found - expected).abs() < 5.0 * expected.sqrt() + 2.0, "{exponent}: rank {rank} has {found}");
            }
        }
    }
}
