//! Draws each query's substitution parameters from the ranges in clause 2.4 of the TPC-H specification.

use std::ops::RangeInclusive;

use fastrand::Rng;
use tpchgen::distribution::{Distribution, Distributions};

struct Draw(Rng);

/// The values of `:1`, `:2` and so on. A query's values do not depend on which other queries run.
pub fn draw(query: i32, scale: f64, seed: u64) -> Vec<String> {
    let mut draw = Draw(Rng::with_seed(Rng::with_seed(seed).u64(..).wrapping_add(query as u64)));
    let words = Distributions::static_default();
    let (nations, regions, types) = (words.nations(), words.regions(), words.part_types());
    match query {
        1 => vec![draw.number(60..=120)],
        2 => vec![draw.number(1..=50), draw.syllables(types, 2..=2), draw.word(regions)],
        3 => vec![draw.word(words.market_segments()), format!("1995-03-{:02}", draw.0.u32(1..=31))],
        4 | 15 => vec![draw.month((1993, 1), (1997, 10))],
        5 => vec![draw.word(regions), draw.year()],
        6 => vec![draw.year(), format!("0.0{}", draw.number(2..=9)), draw.number(24..=25)],
        7 => draw.distinct(nations.get_values(), 2),
        8 => {
            let nation = draw.0.usize(..nations.size());
            // The weight of a nation is the key of its region.
            let region = regions.get_value(nations.get_weight(nation) as usize);
            vec![nations.get_value(nation).to_owned(), region.to_owned(), draw.word(types)]
        }
        9 => vec![draw.word(words.part_colors())],
        10 => vec![draw.month((1993, 2), (1995, 1))],
        11 => vec![draw.word(nations), fraction(scale)],
        12 => [draw.distinct(words.ship_modes().get_values(), 2), vec![draw.year()]].concat(),
        13 => [["special", "pending", "unusual", "express"], ["packages", "requests", "accounts", "deposits"]]
            .map(|words| draw.distinct(&words, 1))
            .concat(),
        14 => vec![draw.month((1993, 1), (1997, 12))],
        16 => [vec![draw.brand(), draw.syllables(types, 0..=1)], draw.distinct(&Vec::from_iter(1..=50), 8)].concat(),
        17 => vec![draw.brand(), draw.word(words.part_containers())],
        18 => vec![draw.number(312..=315)],
        19 => [[(); 3].map(|()| draw.brand()), [1..=10, 10..=20, 20..=30].map(|range| draw.number(range))].concat(),
        20 => vec![draw.word(words.part_colors()), draw.year(), draw.word(nations)],
        21 => vec![draw.word(nations)],
        22 => draw.distinct(&Vec::from_iter(10..=34), 7),
        _ => Vec::new(),
    }
}

/// The share of all stock that query 11 asks for.
pub fn fraction(scale: f64) -> String {
    format!("{:.12}", 0.0001 / scale)
}

impl Draw {
    fn number(&mut self, range: RangeInclusive<u32>) -> String {
        self.0.u32(range).to_string()
    }

    fn word(&mut self, words: &Distribution) -> String {
        words.get_value(self.0.usize(..words.size())).to_owned()
    }

    fn syllables(&mut self, types: &Distribution, wanted: RangeInclusive<usize>) -> String {
        self.word(types).split(' ').collect::<Vec<_>>()[wanted].join(" ")
    }

    fn distinct(&mut self, values: &[impl ToString], count: usize) -> Vec<String> {
        let mut values: Vec<_> = values.iter().map(ToString::to_string).collect();
        self.0.shuffle(&mut values);
        values.truncate(count);
        values
    }

    fn year(&mut self) -> String {
        format!("{}-01-01", self.number(1993..=1997))
    }

    /// The first day of a month between two, each given as a year and a month.
    fn month(&mut self, first: (u32, u32), last: (u32, u32)) -> String {
        let [first, last] = [first, last].map(|(year, month)| year * 12 + month - 1);
        let month = self.0.u32(first..=last);
        format!("{}-{:02}-01", month / 12, month % 12 + 1)
    }

    fn brand(&mut self) -> String {
        format!("Brand#{}{}", self.number(1..=5), self.number(1..=5))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn each_parameter_covers_its_range_and_no_more() {
        // The query, the parameter, its count of values, and the first and last of them as text.
        for (query, parameter, count, first, last) in [
            (1, 1, 61, "100", "99"),
            (2, 2, 5, "BRASS", "TIN"),
            (3, 2, 31, "1995-03-01", "1995-03-31"),
            (4, 1, 58, "1993-01-01", "1997-10-01"),
            (5, 2, 5, "1993-01-01", "1997-01-01"),
            (6, 2, 8, "0.02", "0.09"),
            (8, 3, 150, "ECONOMY ANODIZED BRASS", "STANDARD POLISHED TIN"),
            (9, 1, 92, "almond", "yellow"),
            (10, 1, 24, "1993-02-01", "1995-01-01"),
            (14, 1, 60, "1993-01-01", "1997-12-01"),
            (16, 2, 30, "ECONOMY ANODIZED", "STANDARD POLISHED"),
            (17, 2, 40, "JUMBO BAG", "WRAP PKG"),
            (19, 3, 25, "Brand#11", "Brand#55"),
            (19, 6, 11, "20", "30"),
            (22, 7, 25, "10", "34"),
        ] {
            let seen: BTreeSet<_> = (0..2000).map(|seed| draw(query, 1.0, seed).remove(parameter - 1)).collect();
            let found = (seen.len(), seen.first().unwrap().as_str(), seen.last().unwrap().as_str());
            assert_eq!(found, (count, first, last), "query {query}");
        }
    }

    #[test]
    fn parameters_of_one_query_fit_together() {
        for seed in 0..200 {
            for query in [7, 12, 16, 22] {
                let values = draw(query, 1.0, seed);
                assert_eq!(values.iter().collect::<BTreeSet<_>>().len(), values.len(), "{values:?}");
            }
            let market = draw(8, 1.0, seed);
            let is_asian = ["CHINA", "INDIA", "INDONESIA", "JAPAN", "VIETNAM"].contains(&market[0].as_str());
            assert_eq!(is_asian, market[1] == "ASIA", "{market:?}");
        }
    }
}
