//! Reads the levels and values of one leaf of a nested column, whole rows at a time, moving forward.
//!
//! Invariant: memory is reserved for entries before they are kept, since a few bytes of levels can stand for billions.

use std::ops::Range;

use super::column::Chunk;
use super::damaged;
use super::group::Place;
use super::header::PageHeader;
use super::hybrid::{Hybrid, Wanted};
use super::page::{Decoded, Decoder, split_levels};
use super::schema::Levels;
use crate::error::Result;
use crate::runtime::Reservation;
use crate::vector::simd::simd;
use crate::vector::{Scalar, Vector};

/// How many levels are decoded at a time.
const STEP: usize = 4096;
/// An entry's two levels, in vectors that double, and its value in the forms that it passes through.
const ENTRY_BYTES: usize = 48;

/// One entry for each value, NULL and empty list of some rows.
pub struct Entries {
    pub repetition: Vec<u32>,
    pub definition: Vec<u32>,
    /// One for each entry that is fully defined.
    pub values: Vector,
}

#[derive(Default)]
struct Kept {
    repetition: Vec<u32>,
    definition: Vec<u32>,
    values: Vec<Vector>,
}

pub struct LeafReader {
    chunk: Chunk,
    /// The levels of a value.
    most: Levels,
    page: Option<LeafPage>,
    /// How many rows have begun, and where the page after the current one starts.
    next: Place,
    /// Covers the entries that were given out last.
    reservation: Reservation,
}

struct LeafPage {
    repetition: Option<Hybrid>,
    definition: Option<Hybrid>,
    decoder: Decoder,
    /// The entries that are left, and the number of the next value.
    entries: Range<usize>,
    value: usize,
    /// The repetition levels of some entries, of which those before `used` have been passed.
    ahead: Vec<u32>,
    used: usize,
}

fn read_levels(levels: &mut Option<Hybrid>, entries: Range<usize>, most: u32) -> Result<Vec<u32>> {
    let Some(levels) = levels else { return Ok(vec![0; entries.len()]) };
    let levels = levels.read(&Wanted::Run(entries))?;
    let is_sound = crate::vector::gather::are_below(&levels, most as usize + 1);
    if is_sound { Ok(levels) } else { Err(damaged("a level is too large")) }
}

impl LeafPage {
    /// The repetition levels of the next entries; none at the end of the page.
    fn look_ahead(&mut self, most: Levels) -> Result<&[u32]> {
        if self.used == self.ahead.len() && !self.entries.is_empty() {
            let step = self.entries.start..self.entries.end.min(self.entries.start + STEP);
            (self.ahead, self.used) = (read_levels(&mut self.repetition, step, most.repetition)?, 0);
        }
        Ok(&self.ahead[self.used..])
    }

    /// Moves past some of the entries ahead, and gives their definition levels and the numbers of their values.
    fn pass(&mut self, count: usize, most: Levels) -> Result<(Vec<u32>, Range<usize>)> {
        let entries = self.entries.start..self.entries.start + count;
        let levels = read_levels(&mut self.definition, entries.clone(), most.definition)?;
        let values = self.value..self.value + simd!(levels.iter().filter(|&&level| level == most.definition).count());
        (self.entries.start, self.value, self.used) = (entries.end, values.end, self.used + count);
        Ok((levels, values))
    }
}

impl LeafReader {
    pub fn new(chunk: Chunk, most: Levels) -> Result<Self> {
        let reservation = chunk.source.context.memory.reserve("nested Parquet values", 0)?;
        Ok(Self { next: Place { row: 0, offset: chunk.source.extent.start }, chunk, most, page: None, reservation })
    }

    /// There is at least one row.
    pub fn read(&mut self, rows: Range<usize>) -> Result<Entries> {
        if let Some(known) = self.chunk.shared.place_before(rows.start).filter(|known| known.row > self.next.row) {
            (self.next, self.page) = (known, None);
        }
        if self.next.row < rows.start {
            self.advance(rows.start, None)?;
        }
        let mut kept = Kept::default();
        self.advance(rows.end, Some(&mut kept))?;
        let values = match &kept.values[..] {
            [] => Vector::constant(&Scalar::Null, self.chunk.physical, 0),
            parts => Vector::concat(parts),
        };
        Ok(Entries { repetition: kept.repetition, definition: kept.definition, values })
    }

    /// Moves to the first entry of row `end`.
    fn advance(&mut self, end: usize, mut kept: Option<&mut Kept>) -> Result<()> {
        loop {
            self.chunk.source.context.check_cancelled()?;
            let Some(page) = self.page.as_mut().filter(|page| !page.entries.is_empty()) else {
                // Only the next page can tell whether the last list goes on.
                let may_go_on = self.most.repetition > 0 && self.next.offset < self.chunk.source.extent.end;
                if self.next.row == end && !may_go_on {
                    return Ok(());
                }
                self.next_page(kept.is_none().then_some(end))?;
                continue;
            };
            let ahead = page.look_ahead(self.most)?;
            let (count, rows) = entries_within(ahead, end - self.next.row);
            if count == 0 {
                return Ok(());
            }
            self.next.row += rows;
            let Some(kept) = &mut kept else {
                page.pass(count, self.most)?;
                continue;
            };
            self.reservation.resize((kept.repetition.len() + count) * ENTRY_BYTES)?;
            kept.repetition.extend_from_slice(&ahead[..count]);
            let (definition, values) = page.pass(count, self.most)?;
            kept.definition.extend(definition);
            if !values.is_empty() {
                kept.values.push(match page.decoder.read(&Wanted::Run(values.clone()))? {
                    Decoded::Codes(codes, _) => {
                        Vector::dictionary(self.chunk.dictionary(&codes)?.entries.clone(), codes)
                    }
                    Decoded::Values(values) => values.into(),
                    Decoded::Nulls => Vector::constant(&Scalar::Null, self.chunk.physical, values.len()),
                });
            }
        }
    }

    /// Loads the next page, unless it holds nothing or its header shows that it ends by row `skip_to`.
    fn next_page(&mut self, skip_to: Option<usize>) -> Result<()> {
        self.page = None;
        let (start, header) = (self.next, self.chunk.source.header(self.next.offset)?);
        self.next.offset += header.total_bytes();
        let entries = if header.is_data() { header.values as usize } else { 0 };
        if entries == 0 || self.most.repetition == 0 && skip_to.is_some_and(|end| start.row + entries <= end) {
            self.next.row += entries;
            return Ok(());
        }
        let mut page = self.load(start.offset, &header)?;
        if page.look_ahead(self.most)?[0] == 0 {
            self.chunk.shared.note(start);
        }
        self.page = Some(page);
        Ok(())
    }

    fn load(&mut self, offset: u64, header: &PageHeader) -> Result<LeafPage> {
        let body = self.chunk.source.body(offset, header)?;
        let memory = &self.chunk.source.context.memory;
        let ([repetition, definition], values) = split_levels(header, body, self.most, memory)?;
        let (decoder, entries) = (Decoder::new(header, values, self.chunk.layout, memory)?, 0..header.values as usize);
        Ok(LeafPage { repetition, definition, decoder, entries, value: 0, ahead: Vec::new(), used: 0 })
    }
}

/// How many entries come before more than `most_rows` rows have begun, and how many rows begin among them.
fn entries_within(repetition: &[u32], most_rows: usize) -> (usize, usize) {
    let rows = simd!(repetition.iter().filter(|&&level| level == 0).count());
    if rows <= most_rows {
        return (repetition.len(), rows);
    }
    let mut begun = 0;
    let is_within = |&&level: &&u32| {
        begun += usize::from(level == 0);
        begun <= most_rows
    };
    (repetition.iter().take_while(is_within).count(), most_rows)
}
