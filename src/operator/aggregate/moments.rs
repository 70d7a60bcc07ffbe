//! Variance, covariance, correlation and linear regression.
//!
//! Each group sums the distances of its values from the first that it met. That is as stable as Welford's method
//! within a factor of the row count, and needs no division for each row. A state is the count, the means, and the
//! sums of squares and products about them.

use super::accumulator::{Accumulator, Groups};
use crate::error::Result;
use crate::expr::Statistic;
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

    /// Adds `count` rows that lie at `values`.
    #[inline(always)]
    fn add(&mut self, count: f64, values: [f64; N]) {
        if self.count == 0.0 {
            self.origin = values;
        }
        let distances: [f64; N] = std::array::from_fn(|at| values[at] - self.origin[at]);
        self.count += count;
        for (at, distance) in distances.into_iter().enumerate() {
            self.distances[at] += count * distance;
            self.squares[at] += count * distance * distance;
        }
        if N > 1 {
            self.products += count * distances[0] * distances[N - 1];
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
        let columns = flats.each_ref().map(|flat| &flat.values.as_floats()[..ids.len()]);
        if let [only] = &mut self.sums[..] {
            // A copy stays in registers.
            let mut sums = *only;
            (0..ids.len()).for_each(|row| sums.add(1.0, columns.map(|column| column[row])));
            *only = sums;
            return Ok(());
        }
        for (row, &id) in ids.iter().enumerate() {
            self.sums[id as usize].add(1.0, columns.map(|column| column[row]));
        }
        Ok(())
    }

    fn merge(&mut self, groups: Groups, states: &[Vector]) -> Result<()> {
        self.sums.resize(groups.count, Sums::EMPTY);
        let states: Vec<_> = states.iter().map(|state| state.flat().values.as_floats().clone()).collect();
        for (row, &id) in groups.ids.iter().enumerate().filter(|(row, _)| states[0][*row] > 0.0) {
            let sums = &mut self.sums[id as usize];
            sums.add(states[0][row], std::array::from_fn(|at| states[1 + at][row]));
            (0..N).for_each(|at| sums.squares[at] += states[1 + N + at][row]);
            sums.products += states.get(1 + 2 * N).map_or(0.0, |products| products[row]);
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
