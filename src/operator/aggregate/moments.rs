//! Variance, covariance, correlation and linear regression.
//!
//! Each group sums the distances of its values from the first that it met. That is as stable as Welford's method
//! within a factor of the row count, and needs no division for each row. A state is the count, the means, and the
//! sums of squares and products about them.

use super::accumulator::{Accumulator, Groups};
use crate::error::Result;
use crate::expr::Statistic;
use crate::vector::simd::simd;
use crate::vector::{Flat, Values, Vector, gather, mask};

/// The sums of one group, over `N` variables.
#[derive(Clone, Copy)]
struct Sums<const N: usize> {
    count: f64,
    origin: [f64; N],
    distances: [f64; N],
    squares: [f64; N],
    /// Of the first and the last variable.
    products: f64,
}

impl<const N: usize> Sums<N> {
    const EMPTY: Self = Self { count: 0.0, origin: [0.0; N], distances: [0.0; N], squares: [0.0; N], products: 0.0 };

    /// Adds `count` rows that lie at `first` and `last`, which are the same if there is one variable.
    #[inline(always)]
    fn add(&mut self, count: f64, first: f64, last: f64) {
        if self.count == 0.0 {
            (self.origin[0], self.origin[N - 1]) = (first, last);
        }
        let (first, last) = (first - self.origin[0], last - self.origin[N - 1]);
        self.count += count;
        self.distances[0] += count * first;
        self.squares[0] += count * first * first;
        if N > 1 {
            self.distances[N - 1] += count * last;
            self.squares[N - 1] += count * last * last;
            self.products += count * first * last;
        }
    }

    /// The sums of some rows about the first, added in several lanes so that the loop is vectorised.
    fn of_rows(firsts: &[f64], lasts: &[f64]) -> Self {
        let (Some(&x), Some(&y)) = (firsts.first(), lasts.first()) else { return Self::EMPTY };
        let mut sums = Self { count: firsts.len() as f64, ..Self::EMPTY };
        for (at, (values, origin)) in [(firsts, x), (lasts, y)].into_iter().take(N).enumerate() {
            sums.origin[at] = origin;
            sums.distances[at] = sum_of(values, values, |value, _| value - origin);
            sums.squares[at] = sum_of(values, values, |value, _| (value - origin) * (value - origin));
        }
        sums.products = if N > 1 { sum_of(firsts, lasts, |first, last| (first - x) * (last - y)) } else { 0.0 };
        sums
    }

    /// Adds the rows of other sums, which are centred.
    fn merge(&mut self, other: Self) {
        if other.count > 0.0 {
            self.add(other.count, other.origin[0], other.origin[N - 1]);
            (0..N).for_each(|at| self.squares[at] += other.squares[at]);
            self.products += other.products;
        }
    }

    /// The same sums about the means.
    fn centred(self) -> Self {
        let shift = self.distances.map(|distance| distance / self.count.max(1.0));
        let squares = std::array::from_fn(|at| self.squares[at] - shift[at] * self.distances[at]);
        Self {
            count: self.count,
            origin: std::array::from_fn(|at| self.origin[at] + shift[at]),
            distances: [0.0; N],
            squares: squares.map(|sum: f64| if sum < 0.0 { 0.0 } else { sum }),
            products: self.products - shift[0] * self.distances[N - 1],
        }
    }

    /// For centred sums. Of two variables, the first depends on the second.
    fn statistic(self, statistic: Statistic) -> Option<f64> {
        let Self { count, origin: means, squares, products, .. } = self;
        let (yy, xx) = (squares[0], squares[N - 1]);
        let spread = if N == 1 { yy } else { products };
        match statistic {
            _ if count == 0.0 => None,
            Statistic::Population => Some(spread / count),
            Statistic::Sample => (count > 1.0).then(|| spread / (count - 1.0)),
            Statistic::Sum => Some(spread),
            Statistic::Correlation => Some(products / count / ((xx / count).sqrt() * (yy / count).sqrt())),
            Statistic::Slope => Some(products / xx),
            Statistic::Intercept => (xx != 0.0).then(|| means[0] - products / xx * means[N - 1]),
            Statistic::Determination if xx == 0.0 => None,
            Statistic::Determination => Some(if yy == 0.0 { 1.0 } else { products / xx * (products / yy) }),
        }
    }
}

#[inline(always)]
fn sum_of(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    const LANES: usize = 32;
    let ((whole_a, rest_a), (whole_b, rest_b)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut lanes = [0.0; LANES];
    simd!(for (a, b) in whole_a.iter().zip(whole_b) {
        for lane in 0..LANES {
            lanes[lane] += term(a[lane], b[lane]);
        }
    });
    lanes.into_iter().chain(rest_a.iter().zip(rest_b).map(|(&a, &b)| term(a, b))).sum()
}

pub struct Moments<const N: usize> {
    sums: Vec<Sums<N>>,
    statistic: Statistic,
}

impl<const N: usize> Moments<N> {
    pub fn new(statistic: Statistic) -> Self {
        Self { sums: Vec::new(), statistic }
    }

    fn take_centred(&mut self, count: usize) -> Vec<Sums<N>> {
        self.sums.resize(count, Sums::EMPTY);
        std::mem::take(&mut self.sums).into_iter().map(Sums::centred).collect()
    }
}

impl<const N: usize> Accumulator for Moments<N> {
    fn update(&mut self, groups: Groups, args: &[Vector]) -> Result<()> {
        self.sums.resize(groups.count, Sums::EMPTY);
        let valid = args.iter().filter_map(Vector::nulls).map(|valid| valid.into_inner()).reduce(|a, b| &a & &b);
        let rows = valid.map(|valid| mask::to_rows(&valid));
        let kept = rows.as_ref().map(|rows| gather::take(groups.ids, rows));
        let ids = kept.as_deref().unwrap_or(groups.ids);
        let flats: [_; N] =
            std::array::from_fn(|at| rows.as_ref().map_or_else(|| args[at].flat(), |rows| args[at].take(rows).flat()));
        let (firsts, lasts) = (&flats[0].values.as_floats()[..], &flats[N - 1].values.as_floats()[..]);
        match &mut self.sums[..] {
            [only] => only.merge(Sums::of_rows(firsts, lasts).centred()),
            sums => {
                for ((&id, &first), &last) in ids.iter().zip(firsts).zip(lasts) {
                    sums[id as usize].add(1.0, first, last);
                }
            }
        }
        Ok(())
    }

    fn merge(&mut self, groups: Groups, states: &[Vector]) -> Result<()> {
        self.sums.resize(groups.count, Sums::EMPTY);
        let states: Vec<_> = states.iter().map(|state| state.flat().values.as_floats().clone()).collect();
        for (row, &id) in groups.ids.iter().enumerate() {
            let mut other = Sums { count: states[0][row], ..Sums::EMPTY };
            for at in 0..N {
                (other.origin[at], other.squares[at]) = (states[1 + at][row], states[1 + N + at][row]);
            }
            other.products = states.get(1 + 2 * N).map_or(0.0, |products| products[row]);
            self.sums[id as usize].merge(other);
        }
        Ok(())
    }

    fn state_width(&self) -> usize {
        3 * N
    }

    fn take_states(&mut self, count: usize) -> Result<Vec<Vector>> {
        let sums = self.take_centred(count);
        let part = |sums: &Sums<N>, at: usize| match at {
            0 => sums.count,
            _ if at <= N => sums.origin[at - 1],
            _ if at <= 2 * N => sums.squares[at - 1 - N],
            _ => sums.products,
        };
        let column = |at| Values::floats(sums.iter().map(|sums| part(sums, at)).collect()).into();
        Ok((0..self.state_width()).map(column).collect())
    }

    fn finish(&mut self, count: usize) -> Result<Vector> {
        let results: Vec<_> = self.take_centred(count).into_iter().map(|sums| sums.statistic(self.statistic)).collect();
        let values = Values::floats(results.iter().map(|result| result.unwrap_or(0.0)).collect());
        Ok(Flat::new(values, Some(mask::test(&results, |result| result.is_some()).into())).into())
    }

    fn bytes(&self) -> usize {
        self.sums.capacity() * size_of::<Sums<N>>()
    }
}
