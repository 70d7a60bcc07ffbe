//! Lays out rows for people. A table that is too wide first has its long texts cut, and then loses columns from the
//! middle; `…` marks all that is left out.

use evenkeel::Preview;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::printable::{printable, printable_lines};

/// Columns are left out sooner than cut narrower than this.
const NARROWEST: usize = 16;
/// The rule before a cell, and a space on each side.
const FRAME: usize = 3;
const MORE: &str = "…";

pub struct Layout {
    pub preview: Preview,
    pub numeric: Vec<bool>,
    /// The row before which others are left out.
    pub gap: Option<usize>,
    pub header: bool,
}

struct Column {
    /// Those of the header, and then the values.
    cells: Vec<String>,
    is_numeric: bool,
    full_width: usize,
    width: usize,
}

impl Column {
    fn new(cells: Vec<String>, header_rows: usize, is_numeric: bool) -> Self {
        let widest = |cells: &[String]| cells.iter().map(|cell| cell.width()).max().unwrap_or(0).max(1);
        let full_width = widest(&cells);
        // A number that is cut reads as another number.
        let least = if is_numeric { NARROWEST.max(widest(&cells[header_rows..])) } else { NARROWEST };
        Self { cells, is_numeric, full_width, width: full_width.min(least) }
    }

    fn cell(&self, row: usize, is_header: bool) -> String {
        let text = cut(&self.cells[row], self.width);
        let padding = " ".repeat(self.width.saturating_sub(text.width()));
        if self.is_numeric && !is_header { padding + &text } else { text + &padding }
    }
}

impl Layout {
    pub fn table(&self, width: usize) -> String {
        let header_rows = if self.header { 2 } else { 0 };
        let mut columns: Vec<_> = (0..self.numeric.len()).map(|at| self.column(at, header_rows)).collect();
        let rows = columns.first().map_or(0, |column| column.cells.len());
        let hidden = middle_to_hide(&columns, width);
        if !hidden.is_empty() {
            columns.splice(hidden.clone(), [Column::new(vec![MORE.into(); rows], 0, false)]);
        }
        share_width(&mut columns, width);

        let rule = |left, middle, right| {
            let parts: Vec<_> = columns.iter().map(|column| "─".repeat(column.width + 2)).collect();
            format!("{left}{}{right}\n", parts.join(middle))
        };
        let mut text = rule('┌', "┬", '┐');
        for row in 0..rows {
            if row > 0 && row == header_rows {
                text += &rule('├', "┼", '┤');
            }
            let cells: Vec<_> = columns.iter().map(|column| column.cell(row, row < header_rows)).collect();
            text += &format!("│ {} │\n", cells.join(" │ "));
        }
        text + &rule('└', "┴", '┘') + &self.summary(hidden.len())
    }

    /// Each value beside its column's name, with an empty line between rows.
    pub fn lines(&self) -> String {
        let names: Vec<_> = self.preview.columns.iter().map(|(name, _)| printable(name)).collect();
        let widest = names.iter().map(|name| name.width()).max().unwrap_or(0);
        let indent = format!("\n{} │ ", " ".repeat(widest));
        let record = |row: &Vec<Option<String>>| {
            let fields = names.iter().zip(row).map(|(name, value)| {
                let value = printable_lines(value.as_deref().unwrap_or("NULL")).replace('\n', &indent);
                format!("{name}{} │ {value}\n", " ".repeat(widest - name.width()))
            });
            fields.collect::<String>()
        };
        let mut parts: Vec<_> = self.preview.rows.iter().map(record).collect();
        if let Some(gap) = self.gap {
            parts.insert(gap, format!("{MORE}\n"));
        }
        parts.push(self.summary(0));
        parts.join("\n")
    }

    fn column(&self, at: usize, header_rows: usize) -> Column {
        let (name, ty) = &self.preview.columns[at];
        let header = [printable(name), printable(&ty.to_lowercase())].into_iter().take(header_rows);
        let values = self.preview.rows.iter().map(|row| printable(row[at].as_deref().unwrap_or("NULL")));
        let mut cells: Vec<_> = header.chain(values).collect();
        if let Some(gap) = self.gap {
            cells.insert(header_rows + gap, MORE.into());
        }
        Column::new(cells, header_rows, self.numeric[at])
    }

    fn summary(&self, hidden_columns: usize) -> String {
        let count = self.preview.count;
        let mut text = format!("{} {}", indicatif::HumanCount(count), if count == 1 { "row" } else { "rows" });
        if self.gap.is_some() {
            text += &format!(" ({} shown)", self.preview.rows.len());
        }
        if hidden_columns > 0 {
            text += &format!(", {} columns ({} shown)", self.numeric.len(), self.numeric.len() - hidden_columns);
        }
        text
    }
}

fn table_width(columns: &[Column]) -> usize {
    1 + columns.iter().map(|column| column.width + FRAME).sum::<usize>()
}

/// Takes columns from the two ends in turn, while they fit. The first is always shown.
fn middle_to_hide(columns: &[Column], width: usize) -> std::ops::Range<usize> {
    if table_width(columns) <= width || columns.len() < 2 {
        return 0..0;
    }
    let (mut hidden, mut used) = (1..columns.len(), table_width(&columns[..1]) + MORE.width() + FRAME);
    loop {
        let from_left = hidden.start <= columns.len() - hidden.end;
        used += columns[if from_left { hidden.start } else { hidden.end - 1 }].width + FRAME;
        match from_left {
            _ if used > width => return hidden,
            true => hidden.start += 1,
            false => hidden.end -= 1,
        }
    }
}

/// Shares what room is left equally among the columns that are cut.
fn share_width(columns: &mut [Column], width: usize) {
    let used = table_width(columns);
    if let Some(first) = columns.first_mut() {
        first.width = first.width.saturating_sub(used.saturating_sub(width)).max(1);
    }
    let mut room = width.saturating_sub(used);
    let mut cut: Vec<_> = columns.iter_mut().filter(|column| column.width < column.full_width).collect();
    cut.sort_by_key(|column| column.full_width - column.width);
    for (left, column) in (1..=cut.len()).rev().zip(cut) {
        let share = (room / left).min(column.full_width - column.width);
        column.width += share;
        room -= share;
    }
}

fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = MORE.width();
    let kept = text.graphemes(true).take_while(|letter| {
        used += letter.width();
        used <= width
    });
    kept.chain([MORE]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_has_the_same_width_and_fits() {
        let texts = [
            "日本語のテキスト".repeat(9),
            "e\u{301}👩‍👩‍👧".repeat(30),
            "a\tb\n\u{1b}[2J".into(),
            "-12345678901234567890.5".into(),
        ];
        for count in [1, 2, 4, 11] {
            let columns = (0..count).map(|at| (format!("column_{at}"), "VARCHAR".into())).collect();
            let rows = vec![texts.iter().cycle().take(count).cloned().map(Some).collect(), vec![None; count]];
            let numeric = (0..count).map(|at| at % 4 == 3).collect();
            let layout = Layout { preview: Preview { columns, rows, count: 9 }, numeric, gap: Some(1), header: true };
            for width in 9..300 {
                let table = layout.table(width);
                let widths: Vec<_> = table.lines().rev().skip(1).map(|line| line.width()).collect();
                assert!(widths.len() == 8 && widths.iter().all(|&it| it == widths[0] && it <= width), "{table}");
                assert_eq!(table.contains("-1"), table.contains("890.5"), "{table}");
            }
        }
    }
}
