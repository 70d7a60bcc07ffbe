//! Tells from a file's first lines whether the spaces around its texts are padding.

use hashbrown::HashMap;

use super::layout::Cell;

const FEWEST_ALIGNED_LINES: usize = 3;
/// A column with more different texts that have spaces around them is free text, in which two may differ so by chance.
const MOST_PADDED_TEXTS: usize = 16;

fn is_padded(text: &[u8], cell: &Cell) -> bool {
    !cell.is_quoted && matches!(text[cell.bytes.clone()], [b' ', ..] | [.., b' '])
}

/// Whether spaces make the delimiters of all lines stand below one another.
pub fn is_aligned(text: &[u8], lines: &[&[Cell]]) -> bool {
    let width = |cell: &Cell| String::from_utf8_lossy(&text[cell.bytes.clone()]).chars().count();
    let widths = |line: &[Cell]| line[..line.len() - 1].iter().map(width).collect::<Vec<_>>();
    let has_padding = |line: &&[Cell]| line[..line.len() - 1].iter().any(|cell| is_padded(text, cell));
    lines.len() >= FEWEST_ALIGNED_LINES
        && lines.iter().any(has_padding)
        && lines.windows(2).all(|pair| widths(pair[0]) == widths(pair[1]))
}

/// Two texts of a column, neither in quotes, that would be equal without the spaces around them.
pub fn spellings_that_differ_in_spaces(
    text: &[u8],
    rows: &[&[Cell]],
    is_text: impl Fn(&[u8]) -> bool,
) -> Option<[String; 2]> {
    (0..rows.first()?.len()).find_map(|column| {
        let cells = rows.iter().filter_map(|row| row.get(column)).filter(|cell| !cell.is_quoted);
        let padded = cells.clone().filter(|cell| is_padded(text, cell)).map(|cell| &text[cell.bytes.clone()]);
        let padded: HashMap<_, _> = padded.map(|value| (value.trim_ascii(), value)).collect();
        let mut values = cells.map(|cell| &text[cell.bytes.clone()]).filter(|_| padded.len() <= MOST_PADDED_TEXTS);
        let pair = values.find_map(|value| {
            let (bare, other) = padded.get_key_value(value.trim_ascii())?;
            (value != *other && !bare.is_empty() && is_text(bare)).then_some([value, other])
        });
        pair.map(|pair| pair.map(|value| String::from_utf8_lossy(value).into()))
    })
}
