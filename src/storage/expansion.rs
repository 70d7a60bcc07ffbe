//! What Arrow arrays take once their shared values are written out. List views, runs and dictionaries can name one
//! value any number of times, so that a few bytes stand for more than there is memory.

use std::ops::Range;

use arrow::array::{Array, AsArray, GenericListViewArray, OffsetSizeTrait, RunArray, downcast_dictionary_array};
use arrow::datatypes::{ArrowNativeType, DataType, Int16Type, Int32Type, Int64Type, RunEndIndexType};

use crate::runtime::Pulse;

/// A value, its copy in the engine's own form, and the index by which it is copied.
const VALUE_BYTES: usize = 32;

/// The bytes that it takes to convert these rows, or some number above `most`. Zero if they share no values.
pub fn expanded_bytes(array: &dyn Array, rows: Range<usize>, most: usize) -> usize {
    let mut tally = Tally { bytes: 0, most, pulse: Pulse::default() };
    if shares_values(array.data_type()) {
        tally.rows(array, rows, 1, false);
    }
    tally.bytes
}

fn shares_values(ty: &DataType) -> bool {
    use DataType::*;
    match ty {
        ListView(_) | LargeListView(_) | RunEndEncoded(..) => true,
        Dictionary(_, values) => values.is_nested() || shares_values(values),
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => shares_values(item.data_type()),
        Struct(members) => members.iter().any(|member| shares_values(member.data_type())),
        _ => false,
    }
}

struct Tally {
    bytes: usize,
    most: usize,
    pulse: Pulse,
}

/// Each method gives `None` once the total has passed `most`, since counting on could take as long as converting.
impl Tally {
    fn add(&mut self, count: usize, bytes_each: usize) -> Option<()> {
        self.pulse.beat();
        self.bytes = self.bytes.saturating_add(count.saturating_mul(bytes_each));
        (self.bytes <= self.most).then_some(())
    }

    /// Counts `rows`, so many `times` over. Their text is shared, unless it `is_viewed` by a list.
    fn rows(&mut self, array: &dyn Array, rows: Range<usize>, times: usize, is_viewed: bool) -> Option<()> {
        use DataType::*;
        self.add(times, rows.len().saturating_mul(VALUE_BYTES))?;
        let mut items = |items: &dyn Array, span| self.rows(items, span, times, is_viewed);
        match array.data_type() {
            List(_) => items(array.as_list::<i32>().values(), span(array.as_list::<i32>().offsets(), rows)),
            LargeList(_) => items(array.as_list::<i64>().values(), span(array.as_list::<i64>().offsets(), rows)),
            Map(..) => items(array.as_map().entries(), span(array.as_map().offsets(), rows)),
            &FixedSizeList(_, size) => {
                items(array.as_fixed_size_list().values(), rows.start * size as usize..rows.end * size as usize)
            }
            Struct(_) => array.as_struct().columns().iter().try_for_each(|member| items(member, rows.clone())),
            ListView(_) => self.views(array.as_list_view::<i32>(), rows, times),
            LargeListView(_) => self.views(array.as_list_view::<i64>(), rows, times),
            RunEndEncoded(ends, _) => match ends.data_type() {
                Int16 => self.runs(array.as_run::<Int16Type>(), rows, times, is_viewed),
                Int32 => self.runs(array.as_run::<Int32Type>(), rows, times, is_viewed),
                _ => self.runs(array.as_run::<Int64Type>(), rows, times, is_viewed),
            },
            Dictionary(..) if shares_values(array.data_type()) => self.codes(array, rows, times),
            Utf8 if is_viewed => self.add(times, span(array.as_string::<i32>().offsets(), rows).len()),
            LargeUtf8 if is_viewed => self.add(times, span(array.as_string::<i64>().offsets(), rows).len()),
            Binary if is_viewed => self.add(times, span(array.as_binary::<i32>().offsets(), rows).len()),
            LargeBinary if is_viewed => self.add(times, span(array.as_binary::<i64>().offsets(), rows).len()),
            &FixedSizeBinary(size) => self.add(times, rows.len() * size as usize),
            _ => Some(()),
        }
    }

    fn views<O: OffsetSizeTrait>(
        &mut self,
        lists: &GenericListViewArray<O>,
        rows: Range<usize>,
        times: usize,
    ) -> Option<()> {
        rows.filter(|&row| lists.is_valid(row)).try_for_each(|row| {
            let first = lists.value_offset(row).as_usize();
            self.rows(lists.values(), first..first + lists.value_size(row).as_usize(), times, true)
        })
    }

    fn runs<E: RunEndIndexType>(
        &mut self,
        runs: &RunArray<E>,
        rows: Range<usize>,
        times: usize,
        is_viewed: bool,
    ) -> Option<()> {
        let (ends, mut row) = (runs.run_ends(), rows.start);
        while row < rows.end {
            let run = ends.get_physical_index(row);
            let end = rows.end.min(ends.values()[run].as_usize() - ends.offset());
            self.rows(runs.values(), run..run + 1, times.saturating_mul(end - row), is_viewed)?;
            row = end;
        }
        Some(())
    }

    fn codes(&mut self, array: &dyn Array, rows: Range<usize>, times: usize) -> Option<()> {
        let entries = array.as_any_dictionary().values();
        // All entries are converted, whether or not these rows use them.
        if shares_values(entries.data_type()) {
            self.rows(entries, 0..entries.len(), 1, false)?;
        }
        downcast_dictionary_array!(
            array => rows.filter_map(|row| array.key(row)).try_for_each(|at| self.rows(entries, at..at + 1, times, false)),
            other => unreachable!("{other} is no dictionary")
        )
    }
}

fn span<O: OffsetSizeTrait>(offsets: &[O], rows: Range<usize>) -> Range<usize> {
    offsets[rows.start].as_usize()..offsets[rows.end].as_usize()
}
