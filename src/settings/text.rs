//! How the values of settings are spelled. Invariant: what `show` writes, `parse` reads back unchanged.

use std::fmt::Display;
use std::marker::PhantomData;
use std::path::PathBuf;

use super::SizeLimit;

/// What "MB" means: 10^6 bytes under a native name, as in DuckDB, and 2^20 under a Spark name.
#[derive(Clone, Copy, PartialEq)]
pub enum Units {
    Native,
    Spark,
}

/// One way to spell values of type `T`.
pub trait Format<T> {
    /// Completes "expected ...".
    fn expected() -> String;
    fn parse(text: &str, units: Units) -> Option<T>;
    fn show(value: &T) -> String;
}

pub struct Flag;

impl Format<bool> for Flag {
    fn expected() -> String {
        "true or false".to_owned()
    }

    fn parse(text: &str, _: Units) -> Option<bool> {
        match text.to_ascii_lowercase().as_str() {
            "true" | "on" | "1" => Some(true),
            "false" | "off" | "0" => Some(false),
            _ => None,
        }
    }

    fn show(value: &bool) -> String {
        value.to_string()
    }
}

pub struct Count<const MIN: u64, const MAX: u64>;

impl<T: TryFrom<u64> + Display, const MIN: u64, const MAX: u64> Format<T> for Count<MIN, MAX> {
    fn expected() -> String {
        format!("a whole number from {MIN} to {MAX}")
    }

    fn parse(text: &str, _: Units) -> Option<T> {
        text.parse::<u64>().ok().filter(|count| (MIN..=MAX).contains(count))?.try_into().ok()
    }

    fn show(value: &T) -> String {
        value.to_string()
    }
}

pub struct Number<const MIN: i32>;

impl<const MIN: i32> Format<f64> for Number<MIN> {
    fn expected() -> String {
        format!("a number of at least {MIN}")
    }

    fn parse(text: &str, _: Units) -> Option<f64> {
        text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= f64::from(MIN))
    }

    fn show(value: &f64) -> String {
        value.to_string()
    }
}

pub struct Size<const MIN: u64 = 0>;

const SIZE_PREFIXES: [&str; 6] = ["", "K", "M", "G", "T", "P"];

impl<const MIN: u64> Format<u64> for Size<MIN> {
    fn expected() -> String {
        let least = if MIN > 0 { format!(" of at least {}", Self::show(&MIN)) } else { String::new() };
        format!("a size{least}, such as 256MiB, 16MB or 64m")
    }

    fn parse(text: &str, units: Units) -> Option<u64> {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let unit = unit.to_ascii_uppercase();
        let (prefix, base) = match (unit.strip_suffix("IB"), unit.strip_suffix('B')) {
            (Some(prefix), _) => (prefix, 1024_u64),
            (None, Some(prefix)) if units == Units::Native => (prefix, 1000),
            (None, prefix) => (prefix.unwrap_or(&unit), 1024),
        };
        let power = SIZE_PREFIXES.iter().position(|known| *known == prefix)?;
        let bytes = number.trim().parse::<f64>().ok()? * base.pow(power as u32) as f64;
        (MIN as f64..i64::MAX as f64).contains(&bytes).then_some(bytes as u64)
    }

    fn show(bytes: &u64) -> String {
        match (bytes.trailing_zeros() as usize / 10).min(SIZE_PREFIXES.len() - 1) {
            power if power == 0 || *bytes == 0 => bytes.to_string(),
            power => format!("{}{}iB", bytes >> (10 * power), SIZE_PREFIXES[power]),
        }
    }
}

impl<const MIN: u64> Format<usize> for Size<MIN> {
    fn expected() -> String {
        <Self as Format<u64>>::expected()
    }

    fn parse(text: &str, units: Units) -> Option<usize> {
        <Self as Format<u64>>::parse(text, units)?.try_into().ok()
    }

    fn show(bytes: &usize) -> String {
        Self::show(&(*bytes as u64))
    }
}

impl Format<SizeLimit> for Size {
    fn expected() -> String {
        format!("auto, -1 or {}", <Self as Format<u64>>::expected())
    }

    fn parse(text: &str, units: Units) -> Option<SizeLimit> {
        match text.to_ascii_lowercase().as_str() {
            "auto" => Some(SizeLimit::Auto),
            "-1" | "-1b" | "off" => Some(SizeLimit::Off),
            _ => Self::parse(text, units).map(SizeLimit::Bytes),
        }
    }

    fn show(limit: &SizeLimit) -> String {
        match limit {
            SizeLimit::Auto => "auto".to_owned(),
            SizeLimit::Off => "-1".to_owned(),
            SizeLimit::Bytes(bytes) => Self::show(bytes),
        }
    }
}

/// `auto`, or a value in format `F`.
pub struct Optional<F>(PhantomData<F>);

impl<T, F: Format<T>> Format<Option<T>> for Optional<F> {
    fn expected() -> String {
        format!("auto, or {}", F::expected().trim_start_matches("auto, "))
    }

    fn parse(text: &str, units: Units) -> Option<Option<T>> {
        if text.eq_ignore_ascii_case("auto") { Some(None) } else { F::parse(text, units).map(Some) }
    }

    fn show(value: &Option<T>) -> String {
        value.as_ref().map_or_else(|| "auto".to_owned(), F::show)
    }
}

pub struct Folder;

impl Format<PathBuf> for Folder {
    fn expected() -> String {
        "the path of a folder".to_owned()
    }

    fn parse(text: &str, _: Units) -> Option<PathBuf> {
        Some(PathBuf::from(text)).filter(|path| !text.is_empty() && !path.is_file())
    }

    fn show(path: &PathBuf) -> String {
        path.display().to_string()
    }
}

pub struct Zone;

impl Format<String> for Zone {
    fn expected() -> String {
        "a time zone's name, such as UTC or Europe/Paris".to_owned()
    }

    fn parse(text: &str, _: Units) -> Option<String> {
        Some(jiff::tz::TimeZone::get(text).ok()?.iana_name()?.to_owned())
    }

    fn show(name: &String) -> String {
        name.clone()
    }
}

/// The format of an enum declared with [`choices`].
pub struct Choice;

macro_rules! choices {
    ($(#[$doc:meta])* $type:ident { $($variant:ident = $text:literal),+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $type { $($variant),+ }

        impl Format<$type> for Choice {
            fn expected() -> String {
                format!("one of {}", [$($text),+].join(", "))
            }

            fn parse(text: &str, _: Units) -> Option<$type> {
                match text.to_ascii_lowercase().as_str() {
                    $($text => Some($type::$variant),)+
                    _ => None,
                }
            }

            fn show(value: &$type) -> String {
                match value { $($type::$variant => $text),+ }.to_owned()
            }
        }
    };
}
pub(super) use choices;
