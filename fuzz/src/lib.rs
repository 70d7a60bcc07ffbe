//! The fuzz targets. Each takes any bytes, and panics if the engine does wrong by them.

mod files;
pub mod findings;
mod session;
mod texts;
mod watchdog;

use evenkeel::checks;

pub type Target = fn(&[u8]);

const TARGETS: &[(&str, Target)] = &[
    ("snappy", |input| {
        checks::snappy(input);
        checks::snappy_round_trip(input);
    }),
    #[cfg(target_arch = "x86_64")]
    ("zstd", checks::zstd),
    ("hybrid", checks::hybrid),
    ("pages", checks::page_values),
    ("parquet", files::parquet),
    ("csv", files::csv),
    ("json", files::json),
    ("ipc", files::ipc),
    ("casts", texts::casts),
    ("sql", texts::sql),
];

pub fn named(name: &str) -> Target {
    let names = || TARGETS.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    TARGETS
        .iter()
        .find(|(known, _)| *known == name)
        .unwrap_or_else(|| panic!("set FUZZ_TARGET to one of {}", names()))
        .1
}
