//! Names that show in a sampled stack, so that a flamegraph can group its frames by stage and operator.
//!
//! A sample holds return addresses and nothing else. So while a sampler runs, labelled work is called through one small
//! function for each digit of its label's number, and the number is read back from their names.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;

static IS_SAMPLING: AtomicBool = AtomicBool::new(false);
/// No number is used twice, so work that outlives one sampler has no name under the next.
static NEXT_NUMBER: AtomicU32 = AtomicU32::new(1);
static NAMES: Mutex<BTreeMap<u32, (Level, String)>> = Mutex::new(BTreeMap::new());

/// What a label names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Stage,
    Operator,
}

/// A number that stands for a name; 0, which costs nothing, if it was made while no sampler ran.
#[derive(Clone, Copy, Debug, Default)]
pub struct Label(u32);

impl Label {
    pub fn new() -> Self {
        Self(if IS_SAMPLING.load(Relaxed) { NEXT_NUMBER.fetch_add(1, Relaxed) } else { 0 })
    }

    /// The name may come after the work, as a join's does once its strategy is chosen.
    pub fn name(self, level: Level, name: impl FnOnce() -> String) {
        if self.0 != 0 && IS_SAMPLING.load(Relaxed) {
            NAMES.lock().insert(self.0, (level, name()));
        }
    }

    #[inline]
    pub fn around<T>(self, work: impl FnOnce() -> T) -> T {
        if self.0 == 0 {
            return work();
        }
        let (mut work, mut result) = (Some(work), None);
        open(self.0, &mut || result = work.take().map(|work| work()));
        result.expect("the last digit calls the work")
    }
}

type Work<'a> = &'a mut dyn FnMut();

// Each of these uses a value of its own after its call, so that none becomes a jump and no two are merged.
macro_rules! frames {
    ($($name:ident = $digit:literal),+) => {
        const DIGITS: [fn(u32, Work); 8] = [$($name),+];
        $(#[inline(never)]
        fn $name(rest: u32, work: Work) {
            if rest == 0 { close(work) } else { DIGITS[rest as usize % 8](rest / 8, work) }
            black_box($digit);
        })+
    };
}

frames!(digit_0 = 0, digit_1 = 1, digit_2 = 2, digit_3 = 3, digit_4 = 4, digit_5 = 5, digit_6 = 6, digit_7 = 7);

#[inline(never)]
fn open(number: u32, work: Work) {
    DIGITS[number as usize % 8](number / 8, work);
    black_box(8);
}

#[inline(never)]
fn close(work: Work) {
    work();
    black_box(9);
}

/// The names that were given while a sampler ran.
#[cfg(feature = "flamegraph")]
pub struct Labels(BTreeMap<u32, (Level, String)>);

#[cfg(feature = "flamegraph")]
impl Labels {
    pub fn begin() {
        IS_SAMPLING.store(true, Relaxed);
    }

    pub fn end() -> Self {
        IS_SAMPLING.store(false, Relaxed);
        Self(std::mem::take(&mut NAMES.lock()))
    }

    /// The innermost label of this level in a stack of function names, outermost first.
    pub fn innermost(&self, level: Level, stack: &[&str]) -> Option<&str> {
        let (mut digits, mut found) = (None, None);
        for frame in stack.iter().filter_map(|name| own_frame(name)) {
            match (frame, frame.strip_prefix("digit_")) {
                ("open", _) => digits = Some(String::new()),
                ("close", _) => {
                    let number = digits.take().and_then(|digits| u32::from_str_radix(&digits, 8).ok());
                    found = number.and_then(|number| self.0.get(&number)).filter(|it| it.0 == level).or(found);
                }
                (_, Some(digit)) => digits.iter_mut().for_each(|digits| digits.insert_str(0, digit)),
                _ => {}
            }
        }
        found.map(|(_, name)| name.as_str())
    }

    /// Whether a function is one of those that spell a label, or was made for one of them.
    pub fn is_frame(name: &str) -> bool {
        name.contains(module_path!())
    }
}

#[cfg(feature = "flamegraph")]
fn own_frame(name: &str) -> Option<&str> {
    name.strip_prefix(concat!(module_path!(), "::"))
}
