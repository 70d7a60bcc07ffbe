//! The fault that a test asks for, and how it is spelled.

use super::text::{Choice, Format, Units, choices};

choices! {
    /// What can be made to fail. `Cancel` and `Panic` strike before a step of a task.
    FaultPoint {
        SpillWrite = "spill_write", SpillRead = "spill_read", FileRead = "file_read", FileWrite = "file_write",
        Reserve = "reserve", Cancel = "cancel", Panic = "panic"
    }
}

/// Each statement fails at its `nth` passage of `point`, and at all later ones if the fault `lasts`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub point: FaultPoint,
    pub nth: u64,
    pub lasts: bool,
}

impl Format<Option<Fault>> for Fault {
    fn expected() -> String {
        format!("none, point:n or point:n+, where point is {}", <Choice as Format<FaultPoint>>::expected())
    }

    fn parse(text: &str, units: Units) -> Option<Option<Self>> {
        if text.eq_ignore_ascii_case("none") {
            return Some(None);
        }
        let (point, nth) = text.strip_suffix('+').unwrap_or(text).split_once(':')?;
        Some(Some(Self { point: Choice::parse(point, units)?, nth: nth.parse().ok()?, lasts: text.ends_with('+') }))
    }

    fn show(fault: &Option<Self>) -> String {
        let Some(Self { point, nth, lasts }) = fault else { return "none".to_owned() };
        format!("{}:{nth}{}", Choice::show(point), if *lasts { "+" } else { "" })
    }
}
