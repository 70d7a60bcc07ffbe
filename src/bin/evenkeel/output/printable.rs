//! Spells out the characters that a terminal would obey rather than show.

/// False for control characters, and for those that turn the direction of the text after them.
pub fn is_printable(letter: char) -> bool {
    !letter.is_control() && !matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text on one line.
pub fn printable(text: &str) -> String {
    escaped(text, is_printable)
}

/// The text with its line breaks and tabs.
pub fn printable_lines(text: &str) -> String {
    escaped(text, |letter| is_printable(letter) || matches!(letter, '\n' | '\t'))
}

fn escaped(text: &str, is_kept: impl Fn(char) -> bool) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        match is_kept(letter) {
            true => shown.push(letter),
            false => shown.extend(letter.escape_default()),
        }
    }
    shown
}
