//! The registry of scalar functions and operators. Each is one [`Entry`] in the file of its topic, which also gives
//! its line in docs/functions.md.

mod call;
mod conditional;
mod date_parts;
mod date_units;
mod dates;
mod enclosed;
mod encoding;
mod json;
mod keys;
mod like;
mod list_args;
mod lists;
#[cfg(test)]
mod manual;
mod maths;
mod operators;
mod reduce;
mod regexes;
mod signature;
mod structs;
mod templates;
mod text;
mod time_formats;

use call::Call;
pub(super) use enclosed::with_copies;
pub use enclosed::{LAMBDA_FUNCTIONS, bind_lambda};
pub use json::{cast_to_json, json_for_cast};
pub use keys::{grouping_key, is_own_key};
pub use reduce::{REDUCE_FUNCTIONS, bind_reduce};
use signature::Signature;
pub use structs::bind_struct;

use super::Expr;
use crate::error::{Result, error, suggestion};
use crate::settings::Settings;

/// One form of a function.
struct Entry {
    signature: Signature,
    /// What it gives, then ` | `, an example, ` => ` and the example's result. Only the manual is made from it.
    #[cfg(test)]
    manual: &'static str,
    bind: fn(Call) -> Result<Expr>,
}

const fn entry(signature: &'static str, _manual: &'static str, bind: fn(Call) -> Result<Expr>) -> Entry {
    Entry {
        signature: Signature(signature),
        #[cfg(test)]
        manual: _manual,
        bind,
    }
}

const TOPICS: &[(&str, &[Entry])] = &[
    ("Operators on numbers", operators::ENTRIES),
    ("Mathematics", maths::ENTRIES),
    ("Conditions", conditional::ENTRIES),
    ("Text", text::ENTRIES),
    ("Patterns", like::ENTRIES),
    ("Regular expressions", regexes::ENTRIES),
    ("Templates", templates::ENTRIES),
    ("Hashes and encodings", encoding::ENTRIES),
    ("Dates, times and intervals", dates::ENTRIES),
    ("Parts of dates and times", date_parts::ENTRIES),
    ("Units of time", date_units::ENTRIES),
    ("Dates and times as text", time_formats::ENTRIES),
    ("Lists", lists::ENTRIES),
    ("Structs and maps", structs::ENTRIES),
    ("JSON", json::ENTRIES),
];

fn entries() -> impl Iterator<Item = &'static Entry> {
    TOPICS.iter().flat_map(|(_, entries)| *entries)
}

/// Every name of a scalar function or operator; some more than once.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    entries().flat_map(|entry| entry.signature.names())
}

/// A call of the function or operator `name`, in the form that lies nearest to the types of `args`.
pub fn bind_function(name: &str, args: Vec<Expr>, settings: &Settings) -> Result<Expr> {
    let name = name.to_ascii_lowercase();
    let forms: Vec<_> = entries().filter(|entry| entry.signature.is_named(&name)).collect();
    if forms.is_empty() {
        return Err(error!(Sql, "unknown function \"{name}\"{}", suggestion(&name, function_names())));
    }
    let mut nearest: Option<(u32, Vec<Expr>, &Entry)> = None;
    for form in &forms {
        match form.signature.fit(&args, settings) {
            Some((distance, fitted)) if nearest.as_ref().is_none_or(|best| distance < best.0) => {
                nearest = Some((distance, fitted, form));
            }
            _ => {}
        }
    }
    let Some((_, args, form)) = nearest else {
        let given: Vec<_> = args.iter().map(|arg| arg.ty.to_string()).collect();
        let accepted: Vec<_> = forms.iter().map(|form| format!("({})", form.signature.parameters())).collect();
        return Err(error!(Sql, "\"{name}\" cannot take ({}); it takes {}", given.join(", "), accepted.join(" or ")));
    };
    (form.bind)(Call::new(form.signature.names().next().unwrap_or_default(), args, settings))
}
