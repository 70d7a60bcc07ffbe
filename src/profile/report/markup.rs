//! What the parts of a page share. Invariant: text from a statement or its data is written only through [`Text`].

use std::fmt::{self, Display, Formatter};

use crate::profile::words::suits_xml;

/// A longer text is cut short, so that a statement with a million values still makes a small page.
const MOST_BYTES: usize = 64 << 10;

/// Text that stays text, in HTML and in SVG.
pub struct Text<'a>(pub &'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (shown, rest) = self.0.split_at(self.0.floor_char_boundary(MOST_BYTES));
        f.write_str(&html_escape::encode_quoted_attribute(&shown.replace(|it| !suits_xml(it), "\u{fffd}")))?;
        if rest.is_empty() { Ok(()) } else { write!(f, "… ({} more bytes)", rest.len()) }
    }
}

/// A part of a whole, as a length in CSS or SVG.
pub struct Share(pub f64, pub f64);

impl Display for Share {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}%", if self.1 > 0.0 { (100.0 * self.0 / self.1).clamp(0.0, 100.0) } else { 0.0 })
    }
}

/// The `most` items of greatest weight, in their order.
pub fn heaviest<T>(items: impl IntoIterator<Item = T>, most: usize, weight: impl Fn(&T) -> f64) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().enumerate().collect();
    items.sort_by(|a, b| weight(&b.1).total_cmp(&weight(&a.1)));
    items.truncate(most);
    items.sort_by_key(|(place, _)| *place);
    items.into_iter().map(|(_, item)| item).collect()
}

/// Says that a list was cut short.
pub fn note_rest(f: &mut Formatter<'_>, shown: usize, all: usize, which: &str) -> fmt::Result {
    if shown < all { write!(f, "<p class=\"note\">The {shown} {which} of {all} are shown.</p>") } else { Ok(()) }
}
