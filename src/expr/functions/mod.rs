//! The registry of scalar functions and operators. Each is one [`Entry`] in the file of its topic, which also gives
//! its line in docs/functions.md.

mod call;
mod conditional;
mod date_parts;
mod dates;
mod like;
mod operators;
mod signature;
mod text;

use call::Call;
pub(super) use dates::interval_key;
use signature::Signature;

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
    ("Conditions", conditional::ENTRIES),
    ("Text", text::ENTRIES),
    ("Patterns", like::ENTRIES),
    ("Dates, times and intervals", dates::ENTRIES),
    ("Parts of dates and times", date_parts::ENTRIES),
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

/// A struct of `args`. A row value has empty names.
pub fn bind_struct(names: Vec<String>, args: Vec<Expr>) -> Result<Expr> {
    use crate::vector::{DataType, Field, Structs};
    let fields: Vec<_> = names.into_iter().zip(&args).map(|(name, arg)| Field::new(name, arg.ty.clone())).collect();
    let mut seen = std::collections::HashSet::new();
    if let Some(twice) = fields.iter().find(|field| !field.name.is_empty() && !seen.insert(field.name.to_lowercase())) {
        return Err(error!(Sql, "a struct cannot have two members named \"{}\"", twice.name));
    }
    if fields.is_empty() {
        return Err(error!(Sql, "a struct needs at least one member"));
    }
    let ty = DataType::Struct(fields.into());
    let (traits, result) = (call::Traits { strict: false, ..call::Traits::PLAIN }, ty.clone());
    let pack = move |rows: &super::rows::Rows| Structs { members: rows.args.to_vec(), nulls: None }.into_vector(&ty);
    Ok(call::node("struct_pack", "", traits, args, result, Box::new(pack)))
}
