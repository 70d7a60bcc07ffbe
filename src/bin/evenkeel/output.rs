//! Writes a result as a table for people, or as CSV for programs.

use std::io::Write;

use comfy_table::{CellAlignment, ContentArrangement, Table, presets};
use evenkeel::{ResultKind, Rows};

use crate::Result;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// How results are written
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// Leave out the column names
    #[arg(long)]
    no_header: bool,
    /// Most rows that a table shows
    #[arg(long, value_name = "N", default_value_t = 100)]
    max_rows: usize,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Aligned columns
    Table,
    /// Every row; NULL is an empty field, and an empty text is ""
    Csv,
}

pub fn write(rows: &mut Rows, options: &Options, out: &mut impl Write) -> Result<()> {
    match (rows.kind(), options.format) {
        (ResultKind::Command, _) => Ok(()),
        (_, Format::Csv) => Ok(rows.write_csv(out, !options.no_header)?),
        (ResultKind::Explain, Format::Table) => write_lines(rows, out),
        (_, Format::Table) => write_table(rows, options, out),
    }
}

fn write_lines(rows: &mut Rows, out: &mut impl Write) -> Result<()> {
    while let Some(text) = rows.next_text()? {
        for cell in text.rows().flatten().flatten() {
            writeln!(out, "{}", printable(cell.trim_end()))?;
        }
    }
    Ok(())
}

fn write_table(rows: &mut Rows, options: &Options, out: &mut impl Write) -> Result<()> {
    let (schema, mut table, mut count) = (rows.schema(), Table::new(), 0);
    table.load_style(presets::UTF8_FULL_CONDENSED).set_content_arrangement(ContentArrangement::Dynamic);
    if !options.no_header {
        table.set_header(schema.fields().iter().map(|field| printable(field.name())));
    }
    while let Some(text) = rows.next_text()? {
        for row in text.rows().take(options.max_rows.saturating_sub(count)) {
            table.add_row(row.map(|cell| printable(cell.unwrap_or("NULL"))));
        }
        count += text.rows().len();
    }
    for (column, _) in table.column_iter_mut().zip(schema.fields()).filter(|(_, it)| it.data_type().is_numeric()) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    writeln!(out, "{table}")?;
    match count {
        _ if count > options.max_rows => {
            writeln!(out, "{count} rows, {} shown; use --max-rows or --format csv to see more", options.max_rows)?;
        }
        1 => writeln!(out, "1 row")?,
        _ => writeln!(out, "{count} rows")?,
    }
    Ok(())
}

/// Spells out control characters, which a terminal would obey.
fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_control() && character != '\n' {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}
